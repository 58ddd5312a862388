//! `refit node-controller` and `refit node-config`.

use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use clap::{Args, Subcommand};
use jiff::SignedDuration;
use k8s_openapi::api::core::v1::{Node, Secret};
use kube::{Api, Resource, ResourceExt, api::DynamicObject};
use refit_controllers::{
    reconcilers::node::{self, Limits},
    runtime::objects::Objects,
};
use refit_crds::{
    capi::group_of,
    finding::Finding,
    node::{NodeConfig, NodeConfigItem, handoff, read_item},
    parse::parse_own,
};
use refit_planner::{
    findings::{Code, tidy},
    node::{
        merge::{Labels, Merged, merge},
        rollout::NodeView,
        secrets::Secrets,
    },
};
use serde_json::{Value, json};

use crate::{Global, Outcome, manager, manifests, output};

#[derive(Args)]
pub struct ControllerArgs {
    /// How many nodes may be disrupted at once, counting those that an upgrade is replacing
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u16).range(1..))]
    slots: u16,
    /// How long a node may take to apply a change, or to come back, before that is reported
    #[arg(long, value_name = "SECONDS", default_value_t = 900, value_parser = clap::value_parser!(u32).range(1..))]
    deadline: u32,
    /// How to write logs
    #[arg(long, value_name = "FORMAT", default_value = "text")]
    log_format: manager::LogFormat,
}

pub async fn controller(global: &Global, args: ControllerArgs) -> Result<Outcome> {
    let shutdown = manager::start_service(args.log_format)?;
    let limits = Limits {
        slots: args.slots.into(),
        deadline: SignedDuration::from_secs(args.deadline.into()),
    };
    let namespace = global
        .connection
        .namespace
        .as_deref()
        .unwrap_or(handoff::NAMESPACE);
    tokio::select! {
        ended = node::run(global.connection.config().await?, namespace, limits) => ended?,
        () = shutdown => {}
    }
    Ok(Outcome::Fine)
}

#[derive(Subcommand)]
pub enum ConfigCommand {
    /// Show the merged configuration that a node would get, and which item set each value
    Render(RenderArgs),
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

pub async fn config(
    global: &Global,
    ConfigCommand::Render(args): ConfigCommand,
) -> Result<Outcome> {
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
        (live(global).await?, None)
    } else {
        from_files(&args.files)?
    };
    let merged = merge(&items, &labels, &secrets.clone().unwrap_or_default());
    let unread =
        |finding: Finding| match finding.code == Code::SecretUnusable.name() && secrets.is_none() {
            true => {
                let message = format!("the Secret behind {} was not checked", finding.subject);
                Code::NotChecked.info(
                    finding.subject,
                    message,
                    "See the item's status, or add the Secret to the files.",
                )
            }
            false => finding,
        };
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

/// The items, and the Secrets if the files have any.
fn from_files(paths: &[PathBuf]) -> Result<(Vec<NodeConfigItem>, Option<Secrets>)> {
    let manifests = manifests::read(paths, handoff::NAMESPACE)?;
    let mut items = Vec::<NodeConfigItem>::new();
    // With either its kind or its group misspelt, an item is refused rather than passed over.
    let is_item = |manifest: &&manifests::Manifest| {
        let in_group = group_of(manifest.text("/apiVersion")) == NodeConfigItem::group(&());
        manifest.text("/kind") == "NodeConfigItem" || (in_group && !manifest.is::<NodeConfig>())
    };
    for manifest in manifests.iter().filter(is_item) {
        let item = read_item(&manifest.object).with_context(|| manifest.source.clone())?;
        if items
            .iter()
            .any(|other| other.name_any() == item.name_any())
        {
            bail!(
                "{}: NodeConfigItem {} is defined twice; an item has no namespace",
                manifest.source,
                item.name_any()
            );
        }
        items.push(item);
    }
    ensure!(!items.is_empty(), "the files hold no NodeConfigItem");
    let secrets = manifests.iter().filter(|manifest| manifest.is::<Secret>());
    let secrets = secrets
        .filter(|manifest| manifest.namespace() == handoff::NAMESPACE)
        .map(|manifest| {
            // The parser's own message could quote a value.
            let secret = serde_json::from_value(manifest.object.clone()).ok();
            secret.with_context(|| {
                format!(
                    "{}: Secret {} is malformed",
                    manifest.source,
                    manifest.name()
                )
            })
        });
    let secrets: Vec<Secret> = secrets.collect::<Result<_>>()?;
    Ok((
        items,
        (!secrets.is_empty()).then(|| secrets.into_iter().collect()),
    ))
}

async fn live(global: &Global) -> Result<Vec<NodeConfigItem>> {
    let resource = kube::api::ApiResource::erase::<NodeConfigItem>(&());
    let api = Api::<DynamicObject>::all_with(global.connection.open().await?.client, &resource);
    let items = api
        .list(&Default::default())
        .await
        .context("cannot list the NodeConfigItems")?;
    Ok(items
        .iter()
        .map(|item| parse_own(&json!(item)))
        .collect::<Result<_, _>>()?)
}

fn print_settings(merged: &Merged) -> Result<()> {
    const WIDTH: usize = 80;
    let rows = merged.settings.iter().map(|(setting, source)| {
        let mut value = match &source.value {
            Value::String(text) if !text.is_empty() && !text.contains(char::is_control) => {
                text.clone()
            }
            other => other.to_string(),
        };
        if let Some((end, _)) = value.char_indices().nth(WIDTH) {
            value.replace_range(end.., "...");
        }
        [
            setting.clone(),
            source.item.clone(),
            source.priority.to_string(),
            source.overrides.join(", "),
            value,
        ]
    });
    output::table(["SETTING", "ITEM", "PRIORITY", "OVERRIDES", "VALUE"], rows)
}
