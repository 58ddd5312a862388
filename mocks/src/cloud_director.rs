//! VMware Cloud Director, API 37.0, as a tenant sees it.
//!
//! The organization `acme` has the VDCs `vdc-a` and `vdc-b`. Each has the networks `nodes` and
//! `storage`, the storage profiles `standard` and `gold`, the sizing policies `small` and `large`,
//! and the placement policy `rack-1`.

mod changes;
mod documents;
mod reads;
mod rules;
mod schema;

use std::{collections::BTreeMap, io::Read, time::Instant};

use anyhow::{Context, Result, ensure};
use base64::{Engine, prelude::BASE64_STANDARD};
use flate2::read::GzDecoder;
use serde_json::{Value, json};
use wiremock::Request;

use crate::{
    fake::{
        self, Answer, Call, Fake, Service, Size, Switches,
        wire::{bearer, escape, form, header, new_id, query, segments},
    },
    platform::{Access, PlatformVm},
};

pub type FakeCloudDirector = Fake<Site>;

const ORG: &str = "acme";
const USERNAME: &str = "refit";
const PASSWORD: &str = "tenant p&ss:word";
pub const API_TOKEN: &str = "kR4t0kenOfTheTenant";
const VCLOUD: &str = "http://www.vmware.com/vcloud/v1.5";
const OVF: &str = "http://schemas.dmtf.org/ovf/envelope/1";
const VMW: &str = "http://www.vmware.com/schema/ovf";
const VDCS: [&str; 2] = ["vdc-a", "vdc-b"];
/// A new organization's runtime and storage leases: 7 and 30 days.
const DEFAULT_LEASES: [u64; 2] = [7 * 86_400, 30 * 86_400];
/// The nth is 10.n.0.0/16.
const NETWORKS: [&str; 2] = ["nodes", "storage"];
const STORAGE_PROFILES: [&str; 2] = ["standard", "gold"];
/// A sizing policy comes with its CPUs and memory.
const POLICIES: [(&str, Option<(u64, u64)>); 3] = [
    ("small", Some((2, 4096))),
    ("rack-1", None),
    ("large", Some((8, 16384))),
];

pub struct Template {
    id: String,
    pub catalog: String,
    pub name: String,
    /// `KUBERNETES_SEMVER` in the OVF properties of its VM.
    pub ovf_version: Option<String>,
    pub metadata: BTreeMap<String, String>,
    /// Its copies keep these.
    pub extra_config: BTreeMap<String, String>,
}

pub struct Vapp {
    id: String,
    pub name: String,
    pub description: String,
    pub vdc: &'static str,
    pub networks: Vec<&'static str>,
    deployed: bool,
    /// The runtime and the storage lease, in seconds. 0 never ends.
    pub leases: [u64; 2],
}

#[derive(Clone)]
pub struct Nic {
    pub network: &'static str,
    pub mode: String,
    address: String,
    pub mac: String,
}

#[derive(Clone)]
pub struct Vm {
    id: String,
    vapp: String,
    /// Unique in the vApp.
    local_id: String,
    name: String,
    description: String,
    image: String,
    /// -1 failed creation, 4 on, 8 off.
    status: i8,
    size: Size,
    cores_per_socket: u64,
    /// By their unit, the sizes in GiB of its disks beside the boot disk.
    data_disks: BTreeMap<u64, u64>,
    /// Its disk rests on the template's.
    is_linked: bool,
    pub nics: Vec<Nic>,
    pub storage_profile: &'static str,
    pub policies: Vec<&'static str>,
    pub is_customized: bool,
    pub boots: usize,
    extra_config: BTreeMap<String, String>,
}

/// A named disk.
struct Disk {
    id: String,
    name: String,
    vm: Option<String>,
}

/// What a task does when it ends.
type Effect = Box<dyn FnOnce(&mut Site) + Send>;

struct Task {
    id: String,
    operation: &'static str,
    /// The id of a vApp or VM.
    entity: String,
    started: Instant,
    error: Option<String>,
    effect: Option<Effect>,
}

#[derive(Default)]
pub struct Site {
    url: String,
    switches: Switches,
    pub templates: Vec<Template>,
    pub vapps: Vec<Vapp>,
    pub vms: Vec<Vm>,
    disks: Vec<Disk>,
    rules: Vec<rules::Rule>,
    /// New VMs are linked clones.
    pub provisions_fast: bool,
    /// The user lacks the right to consolidate.
    pub forbids_consolidation: bool,
    tasks: Vec<Task>,
    leases: u16,
    /// How many changes of a vApp will find a shared network busy.
    pub busy_changes: usize,
    /// The user lacks the right to preserve ExtraConfig elements.
    pub drops_extra_config: bool,
    /// The organization allows no lease without an end.
    pub limits_leases: bool,
    /// The VDC has no memory left to run a VM.
    pub memory_is_full: bool,
    /// The host in links, where the site has a public address that differs from its own.
    pub public_url: Option<String>,
}

fn error(status: u16, code: &str, message: &str) -> Answer {
    let attributes = format!(
        r#"majorErrorCode="{status}" minorErrorCode="{code}" message="{}""#,
        escape(message)
    );
    Answer::xml(status, format!(r#"<Error xmlns="{VCLOUD}" {attributes}/>"#))
}

fn bad_request(message: &str) -> Answer {
    error(400, "BAD_REQUEST", message)
}

/// Also the answer for an entity that does not exist.
fn forbidden() -> Answer {
    let message = "Either you need some or all of the following rights [Base] or the target entity is invalid.";
    error(403, "ACCESS_TO_RESOURCE_IS_FORBIDDEN", message)
}

impl Vm {
    fn power_on(&mut self) {
        self.status = 4;
        self.boots += 1;
    }

    /// A value as cloud-init's VMware source reads it.
    fn guestinfo(&self, key: &str) -> Option<String> {
        let value = self
            .extra_config
            .get(&format!("guestinfo.{key}"))
            .filter(|value| value.len() <= 64 << 10)?;
        let Some(encoding) = self.extra_config.get(&format!("guestinfo.{key}.encoding")) else {
            return Some(value.clone());
        };
        let (bytes, mut text) = (BASE64_STANDARD.decode(value).ok()?, String::new());
        match encoding.as_str() {
            "base64" | "b64" => String::from_utf8(bytes).ok(),
            "gzip+base64" | "gz+b64" => GzDecoder::new(&bytes[..])
                .read_to_string(&mut text)
                .ok()
                .map(|_| text),
            _ => None,
        }
    }

    pub fn metadata(&self) -> Value {
        self.guestinfo("metadata")
            .and_then(|text| serde_json::from_str(&text).ok())
            .unwrap_or_default()
    }
}

impl Site {
    fn href(&self, path: &str) -> String {
        format!(
            "{}/api/{path}",
            self.public_url.as_ref().unwrap_or(&self.url)
        )
    }

    fn position(&self, name: &str) -> Result<usize> {
        self.vms
            .iter()
            .position(|vm| vm.name == name)
            .with_context(|| format!("no VM {name}"))
    }

    /// Copies a VM within its vApp, as its administrator would.
    pub fn copy_vm(&mut self, name: &str, to: &str) -> Result<()> {
        let original = self.vms[self.position(name)?].clone();
        self.vms.push(Vm {
            id: new_id(),
            local_id: new_id(),
            name: to.into(),
            status: 8,
            ..original
        });
        Ok(())
    }

    /// Powers a VM on, as its administrator would.
    pub fn start_vm(&mut self, name: &str) -> Result<()> {
        self.position(name).map(|index| self.vms[index].power_on())
    }

    /// Named disks that are still attached go with it.
    fn remove_vm(&mut self, id: &str) {
        self.vms.retain(|vm| vm.id != id);
        self.disks.retain(|disk| disk.vm.as_deref() != Some(id));
    }

    fn is_busy(&self, entity: &str) -> bool {
        self.tasks
            .iter()
            .any(|task| task.entity == entity && task.effect.is_some())
    }

    fn log_in(&mut self, request: &Request) -> Result<Answer, Answer> {
        let expected = format!(
            "Basic {}",
            BASE64_STANDARD.encode(format!("{USERNAME}@{ORG}:{PASSWORD}"))
        );
        if header(request, "authorization") != expected {
            return Err(Answer::json(401, ""));
        }
        let session = Answer::json(
            200,
            json!({"user": {"name": USERNAME}, "org": {"name": ORG}}),
        );
        Ok(session.header("X-VMWARE-VCLOUD-ACCESS-TOKEN", &self.switches.grant()))
    }

    fn exchange_token(&mut self, request: &Request, org: &str) -> Result<Answer, Answer> {
        let field = form(request);
        if org != ORG
            || field("grant_type") != "refresh_token"
            || field("refresh_token") != API_TOKEN
        {
            let problem =
                json!({"error": "invalid_grant", "error_description": "Invalid refresh token"});
            return Err(Answer::json(400, problem));
        }
        let token = self.switches.grant();
        Ok(Answer::json(
            200,
            json!({"access_token": token, "token_type": "Bearer", "refresh_token": null}),
        ))
    }
}

impl Service for Site {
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
        match (request.method.as_str(), segments(request).last().copied()) {
            ("POST", Some("sessions" | "token")) => Call::Login,
            ("GET", _) if query(request, "type") == "vAppTemplate" => Call::Templates,
            ("GET", _) => Call::Read,
            (_, Some("recomposeVApp")) => Call::Create,
            _ => Call::Change,
        }
    }

    fn settle(&mut self) {
        for index in 0..self.tasks.len() {
            let task = &mut self.tasks[index];
            if let Some(effect) = task.effect.take_if(|_| self.switches.is_due(task.started)) {
                effect(self);
            }
        }
    }

    fn handle(&mut self, request: &Request) -> Result<Answer, Answer> {
        let (method, path) = (request.method.as_str(), segments(request));
        let format = match path[..] {
            ["oauth", "tenant", org, "token"] if method == "POST" => {
                return self.exchange_token(request, org);
            }
            ["cloudapi", ..] => "application/json",
            _ => "application/*+xml",
        };
        if header(request, "accept") != format!("{format};version=37.0") {
            return Err(error(
                406,
                "NOT_ACCEPTABLE",
                "The request has invalid accept header: Invalid API version.",
            ));
        }
        match (method, &path[..]) {
            ("POST", ["cloudapi", "1.0.0", "sessions"]) => self.log_in(request),
            _ if !self.switches.knows(bearer(request)) => Err(Answer::xml(401, "")),
            ("DELETE", ["cloudapi", "1.0.0", "sessions", "current"]) => {
                self.switches.revoke(bearer(request));
                Ok(Answer::json(204, ""))
            }
            ("GET", ["cloudapi", "2.0.0", "vdcs", urn, "computePolicies"]) => {
                self.policies(request, urn)
            }
            ("GET", ["api", "query"]) => self.query(request),
            ("GET", ["api", path @ ..]) => self.read(path),
            (_, ["api", path @ ..]) => self.change(request, path),
            _ => Err(error(404, "RESOURCE_NOT_FOUND", "Resource not found")),
        }
    }

    fn access(&self) -> Access {
        let config = json!({"site": self.url, "org": ORG, "ovdc": VDCS[0], "network": NETWORKS[0]});
        fake::access(
            "cloud-director",
            config,
            &[("username", USERNAME), ("password", PASSWORD)],
        )
    }

    /// A name is unique in its catalog, so a repeated one goes into the next: `k8s`, then `k8s-2`.
    fn add_template(&mut self, name: &str, kube_version: Option<&str>) -> Result<()> {
        let catalog = match self
            .templates
            .iter()
            .filter(|template| template.name == name)
            .count()
        {
            0 => "k8s".into(),
            others => format!("k8s-{}", others + 1),
        };
        let (name, ovf_version) = (name.into(), kube_version.map(Into::into));
        self.templates.push(Template {
            id: new_id(),
            catalog,
            name,
            ovf_version,
            metadata: BTreeMap::new(),
            extra_config: BTreeMap::from([("nvram".into(), "template.nvram".into())]),
        });
        Ok(())
    }

    fn remove_template(&mut self, name: &str) -> Result<()> {
        let removed = self
            .templates
            .extract_if(.., |template| template.name == name)
            .count();
        ensure!(removed > 0, "no template {name}");
        Ok(())
    }

    fn vms(&self) -> Vec<PlatformVm> {
        let view = |vm: &Vm| PlatformVm {
            name: vm.name.clone(),
            image: vm.image.clone(),
            running: vm.status == 4,
            provider_id: format!("vmware-cloud-director://urn:vcloud:vm:{}", vm.id),
            hostname: vm.metadata()["local-hostname"]
                .as_str()
                .unwrap_or("localhost")
                .into(),
            user_data: vm.guestinfo("userdata"),
            addresses: vm.nics.iter().map(|nic| nic.address.clone()).collect(),
            marks: serde_json::json!({"description": vm.description}),
        };
        self.vms.iter().map(view).collect()
    }

    fn size(&self, vm: &str) -> Result<Size> {
        Ok(self.vms[self.position(vm)?].size)
    }

    fn delete_vm(&mut self, vm: &str) -> Result<()> {
        self.position(vm)
            .map(|index| self.remove_vm(&self.vms[index].id.clone()))
    }

    fn stop_vm(&mut self, vm: &str) -> Result<()> {
        self.position(vm).map(|index| self.vms[index].status = 8)
    }

    fn rename_vm(&mut self, vm: &str, to: &str) -> Result<()> {
        self.position(vm)
            .map(|index| self.vms[index].name = to.into())
    }

    fn disown_vm(&mut self, vm: &str) -> Result<()> {
        self.position(vm)
            .map(|index| self.vms[index].description.clear())
    }

    fn attach_volume(&mut self, vm: &str, volume: &str) -> Result<()> {
        let vm = Some(self.vms[self.position(vm)?].id.clone());
        self.disks.push(Disk {
            id: new_id(),
            name: volume.into(),
            vm,
        });
        Ok(())
    }

    fn objects(&self) -> Vec<String> {
        let names = self
            .vapps
            .iter()
            .map(|vapp| &vapp.name)
            .chain(self.vms.iter().map(|vm| &vm.name));
        names
            .chain(self.disks.iter().map(|disk| &disk.name))
            .chain(self.rules.iter().map(|rule| &rule.name))
            .cloned()
            .collect()
    }

    fn data_disks(&self, vm: &str) -> Result<Vec<u64>> {
        Ok(self.vms[self.position(vm)?]
            .data_disks
            .values()
            .copied()
            .collect())
    }

    fn kept_apart(&self) -> Vec<Vec<String>> {
        let names = |rule: &rules::Rule| {
            let members = self.vms.iter().filter(|vm| rule.vms.contains(&vm.id));
            members.map(|vm| vm.name.clone()).collect()
        };
        self.rules
            .iter()
            .filter(|rule| rule.keeps_apart)
            .map(names)
            .collect()
    }
}
