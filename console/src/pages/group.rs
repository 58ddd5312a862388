//! A node group's template, and those that it could have instead.

use askama::Template;
use axum::response::Response;
use refit_controllers::observe::observe;
use refit_crds::upgrade::ClusterUpgrade;
use refit_planner::cluster::{Group, Snapshot};

use super::cluster;
use crate::{
    catalog::{self, Offer},
    change::Hold,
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
    offers: Vec<Offer>,
}

impl Page<'_> {
    fn suits(&self, offer: &Offer) -> bool {
        offer
            .version
            .as_ref()
            .is_none_or(|version| self.group.version.is_reported_as(version))
    }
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
    ui.show(&Page {
        hold: Hold::of::<ClusterUpgrade>(&objects, &upgrade.metadata).await?,
        ui,
        place: &place,
        group,
        present: ui.or_dash(&snapshot.image_of(group)),
        is_pinned: pin.is_some_and(|pin| pin.kube_version == group.version),
        offers: catalog::offers(&snapshot.provider.clone()?),
    })
}
