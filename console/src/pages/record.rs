//! What has been done to a cluster, and who asked: its change record, its logbook and its backups.

use askama::Template;
use axum::{Form, response::Response};
use jiff::Timestamp;
use kube::ResourceExt;
use refit_controllers::observe::{history, logbook, stored_record};
use refit_crds::{
    logbook::Logbook,
    names::BACKUP_ANNOTATION,
    provider::InfrastructureProvider,
    record::{Attempt, Change},
    upgrade::{AcceptedFinding, ClusterUpgrade},
};
use refit_planner::{checklist::request_id, record::with_history};
use serde::Deserialize;
use serde_json::json;

use super::cluster;
use crate::{
    change::{self, Hold},
    problem::Result,
    ui::Ui,
    visit::{Place, Visit},
};

#[derive(Template)]
#[template(path = "record.html")]
struct Page<'a> {
    ui: &'a Ui,
    place: &'a Place,
    changes: Vec<Change>,
    attempts: Vec<Attempt>,
    accepted: Vec<AcceptedFinding>,
    book: Logbook,
    /// Present if the user may ask for a backup.
    hold: Option<Hold>,
    awaits_backup: bool,
}

async fn can_back_up(visit: &Visit, place: &Place, upgrade: &ClusterUpgrade) -> bool {
    let reference = &upgrade.spec.provider_ref;
    let home = visit.objects(reference.namespace_or(&place.namespace));
    let provider = home.get_own::<InfrastructureProvider>(&reference.name);
    matches!(provider.await, Ok(Some(provider)) if provider.spec.backups.is_some())
}

pub async fn show(visit: Visit, place: Place) -> Result<Response> {
    let objects = visit.objects(&place.namespace);
    let (cluster, upgrade) = cluster::find(&objects, &visit.ui, &place.name).await?;
    let (history, book) =
        futures::try_join!(history(&objects, &cluster), logbook(&objects, &place.name))?;
    let record = stored_record(&cluster.metadata, upgrade.as_ref());
    let mut hold = None;
    if let Some(upgrade) = &upgrade
        && can_back_up(&visit, &place, upgrade).await
    {
        hold = Some(Hold::of::<ClusterUpgrade>(&objects, &upgrade.metadata).await?);
    }
    let request = upgrade
        .as_ref()
        .and_then(|it| it.annotations().get(BACKUP_ANNOTATION))
        .map(|value| request_id(value));
    visit.ui.show(&Page {
        ui: &visit.ui,
        place: &place,
        attempts: with_history(&record.attempts, &history),
        changes: record.changes,
        awaits_backup: request.is_some() && request != book.answered,
        accepted: upgrade
            .map(|it| it.spec.accepted_findings)
            .unwrap_or_default(),
        book,
        hold: hold.filter(|hold| !hold.read_only),
    })
}

#[derive(Deserialize)]
pub struct BackupRequest {
    seen: String,
}

async fn ask_for_backup(visit: &Visit, place: &Place, seen: &str) -> Result<()> {
    let objects = visit.objects(&place.namespace);
    let upgrade = cluster::needed(cluster::find(&objects, &visit.ui, &place.name).await?.1)?;
    let patch =
        json!({"metadata": {"annotations": {BACKUP_ANNOTATION: Timestamp::now().to_string()}}});
    change::patch::<ClusterUpgrade>(&objects, &upgrade.name_any(), seen, patch, false).await
}

pub async fn back_up(
    mut visit: Visit,
    place: Place,
    Form(form): Form<BackupRequest>,
) -> Result<Response> {
    let outcome = ask_for_backup(&visit, &place, &form.seen).await;
    let here = format!("{}/record", place.cluster_url());
    match visit.ui.conclude(outcome, &here) {
        Some(next) => Ok(next),
        None => show(visit, place).await,
    }
}
