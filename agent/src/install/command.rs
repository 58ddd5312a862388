//! `refit-agent install`, with which the hosts driver gives a host its version.

use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::Args;
use refit_crds::{
    source::{Program, Source},
    version::Version,
};

use crate::{
    command::require_root,
    host::{Host, STATE_FOLDER, linux::Linux},
    static_pod::parse_yaml,
};

#[derive(Args)]
pub struct InstallArgs {
    /// The Kubernetes version, such as v1.35.1
    #[arg(long, value_name = "VERSION")]
    kube_version: Version,
    /// A YAML or JSON file with binaries or packages, as in an entry of a provider's spec.sources
    #[arg(long, value_name = "PATH")]
    source: PathBuf,
}

pub async fn run(args: InstallArgs) -> Result<()> {
    let path = std::path::absolute(&args.source)?.display().to_string();
    let content = Linux
        .read(&path)
        .await
        .context(path.clone())?
        .with_context(|| format!("there is no file {path}"))?;
    let source: Source = serde_json::from_value(parse_yaml(&content, &path)?).context(path)?;
    require_root()?;
    let _lock = Linux.lock().await.context(STATE_FOLDER)?;
    Ok(super::install(&Linux, &source, &args.kube_version, &Program::ALL).await?)
}
