//! Snapshots of a cluster's etcd, and the store that keeps them.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{notice::SecretName, version::Version};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct BackupStore {
    /// s3://BUCKET/PREFIX, or file:///FOLDER for a folder that the manager has mounted.
    #[schemars(length(max = 512), pattern(r"^(s3://[a-z0-9]|file:///)[!-~]*$"))]
    pub url: String,
    /// The Secret, in the provider's namespace, with accessKeyId and secretAccessKey for S3, and optionally
    /// sessionToken, ca.crt and an age identity.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub secret_ref: Option<SecretName>,
    /// The address of an S3 server other than Amazon's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 512), pattern(r"^https?://[^@ ]+$"))]
    pub endpoint: Option<String>,
    /// The bucket's region. Default us-east-1.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 63), pattern(r"^[-a-z0-9]+$"))]
    pub region: Option<String>,
    /// The age public keys to encrypt to, beside that of the Secret's identity.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(
        length(max = 16),
        inner(length(max = 2048), pattern("^age1[a-z0-9]+$"))
    )]
    pub recipients: Vec<String>,
    /// How many backups of each cluster stay. Default 3.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = 100))]
    pub keep: Option<u32>,
}

impl BackupStore {
    pub fn keep(&self) -> usize {
        self.keep.unwrap_or(3).max(1) as usize
    }
}

/// A snapshot that has been stored and read back. The store has this beside it, as NAME.json.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Backup {
    /// The time, a random part, and a digest of the etcd's authority.
    pub name: String,
    /// When it was begun.
    pub taken: Time,
    /// When it had been read back.
    pub stored: Time,
    /// The control plane's version at the time.
    pub kube_version: Version,
    /// etcd's revision just before the snapshot.
    pub revision: i64,
    /// The snapshot's size, without encryption.
    pub bytes: u64,
    /// The SHA-256 of the same.
    pub sha256: String,
    /// The step or the request that it was taken for.
    pub occasion: String,
    /// A step that starts late has its backup taken again. This counts those, from 1.
    pub attempt: u32,
}
