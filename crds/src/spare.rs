//! SpareVM: a VM that is cloned ahead of the step that needs it.

use kube::{CustomResource, KubeSchema};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{condition::Condition, infrastructure::RefitMachineSpec};

/// A powered-off clone with no bootstrap data, until one RefitMachine takes it over.
#[derive(CustomResource, KubeSchema, Clone, Debug, PartialEq, Serialize, Deserialize)]
#[kube(
    group = "refit.dev",
    version = "v1beta1",
    kind = "SpareVM",
    doc = "A VM that Refit clones ahead of an upgrade step. Refit creates and deletes these itself.",
    namespaced,
    status = "SpareStatus",
    category = "refit",
    validation = Rule::new("!has(oldSelf.spec.claimedBy) || (has(self.spec.claimedBy) && self.spec.claimedBy == oldSelf.spec.claimedBy)").message("a spare is claimed only once"),
    printcolumn(name = "Cluster", type_ = "string", json_path = ".spec.clusterName"),
    printcolumn(name = "Template", type_ = "string", json_path = ".spec.machine.template"),
    printcolumn(name = "Status", type_ = "string", json_path = ".status.conditions[?(@.type=='Ready')].message"),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp")
)]
#[serde(rename_all = "camelCase")]
pub struct SpareSpec {
    /// The Cluster, in this namespace.
    #[schemars(
        length(min = 1, max = 63),
        pattern(r"^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$")
    )]
    #[x_kube(validation = Rule::new("self == oldSelf").message("cannot change"))]
    pub cluster_name: String,
    /// The group that it is meant for.
    pub group: String,
    /// Only a RefitMachine with just this spec takes it.
    pub machine: RefitMachineSpec,
    /// Its failure domain.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub zone: Option<String>,
    /// The image's id on the platform, so that a spare goes when another image takes the name.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub image: Option<String>,
    /// The RefitMachine that takes it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(
        length(min = 1, max = 253),
        pattern(r"^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$")
    )]
    pub claimed_by: Option<String>,
}

/// Whether the clone is done.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct SpareStatus {
    /// The generation that this status describes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
    /// Ready, with Reconciling or Stalled while true.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub conditions: Vec<Condition>,
}

impl SpareVM {
    pub fn is_free(&self) -> bool {
        self.spec.claimed_by.is_none() && self.metadata.deletion_timestamp.is_none()
    }

    pub fn is_ready(&self) -> bool {
        self.status
            .as_ref()
            .is_some_and(|it| crate::condition::is_true(&it.conditions, crate::condition::READY))
    }
}
