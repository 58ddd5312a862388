//! `refit templates`: what the provider controller has reported, and who uses each template.

use std::time::Duration;

use anyhow::{Context, Result, bail};
use clap::Args;
use kube::{
    Api, ResourceExt,
    api::{DeleteParams, PostParams},
    runtime::wait::{await_condition, conditions::is_deleted},
};
use refit_controllers::{observe::read_fleet, runtime::objects::Objects};
use refit_crds::{
    condition::{self, READY},
    proof::{Proof, TemplateProof},
    provider::{EntryState, EntryStatus, InfrastructureProvider, Template},
};
use refit_planner::{
    choice, proof,
    usage::{self, Usage},
};
use serde_json::{Value, json};

use crate::{
    Global, Outcome, output, select,
    status::{or_dash, readable},
};

const REMOVAL_TIME: Duration = Duration::from_secs(120);

#[derive(Args)]
pub struct TemplatesArgs {
    /// The provider [default: all in the namespace]
    #[arg(value_parser = select::name)]
    provider: Option<String>,
    /// Also list the platform's templates that the map does not name
    #[arg(long)]
    all: bool,
    /// Have this template, mapped or not, booted and proved now, dropping any proof that it has
    #[arg(
        long,
        value_name = "TEMPLATE",
        requires = "provider",
        conflicts_with = "all"
    )]
    prove: Option<String>,
}

pub async fn run(global: &Global, args: TemplatesArgs) -> Result<Outcome> {
    let objects = global.connection.open().await?;
    let providers: Vec<InfrastructureProvider> = match &args.provider {
        Some(name) => {
            let missing = || {
                format!(
                    "there is no InfrastructureProvider {name} in namespace {}",
                    objects.namespace
                )
            };
            vec![objects.get_own(name).await?.with_context(missing)?]
        }
        None => readable(&objects).await?,
    };
    if let (Some(template), [provider]) = (&args.prove, &providers[..]) {
        return prove(global, &objects, provider, template).await;
    }
    let fleet = read_fleet(&objects, &[]).await?;
    if let Some(format) = global.output {
        let as_data = |provider| as_data(provider, &usage::of(provider, &fleet));
        output::data(format, &providers.iter().map(as_data).collect::<Vec<_>>())?;
    } else if providers.is_empty() {
        output::line(format!(
            "There is no InfrastructureProvider in namespace {}.",
            objects.namespace
        ))?;
    } else {
        providers
            .iter()
            .try_for_each(|provider| print_map(provider, &usage::of(provider, &fleet), args.all))?;
    }
    Ok(Outcome::of(
        providers
            .iter()
            .flat_map(|provider| &provider.status)
            .flat_map(|status| &status.findings),
    ))
}

async fn prove(
    global: &Global,
    objects: &Objects,
    provider: &InfrastructureProvider,
    template: &str,
) -> Result<Outcome> {
    let status = provider
        .status
        .as_ref()
        .context("the manager has not reported on the provider yet")?;
    if let Some(why) = &status.proofs_impossible {
        bail!("no template can be proved: {why}");
    }
    let wanted = match status.images_named(template)[..] {
        [image] => proof::new(provider, image, true),
        [] => bail!(
            "provider {} has not listed a template {template:?}",
            provider.name_any()
        ),
        _ => bail!("several templates are named {template:?}; give a path or an id"),
    };
    let (api, name) = (
        Api::<TemplateProof>::namespaced(objects.client.clone(), &objects.namespace),
        wanted.name_any(),
    );
    if let Some(uid) = api
        .get_metadata_opt(&name)
        .await?
        .and_then(|earlier| earlier.uid())
    {
        api.delete_opt(&name, &DeleteParams::default()).await?;
        let gone = tokio::time::timeout(
            REMOVAL_TIME,
            await_condition(api.clone(), &name, is_deleted(&uid)),
        )
        .await;
        gone.with_context(|| {
            format!("the VM of the last proof is still there; see TemplateProof {name}")
        })??;
    }
    match api.create(&PostParams::default(), &wanted).await {
        // The manager was quicker, because a step needs the template.
        Err(kube::Error::Api(status)) if status.is_already_exists() => {}
        outcome => drop(outcome?),
    }
    match global.output {
        Some(format) => output::data(format, &json!({"template": template, "proof": name}))?,
        None => output::line(format!(
            "Proving {template} as TemplateProof {name}. `refit templates` shows the result."
        ))?,
    }
    Ok(Outcome::Fine)
}

fn as_data(provider: &InfrastructureProvider, usage: &Usage) -> Value {
    let mut status = provider.status.clone().unwrap_or_default();
    for entry in &mut status.templates {
        entry.used_by = usage.users(&entry.template, entry.found.as_ref());
    }
    let with_users = |template: &Template| {
        let mut described = json!(template);
        described["usedBy"] = json!(usage.users(&template.name, Some(template)));
        described
    };
    json!({
        "provider": provider.name_any(),
        "templates": status.templates,
        "inventory": Value::from_iter(status.inventory.iter().map(with_users)),
        "allUsersKnown": usage.is_complete(),
        "proofs": status.proofs,
        "findings": status.findings,
    })
}

/// A dash says that nobody uses it, so it needs every user to be known.
fn users_cell(usage: &Usage, template: &str, found: Option<&Template>) -> String {
    match usage.users(template, found) {
        users if !users.is_empty() => users.join(", "),
        _ if usage.is_complete() => "-".into(),
        _ => "not known".into(),
    }
}

fn print_doubts(usage: &Usage) -> Result<()> {
    if usage.is_partial() {
        output::line(
            "\nSome objects could not be read with your rights, so there may be more users.",
        )?;
    }
    let unknown = Vec::from_iter(usage.unknown());
    if !unknown.is_empty() {
        output::line(format!(
            "\nThe images of {} cannot be read. Add their kind to the provider's spec.imageFields.",
            unknown.join(", ")
        ))?;
    }
    Ok(())
}

fn proof_row(proof: &Proof) -> [String; 3] {
    let health = proof::run::health(&proof.outcome);
    [proof.template.clone(), health.reason, health.message]
}

fn print_map(provider: &InfrastructureProvider, usage: &Usage, with_unmapped: bool) -> Result<()> {
    let status = provider.status.clone().unwrap_or_default();
    let ready = condition::find(&status.conditions, READY)
        .map_or("the manager has not reported yet", |ready| &ready.message);
    output::line(format!(
        "Provider {} ({}): {ready}\n",
        provider.name_any(),
        provider.spec.type_
    ))?;
    let found = status
        .templates
        .iter()
        .filter(|entry| entry.origin.is_some());
    let found: Vec<_> = found.map(EntryStatus::entry).collect();
    let mut entries: Vec<_> = provider.spec.templates.iter().chain(&found).collect();
    entries.sort_by_key(|entry| {
        (
            &entry.kube_version,
            &entry.flavor,
            entry.template.to_lowercase(),
        )
    });
    let mapped = entries.iter().map(|entry| {
        let judged = status.templates.iter().find(|judged| {
            judged.template == entry.template
                && judged.flavor == entry.flavor
                && judged.kube_version == entry.kube_version
        });
        let state = choice::status_of(provider, entry)
            .map_or(EntryState::Unverified, |judged| judged.state);
        let tie = judged
            .and_then(|judged| judged.loses_to.as_ref())
            .map(|winner| format!(", loses to {winner}"))
            .unwrap_or_default();
        let origin = judged.and_then(|judged| judged.origin);
        let origin = origin.map(|it| format!(" (by {it:?})")).unwrap_or_default();
        let found = judged.and_then(|judged| judged.found.as_ref());
        [
            entry.kube_version.to_string(),
            or_dash(&entry.flavor),
            entry.template.clone(),
            format!("{state:?}{origin}{tie}"),
            users_cell(usage, &entry.template, found),
        ]
    });
    let unmapped = usage
        .unmapped(provider)
        .into_iter()
        .filter(|_| with_unmapped);
    let unmapped = unmapped.map(|template| {
        [
            or_dash(&template.kube_version),
            "-".into(),
            template.name.clone(),
            "Not mapped".into(),
            users_cell(usage, &template.name, Some(&template)),
        ]
    });
    output::table(
        ["VERSION", "FLAVOR", "TEMPLATE", "STATE", "USED BY"],
        mapped.chain(unmapped),
    )?;
    print_doubts(usage)?;
    if !status.proofs.is_empty() {
        let mut rows: Vec<_> = status.proofs.iter().map(proof_row).collect();
        rows.sort();
        output::line("")?;
        output::table(["TEMPLATE", "PROOF", "RESULT"], rows)?;
    }
    if let Some(why) = &status.proofs_impossible {
        output::line(format!("\nTemplates are not proved: {why}."))?;
    }
    output::findings(&status.findings)
}
