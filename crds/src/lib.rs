//! Refit's API types, and narrow views of the Cluster API objects that it reads.

pub mod add_on;
pub mod backup;
pub mod capi;
pub mod condition;
pub mod finding;
pub mod history;
pub mod image;
pub mod infrastructure;
pub mod logbook;
pub mod manifests;
pub mod names;
pub mod node;
pub mod notice;
pub mod parse;
pub mod proof;
pub mod provider;
pub mod record;
pub mod release;
pub mod roll;
pub mod source;
pub mod spare;
pub mod upgrade;
pub mod version;
pub mod vm;
pub mod wording;

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::JSON;
use kube::{CustomResourceExt, ResourceExt};

/// Settings whose keys belong to a driver.
pub type Settings = serde_json::Map<String, serde_json::Value>;

/// Every CustomResourceDefinition of Refit.
pub fn definitions() -> Vec<CustomResourceDefinition> {
    let mut upgrade = awaited(upgrade::ClusterUpgrade::crd());
    // No Cluster owns it, so `clusterctl move` has to be told.
    upgrade
        .labels_mut()
        .insert("clusterctl.cluster.x-k8s.io/move".into(), String::new());
    let all = [
        awaited(provider::InfrastructureProvider::crd()),
        proof::TemplateProof::crd(),
        awaited(image::NodeImage::crd()),
        upgrade,
        awaited(release::PlatformRelease::crd()),
        spare::SpareVM::crd(),
        infrastructure::RefitCluster::crd(),
        infrastructure::RefitClusterTemplate::crd(),
        infrastructure::RefitMachine::crd(),
        infrastructure::RefitMachineTemplate::crd(),
        node::NodeConfigItem::crd(),
        node::NodeConfig::crd(),
        node::upgrade::NodeUpgrade::crd(),
    ];
    all.map(installable).into()
}

/// Deleting a definition deletes its objects, and a RefitMachine takes its VM along. So no uninstall may.
fn installable(mut definition: CustomResourceDefinition) -> CustomResourceDefinition {
    let keep = [
        ("helm.sh/resource-policy", "keep"),
        (
            "argocd.argoproj.io/sync-options",
            "Prune=false,Delete=false",
        ),
        ("kustomize.toolkit.fluxcd.io/prune", "disabled"),
    ];
    definition
        .annotations_mut()
        .extend(keep.map(|(key, value)| (key.into(), value.into())));
    definition
        .labels_mut()
        .insert("clusterctl.cluster.x-k8s.io".into(), String::new());
    definition
}

/// kstatus takes an object without a status for done. With this default, it waits for the manager's first word.
fn awaited(mut definition: CustomResourceDefinition) -> CustomResourceDefinition {
    let schemas = definition
        .spec
        .versions
        .iter_mut()
        .filter_map(|it| it.schema.as_mut()?.open_api_v3_schema.as_mut());
    for status in schemas.filter_map(|schema| schema.properties.as_mut()?.get_mut("status")) {
        status.default = Some(JSON(serde_json::json!({"observedGeneration": -1})));
    }
    definition
}

fn settings_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
    schemars::json_schema!({"type": "object", "x-kubernetes-preserve-unknown-fields": true})
}
