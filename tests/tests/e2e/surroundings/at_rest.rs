//! No upgrade runs, and someone else starts a rollout or a deletion.

use anyhow::{Result, ensure};
use refit_tests::rig::{Kubelet, Rig, Shape};
use serde_json::json;

use super::{
    Group, OLD, Old, PATIENCE, WRONG, add_wrong_image, cluster_at_rest, settles, vms_made_of,
};
use crate::support::aim;

const GOOD: &str = "rebuilt";

/// Points the group at a good image, and waits until only new working Machines are left.
async fn mend(old: &Old<'_>, group: Group, version: &str) -> Result<()> {
    let (rig, replicas) = (old.rig, old.names.len());
    rig.add_image(GOOD, Some(version), Kubelet::version(version))
        .await?;
    group.point_at(rig, GOOD).await?;
    let replaced = async || {
        let working = group.working(rig).await?;
        let standing = group.standing(rig).await?;
        ensure!(working >= replicas, "only {working} nodes work");
        Ok(standing.len() == replicas && standing.is_disjoint(&old.names))
    };
    rig.wait_until("the good rollout", PATIENCE, replaced)
        .await?;
    assert_eq!(vms_made_of(rig, GOOD).await?, replicas);
    Ok(())
}

async fn is_held(old: &Old<'_>) -> Result<()> {
    old.stand_until_blocked("WrongKubelet").await?;
    old.outlast("the wrong node").await
}

async fn wrong_template_is_held(group: Group, stop_manager: bool) -> Result<()> {
    let (shape, nodes) = match group {
        Group::ControlPlane => (Shape::sized(1, &[]), 1),
        Group::Workers => (Shape::sized(1, &[("a", 2)]), 3),
    };
    let rig = cluster_at_rest(&shape).await?;
    let old = Old::of(&rig, group).await?;
    add_wrong_image(&rig, WRONG, OLD).await?;
    if stop_manager {
        rig.kill_manager()?;
    }
    group.point_at(&rig, WRONG).await?;
    if stop_manager {
        let surged = async || Ok(group.standing(&rig).await? != old.names);
        old.stand_until("a new Machine", surged).await?;
        old.outlast("the new Machine").await?;
        rig.start_manager()?;
    }
    is_held(&old).await?;
    assert_eq!(vms_made_of(&rig, WRONG).await?, 1);

    mend(&old, group, OLD).await?;
    settles(&rig, OLD, nodes).await?;
    rig.finish()
}

#[tokio::test]
async fn workers_that_are_pointed_at_a_wrong_image_keep_their_nodes() -> Result<()> {
    wrong_template_is_held(Group::Workers, false).await
}

#[tokio::test]
async fn workers_keep_their_nodes_though_the_manager_missed_the_edit() -> Result<()> {
    wrong_template_is_held(Group::Workers, true).await
}

#[tokio::test]
async fn a_control_plane_that_is_pointed_at_a_wrong_image_keeps_its_node() -> Result<()> {
    wrong_template_is_held(Group::ControlPlane, false).await
}

#[tokio::test]
async fn a_control_plane_keeps_its_node_though_the_manager_missed_the_edit() -> Result<()> {
    wrong_template_is_held(Group::ControlPlane, true).await
}

/// Cluster API itself makes no worker that is ahead of the control plane, so this is the group to raise.
#[tokio::test]
async fn a_version_that_is_raised_without_its_image_costs_no_old_node() -> Result<()> {
    let (rig, patch) = (cluster_at_rest(&Shape::sized(1, &[])).await?, "v1.33.5");
    aim(&rig, "1.33").await?;
    let group = Group::ControlPlane;
    let old = Old::of(&rig, group).await?;
    group.edit(&rig, json!({"version": patch})).await?;
    is_held(&old).await?;
    assert_eq!(rig.vms_seen().await?.len(), 2);

    mend(&old, group, patch).await?;
    let map = json!({"spec": {"templates": [{"kubeVersion": patch, "template": GOOD}]}});
    rig.patch("InfrastructureProvider", "dc1", map).await?;
    settles(&rig, patch, 1).await?;
    rig.finish()
}

/// Without the manager no VM goes, so a deletion gets no further than its timestamp.
async fn shrinks_to(rig: &Rig, group: Group, standing: usize) -> Result<()> {
    let shrunk = async || Ok(group.standing(rig).await?.len() == standing);
    let what = format!("{} to have {standing} Machines that stand", group.name());
    rig.wait_until(&what, PATIENCE, shrunk).await
}

async fn is_deleted_by_a_new_manager(rig: Rig) -> Result<()> {
    rig.start_manager()?;
    let gone = async || Ok(rig.find("Cluster", "prod").await?.is_none());
    rig.wait_until("the Cluster to go", PATIENCE, gone).await?;
    assert_eq!(rig.vms().await?.len(), 0);
    rig.finish()
}

#[tokio::test]
async fn a_stopped_manager_blocks_no_scale_down_and_no_deletion_of_workers() -> Result<()> {
    let rig = cluster_at_rest(&Shape::sized(3, &[("a", 2)])).await?;
    rig.kill_manager()?;
    Group::Workers.scale(&rig, 1).await?;
    shrinks_to(&rig, Group::Workers, 1).await?;
    Group::ControlPlane.scale(&rig, 1).await?;
    shrinks_to(&rig, Group::ControlPlane, 2).await?;
    rig.delete("Cluster", "prod").await?;
    shrinks_to(&rig, Group::Workers, 0).await?;
    is_deleted_by_a_new_manager(rig).await
}

/// Cluster API turns to the control plane only when no worker is left.
#[tokio::test]
async fn a_stopped_manager_blocks_no_deletion_of_a_control_plane() -> Result<()> {
    let rig = cluster_at_rest(&Shape::sized(1, &[])).await?;
    rig.kill_manager()?;
    rig.delete("Cluster", "prod").await?;
    shrinks_to(&rig, Group::ControlPlane, 0).await?;
    is_deleted_by_a_new_manager(rig).await
}
