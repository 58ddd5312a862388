//! The status of each item.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use refit_crds::{
    condition::{Health, State},
    node::{Contribution, ItemStatus, NodeConfigItem, NodeNote, NodePhase, SettingError},
};

use super::{
    member::{Member, brief},
    model::Cluster,
    slots::{HALTED, OVERDUE},
    trial::{TRIAL, TRIAL_FAILED, Trials},
};
use crate::{
    findings::{Code, tidy},
    node::{
        labels,
        merge::{entry_key, selects},
    },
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
        if let Some(message) = failure(member, name).filter(|_| member.has(digest)) {
            status.failed.push(note("Failed", message));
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

/// Causes that need someone come first, and those that only follow from another node's come last.
fn rank(reason: &str) -> u8 {
    let blockers = [Code::SecretUnusable, Code::SettingUnusable, Code::Malformed].map(Code::name);
    match reason {
        OVERDUE => 0,
        TRIAL_FAILED | HALTED | OTHER_FAILED => 1,
        _ if blockers.contains(&reason) => 1,
        TRIAL | "NoSlot" | "ControlPlaneBusy" => 3,
        _ => 2,
    }
}

/// The first of the node's errors that is this item's.
fn failure<'a>(member: &Member<'a>, item: &str) -> Option<&'a str> {
    let status = member
        .status()
        .filter(|_| member.phase == NodePhase::Failed)?;
    let blamed = |error: &SettingError| culprits(member, error).contains(&item);
    match &status.errors[..] {
        [] => blamed(&SettingError::default()).then_some(&status.message),
        errors => errors
            .iter()
            .find(|error| blamed(error))
            .map(|error| &*error.message),
    }
}

/// The items that set the entry; failing that, the section; failing that, anything. Changed ones go first.
fn culprits<'a>(member: &Member<'a>, error: &SettingError) -> Vec<&'a str> {
    let entry = format!("[{}]", entry_key(&error.section, &error.key));
    let in_section = |setting: &str| setting.split(['.', '[']).next() == Some(&error.section);
    let tests: [&dyn Fn(&str) -> bool; 3] = [
        &|it| in_section(it) && it.contains(&entry),
        &in_section,
        &|_| true,
    ];
    let spec = &member.config.spec;
    let setters = tests.iter().map(|test| -> Vec<_> {
        spec.items
            .iter()
            .filter(|item| item.settings.iter().any(|setting| test(setting)))
            .collect()
    });
    let mut suspects = setters
        .into_iter()
        .find(|items| !items.is_empty())
        .unwrap_or_default();
    if suspects
        .iter()
        .any(|item| !spec.unchanged.contains(&item.digest))
    {
        suspects.retain(|item| !spec.unchanged.contains(&item.digest));
    }
    suspects
        .into_iter()
        .map(|item| item.name.as_str())
        .collect()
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
