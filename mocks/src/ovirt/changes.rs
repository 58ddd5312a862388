//! The engine's actions on VMs, with the checks that it makes.

use std::time::Instant;

use roxmltree::{Document, Node};
use serde_json::Value;
use wiremock::Request;

use super::{
    CLUSTERS, DOMAINS, Disk, Engine, Guest, Initialization, Kind, NETWORKS, Nic, Vm, cluster_id,
    fault, fixed_id, not_found,
    reads::{nic_xml, vm_xml},
};
use crate::fake::{
    Answer, TEMPLATE_SIZE,
    wire::{attribute, header, lease, new_id, nodes, query, text},
};

const PAYLOAD_SIZE: usize = 8192;
/// The keys that the engine writes above a custom script.
const ENGINE_KEYS: [(&str, &str); 4] = [
    ("output:", "{all: '>> /var/log/cloud-init-output.log'}"),
    ("disable_root:", "0"),
    ("ssh_pwauth:", "true"),
    ("chpasswd:", "{expire: false}"),
];

fn complete() -> Answer {
    Answer::xml(200, "<action><status>complete</status></action>")
}

/// Actions wrap their faults.
fn action_fault(detail: &str) -> Answer {
    let fault =
        format!("<fault><detail>[{detail}]</detail><reason>Operation Failed</reason></fault>");
    Answer::xml(
        409,
        format!("<action>{fault}<status>failed</status></action>"),
    )
}

fn number(node: Node, path: &str) -> Result<Option<u64>, Answer> {
    text(node, path)
        .map(|text| text.parse().map_err(|_| fault(400, "Invalid value")))
        .transpose()
}

impl Engine {
    pub(super) fn change(&mut self, request: &Request, path: &[&str]) -> Result<Answer, Answer> {
        let correlation = header(request, "correlation-id");
        if correlation.len() > 50
            || !correlation
                .chars()
                .all(|c| c.is_ascii_alphanumeric() || "-_".contains(c))
        {
            return Err(fault(400, "The correlation ID is invalid."));
        }
        let method = request.method.as_str();
        if method != "DELETE" && header(request, "content-type") != "application/xml" {
            return Err(Answer::xml(415, ""));
        }
        let source = if method == "DELETE" {
            "<none/>"
        } else {
            str::from_utf8(&request.body).unwrap_or_default()
        };
        let document =
            Document::parse(source).map_err(|_| fault(400, "Request syntactically incorrect."))?;
        let body = document.root_element();
        if let ["clusters", cluster, "affinitygroups", rest @ ..] = path {
            return self.change_groups(method, cluster, rest, body);
        }
        let ["vms", id, rest @ ..] = path else {
            return if (method, path) == ("POST", &["vms"]) {
                self.add(request, body)
            } else {
                Err(not_found())
            };
        };
        let index = self.index(id)?;
        let vm = &self.vms[index];
        if vm.status == "image_locked" || self.disks_of(vm).any(|disk| disk.growth.is_some()) {
            self.switches.busy_refusals += 1;
            return Err(fault(
                409,
                "The following disks are locked. Please try again in a few minutes.",
            ));
        }
        match (method, rest, body.tag_name().name()) {
            ("PUT", [], "vm") => update(&mut self.vms[index], body),
            ("POST", ["start"], "action") => {
                self.start(index, text(body, "use_cloud_init") == Some("true"))
            }
            ("POST", ["stop"], "action") if vm.status == "down" => {
                Err(action_fault("Cannot stop VM. VM is not running."))
            }
            ("POST", ["stop"], "action") => {
                self.vms[index].status = "down";
                Ok(complete())
            }
            ("POST", ["nics"], "nic") => self.add_nic(index, body),
            ("POST", ["diskattachments"], "disk_attachment") => self.add_disk(index, body),
            ("PUT", ["diskattachments", disk], "disk_attachment") => {
                let disk = self
                    .disks
                    .iter_mut()
                    .find(|other| other.id == *disk)
                    .ok_or_else(not_found)?;
                let bytes = number(body, "disk/provisioned_size")?.unwrap_or(disk.bytes);
                if bytes < disk.bytes {
                    return Err(fault(
                        400,
                        "Cannot edit Virtual Disk. New disk size cannot be smaller than the current.",
                    ));
                }
                disk.growth = Some((Instant::now(), bytes));
                Ok(Answer::xml(
                    200,
                    format!(r#"<disk_attachment id="{}"/>"#, disk.id),
                ))
            }
            ("DELETE", _, _) if vm.status != "down" => {
                Err(fault(409, "Cannot remove. VM is running."))
            }
            ("DELETE", ["nics", nic], _) => {
                let place = vm
                    .nics
                    .iter()
                    .position(|other| other.id == *nic)
                    .ok_or_else(not_found)?;
                self.vms[index].nics.remove(place);
                Ok(complete())
            }
            ("DELETE", ["diskattachments", _], _) if !vm.snapshots.is_empty() => Err(fault(
                409,
                "Cannot detach Virtual Disk. The disk is already configured in a snapshot.",
            )),
            ("DELETE", ["diskattachments", disk], _) => {
                let place = self
                    .disks
                    .iter()
                    .position(|other| other.id == *disk)
                    .ok_or_else(not_found)?;
                self.disks[place].vm = None;
                if query(request, "detach_only") == "false" {
                    self.disks.remove(place);
                }
                Ok(complete())
            }
            ("DELETE", [], _) => {
                self.remove(index);
                Ok(complete())
            }
            _ => Err(fault(400, "Request syntactically incorrect.")),
        }
    }

    fn add(&mut self, request: &Request, body: Node) -> Result<Answer, Answer> {
        let refuse = |status, why: &str| fault(status, &format!("Cannot add VM. {why}"));
        let name = text(body, "name").unwrap_or_default();
        if !(1..=64).contains(&name.len())
            || !name
                .chars()
                .all(|c| c.is_alphanumeric() || "-_.".contains(c))
        {
            return Err(refuse(
                400,
                "The given name contains special characters or is too long.",
            ));
        }
        let cluster = (0..CLUSTERS.len())
            .find(|&index| attribute(body, "cluster", "id") == Some(&cluster_id(index)));
        let (cluster, datacenter) = CLUSTERS[cluster.ok_or_else(not_found)?];
        let template = self
            .templates
            .iter()
            .find(|template| attribute(body, "template", "id") == Some(&template.id));
        let template = template.ok_or_else(not_found)?;
        if CLUSTERS[template.cluster].1 != datacenter {
            return Err(refuse(
                400,
                "The template does not exist in the data center.",
            ));
        }
        let id = body
            .attribute("id")
            .filter(|_| !self.ignores_ids)
            .map_or_else(new_id, str::to_owned);
        if uuid::Uuid::parse_str(&id).is_err() || self.vms.iter().any(|vm| vm.id == id) {
            return Err(refuse(
                400,
                "A VM with the same identifier already exists, or it is not valid.",
            ));
        }
        if self
            .vms
            .iter()
            .any(|vm| vm.name == name && vm.datacenter == datacenter)
        {
            return Err(refuse(
                409,
                "The VM name is already in use, please choose a unique name and try again.",
            ));
        }
        if self.switches.is_full(self.vms.len()) {
            return Err(refuse(409, "Quota has insufficient storage resources."));
        }
        let inherited = TEMPLATE_SIZE.memory_mib << 20;
        let memory = number(body, "memory")?.unwrap_or(inherited);
        let guaranteed = number(body, "memory_policy/guaranteed")?.unwrap_or(inherited);
        if !(guaranteed..=number(body, "memory_policy/max")?.unwrap_or(4 * inherited))
            .contains(&memory)
        {
            return Err(refuse(
                400,
                "The memory size must lie between the guaranteed and the maximum memory.",
            ));
        }
        let mut cpus = 1;
        for (part, inherited) in [
            ("sockets", TEMPLATE_SIZE.cpus),
            ("cores", 1),
            ("threads", 1),
        ] {
            cpus *= number(body, &format!("cpu/topology/{part}"))?.unwrap_or(inherited);
        }
        let (mut disk_name, mut domain) = ("root", DOMAINS[0]);
        for disk in nodes(body, "disk_attachments/disk_attachment/disk") {
            if disk.attribute("id") != Some(&template.disk) {
                return Err(not_found());
            }
            disk_name = text(disk, "name").unwrap_or(disk_name);
            if let Some(id) = attribute(disk, "storage_domains/storage_domain", "id") {
                let index = (0..DOMAINS.len())
                    .find(|&index| fixed_id(Kind::Domain, datacenter, index) == id);
                domain =
                    DOMAINS[index.ok_or_else(|| refuse(400, "Storage Domain doesn't exist."))?];
            }
        }

        let mut vm = Vm {
            id: id.clone(),
            name: name.into(),
            description: String::new(),
            comment: String::new(),
            cluster,
            datacenter,
            template_id: template.id.clone(),
            image: template.name.clone(),
            type_: text(body, "type").unwrap_or("desktop").into(),
            cloned: query(request, "clone") == "true",
            cpus,
            memory,
            status: "image_locked",
            since: Instant::now(),
            doom: self
                .switches
                .fail_next_create
                .take()
                .map(|why| (header(request, "correlation-id").into(), why)),
            snapshots: Vec::new(),
            initialization: template.initialization.clone(),
            // The template's interface.
            nics: vec![self.new_nic("nic1", 1)],
            payload: None,
            guest: Guest::default(),
        };
        update(&mut vm, body)?;
        let (name, bytes) = (disk_name.into(), TEMPLATE_SIZE.disk_gib << 30);
        self.disks.push(Disk {
            id: new_id(),
            name,
            vm: Some(id),
            bootable: true,
            bytes,
            domain,
            growth: None,
        });
        let answer = Answer::xml(202, vm_xml(&vm));
        self.vms.push(vm);
        Ok(answer)
    }

    /// The disk is locked until it has been made.
    fn add_disk(&mut self, index: usize, body: Node) -> Result<Answer, Answer> {
        let incomplete = || {
            fault(
                400,
                "DiskAttachment [interface, disk.format, disk.provisionedSize] required for add",
            )
        };
        text(body, "interface")
            .and(text(body, "disk/format"))
            .ok_or_else(incomplete)?;
        let bytes = number(body, "disk/provisioned_size")?.ok_or_else(incomplete)?;
        let (id, vm) = (new_id(), &self.vms[index]);
        let answer = Answer::xml(201, format!(r#"<disk_attachment id="{id}"/>"#));
        self.disks.push(Disk {
            id,
            name: text(body, "disk/name").unwrap_or("disk").into(),
            vm: Some(vm.id.clone()),
            bootable: text(body, "bootable") == Some("true"),
            bytes,
            domain: DOMAINS[0],
            growth: Some((Instant::now(), bytes)),
        });
        Ok(answer)
    }

    fn new_nic(&mut self, name: &str, network: usize) -> Nic {
        self.leases += 1;
        let (mac, lease) = lease(network, self.leases);
        Nic {
            id: new_id(),
            name: name.into(),
            network: NETWORKS[network],
            mac,
            lease,
        }
    }

    fn add_nic(&mut self, index: usize, body: Node) -> Result<Answer, Answer> {
        let (vm, name) = (&self.vms[index], text(body, "name").unwrap_or_default());
        if name.is_empty() || vm.nics.iter().any(|nic| nic.name == name) {
            return Err(fault(409, "Network interface name is already in use."));
        }
        let profile = attribute(body, "vnic_profile", "id");
        let network = (0..NETWORKS.len())
            .find(|&n| profile == Some(&fixed_id(Kind::Profile, vm.datacenter, n)));
        let network = network.ok_or_else(|| {
            fault(
                400,
                "The specified Logical Network doesn't exist in the Cluster.",
            )
        })?;
        let nic = self.new_nic(name, network);
        let answer = Answer::xml(201, nic_xml(&self.vms[index], &nic));
        self.vms[index].nics.push(nic);
        Ok(answer)
    }

    fn start(&mut self, index: usize, use_cloud_init: bool) -> Result<Answer, Answer> {
        let vm = &mut self.vms[index];
        if vm.status != "down" {
            return Err(action_fault("Cannot run VM. VM is running."));
        }
        if self.hosts_are_full {
            return Err(action_fault(
                "Cannot run VM. There is no host that satisfies current scheduling constraints.",
            ));
        }
        (vm.status, vm.since) = ("wait_for_launch", Instant::now());
        // The engine's config drive displaces the payload.
        let seed = if use_cloud_init {
            config_drive(vm)
        } else {
            no_cloud(vm)
        };
        if let Some(seed) = seed.filter(|seed| seed.instance_id != vm.guest.instance_id) {
            vm.guest = Guest {
                bootstraps: vm.guest.bootstraps + 1,
                ..seed
            };
        }
        Ok(complete())
    }
}

fn update(vm: &mut Vm, body: Node) -> Result<Answer, Answer> {
    if let Some(&payload) = nodes(body, "payloads/payload").first() {
        let field = |node, name| text(node, name).unwrap_or_default().to_owned();
        let files: Vec<_> = nodes(payload, "files/file")
            .into_iter()
            .map(|file| (field(file, "name"), field(file, "content")))
            .collect();
        if text(payload, "type") != Some("cdrom") {
            return Err(fault(
                400,
                "VM Payload only supported in CDROM or Floppy devices",
            ));
        }
        if files
            .iter()
            .any(|(_, content)| content.encode_utf16().count() > PAYLOAD_SIZE)
        {
            return Err(fault(400, "VM Payload is limited to 16K"));
        }
        vm.payload = Some((field(payload, "volume_id"), files));
    }
    if let Some(&node) = nodes(body, "initialization").first() {
        vm.initialization = merged(vm.initialization.take().unwrap_or_default(), node);
    }
    for (field, name) in [
        (&mut vm.description, "description"),
        (&mut vm.comment, "comment"),
    ] {
        if let Some(value) = text(body, name) {
            *field = value.into();
        }
    }
    Ok(Answer::xml(200, vm_xml(vm)))
}

/// The engine changes only the fields that are sent. An element without any clears them all.
fn merged(mut initialization: Initialization, node: Node) -> Option<Initialization> {
    node.first_element_child()?;
    for (field, name) in [
        (&mut initialization.host_name, "host_name"),
        (&mut initialization.script, "custom_script"),
        (&mut initialization.authorized_keys, "authorized_ssh_keys"),
    ] {
        if let Some(value) = text(node, name) {
            *field = value.into();
        }
    }
    let nics = nodes(node, "nic_configurations/nic_configuration");
    if !nics.is_empty() {
        initialization.nics = nics.into_iter().map(nic_fields).collect();
    }
    Some(initialization)
}

fn nic_fields(nic: Node) -> Vec<String> {
    let fields: &[&str] = match text(nic, "boot_protocol") {
        Some("static") => &["name", "ip/address", "ip/netmask", "ip/gateway"],
        _ => &["name", "boot_protocol"],
    };
    fields
        .iter()
        .filter_map(|field| text(nic, field))
        .map(str::to_owned)
        .collect()
}

fn config_drive(vm: &Vm) -> Option<Guest> {
    let initialization = vm.initialization.as_ref()?;
    let addresses = vm.nics.iter().enumerate().map(|(index, nic)| {
        let configured = initialization
            .nics
            .iter()
            .find(|fields| fields[0] == format!("eth{index}"));
        configured
            .filter(|fields| fields.len() > 2)
            .map_or(&nic.lease, |fields| &fields[1])
            .clone()
    });
    // Of a repeated key, cloud-init reads only the last.
    let kept = ENGINE_KEYS.iter().filter(|(key, _)| {
        !initialization
            .script
            .lines()
            .any(|line| line.starts_with(key))
    });
    let head = kept
        .map(|(key, value)| format!("{key} {value}\n"))
        .collect::<Vec<_>>()
        .concat();
    Some(Guest {
        hostname: initialization.host_name.clone(),
        user_data: Some(format!("#cloud-config\n{head}{}", initialization.script)),
        instance_id: new_id(),
        addresses: addresses.collect(),
        ..Guest::default()
    })
}

/// What cloud-init's NoCloud source reads from a CD. Of YAML, only JSON is understood here.
fn no_cloud(vm: &Vm) -> Option<Guest> {
    let (_, files) = vm
        .payload
        .as_ref()
        .filter(|(label, _)| label.eq_ignore_ascii_case("cidata"))?;
    let file = |wanted: &str| {
        files
            .iter()
            .find(|(name, _)| name == wanted)
            .map(|(_, content)| content)
    };
    let metadata: Value = serde_json::from_str(file("meta-data")?).ok()?;
    let network: Value = file("network-config")
        .and_then(|text| serde_json::from_str(text).ok())
        .unwrap_or_default();
    let addresses = vm.nics.iter().map(|nic| {
        let mut devices = network["ethernets"]
            .as_object()
            .into_iter()
            .flat_map(|devices| devices.values());
        let fixed = devices.find(|device| device["match"]["macaddress"] == *nic.mac);
        let fixed = fixed.and_then(|device| device["addresses"][0].as_str()?.split('/').next());
        fixed.unwrap_or(&nic.lease).to_owned()
    });
    Some(Guest {
        hostname: metadata["local-hostname"].as_str()?.into(),
        user_data: Some(file("user-data")?.clone()),
        instance_id: metadata["instance-id"].as_str()?.into(),
        addresses: addresses.collect(),
        ..Guest::default()
    })
}
