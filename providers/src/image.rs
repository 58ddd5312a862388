//! What drivers need to make templates, and the transfer of an image to one.

mod content;
pub(crate) mod disk;
pub(crate) mod ova;
mod source;

pub use content::Content;
use refit_crds::image::NodeImage;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
pub use source::{Location, Transfer};

use crate::{Error, ErrorKind, Owner, Settings};

/// A template to make.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct NewImage {
    /// The template is to be listed with its marker.
    pub owner: Owner,
    /// The template's name.
    pub name: String,
    pub kube_version: String,
    /// Of an import's content, for the template's metadata.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sha256: Option<String>,
    /// An import's driver options.
    #[serde(default)]
    pub options: Settings,
}

impl NewImage {
    /// `None` until the manager has given the object its id. Templates carry the owner's marker, so its derivation
    /// must never change.
    pub fn of(image: &NodeImage) -> Option<Self> {
        let (namespace, name) = (
            image.metadata.namespace.as_ref()?,
            image.metadata.name.as_ref()?,
        );
        let import = image.spec.import.as_ref();
        Some(Self {
            owner: Owner::new(namespace, &format!("image-{}", image.id()?), name),
            name: image.template_name(),
            kube_version: image.spec.kube_version.to_string(),
            sha256: import.map(|import| import.sha256.to_lowercase()),
            options: import
                .map(|import| import.options.clone())
                .unwrap_or_default(),
        })
    }
}

/// How much of an owner's image is to go.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Scope {
    /// What a failed or killed attempt has left. A finished template stays.
    Unfinished,
    All,
}

/// Content that no further try can turn into a template.
fn unfit(message: impl Into<String>) -> Error {
    Error::new(ErrorKind::InvalidRequest, message)
}
