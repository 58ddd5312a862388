//! The node controller's decisions: what to write next, given everything that it watches.
//!
//! A plan moves each node by one step. Writes to Nodes and to specs hold only if the object is
//! still as it was seen, so any of them may be lost or repeated.

mod marks;
mod report;
mod slots;
mod trial;
mod upgrade;
mod view;

#[cfg(test)]
mod tests;

use std::{collections::BTreeMap, sync::Arc};

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::ResourceExt;
use refit_crds::{
    node::{
        ITEM_FINALIZER, ItemStatus, NodeConfig, NodeConfigItem, NodeConfigSpec, NodeConfigStatus,
        NodePhase, Waiting, upgrade::NodeUpgradeSpec,
    },
    parse::Malformed,
};
use serde_json::Value;
pub use view::NodeView;

use super::{
    drain::Progress,
    labels,
    merge::{Labels, Merged, merge, selects},
    secrets::Secrets,
};

#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// How many nodes may be disrupted or replaced at once.
    pub slots: usize,
    /// How long a node may take over a revision, or to come back after a grant.
    pub deadline: SignedDuration,
}

/// Everything by name.
#[derive(Clone, Default)]
pub struct Cluster {
    pub nodes: BTreeMap<String, NodeView>,
    pub configs: BTreeMap<String, NodeConfig>,
    pub items: BTreeMap<String, Result<NodeConfigItem, Malformed>>,
    pub orders: BTreeMap<String, NodeUpgradeSpec>,
    pub secrets: Secrets,
    /// By node, the id of the slot for which it was last drained, and how that went.
    pub drains: BTreeMap<String, (String, Progress)>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Write {
    CreateConfig(Box<NodeConfigSpec>),
    /// Its Node is gone.
    DeleteConfig,
    /// With `seal`, `spec.sealed` is still to be made, from that merge's secret values.
    Spec {
        spec: Box<NodeConfigSpec>,
        seal: Option<Arc<Merged>>,
    },
    Waiting(Option<Waiting>),
    /// A merge patch of the Node.
    Node(Value),
}

#[derive(Debug, Default)]
pub struct Plan {
    /// Each with the node's name.
    pub writes: Vec<(String, Write)>,
    /// The nodes to drain, each with its slot's id.
    pub drains: Vec<(String, String)>,
    /// The statuses of items that have changed.
    pub statuses: Vec<(String, ItemStatus)>,
    /// Deleted items that only the published finalizer keeps.
    pub finalize: Vec<String>,
    /// Whether time alone may change the plan.
    pub timed: bool,
}

pub fn plan(cluster: &Cluster, limits: Limits, now: Timestamp) -> Plan {
    let mut plan = Plan::default();
    let mut members = members(cluster, limits, now, &mut plan);
    let trials = trial::send(cluster, &mut members, now);
    members
        .iter_mut()
        .for_each(|member| upgrade::assign(member, now));
    slots::advance(cluster, &mut members, &trials, limits, now);
    plan.statuses = report::statuses(cluster, &members, &trials, now);
    for member in members {
        plan.timed |= member.config.spec.slot.is_some() || member.is_working();
        member.finish(&mut plan);
    }
    let deleted = cluster
        .items
        .values()
        .flatten()
        .filter(|item| item.metadata.deletion_timestamp.is_some());
    let kept = deleted.filter(|item| item.finalizers().iter().any(|name| name == ITEM_FINALIZER));
    plan.finalize = kept.map(ResourceExt::name_any).collect();
    plan
}

/// The nodes that have their NodeConfig. The others get one, and those left over lose theirs.
fn members<'a>(
    cluster: &'a Cluster,
    limits: Limits,
    now: Timestamp,
    plan: &mut Plan,
) -> Vec<Member<'a>> {
    for (name, config) in &cluster.configs {
        if cluster
            .nodes
            .get(name)
            .is_none_or(|node| node.uid != config.spec.node_uid)
        {
            plan.writes.push((name.clone(), Write::DeleteConfig));
        }
    }
    let items: Vec<_> = cluster.items.values().flatten().collect();
    // Most nodes match the same items as many others.
    let mut merges = BTreeMap::<Vec<bool>, Arc<Merged>>::new();
    let mut members = Vec::new();
    for (name, node) in &cluster.nodes {
        let labels = labels::trusted(node, cluster.configs.get(name));
        let Some(config) = cluster.configs.get(name) else {
            let spec = NodeConfigSpec {
                node_uid: node.uid.clone(),
                labels: Some(labels),
                ..NodeConfigSpec::default()
            };
            plan.writes
                .push((name.clone(), Write::CreateConfig(Box::new(spec))));
            continue;
        };
        if config.spec.node_uid == node.uid {
            let matches = items.iter().map(|item| selects(item, &labels)).collect();
            let wanted = || Arc::new(merge(items.iter().copied(), &labels, &cluster.secrets));
            let wanted = merges.entry(matches).or_insert_with(wanted).clone();
            let order = cluster
                .orders
                .get(name)
                .filter(|order| order.node_uid == node.uid)
                .map(|it| &it.order);
            members.push(Member {
                labels,
                order,
                ..Member::new(name, node, config, wanted, limits, now)
            });
        }
    }
    members
}

/// One node, and what has been decided about it so far.
struct Member<'a> {
    name: &'a str,
    node: &'a NodeView,
    config: &'a NodeConfig,
    /// Those that items select by.
    labels: Labels,
    wanted: Arc<Merged>,
    /// The manager's order to upgrade in place, as it was written.
    order: Option<&'a Value>,
    phase: NodePhase,
    /// The cause, if the deadline has passed.
    overdue: Option<String>,
    write: Option<Write>,
    marks: marks::Marks,
    drain: bool,
    waiting: Option<Waiting>,
}

impl<'a> Member<'a> {
    fn new(
        name: &'a str,
        node: &'a NodeView,
        config: &'a NodeConfig,
        wanted: Arc<Merged>,
        limits: Limits,
        now: Timestamp,
    ) -> Self {
        let (phase, marks) = (config.phase(), marks::Marks::default());
        let mut member = Self {
            name,
            node,
            config,
            labels: Labels::new(),
            wanted,
            order: None,
            phase,
            overdue: None,
            write: None,
            marks,
            drain: false,
            waiting: None,
        };
        let spec = &config.spec;
        let granted = spec.slot.as_ref().and_then(|slot| slot.granted.as_ref());
        let late = |since: Option<&Time>| {
            since.is_some_and(|since| now.duration_since(since.0) > limits.deadline)
        };
        let cause = match granted {
            Some(_) if member.need().is_some() || phase == NodePhase::Failed => None,
            Some(_) => slots::unfinished(&member).filter(|_| late(granted.max(spec.sent.as_ref()))),
            None => (member.is_working() && late(spec.sent.as_ref()))
                .then_some("its agent has not finished"),
        };
        member.overdue =
            cause.map(|cause| format!("{cause} after {} s", limits.deadline.as_secs()));
        member
    }

    fn status(&self) -> Option<&'a NodeConfigStatus> {
        self.config.status.as_ref()
    }

    /// Whether the agent has a revision that it has never applied, and the next move is its own.
    fn is_working(&self) -> bool {
        let revision = &self.config.spec.revision;
        self.status()
            .is_some_and(|status| !revision.is_empty() && status.applied_revision != *revision)
            && matches!(
                self.phase,
                NodePhase::Pending | NodePhase::Applying | NodePhase::Rebooting
            )
    }

    /// Whether these settings were sent to the node.
    fn has(&self, digest: &str) -> bool {
        self.config
            .spec
            .items
            .iter()
            .any(|item| item.digest == digest)
    }

    /// Whether they have been applied there, and the node is back in service.
    fn has_applied(&self, digest: &str) -> bool {
        let spec = &self.config.spec;
        let applied = self
            .status()
            .is_some_and(|status| status.applied_revision == spec.revision);
        spec.unchanged.iter().any(|earlier| earlier == digest)
            || (applied && spec.slot.is_none() && self.has(digest))
    }

    /// Why the node's revision or upgrade failed or ran out of time.
    fn trouble(&self) -> Option<String> {
        let status = self.status().filter(|_| self.phase == NodePhase::Failed);
        let failure = status.map(|status| {
            status
                .errors
                .first()
                .map_or(&status.message, |error| &error.message)
        });
        failure
            .or(upgrade::failure(self))
            .or(self.overdue.as_ref())
            .map(|cause| brief(cause))
    }

    /// Records why the node is held back, unless a cause is known already.
    fn wait(&mut self, reason: &str, message: impl Into<String>) {
        self.waiting.get_or_insert_with(|| Waiting {
            reason: reason.into(),
            message: message.into(),
        });
    }

    fn edit_spec(&mut self, edit: impl FnOnce(&mut NodeConfigSpec)) {
        let unedited = || Write::Spec {
            spec: Box::new(self.config.spec.clone()),
            seal: None,
        };
        if let Write::Spec { spec, .. } = self.write.get_or_insert_with(unedited) {
            edit(spec);
        }
    }

    fn finish(mut self, plan: &mut Plan) {
        if self.config.spec.labels.as_ref() != Some(&self.labels) {
            let labels = std::mem::take(&mut self.labels);
            self.edit_spec(|spec| spec.labels = Some(labels));
        }
        let name = || self.name.to_owned();
        plan.writes
            .extend(marks::patch(&self).map(|patch| (name(), Write::Node(patch))));
        let slot = self.config.spec.slot.as_ref().filter(|_| self.drain);
        plan.drains
            .extend(slot.map(|slot| (name(), slot.id.clone())));
        // These two pass in moments, and on many nodes at once: writing them would only slow the change.
        let lasting = self
            .waiting
            .filter(|waiting| ![trial::TRIAL, trial::NO_AGENT].contains(&&*waiting.reason));
        let shown = self
            .config
            .status
            .as_ref()
            .and_then(|status| status.waiting.as_ref());
        let write = self
            .write
            .or_else(|| (lasting.as_ref() != shown).then_some(Write::Waiting(lasting)));
        plan.writes.extend(write.map(|write| (name(), write)));
    }
}

/// An agent's message is copied to other objects, which must stay small.
fn brief(message: &str) -> String {
    message[..message.floor_char_boundary(512)].into()
}
