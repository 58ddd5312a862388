//! Refit's copies of machine templates: their names, their metadata and their end.

use refit_crds::{capi::ObjectRef, names, version::Version};
use serde_json::{Value, json};

use super::action::Action;
use crate::{
    cluster::{Group, Input, Snapshot},
    digest::short_digest,
};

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

fn drop_tracking(metadata: &mut Value) {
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

/// The copy's name, and the action that creates it. The name follows from the content, so a repeat
/// after a crash arrives at the same copy.
pub(super) fn create(
    input: Input,
    group: &Group,
    version: &Version,
    mut spec: Value,
) -> (String, Action) {
    let cluster = &input.spec.cluster_name;
    if let Some(inner) = spec.pointer_mut("/template/metadata") {
        drop_tracking(inner);
        if *inner == json!({}) {
            spec["template"]
                .as_object_mut()
                .and_then(|template| template.remove("metadata"));
        }
    }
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
    let name = format!("{}-{suffix}", stem.trim_end_matches('-'));

    let mut metadata = input
        .snapshot
        .templates
        .get(&group.template)
        .map_or(json!({}), |source| source["metadata"].clone());
    drop_tracking(&mut metadata);
    metadata["name"] = json!(name);
    metadata["labels"][names::COPY_LABEL] = json!(name);
    metadata["labels"][names::capi::CLUSTER_NAME] = json!(cluster);
    if let Some(uid) = &input.snapshot.uid {
        metadata["ownerReferences"] = json!([{"apiVersion": "cluster.x-k8s.io/v1beta2", "kind": "Cluster", "name": cluster, "uid": uid}]);
    }
    let reference = group.template.sibling(&name);
    (
        name,
        Action::CreateTemplate {
            reference,
            object: json!({"metadata": metadata, "spec": spec}),
        },
    )
}

/// Refit's copies that no group, MachineSet or Machine refers to, other than each group's previous one.
pub fn unused_copies(snapshot: &Snapshot) -> impl Iterator<Item = &ObjectRef> {
    let is_needed = |reference: &ObjectRef| {
        snapshot.referenced.contains(reference)
            || snapshot.groups().any(|group| {
                let recorded = group
                    .roll
                    .iter()
                    .flat_map(|roll| [&roll.from.machine_template, &roll.to.machine_template]);
                let origins = group.machines.iter().flat_map(|machine| &machine.template);
                recorded
                    .chain(origins)
                    .chain([&group.template.name])
                    .any(|name| *name == reference.name)
            })
    };
    let copies = snapshot.templates.iter().filter(|(reference, object)| {
        object["metadata"]["labels"][names::COPY_LABEL] == reference.name
    });
    copies
        .map(|(reference, _)| reference)
        .filter(move |reference| !is_needed(reference))
}
