//! The record that Refit keeps on a node group. It is written in the same patch as the version and
//! the template, so it survives a crash and the loss of status.

use k8s_openapi::apimachinery::pkg::{apis::meta::v1::Time, util::intstr::IntOrString};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    finding::Finding,
    version::Version,
    wording::{Text, Wording},
};

/// What a group creates nodes from.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Revision {
    /// The Kubernetes version.
    pub version: Version,
    /// The InfraMachineTemplate's name.
    pub machine_template: String,
    /// The VM template in it. Empty after a step that kept the machine template.
    pub image: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Roll {
    /// The ClusterUpgrade's generation when the roll began. A new generation resets `reverts`.
    pub generation: i64,
    /// The version at the end of the whole path.
    pub goal: Version,
    /// What the group had before.
    pub from: Revision,
    /// What Refit gave it.
    pub to: Revision,
    /// When the roll began.
    pub started: Time,
    /// True until the group is done and its holds are lifted.
    pub held: bool,
    /// Whether someone else gave the group `to`, so that Refit only holds the rollout.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub adopted: bool,
    /// Whether it takes the group back to the patch or image that it ran before.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub returns: bool,
    /// The user's machine template, from which Refit's copies stem.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub base: Option<String>,
    /// Machine templates that this roll tried and gave up.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub abandoned: Vec<String>,
    /// How often Refit has patched again after someone put the group back.
    #[serde(default)]
    pub reverts: u32,
    /// The user's maxUnavailable, while Refit keeps it at its least for the first new node.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub max_unavailable: Option<IntOrString>,
    /// The group's finished steps toward the same goal.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub earlier: Vec<Leg>,
    /// When the group was done.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ended: Option<Time>,
    /// The last change of the ClusterUpgrade during the roll, from which its deadline counts.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub restarted: Option<Restart>,
    /// The last time that the cluster could not be read during the roll.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub outage: Option<Outage>,
    /// What has been seen of an image that no node has proven.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub evidence: Option<Evidence>,
    /// What the roll aimed at before it was taken back.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub given_up: Option<GivenUp>,
    /// Whether Refit has told Cluster API to skip its KubeadmVersionSkew check for this roll.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub skips_skew_check: bool,
    /// Present if the roll keeps the nodes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub in_place: Option<InPlace>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct InPlace {
    /// Whether Refit pauses the control plane and updates its Machines itself, since the hooks would replace them.
    #[serde(default)]
    pub direct: bool,
    /// The user's settings, while Refit keeps the surge at 0.
    #[serde(default)]
    pub pace: Pace,
}

/// A group's rollingUpdate.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Pace {
    /// How many Machines may be added ahead.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_surge: Option<IntOrString>,
    /// How many may be out of service.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_unavailable: Option<IntOrString>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Restart {
    /// The ClusterUpgrade's generation.
    pub generation: i64,
    /// When Refit saw it.
    pub at: Time,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Outage {
    /// When the cluster answered again. Time limits count from then.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ended: Option<Time>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Evidence {
    /// The version that the image was to hold.
    pub version: Version,
    /// The VM template.
    pub image: String,
    /// A digest of the image's identity and of the checks. The evidence counts while they stay.
    pub circumstances: String,
    /// The Machines that were made from it, one after the other.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub tried: Vec<String>,
    /// How it failed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub failure: Option<Failure>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Failure {
    /// The first finding against the image.
    pub finding: Finding,
    /// When it was found.
    pub since: Time,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct GivenUp {
    /// The version.
    pub version: Version,
    /// The VM template.
    pub image: String,
    /// Why it was given up.
    pub cause: String,
    /// The values in that text, with which the console says it in another language.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub wording: Option<Wording>,
    /// A digest of the image's identity and of the checks that it failed. While they stay, it is not tried again.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub barred: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Leg {
    /// The version before.
    pub from: Version,
    /// The version after.
    pub to: Version,
    /// The VM template.
    pub image: String,
    /// When the step began.
    pub started: Time,
    /// Whether the step keeps the nodes.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub in_place: bool,
}

impl Roll {
    /// Whether it is a rollback, or has been taken back.
    pub fn goes_back(&self) -> bool {
        self.given_up.is_some()
            || self.returns
            || self.to.version.minor() < self.from.version.minor()
    }

    /// Whether its two ends differ. They do not once it has been taken back.
    pub fn moves(&self) -> bool {
        self.from.machine_template != self.to.machine_template
            || self.from.version != self.to.version
    }

    pub fn give_up(&self, cause: Text) -> GivenUp {
        let (cause, wording) = cause.into_parts();
        GivenUp {
            version: self.to.version.clone(),
            image: self.to.image.clone(),
            cause,
            wording: Some(wording),
            barred: None,
        }
    }

    /// The group's steps toward `goal`, this one last.
    pub fn legs(&self) -> Vec<Leg> {
        let this = Leg {
            from: self.from.version.clone(),
            to: self.to.version.clone(),
            image: self.to.image.clone(),
            started: self.started.clone(),
            in_place: self.in_place.is_some(),
        };
        self.earlier
            .iter()
            .cloned()
            .chain(self.moves().then_some(this))
            .collect()
    }
}
