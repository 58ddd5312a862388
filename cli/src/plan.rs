//! `refit plan`: the steps and findings, from a live cluster or from files.

use std::path::PathBuf;

use anyhow::{Result, anyhow};
use clap::Args;
use jiff::Timestamp;
use kube::ResourceExt;
use refit_controllers::{
    observe::{Preview, preview},
    runtime::objects::Objects,
};
use refit_crds::{
    finding::Finding,
    upgrade::{ClusterUpgrade, Step, StepsBy},
    version::{Target, Version},
};
use refit_planner::{
    findings::{Code, tidy},
    write::files::next_step,
};
use serde::Serialize;

use crate::{
    Global, Outcome, manifests, markdown, offline,
    output::{self, Format},
    rewrite, select,
};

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
    /// Put the next step into those files, to be committed
    #[arg(long, requires = "files")]
    write: bool,
}

#[derive(Serialize)]
pub struct Report {
    cluster: String,
    from: Option<Version>,
    to: Option<Version>,
    steps: Vec<Step>,
    findings: Vec<Finding>,
    /// The files that `--write` has changed.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    written: Vec<PathBuf>,
}

pub async fn run(global: &Global, args: PlanArgs) -> Result<Outcome> {
    let PlanArgs {
        cluster,
        to,
        provider,
        files,
        write,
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
        let mut upgrade =
            offline::intended(&manifests, namespace, cluster.as_deref(), to, provider)?;
        if write {
            upgrade.spec.steps_by = Some(StepsBy::Git);
        }
        match offline::preview(&manifests, &upgrade)? {
            Err(finding) if finding.code == Code::Malformed.name() => {
                return Err(anyhow!(finding.message));
            }
            Err(finding) => Report::new(&upgrade, Err(finding), Vec::new()),
            Ok((preview, notes)) => {
                let changes = next_step(&upgrade, &preview.snapshot, Timestamp::now());
                let mut report = Report::new(&upgrade, Ok(preview), notes);
                if write && report.outcome() == Outcome::Fine && !report.steps.is_empty() {
                    let changes = changes.map_err(|cause| anyhow!(cause))?;
                    let namespace = namespace.unwrap_or("default");
                    report.written = rewrite::write(&files, namespace, &upgrade, &changes)?;
                }
                report
            }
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
                    written: Vec::new(),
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
            written: Vec::new(),
        }
    }

    pub fn outcome(&self) -> Outcome {
        Outcome::of(&self.findings)
    }

    pub fn print(&self, global: &Global) -> Result<Outcome> {
        if let Some(format @ (Format::Json | Format::Yaml)) = global.output {
            return output::data(format, self).map(|()| self.outcome());
        }
        let cluster = &self.cluster;
        let replacing = self.steps.iter().filter(|step| !step.in_place);
        let replaced: u64 = replacing.map(|step| u64::from(step.machines)).sum();
        let headline = match (&self.from, &self.to, self.outcome()) {
            (.., Outcome::Blocked) => format!("Cluster {cluster} is blocked."),
            (Some(from), Some(to), _) if !self.steps.is_empty() => {
                format!("Cluster {cluster}: {from} to {to}. Nodes to create: {replaced}.")
            }
            _ => format!("Cluster {cluster} needs no step."),
        };
        if global.output == Some(Format::Markdown) {
            let summary = markdown::summary(&headline, &self.steps, &self.findings, &self.written);
            return output::line(summary).map(|()| self.outcome());
        }
        output::line(headline)?;
        output::steps(&self.steps)?;
        output::findings(&self.findings)?;
        if !self.written.is_empty() {
            let files = self.written.iter().map(|path| path.display().to_string());
            output::line(format!(
                "\nWrote step 1 to {}.",
                Vec::from_iter(files).join(", ")
            ))?;
        }
        Ok(self.outcome())
    }
}
