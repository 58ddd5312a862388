//! All the conditions of a step, in the order in which a user should hear of them.

use refit_crds::{finding::Finding, upgrade::Role, version::Version};

use super::{approval, conflict, deletion, handoff, policy::Policy, readiness, window};
use crate::{
    checks::{self, Inspection, fitness},
    cluster::{Group, Input},
    path::{
        PlannedStep,
        add_ons::{Moves, PlannedMove},
    },
    wait::{Reason, Wait},
};

pub enum Admission {
    Granted,
    /// Other things come first, and status shows those: a running step, a suspension, a deletion.
    NotItsTurn,
    Wait(Wait),
    Refused(Finding),
}

/// Whether the move or the step that comes first may start, its checks aside.
pub fn next(
    input: Input,
    inspection: Option<&Inspection>,
    steps: &[PlannedStep],
    moves: &Moves,
) -> Admission {
    let admission = match moves.due() {
        Some(planned) => add_on(input, steps, planned),
        None => step(input, inspection, steps),
    };
    match (admission, &moves.unread) {
        (Admission::Granted, Some(cause)) => {
            let message =
                format!("an add-on may have to move first, and that cannot be read: {cause}");
            Admission::Wait(Wait::new(
                Reason::WorkloadUnreachable,
                &input.spec.cluster_name,
                message,
            ))
        }
        (admission, _) => admission,
    }
}

fn add_on(input: Input, steps: &[PlannedStep], planned: &PlannedMove) -> Admission {
    if !readiness::may_patch(input) || input.snapshot.is_rolling() {
        return Admission::NotItsTurn;
    }
    let consent = || {
        let approval =
            approval::missing(input, steps).and_then(|it| approval::wait_for_plan(input, &it));
        approval
            .or_else(|| window::state(&input.spec.windows, input.now).wait_of(&planned.add_on.name))
    };
    // A merge is the consent, and a way back needs none.
    let needs_consent = !planned.is_way_back && !input.spec.steps_come_from_git();
    let wait = needs_consent.then(consent).flatten();
    let wait = wait.or_else(|| readiness::unsettled(&input.snapshot.control_plane));
    wait.map_or(Admission::Granted, Admission::Wait)
}

fn step(input: Input, inspection: Option<&Inspection>, steps: &[PlannedStep]) -> Admission {
    let has_turn = |step: &&PlannedStep| {
        readiness::may_patch(input)
            && has_room(input, step.group)
            && deletion::allows_step(input, step.group)
    };
    let Some(step) = steps.first().filter(has_turn) else {
        return Admission::NotItsTurn;
    };
    if input.spec.steps_come_from_git() {
        return Admission::Wait(merge(step));
    }
    if let Some(conflict) = conflict::finding(input, step.group) {
        return Admission::Refused(conflict);
    }
    let wait = proof(input, inspection, steps)
        .or_else(|| approval::wait_for(input, steps))
        .or_else(|| closed_window(input, step))
        .or_else(|| readiness::cluster(input, step))
        .or_else(|| readiness::class_copy(input, steps))
        .or_else(|| handoff::not_ready(input))
        .or_else(|| handoff::disruption(input));
    wait.map_or(Admission::Granted, Admission::Wait)
}

/// Whether a running roll may be turned to the first of `steps`. The hold stays on meanwhile, so
/// only what concerns the new template counts.
pub fn correction(
    input: Input,
    inspection: Option<&Inspection>,
    steps: &[PlannedStep],
    goal: Option<&Version>,
) -> Admission {
    let (step, first) = (&steps[0], &steps[..1]);
    // To take over someone else's rollout is to start a step.
    let takes_over = step.group.running().is_some_and(|roll| roll.adopted);
    let wait = approval::wait_for(input, steps)
        .or_else(|| proof(input, inspection, first))
        .or_else(|| readiness::class_copy(input, steps))
        .or_else(|| closed_window(input, step).filter(|_| takes_over));
    let mut findings = checks::of_templates(input, inspection, first, goal).into_iter();
    match (findings.find(Finding::blocks), wait) {
        (Some(blocker), _) => Admission::Refused(blocker),
        (None, Some(wait)) => Admission::Wait(wait),
        (None, None) => Admission::Granted,
    }
}

fn merge(step: &PlannedStep) -> Wait {
    let (name, to) = (&step.group.name, &step.to);
    let message = format!(
        "the next step, {name} to {to}, comes from Git: run `refit plan -f DIR --write` and merge it"
    );
    Wait::new(Reason::WaitingForGit, name, message)
}

fn proof(input: Input, inspection: Option<&Inspection>, steps: &[PlannedStep]) -> Option<Wait> {
    let facts = inspection.map(|inspection| &inspection.hosts);
    fitness::proof_wait(input.snapshot, facts, steps)
}

/// A way back does not wait for a window.
fn closed_window(input: Input, step: &PlannedStep) -> Option<Wait> {
    let windows = Policy::for_group(input.spec, step.group).windows;
    window::state(windows, input.now)
        .wait(step.group)
        .filter(|_| !step.is_way_back(input))
}

/// Only worker groups roll side by side, and they start in their order.
fn has_room(input: Input, group: &Group) -> bool {
    let groups = input.snapshot.groups();
    let running: Vec<_> = groups.filter(|other| other.running().is_some()).collect();
    let limit = input.spec.max_concurrent_groups.unwrap_or(1) as usize;
    let are_other_workers = running
        .iter()
        .all(|other| other.role == Role::Worker && !other.is(group));
    running.is_empty() || (group.role == Role::Worker && running.len() < limit && are_other_workers)
}
