//! What the admission policy lets no tool put back: an older version, or a machine template that
//! Refit has replaced. Without it, a GitOps tool that lacks its ignore rules would downgrade the cluster.

use std::collections::{BTreeMap, BTreeSet};

use refit_crds::{names, version::Version};
use serde_json::{Value, json};

/// A group's fence binds its own spec, and a Cluster's the groups that are added to it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Fence {
    pub min_version: Option<Version>,
    pub replaced: BTreeSet<String>,
}

impl Fence {
    /// What cannot be read counts as absent, and so is written anew.
    pub fn of(annotations: &BTreeMap<String, String>) -> Self {
        let version = annotations.get(names::MIN_VERSION_ANNOTATION);
        let replaced = annotations.get(names::REPLACED_ANNOTATION).into_iter();
        Self {
            min_version: version.and_then(|text| text.parse().ok()),
            replaced: replaced
                .flat_map(|list| list.split(','))
                .map(Into::into)
                .collect(),
        }
    }

    /// As a JSON merge patch of annotations.
    pub fn annotations(&self) -> Value {
        let replaced = Vec::from_iter(self.replaced.iter().cloned()).join(",");
        json!({
            names::MIN_VERSION_ANNOTATION: self.min_version,
            names::REPLACED_ANNOTATION: (!replaced.is_empty()).then_some(replaced),
        })
    }
}
