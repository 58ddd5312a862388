//! Mirrors the status into the workload cluster.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::ConfigMap;
use kube::Client;
use refit_crds::{
    condition::{self, READY},
    names,
    upgrade::{ClusterUpgrade, UpgradeStatus},
    version::Target,
};
use serde_json::json;

use crate::{
    Result,
    runtime::objects::{Objects, apply},
};

const MIRROR: (&str, &str) = ("kube-system", "refit-upgrade");

/// For those who have no access to the management cluster. Findings stay out: they can name other tenants.
pub async fn mirror(
    client: &Client,
    upgrade: &ClusterUpgrade,
    status: &UpgradeStatus,
) -> Result<()> {
    let mode = if upgrade.spec.version == Target::Automatic {
        "Automatic"
    } else {
        "Manual"
    };
    let desired = status
        .target_version
        .as_ref()
        .map_or(upgrade.spec.version.to_string(), ToString::to_string);
    let mut shown = json!({
        "currentVersion": status.current_version,
        "supportedVersions": status.supported_versions,
        "availableVersions": status.available_versions,
        "automaticVersion": status.automatic_version,
        "phase": status.phase,
        "stage": status.stage,
        "reason": condition::find(&status.conditions, READY).map(|ready| &ready.reason),
        "progress": format!("{}%", status.progress),
        "estimatedSeconds": status.estimated_seconds,
        "controlPlane": status.control_plane,
        "nodes": status.nodes,
    });
    shown
        .as_object_mut()
        .into_iter()
        .for_each(|fields| fields.retain(|_, value| !value.is_null()));
    let parts = [
        (
            "spec",
            json!({"desiredVersion": desired, "updateMode": mode}),
        ),
        ("status", shown),
    ];
    let data = json!(BTreeMap::from(parts.map(|(key, part)| (
        key,
        serde_saphyr::to_string(&part).expect("JSON is YAML")
    ))));

    let (namespace, name) = MIRROR;
    if Objects::new(client, namespace)
        .get_raw::<ConfigMap>(name)
        .await?
        .is_some_and(|stored| stored["data"] == data)
    {
        return Ok(());
    }
    let metadata = json!({"name": name, "namespace": namespace, "labels": {"app.kubernetes.io/managed-by": names::MANAGER}});
    apply(
        client,
        &json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data}),
    )
    .await
}
