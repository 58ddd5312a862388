//! The commands that change a ClusterUpgrade: upgrade, abort, pause, resume and retry.

use anyhow::Result;
use clap::Args;
use kube::{ResourceExt, api::PostParams};
use refit_controllers::{
    Error,
    observe::of_cluster,
    runtime::{
        objects::{Objects, patching},
        signing,
    },
};
use refit_crds::{
    finding::Severity, parse::parse, provider::ProviderRef, upgrade::ClusterUpgrade,
    version::Target,
};
use refit_planner::upgrade::request;
use serde_json::{Value, json};

use crate::{Global, Outcome, fold::FoldArgs, output, plan::Report, select, watch};

#[derive(Args)]
pub struct ClusterArg {
    /// The cluster
    #[arg(value_parser = select::name)]
    pub cluster: String,
}

#[derive(Args)]
pub struct UpgradeArgs {
    #[command(flatten)]
    target: ClusterArg,
    /// A minor, such as 1.35, or an exact version
    #[arg(long, value_name = "VERSION")]
    to: Target,
    /// The provider, as NAME or NAMESPACE/NAME [default: the ClusterUpgrade's, or the only one]
    #[arg(long, value_parser = select::provider_ref)]
    provider: Option<ProviderRef>,
    /// Show the plan and change nothing
    #[arg(long, conflicts_with_all = ["watch", "force"])]
    dry_run: bool,
    /// Store the version even if its plan is blocked. The upgrade then starts as soon as the blocker goes
    #[arg(long)]
    force: bool,
    /// Show progress until the upgrade is done or blocked
    #[arg(short, long)]
    watch: bool,
    #[command(flatten)]
    fold: FoldArgs,
}

pub async fn upgrade(global: &Global, args: UpgradeArgs) -> Result<Outcome> {
    let objects = global.connection.open().await?;
    let fold = args.fold.below(Severity::Warning);
    let intended =
        select::intended(&objects, &args.target.cluster, Some(args.to), args.provider).await?;
    let report = Report::live(&objects, &intended).await?;
    if args.dry_run {
        return report.print(global, fold);
    }
    let present = of_cluster(&objects, &args.target.cluster)
        .await?
        .into_iter()
        .next();
    let is_stated = present.as_ref().is_some_and(|it| it.spec == intended.spec);
    if report.outcome() == Outcome::Blocked && !args.force && !is_stated {
        let outcome = report.print(global, fold)?;
        eprintln!(
            "\nNothing was stored. With --force, the upgrade starts as soon as nothing blocks it."
        );
        return Ok(outcome);
    }
    let stored = if intended.uid().is_some() {
        let (spec, reference) = (&intended.spec, &intended.spec.provider_ref);
        let provider = json!({"name": reference.name, "namespace": reference.namespace});
        let spec = json!({"version": spec.version, "providerRef": provider, "rollback": spec.rollback, "givenUp": null});
        change(&objects, &intended, spec).await?
    } else {
        let created = signing::create(&objects, &PostParams::default(), json!(intended)).await?;
        parse(&json!(created))?
    };
    if args.watch {
        return watch::run(global, &objects, &stored, fold).await;
    }
    if global.output.is_none() {
        let suspended = if stored.spec.suspend {
            format!(
                ", and is suspended until `refit resume {}`",
                stored.cluster_arguments()
            )
        } else {
            String::new()
        };
        output::line(format!(
            "ClusterUpgrade {} now states {}{suspended}.",
            stored.name_any(),
            stored.spec.version
        ))?;
    }
    report.print(global, fold)
}

pub async fn change(
    objects: &Objects,
    upgrade: &ClusterUpgrade,
    spec: Value,
) -> Result<ClusterUpgrade> {
    write(objects, upgrade, &json!({"spec": spec})).await
}

/// Sends a merge patch, signed with the user's name.
pub async fn write(
    objects: &Objects,
    upgrade: &ClusterUpgrade,
    patch: &Value,
) -> Result<ClusterUpgrade> {
    let stored = signing::patch(objects, &upgrade.name_any(), &patching(), patch).await;
    Ok(refit_crds::parse::parse_own(&json!(
        stored.map_err(Error::from)?
    ))?)
}

pub fn confirm(global: &Global, upgrade: &ClusterUpgrade, text: String) -> Result<Outcome> {
    match global.output {
        Some(format) => output::data(format, upgrade)?,
        None => output::line(text)?,
    }
    Ok(Outcome::Fine)
}

pub async fn suspend(
    global: &Global,
    ClusterArg { cluster }: ClusterArg,
    suspend: bool,
) -> Result<Outcome> {
    let objects = global.connection.open().await?;
    let stored = change(
        &objects,
        &select::existing(&objects, &cluster).await?,
        json!({"suspend": suspend}),
    )
    .await?;
    let text = match suspend {
        true => format!("Paused {cluster}: no step starts, and no further old node is released."),
        false => format!("Resumed {cluster}."),
    };
    confirm(global, &stored, text)
}

pub async fn retry(global: &Global, ClusterArg { cluster }: ClusterArg) -> Result<Outcome> {
    let objects = global.connection.open().await?;
    let upgrade = select::existing(&objects, &cluster).await?;
    let stored = change(&objects, &upgrade, request::retry(&upgrade)).await?;
    confirm(
        global,
        &stored,
        format!("{cluster} tries again what has failed, with new deadlines."),
    )
}
