//! Which of the manager's policies binds a node, and which pool the node is in.

use refit_crds::node::{DisruptionPolicy, handoff};

use super::model::Cluster;
use crate::node::{merge::Labels, view::NodeView};

#[derive(Clone, Debug, Default)]
pub enum Binding {
    /// No manager looks after the cluster's nodes.
    #[default]
    None,
    /// One does, and what it allows is not known.
    Unknown,
    Policy(DisruptionPolicy),
}

impl Binding {
    pub fn of(node: &NodeView) -> Self {
        match (node.mark(handoff::POLICY), node.mark(handoff::GUARDED)) {
            (Some(text), _) => serde_json::from_str(text).map_or(Self::Unknown, Self::Policy),
            (None, Some(_)) => Self::Unknown,
            (None, None) => Self::None,
        }
    }

    /// For the nodes that the manager has not marked, such as those without a Machine: the control plane's.
    pub fn of_cluster(cluster: &Cluster) -> Self {
        let nodes = cluster.nodes.values();
        let marked = nodes.filter(|node| node.mark(handoff::POLICY).is_some());
        let first = marked.min_by_key(|node| !node.is_control_plane());
        first.map_or(Self::None, Self::of)
    }

    pub fn policy(&self) -> Option<&DisruptionPolicy> {
        match self {
            Self::Policy(policy) => Some(policy),
            Self::None | Self::Unknown => None,
        }
    }

    /// `labels` are those that items select the node by.
    pub fn pool(&self, node: &NodeView, labels: &Labels) -> String {
        let group = self.policy().map(|policy| &policy.pool);
        match labels.get(handoff::POOL).or(group) {
            Some(pool) => pool.clone(),
            None if node.is_control_plane() => "control-plane".into(),
            None => "workers".into(),
        }
    }
}
