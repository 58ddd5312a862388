//! Keeps the ConfigMap from which Flux takes a topology's version and image.

use k8s_openapi::api::core::v1::ConfigMap;
use refit_crds::{capi::Cluster, upgrade::ClusterUpgrade};
use refit_planner::write::flux;

use crate::{
    Result,
    runtime::{objects::apply, runner::Pass},
};

/// Reads the Cluster anew, since this pass may have patched it.
pub async fn publish(
    pass: &Pass,
    upgrade: &ClusterUpgrade,
    source: &flux::ImageSource,
) -> Result<()> {
    let objects = &pass.objects;
    let cluster = objects
        .get_raw::<Cluster>(&upgrade.spec.cluster_name)
        .await?;
    let Some(wanted) = cluster.and_then(|cluster| flux::variables(source, &cluster)) else {
        return Ok(());
    };
    let name = wanted["metadata"]["name"].as_str().unwrap_or_default();
    match objects.get_raw::<ConfigMap>(name).await? {
        Some(stored) if flux::is_current(&stored, &wanted) => Ok(()),
        _ => apply(&objects.client, &wanted).await,
    }
}
