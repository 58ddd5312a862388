//! The XML of the site's entities, without the declarations that [`document`] adds.

use std::fmt::Write;

use super::{NETWORKS, OVF, STORAGE_PROFILES, Site, Task, Template, VCLOUD, VMW, Vapp, Vm};
use crate::fake::{Answer, Size, TEMPLATE_SIZE, wire::escape};

const RASD: &str =
    "http://schemas.dmtf.org/wbem/wscim/1/cim-schema/2/CIM_ResourceAllocationSettingData";

/// The site's prefixes are generated, and change between versions.
pub fn document(status: u16, element: &str) -> Answer {
    let (name, rest) = element.split_at(element.find([' ', '>']).unwrap_or_default());
    let spaces =
        format!(r#"xmlns="{VCLOUD}" xmlns:ns2="{OVF}" xmlns:ns3="{VMW}" xmlns:rasd="{RASD}""#);
    Answer::new(
        status,
        "application/*+xml;version=37.0",
        format!("{name} {spaces}{rest}"),
    )
}

fn item(resource: u8, before: &str, quantity: u64, after: &str) -> String {
    format!(
        "<ns2:Item>{before}<rasd:ResourceType>{resource}</rasd:ResourceType>\
         <rasd:VirtualQuantity>{quantity}</rasd:VirtualQuantity>{after}</ns2:Item>"
    )
}

fn hardware(size: Size, cores: u64, named_disks: &[String], extra: &str) -> String {
    let disk = |link: &str, gib: u64| {
        let resource = format!(
            r#"<rasd:HostResource xmlns:ns9="{VCLOUD}" ns9:capacity="{}"{link}/>"#,
            gib << 10
        );
        item(17, &resource, gib << 30, "")
    };
    let named: String = named_disks
        .iter()
        .map(|href| disk(&format!(r#" ns9:disk="{href}""#), 1))
        .collect();
    format!(
        "<ns2:VirtualHardwareSection><ns2:Info>Virtual hardware requirements</ns2:Info>{}{named}{}{}{extra}\
         <Link rel=\"edit\"/></ns2:VirtualHardwareSection>",
        disk("", size.disk_gib),
        item(
            3,
            "",
            size.cpus,
            &format!(r#"<ns3:CoresPerSocket ns2:required="false">{cores}</ns3:CoresPerSocket>"#)
        ),
        item(4, "", size.memory_mib, ""),
    )
}

impl Site {
    pub(super) fn vdc_xml(&self, vdc: &str) -> String {
        let list = |element: &str, path: &str, names: &[&str]| {
            let one = |name| {
                format!(
                    r#"<{element} name="{name}" href="{}"/>"#,
                    self.href(&format!("{path}/{name}"))
                )
            };
            names.iter().map(one).collect::<String>()
        };
        let used: u64 = self.vms.iter().map(|vm| vm.size.memory_mib).sum();
        format!(
            r#"<Vdc name="{vdc}" id="urn:vcloud:vdc:{vdc}" href="{}">{}<ComputeCapacity>
            <Cpu><Units>MHz</Units><Limit>0</Limit><Used>0</Used></Cpu>
            <Memory><Units>MB</Units><Limit>1048576</Limit><Used>{used}</Used></Memory></ComputeCapacity>
            <AvailableNetworks>{}</AvailableNetworks><VmQuota>{}</VmQuota>
            <VdcStorageProfiles>{}</VdcStorageProfiles></Vdc>"#,
            self.href(&format!("vdc/{vdc}")),
            self.rule_links(vdc),
            list("Network", "network", &NETWORKS),
            self.switches.max_vms.unwrap_or(0),
            list("VdcStorageProfile", "vdcStorageProfile", &STORAGE_PROFILES),
        )
    }

    pub(super) fn template_xml(&self, template: &Template) -> String {
        let property = template.ovf_version.iter().fold(String::new(), |_, version| {
            format!(r#"<ns2:Property ns2:key="KUBERNETES_SEMVER" ns2:type="string" ns2:value="{}"/>"#, escape(version))
        });
        format!(
            r#"<VAppTemplate name="{}" status="8"><Children><Vm href="{}">{}
            <ns2:ProductSection>{property}</ns2:ProductSection></Vm></Children></VAppTemplate>"#,
            escape(&template.name),
            self.href(&format!("vAppTemplate/vm-{}", template.id)),
            hardware(TEMPLATE_SIZE, TEMPLATE_SIZE.cpus, &[], ""),
        )
    }

    pub(super) fn task_xml(&self, task: &Task) -> String {
        let (status, error) = match (&task.effect, &task.error) {
            (Some(_), _) => ("running", String::new()),
            (None, None) => ("success", String::new()),
            (None, Some(message)) => (
                "error",
                format!(
                    r#"<Error minorErrorCode="INTERNAL_SERVER_ERROR" message="{}"/>"#,
                    escape(message)
                ),
            ),
        };
        let href = self.href(&format!("task/{}", task.id));
        format!(
            r#"<Task href="{href}" operationName="{}" status="{status}">{error}</Task>"#,
            task.operation
        )
    }

    /// Those that run, and those that failed.
    fn tasks_xml(&self, entity: &str) -> String {
        let shown = self.tasks.iter().filter(|task| {
            task.entity == entity && (task.effect.is_some() || task.error.is_some())
        });
        format!(
            "<Tasks>{}</Tasks>",
            shown.map(|task| self.task_xml(task)).collect::<String>()
        )
    }

    pub(super) fn networks_xml(&self, vapp: &Vapp) -> String {
        let mut section =
            "<NetworkConfigSection><ns2:Info>The logical networks</ns2:Info>".to_owned();
        for (index, name) in NETWORKS
            .iter()
            .enumerate()
            .filter(|(_, name)| vapp.networks.contains(name))
        {
            let _ = write!(
                section,
                r#"<NetworkConfig networkName="{name}"><Configuration><IpScopes><IpScope>
                <Gateway>10.{index}.0.1</Gateway><Netmask>255.255.0.0</Netmask><Dns1>10.{index}.0.2</Dns1>
                </IpScope></IpScopes><ParentNetwork href="{}"/><FenceMode>bridged</FenceMode></Configuration>
                </NetworkConfig>"#,
                self.href(&format!("admin/network/{name}")),
            );
        }
        section + "</NetworkConfigSection>"
    }

    pub(super) fn vapp_xml(&self, vapp: &Vapp) -> String {
        format!(
            r#"<VApp name="{}" href="{}" deployed="{}"><Link rel="up" href="{}"/><Description>{}</Description>
            {}<LeaseSettingsSection><DeploymentLeaseInSeconds>{}</DeploymentLeaseInSeconds>
            <StorageLeaseInSeconds>{}</StorageLeaseInSeconds></LeaseSettingsSection>{}<Children>{}</Children></VApp>"#,
            escape(&vapp.name),
            self.href(&format!("vApp/vapp-{}", vapp.id)),
            vapp.deployed,
            self.href(&format!("vdc/{}", vapp.vdc)),
            escape(&vapp.description),
            self.tasks_xml(&vapp.id),
            vapp.leases[0],
            vapp.leases[1],
            self.networks_xml(vapp),
            self.vms
                .iter()
                .filter(|vm| vm.vapp == vapp.id)
                .map(|vm| self.vm_xml(vm))
                .collect::<String>(),
        )
    }

    pub(super) fn hardware_xml(&self, vm: &Vm) -> String {
        let attached = self
            .disks
            .iter()
            .filter(|disk| disk.vm.as_ref() == Some(&vm.id));
        let disks: Vec<_> = attached
            .map(|disk| self.href(&format!("disk/{}", disk.id)))
            .collect();
        let extra = vm.extra_config.iter().map(|(key, value)| {
            format!(
                r#"<ns3:ExtraConfig ns2:required="false" ns3:key="{}" ns3:value="{}"/>"#,
                escape(key),
                escape(value)
            )
        });
        hardware(
            vm.size,
            vm.cores_per_socket,
            &disks,
            &extra.collect::<String>(),
        )
    }

    pub(super) fn vm_xml(&self, vm: &Vm) -> String {
        let offered = !self.forbids_consolidation && vm.status == 8;
        let consolidate = if offered {
            r#"<Link rel="consolidate"/>"#
        } else {
            ""
        };
        let disks = [(&0, &vm.size.disk_gib)].into_iter().chain(&vm.data_disks).map(|(unit, gib)| {
            format!(
                "<DiskSettings><DiskId>{}</DiskId><SizeMb>{}</SizeMb><UnitNumber>{unit}</UnitNumber>\
                 <BusNumber>0</BusNumber><AdapterType>5</AdapterType></DiskSettings>",
                2000 + unit,
                gib << 10
            )
        });
        let disks = String::from_iter(disks);
        // The site does not keep them in order.
        let connections = vm.nics.iter().enumerate().rev().map(|(index, nic)| {
            let is_known = nic.mode != "DHCP" || vm.status == 4;
            let address = if is_known { format!("<IpAddress>{}</IpAddress>", nic.address) } else { String::new() };
            format!(
                r#"<NetworkConnection network="{}"><NetworkConnectionIndex>{index}</NetworkConnectionIndex>{address}
                <MACAddress>{}</MACAddress><IpAddressAllocationMode>{}</IpAddressAllocationMode></NetworkConnection>"#,
                nic.network, nic.mac, nic.mode
            )
        });
        format!(
            r#"<Vm name="{}" id="urn:vcloud:vm:{}" href="{}" status="{}" deployed="{}"><Link rel="up" href="{}"/>
            {consolidate}<Description>{}</Description>{}<VmSpecSection><DiskSection>{disks}</DiskSection></VmSpecSection>
               {}<NetworkConnectionSection>{}</NetworkConnectionSection>
            <VAppScopedLocalId>{}</VAppScopedLocalId></Vm>"#,
            escape(&vm.name),
            vm.id,
            self.href(&format!("vApp/vm-{}", vm.id)),
            vm.status,
            vm.status == 4,
            self.href(&format!("vApp/vapp-{}", vm.vapp)),
            escape(&vm.description),
            self.tasks_xml(&vm.id),
            self.hardware_xml(vm),
            connections.collect::<String>(),
            escape(&vm.local_id),
        )
    }
}
