//! `refit init`: the provider and the ClusterUpgrade for a cluster as it runs.

use std::path::PathBuf;

use anyhow::{Result, bail};
use clap::Args;
use kube::ResourceExt;
use refit_controllers::observe;
use refit_planner::adoption::Proposal;
use serde_json::{Value, json};

use crate::{
    Global, Outcome,
    offline::{self, Repository},
    output::{self, Format},
    select, unreadable,
};

#[derive(Args)]
pub struct InitArgs {
    /// The cluster [default: the only one]
    #[arg(value_parser = select::name)]
    cluster: Option<String>,
    /// Read the cluster from these files or folders; - is standard input
    #[arg(short = 'f', long = "filename", value_name = "PATH")]
    files: Vec<PathBuf>,
}

pub async fn run(global: &Global, args: InitArgs) -> Result<Outcome> {
    let proposal = if args.files.is_empty() {
        let objects = global.connection.open().await?;
        let cluster = match args.cluster {
            Some(cluster) => cluster,
            None => select::only_cluster(&objects).await?,
        };
        if observe::has_refit(&objects.client).await?
            && let Some(upgrade) = observe::of_cluster(&objects, &cluster).await?.first()
        {
            bail!(
                "cluster {cluster} has the ClusterUpgrade {} already",
                upgrade.name_any()
            );
        }
        observe::propose(&objects, &cluster).await?
    } else {
        let namespace = global.connection.namespace.as_deref();
        let repository = Repository::read(&args.files, namespace)?;
        unreadable::fail_on(&repository.findings)?;
        for unread in &repository.findings {
            eprintln!(
                "warning: {}",
                output::printable(&format!("{}: {}", unread.subject, unread.message))
            );
        }
        offline::propose(
            &repository,
            offline::only_cluster(&repository, namespace, args.cluster.as_deref())?,
        )?
    };
    match proposal {
        Ok(proposal) => print(global, &proposal).map(|()| Outcome::Fine),
        Err(finding) => bail!("{}. {}", finding.message, finding.remedy),
    }
}

/// Only what a person would write.
fn manifest(object: Value) -> Value {
    let metadata =
        json!({"name": object["metadata"]["name"], "namespace": object["metadata"]["namespace"]});
    json!({"apiVersion": object["apiVersion"], "kind": object["kind"], "metadata": metadata, "spec": object["spec"]})
}

fn print(
    global: &Global,
    Proposal {
        provider,
        upgrade,
        notes,
    }: &Proposal,
) -> Result<()> {
    // A provider in another namespace is the platform's to write.
    let is_own = provider.namespace() == upgrade.namespace();
    let provider = is_own.then(|| manifest(json!(provider)));
    let objects: Vec<_> = provider
        .into_iter()
        .chain([manifest(json!(upgrade))])
        .collect();
    for note in notes {
        eprintln!("note: {}", output::printable(note));
    }
    match global.output {
        Some(Format::Json) => output::data(
            Format::Json,
            &json!({"apiVersion": "v1", "kind": "List", "items": objects}),
        ),
        _ => objects
            .iter()
            .try_for_each(|object| output::data(Format::Yaml, object)),
    }
}
