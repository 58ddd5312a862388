//! What a provider's map and its proofs are judged by: the platform's templates, and who uses them.

use refit_crds::{
    condition::Health, provider::Template, provider::TemplateFailure, version::Version,
};

/// The outcome of asking the platform for its templates.
#[derive(Clone, Debug)]
pub enum Listing {
    Listed(Vec<Template>),
    /// The provider is only a map. The text says why.
    NotAsked(String),
    Failed(Health),
}

/// A group that creates nodes from a template, or is about to.
#[derive(Clone, Debug, PartialEq)]
pub struct User {
    /// namespace/cluster/group
    pub name: String,
    pub template: String,
    /// A step to the template is running or still to come.
    pub ahead: bool,
    /// The group names the template itself, so the map need not.
    pub pinned: bool,
    pub experience: Experience,
}

/// What a group has seen of a template.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Experience {
    #[default]
    None,
    /// It has working nodes of it.
    Works,
    /// A step to it has failed, as an image of this version.
    Failed(Version, TemplateFailure),
}
