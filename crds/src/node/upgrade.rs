//! How the manager has a node upgraded in place, and hears how that goes.
//!
//! 1. The manager creates a [`NodeUpgrade`]. It never also marks that Node as [`super::handoff::REPLACING`].
//! 2. The node controller passes the order to the node's agent, and keeps [`STATE`] up to date.
//! 3. The agent checks the host and fetches the programs. Only then does it ask for a drain, like any other.
//! 4. The manager deletes the NodeUpgrade when it has seen [`Phase::Done`].
//!
//! An order names programs that will run as root. So it has a kind of its own, which the node controller only reads.

use std::collections::BTreeMap;

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{source::Source, version::Version};

/// Annotation, by the node controller: a [`State`] as JSON. It goes with the order, unless it is `Done`.
pub const STATE: &str = "node.refit.dev/upgrade-state";

/// Annotation: where format 1 kept the order. Nothing reads it, and the node controller removes it.
pub const FORMAT_1_ORDER: &str = "node.refit.dev/upgrade";

type Annotations = BTreeMap<String, String>;

/// Once the node has been drained for it, a change or a deletion takes effect only after the agent has finished or
/// failed.
#[derive(CustomResource, JsonSchema, Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[kube(
    group = "refit.dev",
    version = "v1beta1",
    kind = "NodeUpgrade",
    doc = "The order to upgrade the Node of this name in place. Only Refit's manager writes it.",
    category = "refit",
    derive = "PartialEq",
    printcolumn(name = "Version", type_ = "string", json_path = ".spec.order.version"),
    printcolumn(
        name = "Age",
        type_ = "date",
        json_path = ".metadata.creationTimestamp"
    )
)]
pub struct NodeUpgradeSpec {
    /// The Node's UID. A Node recreated under its name does not take the order.
    #[serde(rename = "nodeUID")]
    pub node_uid: String,
    /// The version, where its programs come from, and what kubeadm is to be told.
    #[schemars(schema_with = "crate::settings_schema")]
    pub order: Value,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Order {
    pub version: Version,
    pub source: Source,
    /// This control plane node runs `kubeadm upgrade apply`. The others, and workers, run `kubeadm upgrade node`.
    #[serde(default)]
    pub first: bool,
    /// The `patches.directory` of the Machine's KubeadmConfig, whose patches the upgrade must apply again.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub patches: Option<String>,
    /// The `nodeRegistration.ignorePreflightErrors` of the Machine's KubeadmConfig.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub ignore_preflight_errors: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct State {
    /// The version of the order that this is about.
    pub version: Version,
    pub phase: Phase,
    /// What the node does or waits for, or what is wrong.
    #[serde(default)]
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Phase {
    /// Under way, or waiting for its turn.
    Running,
    /// The node cannot take the version, and is in service as it was. The agent looks again from time to time.
    Refused,
    /// A step failed. The node stays drained and keeps its slot, and the agent tries again from time to time.
    Failed,
    /// The Node is Ready, reports the version, has its items and is back in service.
    Done,
}

/// An order, as the node controller hands it to the agent.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Assignment {
    /// Differs from one order to the next.
    pub id: String,
    /// The order of the node's NodeUpgrade.
    #[schemars(schema_with = "crate::settings_schema")]
    pub order: Order,
}

/// The agent's answer to an assignment.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Progress {
    /// The id of the order that this is about.
    pub id: String,
    /// Running, Refused, Failed or Done.
    pub phase: Phase,
    /// Why it was refused, or failed.
    #[serde(default)]
    pub message: String,
}

impl Order {
    pub fn new(version: Version, source: Source, first: bool) -> Self {
        Self {
            version,
            source,
            first,
            patches: None,
            ignore_preflight_errors: Vec::new(),
        }
    }
}

impl State {
    /// The state on the Node with these annotations, whichever version it is about.
    pub fn read(annotations: &Annotations) -> Option<Self> {
        serde_json::from_str(annotations.get(STATE)?).ok()
    }

    /// None until the node controller has answered an order for `version`.
    pub fn of(annotations: &Annotations, version: &Version) -> Option<Self> {
        Self::read(annotations).filter(|state| state.version == *version)
    }

    /// The value of [`STATE`].
    pub fn annotation(&self) -> String {
        serde_json::json!(self).to_string()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_state_keeps_its_published_form() {
        let marks = Annotations::from([(
            STATE.into(),
            r#"{"version": "v1.34.3", "phase": "Done"}"#.into(),
        )]);
        assert_eq!(
            State::of(&marks, &"v1.34.3".parse().unwrap())
                .unwrap()
                .phase,
            Phase::Done
        );
        assert_eq!(State::of(&marks, &"v1.35.1".parse().unwrap()), None);
    }
}
