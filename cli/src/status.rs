//! `refit status`: what the upgrade controller has reported.

use anyhow::Result;
use clap::Args;
use jiff::Timestamp;
use kube::{ResourceExt, api::ListParams};
use refit_controllers::runtime::objects::{Kind, Objects};
use refit_crds::{
    condition::{self, READY},
    finding::Severity,
    parse::parse_own,
    upgrade::{
        ClusterUpgrade, ControlPlaneNode, NEXT_NODE_READY, NODE_AGENT_READY, NodeCounts, Phase,
        UpgradeStatus,
    },
    version::Minor,
};
use refit_planner::{attendance, findings::elapsed};
use serde_json::{Value, json};

use crate::{
    Global, Outcome, fleet,
    fold::{Fold, FoldArgs},
    output, select,
};

#[derive(Args)]
#[command(mut_arg("all", |all| all.requires("cluster")))]
pub struct StatusArgs {
    /// The cluster [default: a line for each in the namespace]
    #[arg(value_parser = select::name)]
    cluster: Option<String>,
    /// Show the clusters of all namespaces, and the releases
    #[arg(short = 'A', long, conflicts_with = "cluster")]
    all_namespaces: bool,
    #[command(flatten)]
    fold: FoldArgs,
}

pub async fn status(global: &Global, args: StatusArgs) -> Result<Outcome> {
    let objects = global.connection.open().await?;
    if args.all_namespaces {
        return fleet::status(global, &objects.client).await;
    }
    if let Some(cluster) = args.cluster {
        let upgrade = select::existing(&objects, &cluster).await?;
        return print_one(global, &upgrade, args.fold.below(Severity::Warning));
    }
    let upgrades: Vec<ClusterUpgrade> = readable(&objects).await?;
    if let Some(format) = global.output {
        output::data(format, &upgrades.iter().map(as_data).collect::<Vec<_>>())?;
    } else if upgrades.is_empty() {
        output::line(format!(
            "There is no ClusterUpgrade in namespace {}.",
            objects.namespace
        ))?;
    } else {
        let row = |upgrade: &ClusterUpgrade| {
            let status = upgrade.status.clone().unwrap_or_default();
            let (phase, progress) = (
                format!("{:?}", status.phase),
                format!("{}%", status.progress),
            );
            let spec = &upgrade.spec;
            [
                spec.cluster_name.clone(),
                or_dash(&status.current_version),
                spec.version.to_string(),
                phase,
                progress,
                next_node(&status).into(),
                headline(upgrade, &status),
            ]
        };
        output::table(
            [
                "CLUSTER",
                "VERSION",
                "TARGET",
                "PHASE",
                "PROGRESS",
                "NEXT NODE",
                "STATUS",
            ],
            upgrades.iter().map(row),
        )?;
    }
    Ok(Outcome::of(
        upgrades
            .iter()
            .flat_map(|upgrade| &upgrade.status)
            .flat_map(|status| &status.findings),
    ))
}

/// A malformed object is named on standard error, and hides no other.
pub async fn readable<K: Kind>(objects: &Objects) -> Result<Vec<K>> {
    let listed = objects.list_raw::<K>(&ListParams::default()).await?;
    let parsed = listed.iter().map(|object| {
        parse_own(object)
            .inspect_err(|error| eprintln!("warning: {}", output::printable(&error.to_string())))
    });
    Ok(parsed.flatten().collect())
}

pub fn summary(status: &UpgradeStatus) -> &str {
    condition::find(&status.conditions, READY)
        .map_or("the manager has not reported yet", |ready| &ready.message)
}

fn unattended_since(upgrade: &ClusterUpgrade) -> Option<Timestamp> {
    attendance::unattended_since(upgrade, Timestamp::now())
}

/// The summary, unless the manager that wrote it has fallen silent.
pub fn headline(upgrade: &ClusterUpgrade, status: &UpgradeStatus) -> String {
    unattended_since(upgrade).map_or(summary(status).into(), |since| {
        format!(
            "nothing is acting: the manager has been silent since {since:.0}. Check that it runs"
        )
    })
}

pub fn or_dash(value: &Option<impl ToString>) -> String {
    value.as_ref().map_or("-".into(), ToString::to_string)
}

pub fn next_node(status: &UpgradeStatus) -> &str {
    match condition::find(&status.conditions, NEXT_NODE_READY)
        .map(|condition| condition.status.as_str())
    {
        Some("True") => "Joins",
        Some("False") => "Fails",
        _ => "Unknown",
    }
}

fn print_overview(status: &UpgradeStatus) -> Result<()> {
    if status.groups.is_empty() {
        return Ok(());
    }
    let list = |minors: &[Minor]| {
        minors
            .iter()
            .map(Minor::to_string)
            .collect::<Vec<_>>()
            .join(", ")
    };
    let (supported, available) = (
        list(&status.supported_versions),
        list(&status.available_versions),
    );
    let automatic = status
        .automatic_version
        .map_or("none".into(), |minor| minor.to_string());
    output::line(format!(
        "Versions: supported {supported}; available {available}; automatic {automatic}"
    ))?;
    if let Some(release) = &status.release {
        output::line(format!("Release: {}", release.name))?;
    }
    let left = status
        .estimated_seconds
        .map(|seconds| format!(", about {} min to go", seconds.div_ceil(60)));
    let NodeCounts {
        up_to_date_count,
        desired_count,
    } = status.nodes;
    output::line(format!(
        "Nodes: {up_to_date_count} of {desired_count} at the target{}",
        left.unwrap_or_default()
    ))?;
    condition::find(&status.conditions, NODE_AGENT_READY).map_or(Ok(()), |agent| {
        output::line(format!("Node agent: {}", agent.message))
    })
}

fn print_control_plane(nodes: &[ControlPlaneNode]) -> Result<()> {
    if nodes.is_empty() {
        return Ok(());
    }
    let rows = nodes.iter().map(|node| {
        let version = |component| or_dash(&node.components.get(component));
        let cause = node
            .description
            .as_ref()
            .map(|cause| format!(": {cause}"))
            .unwrap_or_default();
        let phase = format!("{:?}{cause}", node.phase);
        [
            node.name.clone(),
            version("kube-apiserver"),
            version("kube-controller-manager"),
            version("kube-scheduler"),
            phase,
        ]
    });
    output::line("")?;
    output::table(
        [
            "CONTROL PLANE",
            "API SERVER",
            "CONTROLLERS",
            "SCHEDULER",
            "PHASE",
        ],
        rows,
    )
}

pub fn as_data(upgrade: &ClusterUpgrade) -> Value {
    let status = upgrade.status.clone().unwrap_or_default();
    let mut data = json!(status);
    data["cluster"] = json!(upgrade.spec.cluster_name);
    data["namespace"] = json!(upgrade.namespace());
    data["version"] = json!(upgrade.spec.version);
    if let Some(since) = unattended_since(upgrade) {
        data["unattendedSince"] = json!(since);
    }
    data["steps"] = json!(status.steps);
    data["findings"] = json!(status.findings);
    data
}

pub fn print_one(global: &Global, upgrade: &ClusterUpgrade, fold: Fold) -> Result<Outcome> {
    let mut status = upgrade.status.clone().unwrap_or_default();
    let outcome = Outcome::of(&status.findings);
    if let Some(format) = global.output {
        return output::data(format, &as_data(upgrade)).map(|()| outcome);
    }
    let (spec, version) = (&upgrade.spec, or_dash(&status.current_version));
    output::line(format!(
        "Cluster {}: {:?}, {}%. Runs {version}, target {}.",
        spec.cluster_name, status.phase, status.progress, spec.version
    ))?;
    output::line(format!("Status: {}", headline(upgrade, &status)))?;
    if status.observed_generation != upgrade.metadata.generation {
        output::line("The manager has not yet acted on the latest change.")?;
    }
    if let Some(wait) = status
        .waiting
        .as_ref()
        .filter(|wait| !summary(&status).contains(&wait.message))
    {
        let spent = wait
            .since
            .as_ref()
            .map(|since| format!(" (for {})", elapsed(since.0, Timestamp::now())))
            .unwrap_or_default();
        output::line(format!("Waiting: {}{spent}", wait.message))?;
    }
    if status.phase == Phase::Blocked || unattended_since(upgrade).is_some() {
        status.estimated_seconds = None;
    }
    print_overview(&status)?;
    if !status.groups.is_empty() {
        let rows = status.groups.iter().map(|group| {
            [
                group.name.clone(),
                group.version.to_string(),
                format!("{}/{}", group.up_to_date, group.replicas),
                or_dash(&group.template),
                or_dash(&group.next_node.map(|verdict| format!("{verdict:?}"))),
            ]
        });
        output::line("")?;
        output::table(
            ["GROUP", "VERSION", "UP TO DATE", "TEMPLATE", "NEXT NODE"],
            rows,
        )?;
    }
    print_control_plane(&status.control_plane)?;
    if !status.new_nodes.is_empty() {
        output::line("")?;
        let rows = status
            .new_nodes
            .iter()
            .map(|node| [node.name.clone(), format!("{:?}", node.state)]);
        output::table(["NEW NODE", "STATE"], rows)?;
    }
    output::steps(&upgrade.cluster_arguments(), &status.steps)?;
    output::checklist(&status.checklist)?;
    fold.print(&status.findings)?;
    Ok(outcome)
}
