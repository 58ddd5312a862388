//! Add-ons: the versions that Refit moves them to, and the Kubernetes minors that their makers state.

use std::collections::BTreeMap;

use kube::KubeSchema;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::version::Minor;

const NAME: &str = "^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$";
const CHART_VERSION: &str =
    r"^v?(0|[1-9][0-9]{0,3})(\.(0|[1-9][0-9]{0,3})){2}(-[0-9A-Za-z.-]+)?(\+[0-9A-Za-z.-]+)?$";

#[derive(KubeSchema, Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[x_kube(validation = Rule::new("!has(self.helmRelease) || !has(self.helmChartProxy)").message("give helmRelease or helmChartProxy, not both"))]
pub struct AddOn {
    /// Names the add-on in status. Without a reference, it is also the name of its chart or its release.
    #[schemars(length(min = 1, max = 63), pattern(NAME))]
    pub name: String,
    /// The Flux HelmRelease that installs it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub helm_release: Option<HelmReleaseRef>,
    /// The HelmChartProxy that installs it, in the cluster's namespace.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub helm_chart_proxy: Option<ProxyRef>,
    /// By minor of Kubernetes ("1.35", in quotes), the chart's version.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(schema_with = "versions_schema")]
    pub versions: BTreeMap<Minor, String>,
    /// Whether it moves before or after the control plane reaches a minor. The default follows its makers' ranges.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub when: Option<MoveTime>,
    /// How long a move may take. Default 900.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = 604_800))]
    pub deadline_seconds: Option<u32>,
}

impl AddOn {
    /// Takes from `other` what this one leaves unsaid.
    pub(crate) fn complete_with(&mut self, other: Self) {
        if self.helm_release.is_none() && self.helm_chart_proxy.is_none() {
            (self.helm_release, self.helm_chart_proxy) =
                (other.helm_release, other.helm_chart_proxy);
        }
        for (minor, version) in other.versions {
            self.versions.entry(minor).or_insert(version);
        }
        self.when = self.when.or(other.when);
        self.deadline_seconds = self.deadline_seconds.or(other.deadline_seconds);
    }
}

fn versions_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
    schemars::json_schema!({
        "type": "object",
        "maxProperties": 32,
        "additionalProperties": {"type": "string", "maxLength": 128, "pattern": CHART_VERSION},
    })
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct HelmReleaseRef {
    /// Its name.
    #[schemars(length(min = 1, max = 253), pattern(NAME))]
    pub name: String,
    /// Its namespace: the cluster's own, or any in the workload cluster.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 63), pattern(NAME))]
    pub namespace: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ProxyRef {
    /// Its name.
    #[schemars(length(min = 1, max = 253), pattern(NAME))]
    pub name: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum MoveTime {
    BeforeControlPlane,
    AfterControlPlane,
}

/// What an add-on's makers say of Kubernetes.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct AddOnRanges {
    /// The add-on. An entry with the name of a built-in one adds to that.
    #[schemars(length(min = 1, max = 63), pattern(NAME))]
    pub name: String,
    /// The ends of its images' paths, such as cilium/cilium.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 16), inner(length(min = 1, max = 256)))]
    pub images: Vec<String>,
    /// The workload's label that has the add-on's version, where the image's tag does not.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 317))]
    pub version_label: Option<String>,
    /// The names of its charts.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 16), inner(length(min = 1, max = 256)))]
    pub charts: Vec<String>,
    /// By how much a chart's major is above the add-on's, if their minors are the same. 0 for equal versions.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub chart_major_offset: Option<u32>,
    /// Whether its 1.N is for Kubernetes 1.N alone.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub follows_kubernetes: Option<bool>,
    /// Whether it has to go through each of its own minors.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub one_minor_at_a_time: Option<bool>,
    /// Its release lines.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 64))]
    pub lines: Vec<Line>,
    /// Where the ranges are stated.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 512))]
    pub source: Option<String>,
    /// When they were read, such as 2026-08.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 10))]
    pub as_of: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Line {
    /// A minor of the add-on ("1.18"), a patch from which on the range holds ("1.18.3"), or "*" for all.
    #[schemars(length(max = 32), pattern(r"^(\*|[0-9]{1,4}(\.[0-9]{1,4}){1,2})$"))]
    pub version: String,
    /// The lowest minor of Kubernetes that it is for.
    pub from: Minor,
    /// The highest, if there is one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub to: Option<Minor>,
}
