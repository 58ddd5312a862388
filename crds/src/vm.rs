//! A VM as a driver reports it.

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize};

use crate::infrastructure::Address;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Vm {
    /// The marker as read back from the platform.
    pub marker: String,
    /// In the form that the platform's cloud controller manager gives to Nodes. It may be empty
    /// while the VM is being created.
    #[serde(default, rename = "providerID")]
    pub provider_id: String,
    pub state: VmState,
    #[serde(default, deserialize_with = "empty_if_null")]
    pub addresses: Vec<Address>,
    /// The platform's reason for the state `Failed`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub fault: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum VmState {
    Creating,
    Running,
    Stopped,
    Deleting,
    Failed,
}

/// Go writes a list that nothing was added to as `null`.
fn empty_if_null<'de, D: Deserializer<'de>>(list: D) -> Result<Vec<Address>, D::Error> {
    Option::deserialize(list).map(Option::unwrap_or_default)
}
