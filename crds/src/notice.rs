//! What a provider's `notify` receivers are told of a cluster. The ClusterUpgrade's status is their outbox.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Receiver {
    /// The Secret, in the provider's namespace, with the keys url, and optionally signingKey and ca.crt.
    pub secret_ref: SecretName,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct SecretName {
    /// The Secret's name.
    #[schemars(
        length(min = 1, max = 253),
        pattern(r"^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$")
    )]
    pub name: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Notices {
    /// The latest notices, oldest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub latest: Vec<Notice>,
    /// A digest of each thing that has been told and still holds, so that it is not told again.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub told: Vec<String>,
    /// The goal of the upgrade that has started and not ended.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub under_way: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Notice {
    /// Counts up from 1.
    pub serial: u32,
    /// When it happened.
    pub at: Time,
    /// What happened.
    pub event: Event,
    /// The particulars.
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Event {
    Started,
    WaitingForApproval,
    Blocked,
    Reverted,
    Done,
}

/// How far one receiver has got.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Delivery {
    /// The last notice that it needs no more.
    pub serial: u32,
    /// Why the last try failed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub problem: Option<String>,
}
