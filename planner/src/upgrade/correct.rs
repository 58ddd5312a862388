//! Changing the course of a running roll.

use refit_crds::{
    roll::{GivenUp, Roll},
    upgrade::Role,
    version::{Target, Version},
};

use super::{
    Group, Input, PlannedStep, channel, hold,
    path::{self, NewTemplate, Path},
    pin, wait,
};
use crate::choice::{Want, status_of};

pub enum Correction<'a> {
    /// To what the group had before.
    Back(GivenUp, Option<Version>),
    /// To the first of these steps, which are all that is left, toward that goal.
    Toward(Vec<PlannedStep<'a>>, Option<Version>),
}

/// `None` means that the roll goes on as it is. `troubled` says that it cannot finish so.
pub fn correction<'a>(
    input: Input<'a>,
    group: &'a Group,
    roll: &Roll,
    path: &Path<'a>,
    troubled: bool,
) -> Option<Correction<'a>> {
    let (reverted, committed) = (group.is_reverted(), hold::is_committed(group));
    let is_ours = |step: &PlannedStep| std::ptr::eq(step.group, group);
    let toward = |steps: Vec<PlannedStep<'a>>, goal| {
        let step = steps.first()?;
        let on_course =
            !reverted && step.to == roll.to.version && step.image.answers_to(&roll.to.image);
        let possible = step.template != NewTemplate::Blocked
            && !step.in_place
            && wait::out_of_skew(input, step).is_none();
        (!on_course && possible).then_some(Correction::Toward(steps, goal))
    };
    let lowering = path
        .steps
        .iter()
        .find(|step| is_ours(step) && step.goes_back());
    if let Some(step) = lowering.filter(|_| group.role == Role::Worker && !reverted) {
        // A rollback does not wait for workers to reach the version that it leaves.
        let back = Correction::Back(roll.give_up("a rollback was asked for"), path.goal.clone());
        return match roll.from.version == step.to && has_old_template(input, group, roll) {
            _ if is_free_to_go_back(input, group, roll) => Some(back),
            _ if path.findings.iter().any(|finding| finding.blocks()) => None,
            true => Some(back),
            false => toward(vec![step.clone()], path.goal.clone()),
        };
    }
    if reverted || !committed {
        // Nothing rests on this roll yet, so plan as if it had not begun.
        let fresh = path::walk(input, Some(group));
        let may_change =
            |step: &PlannedStep| input.snapshot.topology.is_none() || step.to == roll.to.version;
        if fresh
            .steps
            .first()
            .is_some_and(|step| is_ours(step) && may_change(step))
        {
            return toward(fresh.steps, fresh.goal);
        }
        let unwanted = !fresh.broken && (troubled || !fresh.steps.iter().any(is_ours));
        if unwanted && !reverted && is_free_to_go_back(input, group, roll) {
            return Some(Correction::Back(
                roll.give_up("the plan changed"),
                fresh.goal,
            ));
        }
    }
    // The minor stays now. Its image changes only if the present one cannot finish the roll.
    let provider = input.snapshot.provider.as_ref().ok()?;
    let still_good = provider.spec.templates.iter().any(|entry| {
        let usable = !status_of(provider, entry).is_some_and(|status| status.state.blocks());
        entry.template == roll.to.image && entry.kube_version == roll.to.version && usable
    });
    let want = match (&input.spec.version, group.role) {
        (Target::Exact(exact), _) if exact.minor() == roll.to.version.minor() => Want::Exact(exact),
        // A topology's version cannot change during a step.
        _ if input.snapshot.topology.is_some() => Want::Exact(&roll.to.version),
        (_, Role::Worker) if !roll.goes_back() => Want::UpTo(&input.snapshot.control_plane.version),
        _ => Want::Latest(roll.to.version.minor()),
    };
    let choice = pin::choose(
        input.spec,
        provider,
        &group.name,
        channel::narrow(input, want),
    )
    .ok()?;
    let lowers =
        committed && *choice.version() < roll.to.version && !matches!(want, Want::Exact(_));
    let is_refresh = roll.from.version == roll.to.version;
    if (still_good && !troubled) || reverted || lowers || (is_refresh && !committed) {
        return None;
    }
    let (step, _) = path::plan_step(
        input,
        group,
        roll.from.version.clone(),
        choice.version().clone(),
        Some(&choice),
    );
    toward(
        std::iter::once(step)
            .chain(path.steps.iter().cloned())
            .collect(),
        path.goal.clone(),
    )
}

fn has_old_template(input: Input, group: &Group, roll: &Roll) -> bool {
    // A topology's version cannot be lowered, and a pool keeps no old infrastructure.
    input.snapshot.topology.is_none()
        && !group.is_pool()
        && roll.from != roll.to
        && input
            .snapshot
            .templates
            .contains_key(&group.template.sibling(&roll.from.machine_template))
}

/// Going back is free only while every old Machine stands and none has been released: Cluster API then keeps them.
pub fn is_free_to_go_back(input: Input, group: &Group, roll: &Roll) -> bool {
    let old = group.standing().filter(|machine| {
        machine.template.as_ref() == Some(&roll.from.machine_template)
            && !hold::is_new(group, machine)
    });
    !hold::is_committed(group)
        && old.count() >= group.replicas as usize
        && has_old_template(input, group, roll)
}
