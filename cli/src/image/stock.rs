//! `refit image list` and `prune`.

use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};
use clap::Args;
use indicatif::{HumanBytes, HumanDuration};
use jiff::Timestamp;
use kube::ResourceExt;
use refit_controllers::{observe::read_holdings, runtime::objects::Objects};
use refit_crds::{
    condition::{self, READY, STALLED},
    image::{ImagePhase, NodeImage},
    names,
    provider::{InfrastructureProvider, Template},
};
use refit_planner::supply::{find, needs::Needs};
use serde::Serialize;
use serde_json::json;

use super::providers;
use crate::{Global, output, select, status::or_dash};

const POLL: Duration = Duration::from_millis(500);
const PATIENCE: Duration = Duration::from_secs(300);

#[derive(Args)]
pub struct ListArgs {
    /// The provider [default: all in the namespace]
    #[arg(value_parser = select::name)]
    provider: Option<String>,
}

#[derive(Args)]
pub struct PruneArgs {
    #[command(flatten)]
    scope: ListArgs,
    /// Only show what would be deleted
    #[arg(long, conflicts_with = "yes")]
    dry_run: bool,
    /// Do not ask
    #[arg(short, long)]
    yes: bool,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Row {
    provider: String,
    #[serde(flatten)]
    template: Template,
    /// The one that Refit made it for.
    node_image: Option<String>,
    needed_by: Vec<String>,
    all_users_known: bool,
}

impl Row {
    fn new(provider: &InfrastructureProvider, needs: &Needs, template: &Template) -> Self {
        let has_it =
            |image: &&NodeImage| made_for(image).is_some_and(|made| made.id == template.id);
        let image = needs.images.iter().find(has_it);
        let mut needed_by = needs.all(template);
        needed_by.extend(image.filter(|it| it.spec.keep).map(|_| "spec.keep".into()));
        Self {
            provider: provider.name_any(),
            template: template.clone(),
            node_image: image.map(ResourceExt::name_any),
            needed_by,
            all_users_known: needs.doubt().is_none(),
        }
    }

    fn cells(&self) -> [String; 7] {
        let template = &self.template;
        let age = template
            .created_at
            .as_ref()
            .map(|it| Timestamp::now().duration_since(it.0));
        let needed_by = match self.needed_by.join(", ") {
            some if !some.is_empty() => some,
            _ if self.all_users_known => "-".into(),
            _ => "not known".into(),
        };
        [
            self.provider.clone(),
            template.name.clone(),
            or_dash(
                &template
                    .kube_version
                    .clone()
                    .or(find::claim(template).map(|it| it.to_string())),
            ),
            or_dash(&template.size_bytes.map(|size| HumanBytes(size).to_string())),
            or_dash(&age.map(|age| HumanDuration(age.unsigned_abs()).to_string())),
            or_dash(&self.node_image),
            needed_by,
        ]
    }
}

fn made_for(image: &NodeImage) -> Option<&Template> {
    image.status.as_ref()?.template.as_ref()
}

fn print(global: &Global, rows: &[Row]) -> Result<()> {
    let header = [
        "PROVIDER",
        "TEMPLATE",
        "VERSION",
        "SIZE",
        "AGE",
        "NODEIMAGE",
        "NEEDED BY",
    ];
    match global.output {
        Some(format) => output::data(format, &rows),
        None => output::table(header, rows.iter().map(Row::cells)),
    }
}

async fn survey(
    objects: &Objects,
    args: &ListArgs,
) -> Result<Vec<(InfrastructureProvider, Needs)>> {
    let providers = providers(objects, args.provider.as_deref()).await?;
    let holdings = read_holdings(objects).await?;
    let with_needs = |provider| {
        let needs = Needs::of(&provider, &holdings);
        (provider, needs)
    };
    Ok(providers.into_iter().map(with_needs).collect())
}

pub async fn list(global: &Global, objects: &Objects, args: ListArgs) -> Result<()> {
    let mut rows = Vec::new();
    for (provider, needs) in survey(objects, &args).await? {
        let listed = provider.status.iter().flat_map(|status| &status.inventory);
        let mut templates: Vec<_> = listed
            .chain(needs.images.iter().filter_map(made_for))
            .collect();
        templates.sort_by_key(|it| (&it.name, &it.id));
        templates.dedup_by_key(|it| &it.id);
        rows.extend(
            templates
                .into_iter()
                .map(|it| Row::new(&provider, &needs, it)),
        );
        if let Some(doubt) = needs.doubt() {
            eprintln!(
                "warning: there may be more users: {}",
                output::printable(doubt)
            );
        }
    }
    print(global, &rows)
}

pub async fn prune(global: &Global, objects: &Objects, args: PruneArgs) -> Result<()> {
    let mut rows = Vec::new();
    for (provider, needs) in survey(objects, &args.scope).await? {
        if let Some(doubt) = needs.doubt() {
            bail!("nothing is deleted, since {doubt}");
        }
        rows.extend(
            needs
                .unneeded()
                .into_iter()
                .map(|(_, it)| Row::new(&provider, &needs, it)),
        );
    }
    if rows.is_empty() && global.output.is_none() {
        return output::line("Every template that Refit made is still needed.");
    }
    print(global, &rows)?;
    if args.dry_run || rows.is_empty() {
        return Ok(());
    }
    if !args.yes {
        output::confirm("deleted")?;
    }
    let images: Vec<_> = rows.iter().flat_map(|row| &row.node_image).collect();
    let withdrawal =
        json!({"metadata": {"annotations": {names::WITHDRAWN_ANNOTATION: Timestamp::now()}}});
    for name in &images {
        objects.merge::<NodeImage>(name, withdrawal.clone()).await?;
    }
    let mut kept = 0;
    for name in images {
        let obstacle = retirement(objects, name).await?;
        kept += usize::from(obstacle.is_some());
        eprintln!(
            "{name}: {}",
            output::printable(obstacle.as_deref().unwrap_or("deleted"))
        );
    }
    ensure!(
        kept == 0,
        "{kept} of {} templates are still there",
        rows.len()
    );
    Ok(())
}

/// Waits for the manager, which looks at the needs once more. Gives why the template stays, if it does.
async fn retirement(objects: &Objects, name: &str) -> Result<Option<String>> {
    let asked = Instant::now();
    while let Some(image) = objects.get_own::<NodeImage>(name).await? {
        let status = image.status.clone().unwrap_or_default();
        let ready = condition::find(&status.conditions, READY);
        let is_stuck = condition::is_true(&status.conditions, STALLED)
            || ready.is_some_and(|it| it.reason == "StillNeeded");
        if status.phase == ImagePhase::Retired {
            break;
        } else if !image.is_withdrawn() {
            return Ok(Some("something has come to need it".into()));
        } else if is_stuck {
            return Ok(ready.map(|it| it.message.clone()));
        } else if asked.elapsed() > PATIENCE {
            return Ok(Some(
                "the manager has not deleted it yet. The request stands".into(),
            ));
        }
        tokio::time::sleep(POLL).await;
    }
    Ok(None)
}
