//! Mirrors the status into the workload cluster.

use jiff::Timestamp;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::Client;
use refit_crds::{
    names,
    upgrade::{ClusterUpgrade, UpgradeStatus},
};
use refit_planner::report::mirror::next_data;
use serde_json::json;

use crate::{
    Result,
    runtime::objects::{Objects, apply},
};

const MIRROR: (&str, &str) = ("kube-system", "refit-upgrade");

pub async fn mirror(
    client: &Client,
    upgrade: &ClusterUpgrade,
    status: &UpgradeStatus,
    now: Timestamp,
) -> Result<()> {
    let (namespace, name) = MIRROR;
    let stored = Objects::new(client, namespace)
        .get::<ConfigMap>(name)
        .await?;
    let Some(data) = next_data(&stored.unwrap_or_default(), upgrade, status, now) else {
        return Ok(());
    };
    let metadata = json!({"name": name, "namespace": namespace, "labels": {"app.kubernetes.io/managed-by": names::MANAGER}});
    apply(
        client,
        &json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data}),
    )
    .await
}
