//! One cluster's upgrade as it goes, and the buttons that steer it.

use askama::Template;
use axum::{Form, response::Response};
use kube::{ResourceExt, api::ObjectMeta};
use refit_controllers::{
    observe::{history, likely_providers, observe, of_cluster},
    runtime::objects::Objects,
};
use refit_crds::{
    capi::Cluster,
    history::PastStep,
    provider::ProviderRef,
    upgrade::{ClusterUpgrade, UpgradeStatus},
    version::Minor,
};
use refit_planner::{
    cluster::{MachineState, Snapshot},
    digest::short_digest,
    findings::elapsed,
    upgrade::request,
};
use serde::Deserialize;
use serde_json::json;

use super::{grid::Grid, summary};
use crate::{
    change::{self, Hold},
    problem::{Problem, Result},
    ui::Ui,
    visit::{Place, Visit},
    words::say,
};

/// Something that waits for approval. With no group, it is the plan.
struct Waiting {
    group: String,
    effects: Vec<String>,
    digest: String,
}

#[derive(Template)]
#[template(path = "cluster.html")]
struct Page<'a> {
    ui: &'a Ui,
    place: &'a Place,
    hold: Hold,
    upgrade: Option<&'a ClusterUpgrade>,
    /// For a cluster that has no ClusterUpgrade yet.
    providers: Vec<String>,
    status: &'a UpgradeStatus,
    summary: String,
    grid: Grid,
    approvals: Vec<Waiting>,
    snapshot: Option<Result<Snapshot>>,
    history: Result<Vec<PastStep>>,
}

impl Page<'_> {
    fn machines(&self, group: &str) -> Vec<(String, String, MachineState)> {
        let groups = self
            .snapshot
            .iter()
            .flatten()
            .flat_map(Snapshot::groups)
            .filter(|it| it.name == group);
        let machines = groups.flat_map(|group| {
            group.machines.iter().map(|machine| {
                (
                    machine.shown_name().into(),
                    self.ui.or_dash(&machine.kubelet),
                    MachineState::of(group, machine),
                )
            })
        });
        machines.collect()
    }

    fn is_ahead(&self, minor: &Minor) -> bool {
        let [running, target] = [&self.status.current_version, &self.status.target_version];
        let [running, target] =
            [running, target].map(|version| version.as_ref().map(|it| it.minor()));
        Some(*minor) > running && Some(*minor) != target
    }

    fn took(&self, step: &PastStep) -> String {
        elapsed(step.started.0, step.ended.0)
    }
}

pub async fn find(
    objects: &Objects,
    ui: &Ui,
    name: &str,
) -> Result<(Cluster, Option<ClusterUpgrade>)> {
    let (cluster, upgrades) =
        futures::try_join!(objects.get::<Cluster>(name), of_cluster(objects, name))?;
    let cluster =
        cluster.ok_or_else(|| Problem::missing(ui.with("There is no Cluster {}.", name)))?;
    Ok((cluster, upgrades.into_iter().next()))
}

pub fn needed(upgrade: Option<ClusterUpgrade>) -> Result<ClusterUpgrade> {
    upgrade.ok_or_else(|| Problem::missing(say("The cluster has no stated version yet.")))
}

fn spelt(ProviderRef { name, namespace }: ProviderRef) -> String {
    namespace.map_or(name.clone(), |namespace| format!("{namespace}/{name}"))
}

fn approvals(upgrade: &ClusterUpgrade, status: &UpgradeStatus) -> Vec<Waiting> {
    let has_plan = status
        .unapproved
        .as_ref()
        .is_some_and(|unapproved| !unapproved.plan.is_empty());
    let subjects = has_plan
        .then(Vec::new)
        .into_iter()
        .chain(status.groups.iter().map(|it| vec![it.name.clone()]));
    let waiting = subjects.filter_map(|groups| {
        let request::Approval { patch, effects } = request::approve(upgrade, &groups).ok()?;
        Some(Waiting {
            group: groups.concat(),
            effects,
            digest: short_digest(&patch),
        })
    });
    waiting.collect()
}

pub async fn show(visit: Visit, place: Place) -> Result<Response> {
    let objects = visit.objects(&place.namespace);
    let (cluster, upgrade) = find(&objects, &visit.ui, &place.name).await?;
    let status = upgrade
        .as_ref()
        .and_then(|upgrade| upgrade.status.clone())
        .unwrap_or_default();
    let metadata = upgrade
        .as_ref()
        .map_or_else(ObjectMeta::default, |upgrade| upgrade.metadata.clone());
    let (providers, snapshot) = match &upgrade {
        Some(upgrade) => (
            Vec::new(),
            Some(async { Ok(observe(&objects, upgrade).await??) }.await),
        ),
        None => (likely_providers(&objects, &cluster).await?, None),
    };
    let page = Page {
        ui: &visit.ui,
        place: &place,
        hold: Hold::of::<ClusterUpgrade>(&objects, &metadata).await?,
        history: history(&objects, &cluster)
            .await
            .map(|history| history.steps)
            .map_err(Problem::from),
        upgrade: upgrade.as_ref(),
        providers: providers.into_iter().map(spelt).collect(),
        status: &status,
        summary: summary(&status.conditions),
        grid: Grid::of(&status),
        approvals: upgrade
            .iter()
            .flat_map(|upgrade| approvals(upgrade, &status))
            .collect(),
        snapshot,
    };
    visit.ui.show(&page)
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Action {
    Pause,
    Resume,
    Retry,
    Approve,
}

#[derive(Deserialize)]
pub struct Control {
    action: Action,
    seen: String,
    #[serde(default)]
    group: String,
    /// Of the approval that was shown: the plan can change while the spec does not.
    #[serde(default)]
    digest: String,
}

async fn carry_out(visit: &Visit, place: &Place, form: Control) -> Result<()> {
    let objects = visit.objects(&place.namespace);
    let upgrade = needed(find(&objects, &visit.ui, &place.name).await?.1)?;
    let spec = match form.action {
        Action::Pause => json!({"suspend": true}),
        Action::Resume => json!({"suspend": false}),
        Action::Retry => request::retry(&upgrade),
        Action::Approve => {
            let groups = Vec::from_iter(Some(form.group).filter(|group| !group.is_empty()));
            let patch = request::approve(&upgrade, &groups)
                .ok()
                .map(|approval| approval.patch);
            patch
                .filter(|patch| short_digest(patch) == form.digest)
                .ok_or_else(Problem::stale)?
        }
    };
    change::patch::<ClusterUpgrade>(
        &objects,
        &upgrade.name_any(),
        &form.seen,
        json!({"spec": spec}),
        false,
    )
    .await
}

pub async fn control(
    mut visit: Visit,
    place: Place,
    Form(form): Form<Control>,
) -> Result<Response> {
    let outcome = carry_out(&visit, &place, form).await;
    match visit.ui.conclude(outcome, &place.cluster_url()) {
        Some(next) => Ok(next),
        None => show(visit, place).await,
    }
}
