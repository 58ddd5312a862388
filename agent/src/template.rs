//! Making a VM a template, and checking one. What counts as a fault is decided in [`refit_planner::template`].

mod access;
pub(crate) mod command;
mod datasource;
mod facts;
mod image;
mod prepare;
mod seal;
mod system;

use std::collections::BTreeMap;

use jiff::Timestamp;
use refit_crds::{finding::Finding, source::Program, version::Version};
use serde::{Deserialize, Serialize};

use crate::{
    host::Host,
    install,
    problem::{At, Result, check as succeeded},
};

pub use facts::Subject;
pub use prepare::{Recipe, checksums, prepare};

pub const RECORD: &str = "/etc/refit/template.json";
const AGENT: &str = "/usr/local/bin/refit-agent";
const CONTAINERD_FILE: &str = "/etc/containerd/config.toml";

/// What a template holds.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Record {
    kube_version: Version,
    sha256: BTreeMap<Program, String>,
    containerd: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    image_repository: Option<String>,
    /// Those that kubeadm lists.
    images: Vec<String>,
    system: String,
    agent: String,
    prepared_at: Timestamp,
}

/// Each fault of a would-be template. It changes nothing, and runs no program of an image.
pub async fn check(subject: Subject<'_>, version: &Version) -> Result<Vec<Finding>> {
    Ok(refit_planner::template::check(
        &facts::gather(subject, version).await?,
        version,
    ))
}

async fn needed_images(
    host: &dyn Host,
    version: &Version,
    repository: Option<&str>,
) -> Result<Vec<String>> {
    let command = kubeadm_images(host, "list", version, repository).await?;
    let output = host
        .query(&command.iter().map(String::as_str).collect::<Vec<_>>())
        .await
        .at("kubeadm")?;
    Ok(succeeded(output, "list kubeadm's images")?
        .split_whitespace()
        .map(Into::into)
        .collect())
}

async fn kubeadm_images(
    host: &dyn Host,
    verb: &str,
    version: &Version,
    repository: Option<&str>,
) -> Result<Vec<String>> {
    let mut command = vec![
        install::place(host, "kubeadm").await?,
        "config".into(),
        "images".into(),
        verb.into(),
    ];
    command.push(format!("--kubernetes-version={version}"));
    command.extend(repository.map(|repository| format!("--image-repository={repository}")));
    Ok(command)
}
