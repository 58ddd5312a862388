//! What to do now: see running rolls through, and start the next if it may.

use refit_crds::{
    finding::Finding,
    upgrade::{Role, Wait},
};

use super::{
    Action, Decision, Group, Input, PlannedStep, approval, checks, copy, handoff, history, hold,
    patch,
    path::{self, Path},
    running, wait, window, withdrawal,
};
use crate::{findings::as_warning, fitness};

/// The path that is left after any running roll, and the decision.
pub fn decide(input: Input) -> (Path, Decision) {
    let snapshot = input.snapshot;
    let (mut path, mut decision) = (path::walk(input, None), Decision::default());
    path.findings.extend(window::faults(input));
    if !snapshot.live {
        decision.checked = checks::of_path(input, &path);
        return (path, decision);
    }
    let running: Vec<_> = snapshot
        .groups()
        .filter_map(|group| Some((group, group.running()?)))
        .collect();
    for (group, roll) in &running {
        running::see_through(input, group, roll, &mut path, &mut decision);
    }
    if running.is_empty() {
        rest(input, &path, &mut decision);
    }
    let started = start_next(input, &path, &mut decision);
    let at_rest = snapshot.groups().filter(|group| group.running().is_none());
    decision.actions.extend(
        at_rest
            .filter(|group| started.is_none_or(|it| !std::ptr::eq(it, *group)))
            .flat_map(hold::rest),
    );
    if running.is_empty() && started.is_none() && !input.spec.suspend {
        decision.actions.extend(
            copy::unused_copies(snapshot)
                .cloned()
                .map(Action::DeleteTemplate),
        );
    }
    let first: Vec<_> = history::record(input)
        .into_iter()
        .chain(handoff::marks(input, &decision.actions))
        .collect();
    decision.actions.splice(..0, first);
    decision.findings.extend(
        wait::held_scale_ups(input)
            .into_iter()
            .chain(handoff::untainted_groups(input)),
    );
    (path, decision)
}

/// What there is to say while no roll runs.
fn rest(input: Input, path: &Path, decision: &mut Decision) {
    let wrong_kubelets = input
        .snapshot
        .groups()
        .filter_map(|group| wait::wrong_kubelet(input, group, |_| true));
    // A coming step may be the cure.
    decision.findings.extend(wrong_kubelets.map(|finding| {
        if path.steps.is_empty() {
            finding
        } else {
            as_warning(finding)
        }
    }));
    decision.waiting = wait::for_provider(input)
        .or_else(|| wait::for_stragglers(input).filter(|_| path.steps.is_empty()));
}

/// Only worker groups roll side by side, and they start in their order.
fn has_room(input: Input, step: &PlannedStep) -> bool {
    let running: Vec<_> = input
        .snapshot
        .groups()
        .filter(|group| group.running().is_some())
        .collect();
    let limit = input.spec.max_concurrent_groups.unwrap_or(1) as usize;
    let is_other_worker =
        |group: &&Group| group.role == Role::Worker && !std::ptr::eq(*group, step.group);
    running.is_empty()
        || (step.group.role == Role::Worker
            && running.len() < limit
            && running.iter().all(is_other_worker))
}

fn wait_before(input: Input, path: &Path, step: &PlannedStep) -> Option<Wait> {
    fitness::proof_wait(input.snapshot, &path.steps)
        .or_else(|| approval::wait_for(input, &path.steps))
        .or_else(|| {
            window::of_group(input, step.group)
                .wait(step.group)
                .filter(|_| !step.goes_back())
        })
        .or_else(|| wait::before_start(input, step))
        .or_else(|| handoff::not_ready(input))
        .or_else(|| handoff::disruption(input))
}

/// The group whose step starts now, if any does.
fn start_next<'a>(input: Input<'a>, path: &Path<'a>, decision: &mut Decision) -> Option<&'a Group> {
    let blocked = path
        .findings
        .iter()
        .chain(&input.snapshot.findings)
        .chain(&decision.findings)
        .any(Finding::blocks);
    let checked = checks::of_path(input, path);
    let passed = !checked.iter().any(Finding::blocks);
    // What stands in the way of a later step does not stop the one that runs.
    let rolling = input
        .snapshot
        .groups()
        .any(|group| group.running().is_some());
    decision.checked.extend(checked.into_iter().map(|finding| {
        if rolling {
            as_warning(finding)
        } else {
            finding
        }
    }));

    let step = path
        .steps
        .first()
        .filter(|step| !blocked && wait::may_patch(input) && has_room(input, step))?;
    if !withdrawal::allows(input, step) {
        return None;
    }
    if let Some(conflict) = patch::conflict(input, step.group) {
        decision.findings.push(conflict);
        return None;
    }
    if let Some(wait) = wait_before(input, path, step) {
        decision.waiting.get_or_insert(wait);
        return None;
    }
    decision.step_due = true;
    passed.then(|| {
        decision
            .actions
            .extend(patch::start(input, step, path.goal.as_ref()));
        decision.waiting.get_or_insert(wait::starting(step.group));
        step.group
    })
}
