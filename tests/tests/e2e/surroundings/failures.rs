//! What counts against an image, and what does not.

use std::time::Duration;

use anyhow::{Result, ensure};
use refit_tests::rig::{Kubelet, Rig, Shape, image_for, items};
use serde_json::{Value, json};

use super::{
    Group, NEW, OLD, Old, PATIENCE, add_wrong_image, cluster_at_rest, cluster_with_workers,
    has_finding, has_settled, is_blocked_by, rollout, stays_so, upgrade_workers_to, vms_made_of,
};
use crate::support::{aim, event_reasons, ready_reason, set_spec};

const SILENT: &str = "silent";
const HEALTH_CHECK_SECONDS: u32 = 15;

#[tokio::test]
async fn an_image_whose_machines_a_health_check_keeps_replacing_is_given_up() -> Result<()> {
    let rig = cluster_with_workers(1, rollout(1, "0%")).await?;
    let old = Old::of(&rig, Group::Workers).await?;
    let shape = Shape::sized(1, &[("a", 1)]);
    rig.add_health_check(&shape, "prod-a", HEALTH_CHECK_SECONDS)
        .await?;
    rig.add_image(SILENT, Some(NEW), Kubelet::NeverJoins)
        .await?;
    upgrade_workers_to(&rig, SILENT).await?;
    let few_are_made = async || {
        let made = vms_made_of(&rig, SILENT).await?;
        ensure!(made <= 3, "{made} VMs were made of the silent image");
        Ok(())
    };
    let blocked = async || {
        few_are_made().await?;
        is_blocked_by(&rig, "prod", "MachinesLost").await
    };
    old.stand_until("the blocker MachinesLost", blocked).await?;

    let is_last_one_kept = async || {
        let machines = rig.list("Machine").await?;
        let mut marks = machines.iter().map(|it| &it["metadata"]["annotations"]);
        Ok(marks.any(|marks| marks["cluster.x-k8s.io/skip-remediation"] == "refit"))
    };
    old.stand_until("the last Machine to be kept", is_last_one_kept)
        .await?;
    let since = std::time::Instant::now();
    let outlasts_health_check = async || {
        few_are_made().await?;
        Ok(since.elapsed().as_secs() > u64::from(HEALTH_CHECK_SECONDS) + 5)
    };
    old.stand_until("the health check's timeout", outlasts_health_check)
        .await?;

    set_spec(&rig, json!({"onFailure": "Revert"})).await?;
    let reverted = async || {
        few_are_made().await?;
        let group = rig.get("MachineDeployment", "prod-a").await?;
        Ok(group["spec"]["template"]["spec"]["version"] == OLD
            && Group::Workers.standing(&rig).await? == old.names
            && has_finding(&rig, "ImageFailed").await?)
    };
    old.stand_until("the step to be taken back", reverted)
        .await?;
    rig.finish()
}

#[tokio::test]
async fn an_outage_longer_than_the_stall_time_is_not_held_against_the_image() -> Result<()> {
    // Cluster API may need a minute to connect again.
    let (stall, image) = (80, image_for(NEW));
    let rig = cluster_at_rest(&Shape::sized(1, &[])).await?;
    // The VM is kept from joining only until the outage has begun.
    rig.guests.set_image(&image, Kubelet::NeverJoins);
    let spec = json!({"version": "1.34", "onFailure": "Revert", "stallAfterSeconds": stall});
    set_spec(&rig, spec).await?;
    ready_reason(&rig, "ClusterUpgrade", "prod", "NodeNotJoined").await?;

    let outage = rig.interrupt_workload(Duration::from_secs(stall + 5));
    let ends_unblamed = async {
        rig.guests.set_image(&image, Kubelet::version(NEW));
        let ended = async || {
            let events = event_reasons(&rig).await?;
            let is_blamed = has_finding(&rig, "ImageFailed").await?;
            let is_reverted = events.contains(&"StepReverted".into());
            ensure!(!is_blamed && !is_reverted, "a good image was blamed");
            has_settled(&rig, NEW, 1).await
        };
        rig.wait_until("the upgrade to end", PATIENCE, ended).await
    };
    tokio::try_join!(biased; outage, ends_unblamed)?;
    assert_eq!(rig.vms_seen().await?.len(), 2);
    rig.finish()
}

async fn state_of(rig: &Rig, image: &str) -> Result<Value> {
    let provider = rig.get("InfrastructureProvider", "dc1").await?;
    let mut entries = items(&provider, "/status/templates").iter();
    let entry = entries.find(|entry| entry["template"] == image);
    Ok(entry.map_or(Value::Null, |entry| entry["state"].clone()))
}

#[tokio::test]
async fn an_image_that_failed_in_one_cluster_is_kept_from_the_next() -> Result<()> {
    let (rig, image) = (Rig::shared().await?, image_for(NEW));
    add_wrong_image(&rig, &image, NEW).await?;
    let shapes = ["prod", "next"].map(|name| Shape {
        name: name.into(),
        ..Shape::sized(1, &[])
    });
    for shape in &shapes {
        rig.apply_cluster(shape, |_| {}).await?;
    }
    for shape in &shapes {
        rig.wait_available(shape).await?;
    }
    let old = Old::of(&rig, Group::ControlPlane).await?;
    aim(&rig, "1.34").await?;
    old.stand_until_blocked("WrongKubelet").await?;

    let marked = async || {
        let upgrade = rig.get("ClusterUpgrade", "prod").await?;
        Ok(state_of(&rig, &image).await? == "Suspect"
            && upgrade["status"]["groups"][0]["nextNode"] == "Fails")
    };
    rig.wait_until("the image to be suspect", PATIENCE / 8, marked)
        .await?;

    let target = json!({"spec": {"version": "1.34"}});
    rig.patch("ClusterUpgrade", "next", target).await?;
    let makes_no_vm = async || {
        let made = vms_made_of(&rig, &image).await?;
        ensure!(made == 1, "{made} VMs were made of the suspect image");
        Ok(())
    };
    let blocked = async || {
        makes_no_vm().await?;
        let upgrade = rig.get("ClusterUpgrade", "next").await?;
        Ok(upgrade["status"]["phase"] == "Blocked"
            && is_blocked_by(&rig, "next", "TemplateSuspect").await?)
    };
    rig.wait_until("the next cluster to be blocked", PATIENCE, blocked)
        .await?;
    stays_so(&rig, makes_no_vm).await?;
    rig.finish()
}
