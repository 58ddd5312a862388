//! `refit history`.

use anyhow::{Context, Result};
use refit_controllers::{
    observe::{history, logbook},
    runtime::objects::Objects,
};
use refit_crds::{
    capi::Cluster,
    history::{History, PastStep},
    logbook::Entry,
};
use refit_planner::findings::elapsed;
use serde_json::json;

use crate::{Global, Outcome, control::ClusterArg, output};

pub async fn read(objects: &Objects, name: &str) -> Result<History> {
    let cluster = objects.get::<Cluster>(name).await?;
    let cluster = cluster.with_context(|| {
        format!(
            "there is no Cluster {name} in namespace {}",
            objects.namespace
        )
    })?;
    Ok(history(objects, &cluster).await?)
}

pub async fn show(global: &Global, ClusterArg { cluster }: ClusterArg) -> Result<Outcome> {
    let objects = global.connection.open().await?;
    let History { highest, steps } = read(&objects, &cluster).await?;
    let entries = logbook(&objects, &cluster).await?.entries;
    if let Some(format) = global.output {
        output::data(
            format,
            &json!({"cluster": cluster, "highest": highest, "steps": steps, "logbook": entries}),
        )?;
    } else if steps.is_empty() {
        output::line(format!("No step has ended on {cluster} yet."))?;
    } else {
        let row = |PastStep {
                       group,
                       from,
                       to,
                       template,
                       started,
                       ended,
                       outcome,
                       cause,
                       ..
                   }: PastStep| {
            let outcome = format!(
                "{outcome:?}{}",
                cause.map(|cause| format!(": {cause}")).unwrap_or_default()
            );
            [
                started.0.to_string(),
                group,
                from.to_string(),
                to.to_string(),
                template,
                elapsed(started.0, ended.0),
                outcome,
            ]
        };
        output::table(
            [
                "STARTED", "GROUP", "FROM", "TO", "TEMPLATE", "TOOK", "OUTCOME",
            ],
            steps.into_iter().map(row),
        )?;
        highest.map_or(Ok(()), |highest| {
            output::line(format!("\nThe highest minor ever run is {highest}."))
        })?;
    }
    if global.output.is_none() && !entries.is_empty() {
        output::line("")?;
        let header = ["STARTED", "KIND", "NAME", "FOR", "TOOK", "OUTCOME"];
        output::table(header, entries.iter().map(entry_row))?;
    }
    Ok(Outcome::Fine)
}

fn entry_row(entry: &Entry) -> [String; 6] {
    let time = entry.at.map(|time| format!("{time:?}"));
    let versions = (!entry.to.is_empty()).then(|| format!("{} to {}", entry.from, entry.to));
    let purpose: Vec<_> = [time, entry.group.clone(), versions]
        .into_iter()
        .flatten()
        .collect();
    let cause = entry.cause.iter().flat_map(|cause| cause.lines().next());
    [
        entry.started.0.to_string(),
        format!("{:?}", entry.kind),
        entry.name.clone(),
        if purpose.is_empty() {
            "a request".into()
        } else {
            purpose.join(" ")
        },
        entry
            .ended
            .as_ref()
            .map_or("-".into(), |ended| elapsed(entry.started.0, ended.0)),
        cause.fold(format!("{:?}", entry.state), |state, cause| {
            format!("{state}: {cause}")
        }),
    ]
}
