//! Refit's copy of a class that has its images in its templates: the same class, with a variable for the image.
//! The user's class may serve other clusters, so it is never written.

use refit_crds::names::{self, BASE_CLASS_ANNOTATION, DIGEST_ANNOTATION};
use serde_json::{Value, json};

use super::{
    definition::{Class, Member, items},
    lever::OWN_VARIABLE,
};
use crate::digest::short_digest;

#[derive(Clone, Debug)]
pub struct OwnCopy {
    pub wanted: Value,
    pub is_stored: bool,
    /// Cluster API moves a cluster only to a class that it has reconciled.
    pub is_ready: bool,
}

pub fn copy_name(cluster: &str) -> String {
    let digest = short_digest(&json!(cluster));
    format!(
        "refit-{}-{digest:.8}",
        format!("{cluster:.48}").trim_end_matches(['-', '.'])
    )
}

/// The class that a copy follows.
pub fn base_of(copy: &Value) -> Option<&str> {
    copy["metadata"]["annotations"][BASE_CLASS_ANNOTATION].as_str()
}

impl OwnCopy {
    /// `fixed` has each group that needs the variable, with the place of its image.
    pub fn of(class: &Class, fixed: &[(Member, &str)]) -> Option<Self> {
        let cluster = fixed.first()?.0.cluster;
        let mut definitions = Vec::new();
        for (member, place) in fixed {
            let template = class.machine_reference(*member);
            let definition = json!({
                "selector": {"apiVersion": template["apiVersion"], "kind": template["kind"], "matchResources": member.selection()},
                "jsonPatches": [{"op": "replace", "path": place, "valueFrom": {"variable": OWN_VARIABLE}}],
            });
            if !definitions.contains(&definition) {
                definitions.push(definition);
            }
        }
        let variable = json!({"name": OWN_VARIABLE, "required": false, "schema": {"openAPIV3Schema": {"type": "string"}}});
        let condition = format!("{{{{ if .{OWN_VARIABLE} }}}}true{{{{ end }}}}");
        let patch =
            json!({"name": "refit-image", "enabledIf": condition, "definitions": definitions});
        let mut spec = class.object["spec"].clone();
        for (list, added) in [("variables", variable), ("patches", patch)] {
            spec[list] = items(&spec[list]).cloned().chain([added]).collect();
        }

        let digest = short_digest(&spec);
        let owner = json!({"apiVersion": class.object["apiVersion"], "kind": "Cluster", "name": cluster["name"], "uid": cluster["uid"]});
        let mut metadata = json!({
            "name": copy_name(cluster["name"].as_str()?),
            "namespace": cluster["namespace"],
            "annotations": {BASE_CLASS_ANNOTATION: class.object["metadata"]["name"], DIGEST_ANNOTATION: digest},
            "ownerReferences": [owner],
        });
        if let Some(shard) = class.object["metadata"]["labels"].get(names::capi::WATCH_FILTER) {
            metadata["labels"] = json!({names::capi::WATCH_FILTER: shard});
        }
        let stored = class.copy.as_ref().unwrap_or(&Value::Null);
        let is_stored = stored["metadata"]["annotations"][DIGEST_ANNOTATION] == digest;
        Some(Self {
            is_stored,
            is_ready: is_stored
                && stored["status"]["observedGeneration"] == stored["metadata"]["generation"],
            wanted: json!({"apiVersion": class.object["apiVersion"], "kind": "ClusterClass", "metadata": metadata, "spec": spec}),
        })
    }
}
