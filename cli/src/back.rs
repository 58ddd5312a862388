//! `refit abort` and `refit rollback`.

use anyhow::{Error, Result};
use clap::Args;
use refit_controllers::runtime::objects::Objects;
use refit_crds::{
    finding::Severity,
    upgrade::{ClusterUpgrade, Phase},
    version::Target,
};
use refit_planner::upgrade::request;
use serde_json::json;

use crate::{
    Global, Outcome,
    control::{ClusterArg, change, confirm},
    fold::FoldArgs,
    history, output,
    plan::Report,
    select, watch,
};

#[derive(Args)]
pub struct AbortArgs {
    #[command(flatten)]
    target: ClusterArg,
    /// Show what would be left to do, and change nothing
    #[arg(long, conflicts_with = "watch")]
    dry_run: bool,
    /// Show progress until the running step has been taken back or has ended
    #[arg(short, long)]
    watch: bool,
    #[command(flatten)]
    fold: FoldArgs,
}

async fn store(
    objects: &Objects,
    before: &ClusterUpgrade,
    after: &ClusterUpgrade,
) -> Result<ClusterUpgrade> {
    change(
        objects,
        before,
        request::difference(&json!(before.spec), &json!(after.spec)),
    )
    .await
}

pub async fn abort(global: &Global, args: AbortArgs) -> Result<Outcome> {
    let (objects, cluster) = (global.connection.open().await?, &args.target.cluster);
    let fold = args.fold.below(Severity::Warning);
    let present = select::existing(&objects, cluster).await?;
    let is_at_rest = present.status.as_ref().is_some_and(|status| {
        status.phase == Phase::UpToDate && status.observed_generation == present.metadata.generation
    });
    if is_at_rest {
        return confirm(
            global,
            &present,
            format!("{cluster} has no upgrade to abort."),
        );
    }
    let mut intended = present.clone();
    request::abort(&mut intended);
    if args.dry_run {
        return Report::live(&objects, &intended).await?.print(global, fold);
    }
    let stored = store(&objects, &present, &intended).await?;
    if args.watch {
        return watch::run(global, &objects, &stored, fold).await;
    }
    if global.output.is_none() {
        let when = if stored.spec.suspend {
            format!(", after `refit resume {}`", stored.cluster_arguments())
        } else {
            String::new()
        };
        output::line(format!(
            "Gave up {}. A running step is taken back if no new node is proven, and otherwise ends{when}.",
            stored.spec.version
        ))?;
    }
    Report::live(&objects, &stored).await?.print(global, fold)
}

#[derive(Args)]
pub struct RollbackArgs {
    #[command(flatten)]
    target: ClusterArg,
    /// A minor or an exact version [default: what the cluster ran before its last minor, patch or image]
    #[arg(long, value_name = "VERSION")]
    to: Option<Target>,
    /// Consent to workers joining with a kubeadm older than the control plane, until they have gone back
    #[arg(long)]
    skip_kubeadm_skew_check: bool,
    /// Show the plan and change nothing
    #[arg(long, conflicts_with = "watch")]
    dry_run: bool,
    /// Show progress until the rollback is done or blocked
    #[arg(short, long)]
    watch: bool,
    #[command(flatten)]
    fold: FoldArgs,
}

/// It writes nothing if the plan is blocked: a request left in the spec could start much later, when the blocker goes.
pub async fn rollback(global: &Global, args: RollbackArgs) -> Result<Outcome> {
    let (objects, cluster) = (global.connection.open().await?, &args.target.cluster);
    let fold = args.fold.below(Severity::Warning);
    let present = select::existing(&objects, cluster).await?;
    let history = history::read(&objects, cluster).await?;
    let mut intended = present.clone();
    request::roll_back(
        &mut intended,
        history,
        args.to,
        args.skip_kubeadm_skew_check,
    )
    .map_err(Error::msg)?;

    let report = Report::live(&objects, &intended).await?;
    if args.dry_run || report.outcome() == Outcome::Blocked {
        return report.print(global, fold);
    }
    let stored = store(&objects, &present, &intended).await?;
    if args.watch {
        watch::run(global, &objects, &stored, fold).await
    } else {
        report.print(global, fold)
    }
}
