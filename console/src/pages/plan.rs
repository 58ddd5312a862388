//! What a new version, a rollback, an abort or another template would do, and the button that confirms it.

use askama::Template;
use axum::{Form, extract::Query, response::Response};
use kube::ResourceExt;
use refit_controllers::runtime::objects::Objects;
use refit_crds::upgrade::{ClusterUpgrade, UpgradeStatus};
use refit_planner::{findings::Code, upgrade::request};
use serde::Deserialize;
use serde_json::json;

use super::{
    grid::Grid,
    proposal::{Aim, Proposal, Wish},
};
use crate::{
    change::{self, Hold},
    problem::{Problem, Result},
    ui::Ui,
    visit::{Place, Visit},
};

const CONSENT: &str = "rollback --skip-kubeadm-skew-check";

#[derive(Template)]
#[template(path = "plan.html")]
struct Page<'a> {
    ui: &'a Ui,
    place: &'a Place,
    wish: &'a Wish,
    hold: Hold,
    proposal: &'a Proposal,
    status: &'a UpgradeStatus,
    grid: Grid,
}

impl Page<'_> {
    fn heading(&self) -> String {
        let Self { ui, proposal, .. } = self;
        let stated = &proposal.intended.spec.version;
        match proposal.aim {
            Aim::Template => ui.with("Plan: a new template for {}", &self.wish.group),
            Aim::Abort => ui.with("Plan: give up {}", stated),
            Aim::Rollback => ui.with("Plan: roll back to {}", self.way_back()),
            Aim::Version if proposal.is_lower() => ui.with("Plan: go back to {}", stated),
            Aim::Version if self.status.steps.is_empty() && !proposal.is_blocked() => {
                ui.with("Plan: stay at {}", stated)
            }
            Aim::Version => ui.with("Plan: upgrade to {}", stated),
        }
    }

    /// Where Git states the version, a rollback leaves `spec.version` as it is.
    fn way_back(&self) -> String {
        let intended = &self.proposal.intended;
        let return_to = intended.given_up().and_then(|it| it.return_to.as_ref());
        let asked = return_to.unwrap_or(&intended.spec.version);
        let planned = self.status.target_version.as_ref();
        planned.map_or(asked.to_string(), ToString::to_string)
    }
}

async fn render(
    mut visit: Visit,
    place: &Place,
    wish: &Wish,
    proposal: &Proposal,
) -> Result<Response> {
    let (objects, ui) = (visit.objects(&place.namespace), &mut visit.ui);
    if proposal.has_finding(Code::ConsentNeeded) {
        let label = ui.t("Plan without the kubeadm skew check");
        ui.buttons.add(CONSENT, label);
    }
    if proposal.has_finding(Code::Downgrade) && proposal.stored.is_some() {
        ui.buttons.add("rollback", ui.t("Roll back…"));
    }
    ui.show(&Page {
        ui,
        place,
        wish,
        hold: Hold::of::<ClusterUpgrade>(&objects, &proposal.intended.metadata).await?,
        proposal,
        status: &proposal.status,
        grid: Grid::of(&proposal.status),
    })
}

pub async fn show(visit: Visit, place: Place, Query(wish): Query<Wish>) -> Result<Response> {
    let objects = visit.objects(&place.namespace);
    let proposal = Proposal::of(&objects, &visit.ui, &place, &wish).await?;
    render(visit, &place, &wish, &proposal).await
}

#[derive(Deserialize)]
pub struct Confirmation {
    seen: String,
    digest: String,
    /// The user has seen that the plan is blocked.
    #[serde(default)]
    force: bool,
}

async fn store(objects: &Objects, proposal: &Proposal, form: &Confirmation) -> Result<()> {
    let is_allowed = proposal.can_confirm() || (form.force && proposal.can_force());
    if proposal.digest() != form.digest || !is_allowed {
        return Err(Problem::stale());
    }
    let Some(stored) = &proposal.stored else {
        return change::create::<ClusterUpgrade>(objects, &json!(proposal.intended), false).await;
    };
    let spec = request::difference(&json!(stored.spec), &json!(proposal.intended.spec));
    change::patch::<ClusterUpgrade>(
        objects,
        &stored.name_any(),
        &form.seen,
        json!({"spec": spec}),
        false,
    )
    .await
}

pub async fn confirm(
    mut visit: Visit,
    place: Place,
    Query(wish): Query<Wish>,
    Form(form): Form<Confirmation>,
) -> Result<Response> {
    let objects = visit.objects(&place.namespace);
    let proposal = Proposal::of(&objects, &visit.ui, &place, &wish).await?;
    let outcome = store(&objects, &proposal, &form).await;
    match visit.ui.conclude(outcome, &place.cluster_url()) {
        Some(next) => Ok(next),
        None => render(visit, &place, &wish, &proposal).await,
    }
}
