//! Yandex Cloud's REST API: IAM, Compute, operations, VPC, quotas and target groups, each under
//! its own path.
//!
//! It has one cloud, one folder, and one network with a subnet in each of two zones.

mod compute;
mod groups;
mod iam;

use std::{collections::BTreeMap, time::Instant};

use anyhow::{Context, Result, ensure};
pub use iam::key_file;
use serde_json::{Value, json};
use wiremock::Request;

use crate::{
    fake::{
        self, Answer, Call, Fake, Service, Size, Switches, TEMPLATE_SIZE,
        wire::{bearer, new_id, query, segments},
    },
    platform::{Access, PlatformVm},
};

pub type FakeYandex = Fake<Cloud>;

const CLOUD: &str = "b1gcloud";
const FOLDER: &str = "b1gfolder";
const NETWORK: &str = "enpnetwork";
/// Each with its zone. The nth is 10.n.0.0/16.
const SUBNETS: [(&str, &str); 2] = [
    ("e9bsubneta", "ru-central1-a"),
    ("e2lsubnetb", "ru-central1-b"),
];

// gRPC status codes.
const INVALID_ARGUMENT: u8 = 3;
const NOT_FOUND: u8 = 5;
const ALREADY_EXISTS: u8 = 6;
const PERMISSION_DENIED: u8 = 7;
const RESOURCE_EXHAUSTED: u8 = 8;
const FAILED_PRECONDITION: u8 = 9;
const INTERNAL: u8 = 13;
const UNAUTHENTICATED: u8 = 16;

struct Image {
    id: String,
    name: String,
    kube_version: Option<String>,
}

pub struct Instance {
    id: String,
    name: String,
    image: String,
    pub status: &'static str,
    size: Size,
    addresses: Vec<String>,
    /// The request that made it.
    pub spec: Value,
}

struct Disk {
    id: String,
    name: String,
    instance: Option<String>,
    is_boot: bool,
    device_name: String,
    gib: u64,
    auto_delete: bool,
}

enum Effect {
    Run,
    /// The instance is taken back.
    Fail(String),
    Detach(String),
    Delete,
    /// It was done when it was accepted.
    Nothing,
    /// A target group gets these targets.
    Targets(String, Vec<Value>),
}

struct Operation {
    id: String,
    instance: String,
    started: Instant,
    effect: Effect,
    done: bool,
}

#[derive(Default)]
pub struct Cloud {
    url: String,
    switches: Switches,
    images: Vec<Image>,
    pub instances: Vec<Instance>,
    disks: Vec<Disk>,
    operations: Vec<Operation>,
    /// The operation that each idempotency key has started.
    keys: BTreeMap<String, usize>,
    leases: u16,
    /// The targets of each group, by its id. An application load balancer's starts with `ds7`, a network one's with `enp`.
    pub target_groups: BTreeMap<String, Vec<Value>>,
    /// By id, their names.
    placement_groups: BTreeMap<String, String>,
    /// The life of new IAM tokens, in place of 12 hours.
    pub token_life: Option<jiff::SignedDuration>,
}

fn status(code: u8, message: &str) -> Answer {
    let http = match code {
        NOT_FOUND => 404,
        ALREADY_EXISTS => 409,
        PERMISSION_DENIED => 403,
        RESOURCE_EXHAUSTED => 429,
        UNAUTHENTICATED => 401,
        _ => 400,
    };
    Answer::json(http, json!({"code": code, "message": message}))
}

fn resource_id(prefix: &str) -> String {
    format!("{prefix}{}", &new_id().replace('-', "")[..17])
}

/// `[a-z]([-_a-z0-9]{0,61}[a-z0-9])?`
fn is_name(name: &str) -> bool {
    name.len() <= 63
        && name.starts_with(|c: char| c.is_ascii_lowercase())
        && !name.ends_with(['-', '_'])
        && name
            .chars()
            .all(|c| matches!(c, 'a'..='z' | '0'..='9' | '-' | '_'))
}

fn is_label(text: &str) -> bool {
    text.len() <= 63
        && text
            .chars()
            .all(|c| matches!(c, 'a'..='z' | '0'..='9' | '-' | '_' | '.' | '/' | '\\' | '@'))
}

impl Cloud {
    fn position(&self, name: &str) -> Result<usize> {
        self.instances
            .iter()
            .position(|instance| instance.name == name)
            .with_context(|| format!("no instance {name}"))
    }

    fn remove(&mut self, id: &str) {
        self.instances.retain(|instance| instance.id != id);
        self.disks.retain_mut(|disk| {
            disk.instance.take_if(|owner| owner == id).is_none() || !disk.auto_delete
        });
    }

    /// One page, without the fields that are empty.
    fn page(&self, request: &Request, field: &str, items: Vec<Value>) -> Result<Answer, Answer> {
        let size = match query(request, "pageSize").parse().unwrap_or(0) {
            0 => 100,
            size @ ..=1000 => size,
            _ => return Err(status(INVALID_ARGUMENT, "page_size must be at most 1000")),
        };
        let token = query(request, "pageToken");
        let start = if token.is_empty() {
            Some(0)
        } else {
            token.strip_prefix("from+").and_then(|n| n.parse().ok())
        };
        let start: usize = start.ok_or_else(|| status(INVALID_ARGUMENT, "Invalid page token"))?;
        let end = items.len().min(start + self.switches.page(size));
        let mut page = json!({});
        if start < end {
            page[field] = items[start..end].into();
        }
        if end < items.len() {
            page["nextPageToken"] = format!("from+{end}").into();
        }
        Ok(Answer::json(200, page))
    }

    fn quotas(&self, request: &Request) -> Result<Answer, Answer> {
        let asked = ["resource.id", "resource.type", "service"].map(|name| query(request, name));
        if asked != [CLOUD, "resource-manager.cloud", "compute"] {
            return Err(status(PERMISSION_DENIED, "Permission denied"));
        }
        let used = |part: fn(&Size) -> u64| {
            self.instances
                .iter()
                .map(|instance| part(&instance.size))
                .sum::<u64>()
        };
        let quotas = [
            (
                "compute.instances.count",
                self.switches.max_vms.unwrap_or(200) as u64,
                used(|_| 1),
            ),
            ("compute.instanceCores.count", 800, used(|size| size.cpus)),
            (
                "compute.instanceMemory.size",
                1 << 40,
                used(|size| size.memory_mib << 20),
            ),
            (
                "compute.ssdDisks.size",
                4 << 40,
                used(|size| size.disk_gib << 30),
            ),
        ];
        let quotas =
            quotas.map(|(id, limit, usage)| json!({"quotaId": id, "limit": limit, "usage": usage}));
        self.page(request, "quotaLimits", quotas.into())
    }
}

impl Operation {
    fn answer(&self) -> Answer {
        let mut body =
            json!({"id": self.id, "done": self.done, "metadata": {"instanceId": self.instance}});
        match &self.effect {
            // It shows while the rollback is still running.
            Effect::Fail(message) => body["error"] = json!({"code": INTERNAL, "message": message}),
            _ if self.done => body["response"] = json!({}),
            _ => {}
        }
        Answer::json(200, body)
    }
}

impl Service for Cloud {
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
            (_, Some("tokens")) => Call::Login,
            ("GET", Some("images")) => Call::Templates,
            ("GET", _) => Call::Read,
            ("POST", Some("instances")) => Call::Create,
            _ => Call::Change,
        }
    }

    fn settle(&mut self) {
        let mut operations = std::mem::take(&mut self.operations);
        for operation in &mut operations {
            if operation.done || !self.switches.is_due(operation.started) {
                continue;
            }
            operation.done = true;
            match &operation.effect {
                Effect::Run => {
                    let instance = self
                        .instances
                        .iter_mut()
                        .find(|instance| instance.id == operation.instance);
                    instance
                        .into_iter()
                        .for_each(|instance| instance.status = "RUNNING");
                }
                Effect::Detach(id) => {
                    self.disks
                        .iter_mut()
                        .filter(|disk| disk.id == *id)
                        .for_each(|disk| disk.instance = None);
                }
                Effect::Fail(_) => {
                    self.disks
                        .retain(|disk| disk.instance.as_ref() != Some(&operation.instance));
                    self.remove(&operation.instance);
                }
                Effect::Targets(group, targets) => {
                    self.target_groups.insert(group.clone(), targets.clone());
                }
                Effect::Nothing => {}
                Effect::Delete => self.remove(&operation.instance),
            }
        }
        self.operations = operations;
    }

    fn handle(&mut self, request: &Request) -> Result<Answer, Answer> {
        match (request.method.as_str(), &segments(request)[..]) {
            ("POST", ["iam-host", "iam", "v1", "tokens"]) => self.issue_token(request),
            _ if !self.switches.knows(bearer(request)) => {
                Err(status(UNAUTHENTICATED, "Token is invalid or has expired."))
            }
            (_, ["compute-host", "compute", "v1", path @ ..]) => self.compute(request, path),
            (_, ["loadBalancer-host", "load-balancer", "v1", path @ ..]) => {
                self.balancer(request, "enp", path)
            }
            (
                _,
                [
                    "applicationLoadBalancer-host",
                    "apploadbalancer",
                    "v1",
                    path @ ..,
                ],
            ) => self.balancer(request, "ds7", path),
            ("GET", ["operation-host", "operations", id]) => {
                let operation = self.operations.iter().find(|operation| operation.id == *id);
                operation
                    .map(Operation::answer)
                    .ok_or_else(|| status(NOT_FOUND, "Operation not found"))
            }
            ("GET", ["vpc-host", "vpc", "v1", "networks", NETWORK, "subnets"]) => {
                let subnets = SUBNETS
                    .map(|(id, zone)| json!({"id": id, "zoneId": zone, "networkId": NETWORK}));
                self.page(request, "subnets", subnets.into())
            }
            ("GET", ["quota-host", "quota-manager", "v1", "quotaLimits"]) => self.quotas(request),
            _ => Err(status(NOT_FOUND, "Not found")),
        }
    }

    fn access(&self) -> Access {
        let (subnet, zone) = SUBNETS[0];
        let mut config = json!({"cloudId": CLOUD, "folderId": FOLDER, "networkId": NETWORK, "subnetId": subnet, "zoneId": zone});
        for service in [
            "iam",
            "compute",
            "operation",
            "vpc",
            "quota",
            "loadBalancer",
            "applicationLoadBalancer",
        ] {
            config[format!("{service}Endpoint")] = format!("{}/{service}-host", self.url).into();
        }
        fake::access(
            "yandex",
            config,
            &[("serviceAccountKey", &key_file(&iam::KEY))],
        )
    }

    fn image_name(name: &str) -> String {
        name.replace('.', "-")
    }

    fn add_template(&mut self, name: &str, kube_version: Option<&str>) -> Result<()> {
        ensure!(
            is_name(name) && kube_version.is_none_or(is_label),
            "the name or label of image {name} is invalid"
        );
        ensure!(
            self.images.iter().all(|image| image.name != name),
            "image {name} already exists"
        );
        self.images.push(Image {
            id: resource_id("fd8"),
            name: name.into(),
            kube_version: kube_version.map(Into::into),
        });
        Ok(())
    }

    fn remove_template(&mut self, name: &str) -> Result<()> {
        let index = self
            .images
            .iter()
            .position(|image| image.name == name)
            .with_context(|| format!("no image {name}"))?;
        self.images.remove(index);
        Ok(())
    }

    fn vms(&self) -> Vec<PlatformVm> {
        let view = |instance: &Instance| PlatformVm {
            name: instance.name.clone(),
            image: instance.image.clone(),
            running: instance.status == "RUNNING",
            provider_id: format!("yandex://{}", instance.id),
            hostname: instance.spec["hostname"]
                .as_str()
                .unwrap_or(&instance.id)
                .into(),
            user_data: instance.spec["metadata"]["user-data"]
                .as_str()
                .map(Into::into),
            addresses: instance.addresses.clone(),
            marks: json!({"labels": instance.spec["labels"]}),
        };
        self.instances.iter().map(view).collect()
    }

    fn size(&self, vm: &str) -> Result<Size> {
        Ok(self.instances[self.position(vm)?].size)
    }

    fn delete_vm(&mut self, vm: &str) -> Result<()> {
        let id = self.instances[self.position(vm)?].id.clone();
        self.remove(&id);
        Ok(())
    }

    fn stop_vm(&mut self, vm: &str) -> Result<()> {
        self.position(vm)
            .map(|index| self.instances[index].status = "STOPPED")
    }

    fn rename_vm(&mut self, vm: &str, to: &str) -> Result<()> {
        self.position(vm)
            .map(|index| self.instances[index].name = to.into())
    }

    fn disown_vm(&mut self, vm: &str) -> Result<()> {
        self.position(vm)
            .map(|index| self.instances[index].spec["labels"] = json!({}))
    }

    /// With `autoDelete`, the worse of the two ways to attach it.
    fn attach_volume(&mut self, vm: &str, volume: &str) -> Result<()> {
        let instance = Some(self.instances[self.position(vm)?].id.clone());
        self.disks.push(Disk {
            id: resource_id("fhm"),
            name: volume.into(),
            instance,
            is_boot: false,
            device_name: volume.into(),
            gib: 1,
            auto_delete: true,
        });
        Ok(())
    }

    fn objects(&self) -> Vec<String> {
        let instances = self.instances.iter().map(|instance| instance.name.clone());
        instances
            .chain(self.disks.iter().map(|disk| disk.name.clone()))
            .chain(self.placement_groups.values().cloned())
            .collect()
    }

    fn data_disks(&self, vm: &str) -> Result<Vec<u64>> {
        let id = &self.instances[self.position(vm)?].id;
        let attached = self
            .disks
            .iter()
            .filter(|disk| !disk.is_boot && disk.instance.as_ref() == Some(id));
        Ok(attached.map(|disk| disk.gib).collect())
    }

    fn kept_apart(&self) -> Vec<Vec<String>> {
        let names = |id: &String| {
            self.placed_in(id)
                .map(|instance| instance.name.clone())
                .collect()
        };
        self.placement_groups.keys().map(names).collect()
    }
}

impl Image {
    fn json(&self) -> Value {
        let size = (TEMPLATE_SIZE.disk_gib << 30).to_string();
        let mut image =
            json!({"id": self.id, "name": self.name, "status": "READY", "minDiskSize": size});
        if let Some(version) = &self.kube_version {
            image["labels"] = json!({"kube_version": version});
        }
        image
    }
}
