//! `refit history`.

use anyhow::{Context, Result};
use refit_controllers::{observe::history, runtime::objects::Objects};
use refit_crds::{
    capi::Cluster,
    history::{History, PastStep},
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
    let History { highest, steps } = read(&global.connection.open().await?, &cluster).await?;
    if let Some(format) = global.output {
        output::data(
            format,
            &json!({"cluster": cluster, "highest": highest, "steps": steps}),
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
    Ok(Outcome::Fine)
}
