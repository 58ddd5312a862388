//! One Machine, and what can be said of it without its group.

use std::collections::BTreeMap;

use jiff::Timestamp;
use refit_crds::{
    capi::{AnyCondition, ObjectRef},
    names,
    node::handoff,
    version::{Minor, Version},
    wording::phrase,
};

use super::workload::Node;

/// The reason with which a new worker passes its gate.
pub const CHECKED: &str = "Checked";

/// When the admission policy refuses to delete a Machine.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Hold {
    #[default]
    Free,
    /// As soon as Cluster API calls it outdated. This catches a rollout that Refit has not seen yet.
    Guarded,
    /// Always.
    Held,
}

#[derive(Clone, Debug, Default)]
pub struct Machine {
    pub name: String,
    pub version: Option<Version>,
    /// The name of the machine template that it was made from.
    pub template: Option<String>,
    /// The name of its MachineSet.
    pub set: Option<String>,
    /// What its Node reports, once it has one.
    pub kubelet: Option<String>,
    pub created: Option<Timestamp>,
    pub deleting: Option<Timestamp>,
    pub hold: Hold,
    pub conditions: Vec<AnyCondition>,
    pub annotations: BTreeMap<String, String>,
    /// The name of its KubeadmConfig.
    pub bootstrap: Option<String>,
    pub infrastructure: Option<ObjectRef>,
    pub zone: Option<String>,
    pub node_name: Option<String>,
    /// Read only where the handoff is involved.
    pub node: Option<Node>,
    pub needs_handoff: bool,
    /// Whether Refit has just seen all its static pods Ready, and its etcd member is in order.
    pub has_ready_components: bool,
}

impl Machine {
    /// Its Node's name, or its own until it has a Node.
    pub fn shown_name(&self) -> &str {
        self.node_name.as_ref().unwrap_or(&self.name)
    }

    pub fn condition(&self, kind: &str) -> Option<&AnyCondition> {
        let mut conditions = self.conditions.iter();
        conditions.find(|condition| condition.type_ == kind)
    }

    /// Whether the condition is True, if the Machine has it.
    fn holds(&self, kind: &str) -> Option<bool> {
        Some(self.condition(kind)?.status == "True")
    }

    /// When the condition last changed its status.
    pub fn turned(&self, kind: &str) -> Option<Timestamp> {
        Some(self.condition(kind)?.last_transition_time.as_ref()?.0)
    }

    pub fn is_available(&self) -> bool {
        self.holds("Available") == Some(true)
    }

    /// A Node registers with its kubelet's version well before it works, if it ever does.
    pub fn has_unready_node(&self) -> bool {
        self.holds("NodeReady") == Some(false)
    }

    pub fn has_ready_node(&self) -> bool {
        self.holds("NodeReady").unwrap_or(self.is_available())
    }

    /// Whether it serves just now, whatever its kubelet. A control plane Machine is available only
    /// with healthy static pods and a healthy etcd member, but Cluster API says so only in the very
    /// pass in which it goes to delete an old one.
    pub fn works(&self) -> bool {
        self.has_ready_node() && (self.is_available() || self.has_ready_components)
    }

    /// Whether its etcd member is healthy, or with an external etcd its API server.
    pub fn has_healthy_member(&self) -> bool {
        self.holds("EtcdMemberHealthy")
            .or(self.holds("APIServerPodHealthy"))
            == Some(true)
    }

    /// Whether Cluster API wants to replace it, for any difference from its group.
    pub fn is_called_outdated(&self) -> bool {
        let condition = self.condition("UpToDate");
        condition.is_some_and(|condition| condition.reason == "NotUpToDate")
    }

    pub fn is_called_up_to_date(&self) -> bool {
        self.holds("UpToDate") == Some(true)
    }

    /// The condition behind Refit's readiness gate, if Refit has written it.
    pub fn gate(&self) -> Option<bool> {
        self.holds(names::NODE_CHECKED)
    }

    /// Whether it carries the record that it worked at its present version.
    pub fn has_proof_record(&self) -> bool {
        let recorded = self.annotations.get(names::PROVEN_ANNOTATION);
        let both = self.version.as_ref().zip(recorded);
        both.is_some_and(|(version, recorded)| version.is_reported_as(recorded))
    }

    /// Whether Refit has let it count against an old Machine.
    pub fn is_proven(&self) -> bool {
        // The condition says the same, and is all that format 1 has.
        let gate = self.condition(names::NODE_CHECKED);
        let has_passed_gate =
            gate.is_some_and(|gate| gate.status == "True" && gate.reason == CHECKED);
        (self.has_proof_record() || has_passed_gate)
            && !self.has_wrong_kubelet()
            && !self.is_updating()
    }

    /// Whether there is a node to lose. One that has never worked would only stand in its own cure's way.
    pub fn is_at_stake(&self) -> bool {
        self.is_proven() || self.has_ready_node()
    }

    /// Why the node agent has not released its node, where it has to.
    pub fn unconfigured(&self) -> Option<&str> {
        if !self.needs_handoff || self.is_proven() {
            return None;
        }
        match &self.node {
            Some(node) => handoff::configured(&node.annotations).err(),
            None => Some(phrase("its Node cannot be read")),
        }
    }

    /// Whether it runs what it should, and has its configuration. Its health is another matter.
    pub fn is_set_up(&self) -> bool {
        self.has_right_kubelet() && !self.is_updating() && self.unconfigured().is_none()
    }

    pub fn has_right_kubelet(&self) -> bool {
        match &self.version {
            Some(version) => self.runs(version),
            None => self.kubelet.is_some(),
        }
    }

    pub fn has_wrong_kubelet(&self) -> bool {
        self.kubelet.is_some() && !self.has_right_kubelet() && !self.is_updating()
    }

    /// Whether it is being upgraded in place, so that its spec and its kubelet may differ.
    pub fn is_updating(&self) -> bool {
        let marks = [names::UPGRADING_ANNOTATION, names::capi::UPDATE_IN_PROGRESS];
        marks.iter().any(|key| self.annotations.contains_key(*key))
    }

    pub fn runs(&self, version: &Version) -> bool {
        let kubelet = self.kubelet.as_ref();
        kubelet.is_some_and(|kubelet| version.is_reported_as(kubelet))
    }

    /// The minors that it was asked to run and that it does run.
    pub fn minors(&self) -> impl Iterator<Item = Minor> {
        let asked = self.version.as_ref().map(Version::minor);
        let kubelet = self.kubelet.as_ref().and_then(|text| text.parse().ok());
        asked
            .into_iter()
            .chain(kubelet.as_ref().map(Version::minor))
    }
}
