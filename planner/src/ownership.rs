//! Whether a tool keeps an object as it is in Git, and would undo a change.

use kube::api::ObjectMeta;
use refit_crds::names;
use serde::Deserialize;
use serde_json::Value;

/// Each tool, with the labels, annotations and field managers by which it shows.
const TOOLS: [(&str, &[&str]); 4] = [
    (
        "Flux",
        &[
            "kustomize.toolkit.fluxcd.io/name",
            "helm.toolkit.fluxcd.io/name",
            "kustomize-controller",
            "helm-controller",
        ],
    ),
    (
        "Argo CD",
        &[
            "argocd.argoproj.io/tracking-id",
            "argocd.argoproj.io/instance",
            "argocd-controller",
        ],
    ),
    (
        "Config Sync",
        &["configmanagement.gke.io/managed", "configsync.gke.io"],
    ),
    ("Fleet", &["fleetagent"]),
];

pub fn git_tool(metadata: &ObjectMeta) -> Option<&'static str> {
    let keys = metadata
        .labels
        .iter()
        .chain(&metadata.annotations)
        .flat_map(|marks| marks.keys());
    let managers = metadata
        .managed_fields
        .iter()
        .flatten()
        .flat_map(|entry| &entry.manager);
    keys.chain(managers).find_map(|sign| {
        Some(
            TOOLS
                .iter()
                .find(|(_, signs)| signs.contains(&sign.as_str()))?
                .0,
        )
    })
}

/// Whether anything that applies whole files, a GitOps tool or a pipeline, would put `spec.version` back.
pub fn is_version_declared(metadata: &ObjectMeta) -> bool {
    let mut annotations = metadata.annotations.iter().flatten();
    let mut entries = metadata.managed_fields.iter().flatten();
    git_tool(metadata).is_some()
        || annotations.any(|(key, _)| {
            key == "kubectl.kubernetes.io/last-applied-configuration"
                || key == "meta.helm.sh/release-name"
        })
        || entries.any(|entry| {
            let owned = entry
                .fields_v1
                .as_ref()
                .and_then(|it| it.0.pointer("/f:spec/f:version"));
            entry.operation.as_deref() == Some("Apply") && owned.is_some()
        })
}

/// Whether a machine template comes from Git, may be meant for this cluster, and has never been
/// used: Cluster API gives an owner to each that a group or a class names.
pub fn is_unclaimed_in_git(template: &Value, cluster: &str) -> bool {
    let Ok(metadata) = ObjectMeta::deserialize(&template["metadata"]) else {
        return false;
    };
    let label = metadata
        .labels
        .as_ref()
        .and_then(|it| it.get(names::capi::CLUSTER_NAME));
    git_tool(&metadata).is_some()
        && metadata.owner_references.iter().flatten().next().is_none()
        && label.is_none_or(|name| name == cluster)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_tool_shows_by_a_label_an_annotation_or_its_field_manager() {
        for (metadata, tool) in [
            (
                json!({"labels": {"kustomize.toolkit.fluxcd.io/name": "fleet"}}),
                Some("Flux"),
            ),
            (
                json!({"annotations": {"argocd.argoproj.io/tracking-id": "app"}}),
                Some("Argo CD"),
            ),
            (
                json!({"managedFields": [{"manager": "refit"}, {"manager": "helm-controller"}]}),
                Some("Flux"),
            ),
            (
                json!({"labels": {"team": "a"}, "managedFields": [{"manager": "kubectl"}]}),
                None,
            ),
        ] {
            assert_eq!(git_tool(&serde_json::from_value(metadata).unwrap()), tool);
        }
    }
}
