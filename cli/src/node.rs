//! `refit node-controller` and `refit node-config`.

mod diff;
mod items;

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use clap::{Args, Subcommand};
use jiff::SignedDuration;
use k8s_openapi::api::core::v1::Node;
use kube::Api;
use refit_controllers::{
    reconcilers::node::{self, Limits},
    runtime::objects::Objects,
};
use refit_crds::node::{NodeConfig, handoff};
use refit_planner::{
    findings::tidy,
    node::{
        merge::{Labels, Merged, merge},
        rollout::NodeView,
    },
};
use serde_json::json;

use crate::{Global, Outcome, manager, output};

#[derive(Args)]
pub struct ControllerArgs {
    /// How many nodes may be disrupted at once, counting those that an upgrade is replacing
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u16).range(1..))]
    slots: u16,
    /// How many nodes of a pool may be unavailable at once: N for every pool, or POOL=N. Repeatable [default: 1]
    #[arg(long, value_name = "[POOL=]N", value_parser = pool_limit)]
    max_unavailable: Vec<(Option<String>, usize)>,
    /// How long a drain may take before the node goes back into service and the item is Stalled
    #[arg(long, value_name = "SECONDS", default_value_t = 1800, value_parser = clap::value_parser!(u32).range(1..))]
    drain_limit: u32,
    /// How long a node may take to apply a change, or to come back, before that is reported
    #[arg(long, value_name = "SECONDS", default_value_t = 900, value_parser = clap::value_parser!(u32).range(1..))]
    deadline: u32,
    /// How to write logs
    #[arg(long, value_name = "FORMAT", default_value = "text")]
    log_format: manager::LogFormat,
}

fn pool_limit(text: &str) -> Result<(Option<String>, usize)> {
    let (pool, count) = text
        .split_once('=')
        .map_or((None, text), |(pool, count)| (Some(pool), count));
    let count = count
        .parse()
        .ok()
        .filter(|count| *count > 0 && pool != Some(""));
    Ok((
        pool.map(Into::into),
        count.context("write N or POOL=N, where N is 1 or more")?,
    ))
}

pub async fn controller(global: &Global, args: ControllerArgs) -> Result<Outcome> {
    let shutdown = manager::start_service(args.log_format)?;
    let mut limits = Limits {
        slots: args.slots.into(),
        max_unavailable: 1,
        pools: Default::default(),
        deadline: SignedDuration::from_secs(args.deadline.into()),
        drain: SignedDuration::from_secs(args.drain_limit.into()),
    };
    for (pool, limit) in args.max_unavailable {
        match pool {
            Some(pool) => drop(limits.pools.insert(pool, limit)),
            None => limits.max_unavailable = limit,
        }
    }
    let namespace = global
        .connection
        .namespace
        .as_deref()
        .unwrap_or(handoff::NAMESPACE);
    node::run(
        global.connection.config().await?,
        namespace,
        &limits,
        shutdown,
    )
    .await?;
    Ok(Outcome::Fine)
}

#[derive(Subcommand)]
pub enum ConfigCommand {
    /// Show the merged configuration that a node would get, and which item set each value
    Render(RenderArgs),
    /// Show which nodes the items in the files would change, restart, drain or reboot
    Diff(diff::DiffArgs),
}

#[derive(Args)]
pub struct RenderArgs {
    /// Read the items from these files or folders, or - for standard input, instead of from the cluster
    #[arg(short = 'f', long = "filename", value_name = "PATH")]
    files: Vec<PathBuf>,
    /// A label of the node; KEY alone has an empty value. Repeat it, or separate labels with commas
    #[arg(short, long = "label", value_name = "KEY=VALUE", value_delimiter = ',', value_parser = label)]
    labels: Vec<(String, String)>,
    /// Start from the labels of this Node in the cluster
    #[arg(long, value_name = "NAME", value_parser = crate::select::name)]
    node: Option<String>,
}

fn label(text: &str) -> Result<(String, String)> {
    let (key, value) = text.split_once('=').unwrap_or((text, ""));
    let plain = |part: &str| {
        part.chars()
            .all(|c| c.is_ascii_alphanumeric() || "-_./".contains(c))
    };
    ensure!(
        !key.is_empty() && plain(key) && plain(value),
        "write KEY=VALUE, with letters, digits and - _ . /"
    );
    Ok((key.into(), value.into()))
}

pub async fn config(global: &Global, command: ConfigCommand) -> Result<Outcome> {
    match command {
        ConfigCommand::Render(args) => render(global, args).await,
        ConfigCommand::Diff(args) => diff::run(global, args).await,
    }
}

async fn render(global: &Global, args: RenderArgs) -> Result<Outcome> {
    let mut labels = Labels::new();
    if let Some(name) = &args.node {
        let client = global.connection.open().await?.client;
        let node = Api::<Node>::all(client.clone())
            .get(name)
            .await
            .with_context(|| format!("cannot read Node {name}"))?;
        let config = Objects::new(&client, "").get_own::<NodeConfig>(name).await;
        let config = config.with_context(|| format!("cannot read NodeConfig {name}"))?;
        labels = NodeView::trusting(node, config.as_ref()).labels;
    }
    labels.extend(args.labels);
    let (items, secrets) = if args.files.is_empty() {
        let objects = Objects::new(&global.connection.open().await?.client, "");
        (items::stored(&objects).await?, Vec::new())
    } else {
        items::from_files(&args.files)?
    };
    let has_secrets = !secrets.is_empty();
    let merged = merge(&items, &labels, &secrets.into_iter().collect());
    let unread = |finding| items::unless_unread(finding, has_secrets);
    let findings = tidy(merged.all_findings().into_iter().map(unread).collect());
    let names: Vec<_> = merged.items.iter().map(|item| item.name.as_str()).collect();
    match global.output {
        Some(format) => {
            let result = json!({"findings": findings, "items": names, "spec": merged.config, "sources": merged.settings});
            output::data(format, &result)?;
        }
        None if names.is_empty() => output::line(format!(
            "None of the {} items selects such a node.",
            items.len()
        ))?,
        None => {
            output::line(format!("Items, strongest first: {}\n", names.join(", ")))?;
            print_settings(&merged)?;
            output::findings(&findings)?;
        }
    }
    Ok(Outcome::of(&findings))
}

fn print_settings(merged: &Merged) -> Result<()> {
    let rows = merged.settings.iter().map(|(setting, source)| {
        [
            setting.clone(),
            source.item.clone(),
            source.priority.to_string(),
            source.overrides.join(", "),
            items::brief(&source.value),
        ]
    });
    output::table(["SETTING", "ITEM", "PRIORITY", "OVERRIDES", "VALUE"], rows)
}
