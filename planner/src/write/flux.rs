//! What Flux has to know of a cluster that is built from a ClusterClass.
//!
//! Flux tries each manifest in a dry run before it leaves out the fields that it is told to ignore, and Cluster API
//! refuses a lower `topology.version` there. So Git states the version and the image as variables, and Refit keeps
//! their values in a ConfigMap.

use refit_crds::names;
use serde_json::{Value, json};

use crate::cluster::{Snapshot, class::Variable, topology::list};

/// On whatever a Kustomization applies.
const APPLIED_LABEL: &str = "kustomize.toolkit.fluxcd.io/name";
/// Makes Flux reconcile as soon as the ConfigMap changes.
const WATCH_LABEL: &str = "reconcile.fluxcd.io/watch";

/// Where a topology states its control plane's image.
pub struct ImageSource(Option<Variable>);

impl ImageSource {
    /// `None` without a topology.
    pub fn of(snapshot: &Snapshot) -> Option<Self> {
        Some(Self(
            snapshot
                .topology
                .as_ref()?
                .variable_of(&snapshot.control_plane),
        ))
    }
}

/// The ConfigMap for a Cluster, if it has a topology and Flux applies it.
pub fn variables(source: &ImageSource, cluster: &Value) -> Option<Value> {
    let (metadata, topology) = (&cluster["metadata"], &cluster["spec"]["topology"]);
    metadata["labels"].get(APPLIED_LABEL)?;
    let name = metadata["name"].as_str()?;
    let key = |what| format!("refit_{}_{what}", name.replace(['-', '.'], "_"));
    let mut data = json!({key("version"): topology["version"].as_str()?});

    let image_among = |variables: &Value| {
        let variable = source.0.as_ref()?;
        // Flux pastes it into YAML as it is, where only the quotes keep it text.
        Some(json!(variable.image_in(variable.among(variables)?)?).to_string())
    };
    // Flux may put the cluster's variable back for a moment. It never writes the override.
    let overridden = image_among(&topology["controlPlane"]["variables"]["overrides"]);
    if let Some(image) = overridden.or_else(|| image_among(&topology["variables"])) {
        data[key("image")] = image.into();
    }
    let owner = json!({"apiVersion": cluster["apiVersion"], "kind": "Cluster", "name": name, "uid": metadata["uid"]});
    let metadata = json!({
        "name": format!("refit-topology-{name}"),
        "namespace": metadata["namespace"],
        "labels": {WATCH_LABEL: "Enabled", names::capi::CLUSTER_NAME: name},
        "ownerReferences": [owner],
    });
    Some(json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data}))
}

/// Whether the stored ConfigMap needs no write.
pub fn is_current(stored: &Value, wanted: &Value) -> bool {
    let watch = |it: &Value| it["metadata"]["labels"][WATCH_LABEL].clone();
    let mut data = wanted["data"].as_object().into_iter().flatten();
    let owners = list(&stored["metadata"]["ownerReferences"]);
    data.all(|(key, value)| stored["data"][key] == *value)
        && watch(stored) == watch(wanted)
        && owners.contains(&wanted["metadata"]["ownerReferences"][0])
}

#[cfg(test)]
mod tests {
    use super::*;

    fn data(cluster: &Value) -> Option<Value> {
        let source = ImageSource(Some(Variable::at("vm")));
        variables(&source, cluster).map(|mut map| map["data"].take())
    }

    #[test]
    fn flux_gets_the_version_and_the_control_planes_image_as_text() {
        let variables =
            json!([{"name": "image", "value": "other"}, {"name": "vm", "value": "9000"}]);
        let mut cluster = json!({
            "metadata": {"name": "eu-1.prod"},
            "spec": {"topology": {"version": "v1.34.3", "variables": variables}},
        });
        assert_eq!(data(&cluster), None, "Flux does not apply it");

        cluster["metadata"]["labels"][APPLIED_LABEL] = json!("prod");
        let with =
            |image| json!({"refit_eu_1_prod_version": "v1.34.3", "refit_eu_1_prod_image": image});
        assert_eq!(data(&cluster), Some(with(r#""9000""#)));

        cluster["spec"]["topology"]["controlPlane"]["variables"]["overrides"] =
            json!([{"name": "vm", "value": "a: b\n#c"}]);
        assert_eq!(data(&cluster), Some(with(r#""a: b\n#c""#)));
    }
}
