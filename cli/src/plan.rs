//! `refit plan`: the steps and findings, from a live cluster or from files.

use std::path::PathBuf;

use anyhow::{Result, anyhow};
use clap::Args;
use kube::ResourceExt;
use refit_controllers::{
    observe::{Preview, preview},
    runtime::objects::Objects,
};
use refit_crds::{
    finding::Finding,
    upgrade::{ClusterUpgrade, Step},
    version::{Target, Version},
};
use refit_planner::findings::{Code, tidy};
use serde::Serialize;

use crate::{Global, Outcome, manifests, offline, output, select};

#[derive(Args)]
pub struct PlanArgs {
    /// The cluster [default: the only one]
    #[arg(value_parser = select::name)]
    cluster: Option<String>,
    /// Plan for this minor or version instead of the ClusterUpgrade's
    #[arg(long, value_name = "VERSION")]
    to: Option<Target>,
    /// The provider, as NAME or NAMESPACE/NAME, for a cluster that has no ClusterUpgrade
    #[arg(long, value_parser = select::provider_ref)]
    provider: Option<refit_crds::provider::ProviderRef>,
    /// Plan from these files or folders alone; - is standard input
    #[arg(short = 'f', long = "filename", value_name = "PATH")]
    files: Vec<PathBuf>,
}

#[derive(Serialize)]
pub struct Report {
    cluster: String,
    from: Option<Version>,
    to: Option<Version>,
    steps: Vec<Step>,
    findings: Vec<Finding>,
}

pub async fn run(global: &Global, args: PlanArgs) -> Result<Outcome> {
    let PlanArgs {
        cluster,
        to,
        provider,
        files,
    } = args;
    let report = if files.is_empty() {
        let objects = global.connection.open().await?;
        let cluster = match cluster {
            Some(cluster) => cluster,
            None => select::only_cluster(&objects).await?,
        };
        let upgrade = select::intended(&objects, &cluster, to, provider).await?;
        Report::live(&objects, &upgrade).await?
    } else {
        let namespace = global.connection.namespace.as_deref();
        let manifests = manifests::read(&files, namespace.unwrap_or("default"))?;
        let upgrade = offline::intended(&manifests, namespace, cluster.as_deref(), to, provider)?;
        match offline::preview(&manifests, &upgrade)? {
            Err(finding) if finding.code == Code::Malformed.name() => {
                return Err(anyhow!(finding.message));
            }
            Err(finding) => Report::new(&upgrade, Err(finding), Vec::new()),
            Ok((preview, notes)) => Report::new(&upgrade, Ok(preview), notes),
        }
    };
    report.print(global)
}

impl Report {
    /// Inspects the cluster with the user's own rights. What they may not read is listed as not checked.
    pub async fn live(objects: &Objects, upgrade: &ClusterUpgrade) -> Result<Self> {
        Ok(Self::new(
            upgrade,
            preview(objects, upgrade).await?,
            Vec::new(),
        ))
    }

    fn new(
        upgrade: &ClusterUpgrade,
        preview: Result<Preview, Finding>,
        notes: Vec<Finding>,
    ) -> Self {
        let cluster = upgrade.spec.cluster_name.clone();
        let preview = match preview {
            Ok(preview) => preview,
            Err(finding) => {
                return Self {
                    cluster,
                    from: None,
                    to: None,
                    steps: Vec::new(),
                    findings: vec![finding],
                };
            }
        };
        let mut status = preview.status(upgrade);
        status.findings = tidy([notes, status.findings].concat());
        if let Ok(provider) = &preview.snapshot.provider
            && provider
                .status
                .as_ref()
                .is_none_or(|status| status.conditions.is_empty())
        {
            let message =
                "whether the templates are on the platform and hold their versions was not checked";
            status.findings.push(Code::NotChecked.info(
                provider.name_any(),
                message,
                "Plan against a cluster in which the manager runs.",
            ));
        }
        Self {
            cluster,
            from: status.current_version,
            to: status.target_version,
            steps: status.steps,
            findings: status.findings,
        }
    }

    pub fn outcome(&self) -> Outcome {
        Outcome::of(&self.findings)
    }

    pub fn print(&self, global: &Global) -> Result<Outcome> {
        if let Some(format) = global.output {
            return output::data(format, self).map(|()| self.outcome());
        }
        let cluster = &self.cluster;
        let replacing = self.steps.iter().filter(|step| !step.in_place);
        let replaced: u64 = replacing.map(|step| u64::from(step.machines)).sum();
        output::line(match (&self.from, &self.to, self.outcome()) {
            (.., Outcome::Blocked) => format!("Cluster {cluster} is blocked."),
            (Some(from), Some(to), _) if !self.steps.is_empty() => {
                format!("Cluster {cluster}: {from} to {to}. Nodes to create: {replaced}.")
            }
            _ => format!("Cluster {cluster} needs no step."),
        })?;
        output::steps(&self.steps)?;
        output::findings(&self.findings)?;
        Ok(self.outcome())
    }
}
