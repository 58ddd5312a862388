//! PlatformRelease: the Kubernetes versions that a fleet is offered, and how the offer spreads.

use std::collections::BTreeSet;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{LabelSelector, Time};
use kube::{CustomResource, KubeSchema};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    add_on::AddOn,
    condition::Condition,
    image::{Build, Import, ONE_RECIPE},
    provider::ProviderRef,
    upgrade::Approval,
    version::{Minor, Version},
};

/// A version of the platform, and how it reaches the clusters that follow its channels.
#[derive(CustomResource, KubeSchema, Clone, Debug, PartialEq, Serialize, Deserialize)]
#[kube(
    group = "refit.dev",
    version = "v1beta1",
    kind = "PlatformRelease",
    doc = "A version of the platform, with the Kubernetes versions that it supports.",
    status = "ReleaseStatus",
    category = "refit",
    printcolumn(name = "Version", type_ = "string", json_path = ".spec.version"),
    printcolumn(name = "Channels", type_ = "string", json_path = ".spec.channels"),
    printcolumn(name = "Phase", type_ = "string", json_path = ".status.phase"),
    printcolumn(
        name = "Status",
        type_ = "string",
        json_path = ".status.conditions[?(@.type=='Ready')].message"
    ),
    printcolumn(
        name = "Age",
        type_ = "date",
        json_path = ".metadata.creationTimestamp"
    )
)]
#[serde(rename_all = "camelCase")]
#[x_kube(validation = Rule::new("has(self.templates) == has(oldSelf.templates)").message("templates cannot change: make a new release"))]
#[x_kube(validation = Rule::new("has(self.addOns) == has(oldSelf.addOns)").message("addOns cannot change: make a new release"))]
#[x_kube(validation = Rule::new("has(self.images) == has(oldSelf.images)").message("images cannot change: make a new release"))]
pub struct ReleaseSpec {
    /// The platform's own version. In each channel, only the highest approved release spreads.
    #[x_kube(validation = Rule::new("self == oldSelf").message("cannot change: make a new release"))]
    pub version: Version,
    /// The channels that offer it. A ClusterUpgrade follows one by its spec.channel.
    #[schemars(
        length(min = 1, max = 16),
        inner(length(max = 63), pattern(r"^[a-z0-9]([-a-z0-9]*[a-z0-9])?$"))
    )]
    pub channels: Vec<String>,
    /// The supported minors, each by its one patch.
    #[schemars(length(min = 1, max = 16))]
    #[x_kube(validation = Rule::new("self == oldSelf").message("cannot change: make a new release"))]
    pub kubernetes_versions: Vec<Version>,
    /// The supported minor that `version: Automatic` means.
    #[x_kube(validation = Rule::new("self == oldSelf").message("cannot change: make a new release"))]
    pub automatic_version: Minor,
    /// The VM templates that come with it. For its clusters they take the place of the map's entries.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 256))]
    #[x_kube(validation = Rule::new("self == oldSelf").message("cannot change: make a new release"))]
    pub templates: Vec<ReleaseTemplate>,
    /// The templates that Refit makes for it, on each provider whose clusters follow it, before the first wave.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 32))]
    #[x_kube(validation = Rule::new("self == oldSelf").message("cannot change: make a new release"))]
    pub images: Vec<ReleaseImage>,
    /// The add-ons' versions that come with it. A cluster that does not have an add-on is left without.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 32))]
    #[x_kube(validation = Rule::new("self == oldSelf").message("cannot change: make a new release"))]
    #[x_kube(validation = Rule::new("self.all(a, self.exists_one(b, a.name == b.name))").message("add-ons need different names"))]
    pub add_ons: Vec<AddOn>,
    /// With Manual, it reaches no cluster until `approved` is true.
    #[serde(default)]
    pub approval: Approval,
    /// `refit approve --release` writes this.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub approved: bool,
    /// While true, it reaches no further cluster.
    #[serde(default)]
    pub suspend: bool,
    /// A cluster is in the first wave that selects it. Those that none selects come last, as the wave `rest`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 32))]
    #[x_kube(validation = Rule::new("self.all(a, self.exists_one(b, a.name == b.name))").message("names must be unique"))]
    pub waves: Vec<Wave>,
    /// How many clusters may upgrade at once. Default 5.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = 10_000))]
    pub max_concurrent_clusters: Option<u32>,
    /// Clusters, as namespace/name, that the release neither waits nor halts for.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 1000))]
    pub disregard: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ReleaseTemplate {
    /// One of the release's Kubernetes versions.
    pub kube_version: Version,
    /// The template's name, path or id on the platform.
    #[schemars(length(min = 1, max = 512))]
    pub template: String,
    /// Only groups that ask for this flavor take it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 63))]
    pub flavor: Option<String>,
    /// The one provider that it is for. Without it, it is for each that has no entry of its own.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub provider_ref: Option<ProviderRef>,
}

#[derive(KubeSchema, Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[x_kube(validation = Rule::new("has(self.__import__) != has(self.build)").message(ONE_RECIPE))]
#[x_kube(validation = Rule::new("!has(self.__import__) || has(self.__import__.url)").message("a release imports from a url"))]
pub struct ReleaseImage {
    /// One of the release's Kubernetes versions.
    pub kube_version: Version,
    /// Only groups that ask for this flavor take it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 63))]
    pub flavor: Option<String>,
    /// It is only for providers of this type, such as vsphere.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 63))]
    pub provider_type: Option<String>,
    /// It is only for this provider.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub provider_ref: Option<ProviderRef>,
    /// As in a NodeImage.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub import: Option<Import>,
    /// As in a NodeImage.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub build: Option<Build>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Wave {
    /// The wave's name.
    #[schemars(length(min = 1, max = 63))]
    pub name: String,
    /// Selects by the labels of ClusterUpgrades. Empty selects all.
    pub selector: LabelSelector,
    /// How long its clusters must have run the release before the next wave starts.
    #[serde(default)]
    #[schemars(range(max = 31_536_000))]
    pub soak_seconds: u32,
    /// The wave's own limit, in place of the release's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = 10_000))]
    pub max_concurrent_clusters: Option<u32>,
}

/// How far the release has spread.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ReleaseStatus {
    /// The generation that this status describes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
    /// Ready, with Reconciling or Stalled while true.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub conditions: Vec<Condition>,
    /// A one-word summary. Refit never reads it back.
    #[serde(default)]
    pub phase: ReleasePhase,
    /// Each wave, in order.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub waves: Vec<WaveStatus>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum ReleasePhase {
    #[default]
    Pending,
    Spreading,
    Soaking,
    Halted,
    Suspended,
    Complete,
    Superseded,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct WaveStatus {
    /// The wave's name.
    pub name: String,
    /// How many clusters are in it, disregarded ones aside.
    pub clusters: u32,
    /// How many of them have been given the release and do not run it yet.
    pub upgrading: u32,
    /// How many have arrived.
    pub done: u32,
    /// How many are not waited for, since they are blocked by a fault of their own, or were aborted.
    #[serde(default)]
    pub set_aside: u32,
    /// Those that halt the release, as namespace/name: the first 20.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub failed: Vec<String>,
}

/// What a cluster has been given, in its ClusterUpgrade's annotation. It stands by itself, so deleting the release
/// moves no cluster.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Offer {
    pub release: String,
    pub version: Version,
    pub channel: String,
    pub kubernetes_versions: Vec<Version>,
    pub automatic_version: Minor,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub templates: Vec<ReleaseTemplate>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub add_ons: Vec<AddOn>,
}

impl Offer {
    /// The templates for one provider, one for each version and flavor.
    pub fn templates_for(&self, namespace: &str, name: &str) -> Vec<&ReleaseTemplate> {
        let is_for_it = |reference: &ProviderRef| reference.selects(namespace, name);
        let all = self.templates.iter();
        let own = all
            .clone()
            .filter(|it| it.provider_ref.as_ref().is_some_and(is_for_it));
        let common = all.filter(|it| it.provider_ref.is_none());
        let mut seen = BTreeSet::new();
        own.chain(common)
            .filter(|it| seen.insert((&it.kube_version, &it.flavor)))
            .collect()
    }

    pub fn patch_of(&self, minor: Minor) -> Option<&Version> {
        self.kubernetes_versions
            .iter()
            .find(|version| version.minor() == minor)
    }
}

/// The release that a cluster has been given.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct FollowedRelease {
    /// The PlatformRelease's name.
    pub name: String,
    /// Its version.
    pub version: Version,
    /// When the cluster was first up to date under it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub arrived: Option<Time>,
}

impl PlatformRelease {
    pub fn is_approved(&self) -> bool {
        self.spec.approval == Approval::Automatic || self.spec.approved
    }

    pub fn offer(&self, channel: &str) -> Offer {
        Offer {
            release: self.metadata.name.clone().unwrap_or_default(),
            version: self.spec.version.clone(),
            channel: channel.into(),
            kubernetes_versions: self.spec.kubernetes_versions.clone(),
            automatic_version: self.spec.automatic_version,
            templates: self.spec.templates.clone(),
            add_ons: self.spec.add_ons.clone(),
        }
    }
}
