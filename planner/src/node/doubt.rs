//! Which of a Node's labels cannot be taken on trust, by the API server's record of who wrote them.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ManagedFieldsEntry, ObjectMeta};

/// Into this entry the API server folds the oldest writers of an object, of whatever kind, once there are more than ten.
pub(super) const FOLDED_WRITERS: &str = "ancient-changes";

/// Why a label's present value cannot be taken on trust.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Doubt {
    SetThroughStatus,
    WriterUnknown,
}

/// By key, the labels that neither the registration nor a writer of the Node itself stands behind.
pub fn doubts(metadata: &ObjectMeta) -> BTreeMap<String, Doubt> {
    let Some(entries) = &metadata.managed_fields else {
        return BTreeMap::new();
    };
    let is_status = |entry: &ManagedFieldsEntry| {
        entry
            .subresource
            .as_ref()
            .is_some_and(|name| !name.is_empty())
    };
    let doubt = |key: &String| {
        let field = format!("f:{key}");
        let owns = |entry: &&ManagedFieldsEntry| {
            entry
                .fields_v1
                .as_ref()
                .is_some_and(|fields| fields.0["f:metadata"]["f:labels"][&field].is_object())
        };
        let owners = || {
            entries
                .iter()
                .filter(owns)
                .filter(|entry| entry.manager.as_deref() != Some(FOLDED_WRITERS))
        };
        if owners().any(|entry| !is_status(entry)) {
            return None;
        }
        Some((
            key.clone(),
            if owners().next().is_some() {
                Doubt::SetThroughStatus
            } else {
                Doubt::WriterUnknown
            },
        ))
    };
    metadata
        .labels
        .iter()
        .flat_map(BTreeMap::keys)
        .filter_map(doubt)
        .collect()
}
