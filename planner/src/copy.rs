//! The name and content of Refit's copy of a machine template.

use refit_crds::version::Version;
use serde_json::{Value, json};

use crate::{cluster::Group, digest::short_digest};

/// The strictest rule of any kind is Yandex's: 57 characters, a letter first, no dots.
const NAME_LIMIT: usize = 57;

/// Keys by which a tool claims an object, and would prune a copy that it does not find in Git.
const TRACKING_KEYS: &[&str] = &[
    "app.kubernetes.io/instance",
    "app.kubernetes.io/managed-by",
    "kubectl.kubernetes.io/last-applied-configuration",
    "cluster.x-k8s.io/cloned-from-name",
    "cluster.x-k8s.io/cloned-from-groupkind",
    "chart",
    "heritage",
    "release",
];
const TRACKING_DOMAINS: &[&str] = &[
    "applyset.kubernetes.io",
    "argoproj.io",
    "cattle.io",
    "config.k8s.io",
    "config.kubernetes.io",
    "configmanagement.gke.io",
    "configsync.gke.io",
    "fluxcd.io",
    "helm.sh",
    "kapp.k14s.io",
    "topology.cluster.x-k8s.io",
];

fn is_tracking(key: &str) -> bool {
    let domain = key.split_once('/').map_or("", |(domain, _)| domain);
    let within = |parent: &&str| {
        domain
            .strip_suffix(parent)
            .is_some_and(|rest| rest.is_empty() || rest.ends_with('.'))
    };
    TRACKING_KEYS.contains(&key) || TRACKING_DOMAINS.iter().any(within)
}

pub fn drop_tracking(metadata: &mut Value) {
    let Some(metadata) = metadata.as_object_mut() else {
        return;
    };
    metadata.retain(|field, keys| {
        let keys = keys
            .as_object_mut()
            .filter(|_| matches!(field.as_str(), "labels" | "annotations"));
        keys.is_some_and(|keys| {
            keys.retain(|key, _| !is_tracking(key));
            !keys.is_empty()
        })
    });
}

/// The spec without the keys by which a tool would claim the machines that are made from it.
pub fn untracked(mut spec: Value) -> Value {
    if let Some(template) = spec.get_mut("template").and_then(Value::as_object_mut)
        && let Some(inner) = template.get_mut("metadata")
    {
        drop_tracking(inner);
        if *inner == json!({}) {
            template.remove("metadata");
        }
    }
    spec
}

/// It follows from the content, so a repeat after a crash arrives at the same copy.
pub fn name(cluster: &str, group: &Group, version: &Version, spec: &Value) -> String {
    let suffix = &short_digest(&json!([cluster, group.role, group.name, version, spec]))[..8];
    let lead = if group.name.starts_with(|c: char| c.is_ascii_lowercase()) {
        ""
    } else {
        "g"
    };
    let stem: String = format!("{lead}{}-{version}", group.name)
        .chars()
        .map(|c| {
            if c.is_ascii_alphanumeric() {
                c.to_ascii_lowercase()
            } else {
                '-'
            }
        })
        .take(NAME_LIMIT - suffix.len() - 1)
        .collect();
    format!("{}-{suffix}", stem.trim_end_matches('-'))
}
