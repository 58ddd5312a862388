//! Version 1 of the protocol. `docs/reference/plugin-v1.openapi.yaml` describes these types.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use crate::{Ability, Capacity, Deletion, NewImage, Owner, Scope, Template, Vm, VmRequest};

pub const VERSION: &str = "1";
/// On every reply, so that a proxy's or another service's answer is never taken for a plugin's.
pub const VERSION_HEADER: &str = "refit-protocol";
/// A Secret holds 1 MiB of bootstrap data, and JSON escapes some of it.
pub const REQUEST_LIMIT: usize = 2 << 20;

/// The body of a POST to `PATH`.
pub trait Call: Serialize + DeserializeOwned {
    const PATH: &str;
    const REPLY_LIMIT: usize = 64 << 10;
    /// Added to the error about a reply of the wrong shape.
    const ADVICE: &str = "";
    type Reply: Serialize + DeserializeOwned;
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct ListTemplates {}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Listed {
    pub templates: Vec<Template>,
    /// Refit makes no optional call that is not announced here.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub abilities: Option<Vec<Ability>>,
}

impl Call for ListTemplates {
    const PATH: &str = "/v1/templates";
    const REPLY_LIMIT: usize = 4 << 20;
    const ADVICE: &str =
        "; templates is a list, and [] for none, since null could hide a listing that failed";
    type Reply = Listed;
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Find {
    pub owner: Owner,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[schemars(extend("required" = ["vm"]))]
pub struct Found {
    /// Only a written `null` means that there is no VM: `{}` is a broken reply.
    #[serde(deserialize_with = "Option::deserialize")]
    pub vm: Option<Vm>,
}

impl Call for Find {
    const PATH: &str = "/v1/find";
    type Reply = Found;
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Created {
    pub vm: Vm,
}

impl Call for VmRequest {
    const PATH: &str = "/v1/create";
    type Reply = Created;
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Delete {
    pub owner: Owner,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Deleted {
    pub deletion: Deletion,
}

impl Call for Delete {
    const PATH: &str = "/v1/delete";
    type Reply = Deleted;
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Measure {}

impl Call for Measure {
    const PATH: &str = "/v1/capacity";
    type Reply = Capacity;
}

/// The one call whose body is not JSON but the image. The [`NewImage`] is in [`IMAGE_HEADER`], as base64 of its JSON.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Import {}

pub const IMAGE_HEADER: &str = "refit-image";

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Accepted {}

impl Call for Import {
    const PATH: &str = "/v1/import";
    type Reply = Accepted;
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Capture {
    pub image: NewImage,
}

impl Call for Capture {
    const PATH: &str = "/v1/capture";
    type Reply = Accepted;
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct DeleteImage {
    pub owner: Owner,
    pub scope: Scope,
}

impl Call for DeleteImage {
    const PATH: &str = "/v1/delete-image";
    type Reply = Deleted;
}
