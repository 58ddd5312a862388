//! `refit plan`: the steps and findings, from a live cluster or from files.

mod fleet;
mod markdown;

use std::path::PathBuf;

use anyhow::{Result, anyhow};
use clap::Args;
use jiff::Timestamp;
use kube::ResourceExt;
use refit_controllers::{
    observe::{self, Preview, preview},
    runtime::objects::Objects,
};
use refit_crds::{
    finding::{Finding, Severity},
    logbook::Kind,
    manifests::Manifest,
    provider::ProviderRef,
    upgrade::{ChecklistItem, ClusterUpgrade, Step, StepsBy},
    version::{Target, Version},
    wording::text,
};
use refit_planner::{
    findings::{Code, tidy},
    write::files::{Change, next_step},
};
use serde::Serialize;

use crate::{
    Global, Outcome,
    fold::{Fold, FoldArgs},
    offline::{self, Reading, Repository},
    output::{self, Format},
    rewrite, select, unreadable,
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
    provider: Option<ProviderRef>,
    /// Plan from these files or folders alone; - is standard input
    #[arg(short = 'f', long = "filename", value_name = "PATH")]
    files: Vec<PathBuf>,
    /// Put the next step into those files, to be committed
    #[arg(long, requires = "files")]
    write: bool,
    /// Block if a file could not be read, or a patch not applied
    #[arg(long, requires = "files")]
    strict: bool,
    /// Show a line for every cluster, with or without a ClusterUpgrade
    #[arg(short = 'A', long, conflicts_with_all = ["cluster", "write", "all"])]
    all_namespaces: bool,
    #[command(flatten)]
    fold: FoldArgs,
}

#[derive(Serialize)]
pub struct Report {
    cluster: String,
    /// The cluster as a command names it.
    #[serde(skip)]
    arguments: String,
    from: Option<Version>,
    to: Option<Version>,
    steps: Vec<Step>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    checklist: Vec<ChecklistItem>,
    findings: Vec<Finding>,
    /// The files that `--write` has changed.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    written: Vec<PathBuf>,
}

pub async fn run(global: &Global, args: PlanArgs) -> Result<Outcome> {
    if args.all_namespaces {
        return fleet::run(global, &args).await;
    }
    // A pull request's reviewer cannot run the command again, so its summary keeps the warnings.
    let fold = args.fold.below(match global.output {
        Some(Format::Markdown) => Severity::Warning,
        _ => Severity::Blocker,
    });
    if args.files.is_empty() {
        let objects = global.connection.open().await?;
        let cluster = match &args.cluster {
            Some(cluster) => cluster.clone(),
            None => select::only_cluster(&objects).await?,
        };
        return of_live(&objects, &cluster, &args)
            .await?
            .print(global, fold);
    }
    let namespace = global.connection.namespace.as_deref();
    let repository = Repository::read(&args.files, namespace)?;
    let cluster = offline::only_cluster(&repository, namespace, args.cluster.as_deref());
    let report = cluster.and_then(|cluster| of_files(&repository, cluster, &args));
    // What is missing may be in a file that was not read.
    let unread = repository.findings.iter().map(|it| {
        format!(
            "\n{}: {}",
            it.subject,
            it.message.trim_start_matches(&format!("{}: ", it.subject))
        )
    });
    let report = report.map_err(|error| anyhow!("{error:#}{}", unread.collect::<String>()))?;
    let outcome = report.print(global, fold)?;
    unreadable::fail_on(&repository.findings).map(|()| outcome)
}

async fn of_live(objects: &Objects, cluster: &str, args: &PlanArgs) -> Result<Report> {
    if args.provider.is_some() || select::has_provider(objects, cluster).await? {
        let upgrade =
            select::intended(objects, cluster, args.to.clone(), args.provider.clone()).await?;
        return Report::live(objects, &upgrade).await;
    }
    Ok(
        match observe::preview_unadopted(objects, cluster, args.to.clone()).await? {
            Ok((upgrade, preview)) => Report::new(&upgrade, Ok(preview), Vec::new()),
            Err(finding) => Report::blocked(cluster, vec![finding]),
        },
    )
}

fn of_files(repository: &Repository, cluster: &Manifest, args: &PlanArgs) -> Result<Report> {
    let Reading {
        mut upgrade,
        preview,
        mut notes,
    } = offline::read(repository, cluster, args.to.clone(), args.provider.clone())?;
    notes.extend(repository.findings.iter().cloned());
    notes
        .iter_mut()
        .for_each(|note| unreadable::weigh(note, args.strict));
    let to_write = preview.as_ref().ok().filter(|_| args.write);
    let changes = to_write.map(|it| next_step(&upgrade, &it.snapshot, Timestamp::now()));
    // An add-on can be in Git while the steps are Refit's.
    let is_move = matches!(
        changes.iter().flatten().flatten().next(),
        Some(Change::Move { .. })
    );
    if args.write && !is_move {
        upgrade.spec.steps_by = Some(StepsBy::Git);
    }
    let mut report = Report::new(&upgrade, preview, notes);
    if let Some(changes) =
        changes.filter(|_| report.outcome() == Outcome::Fine && report.has_work())
    {
        let changes = changes.map_err(|cause| anyhow!(cause))?;
        let written = rewrite::write(&repository.files, &repository.namespace, &upgrade, &changes);
        report.written = written?;
    }
    Ok(report)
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

    fn blocked(cluster: &str, findings: Vec<Finding>) -> Self {
        let (cluster, arguments) = (cluster.to_owned(), String::new());
        Self {
            cluster,
            arguments,
            from: None,
            to: None,
            steps: Vec::new(),
            checklist: Vec::new(),
            findings,
            written: Vec::new(),
        }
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
                let unread = notes.into_iter().filter(|it| it.severity != Severity::Info);
                return Self::blocked(&cluster, [finding].into_iter().chain(unread).collect());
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
            let message = text!(
                "whether the templates are on the platform and hold their versions was not checked"
            );
            status.findings.push(Code::NotChecked.info(
                provider.name_any(),
                message,
                text!("Plan against a cluster in which the manager runs."),
            ));
        }
        Self {
            cluster,
            arguments: upgrade.cluster_arguments(),
            from: status.current_version,
            to: status.target_version,
            steps: status.steps,
            checklist: status.checklist,
            findings: status.findings,
            written: Vec::new(),
        }
    }

    fn moves(&self) -> impl Iterator<Item = &ChecklistItem> {
        self.checklist
            .iter()
            .filter(|item| item.kind == Kind::AddOn)
    }

    fn has_work(&self) -> bool {
        !self.steps.is_empty() || self.moves().next().is_some()
    }

    /// The add-on's move that comes before any step.
    fn first_move(&self) -> Option<&ChecklistItem> {
        let mut before_steps = self
            .checklist
            .iter()
            .take_while(|item| item.kind != Kind::Step);
        before_steps.find(|item| item.kind == Kind::AddOn)
    }

    pub fn outcome(&self) -> Outcome {
        Outcome::of(&self.findings)
    }

    pub fn print(&self, global: &Global, fold: Fold) -> Result<Outcome> {
        if let Some(format @ (Format::Json | Format::Yaml)) = global.output {
            return output::data(format, self).map(|()| self.outcome());
        }
        let cluster = &self.cluster;
        let replacing = self.steps.iter().filter(|step| !step.in_place);
        let replaced: u64 = replacing.map(|step| u64::from(step.machines)).sum();
        let headline = match (&self.from, &self.to, self.outcome()) {
            (.., Outcome::Blocked) => format!("Cluster {cluster} is blocked."),
            (Some(from), Some(to), _) if !self.steps.is_empty() => {
                format!(
                    "Cluster {cluster} can go from {from} to {to}. Nodes to create: {replaced}."
                )
            }
            _ if self.has_work() => format!(
                "Cluster {cluster} replaces no node. Add-ons to move: {}.",
                self.moves().count()
            ),
            _ => format!("Cluster {cluster} needs no step."),
        };
        if global.output == Some(Format::Markdown) {
            let summary = markdown::summary(&headline, self, fold);
            return output::line(summary).map(|()| self.outcome());
        }
        output::line(headline)?;
        output::steps(&self.arguments, &self.steps)?;
        output::checklist(&self.checklist)?;
        fold.print(&self.findings)?;
        if !self.written.is_empty() {
            let files = self.written.iter().map(|path| path.display().to_string());
            let what = self
                .first_move()
                .map_or("step 1".into(), |it| format!("the move of {}", it.name));
            output::line(format!(
                "\nWrote {what} to {}.",
                Vec::from_iter(files).join(", ")
            ))?;
        }
        Ok(self.outcome())
    }
}
