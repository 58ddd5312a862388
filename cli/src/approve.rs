//! `refit approve`: writes into the spec what the status says is waiting.

use anyhow::{Error, Result};
use clap::Args;
use refit_controllers::runtime::objects::Objects;
use refit_crds::{node::handoff::APPROVE_CHANGES, upgrade::ClusterUpgrade};
use refit_planner::upgrade::request::{self, Approval};
use serde_json::json;

use crate::{
    Global, Outcome,
    control::{change, confirm, write},
    fleet, select,
};

#[derive(Args)]
pub struct ApproveArgs {
    /// The cluster
    #[arg(value_parser = select::name, required_unless_present = "release")]
    cluster: Option<String>,
    /// Approve this PlatformRelease instead
    #[arg(long, value_name = "NAME", value_parser = select::name, conflicts_with_all = ["cluster", "groups", "node_changes"])]
    release: Option<String>,
    /// Approve this group's steps or its new template; repeatable [default: the plan, and every patch or image that is available]
    #[arg(long = "group", value_name = "NAME")]
    groups: Vec<String>,
    /// Approve instead the restarts, drains and reboots that NodeConfigItems wait with
    #[arg(long, conflicts_with = "groups")]
    node_changes: bool,
}

async fn approve_node_changes(
    global: &Global,
    objects: &Objects,
    upgrade: &ClusterUpgrade,
) -> Result<Outcome> {
    let ids = upgrade
        .status
        .clone()
        .unwrap_or_default()
        .node_changes_to_approve;
    if ids.is_empty() {
        let text = format!(
            "No node of {} waits for approval.",
            upgrade.spec.cluster_name
        );
        return confirm(global, upgrade, text);
    }
    let patch = json!({"metadata": {"annotations": {APPROVE_CHANGES: ids.join(",")}}});
    confirm(
        global,
        &write(objects, upgrade, &patch).await?,
        format!("Approved: {}.", ids.join(", ")),
    )
}

pub async fn run(
    global: &Global,
    ApproveArgs {
        cluster,
        release,
        groups,
        node_changes,
    }: ApproveArgs,
) -> Result<Outcome> {
    let (objects, cluster) = (
        global.connection.open().await?,
        &cluster.unwrap_or_default(),
    );
    if let Some(release) = release {
        return fleet::approve(global, &objects.client, &release).await;
    }
    let upgrade = select::existing(&objects, cluster).await?;
    if node_changes {
        return approve_node_changes(global, &objects, &upgrade).await;
    }
    let Approval { patch, effects } = request::approve(&upgrade, &groups).map_err(Error::msg)?;
    if effects.is_empty() {
        let own = upgrade
            .status
            .as_ref()
            .and_then(|status| status.unapproved.as_ref()?.groups.first());
        let asking =
            own.map(|step| format!(" {} needs its own approval: add --group {0}.", step.group));
        return confirm(
            global,
            &upgrade,
            format!(
                "Nothing to approve in {cluster}.{}",
                asking.unwrap_or_default()
            ),
        );
    }
    let lines: Vec<_> = effects
        .iter()
        .map(|effect| format!("Approved: {effect}."))
        .collect();
    confirm(
        global,
        &change(&objects, &upgrade, patch).await?,
        lines.join("\n"),
    )
}
