//! What the readers of all kinds share.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use refit_crds::{finding::Finding, names, parse::parse, wording::text};
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::{
    cluster::group::Layout,
    findings::{Code, malformed},
};

/// Twice the nodes that Kubernetes supports in a whole cluster.
const REPLICAS_LIMIT: u32 = 10_000;

pub fn typed<K: DeserializeOwned>(object: &Value) -> Result<K, Finding> {
    parse(object).map_err(|error| malformed(&error))
}

pub fn replicas(group: &str, stated: Option<u32>) -> Result<u32, Finding> {
    let replicas = stated.unwrap_or(1);
    if replicas > REPLICAS_LIMIT {
        let message = text!(
            "{group} asks for {replicas} replicas, and Refit plans for at most {limit}",
            group,
            replicas,
            limit = REPLICAS_LIMIT
        );
        return Err(Code::Malformed.blocker(group, message, text!("Correct spec.replicas.")));
    }
    Ok(replicas)
}

/// What Refit keeps as JSON in an annotation.
pub fn record<T: DeserializeOwned>(metadata: &ObjectMeta, key: &str) -> Result<Option<T>, Finding> {
    let Some(text) = metadata.annotations.as_ref().and_then(|all| all.get(key)) else {
        return Ok(None);
    };
    serde_json::from_str(text).map(Some).map_err(|error| {
        let name = metadata.name.as_deref().unwrap_or_default();
        let message = text!(
            "the annotation {key} of {name} cannot be read: {error}",
            key,
            name,
            error
        );
        Code::Malformed.blocker(name, message, text!("Remove the annotation."))
    })
}

/// The other field managers that own the version or the template, each with that field.
pub fn rivals(metadata: &ObjectMeta, layout: Layout) -> Vec<(String, String)> {
    let mut rivals = Vec::new();
    for entry in metadata.managed_fields.iter().flatten() {
        let (Some(manager), Some(owned)) = (&entry.manager, &entry.fields_v1) else {
            continue;
        };
        for field in [layout.version, layout.template] {
            if manager != names::MANAGER && owns(&owned.0, field) {
                rivals.push((manager.clone(), field.into()));
            }
        }
    }
    rivals
}

fn owns(owned: &Value, field: &str) -> bool {
    let pointer = format!("/f:{}", field.replace('.', "/f:"));
    // A reference that is owned whole has no entry for its name.
    let reference = pointer.strip_suffix("/f:name");
    let parts = reference.and_then(|reference| owned.pointer(reference)?.as_object());
    owned.pointer(&pointer).is_some() || parts.is_some_and(|parts| parts.is_empty())
}
