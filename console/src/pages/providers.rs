//! The providers, and each one's map.

use std::{collections::BTreeSet, iter::successors};

use askama::Template;
use axum::{Form, http::HeaderMap, response::Response};
use futures::TryFutureExt;
use kube::ResourceExt;
use refit_controllers::observe::read_fleet;
use refit_crds::{
    condition::{self, READY},
    proof::Outcome,
    provider::{EntryOrigin, EntryState, InfrastructureProvider, ProviderStatus, TemplateEntry},
    version::{Minor, Version},
};
use refit_planner::{choice, proof, usage};
use serde::Deserialize;
use serde_json::json;

use super::{
    images::{self, Image},
    readable, summary,
};
use crate::{
    catalog::{self, Offer},
    change::{self, Hold},
    frame::REFRESH_HEADER,
    listing::{self, Listing},
    problem::{Problem, Result},
    ui::Ui,
    visit::{Listed, Place, Visit},
    words::say,
};

/// A slip of the hand in a version must not draw a table of millions of gaps.
const GAPS_LIMIT: usize = 20;

struct Overview {
    namespace: String,
    name: String,
    platform: String,
    state: &'static str,
    minors: BTreeSet<Minor>,
    summary: String,
}

impl Overview {
    fn of(provider: &InfrastructureProvider) -> Self {
        let conditions = provider
            .status
            .as_ref()
            .map_or(&[][..], |status| &status.conditions);
        Self {
            namespace: provider.namespace().unwrap_or_default(),
            name: provider.name_any(),
            platform: provider.spec.type_.clone(),
            state: match conditions {
                [] => "Pending",
                _ if condition::is_true(conditions, READY) => "Ready",
                _ => "NotReady",
            },
            minors: provider
                .clone()
                .with_joined_entries()
                .spec
                .templates
                .iter()
                .map(|entry| entry.kube_version.minor())
                .collect(),
            summary: summary(conditions),
        }
    }
}

#[derive(Template)]
#[template(path = "providers.html")]
struct List<'a> {
    ui: &'a Ui,
    within: Option<Vec<String>>,
    providers: Vec<Overview>,
}

pub async fn list(visit: Visit) -> Result<Response> {
    let Listed { items, within } = visit
        .everywhere(|objects| readable(objects).map_err(Problem::from))
        .await?;
    visit.ui.show(&List {
        ui: &visit.ui,
        within,
        providers: items.iter().map(Overview::of).collect(),
    })
}

struct Entry<'a> {
    index: usize,
    entry: &'a TemplateEntry,
    state: EntryState,
    message: &'a str,
    origin: Option<EntryOrigin>,
    loses_to: Option<&'a String>,
    proof: Option<&'a Outcome>,
}

impl Entry<'_> {
    fn proof_text(&self) -> String {
        self.proof
            .map(|outcome| proof::run::health(outcome).message)
            .unwrap_or_default()
    }
}

/// Each minor from the map's lowest to its highest, with its entries.
fn table<'a>(
    provider: &'a InfrastructureProvider,
    status: &'a ProviderStatus,
) -> Vec<(Minor, Vec<Entry<'a>>)> {
    let describe = |(index, entry): (usize, &'a TemplateEntry)| {
        let judged = status.templates.iter().find(|it| {
            (&it.template, &it.kube_version, &it.flavor)
                == (&entry.template, &entry.kube_version, &entry.flavor)
        });
        Entry {
            index,
            entry,
            state: judged.map_or(EntryState::Unverified, |it| it.state),
            message: judged.map_or("", |it| &it.message),
            origin: judged.and_then(|it| it.origin),
            loses_to: judged.and_then(|it| it.loses_to.as_ref()),
            proof: judged.and_then(|it| proof::of(&status.proofs, it.found.as_ref()?)),
        }
    };
    let mut entries: Vec<_> = provider.spec.templates.iter().enumerate().collect();
    entries.sort_by_key(|(_, entry)| {
        (
            &entry.kube_version,
            &entry.flavor,
            entry.template.to_lowercase(),
        )
    });
    let mut minors = Overview::of(provider).minors;
    if let (Some(&low), Some(&high)) = (minors.first(), minors.last()) {
        minors.extend(
            successors(Some(low), |it| Some(it.next()))
                .take_while(|it| *it < high)
                .take(GAPS_LIMIT),
        );
    }
    let of_minor = |minor| {
        entries
            .iter()
            .filter(move |(_, entry)| entry.kube_version.minor() == minor)
            .copied()
    };
    minors
        .into_iter()
        .map(|minor| (minor, of_minor(minor).map(describe).collect()))
        .collect()
}

#[derive(Default)]
struct Users {
    /// The mapped templates and then the others, each with its users.
    rows: Vec<(String, Vec<String>)>,
    is_complete: bool,
}

/// It reads every Machine that the user may see, which is too much for each refresh.
async fn users(visit: &Visit, place: &Place, provider: &InfrastructureProvider) -> Result<Users> {
    let fleet = read_fleet(
        &visit.objects(&place.namespace),
        &visit.ui.named_namespaces(),
    )
    .await?;
    let usage = usage::of(provider, &fleet);
    let mapped = provider.spec.templates.iter().map(|entry| {
        let found = choice::status_of(provider, entry).and_then(|it| it.found.as_ref());
        (entry.template.clone(), usage.users(&entry.template, found))
    });
    let unmapped = usage.unmapped(provider).into_iter();
    let unmapped = unmapped.map(|it| (it.name.clone(), usage.users(&it.name, Some(&it))));
    Ok(Users {
        rows: mapped.chain(unmapped).collect(),
        is_complete: usage.is_complete(),
    })
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Edit {
    seen: String,
    template: String,
    version: String,
    flavor: String,
    remove: Option<usize>,
    refresh: bool,
}

#[derive(Template)]
#[template(path = "provider.html")]
struct Page<'a> {
    ui: &'a Ui,
    hold: Hold,
    overview: Overview,
    contact: Option<&'a String>,
    status: &'a ProviderStatus,
    table: Vec<(Minor, Vec<Entry<'a>>)>,
    users: Users,
    offers: Vec<Offer>,
    listing: Listing,
    images: Vec<Image>,
    form: &'a Edit,
}

async fn find(visit: &Visit, place: &Place) -> Result<InfrastructureProvider> {
    let found = visit.objects(&place.namespace).get_own(&place.name).await?;
    found.ok_or_else(|| Problem::missing(visit.ui.with("There is no provider {}.", &place.name)))
}

async fn render(visit: &Visit, place: &Place, form: &Edit, is_refresh: bool) -> Result<Response> {
    // They come after the spec's own, whose indices stay.
    let provider = find(visit, place).await?.with_joined_entries();
    let status = provider.status.clone().unwrap_or_default();
    let users = match is_refresh {
        true => Users::default(),
        false => users(visit, place, &provider).await?,
    };
    let objects = visit.objects(&place.namespace);
    let hold = Hold::of::<InfrastructureProvider>(&objects, &provider.metadata).await?;
    visit.ui.show(&Page {
        users,
        listing: Listing::of(&provider, &hold),
        images: images::of_provider(&objects, &place.name).await?,
        hold,
        ui: &visit.ui,
        overview: Overview::of(&provider),
        contact: provider.spec.contact.as_ref(),
        status: &status,
        table: table(&provider, &status),
        offers: catalog::offers(&provider),
        form,
    })
}

pub async fn show(visit: Visit, place: Place, headers: HeaderMap) -> Result<Response> {
    render(
        &visit,
        &place,
        &Edit::default(),
        headers.contains_key(REFRESH_HEADER),
    )
    .await
}

fn new_entry(provider: &InfrastructureProvider, form: &Edit) -> Result<TemplateEntry> {
    let [template, version, flavor] = [&form.template, &form.version, &form.flavor]
        .map(|text| Some(text.trim().to_owned()).filter(|it| !it.is_empty()));
    let template = template.ok_or_else(|| Problem::invalid(say("Choose a template.")))?;
    let known = || {
        catalog::offers(provider)
            .into_iter()
            .find(|offer| offer.reference == template)?
            .version
    };
    let version = version
        .or_else(known)
        .ok_or_else(|| Problem::invalid(say("The template states no version. Give one.")))?;
    let kube_version: Version = version.parse().map_err(Problem::invalid)?;
    let mut entries = provider.spec.templates.iter();
    if entries.any(|it| {
        (&it.kube_version, &it.template, &it.flavor) == (&kube_version, &template, &flavor)
    }) {
        return Err(Problem::invalid(say("The map already has that entry.")));
    }
    Ok(TemplateEntry::new(kube_version, template, flavor))
}

async fn store(visit: &Visit, place: &Place, form: &Edit) -> Result<()> {
    let provider = find(visit, place).await?;
    let mut entries = provider.spec.templates.clone();
    match form.remove {
        Some(index) if index < entries.len() => drop(entries.remove(index)),
        Some(_) => return Err(Problem::stale()),
        None => entries.push(new_entry(&provider, form)?),
    }
    let (objects, patch) = (
        visit.objects(&place.namespace),
        json!({"spec": {"templates": entries}}),
    );
    change::patch::<InfrastructureProvider>(&objects, &place.name, &form.seen, patch, false).await
}

pub async fn edit(mut visit: Visit, place: Place, Form(form): Form<Edit>) -> Result<Response> {
    let outcome = match form.refresh {
        true => listing::refresh(&visit.objects(&place.namespace), &place.name).await,
        false => store(&visit, &place, &form).await,
    };
    match visit.ui.conclude(
        outcome,
        &format!("/providers/{}/{}", place.namespace, place.name),
    ) {
        Some(next) => Ok(next),
        None => render(&visit, &place, &form, false).await,
    }
}
