//! Whether a running roll should aim elsewhere: at another template, or back where it came from.

use refit_crds::{
    finding::Finding,
    names,
    roll::{GivenUp, Roll},
    upgrade::Role,
    version::{Target, Version},
    wording::text,
};

use crate::{
    admit::{Policy, readiness},
    choice::{Choice, Want, status_of},
    cluster::{Group, Hold, ImageNeed, Input, Machine, Rollout, Standing},
    path::{
        self, NewTemplate, Path, PlannedStep, barred, base, channel,
        pick::{self, Pick},
        update,
    },
};

#[derive(Clone)]
pub struct Correction<'a> {
    /// All the steps that are left. The first takes the running one's place.
    pub steps: Vec<PlannedStep<'a>>,
    pub goal: Option<Version>,
}

#[derive(Clone)]
pub struct TakeBack {
    pub given_up: GivenUp,
    pub goal: Option<Version>,
    /// The group has been resized meanwhile, and is to follow its replicas on the former template.
    pub for_scaling: bool,
}

#[derive(Clone)]
pub enum Course<'a> {
    Toward(Correction<'a>),
    Back(TakeBack),
}

fn take_back(given_up: GivenUp, goal: Option<Version>) -> TakeBack {
    TakeBack {
        given_up,
        goal,
        for_scaling: false,
    }
}

/// Whether a new node has come so far that an old one may be gone.
fn is_committed(group: &Group) -> bool {
    let is_taken_back = group.running().is_some_and(|roll| roll.given_up.is_some());
    let is_ahead = |machine: &&Machine| {
        group.standing(machine) == Standing::Proven
            && !(is_taken_back && group.has_revision(machine))
    };
    let mut proven = group.machines.iter().filter(is_ahead).peekable();
    if proven.peek().is_none() {
        return false;
    }
    // A control plane whose new members have all broken down rests on its old ones again.
    let is_kept = |machine: &Machine| machine.hold == Hold::Held || group.is_current(machine);
    let kept = group
        .those(Standing::Original)
        .filter(|machine| is_kept(machine));
    let rests_on_old =
        kept.count() >= group.replicas as usize && !proven.any(Machine::is_available);
    !(group.role == Role::ControlPlane && rests_on_old)
}

fn has_former_template(input: Input, group: &Group, roll: &Roll) -> bool {
    let former = group.template.sibling(&roll.from.machine_template);
    // A topology deletes it.
    input.snapshot.topology.is_none()
        && group.rollout != Rollout::ByProvider
        && roll.moves()
        && roll.in_place.is_none()
        && input.snapshot.templates.contains_key(&former)
}

/// The old Machines that Cluster API would keep on the way back.
fn originals<'a>(group: &'a Group, roll: &Roll) -> Vec<&'a Machine> {
    let is_former =
        |machine: &&Machine| machine.template.as_ref() == Some(&roll.from.machine_template);
    let fit = group
        .those(Standing::Original)
        .filter(|machine| !machine.has_wrong_kubelet());
    fit.filter(is_former).collect()
}

/// Going back is free only while every old Machine stands and none has been released.
pub fn can_go_back_for_free(input: Input, group: &Group, roll: &Roll) -> bool {
    !is_committed(group)
        && originals(group, roll).len() >= group.replicas as usize
        && has_former_template(input, group, roll)
}

/// The same where someone asks for it. A topology then goes back too, by overriding Cluster API's
/// check of its version.
fn can_be_undone(input: Input, group: &Group, roll: &Roll) -> bool {
    let topology = input.snapshot.topology.as_ref();
    let has_former =
        topology.is_some_and(|it| it.former(group).is_some()) && roll.moves() && !group.lags;
    let stands = !is_committed(group) && originals(group, roll).len() >= group.replicas as usize;
    can_go_back_for_free(input, group, roll) || (has_former && stands && !input.is_being_deleted())
}

/// The course that the plan now calls for. `is_troubled` says that the roll cannot finish as it is.
pub fn by_plan<'a>(
    input: Input<'a>,
    group: &'a Group,
    roll: &Roll,
    path: &Path<'a>,
    is_troubled: bool,
) -> Option<Course<'a>> {
    let planner = Replanner {
        input,
        group,
        roll,
        path,
        is_troubled,
    };
    if roll.in_place.is_some() {
        // A node that has been upgraded cannot go back, so the step ends as it began.
        return None;
    }
    if group.rollout == Rollout::Hosted && !group.is_put_back() {
        // Its provider is at work, and nothing shows how far it has got.
        return None;
    }
    if roll.adopted {
        return planner
            .take_over()
            .filter(|_| !input.spec.steps_come_from_git());
    }
    let mut steps = path.steps.iter();
    let way_back = steps.find(|step| step.group.is(group) && step.is_way_back(input));
    // A control plane leaves a minor only after the workers.
    let may_turn = |step: &&PlannedStep| group.role == Role::Worker || !step.goes_back();
    if let Some(step) = way_back.filter(|step| may_turn(step) && !group.is_put_back()) {
        return planner.turn_around(step);
    }
    if group.is_put_back() || !is_committed(group) {
        // Nothing rests on this roll yet, so plan as if it had not begun.
        let fresh = path::walk(input, Some(group));
        let may_change =
            |step: &PlannedStep| input.snapshot.topology.is_none() || step.to == roll.to.version;
        if fresh
            .steps
            .first()
            .is_some_and(|step| step.group.is(group) && may_change(step))
        {
            // A control plane cannot go from below its origin to above it in one step.
            let leaps = group.role == Role::ControlPlane
                && fresh.steps[0].to.minor() > roll.to.version.minor().next();
            if leaps && has_former_template(input, group, roll) {
                return Some(Course::Back(take_back(
                    roll.give_up(text!("the plan changed")),
                    fresh.goal,
                )));
            }
            let course = planner.toward(fresh.steps, fresh.goal);
            return course.or_else(|| planner.within_minor().filter(|_| is_troubled));
        }
        let is_unwanted = !fresh.broken && (is_troubled || !fresh.has_step_of(group));
        if is_unwanted && !group.is_put_back() && can_be_undone(input, group, roll) {
            let cause = match input.standstill() {
                Some(_) => text!("the target was given up"),
                None => text!("the plan changed"),
            };
            return Some(Course::Back(take_back(roll.give_up(cause), fresh.goal)));
        }
    }
    planner.within_minor()
}

/// Cluster API refuses a topology a later version while any Machine lacks the present one.
fn raises_topology_early(input: Input, step: &PlannedStep) -> bool {
    input.snapshot.topology.as_ref().is_some_and(|topology| {
        let mut machines = input.snapshot.machines();
        step.to > topology.version
            && machines.any(|(_, it)| it.version.as_ref() != Some(&topology.version))
    })
}

struct Replanner<'a, 'b> {
    input: Input<'a>,
    group: &'a Group,
    roll: &'b Roll,
    path: &'b Path<'a>,
    is_troubled: bool,
}

impl<'a> Replanner<'a, '_> {
    fn toward(&self, steps: Vec<PlannedStep<'a>>, goal: Option<Version>) -> Option<Course<'a>> {
        let (step, aim) = (steps.first()?, &self.roll.to);
        let has_other_base = match &step.template {
            NewTemplate::Copy(spec) => {
                base::differs(self.input, self.group, &self.group.template, &step.to, spec)
            }
            NewTemplate::Blocked | NewTemplate::Kept => false,
        };
        let is_on_course = !self.group.is_put_back()
            && !has_other_base
            && step.to == aim.version
            && step.image.answers_to(&aim.image);
        let is_possible = step.template != NewTemplate::Blocked
            && !step.in_place
            && !raises_topology_early(self.input, step)
            && readiness::out_of_skew(self.input, step).is_none();
        // What was given up is tried again only once its Machines are gone, unless the way back is stuck.
        let given_up = self.roll.given_up.as_ref();
        let is_given_up =
            given_up.is_some_and(|it| it.version == step.to && step.image.answers_to(&it.image));
        (is_possible && !is_on_course && (self.is_troubled || !is_given_up))
            .then_some(Course::Toward(Correction { steps, goal }))
    }

    /// Refit's own step takes the place of someone else's rollout that has not got anywhere.
    fn take_over(&self) -> Option<Course<'a>> {
        let Path {
            steps,
            goal,
            findings,
            ..
        } = self.path;
        let is_next = steps.first()?.group.is(self.group) && !findings.iter().any(Finding::blocks);
        let is_stuck =
            self.is_troubled && (!self.group.has_proof() || self.roll.given_up.is_some());
        if !(is_next && is_stuck) {
            return None;
        }
        let undoes_it = steps[0].goes_back() && steps[0].to == self.roll.from.version;
        if undoes_it && can_go_back_for_free(self.input, self.group, self.roll) {
            let given_up = self.roll.give_up(text!("a rollback was asked for"));
            return Some(Course::Back(take_back(given_up, goal.clone())));
        }
        self.toward(steps.clone(), goal.clone())
    }

    /// A rollback does not wait for a group to reach what it leaves.
    fn turn_around(&self, step: &PlannedStep<'a>) -> Option<Course<'a>> {
        let Self {
            input,
            group,
            roll,
            path,
            ..
        } = *self;
        let back = Course::Back(take_back(
            roll.give_up(text!("a rollback was asked for")),
            path.goal.clone(),
        ));
        if can_be_undone(input, group, roll) {
            Some(back)
        } else if path.findings.iter().any(Finding::blocks) {
            None
        } else if roll.from.version == step.to
            && group.role == Role::Worker
            && has_former_template(input, group, roll)
        {
            Some(back)
        } else {
            self.toward(vec![step.clone()], path.goal.clone())
        }
    }

    /// A refresh takes no other image unasked.
    fn may_refresh_to(&self, image: &str) -> bool {
        let is_wanted = update::takes_image(self.input, self.group, &self.roll.to.version, image)
            || self.roll.from.image == image;
        // A way back is left only if the former template does not work either.
        let mut candidates = self.group.those(Standing::Candidate);
        let fails_too =
            self.is_troubled && candidates.any(|machine| !self.group.is_provable(machine));
        is_wanted && (self.roll.given_up.is_none() || fails_too)
    }

    /// The minor stays now. Its image changes only if the present one cannot finish the roll.
    fn within_minor(&self) -> Option<Course<'a>> {
        let Self {
            input,
            group,
            roll,
            path,
            ..
        } = *self;
        let (provider, aim) = (input.provider()?, &roll.to);
        let needs_none = aim.image.is_empty() && input.image_need(group) != ImageNeed::Required;
        let is_still_mapped = needs_none
            || provider.spec.templates.iter().any(|entry| {
                let is_usable =
                    !status_of(provider, entry).is_some_and(|status| status.state.blocks());
                entry.template == aim.image && entry.kube_version == aim.version && is_usable
            });
        let is_committed = is_committed(group);
        let is_returning = input.former_of(group).is_some();
        if (is_still_mapped && !self.is_troubled) || group.is_put_back() || is_returning {
            return None;
        }
        let want = match (input.target(), group.role) {
            (Target::Exact(exact), _) if exact.minor() == aim.version.minor() => Want::Exact(exact),
            // A topology's version cannot change during a step.
            _ if input.snapshot.topology.is_some() => Want::Exact(&aim.version),
            (_, Role::Worker) if !roll.goes_back() => {
                Want::UpTo(&input.snapshot.control_plane.version)
            }
            _ => Want::Latest(aim.version.minor()),
        };
        let Pick {
            version: to,
            choice,
            ..
        } = pick::for_new_nodes(input, group, want).ok()?;
        let image = choice.as_ref().map_or("", Choice::name);
        let must_go_on = is_committed && self.is_troubled;
        if roll.from.version == aim.version && !must_go_on && !self.may_refresh_to(image) {
            return None;
        }
        let lowers_unasked = is_committed && to < aim.version && !matches!(want, Want::Exact(_));
        let undoes_rollback = to.minor() > aim.version.minor() && input.rollback().is_some();
        // Only a roll that fails takes a later patch than it was started for.
        let raises_unasked = to > aim.version
            && roll.from.version.minor() == to.minor()
            && !self.is_troubled
            && !matches!(channel::narrow(input, want), Want::Exact(_))
            && !update::takes_patches(input);
        if lowers_unasked || raises_unasked || undoes_rollback {
            return None;
        }
        let (step, _) =
            path::plan_step(input, group, roll.from.version.clone(), to, choice.as_ref());
        let steps = std::iter::once(step).chain(path.steps.iter().cloned());
        self.toward(steps.collect(), path.goal.clone())
    }
}

/// The way back that the roll's own state calls for, whatever the plan says.
pub fn by_state(
    input: Input,
    policy: &Policy,
    group: &Group,
    roll: &Roll,
    goal: Option<&Version>,
    failure: Option<&Finding>,
) -> Option<TakeBack> {
    if roll.adopted || group.is_put_back() {
        return None;
    }
    let is_free = can_go_back_for_free(input, group, roll);
    let Some(failure) = failure else {
        let given_up = roll.give_up(text!(
            "its new Machine was picked for deletion as the group shrank"
        ));
        return (is_free && is_new_machine_picked(group, roll))
            .then(|| take_back(given_up, goal.cloned()));
    };
    let barred = barred::circumstances(input, group, input.image(&roll.to.image));
    let given_up = GivenUp {
        barred: Some(barred),
        ..roll.give_up(failure.message_text())
    };
    let for_scaling = is_resized(input, group, roll);
    let is_due = for_scaling || (policy.reverts && can_be_undone(input, group, roll));
    is_due.then(|| TakeBack {
        given_up,
        goal: goal.cloned(),
        for_scaling,
    })
}

/// An autoscaler marks the Machine that it wants gone, and lowers the replicas. Cluster API would
/// take an old Machine instead, and keep the marked one as its surge.
fn is_new_machine_picked(group: &Group, roll: &Roll) -> bool {
    let is_picked = |machine: &Machine| {
        machine
            .annotations
            .contains_key(names::capi::DELETE_MACHINE)
    };
    originals(group, roll).len() > group.replicas as usize
        && group.those(Standing::Candidate).any(is_picked)
}

/// Left as it is, a failed group would grow on the bad template, or shrink around its Machines.
fn is_resized(input: Input, group: &Group, roll: &Roll) -> bool {
    let originals = originals(group, roll);
    // Without a member of the former version, going back would lower a control plane unasked.
    let has_base = group.role == Role::Worker || originals.iter().any(|machine| machine.works());
    let given_up_for_room = usize::from(group.surge() == 0);
    // An empty group stays as it is, so that it can still be taken back when it grows.
    group.replicas > 0
        && originals.len() + given_up_for_room != group.replicas as usize
        && has_base
        && !is_committed(group)
        && has_former_template(input, group, roll)
}
