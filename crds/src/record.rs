//! A cluster's change record: who changed its ClusterUpgrade, and what was then tried. It is kept in an annotation on
//! the Cluster, which outlives both the ClusterUpgrade and its status.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::version::Version;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Record {
    /// The latest changes of the ClusterUpgrade, oldest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub changes: Vec<Change>,
    /// The latest attempts, oldest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub attempts: Vec<Attempt>,
    /// A digest of each field of the ClusterUpgrade, as it was last seen.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub fields: BTreeMap<String, String>,
    /// A digest of each signature that has been seen. None counts twice.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub signatures: Vec<String>,
}

/// A new value of one field.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Change {
    /// When Refit saw it.
    pub at: Time,
    /// What it amounts to.
    pub action: Action,
    /// The field of the spec, or the annotation.
    pub field: String,
    /// Its value, an item to a line. Fields that may hold a secret have none.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub value: Vec<String>,
    /// Who wrote it, as the API server's admission has confirmed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub user: Option<String>,
    /// Where the user is not known, the name that the writing tool gave itself.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub unverified_tool: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Action {
    Asked,
    Approved,
    Accepted,
    Changed,
    Removed,
}

/// One group's try at one version and image. A step that is corrected has several.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Attempt {
    /// The group's name.
    pub group: String,
    /// Its version before.
    pub from: Version,
    /// The version that it aimed at.
    pub to: Version,
    /// The VM template.
    pub template: String,
    /// When it began.
    pub started: Time,
    /// When it ended.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ended: Option<Time>,
    /// How it ended.
    pub outcome: Ending,
    /// What spoke against it, even if it then went on.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cause: Option<String>,
    /// Whether someone else began it, so that Refit only held the rollout.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub adopted: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Ending {
    Running,
    Done,
    Corrected,
    Reverted,
    Abandoned,
}
