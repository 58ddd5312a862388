//! The parts of a Node that matter here. A heartbeat changes none of them.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::{Node, Taint};
use refit_crds::node::handoff;

use super::{
    doubt::{Doubt, doubts},
    merge::Labels,
};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct NodeView {
    pub uid: String,
    /// As they stand. Items go by [`super::labels::trusted`].
    pub labels: Labels,
    pub doubts: BTreeMap<String, Doubt>,
    /// Refit's own.
    pub annotations: Labels,
    pub taints: Vec<Taint>,
    pub unschedulable: bool,
    pub ready: bool,
    pub boot_id: String,
    /// Its version.
    pub kubelet: String,
}

impl From<Node> for NodeView {
    fn from(node: Node) -> Self {
        let (spec, status) = (
            node.spec.unwrap_or_default(),
            node.status.unwrap_or_default(),
        );
        let doubts = doubts(&node.metadata);
        let annotations = node.metadata.annotations.into_iter().flatten();
        let info = status.node_info.unwrap_or_default();
        Self {
            uid: node.metadata.uid.unwrap_or_default(),
            labels: node.metadata.labels.unwrap_or_default(),
            doubts,
            annotations: annotations
                .filter(|(key, _)| key.starts_with("node.refit.dev/"))
                .collect(),
            taints: spec.taints.unwrap_or_default(),
            unschedulable: spec.unschedulable == Some(true),
            ready: status
                .conditions
                .iter()
                .flatten()
                .any(|it| it.type_ == "Ready" && it.status == "True"),
            boot_id: info.boot_id,
            kubelet: info.kubelet_version,
        }
    }
}

impl NodeView {
    pub(super) fn mark(&self, key: &str) -> Option<&str> {
        self.annotations.get(key).map(String::as_str)
    }

    pub(super) fn has_taint(&self, key: &str) -> bool {
        self.taints.iter().any(|taint| taint.key == key)
    }

    pub fn is_control_plane(&self) -> bool {
        self.labels
            .contains_key("node-role.kubernetes.io/control-plane")
    }

    /// It has never taken work.
    pub(super) fn is_new(&self) -> bool {
        self.has_taint(handoff::STARTUP_TAINT) && handoff::configured(&self.annotations).is_err()
    }

    /// Cluster API has yet to copy the Machine's labels, so selectors would match too few items.
    pub(super) fn lacks_labels(&self) -> bool {
        self.has_taint("node.cluster.x-k8s.io/uninitialized")
    }

    pub fn is_protected(&self) -> bool {
        self.labels
            .get(handoff::PROTECTED)
            .is_some_and(|value| value != "false")
    }

    pub fn awaits_approval(&self) -> bool {
        self.is_protected()
            && self
                .mark(handoff::APPROVED)
                .is_none_or(|value| value == "false")
    }
}
