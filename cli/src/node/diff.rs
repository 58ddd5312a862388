//! `refit node-config diff`: what applying items would do to a cluster's nodes. It writes nothing.

use std::{collections::BTreeMap, path::PathBuf};

use anyhow::{Context, Result};
use clap::Args;
use k8s_openapi::api::core::v1::{Node, Secret};
use kube::{Api, Client, ResourceExt};
use refit_controllers::runtime::objects::Objects;
use refit_crds::node::{NodeConfig, handoff};
use refit_planner::node::{
    forecast::{Forecast, Items, NodeChange, SettingChange, preview},
    rollout::NodeView,
    secrets::Secrets,
};

use super::items;
use crate::{Global, Outcome, output};

#[derive(Args)]
pub struct DiffArgs {
    /// The items, and any Secrets that they name: files, folders, or - for standard input
    #[arg(short = 'f', long = "filename", value_name = "PATH", required = true)]
    files: Vec<PathBuf>,
}

pub async fn run(global: &Global, args: DiffArgs) -> Result<Outcome> {
    let (new_items, new_secrets) = items::from_files(&args.files)?;
    let client = global.connection.open().await?.client;
    let objects = Objects::new(&client, "");
    let (old_items, nodes, old_secrets) =
        futures::try_join!(items::stored(&objects), nodes(&objects), secrets(&client))?;
    let has_secrets = old_secrets.is_some();
    let old_secrets: Secrets = old_secrets.into_iter().flatten().collect();
    let stored = Items {
        items: &old_items,
        secrets: &old_secrets,
    };
    let edited = Items {
        items: &new_items,
        secrets: &old_secrets.after_applying(new_secrets),
    };
    let mut preview = preview(&nodes, stored, edited);
    let findings = preview.findings.drain(..);
    preview.findings = findings
        .map(|it| items::unless_unread(it, has_secrets))
        .collect();
    match global.output {
        Some(format) => output::data(format, &preview)?,
        None => {
            print(&preview.nodes, nodes.len())?;
            output::findings(&preview.findings)?;
        }
    }
    Ok(Outcome::of(&preview.findings))
}

/// With the labels that items select by.
async fn nodes(objects: &Objects) -> Result<BTreeMap<String, NodeView>> {
    let configs: Vec<NodeConfig> = items::stored(objects).await?;
    let configs: BTreeMap<_, _> = configs.iter().map(|it| (it.name_any(), it)).collect();
    let nodes = Api::<Node>::all(objects.client.clone());
    let nodes = nodes
        .list(&Default::default())
        .await
        .context("cannot list the Nodes")?;
    let view = |node: Node| {
        let name = node.name_any();
        let config = configs.get(&name).copied();
        (name, NodeView::trusting(node, config))
    };
    Ok(nodes.into_iter().map(view).collect())
}

/// None if the user may not read them.
async fn secrets(client: &Client) -> Result<Option<Vec<Secret>>> {
    let api = Api::<Secret>::namespaced(client.clone(), handoff::NAMESPACE);
    match api.list(&Default::default()).await {
        Err(kube::Error::Api(status)) if status.code == 403 => Ok(None),
        listed => Ok(Some(listed.context("cannot list the Secrets")?.items)),
    }
}

fn print(changes: &[NodeChange], total: usize) -> Result<()> {
    if changes.is_empty() {
        return output::line(format!("The items select none of the {total} nodes."));
    }
    let changed: Vec<_> = changes
        .iter()
        .filter(|it| !it.settings.is_empty())
        .collect();
    output::line(format!("{} of {total} nodes would change.", changed.len()))?;
    // Most nodes get the same changes as many others.
    let mut groups: Vec<Vec<&NodeChange>> = Vec::new();
    for change in changed {
        match groups
            .iter_mut()
            .find(|group| group[0].settings == change.settings)
        {
            Some(group) => group.push(change),
            None => groups.push(vec![change]),
        }
    }
    for group in groups {
        output::line("")?;
        output::table(
            ["NODE", "DISRUPTION", "RESTARTS"],
            group.iter().copied().map(node_row),
        )?;
        output::line("")?;
        output::table(
            ["SETTING", "NOW", "THEN"],
            group[0].settings.iter().map(setting_row),
        )?;
    }
    Ok(())
}

fn node_row(change: &NodeChange) -> [String; 3] {
    let mut disruption = String::from(match change.forecast {
        Forecast::Unchanged | Forecast::NoReboot => "none",
        Forecast::Restart => "control plane restart",
        Forecast::Drain => "drain",
        Forecast::MayReboot => "drain or reboot, if the host needs it",
        Forecast::Reboot => "drain and reboot",
    });
    if change.protected && change.forecast >= Forecast::Drain {
        disruption += " (protected: waits for approval)";
    }
    let restarts = Vec::from_iter(change.restarts.iter().copied()).join(", ");
    [change.node.clone(), disruption, restarts]
}

fn setting_row(change: &SettingChange) -> [String; 3] {
    let shown = |value: &Option<_>, unset: &str| value.as_ref().map_or(unset.into(), items::brief);
    [
        change.setting.clone(),
        shown(&change.before, "(not set)"),
        shown(&change.after, "(not set; the host keeps it)"),
    ]
}
