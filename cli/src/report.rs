//! `refit report`: a cluster's change record.

use anyhow::{Context, Result};
use refit_controllers::observe::{history, of_cluster, stored_record};
use refit_crds::{
    capi::Cluster,
    record::{Attempt, Change},
    upgrade::AcceptedFinding,
};
use refit_planner::record::with_history;
use serde_json::json;

use crate::{Global, Outcome, control::ClusterArg, output, status::or_dash};

pub async fn run(global: &Global, ClusterArg { cluster }: ClusterArg) -> Result<Outcome> {
    let objects = global.connection.open().await?;
    let namespace = &objects.namespace;
    let found = objects.get::<Cluster>(&cluster).await?;
    let found =
        found.with_context(|| format!("there is no Cluster {cluster} in namespace {namespace}"))?;
    let upgrade = of_cluster(&objects, &cluster).await?.into_iter().next();
    let record = stored_record(&found.metadata, upgrade.as_ref());
    let attempts = with_history(&record.attempts, &history(&objects, &found).await?);
    let accepted = upgrade
        .map(|it| it.spec.accepted_findings)
        .unwrap_or_default();

    if let Some(format) = global.output {
        let report = json!({
            "namespace": namespace,
            "cluster": cluster,
            "changes": record.changes,
            "attempts": attempts,
            "acceptedFindings": accepted,
        });
        output::data(format, &report)?;
    } else {
        output::line(format!("The change record of {namespace}/{cluster}\n"))?;
        print_changes(&record.changes)?;
        print_attempts(&attempts)?;
        print_accepted(&accepted)?;
    }
    Ok(Outcome::Fine)
}

fn print_changes(changes: &[Change]) -> Result<()> {
    if changes.is_empty() {
        return output::line("No change has been recorded.");
    }
    let row = |change: &Change| {
        let who = match (&change.user, &change.unverified_tool) {
            (Some(user), _) => user.clone(),
            (None, Some(tool)) => format!("not known (unverified: {tool})"),
            (None, None) => "not known".into(),
        };
        // A line break in a value must not pass for another item.
        let items: Vec<_> = change
            .value
            .iter()
            .map(|it| it.replace('\n', " "))
            .collect();
        let (time, action) = (
            format!("{:.0}", change.at.0),
            format!("{:?}", change.action),
        );
        [time, who, action, change.field.clone(), items.join("\n")]
    };
    output::table(
        ["TIME", "WHO", "ACTION", "FIELD", "VALUE"],
        changes.iter().map(row),
    )
}

fn print_attempts(attempts: &[Attempt]) -> Result<()> {
    if attempts.is_empty() {
        return output::line("\nNo step has begun.");
    }
    let row = |attempt: &Attempt| {
        let origin = if attempt.adopted {
            ", begun outside Refit"
        } else {
            ""
        };
        let cause = attempt.cause.as_ref().map(|cause| format!(": {cause}"));
        [
            attempt.started.0.to_string(),
            or_dash(&attempt.ended.as_ref().map(|time| time.0)),
            attempt.group.clone(),
            attempt.from.to_string(),
            attempt.to.to_string(),
            attempt.template.clone(),
            format!("{:?}{origin}{}", attempt.outcome, cause.unwrap_or_default()),
        ]
    };
    output::line("")?;
    let header = [
        "STARTED", "ENDED", "GROUP", "FROM", "TO", "TEMPLATE", "OUTCOME",
    ];
    output::table(header, attempts.iter().map(row))
}

fn print_accepted(accepted: &[AcceptedFinding]) -> Result<()> {
    if accepted.is_empty() {
        return Ok(());
    }
    let row = |it: &AcceptedFinding| [it.code.clone(), it.version.to_string(), it.subject.clone()];
    output::line("")?;
    output::table(["ACCEPTED NOW", "FOR", "SUBJECT"], accepted.iter().map(row))
}
