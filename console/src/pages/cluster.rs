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
    finding::Finding,
    history::PastStep,
    provider::ProviderRef,
    upgrade::{ClusterUpgrade, Phase, UpgradeStatus},
    version::Minor,
};
use refit_planner::{
    cluster::{MachineState, Snapshot},
    upgrade::request,
};
use serde::Deserialize;
use serde_json::json;

use super::{
    approvals::{self, Approval},
    grid::Grid,
    summary,
};
use crate::{
    change::{self, Hold},
    problem::{Problem, Result},
    ui::Ui,
    visit::{Place, Visit},
    words::say,
};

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
    approvals: Vec<Approval>,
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

    /// The finding by which the cluster is blocked. The summary only repeats it, in English.
    fn blocker(&self) -> Option<&Finding> {
        let mut findings = self.status.findings.iter();
        findings.find(|it| it.blocks() && it.message == self.summary)
    }

    fn is_ahead(&self, minor: &Minor) -> bool {
        let [running, target] = [&self.status.current_version, &self.status.target_version];
        let [running, target] =
            [running, target].map(|version| version.as_ref().map(|it| it.minor()));
        Some(*minor) > running && Some(*minor) != target
    }

    fn took(&self, step: &PastStep) -> String {
        match step.ended.0.duration_since(step.started.0).as_mins() {
            ..1 => self.ui.t("under a minute"),
            minutes => self.ui.with("{} min", minutes),
        }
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

/// Those that the page shows, beside the ones that lead to a later minor.
fn add_buttons(ui: &mut Ui, upgrade: &ClusterUpgrade, approvals: &[Approval]) {
    let status = upgrade.status.clone().unwrap_or_default();
    let mut waits = status.waiting.iter();
    let can_retry =
        status.phase == Phase::Blocked || waits.any(|it| it.message.contains("`refit retry "));
    let is_given_up = upgrade.given_up().is_some();
    let is_under_way = status.phase != Phase::UpToDate && !is_given_up;
    let again = ui.with("Ask for {} again…", &upgrade.spec.version);
    let offered = [
        ("pause", ui.t("Pause"), true),
        ("resume", ui.t("Resume"), true),
        ("retry", ui.t("Try again"), can_retry),
        ("abort", ui.t("Abort…"), is_under_way),
        ("rollback", ui.t("Roll back…"), true),
        ("upgrade", again, is_given_up),
    ];
    for (command, label, is_shown) in offered {
        if is_shown {
            ui.buttons.add(command, label);
        }
    }
    for approval in approvals {
        ui.buttons.add(&approval.command, approval.label.clone());
    }
}

pub async fn show(mut visit: Visit, place: Place) -> Result<Response> {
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
    let hold = Hold::of::<ClusterUpgrade>(&objects, &metadata).await?;
    let mut approvals = Vec::new();
    if let Some(upgrade) = &upgrade {
        approvals = approvals::of(&visit.ui, upgrade);
        visit
            .ui
            .unattended
            .get_or_insert_default()
            .consider(upgrade);
        if !hold.read_only {
            add_buttons(&mut visit.ui, upgrade, &approvals);
        }
    }
    let page = Page {
        ui: &visit.ui,
        place: &place,
        hold,
        history: history(&objects, &cluster)
            .await
            .map(|history| history.steps)
            .map_err(Problem::from),
        upgrade: upgrade.as_ref(),
        providers: providers.into_iter().map(spelt).collect(),
        status: &status,
        summary: summary(&status.conditions),
        grid: Grid::of(&status),
        approvals,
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
    /// Of the approval that was shown.
    #[serde(default)]
    digest: String,
}

async fn carry_out(visit: &Visit, place: &Place, form: Control) -> Result<()> {
    let objects = visit.objects(&place.namespace);
    let upgrade = needed(find(&objects, &visit.ui, &place.name).await?.1)?;
    let patch = match form.action {
        Action::Pause => json!({"spec": {"suspend": true}}),
        Action::Resume => json!({"spec": {"suspend": false}}),
        Action::Retry => json!({"spec": request::retry(&upgrade)}),
        Action::Approve => {
            let mut waiting = approvals::of(&visit.ui, &upgrade).into_iter();
            let shown = waiting.find(|approval| approval.digest() == form.digest);
            shown.ok_or_else(Problem::stale)?.patch
        }
    };
    change::patch::<ClusterUpgrade>(&objects, &upgrade.name_any(), &form.seen, patch, false).await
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
