//! `refit history` and `refit rollback`.

use anyhow::{Context, Error, Result};
use clap::Args;
use refit_controllers::{observe::history, runtime::objects::Objects};
use refit_crds::{
    capi::Cluster,
    history::{History, PastStep},
    version::Target,
};
use refit_planner::{findings::elapsed, upgrade::request};
use serde_json::json;

use crate::{
    Global, Outcome,
    control::{ClusterArg, change},
    output,
    plan::Report,
    select, watch,
};

async fn read(objects: &Objects, name: &str) -> Result<History> {
    let cluster = objects.get::<Cluster>(name).await?;
    let cluster = cluster.with_context(|| {
        format!(
            "there is no Cluster {name} in namespace {}",
            objects.namespace
        )
    })?;
    Ok(history(objects, &cluster).await?)
}

pub async fn show(global: &Global, ClusterArg { cluster }: ClusterArg) -> Result<Outcome> {
    let History { highest, steps } = read(&global.connection.open().await?, &cluster).await?;
    if let Some(format) = global.output {
        output::data(
            format,
            &json!({"cluster": cluster, "highest": highest, "steps": steps}),
        )?;
    } else if steps.is_empty() {
        output::line(format!("No step has ended on {cluster} yet."))?;
    } else {
        let row = |PastStep {
                       group,
                       from,
                       to,
                       template,
                       started,
                       ended,
                       outcome,
                       cause,
                       ..
                   }: PastStep| {
            let outcome = format!(
                "{outcome:?}{}",
                cause.map(|cause| format!(": {cause}")).unwrap_or_default()
            );
            [
                started.0.to_string(),
                group,
                from.to_string(),
                to.to_string(),
                template,
                elapsed(started.0, ended.0),
                outcome,
            ]
        };
        output::table(
            [
                "STARTED", "GROUP", "FROM", "TO", "TEMPLATE", "TOOK", "OUTCOME",
            ],
            steps.into_iter().map(row),
        )?;
        highest.map_or(Ok(()), |highest| {
            output::line(format!("\nThe highest minor ever run is {highest}."))
        })?;
    }
    Ok(Outcome::Fine)
}

#[derive(Args)]
pub struct RollbackArgs {
    #[command(flatten)]
    target: ClusterArg,
    /// A minor or an exact version [default: what the control plane ran before its present minor]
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
}

/// Unlike `refit upgrade`, it writes nothing if the plan is blocked: a request left in the spec could start
/// much later, when the blocker goes.
pub async fn rollback(global: &Global, args: RollbackArgs) -> Result<Outcome> {
    let (objects, cluster) = (global.connection.open().await?, &args.target.cluster);
    let mut upgrade = select::existing(&objects, cluster).await?;
    let history = read(&objects, cluster).await?;
    request::roll_back(&mut upgrade, history, args.to, args.skip_kubeadm_skew_check)
        .map_err(Error::msg)?;

    let report = Report::live(&objects, &upgrade).await?;
    if args.dry_run || report.outcome() == Outcome::Blocked {
        return report.print(global);
    }
    let spec = json!({"version": upgrade.spec.version, "rollback": upgrade.spec.rollback});
    let stored = change(&objects, &upgrade, spec).await?;
    if args.watch {
        watch::run(global, &objects, &stored).await
    } else {
        report.print(global)
    }
}
