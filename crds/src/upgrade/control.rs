//! The parts of a ClusterUpgrade that say when a step may run.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::version::{Minor, Target, Version};

const TIME_OF_DAY: &str = "^([01][0-9]|2[0-3]):[0-5][0-9]$";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Window {
    /// The days on which it opens. Empty means every day.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 7))]
    pub days: Vec<Day>,
    /// When it opens, as "HH:MM".
    #[schemars(length(max = 5), pattern(TIME_OF_DAY))]
    pub start: String,
    /// When it closes, as "HH:MM": on the next day, unless that is after the start.
    #[schemars(length(max = 5), pattern(TIME_OF_DAY))]
    pub end: String,
    /// An IANA zone such as Europe/Berlin. Default UTC.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 64))]
    pub time_zone: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Day {
    Mon,
    Tue,
    Wed,
    Thu,
    Fri,
    Sat,
    Sun,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Approval {
    #[default]
    Automatic,
    Manual,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ApprovedStep {
    /// The group's name, or the add-on's.
    pub group: String,
    /// Whether it is an add-on's move, with the chart's versions.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub add_on: bool,
    /// Its version before the step.
    pub from: Version,
    /// Its version after the step.
    pub to: Version,
    /// The VM template.
    pub template: String,
    /// The template's id on the platform. If given, another image under the same name needs approval again.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub template_id: Option<String>,
    /// Whether the step keeps the nodes.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub in_place: bool,
    /// When the same step was last started. An approval that is older than that attempt has been used.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub repeats: Option<Time>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Rollback {
    /// The minor that the cluster leaves. The request counts for no other.
    pub from: Minor,
    /// Consent to skip Cluster API's KubeadmVersionSkew check on a worker group while it goes back.
    #[serde(default)]
    pub skip_kubeadm_skew_check: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct AcceptedFinding {
    /// The finding's code.
    #[schemars(length(min = 1, max = 63))]
    pub code: String,
    /// The finding's subject.
    #[schemars(length(min = 1, max = 1024))]
    pub subject: String,
    /// The target for which it is accepted: a minor or an exact version.
    pub version: Target,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Pin {
    /// The version that the template holds. For any other, the group follows the map.
    pub kube_version: Version,
    /// The template's name, path or id on the platform.
    #[schemars(length(min = 1, max = 512))]
    pub template: String,
}

/// An abort or a rollback. It is apart from `spec.version`, which a GitOps tool would put back.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct GivenUpTarget {
    /// spec.version at the time. Another value asks again.
    pub version: Target,
    /// spec.retry at the time. A higher value asks again.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub retry: Option<u32>,
    /// The cluster's release at the time. Another release asks again.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub release: Option<String>,
    /// For a rollback by a minor, the version to go back to.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub return_to: Option<Target>,
    /// What spec.rollback would be for that.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rollback: Option<Rollback>,
    /// For a rollback of a patch or an image, what each group ran before it.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(extend("maxProperties" = 200))]
    pub templates: BTreeMap<String, Pin>,
}

impl GivenUpTarget {
    /// Whether nodes go back to what they ran. After an abort they stay as they are.
    pub fn is_rollback(&self) -> bool {
        self.return_to.is_some() || !self.templates.is_empty()
    }
}
