//! `prepare-template` and `check-template`.

use std::{path::PathBuf, process::ExitCode};

use anyhow::{Context, Result};
use clap::{Args, ValueEnum};
use refit_crds::{finding::Finding, source::Packages, version::Version};
use serde_json::json;

use super::{Recipe, Subject};
use crate::{
    command::{print, require_root},
    host::linux::Linux,
};

#[derive(Args)]
pub struct PrepareArgs {
    /// The exact version, such as v1.35.1
    #[arg(long, value_name = "VERSION")]
    kube_version: Version,
    /// Take packages from this copy of the minor's repositories: the folder that holds deb/ and rpm/
    #[arg(long, value_name = "URL")]
    mirror: Option<String>,
    /// The repository's ASCII-armoured public key [default: the one that it serves]
    #[arg(long, value_name = "FILE")]
    key: Option<PathBuf>,
    /// Instead of packages, take kubeadm, kubelet and kubectl from this folder or URL, each with its NAME.sha256
    #[arg(long, value_name = "DIR|URL", conflicts_with_all = ["mirror", "key"])]
    binaries: Option<String>,
    /// Instead, take the source from this YAML or JSON file, written as in a provider's spec.sources
    #[arg(long, value_name = "FILE", conflicts_with_all = ["mirror", "key", "binaries"])]
    source: Option<PathBuf>,
    /// First install the deb or rpm files in this folder
    #[arg(long, value_name = "DIR")]
    packages: Option<String>,
    /// Import the .tar archives in this folder, and pull no image
    #[arg(long, value_name = "DIR")]
    images: Option<String>,
    /// The cluster's imageRepository [default: kubeadm's]
    #[arg(long, value_name = "NAME")]
    image_repository: Option<String>,
    /// Start the agent at boot, for clusters that do not run it as a DaemonSet
    #[arg(long)]
    agent_service: bool,
}

#[derive(Args)]
pub struct CheckArgs {
    /// The exact version, such as v1.35.1
    #[arg(long, value_name = "VERSION")]
    kube_version: Version,
    /// Check the image that is mounted here, instead of this host
    #[arg(long, value_name = "DIR")]
    root: Option<PathBuf>,
    /// Print JSON or YAML instead of text
    #[arg(short, long, value_name = "FORMAT")]
    output: Option<Format>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    Json,
    Yaml,
}

/// Scripts do not run in this process's working directory.
pub fn absolute(path: impl AsRef<std::path::Path>) -> Result<String> {
    let path = path.as_ref();
    let whole = path
        .canonicalize()
        .with_context(|| format!("cannot find {}", path.display()))?;
    Ok(whole
        .to_str()
        .with_context(|| format!("{} is not UTF-8", path.display()))?
        .into())
}

pub async fn prepare(args: PrepareArgs) -> Result<ExitCode> {
    require_root()?;
    let read = |path: PathBuf| {
        std::fs::read_to_string(&path).with_context(|| format!("cannot read {}", path.display()))
    };
    let source = match (args.source, args.binaries) {
        (Some(path), _) => {
            serde_saphyr::from_str(&read(path)?).context("cannot read the source")?
        }
        (_, Some(url)) if url.contains("://") => super::checksums(&Linux, &url).await?.into(),
        (_, Some(folder)) => super::checksums(&Linux, &absolute(folder)?).await?.into(),
        (None, None) => Packages {
            mirror: args.mirror,
            key: args.key.map(read).transpose()?,
        }
        .into(),
    };
    let recipe = Recipe {
        version: args.kube_version,
        source,
        packages: args.packages.map(absolute).transpose()?,
        images: args.images.map(absolute).transpose()?,
        image_repository: args.image_repository,
        agent: absolute(std::env::current_exe()?)?,
        agent_service: args.agent_service,
    };
    super::prepare(&Linux, &recipe, &print).await?;
    let findings = super::check(Subject::Running(&Linux), &recipe.version).await?;
    Ok(report(
        &findings,
        &format!(
            "Prepared for {}. Power the VM off, and do not boot it again.",
            recipe.version
        ),
    ))
}

pub async fn check(args: CheckArgs) -> Result<ExitCode> {
    let subject = match &args.root {
        Some(root) => Subject::Image(root),
        None => require_root().map(|()| Subject::Running(&Linux))?,
    };
    let findings = super::check(subject, &args.kube_version).await?;
    let data = json!({"kubeVersion": args.kube_version, "findings": findings});
    match args.output {
        Some(Format::Json) => print(&serde_json::to_string_pretty(&data)?),
        Some(Format::Yaml) => print(&serde_saphyr::to_string(&data)?),
        None => {
            return Ok(report(
                &findings,
                &format!("Fit for {}.", args.kube_version),
            ));
        }
    }
    Ok(status(&findings))
}

fn status(findings: &[Finding]) -> ExitCode {
    ExitCode::from(if findings.iter().any(Finding::blocks) {
        3
    } else {
        0
    })
}

fn report(findings: &[Finding], unless_blocked: &str) -> ExitCode {
    for Finding {
        code,
        severity,
        subject,
        message,
        remedy,
        ..
    } in findings
    {
        print(&format!(
            "{severity:?} {code} ({subject}): {message}\n  Remedy: {remedy}"
        ));
    }
    if !findings.iter().any(Finding::blocks) {
        print(unless_blocked);
    }
    status(findings)
}
