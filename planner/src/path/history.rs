//! The cluster's history. Steps come from the groups' own records, so a crash loses none.

use std::cmp::Ordering;

use refit_crds::{
    history::{History, Outcome, PastStep},
    roll::{Leg, Roll},
    version::{Minor, Version},
};

use crate::cluster::{Group, Input, Snapshot};

const KEPT_STEPS: usize = 50;

/// The Cluster's annotation first, then its copy in status.
fn stored(input: Input<'_>) -> impl Iterator<Item = &History> {
    input.snapshot.history.iter().chain(
        input
            .upgrade
            .status
            .iter()
            .flat_map(|status| &status.history),
    )
}

/// The highest minor that an API server of the cluster has run.
pub fn highest(input: Input) -> Minor {
    let control_plane = &input.snapshot.control_plane;
    let joined = control_plane
        .machines
        .iter()
        .filter(|machine| machine.kubelet.is_some());
    let running = joined
        .filter_map(|machine| Some(machine.version.as_ref()?.minor()))
        .max();
    let running = running.unwrap_or(control_plane.version.minor());
    stored(input)
        .filter_map(|history| history.highest)
        .fold(running, Minor::max)
}

fn last_step(group: &Group) -> Option<PastStep> {
    let roll = group.roll.as_ref()?;
    let given_up = roll.given_up.as_ref();
    Some(PastStep {
        group: group.name.clone(),
        role: group.role,
        from: roll.from.version.clone(),
        to: given_up
            .map_or(&roll.to.version, |given_up| &given_up.version)
            .clone(),
        template: given_up
            .map_or(&roll.to.image, |given_up| &given_up.image)
            .clone(),
        machines: group.replicas,
        started: roll.started.clone(),
        ended: roll.ended.clone()?,
        outcome: match roll.to.version.cmp(&roll.from.version) {
            _ if given_up.is_some() => Outcome::Reverted,
            _ if roll.returns => Outcome::RolledBack,
            Ordering::Greater => Outcome::Upgraded,
            Ordering::Equal => Outcome::Refreshed,
            Ordering::Less => Outcome::RolledBack,
        },
        cause: given_up.map(|given_up| given_up.cause.clone()),
        adopted: roll.adopted,
    })
}

pub fn current(input: Input) -> History {
    let mut steps = stored(input)
        .next()
        .map(|history| history.steps.clone())
        .unwrap_or_default();
    for step in input.snapshot.groups().filter_map(last_step) {
        if !steps
            .iter()
            .any(|known| known.group == step.group && known.started == step.started)
        {
            steps.push(step);
        }
    }
    steps.sort_by(|a, b| {
        (a.ended.0, a.started.0, &a.group).cmp(&(b.ended.0, b.started.0, &b.group))
    });
    steps.drain(..steps.len().saturating_sub(KEPT_STEPS));
    History {
        highest: Some(highest(input)),
        steps,
    }
}

/// The history, if the Cluster does not have all of it yet.
pub fn to_store(input: Input) -> Option<History> {
    let history = current(input);
    let is_stored = input.snapshot.history.as_ref() == Some(&history);
    (!history.steps.is_empty() && !is_stored).then_some(history)
}

/// Whether the Cluster has the group's last step, so that a new record may replace that of the group.
pub fn has_last_step(snapshot: &Snapshot, group: &Group) -> bool {
    let mut stored = snapshot.history.iter().flat_map(|history| &history.steps);
    let is_same =
        |step: &PastStep, roll: &Roll| step.group == group.name && step.started == roll.started;
    let roll = group.roll.as_ref();
    roll.is_none_or(|roll| stored.any(|step| is_same(step, roll)))
}

/// The group's steps toward `goal` that are over.
pub fn finished_legs(group: &Group, goal: &Version) -> Vec<Leg> {
    match group.roll.as_ref().filter(|roll| roll.goal == *goal) {
        Some(roll) if group.is_put_back() => roll
            .earlier
            .iter()
            .filter(|leg| leg.to <= group.version)
            .cloned()
            .collect(),
        Some(roll) if roll.held => roll.earlier.clone(),
        // Of any number of refreshes, only the last is of interest.
        Some(roll) => roll
            .legs()
            .into_iter()
            .filter(|leg| leg.from != leg.to || leg.started == roll.started)
            .collect(),
        None => Vec::new(),
    }
}
