//! The parts of a ClusterUpgrade that say what a new node must pass, and what happens if it does not.

use kube::KubeSchema;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Settings, node::Oidc};

pub(super) const LABEL: &str = "^[a-z0-9]([-a-z0-9]*[a-z0-9])?$";

#[derive(KubeSchema, Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[x_kube(validation = Rule::new("has(self.image) || !has(self.oidc)").message("oidc is installed only with image"))]
pub struct NodeAgent {
    /// An image with refit and refit-agent. If given, the manager installs them into the cluster.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 512), pattern("^[!-~]+$"))]
    pub image: Option<String>,
    /// Whether the install leaves out generic-init-config and controlplane-init-config.
    #[serde(default)]
    pub skip_default_items: bool,
    /// If given, the install includes the item controlplane-oidc-nci with these settings.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub oidc: Option<Oidc>,
    /// How long a new node may take to be configured. Default 900.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = 604_800))]
    pub deadline_seconds: Option<u32>,
}

#[derive(KubeSchema, Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Canary {
    /// How long the node must stay Ready.
    #[serde(default)]
    #[schemars(range(max = 604_800))]
    pub soak_seconds: u32,
    /// How long after the soak the gates may take to pass. Default 600.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = 604_800))]
    pub timeout_seconds: Option<u32>,
    /// All of these must pass.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 32))]
    #[x_kube(validation = Rule::new("self.all(a, self.exists_one(b, a.name == b.name))").message("gates need different names"))]
    pub gates: Vec<Gate>,
}

#[derive(KubeSchema, Clone, Debug, PartialEq, Serialize, Deserialize)]
#[x_kube(validation = Rule::new("has(self.workload) != has(self.job)").message("give either workload or job"))]
pub struct Gate {
    /// Names the gate in status.
    #[schemars(length(min = 1, max = 32), pattern(LABEL))]
    pub name: String,
    /// The namespace of the workload or the Job, in the workload cluster.
    #[schemars(length(min = 1, max = 63), pattern(LABEL))]
    pub namespace: String,
    /// Passes while all of its pods are available.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub workload: Option<GateWorkload>,
    /// The spec of a Job that must succeed. It runs on the new node, unless it names another.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "crate::settings_schema")]
    pub job: Option<Settings>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct GateWorkload {
    /// Its kind.
    pub kind: WorkloadKind,
    /// Its name.
    #[schemars(
        length(min = 1, max = 253),
        pattern("^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$")
    )]
    pub name: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum WorkloadKind {
    Deployment,
    StatefulSet,
    DaemonSet,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum OnFailure {
    #[default]
    Halt,
    Revert,
}
