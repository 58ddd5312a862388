//! Whether a tool keeps an object as it is in Git, and would undo a change.

use kube::api::ObjectMeta;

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
