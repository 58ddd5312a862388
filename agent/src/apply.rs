//! Applying items from files, on a host that has no cluster yet.

use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use k8s_openapi::api::core::v1::Secret;
use refit_crds::{
    manifests::Manifest,
    node::{Config, Disruption, NodeConfigItem, SettingError, read_item},
};
use refit_planner::node::merge::{Labels, merge};

use crate::{
    engine::{self, Order, Outcome, Progress},
    host::Host,
    journal::Journal,
    problem::Censor,
    sections::Section,
    survey::survey,
};

const RETRY: Duration = Duration::from_secs(10);
const PATIENCE: Duration = Duration::from_secs(1800);

/// The merge of the items that select a host.
pub struct Wanted {
    /// With its secret values.
    pub config: Config,
    pub revision: String,
    /// Ties, and the items that do not select the host.
    pub notes: Vec<String>,
}

/// Checks every item as the API server would, and merges those that select a node with these labels.
pub fn load(manifests: &[Manifest], labels: &Labels) -> Result<Wanted> {
    let (mut items, mut secrets) = (Vec::new(), Vec::new());
    for manifest in manifests {
        if manifest.text("/kind") == "NodeConfigItem" {
            let item: NodeConfigItem =
                read_item(&manifest.object).with_context(|| manifest.source.clone())?;
            ensure!(
                items
                    .iter()
                    .all(|other: &NodeConfigItem| other.metadata.name != item.metadata.name),
                "{} is defined twice",
                manifest.name()
            );
            items.push(item);
        } else if manifest.is::<Secret>() {
            // serde's own message could quote a value.
            let unreadable = |_| {
                anyhow!(
                    "{}: Secret {} must hold text, and base64 under data",
                    manifest.source,
                    manifest.name()
                )
            };
            secrets.push(
                serde_json::from_value::<Secret>(manifest.object.clone()).map_err(unreadable)?,
            );
        }
    }
    ensure!(!items.is_empty(), "there is no NodeConfigItem in the files");
    let merged = merge(&items, labels, &secrets.into_iter().collect());
    if let Some(blocker) = merged.blocker() {
        bail!("{}. {}", blocker.message, blocker.remedy);
    }
    let names = items.iter().filter_map(|item| item.metadata.name.as_ref());
    let skipped = names.filter(|name| !merged.items.iter().any(|item| item.name == **name));
    let mut notes: Vec<_> = skipped
        .map(|name| format!("{name} does not select this host; see --label"))
        .collect();
    notes.extend(
        merged
            .all_findings()
            .into_iter()
            .map(|finding| finding.message),
    );
    Ok(Wanted {
        config: merged.revealed().map_err(|problem| anyhow!(problem))?,
        revision: merged.revision,
        notes,
    })
}

/// What applying would do, as text, and why it would fail. It writes nothing.
pub async fn preview(host: &dyn Host, config: &Config) -> Result<(String, Vec<SettingError>)> {
    let (journal, censor) = (Journal::open(host).await?, Censor::new(config));
    let plan = survey(
        host,
        config,
        &journal.state,
        &Default::default(),
        &Section::ALL,
    )
    .await;
    let mut text: String = plan
        .changes
        .iter()
        .map(|change| format!("{}\n{}", change.summary(), change.diff()))
        .collect();
    let mut notes: Vec<_> = plan
        .deferred
        .iter()
        .map(|(origin, cause)| format!("later: {origin}: for now {cause}"))
        .collect();
    let planned = plan
        .changes
        .iter()
        .flat_map(|change| &change.impact.effects);
    for effect in journal
        .state
        .owed
        .iter()
        .map(|(_, effect)| effect)
        .chain(planned)
    {
        let note = format!("then: {}", effect.describe());
        if !notes.contains(&note) {
            notes.push(note);
        }
    }
    notes.extend(
        plan.warnings
            .iter()
            .map(|warning| format!("warning: {warning}")),
    );
    text += &crate::lines(notes.iter().map(|note| censor.clean(note)));
    Ok((
        text,
        plan.errors
            .iter()
            .map(|(origin, message)| origin.error(censor.clean(message)))
            .collect(),
    ))
}

/// Makes every change, taking the node to be empty. It ends at [`Outcome::RebootDue`] rather than reboot.
pub async fn apply(host: &dyn Host, wanted: &Wanted, progress: Progress<'_>) -> Outcome {
    let deadline = host.now() + PATIENCE;
    let mut order = Order {
        config: &wanted.config,
        revision: &wanted.revision,
        granted: Some(Disruption::Reboot),
        retries: true,
    };
    loop {
        let report = engine::converge(host, &order, progress).await;
        match report.outcome {
            Outcome::Waiting(cause) if host.now() < deadline => progress(&cause),
            outcome => {
                report
                    .warnings
                    .iter()
                    .for_each(|warning| progress(&format!("warning: {warning}")));
                return outcome;
            }
        }
        order.retries = false;
        host.sleep(RETRY).await;
    }
}
