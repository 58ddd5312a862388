//! A group's spec works against the hold, in the middle of its step.

use anyhow::Result;
use refit_tests::rig::text;
use serde_json::{Value, json};

use super::{
    Group, NEW, Old, WRONG, add_wrong_image, cluster_with_workers, hold_workers, rollout,
    upgrade_workers_to,
};

async fn is_harmless(edit: Value) -> Result<()> {
    let rig = cluster_with_workers(2, rollout(1, "50%")).await?;
    let old = hold_workers(&rig).await?;
    Group::Workers.edit(&rig, edit.clone()).await?;
    old.outlast("the edit").await?;

    rig.kill_manager()?;
    Group::Workers.edit(&rig, edit).await?;
    old.outlast("the edit without a manager").await?;

    rig.start_manager()?;
    old.outlast("the manager's return").await?;
    old.stand_until_blocked("WrongKubelet").await?;
    rig.finish()
}

#[tokio::test]
async fn dropping_the_readiness_gates_costs_no_old_node() -> Result<()> {
    is_harmless(json!({"template": {"spec": {"readinessGates": null}}})).await
}

#[tokio::test]
async fn applying_max_unavailable_again_costs_no_old_node() -> Result<()> {
    is_harmless(json!({"rollout": rollout(1, "50%")})).await
}

#[tokio::test]
async fn one_wrong_template_of_a_person_after_another_costs_no_old_node() -> Result<()> {
    let rig = cluster_with_workers(2, rollout(1, "0%")).await?;
    let old = hold_workers(&rig).await?;
    for image in ["first-try", "second-try"] {
        add_wrong_image(&rig, image, NEW).await?;
        // The pause lets Refit judge the last try's Machine before Cluster API removes it.
        Group::Workers.edit(&rig, json!({"paused": true})).await?;
        Group::Workers.point_at(&rig, image).await?;
        old.outlast("the paused edit").await?;
        Group::Workers.edit(&rig, json!({"paused": false})).await?;
        let took_effect = async || {
            let machines = Group::Workers.machines(&rig).await?;
            let runs_it = |machine| text(machine, "/status/nodeInfo/osImage") == image;
            let group = rig.get("MachineDeployment", "prod-a").await?;
            let template = text(&group, "/spec/template/spec/infrastructureRef/name");
            Ok(machines.iter().any(runs_it) || template != image)
        };
        let what = format!("{image} to give a node, or be overruled");
        old.stand_until(&what, took_effect).await?;
        old.outlast(image).await?;
    }
    rig.finish()
}

#[tokio::test]
async fn a_group_that_may_not_surge_loses_one_node_at_most() -> Result<()> {
    let rig = cluster_with_workers(4, rollout(0, "50%")).await?;
    let old = Old {
        may_lose: 1,
        ..Old::of(&rig, Group::Workers).await?
    };
    add_wrong_image(&rig, WRONG, NEW).await?;
    upgrade_workers_to(&rig, WRONG).await?;
    old.stand_until_blocked("WrongKubelet").await?;
    old.outlast("the wrong node").await?;
    rig.finish()
}
