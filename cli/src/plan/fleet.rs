//! `refit plan -A`: whether each cluster is ready for a version.

use std::collections::BTreeSet;

use anyhow::Result;
use futures::{StreamExt, stream};
use jiff::{Timestamp, civil::Date, tz::TimeZone};
use refit_controllers::{observe, runtime::objects::Objects};
use refit_crds::{
    capi::Cluster,
    finding::Severity,
    wording::{Text, text},
};
use refit_planner::{findings::Code, rules};
use serde::Serialize;
use serde_json::json;

use super::{PlanArgs, Report, of_files, of_live};
use crate::{
    Global, Outcome,
    offline::{self, Repository},
    output, select,
    status::or_dash,
    unreadable,
};

const AT_ONCE: usize = 8;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Line {
    namespace: String,
    /// Whether it has a ClusterUpgrade.
    adopted: bool,
    /// Of the minor that it runs.
    end_of_support: Option<Date>,
    #[serde(flatten)]
    report: Report,
}

pub async fn run(global: &Global, args: &PlanArgs) -> Result<Outcome> {
    if args.files.is_empty() {
        return print(global, &of_live_fleet(global, args).await?);
    }
    let repository = Repository::read(&args.files, global.connection.namespace.as_deref())?;
    let mut clusters: Vec<_> = repository
        .manifests
        .iter()
        .filter(|it| it.is::<Cluster>())
        .collect();
    clusters.dedup_by_key(|it| it.identity());
    let lines = clusters.into_iter().map(|cluster| {
        let (namespace, name) = (cluster.namespace(), cluster.name());
        let only = offline::only_cluster(&repository, Some(namespace), Some(name));
        let report = only.and_then(|cluster| of_files(&repository, cluster, args));
        Line::new(
            namespace,
            name,
            offline::has_upgrade(&repository, cluster),
            report,
        )
    });
    let outcome = print(global, &Vec::from_iter(lines))?;
    unreadable::fail_on(&repository.findings).map(|()| outcome)
}

async fn of_live_fleet(global: &Global, args: &PlanArgs) -> Result<Vec<Line>> {
    let client = global.connection.open().await?.client;
    let clusters = observe::clusters(&Objects::new(&client, "")).await?;
    let adopted = select::adopted(&client).await?;
    let lines = clusters
        .iter()
        .map(select::key)
        .map(async |(namespace, name)| {
            let report = of_live(&Objects::new(&client, &namespace), &name, args).await;
            let is_adopted = adopted.contains(&(namespace.clone(), name.clone()));
            Line::new(&namespace, &name, is_adopted, report)
        });
    Ok(stream::iter(lines).buffered(AT_ONCE).collect().await)
}

impl Line {
    /// One cluster that cannot be planned hides no other.
    fn new(namespace: &str, cluster: &str, adopted: bool, report: Result<Report>) -> Self {
        let report = report.unwrap_or_else(|error| {
            let remedy = text!(
                "Run `refit plan {cluster} -n {namespace}`, and mend what it names.",
                cluster,
                namespace
            );
            Report::blocked(
                cluster,
                vec![Code::NotChecked.blocker(cluster, Text::quote(format!("{error:#}")), remedy)],
            )
        });
        let life = report
            .from
            .as_ref()
            .and_then(|it| rules::minors::of(it.minor()));
        Self {
            namespace: namespace.into(),
            adopted,
            end_of_support: life.map(|it| it.end_of_support),
            report,
        }
    }

    /// The add-ons that Refit moves, and those that someone has to.
    fn add_ons(&self) -> impl Iterator<Item = String> {
        let codes = [Code::AddOnOutOfRange, Code::AddOnFollowsMinor].map(Code::name);
        let findings = self.report.findings.iter();
        let unfit = findings.filter(|it| codes.contains(&it.code.as_str()));
        let lists: [(&str, BTreeSet<&str>); 2] = [
            (
                "moves",
                self.report.moves().map(|it| it.name.as_str()).collect(),
            ),
            (
                "add-ons to move",
                unfit.map(|it| it.subject.as_str()).collect(),
            ),
        ];
        let lists = lists.into_iter().filter(|(_, names)| !names.is_empty());
        lists.map(|(title, names)| format!("{title}: {}", Vec::from_iter(names).join(", ")))
    }

    fn row(&self) -> [String; 8] {
        let Report {
            cluster,
            from,
            to,
            steps,
            findings,
            ..
        } = &self.report;
        let today = Timestamp::now().to_zoned(TimeZone::UTC).date();
        let support = self
            .end_of_support
            .map(|end| format!("{} {end}", if end < today { "ended" } else { "until" }));
        let count = |severity| findings.iter().filter(|it| it.severity == severity).count();
        let (result, detail) = match findings.iter().find(|it| it.blocks()) {
            Some(first) => {
                let more = Some(count(Severity::Blocker) - 1).filter(|rest| *rest > 0);
                let more = more
                    .map(|rest| format!(" (and {rest} more)"))
                    .unwrap_or_default();
                (
                    "Blocked",
                    format!("{}: {}{more}", first.code, first.message.replace('\n', " ")),
                )
            }
            None if !self.report.has_work() => ("UpToDate", "-".into()),
            None => (
                "Ready",
                format!(
                    "steps: {}, warnings: {}",
                    steps.len(),
                    count(Severity::Warning)
                ),
            ),
        };
        let detail = self
            .add_ons()
            .fold(detail, |detail, part| format!("{detail}; {part}"));
        let adopted = if self.adopted { "yes" } else { "no" };
        [
            self.namespace.clone(),
            cluster.clone(),
            adopted.into(),
            or_dash(from),
            or_dash(&support),
            or_dash(to),
            result.into(),
            detail,
        ]
    }
}

fn print(global: &Global, lines: &[Line]) -> Result<Outcome> {
    match global.output {
        Some(format) => output::data(format, &json!({"clusters": lines}))?,
        None if lines.is_empty() => output::line("There is no Cluster in any namespace.")?,
        None => {
            let header = [
                "NAMESPACE",
                "CLUSTER",
                "ADOPTED",
                "VERSION",
                "SUPPORT",
                "TARGET",
                "RESULT",
                "DETAIL",
            ];
            output::table(header, lines.iter().map(Line::row))?;
        }
    }
    Ok(Outcome::of(
        lines.iter().flat_map(|line| &line.report.findings),
    ))
}
