//! An oVirt engine: version 4 of its API, in XML.
//!
//! It has two data centers. `dc1` holds the clusters `Default` and `edge`, and `dc2` holds `remote`.
//! Each has the networks `ovirtmgmt` and `storage`, with a vNIC profile of the same name, and the
//! storage domains `data` and `fast`.

mod changes;
mod groups;
mod reads;

use std::time::Instant;

use anyhow::{Context, Result, ensure};
use serde_json::json;
use wiremock::Request;

use crate::{
    fake::{
        self, Answer, Call, Fake, Service, Size, Switches, TEMPLATE_SIZE,
        wire::{bearer, escape, form, header, new_id, segments},
    },
    platform::{Access, PlatformVm},
};

pub type FakeOvirt = Fake<Engine>;

const USERNAME: &str = "refit@internal";
const PASSWORD: &str = "engine p&ss=word";
/// Each with the index of its data center.
const CLUSTERS: [(&str, usize); 3] = [("Default", 0), ("edge", 0), ("remote", 1)];
const DATACENTERS: [&str; 2] = ["dc1", "dc2"];
const NETWORKS: [&str; 2] = ["ovirtmgmt", "storage"];
const DOMAINS: [&str; 2] = ["data", "fast"];

#[derive(Clone, Copy)]
enum Kind {
    Cluster = 1,
    DataCenter,
    Network,
    Profile,
    Domain,
}

/// The id of a fixed object, by its data center and its place in its list.
fn fixed_id(kind: Kind, datacenter: usize, index: usize) -> String {
    format!(
        "0000000{}-000{datacenter}-4000-8000-00000000000{index}",
        kind as u8
    )
}

fn cluster_id(index: usize) -> String {
    fixed_id(Kind::Cluster, CLUSTERS[index].1, index)
}

pub struct Template {
    pub id: String,
    pub name: String,
    pub description: String,
    version: usize,
    cluster: usize,
    disk: String,
    /// Its VMs start with this.
    pub initialization: Option<Initialization>,
}

pub struct Disk {
    id: String,
    name: String,
    vm: Option<String>,
    bootable: bool,
    bytes: u64,
    pub domain: &'static str,
    /// Since when it grows, and to what size.
    growth: Option<(Instant, u64)>,
}

pub struct Nic {
    id: String,
    name: String,
    pub network: &'static str,
    pub mac: String,
    lease: String,
}

/// What `initialization` holds.
#[derive(Clone, Default)]
pub struct Initialization {
    pub host_name: String,
    pub script: String,
    pub authorized_keys: String,
    /// For each interface: its name, then `dhcp` or its address, netmask and gateway.
    pub nics: Vec<Vec<String>>,
}

/// What cloud-init has found in the guest.
#[derive(Clone, Default)]
pub struct Guest {
    hostname: String,
    user_data: Option<String>,
    instance_id: String,
    /// How often it has run its first-boot modules, which it does for each new instance id.
    pub bootstraps: usize,
    addresses: Vec<String>,
}

pub struct Vm {
    id: String,
    name: String,
    description: String,
    comment: String,
    pub cluster: &'static str,
    datacenter: usize,
    pub template_id: String,
    image: String,
    pub type_: String,
    /// Whether its disks are copies, and not layers over the template's.
    pub cloned: bool,
    cpus: u64,
    memory: u64,
    pub status: &'static str,
    /// Their descriptions. Each covers all its disks.
    pub snapshots: Vec<String>,
    since: Instant,
    /// Why the copy of its disks will fail, and the correlation id of that job.
    doom: Option<(String, String)>,
    pub nics: Vec<Nic>,
    /// The label and files of its CD.
    payload: Option<(String, Vec<(String, String)>)>,
    pub initialization: Option<Initialization>,
    pub guest: Guest,
}

#[derive(Default)]
pub struct Engine {
    url: String,
    switches: Switches,
    pub templates: Vec<Template>,
    pub vms: Vec<Vm>,
    pub disks: Vec<Disk>,
    groups: Vec<groups::Group>,
    /// Correlation ids with the text of an error.
    events: Vec<(String, String)>,
    leases: u16,
    /// No host has room to run a VM.
    pub hosts_are_full: bool,
    /// It chooses the ids of VMs itself, as a fork might.
    pub ignores_ids: bool,
}

fn fault(status: u16, detail: &str) -> Answer {
    Answer::xml(
        status,
        format!(
            "<fault><detail>[{}]</detail><reason>Operation Failed</reason></fault>",
            escape(detail)
        ),
    )
}

fn not_found() -> Answer {
    Answer::xml(404, "")
}

impl Engine {
    /// Adds a template, or a version of the one that has this name in the cluster's data center.
    pub fn add_template_in(
        &mut self,
        cluster: &str,
        name: &str,
        description: &str,
    ) -> Result<String> {
        let cluster = CLUSTERS
            .iter()
            .position(|(known, _)| *known == cluster)
            .context("no such cluster")?;
        let siblings = self
            .templates
            .iter()
            .filter(|other| CLUSTERS[other.cluster].1 == CLUSTERS[cluster].1);
        let version = siblings
            .filter(|other| other.name == name)
            .map(|other| other.version)
            .max()
            .unwrap_or(0)
            + 1;
        let (id, name, description) = (new_id(), name.into(), description.into());
        self.templates.push(Template {
            id: id.clone(),
            name,
            description,
            version,
            cluster,
            disk: new_id(),
            initialization: None,
        });
        Ok(id)
    }

    fn position(&self, name: &str) -> Result<usize> {
        self.vms
            .iter()
            .position(|vm| vm.name == name)
            .with_context(|| format!("no VM {name}"))
    }

    fn disks_of<'a>(&'a self, vm: &'a Vm) -> impl Iterator<Item = &'a Disk> {
        self.disks
            .iter()
            .filter(|disk| disk.vm.as_ref() == Some(&vm.id))
    }

    fn remove(&mut self, index: usize) {
        let vm = self.vms.remove(index);
        for group in &mut self.groups {
            group.vms.retain(|id| *id != vm.id);
        }
        self.disks.retain(|disk| disk.vm.as_ref() != Some(&vm.id));
    }

    fn log_in(&mut self, request: &Request) -> Result<Answer, Answer> {
        let field = form(request);
        let refuse = |code, text| Answer::json(400, json!({"error_code": code, "error": text}));
        let is_well_formed = field("grant_type") == "password" && field("scope") == "ovirt-app-api";
        if !is_well_formed || header(request, "accept") != "application/json" {
            return Err(refuse("invalid_request", "Missing or invalid parameter"));
        }
        if field("username") != USERNAME || field("password") != PASSWORD {
            return Err(refuse(
                "access_denied",
                "Cannot authenticate user Invalid user credentials.",
            ));
        }
        let token = self.switches.grant();
        Ok(Answer::json(
            200,
            json!({"access_token": token, "token_type": "bearer", "exp": i64::MAX.to_string()}),
        ))
    }
}

impl Service for Engine {
    fn new(url: &str) -> Self {
        Self {
            url: url.into(),
            ..Self::default()
        }
    }

    fn switches(&mut self) -> &mut Switches {
        &mut self.switches
    }

    fn classify(request: &Request) -> Call {
        match (request.method.as_str(), &segments(request)[..]) {
            (_, [.., "oauth", "token"]) => Call::Login,
            ("GET", [.., "templates"]) => Call::Templates,
            ("GET", _) => Call::Read,
            ("POST", [.., "vms"]) => Call::Create,
            _ => Call::Change,
        }
    }

    fn settle(&mut self) {
        for disk in &mut self.disks {
            if let Some((_, bytes)) = disk
                .growth
                .take_if(|(since, _)| self.switches.is_due(*since))
            {
                disk.bytes = bytes;
            }
        }
        for index in (0..self.vms.len()).rev() {
            let vm = &mut self.vms[index];
            if !self.switches.is_due(vm.since) {
                continue;
            }
            vm.status = match vm.status {
                "image_locked" => "down",
                "wait_for_launch" => "up",
                status => status,
            };
            if let Some(event) = vm.doom.take() {
                self.events.push(event);
                self.remove(index);
            }
        }
    }

    fn handle(&mut self, request: &Request) -> Result<Answer, Answer> {
        match (request.method.as_str(), &segments(request)[..]) {
            ("POST", ["ovirt-engine", "sso", "oauth", "token"]) => self.log_in(request),
            ("POST", ["ovirt-engine", "services", "sso-logout"]) => {
                self.switches.revoke(&form(request)("token"));
                Ok(Answer::json(200, "{}"))
            }
            (_, ["ovirt-engine", "api", ..]) if !self.switches.knows(bearer(request)) => {
                Err(Answer::new(
                    401,
                    "text/html",
                    "<html><head><title>Error</title></head>Unauthorized</html>",
                ))
            }
            (_, ["ovirt-engine", "api", ..]) if header(request, "accept") != "application/xml" => {
                Err(Answer::xml(406, ""))
            }
            ("GET", ["ovirt-engine", "api", path @ ..]) => self.read(request, path),
            (_, ["ovirt-engine", "api", path @ ..]) => self.change(request, path),
            _ => Err(not_found()),
        }
    }

    fn access(&self) -> Access {
        let config = json!({
            "url": format!("{}/ovirt-engine/api", self.url),
            "datacenter": "dc1",
            "ovirtCluster": "Default",
            "vnicProfile": "ovirtmgmt",
            "storageDomainName": "data",
        });
        fake::access(
            "ovirt",
            config,
            &[("username", USERNAME), ("password", PASSWORD)],
        )
    }

    fn add_template(&mut self, name: &str, kube_version: Option<&str>) -> Result<()> {
        let description = kube_version.map(|version| format!("Debian 12, kube_version={version}"));
        self.add_template_in("Default", name, &description.unwrap_or_default())
            .map(drop)
    }

    fn remove_template(&mut self, name: &str) -> Result<()> {
        ensure!(
            self.templates.iter().any(|template| template.name == name),
            "no template {name}"
        );
        ensure!(
            self.vms.iter().all(|vm| vm.cloned || vm.image != name),
            "a VM is based on {name}"
        );
        self.templates.retain(|template| template.name != name);
        Ok(())
    }

    fn vms(&self) -> Vec<PlatformVm> {
        let view = |vm: &Vm| PlatformVm {
            name: vm.name.clone(),
            image: vm.image.clone(),
            running: vm.status == "up",
            provider_id: format!("ovirt://{}", vm.id),
            hostname: vm.guest.hostname.clone(),
            user_data: vm.guest.user_data.clone(),
            addresses: vm.guest.addresses.clone(),
            marks: serde_json::json!({"id": vm.id, "description": vm.description, "comment": vm.comment}),
        };
        self.vms.iter().map(view).collect()
    }

    fn size(&self, vm: &str) -> Result<Size> {
        let vm = &self.vms[self.position(vm)?];
        let boot = self
            .disks_of(vm)
            .find(|disk| disk.bootable)
            .context("no boot disk")?;
        Ok(Size {
            cpus: vm.cpus,
            memory_mib: vm.memory >> 20,
            disk_gib: boot.bytes >> 30,
        })
    }

    fn delete_vm(&mut self, vm: &str) -> Result<()> {
        self.position(vm).map(|index| self.remove(index))
    }

    fn stop_vm(&mut self, vm: &str) -> Result<()> {
        self.position(vm)
            .map(|index| self.vms[index].status = "down")
    }

    fn rename_vm(&mut self, vm: &str, to: &str) -> Result<()> {
        self.position(vm)
            .map(|index| self.vms[index].name = to.into())
    }

    fn disown_vm(&mut self, vm: &str) -> Result<()> {
        let index = self.position(vm)?;
        (self.vms[index].id, self.vms[index].description) = (new_id(), String::new());
        Ok(())
    }

    fn attach_volume(&mut self, vm: &str, volume: &str) -> Result<()> {
        let (vm, bytes) = (
            Some(self.vms[self.position(vm)?].id.clone()),
            TEMPLATE_SIZE.disk_gib << 30,
        );
        let (id, name) = (new_id(), volume.into());
        self.disks.push(Disk {
            id,
            name,
            vm,
            bootable: false,
            bytes,
            domain: DOMAINS[0],
            growth: None,
        });
        Ok(())
    }

    fn objects(&self) -> Vec<String> {
        self.vms
            .iter()
            .map(|vm| vm.name.clone())
            .chain(self.disks.iter().map(|disk| disk.name.clone()))
            .chain(self.groups.iter().map(|group| group.name.clone()))
            .collect()
    }

    fn data_disks(&self, vm: &str) -> Result<Vec<u64>> {
        let disks = self.disks_of(&self.vms[self.position(vm)?]);
        Ok(disks
            .filter(|disk| !disk.bootable)
            .map(|disk| disk.bytes >> 30)
            .collect())
    }

    fn kept_apart(&self) -> Vec<Vec<String>> {
        let names = |group: &groups::Group| {
            let members = self.vms.iter().filter(|vm| group.vms.contains(&vm.id));
            members.map(|vm| vm.name.clone()).collect()
        };
        self.groups
            .iter()
            .filter(|group| group.keeps_apart)
            .map(names)
            .collect()
    }
}
