//! What binds a node's disruptions. The manager writes it, as JSON, in the Node's [`super::handoff::POLICY`].

use serde::{Deserialize, Serialize};

use super::Fingerprints;
use crate::upgrade::Window;

/// A field that the node controller does not know may be a restriction, so it makes the whole unreadable.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct DisruptionPolicy {
    /// The name of the node's group.
    pub pool: String,
    /// What is paused or suspended, if anything is.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub paused: Option<String>,
    /// Empty means at any time.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub windows: Vec<Window>,
    /// Present if changes need approval: the ids of those that have it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub approved: Option<Vec<String>>,
    /// On a control plane node, whether Cluster API finds fault with etcd.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub etcd_unhealthy: bool,
    /// On a control plane node, the keys that a new machine would start with. Absent if they cannot be told.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub machine_keys: Option<Fingerprints>,
}
