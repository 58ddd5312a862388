//! `refit image`: makes NodeImages and follows them, shows who needs each template, and prunes.

mod make;
mod stock;

use anyhow::{Context, Result, bail};
use clap::Subcommand;
use kube::ResourceExt;
use refit_controllers::runtime::objects::Objects;
use refit_crds::provider::InfrastructureProvider;

use crate::{Global, Outcome, status::readable};

#[derive(Subcommand)]
pub enum Command {
    /// Make a template of an OVA, qcow2 or raw image
    Import(make::ImportArgs),
    /// Make a template by installing Kubernetes on a base image
    Build(make::BuildArgs),
    /// Show each template's size and age, and what needs it
    List(stock::ListArgs),
    /// Delete the templates that Refit made and nothing needs
    Prune(stock::PruneArgs),
}

pub async fn run(global: &Global, command: Command) -> Result<Outcome> {
    let objects = global.connection.open().await?;
    match command {
        Command::Import(args) => make::import(global, &objects, args).await?,
        Command::Build(args) => make::build(global, &objects, args).await?,
        Command::List(args) => stock::list(global, &objects, args).await?,
        Command::Prune(args) => stock::prune(global, &objects, args).await?,
    }
    Ok(Outcome::Fine)
}

/// The one of that name, or all in the namespace.
async fn providers(objects: &Objects, name: Option<&str>) -> Result<Vec<InfrastructureProvider>> {
    let namespace = &objects.namespace;
    let providers = match name {
        Some(name) => {
            let missing =
                || format!("there is no InfrastructureProvider {name} in namespace {namespace}");
            vec![objects.get_own(name).await?.with_context(missing)?]
        }
        None => readable(objects).await?,
    };
    anyhow::ensure!(
        !providers.is_empty(),
        "there is no InfrastructureProvider in namespace {namespace}"
    );
    Ok(providers)
}

async fn only_provider(objects: &Objects, name: Option<&str>) -> Result<InfrastructureProvider> {
    let mut all = providers(objects, name).await?;
    if all.len() > 1 {
        let names: Vec<_> = all.iter().map(ResourceExt::name_any).collect();
        bail!("choose one of {} with --provider", names.join(", "));
    }
    Ok(all.remove(0))
}
