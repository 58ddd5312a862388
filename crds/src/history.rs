//! What Refit has done to a cluster. It is kept in an annotation on the Cluster, which outlives both
//! the ClusterUpgrade and its status.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    upgrade::Role,
    version::{Minor, Version},
};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct History {
    /// The highest minor that the control plane has run.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub highest: Option<Minor>,
    /// The latest steps, oldest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub steps: Vec<PastStep>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct PastStep {
    /// The group's name.
    pub group: String,
    /// The group's role.
    pub role: Role,
    /// Its version before the step.
    pub from: Version,
    /// The version that the step aimed at.
    pub to: Version,
    /// The VM template that it used.
    pub template: String,
    /// The group's size.
    pub machines: u32,
    /// When it began.
    pub started: Time,
    /// When it ended.
    pub ended: Time,
    /// How it ended.
    pub outcome: Outcome,
    /// Why it was reverted.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cause: Option<String>,
    /// Whether someone else started it, and Refit only held it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub adopted: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Outcome {
    Upgraded,
    Refreshed,
    RolledBack,
    Reverted,
}
