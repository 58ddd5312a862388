//! An autoscaler resizes a group that is held.

use anyhow::{Result, ensure};
use refit_tests::rig::{Rig, image_for};
use serde_json::json;

use super::{
    Group, OLD, Old, PATIENCE, WRONG, add_wrong_image, cluster_with_workers, has_finding,
    is_up_to_date, rollout, stays_so, vms_made_of,
};
use crate::support::set_spec;

/// The step keeps the version, since Cluster API lets no worker of a former one join a control plane that has moved on.
async fn hold_a_refresh(rig: &Rig) -> Result<Old<'_>> {
    let old = Old::of(rig, Group::Workers).await?;
    add_wrong_image(rig, WRONG, OLD).await?;
    let map = json!({"spec": {"templates": [
        {"kubeVersion": OLD, "template": image_for(OLD)},
        {"kubeVersion": OLD, "template": WRONG, "flavor": "gpu"},
    ]}});
    rig.patch("InfrastructureProvider", "dc1", map).await?;
    set_spec(rig, json!({"templateRefresh": "Automatic"})).await?;
    old.stand_until_blocked("WrongKubelet").await?;
    Ok(old)
}

/// Whether the group is that many working nodes of its former image. A second wrong VM is an error.
async fn has_grown_to(rig: &Rig, replicas: usize) -> Result<bool> {
    let made = vms_made_of(rig, WRONG).await?;
    ensure!(made == 1, "{made} VMs were made of the wrong image");
    let vms = rig.vms().await?;
    Ok(Group::Workers.working(rig).await? == replicas
        && vms.len() == 1 + replicas
        && vms.iter().all(|vm| vm.image == image_for(OLD)))
}

#[tokio::test]
async fn a_held_group_grows_on_its_former_template() -> Result<()> {
    let rig = cluster_with_workers(2, rollout(1, "0%")).await?;
    let old = hold_a_refresh(&rig).await?;
    Group::Workers.scale(&rig, 4).await?;
    let grown =
        async || Ok(has_grown_to(&rig, 4).await? && has_finding(&rig, "ImageFailed").await?);
    old.stand_until("four working nodes", grown).await?;
    rig.finish()
}

#[tokio::test]
async fn a_held_group_of_zero_is_not_done_and_comes_back_on_its_former_template() -> Result<()> {
    let rig = cluster_with_workers(2, rollout(1, "0%")).await?;
    hold_a_refresh(&rig).await?;
    let is_not_done = async || {
        ensure!(!is_up_to_date(&rig).await?, "a group of zero passed");
        Ok(())
    };
    Group::Workers.scale(&rig, 0).await?;
    let empty = async || {
        is_not_done().await?;
        Ok(Group::Workers.machines(&rig).await?.is_empty())
    };
    rig.wait_until("the workers to go", PATIENCE, empty).await?;
    stays_so(&rig, is_not_done).await?;

    Group::Workers.scale(&rig, 2).await?;
    let grown = async || has_grown_to(&rig, 2).await;
    rig.wait_until("two working nodes", PATIENCE, grown).await?;
    rig.finish()
}
