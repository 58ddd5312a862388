//! The demo in which the template for 1.35 still boots with cgroup v1.

use anyhow::{Result, ensure};
use refit_mocks::guest::Cgroups;
use refit_tests::rig::{Kubelet, LIMIT, Rig, items};
use serde_json::json;

use crate::show;

const VERSION: &str = "v1.35.1";

/// Runs into the block, and fixes the template.
pub async fn block_and_fix(rig: &Rig) -> Result<()> {
    rig.enable_proofs()?;
    let bad = rig.image(VERSION);
    rig.guests.set_cgroups(&bad, Cgroups::V1);
    println!("\nThe template {bad} has the right name and metadata, and boots with cgroup v1.");
    let before = rig.list("Machine").await?;
    show(rig, "upgrade prod --to 1.35 --watch", 3).await?;
    let cleaned = async || Ok(rig.vms().await?.len() == before.len());
    rig.wait_until("the proof VMs to go", LIMIT, cleaned)
        .await?;
    show(rig, "templates", 0).await?;
    let after = rig.list("Machine").await?;
    let stands = |old: &&serde_json::Value| {
        after.iter().any(|now| {
            now["metadata"]["uid"] == old["metadata"]["uid"]
                && now["metadata"]["deletionTimestamp"].is_null()
        })
    };
    let kept = before.iter().filter(stands).count();
    println!("\nOld nodes still there: {kept} of {}.", before.len());
    ensure!(kept == before.len(), "the block came too late");

    let good = rig
        .add_image(
            &format!("debian-12-cgroup2-{VERSION}"),
            Some(VERSION),
            Kubelet::version(VERSION),
        )
        .await?;
    println!("\nThe fix: build {good} with cgroup v2, and map {VERSION} to it.");
    let mut entries = items(
        &rig.get("InfrastructureProvider", "dc1").await?,
        "/spec/templates",
    )
    .to_vec();
    entries
        .iter_mut()
        .filter(|entry| entry["template"] == bad)
        .for_each(|entry| entry["template"] = json!(good));
    rig.patch(
        "InfrastructureProvider",
        "dc1",
        json!({"spec": {"templates": entries}}),
    )
    .await?;
    let unblocked =
        async || Ok(rig.get("ClusterUpgrade", "prod").await?["status"]["phase"] != "Blocked");
    rig.wait_until("the upgrade to go on by itself", LIMIT, unblocked)
        .await
}
