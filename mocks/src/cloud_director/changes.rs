//! Changes of vApps and VMs. Each is checked at once, and takes effect when its task ends.

use std::time::Instant;

use roxmltree::Node;
use wiremock::Request;

use super::{
    DEFAULT_LEASES, NETWORKS, Nic, POLICIES, STORAGE_PROFILES, Site, Task, VCLOUD, VDCS, VMW, Vapp,
    Vm, bad_request, documents::document, error, forbidden, schema::parse,
};
use crate::fake::{
    Answer, TEMPLATE_SIZE,
    wire::{attribute, lease, new_id, nodes, text},
};

/// The entry of `names` that a link or URN ends with.
fn referred(href: Option<&str>, names: &[&'static str]) -> Result<&'static str, Answer> {
    let last = href.and_then(|href| href.rsplit(['/', ':']).next());
    names
        .iter()
        .copied()
        .find(|name| last == Some(name))
        .ok_or_else(forbidden)
}

fn require(holds: bool, message: &str) -> Result<(), Answer> {
    if holds {
        Ok(())
    } else {
        Err(bad_request(message))
    }
}

/// A disk that is not sent is removed.
fn set_disks(vm: &mut Vm, body: Node) -> Result<(), Answer> {
    require(
        attribute(body, "VmSpecSection", "Modified") == Some("true"),
        "Nothing was modified",
    )?;
    vm.description = text(body, "Description").unwrap_or_default().into();
    vm.data_disks.clear();
    for disk in nodes(body, "VmSpecSection/DiskSection/DiskSettings") {
        let number = |field| text(disk, field).and_then(|text| text.parse::<u64>().ok());
        let (unit, mib) = number("UnitNumber")
            .zip(number("SizeMb"))
            .ok_or_else(|| bad_request("Invalid disk"))?;
        require(unit < 16 && unit != 7, "Invalid unit number")?;
        require(
            vm.data_disks.insert(unit, mib >> 10).is_none(),
            "Duplicate unit number",
        )?;
    }
    require(
        vm.data_disks.remove(&0).is_some(),
        "The boot disk would be removed",
    )
}

fn busy(name: &str) -> Answer {
    error(
        400,
        "BUSY_ENTITY",
        &format!("The entity {name} is busy completing an operation."),
    )
}

impl Site {
    pub(super) fn task(
        &mut self,
        operation: &'static str,
        entity: &str,
        effect: impl FnOnce(&mut Self) + Send + 'static,
    ) -> Answer {
        let (id, entity, started) = (new_id(), entity.into(), Instant::now());
        let task = Task {
            id,
            operation,
            entity,
            started,
            error: None,
            effect: Some(Box::new(effect)),
        };
        let answer = document(202, &self.task_xml(&task));
        self.tasks.push(task);
        answer
    }

    fn vapp_task(
        &mut self,
        operation: &'static str,
        id: String,
        edit: impl FnOnce(&mut Vapp) + Send + 'static,
    ) -> Answer {
        self.task(operation, &id.clone(), move |site| {
            site.vapps.iter_mut().find(|vapp| vapp.id == id).map(edit);
        })
    }

    /// The task leaves the VM as `changed`.
    fn vm_task(&mut self, operation: &'static str, changed: Vm) -> Answer {
        self.task(operation, &changed.id.clone(), move |site| {
            for vapp in site.vapps.iter_mut().filter(|vapp| vapp.id == changed.vapp) {
                vapp.deployed |= changed.status == 4;
            }
            if let Some(vm) = site.vms.iter_mut().find(|vm| vm.id == changed.id) {
                *vm = changed;
            }
        })
    }

    pub(super) fn change(&mut self, request: &Request, path: &[&str]) -> Result<Answer, Answer> {
        match (request.method.as_str(), path) {
            ("POST", ["vdc", vdc, "action", "composeVApp"]) => {
                self.compose(request, referred(Some(vdc), &VDCS)?)
            }
            (_, ["vdc", vdc, "vmAffinityRules", rest @ ..]) => self.change_rule(request, vdc, rest),
            (_, ["vApp", id, rest @ ..]) if id.starts_with("vm-") => {
                let vm = self.vm(id)?.clone();
                if self.is_busy(&vm.id) || self.is_busy(&vm.vapp) {
                    self.switches.busy_refusals += 1;
                    return Err(busy(&vm.name));
                }
                self.change_vm(request, vm, rest)
            }
            (_, ["vApp", id, rest @ ..]) => {
                let vapp = self.vapp(id)?;
                let is_busy = self.is_busy(&vapp.id)
                    || self
                        .vms
                        .iter()
                        .any(|vm| vm.vapp == vapp.id && self.is_busy(&vm.id));
                if is_busy || self.busy_changes > 0 {
                    let refusal = busy(&vapp.name);
                    self.busy_changes = self.busy_changes.saturating_sub(1);
                    self.switches.busy_refusals += 1;
                    return Err(refusal);
                }
                self.change_vapp(request, id, rest)
            }
            _ => Err(forbidden()),
        }
    }

    fn compose(&mut self, request: &Request, vdc: &'static str) -> Result<Answer, Answer> {
        let body = parse(request, "ComposeVAppParams")?;
        let name = body.root_element().attribute("name").unwrap_or_default();
        require(
            (1..=128).contains(&name.len()),
            "The name must have 1 to 128 characters",
        )?;
        if self
            .vapps
            .iter()
            .any(|vapp| vapp.name == name && vapp.vdc == vdc)
        {
            return Err(error(
                400,
                "DUPLICATE_NAME",
                &format!("The VCD entity {name} already exists."),
            ));
        }
        let description = text(body.root_element(), "Description")
            .unwrap_or_default()
            .into();
        let vapp = Vapp {
            id: new_id(),
            name: name.into(),
            description,
            vdc,
            networks: Vec::new(),
            deployed: false,
            leases: DEFAULT_LEASES,
        };
        self.task("vdcComposeVapp", &vapp.id, |_| {});
        let answer = document(201, &self.vapp_xml(&vapp));
        self.vapps.push(vapp);
        Ok(answer)
    }

    fn change_vapp(
        &mut self,
        request: &Request,
        segment: &str,
        path: &[&str],
    ) -> Result<Answer, Answer> {
        let vapp = self.vapp(segment)?;
        let id = vapp.id.clone();
        match (request.method.as_str(), path) {
            ("POST", ["action", "recomposeVApp"]) => self.recompose(request, segment),
            ("PUT", ["leaseSettingsSection"]) => {
                let body = parse(request, "LeaseSettingsSection")?;
                let seconds = |name| text(body.root_element(), name)?.parse().ok();
                let leases = [
                    seconds("DeploymentLeaseInSeconds").unwrap_or(vapp.leases[0]),
                    seconds("StorageLeaseInSeconds").unwrap_or(vapp.leases[1]),
                ];
                require(
                    !self.limits_leases || !leases.contains(&0),
                    "The lease exceeds the organization's maximum.",
                )?;
                Ok(self.vapp_task("vdcUpdateVapp", id, move |vapp| vapp.leases = leases))
            }
            ("PUT", ["networkConfigSection"]) => {
                let body = parse(request, "NetworkConfigSection")?;
                let mut networks = Vec::new();
                for config in nodes(body.root_element(), "NetworkConfig") {
                    let parent = referred(
                        attribute(config, "Configuration/ParentNetwork", "href"),
                        &NETWORKS,
                    )?;
                    let is_direct = text(config, "Configuration/FenceMode") == Some("bridged");
                    require(
                        is_direct && config.attribute("networkName") == Some(parent),
                        "Invalid direct network",
                    )?;
                    require(!networks.contains(&parent), "Duplicate network name")?;
                    networks.push(parent);
                }
                let mut nics = self
                    .vms
                    .iter()
                    .filter(|vm| vm.vapp == id)
                    .flat_map(|vm| &vm.nics);
                require(
                    nics.all(|nic| networks.contains(&nic.network)),
                    "A network that is in use cannot be removed",
                )?;
                Ok(self.vapp_task("vdcUpdateVappNetworkSection", id, |vapp| {
                    vapp.networks = networks
                }))
            }
            ("POST", ["action", "undeploy"]) => {
                parse(request, "UndeployVAppParams")?;
                require(
                    vapp.deployed,
                    "The requested operation could not be executed since vApp is not running.",
                )?;
                self.vms
                    .iter_mut()
                    .filter(|vm| vm.vapp == id)
                    .for_each(|vm| vm.status = 8);
                Ok(self.vapp_task("vappUndeployPowerOff", id, |vapp| vapp.deployed = false))
            }
            ("DELETE", []) => {
                require(!vapp.deployed, "Stop the vApp and try again.")?;
                Ok(self.task("vdcDeleteVapp", &id.clone(), move |site| {
                    site.vms.retain(|vm| vm.vapp != id);
                    site.vapps.retain(|vapp| vapp.id != id);
                }))
            }
            _ => Err(forbidden()),
        }
    }

    fn recompose(&mut self, request: &Request, segment: &str) -> Result<Answer, Answer> {
        let body = parse(request, "RecomposeVAppParams")?;
        let root = body.root_element();
        require(
            text(root, "AllEULAsAccepted") == Some("true"),
            "The EULAs of the source must be accepted",
        )?;
        let [item] = nodes(root, "SourcedItem")[..] else {
            return Err(bad_request("One SourcedItem is expected"));
        };
        let mut vm = self.instantiate(item, segment)?;
        let description = text(root, "Description").unwrap_or_default().to_owned();
        let failure = self.switches.fail_next_create.take();
        // The schema's default for both is true.
        let is_set = |name| root.attribute(name) != Some("false");
        if failure.is_some() {
            vm.status = -1;
        } else if is_set("deploy") && is_set("powerOn") {
            vm.power_on();
        }
        // Until the task ends, nothing shows of the VM.
        let answer = self.task("vdcRecomposeVapp", &vm.vapp.clone(), move |site| {
            if let Some(vapp) = site.vapps.iter_mut().find(|vapp| vapp.id == vm.vapp) {
                vapp.description = description;
                site.vms.push(vm);
            }
        });
        if let Some(task) = self.tasks.last_mut() {
            task.error = failure;
        }
        Ok(answer)
    }

    fn instantiate(&mut self, item: Node, segment: &str) -> Result<Vm, Answer> {
        let vapp = self.vapp(segment)?;
        let source = attribute(item, "Source", "href");
        let template = self.templates.iter().find(|template| {
            source == Some(&self.href(&format!("vAppTemplate/vm-{}", template.id)))
        });
        let template = template.ok_or_else(forbidden)?;
        let name = text(item, "VmGeneralParams/Name").unwrap_or("template-vm");
        if self
            .vms
            .iter()
            .any(|vm| vm.vapp == vapp.id && vm.name == name)
        {
            return Err(error(
                400,
                "DUPLICATE_NAME",
                &format!("There is already a VM named {name} in the vApp."),
            ));
        }
        require(
            !self.switches.is_full(self.vms.len()),
            "The requested operation would exceed the VDC's VM quota.",
        )?;
        let storage = attribute(item, "StorageProfile", "href").or(Some(STORAGE_PROFILES[0]));
        let mut vm = Vm {
            id: new_id(),
            vapp: vapp.id.clone(),
            local_id: text(item, "VAppScopedLocalId").map_or_else(new_id, Into::into),
            name: name.into(),
            description: text(item, "VmGeneralParams/Description")
                .unwrap_or_default()
                .into(),
            image: template.name.clone(),
            status: 8,
            size: TEMPLATE_SIZE,
            cores_per_socket: TEMPLATE_SIZE.cpus,
            data_disks: Default::default(),
            is_linked: self.provisions_fast,
            nics: Vec::new(),
            storage_profile: referred(storage, &STORAGE_PROFILES)?,
            policies: Vec::new(),
            is_customized: text(
                item,
                "InstantiationParams/GuestCustomizationSection/Enabled",
            ) != Some("false"),
            boots: 0,
            extra_config: template.extra_config.clone(),
        };
        for (element, is_sizing) in [
            ("ComputePolicy/VmPlacementPolicy", false),
            ("ComputePolicy/VmSizingPolicy", true),
        ] {
            let Some(href) = attribute(item, element, "href") else {
                continue;
            };
            let policy = POLICIES
                .iter()
                .find(|(name, sizing)| href.ends_with(name) && sizing.is_some() == is_sizing);
            let &(name, sizing) = policy.ok_or_else(forbidden)?;
            (vm.size.cpus, vm.size.memory_mib) =
                sizing.unwrap_or((vm.size.cpus, vm.size.memory_mib));
            vm.policies.push(name);
        }
        let networks = vapp.networks.clone();
        for connection in nodes(
            item,
            "InstantiationParams/NetworkConnectionSection/NetworkConnection",
        ) {
            let name = connection
                .attribute("network")
                .filter(|name| networks.contains(name));
            let network = NETWORKS.iter().position(|known| name == Some(known));
            let network = network.ok_or_else(|| bad_request("The vApp has no such network"))?;
            self.leases += 1;
            let (mac, leased) = lease(network, self.leases);
            let mode = text(connection, "IpAddressAllocationMode").unwrap_or_default();
            let address = match (mode, text(connection, "IpAddress")) {
                ("POOL" | "DHCP", _) => leased,
                ("MANUAL", Some(address)) if address.starts_with(&format!("10.{network}.")) => {
                    address.into()
                }
                _ => return Err(bad_request("The IP address does not belong to the network")),
            };
            vm.nics.push(Nic {
                network: NETWORKS[network],
                mode: mode.into(),
                address,
                mac,
            });
        }
        Ok(vm)
    }

    fn change_vm(
        &mut self,
        request: &Request,
        mut vm: Vm,
        path: &[&str],
    ) -> Result<Answer, Answer> {
        let needs_status = |status| {
            require(
                vm.status == status,
                "The VM is not in a state that allows the operation.",
            )
        };
        match (request.method.as_str(), path) {
            ("PUT", ["virtualHardwareSection"]) => {
                needs_status(8)?;
                self.reconfigure(
                    &mut vm,
                    parse(request, "VirtualHardwareSection")?.root_element(),
                )?;
                Ok(self.vm_task("vappUpdateVm", vm))
            }
            ("POST", ["action", "consolidate"]) if !self.forbids_consolidation => {
                needs_status(8)?;
                Ok(self.vm_task(
                    "vappConsolidateVm",
                    Vm {
                        is_linked: false,
                        ..vm
                    },
                ))
            }
            ("POST", ["action", "reconfigureVm"]) => {
                set_disks(&mut vm, parse(request, "Vm")?.root_element())?;
                Ok(self.vm_task("vappUpdateVm", vm))
            }
            ("POST", ["power", "action", "powerOn"]) => {
                needs_status(8)?;
                require(
                    !self.memory_is_full,
                    "There are insufficient memory resources to complete the operation.",
                )?;
                vm.power_on();
                Ok(self.vm_task("vappDeploy", vm))
            }
            ("POST", ["action", "undeploy"]) => {
                parse(request, "UndeployVAppParams")?;
                needs_status(4)?;
                Ok(self.vm_task("vappUndeployPowerOff", Vm { status: 8, ..vm }))
            }
            ("POST", ["disk", "action", "detach"]) => {
                let body = parse(request, "DiskAttachOrDetachParams")?;
                let href = attribute(body.root_element(), "Disk", "href").unwrap_or_default();
                let disk = self
                    .disks
                    .iter()
                    .find(|disk| disk.vm.as_ref() == Some(&vm.id) && href.ends_with(&disk.id));
                let id = disk.ok_or_else(forbidden)?.id.clone();
                Ok(self.task("vappDetachDisk", &vm.id, move |site| {
                    site.disks
                        .iter_mut()
                        .filter(|disk| disk.id == id)
                        .for_each(|disk| disk.vm = None);
                }))
            }
            ("DELETE", []) => {
                require(vm.status != 4, "Stop the VM and try again.")?;
                Ok(self.task("vappDeleteVm", &vm.id.clone(), move |site| {
                    site.remove_vm(&vm.id)
                }))
            }
            _ => Err(forbidden()),
        }
    }

    fn reconfigure(&self, vm: &mut Vm, section: Node) -> Result<(), Answer> {
        let item = |resource| {
            nodes(section, "Item")
                .into_iter()
                .find(|item| text(*item, "ResourceType") == Some(resource))
        };
        let number = |text: Option<&str>| {
            text.and_then(|text| text.parse::<u64>().ok())
                .ok_or_else(|| bad_request("A hardware item is missing"))
        };
        let quantity = |resource, field| number(item(resource).and_then(|item| text(item, field)));
        let (cpus, memory) = (
            quantity("3", "VirtualQuantity")?,
            quantity("4", "VirtualQuantity")?,
        );
        let cores = quantity("3", "CoresPerSocket")?;
        require(
            cpus.is_multiple_of(cores),
            "The number of CPUs must be a multiple of the cores per socket",
        )?;
        let fixed = POLICIES
            .iter()
            .filter(|(name, _)| vm.policies.contains(name))
            .find_map(|(_, sizing)| *sizing);
        require(
            fixed.is_none_or(|fixed| fixed == (cpus, memory)),
            "The VM does not comply with its sizing policy",
        )?;
        let resource = item("17").and_then(|item| nodes(item, "HostResource").pop());
        let disk_gib =
            number(resource.and_then(|resource| resource.attribute((VCLOUD, "capacity"))))? >> 10;
        require(
            disk_gib >= vm.size.disk_gib,
            "The size of a hard disk cannot be reduced",
        )?;
        require(
            disk_gib == vm.size.disk_gib || !vm.is_linked,
            "Disk size cannot be modified for a fast provisioned VM.",
        )?;
        (
            vm.size.cpus,
            vm.size.memory_mib,
            vm.size.disk_gib,
            vm.cores_per_socket,
        ) = (cpus, memory, disk_gib, cores);
        for entry in nodes(section, "ExtraConfig")
            .into_iter()
            .filter(|_| !self.drops_extra_config)
        {
            let pair = entry
                .attribute((VMW, "key"))
                .zip(entry.attribute((VMW, "value")));
            let (key, value) =
                pair.ok_or_else(|| bad_request("ExtraConfig needs vmw:key and vmw:value"))?;
            vm.extra_config.insert(key.into(), value.into());
        }
        Ok(())
    }
}
