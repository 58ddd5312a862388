//! A cluster in memory, whose agents follow the protocol.

use std::collections::BTreeSet;

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::core::v1::Taint;
use refit_crds::node::{
    Disruption, ItemStatus, NodeConfig, NodeConfigSpec, NodeConfigStatus, NodePhase, Request,
    Sealed, SettingError, handoff,
};
use serde_json::Value;

use crate::node::{
    drain::{Progress, Remaining, progress},
    rollout::{Cluster, Limits, NodeView, Write, plan},
    tests::item,
};

pub struct World {
    pub cluster: Cluster,
    pub limits: Limits,
    pub now: Timestamp,
    /// Nodes whose agent does nothing.
    pub silent: BTreeSet<String>,
    /// Nodes with a pod that a budget protects.
    pub pinned: BTreeSet<String>,
    /// Every disruption that was carried out, by node.
    pub disrupted: Vec<String>,
    serial: u32,
}

impl World {
    /// Settled, with no item. A name that begins with `cp` is a control plane node.
    pub fn new(names: &[&str], slots: usize) -> Self {
        let mut world = Self {
            cluster: Cluster::default(),
            limits: Limits {
                slots,
                max_unavailable: slots,
                pools: Default::default(),
                deadline: SignedDuration::from_secs(900),
                drain: SignedDuration::from_secs(1800),
            },
            now: Timestamp::UNIX_EPOCH,
            silent: BTreeSet::new(),
            pinned: BTreeSet::new(),
            disrupted: Vec::new(),
            serial: 0,
        };
        names.iter().for_each(|name| world.join(name));
        world.settle();
        world
    }

    fn fresh_id(&mut self) -> String {
        self.serial += 1;
        self.serial.to_string()
    }

    pub fn join(&mut self, name: &str) {
        let mut node = NodeView {
            uid: self.fresh_id(),
            boot_id: self.fresh_id(),
            ready: true,
            ..NodeView::default()
        };
        node.taints = ["other", handoff::STARTUP_TAINT]
            .map(|key| Taint {
                key: key.into(),
                ..Taint::default()
            })
            .into();
        node.labels.extend(
            name.starts_with("cp")
                .then(|| ("node-role.kubernetes.io/control-plane".into(), "".into())),
        );
        self.cluster.nodes.insert(name.into(), node);
    }

    /// Creates or edits an item.
    pub fn put(&mut self, name: &str, spec: Value) {
        let mut item = item(name, spec);
        if let Some(Ok(old)) = self.cluster.items.remove(name) {
            (item.status, item.metadata.generation) =
                (old.status, old.metadata.generation.map(|old| old + 1));
        }
        self.cluster.items.insert(name.into(), Ok(item));
    }

    pub fn node(&mut self, name: &str) -> &mut NodeView {
        self.cluster.nodes.get_mut(name).unwrap()
    }

    pub fn mark(&mut self, name: &str, key: &str, value: &str) {
        self.node(name).annotations.insert(key.into(), value.into());
    }

    pub fn spec(&self, name: &str) -> &NodeConfigSpec {
        &self.cluster.configs[name].spec
    }

    pub fn agent(&mut self, name: &str) -> &mut NodeConfigStatus {
        self.cluster
            .configs
            .get_mut(name)
            .unwrap()
            .status
            .get_or_insert_default()
    }

    pub fn waits_for(&mut self, name: &str) -> String {
        self.agent(name)
            .waiting
            .as_ref()
            .map(|it| format!("{}: {}", it.reason, it.message))
            .unwrap_or_default()
    }

    pub fn status(&self, item: &str) -> &ItemStatus {
        self.cluster.items[item]
            .as_ref()
            .unwrap()
            .status
            .as_ref()
            .unwrap()
    }

    pub fn with(&self, test: impl Fn(&NodeConfigSpec) -> bool) -> Vec<&str> {
        self.cluster
            .configs
            .iter()
            .filter(|(_, config)| test(&config.spec))
            .map(|(name, _)| name.as_str())
            .collect()
    }

    pub fn holders(&self) -> Vec<&str> {
        self.with(|spec| spec.slot.is_some())
    }

    /// One pass of the controller, of whose writes only some may arrive. Whether it had any.
    pub fn control(&mut self, mut arrives: impl FnMut() -> bool) -> bool {
        let plan = plan(&self.cluster, &self.limits, self.now);
        let mut busy = !plan.writes.is_empty() || !plan.statuses.is_empty();
        for (name, write) in plan.writes.into_iter().filter(|_| arrives()) {
            self.write(name, write);
        }
        for (name, status) in plan.statuses.into_iter().filter(|_| arrives()) {
            self.cluster
                .items
                .get_mut(&name)
                .unwrap()
                .as_mut()
                .unwrap()
                .status = Some(status);
        }
        let before = std::mem::take(&mut self.cluster.drains);
        for (name, slot) in plan.drains {
            assert!(
                self.cluster.nodes[&name].unschedulable,
                "{name} is drained without a cordon"
            );
            let refused = Remaining {
                pod: "shop/db-0".into(),
                refusal: Some("The disruption budget db needs 1".into()),
            };
            let found = if self.pinned.contains(&name) {
                progress(&[refused])
            } else {
                Progress::Empty
            };
            self.cluster.drains.insert(name, (slot, found));
        }
        busy |= before != self.cluster.drains;
        busy
    }

    fn write(&mut self, name: String, write: Write) {
        match write {
            Write::CreateConfig(spec) => drop(
                self.cluster
                    .configs
                    .insert(name.clone(), NodeConfig::new(&name, *spec)),
            ),
            Write::DeleteConfig => drop(self.cluster.configs.remove(&name)),
            Write::Waiting(waiting) => self.agent(&name).waiting = waiting,
            Write::Spec { mut spec, seal } => {
                if seal.is_some() {
                    let recipient = self.agent(&name).public_key.clone();
                    spec.sealed = Some(Sealed {
                        recipient,
                        sender: String::new(),
                        data: String::new(),
                    });
                }
                let config = self.cluster.configs.get_mut(&name).unwrap();
                (config.spec, config.metadata.generation) =
                    (*spec, Some(config.metadata.generation.unwrap_or(1) + 1));
            }
            Write::Node(patch) => {
                let node = self.node(&name);
                for (key, value) in patch["metadata"]["annotations"].as_object().unwrap() {
                    node.annotations.remove(key);
                    node.annotations
                        .extend(value.as_str().map(|value| (key.clone(), value.into())));
                }
                if let Some(cordon) = patch["spec"].get("unschedulable") {
                    node.unschedulable = *cordon == true;
                }
                if let Some(taints) = patch["spec"].get("taints") {
                    node.taints = serde_json::from_value(taints.clone()).unwrap();
                }
            }
        }
    }

    /// One step of an agent. The file /bad fails at once, and a boot argument BAD after its reboot.
    pub fn act(&mut self, name: &str) -> bool {
        let Some(config) = self
            .cluster
            .configs
            .get(name)
            .filter(|_| !self.silent.contains(name))
            .cloned()
        else {
            return false;
        };
        let (spec, mut status) = (&config.spec, config.status.clone().unwrap_or_default());
        if self
            .cluster
            .nodes
            .get(name)
            .is_none_or(|node| node.uid != spec.node_uid)
        {
            return false;
        }
        let kind = match &spec.config {
            wanted if !wanted.kernelarguments.is_empty() => Some(Disruption::Reboot),
            wanted => wanted.kubeapi.as_ref().map(|_| Disruption::Restart),
        };
        let end = |status: &mut NodeConfigStatus, failure: Option<(&str, &str)>| {
            let error = |(section, key): (&str, &str)| SettingError {
                section: section.into(),
                key: key.into(),
                message: "it broke".into(),
            };
            (status.request, status.errors) = (None, failure.map(error).into_iter().collect());
            status.phase = if failure.is_some() {
                NodePhase::Failed
            } else {
                NodePhase::Applied
            };
            if failure.is_none() {
                status.applied_revision = status.observed_revision.clone();
            }
        };
        if status.public_key.is_empty() {
            (status.public_key, status.boot_id) = ("key".into(), self.node(name).boot_id.clone());
        } else if status.phase == NodePhase::Rebooting {
            (status.boot_id, self.node(name).ready) = (self.node(name).boot_id.clone(), true);
            let bad = spec
                .config
                .kernelarguments
                .iter()
                .any(|argument| argument.param == "BAD");
            end(&mut status, bad.then_some(("kernelarguments", "BAD")));
        } else if status.observed_revision != spec.revision {
            status.observed_revision = spec.revision.clone();
            let bad = spec.config.files.iter().any(|file| file.path == "/bad");
            match kind.filter(|_| !bad) {
                None => end(&mut status, bad.then_some(("files", "/bad"))),
                Some(kind) => {
                    let (revision, boot_id) = (spec.revision.clone(), status.boot_id.clone());
                    status.request = Some(Request {
                        revision,
                        kind,
                        boot_id,
                        reason: String::new(),
                    });
                    status.phase = NodePhase::NeedsDisruption;
                }
            }
        } else if let Some(request) = status
            .request
            .clone()
            .filter(|request| config.granted(request))
        {
            self.disrupted.push(name.into());
            if request.kind == Disruption::Reboot {
                (self.node(name).boot_id, self.node(name).ready) = (self.fresh_id(), false);
                status.phase = NodePhase::Rebooting;
            } else {
                end(&mut status, None);
            }
        }
        let changed = config.status.as_ref() != Some(&status);
        *self.agent(name) = status;
        changed
    }

    /// Runs until `done`, or until nothing moves.
    pub fn run_until(&mut self, mut done: impl FnMut(&mut Self) -> bool) -> bool {
        for _ in 0..1000 {
            let mut moved = self.control(|| true);
            if done(self) {
                return true;
            }
            for name in self.cluster.nodes.keys().cloned().collect::<Vec<_>>() {
                moved |= self.act(&name);
            }
            if done(self) || !moved {
                return moved;
            }
        }
        panic!("it never settles");
    }

    pub fn settle(&mut self) {
        self.run_until(|_| false);
    }
}
