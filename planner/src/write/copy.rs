//! Refit's copies of machine templates: their metadata and their end.

use refit_crds::{capi::ObjectRef, names, version::Version};
use serde_json::{Value, json};

use super::action::Action;
use crate::{
    cluster::{Group, Input, Snapshot},
    copy,
};

/// The copy's name, and the action that creates it.
pub(super) fn create(
    input: Input,
    group: &Group,
    version: &Version,
    spec: Value,
) -> (String, Action) {
    let (cluster, snapshot) = (&input.spec.cluster_name, input.snapshot);
    let spec = copy::untracked(spec);
    let name = copy::name(cluster, group, version, &spec);

    let base = snapshot.base_of(input.spec, group);
    let source = snapshot
        .templates
        .get(base.as_ref().unwrap_or(&group.template));
    let mut metadata = source.map_or(json!({}), |source| source["metadata"].clone());
    copy::drop_tracking(&mut metadata);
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
    let all = snapshot.templates.keys();
    all.filter(move |reference| snapshot.is_copy(reference) && !is_needed(reference))
}
