//! How much memory a large snapshot adds to the manager, on its way from a real etcd into a real S3 server.

use std::time::Instant;

use anyhow::{Result, ensure};
use refit_tests::rig::Management;
use serde_json::json;

use crate::table::Table;

const TARGET_MIB: f64 = 64.0;

/// `size` is in MiB.
pub async fn run(size: usize, table: &mut Table) -> Result<()> {
    let management = Management::start().await?;
    management.install_cluster_api_crds().await?;
    let etcd = management.start_secure_etcd(None).await?;
    etcd.fill(size).await?;
    management.describe_cluster_on("default", &etcd).await?;
    let (s3, key) = (
        management.start_s3(false).await?,
        management.age_key("key")?,
    );
    management
        .set_store("dc1", s3.store(&key), json!({}))
        .await?;
    let manager = management.spawn_manager("manager", &[])?;
    // The API server fills in a status of its own, so only the generation shows that the manager is at work.
    let has_reported = async || {
        let upgrade = management.get("ClusterUpgrade", "prod").await?;
        Ok(upgrade["status"]["observedGeneration"] == upgrade["metadata"]["generation"])
    };
    management
        .wait_until("the manager", refit_tests::rig::LIMIT, has_reported)
        .await?;

    let (before, started) = (manager.mebibytes("VmRSS")?, Instant::now());
    let backup = management.refit(&["backup", "prod", "-o", "json"]).await?;
    let (peak, seconds) = (manager.mebibytes("VmHWM")?, started.elapsed().as_secs_f64());
    let backup: serde_json::Value = serde_json::from_str(&backup.success()?)?;
    let stored = backup["bytes"].as_u64().unwrap_or_default() >> 20;
    ensure!(stored >= size as u64, "the snapshot has only {stored} MiB");
    table.note(
        &format!("Seconds to store {stored} MiB and read it back"),
        seconds,
    );
    table.at_most("MiB that it adds to the manager", peak - before, TARGET_MIB);
    drop(manager);
    management.finish()
}
