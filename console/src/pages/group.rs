//! A node group's template, and those that it could have instead.

use askama::Template;
use axum::response::Response;
use refit_controllers::observe::observe;
use refit_crds::{
    provider::InfrastructureProvider,
    upgrade::{ClusterUpgrade, StepState},
    version::Version,
};
use refit_planner::cluster::{Group, Snapshot};

use super::cluster;
use crate::{
    catalog::{self, Offer},
    change::Hold,
    listing::{self, Listing},
    problem::{Problem, Result},
    ui::Ui,
    visit::{Place, Visit},
};

#[derive(Template)]
#[template(path = "group.html")]
struct Page<'a> {
    ui: &'a Ui,
    place: &'a Place,
    hold: Hold,
    group: &'a Group,
    present: String,
    is_pinned: bool,
    /// The version of the group's next nodes. A template of any other would not be used.
    version: &'a Version,
    offers: Vec<Offer>,
    listing: Listing,
}

pub fn find<'a>(snapshot: &'a Snapshot, ui: &Ui, name: &str) -> Result<&'a Group> {
    let found = snapshot.groups().find(|group| group.name == name);
    found.ok_or_else(|| Problem::missing(ui.with("The cluster has no group {}.", name)))
}

pub async fn show(visit: Visit, place: Place) -> Result<Response> {
    let (objects, ui) = (visit.objects(&place.namespace), &visit.ui);
    let upgrade = cluster::needed(cluster::find(&objects, ui, &place.name).await?.1)?;
    let snapshot = observe(&objects, &upgrade).await??;
    let (group, pin) = (
        find(&snapshot, ui, &place.part)?,
        upgrade.spec.pinned_templates.get(&place.part),
    );
    let provider = snapshot.provider.clone()?;
    let home = visit.objects(upgrade.spec.provider_ref.namespace_or(&place.namespace));
    let of_provider = Hold::of::<InfrastructureProvider>(&home, &provider.metadata).await?;
    let mut steps = upgrade.status.iter().flat_map(|status| &status.steps);
    let next = steps.find(|step| step.group == group.name && step.state != StepState::Done);
    let version = next.map_or(&group.version, |step| &step.to);
    let mut offers = catalog::offers(&provider);
    offers.sort_by_key(|offer| !offer.suits(version));
    ui.show(&Page {
        hold: Hold::of::<ClusterUpgrade>(&objects, &upgrade.metadata).await?,
        ui,
        place: &place,
        group,
        present: ui.or_dash(&snapshot.image_of(group)),
        is_pinned: pin.is_some_and(|pin| pin.kube_version == group.version),
        version,
        offers,
        listing: Listing::of(&provider, &of_provider),
    })
}

pub async fn refresh(mut visit: Visit, place: Place) -> Result<Response> {
    let objects = visit.objects(&place.namespace);
    let upgrade = cluster::needed(cluster::find(&objects, &visit.ui, &place.name).await?.1)?;
    let provider = &upgrade.spec.provider_ref;
    let home = visit.objects(provider.namespace_or(&place.namespace));
    let outcome = listing::refresh(&home, &provider.name).await;
    let here = format!("{}/groups/{}", place.cluster_url(), place.part);
    match visit.ui.conclude(outcome, &here) {
        Some(next) => Ok(next),
        None => show(visit, place).await,
    }
}
