//! Seeing a running roll through: its hold, its checks, its failure and its end.

use refit_crds::{
    finding::Finding,
    roll::Roll,
    upgrade::{OnFailure, Role, Wait},
};

use super::{
    Action, Decision, Group, Input, approval, canary, checks,
    correct::{self, Correction},
    failure, handoff, hold, in_place, members, patch,
    path::Path,
    wait, window, withdrawal,
};
use crate::fitness;

/// Where a roll that is not done stands.
struct Standing {
    /// The writes of the canary's trial.
    actions: Vec<Action>,
    /// No old node may be released.
    closed: bool,
    wait: Wait,
    /// What speaks against the image.
    failures: Vec<Finding>,
    /// A delay that does not: a drain, or any while the cluster cannot be read.
    delay: Option<Finding>,
}

fn assess(input: Input, group: &Group, roll: &Roll) -> Standing {
    let (actions, on_trial, failed_trial) = match canary::trial(input, group, roll) {
        Some(trial) => (trial.actions, Some(trial.wait), trial.failure),
        None => Default::default(),
    };
    let closure = on_trial
        .or_else(|| window::of_roll(input, group, roll).wait(group))
        .or_else(|| handoff::disruption(input))
        .or_else(|| handoff::not_ready(input).filter(|_| input.snapshot.workload.is_err()));
    let held_back = closure.is_some();
    let wait =
        in_place::wait_for(group, roll).unwrap_or_else(|| wait::for_roll(group, roll, closure));
    let (delay, stalled) = match wait::stalled(input, &wait) {
        stalled if wait.reason == wait::DELETING || input.snapshot.workload.is_err() => {
            (stalled, None)
        }
        stalled => (None, stalled),
    };
    let overdue = failure::past_deadline(input, group, roll, &wait);
    let past_stated_deadline = overdue.is_some() && input.spec.step_deadline_seconds.is_some();
    let halted = past_stated_deadline && roll.given_up.is_none();
    let wrong = wait::wrong_kubelet(input, group, |machine| {
        group.is_current(machine) && hold::is_new(group, machine)
    });
    let failures = [
        wrong,
        in_place::failure(input, group, roll),
        failed_trial,
        stalled,
        overdue,
    ]
    .into_iter()
    .flatten()
    .collect();
    Standing {
        actions,
        closed: input.spec.suspend || held_back || halted,
        wait,
        failures,
        delay,
    }
}

pub fn see_through<'a>(
    input: Input<'a>,
    group: &'a Group,
    roll: &Roll,
    path: &mut Path<'a>,
    decision: &mut Decision,
) {
    let conflict = patch::conflict(input, group);
    let mut standing = assess(input, group, roll);
    let is_open = group.is_reverted() || !group.is_done();
    let turn = match withdrawal::turn(input, group, roll) {
        Some(turn) => turn,
        None if wait::may_patch(input) && !group.paused && conflict.is_none() && is_open => {
            turn(input, group, roll, path, &mut standing)
        }
        None => Vec::new(),
    };
    if !turn.is_empty() {
        decision.actions.extend(turn);
        decision.waiting.get_or_insert(wait::starting(group));
        return;
    }
    decision.findings.extend(conflict);
    if group.is_done() {
        let done = format!(
            "{} has rolled to {}{}",
            group.name,
            group.version,
            patch::manner(&roll.to.image, roll.in_place.is_some())
        );
        decision.actions.extend(hold::lift(
            group,
            (!group.is_reverted()).then_some((input.now, done)),
        ));
        return;
    }
    let mut actions = standing.actions;
    actions.extend(hold::maintain(input, group, roll, standing.closed));
    actions.extend(in_place::advance(input, group, roll, standing.closed));
    // A second patch in one pass would be made from a stale record.
    if !actions
        .iter()
        .any(|action| matches!(action, Action::Patch(_)))
    {
        actions.extend(failure::restart_clock(input, group, roll));
    }
    decision.actions.extend(actions);
    decision
        .findings
        .extend(standing.failures.into_iter().chain(standing.delay));
    if group.role == Role::ControlPlane && roll.in_place.is_none() {
        decision
            .findings
            .extend(members::quorum_at_risk(input, group));
    }
    decision.waiting.get_or_insert(standing.wait);
}

/// The writes that change the roll's course, if it is to change now. A new course that has to wait is
/// put in `path`, where the provider finds its template to prove and the user its steps to approve.
fn turn<'a>(
    input: Input<'a>,
    group: &'a Group,
    roll: &Roll,
    path: &mut Path<'a>,
    standing: &mut Standing,
) -> Vec<Action> {
    if roll.in_place.is_some() {
        // A node that has been upgraded cannot go back, so the step ends as it began.
        return if group.is_reverted() {
            patch::repeat(input, group, roll)
        } else {
            Vec::new()
        };
    }
    let troubled = !standing.failures.is_empty()
        || standing.delay.is_some()
        || group
            .standing()
            .any(|machine| hold::is_new(group, machine) && machine.has_wrong_kubelet());
    match correct::correction(input, group, roll, path, troubled) {
        Some(Correction::Back(given_up, goal)) => {
            return patch::take_back(input, group, roll, goal.as_ref(), given_up);
        }
        Some(Correction::Toward(steps, goal)) => {
            let first = &steps[..1];
            let unfit = checks::of_hosts(input, first, goal.as_ref())
                .into_iter()
                .find(Finding::blocks);
            match approval::wait_for(input, &steps)
                .or_else(|| fitness::proof_wait(input.snapshot, first))
            {
                None if unfit.is_none() => return patch::start(input, &steps[0], goal.as_ref()),
                wait => standing.wait = wait.unwrap_or(standing.wait.clone()),
            }
            path.findings.extend(unfit);
            path.steps = steps;
        }
        None => {}
    }
    let reverts = input.spec.on_failure == OnFailure::Revert && !group.is_reverted();
    match standing
        .failures
        .first()
        .filter(|_| reverts && correct::is_free_to_go_back(input, group, roll))
    {
        Some(cause) => patch::take_back(
            input,
            group,
            roll,
            path.goal.as_ref(),
            failure::give_up(input, group, roll, cause),
        ),
        None => Vec::new(),
    }
}
