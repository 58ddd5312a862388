//! The status of each item.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use refit_crds::{
    condition::{Health, State},
    node::{Contribution, ItemStatus, NodeConfigItem, NodeNote, NodePhase},
};

use super::{
    blame::failure,
    exemption::DRAIN_STALLED,
    member::{Member, brief},
    model::Cluster,
    slots::{HALTED, OVERDUE},
    stages::ENCRYPTION_HELD,
    trial::{TRIAL, TRIAL_FAILED, Trials},
};
use crate::{
    findings::{Code, tidy},
    node::{certificates, labels, merge::selects},
};

const LISTED: usize = 20;

pub(super) fn statuses(
    cluster: &Cluster,
    members: &[Member],
    trials: &Trials,
    now: Timestamp,
) -> Vec<(String, ItemStatus)> {
    let live = cluster
        .items
        .iter()
        .filter_map(|(name, item)| Some((name, item.as_ref().ok()?)));
    let live = live.filter(|(_, item)| item.metadata.deletion_timestamp.is_none());
    live.filter_map(|(name, item)| {
        let mut status = tally(name, item, cluster, members, trials);
        let previous = item
            .status
            .as_ref()
            .map_or(&[][..], |status| &status.conditions);
        status.conditions = health(&status).conditions(previous, item.metadata.generation, now);
        status.failed.truncate(LISTED);
        status.waiting.truncate(LISTED);
        status.findings.truncate(LISTED);
        (item.status.as_ref() != Some(&status)).then(|| (name.clone(), status))
    })
    .collect()
}

fn tally(
    name: &str,
    item: &NodeConfigItem,
    cluster: &Cluster,
    members: &[Member],
    trials: &Trials,
) -> ItemStatus {
    let is_member = |name: &str| {
        members
            .binary_search_by_key(&name, |member| member.name)
            .is_ok()
    };
    let newcomers = cluster.nodes.iter().filter(|(name, _)| !is_member(name));
    let newcomers = newcomers
        .filter(|(_, node)| selects(item, &labels::trusted(node, None)))
        .count();
    let planned = (newcomers
        + members
            .iter()
            .filter(|member| selects(item, &member.labels))
            .count()) as u32;
    let mut status = ItemStatus {
        observed_generation: item.metadata.generation,
        planned,
        ..ItemStatus::default()
    };
    let (mut merges, mut stopped) = (BTreeSet::new(), BTreeMap::new());
    for member in members {
        let Some(Contribution { digest, .. }) =
            member.wanted.items.iter().find(|it| it.name == name)
        else {
            continue;
        };
        let note = |reason: &str, message: &str| NodeNote {
            node: member.name.into(),
            reason: reason.into(),
            message: brief(message),
        };
        let staging = member.staging.as_ref().filter(|(item, _)| item == name);
        let renews = item.spec.config.kubecerts.is_some();
        if let Some(message) = failure(member, name).filter(|_| member.has(digest)) {
            status.failed.push(note("Failed", message));
        } else if let Some(message) = held_renewal(member).filter(|_| renews) {
            status.waiting.push(note(EXPIRING, &message));
        } else if let Some((_, waiting)) = staging.filter(|_| member.has_applied(digest)) {
            status.waiting.push(note(&waiting.reason, &waiting.message));
        } else if member.has_applied(digest) {
            status.applied += 1;
        } else if let Some(waiting) = &member.waiting {
            status.waiting.push(note(&waiting.reason, &waiting.message));
        } else if let Some(cause) = member.trouble().filter(|_| member.has(digest)) {
            status.waiting.push(note(OTHER_FAILED, &cause));
        } else if let Some(agent) = member
            .status()
            .filter(|it| member.is_working() && !it.message.is_empty())
        {
            status.waiting.extend(
                (member.phase != NodePhase::Pending).then(|| note("Applying", &agent.message)),
            );
        }
        stopped.extend(trials.stopped.get_key_value(digest));
        if merges.insert(std::sync::Arc::as_ptr(&member.wanted)) {
            let own = member
                .wanted
                .findings
                .iter()
                .filter(|(_, items)| items.iter().any(|item| item == name));
            status
                .findings
                .extend(own.map(|(finding, _)| finding.clone()));
        }
    }
    status.stopped = stopped.into_values().cloned().collect();
    status.findings = tidy(status.findings);
    status.waiting.sort_by_key(|note| rank(&note.reason));
    status
}

const OTHER_FAILED: &str = "OtherItemFailed";
const EXPIRING: &str = "CertificatesExpiring";

/// When the node's certificates expire and what holds the node up, once that is worth someone's time.
fn held_renewal(member: &Member) -> Option<String> {
    let expiry = member.status()?.certificates_expire.as_ref()?.0;
    certificates::is_near(expiry, member.now).then_some(())?;
    let waiting = member.waiting.as_ref().map(|it| it.message.clone());
    let cause = waiting.or_else(|| member.trouble())?;
    Some(format!(
        "its certificates expire at {expiry:.0}, and their renewal is held up: {cause}"
    ))
}

/// Causes that need someone come first, and those that only follow from another node's come last.
fn rank(reason: &str) -> u8 {
    let blockers = [Code::SecretUnusable, Code::SettingUnusable, Code::Malformed].map(Code::name);
    match reason {
        OVERDUE | EXPIRING => 0,
        TRIAL_FAILED | HALTED | OTHER_FAILED | DRAIN_STALLED | ENCRYPTION_HELD => 1,
        _ if blockers.contains(&reason) => 1,
        TRIAL | "NoSlot" | "ControlPlaneBusy" => 3,
        _ => 2,
    }
}

fn health(status: &ItemStatus) -> Health {
    let count = format!("applied on {} of {} nodes", status.applied, status.planned);
    let about = |note: &NodeNote| format!("{count}; {}: {}", note.node, note.message);
    match (status.failed.first(), status.waiting.first()) {
        (Some(note), _) => Health::new(State::Stalled, "NodeFailed", about(note)),
        (_, Some(note)) if rank(&note.reason) <= 1 => {
            Health::new(State::Stalled, &note.reason, about(note))
        }
        (_, Some(note)) => Health::new(State::Reconciling, &note.reason, about(note)),
        _ if status.applied < status.planned => Health::new(State::Reconciling, "Applying", count),
        _ if status.planned == 0 => {
            Health::new(State::Ready, "NoNodes", "the selector matches no node")
        }
        _ => Health::new(State::Ready, "Applied", count),
    }
}
