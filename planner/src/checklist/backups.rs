//! When etcd is backed up. The manager takes one backup of a cluster at a time, beside its passes.

use kube::ResourceExt;
use refit_crds::{
    logbook::{Entry, Kind, Occasion, State},
    names,
    version::Version,
    wording::text,
};
use serde_json::json;

use super::desk::Desk;
use crate::{
    checks::{self, backups},
    cluster::{BackupRequest, BackupResult, FRESH},
    digest::short_digest,
    findings::Code,
    wait::{Reason, Wait},
    write::Action,
};

/// The occasion under which the logbook has the answer to that value of the annotation.
pub fn request_id(value: &str) -> String {
    short_digest(&json!(value))
}

fn open_request(desk: &Desk) -> Option<String> {
    let value = desk
        .input
        .upgrade
        .annotations()
        .get(names::BACKUP_ANNOTATION)?;
    Some(request_id(value)).filter(|id| desk.book.answered.as_ref() != Some(id))
}

fn result_of(desk: &Desk, request: &BackupRequest) -> Option<BackupResult> {
    let (last, result) = desk.input.snapshot.backup.as_ref()?;
    (last == request).then(|| result.clone())
}

/// A backup that someone has asked for is tried once.
pub fn answer_request(desk: &mut Desk) {
    let Some(occasion) = open_request(desk) else {
        return;
    };
    let request = BackupRequest {
        occasion: occasion.clone(),
        attempt: 1,
    };
    let refusal = match backups::store(desk.input) {
        Some(_) => backups::why_out_of_reach(desk.input).map(String::from),
        None => Some("the cluster's provider has no spec.backups".into()),
    };
    let Some(result) = refusal
        .map(BackupResult::Failed)
        .or_else(|| result_of(desk, &request))
    else {
        return desk.act(Action::BackUp(request));
    };
    let entry = Entry {
        occasion: occasion.clone(),
        ..Entry::new(Kind::Backup, "etcd", State::Running, desk.now())
    };
    note(desk, entry, result);
    desk.book.answered = Some(occasion);
}

pub fn before_step(desk: &mut Desk, occasion: &Occasion, goal: &Version) -> Result<(), Wait> {
    let input = desk.input;
    let name = &input.snapshot.control_plane.name;
    let last = desk.book.last_backup(occasion);
    let ended = last.and_then(|entry| entry.ended.as_ref());
    let is_fresh = ended.is_some_and(|ended| input.now.duration_since(ended.0) <= FRESH);
    let is_waived = checks::is_accepted(input, Some(goal), Code::BackupFailed.name(), name);
    if is_fresh && last.is_some_and(|entry| entry.state == State::Done || is_waived) {
        return Ok(());
    }
    let waiting = Wait::new(
        Reason::BackingUp,
        name,
        format!("etcd is being backed up before the step of {name}"),
    );
    if open_request(desk).is_some() {
        return Err(waiting);
    }
    let attempt = last.map_or(1, |entry| entry.attempt.saturating_add(1));
    let request = BackupRequest {
        occasion: occasion.id.clone(),
        attempt,
    };
    match result_of(desk, &request) {
        Some(BackupResult::Failed(cause)) if !is_waived => {
            let message = text!(
                "the step of {name} waits for a backup of etcd, which has failed: {cause}",
                name,
                cause
            );
            let remedy = text!(
                "Mend the cause. Refit tries again by itself, and at once after `refit retry`. To go without a backup, accept this finding in spec.acceptedFindings."
            );
            desk.findings
                .push(Code::BackupFailed.blocker(name, message, remedy));
            desk.act(Action::BackUp(request));
        }
        Some(result) => {
            let entry = Entry {
                attempt,
                ..desk.entry(Kind::Backup, "etcd", occasion)
            };
            note(desk, entry, result);
        }
        None => desk.act(Action::BackUp(request)),
    }
    Err(waiting)
}

fn note(desk: &mut Desk, mut entry: Entry, result: BackupResult) {
    match result {
        BackupResult::Stored { backup, kept } => {
            let message = format!(
                "etcd's revision {} is stored as {}",
                backup.revision, backup.name
            );
            desk.tell("BackupStored", message);
            (entry.state, entry.name) = (State::Done, backup.name);
            (entry.started, entry.ended) = (backup.taken, Some(backup.stored));
            desk.book.backups = kept;
        }
        BackupResult::Failed(cause) => {
            (entry.state, entry.cause) = (State::Failed, Some(cause));
            entry.ended = Some(desk.now());
        }
    }
    desk.book.entries.push(entry);
}
