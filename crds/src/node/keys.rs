//! What the agents, the node controller and the manager tell each other about encryption at rest. No key is in it.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// By resource, a fingerprint of each key that can read it. The first is of the key that writes.
pub type Fingerprints = BTreeMap<String, Vec<String>>;

/// The keys that one API server is configured with.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ServerKeys {
    /// By resource, a fingerprint of each key that can read it. The first is of the key that writes.
    pub fingerprints: Fingerprints,
    /// Whether they came from an item, and not with the machine.
    pub from_item: bool,
}

/// How far a server goes toward an item's encryption configuration. Every server finishes a stage before any
/// starts the next.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Stage {
    /// It can read with the new keys, and writes as before.
    Read,
    /// It writes with the new keys, and can still read with the old ones.
    Write,
    /// It rewrites what is stored, and then drops the keys that the item does not have.
    Retire,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Staging {
    /// A digest of the encryption configuration that is being staged.
    pub digest: String,
    pub stage: Stage,
}
