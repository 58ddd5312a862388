//! Pods that a real scheduler moves.

use anyhow::{Result, ensure};
use refit_tests::rig::{Shape, text};

use super::{NEW, PATIENCE, cluster_at_rest, has_settled};
use crate::support::aim;

#[tokio::test]
async fn a_workload_keeps_its_budget_through_an_upgrade_and_ends_on_the_new_nodes() -> Result<()> {
    // One of two nodes has at least two pods, so a drain that ignored the budget would break it.
    let (shape, replicas, budget) = (Shape::sized(1, &[("a", 2)]), 4, 3);
    let rig = cluster_at_rest(&shape).await?;
    rig.start_scheduler(&shape)?;
    rig.workload().add_deployment("web", replicas).await?;
    rig.workload().set_budget("web", budget).await?;
    let serving = async || {
        anyhow::Ok(u32::try_from(
            rig.serving_nodes(&shape, "web").await?.len(),
        )?)
    };
    let is_whole = async || anyhow::Ok(serving().await? == replicas);
    rig.wait_until("the pods", PATIENCE, &is_whole).await?;

    aim(&rig, "1.34").await?;
    let upgraded = async || {
        let count = serving().await?;
        ensure!(count >= budget, "only {count} pods serve");
        Ok(has_settled(&rig, NEW, 3).await? && is_whole().await?)
    };
    rig.wait_until("the upgrade", PATIENCE, upgraded).await?;
    for node in rig.serving_nodes(&shape, "web").await? {
        let node = rig.workload().get("Node", &node).await?;
        assert_eq!(text(&node, "/status/nodeInfo/kubeletVersion"), NEW);
    }
    rig.finish()
}
