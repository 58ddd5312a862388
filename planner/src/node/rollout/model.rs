//! What the node controller plans from, and what a plan holds.

use std::{collections::BTreeMap, sync::Arc};

use jiff::SignedDuration;
use refit_crds::{
    node::{
        ItemStatus, NodeConfig, NodeConfigItem, NodeConfigSpec, Waiting, upgrade::NodeUpgradeSpec,
    },
    parse::Malformed,
};
use serde_json::Value;

use crate::{
    cluster::Component,
    node::{drain::Progress, merge::Merged, secrets::Secrets, view::NodeView},
};

#[derive(Clone, Debug)]
pub struct Limits {
    /// How many nodes may be disrupted or replaced at once.
    pub slots: usize,
    /// How many nodes of one pool may be unavailable, for whatever cause, when another is taken out.
    pub max_unavailable: usize,
    /// The pools that have another number.
    pub pools: BTreeMap<String, usize>,
    /// How long a node may take over a revision, or to come back after a grant.
    pub deadline: SignedDuration,
    /// How long a drain may take before the node is given back.
    pub drain: SignedDuration,
}

/// Everything by name.
#[derive(Clone, Default)]
pub struct Cluster {
    pub nodes: BTreeMap<String, NodeView>,
    pub configs: BTreeMap<String, NodeConfig>,
    pub items: BTreeMap<String, Result<NodeConfigItem, Malformed>>,
    pub orders: BTreeMap<String, NodeUpgradeSpec>,
    pub secrets: Secrets,
    /// The control plane's static pods.
    pub components: BTreeMap<String, Component>,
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
    /// Whether a node waits for its turn, which a window may bring, or the end of a pause between drains.
    pub queued: bool,
}
