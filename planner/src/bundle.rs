//! Makes objects fit for a bug report. No list could name every place that holds a secret, so a text stays only under a
//! key that is known to be harmless. Messages, which can quote anything, are cleaned besides.

mod scrub;
#[cfg(test)]
mod tests;

use std::{collections::BTreeSet, sync::LazyLock};

use refit_crds::names;
use serde_json::Value;

use self::scrub::{OMITTED, Scrubber};

/// Of these only the shape stays: their keys mean nothing to Refit, and even a number may be a password.
#[rustfmt::skip]
const OPAQUE: &[&str] = &[
    "kubeadmConfigSpec", "job", "oidc", "config", "options", "variables", "sources", "env", "files", "users",
    "customVMXKeys", "serverMetadata", "userData", "cloudInit", "volumes",
];

#[rustfmt::skip]
const HARMLESS: &[&str] = &[
    "apiVersion", "apiGroup", "kind", "name", "namespace", "uid", "creationTimestamp", "deletionTimestamp", "finalizers",
    "type", "status", "reason", "message", "note", "phase", "state", "lastTransitionTime", "eventTime", "lastTimestamp",
    "clusterName", "version", "kubeVersion", "kubeletVersion", "containerRuntimeVersion", "kernelVersion", "osImage",
    "template", "flavor", "failureDomain", "providerID", "conditionType", "maxSurge", "maxUnavailable", "channel",
    "strategy", "workerPath", "templateRefresh", "onFailure", "approval", "imageVariable", "automaticVersion", "stepsBy",
    "machineTemplate", "group", "from", "to", "code", "subject", "days", "start", "end", "timeZone", "policy", "vmName",
    "at", "when",
];

/// Labels and annotations keep their values under these domains.
const OWN_DOMAINS: [&str; 2] = ["refit.dev", "cluster.x-k8s.io"];
/// They name people, which a bug report does not need.
const PERSONAL: [&str; 2] = [names::WRITERS_ANNOTATION, names::RECORD_ANNOTATION];

#[derive(Clone, Copy, PartialEq)]
enum Keep {
    Nothing,
    /// What is under a harmless key.
    Known,
    /// Refit wrote it, or its key is harmless.
    All,
}

/// Cleans the objects together, since a message in one may quote another.
pub fn clean(objects: &mut [Value]) {
    let mut omitted = BTreeSet::new();
    for object in objects.iter_mut() {
        let is_own = ["ClusterUpgrade", "InfrastructureProvider"]
            .map(Value::from)
            .contains(&object["kind"]);
        for (key, part) in object.as_object_mut().into_iter().flatten() {
            if is_own && key == "status" {
                part.as_object_mut().map(|status| status.remove("record"));
            } else {
                omit_field(key, part, Keep::Known, &mut omitted);
            }
        }
    }
    // What is also a name in plain sight is no secret, and messages need it.
    for object in objects.iter() {
        for pointer in ["/metadata/name", "/metadata/namespace", "/spec/version"] {
            omitted.remove(
                object
                    .pointer(pointer)
                    .and_then(Value::as_str)
                    .unwrap_or_default(),
            );
        }
    }
    let scrubber = Scrubber::new(omitted);
    objects.iter_mut().for_each(|object| scrubber.clean(object));
}

/// Text from a workload's log or a controller, less whatever has a secret's shape.
pub(crate) fn without_secrets(text: &str) -> String {
    static SHAPES: LazyLock<Scrubber> = LazyLock::new(|| Scrubber::new(BTreeSet::new()));
    SHAPES.text("message", text)
}

fn omit_field(key: &str, value: &mut Value, keep: Keep, omitted: &mut BTreeSet<String>) {
    let is_plain = |it: &Value| !it.is_object() && !it.is_array();
    let is_leaf = is_plain(value) || value.as_array().is_some_and(|it| it.iter().all(is_plain));
    match key {
        _ if keep == Keep::Nothing || OPAQUE.contains(&key) || scrub::sounds_secret(key) => {
            omit(value, Keep::Nothing, omitted);
        }
        "managedFields" => *value = OMITTED.into(),
        "annotations" | "labels" | "matchLabels" => omit_marks(value),
        "approvedTemplates" => {}
        _ if is_leaf && HARMLESS.contains(&key) => omit(value, Keep::All, omitted),
        _ => omit(value, Keep::Known, omitted),
    }
}

fn omit(value: &mut Value, keep: Keep, omitted: &mut BTreeSet<String>) {
    match value {
        Value::Object(fields) => {
            for (key, value) in fields {
                omit_field(key, value, keep, omitted);
            }
        }
        Value::Array(items) => items.iter_mut().for_each(|item| omit(item, keep, omitted)),
        Value::String(text) if keep != Keep::All => {
            omitted.insert(std::mem::replace(text, OMITTED.into()));
        }
        Value::Number(number) if keep == Keep::Nothing => {
            omitted.insert(number.to_string());
            *value = OMITTED.into();
        }
        _ => {}
    }
}

/// Others' marks may hold anything, up to the whole object as it was last applied.
fn omit_marks(marks: &mut Value) {
    for (key, value) in marks.as_object_mut().into_iter().flatten() {
        let domain = key.split_once('/').map_or("", |(domain, _)| domain);
        let is_own = OWN_DOMAINS
            .iter()
            .any(|own| domain == *own || domain.ends_with(&format!(".{own}")));
        // Cluster API keeps copies of configurations and of whole specs in its annotations.
        let is_copy = !domain.ends_with(OWN_DOMAINS[0])
            && value.as_str().is_some_and(|it| it.contains(['{', '\n']));
        if !is_own || is_copy || PERSONAL.contains(&key.as_str()) {
            *value = OMITTED.into();
        }
    }
}
