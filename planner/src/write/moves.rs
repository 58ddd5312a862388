//! Turns a move into writes, through the group's backend. Stopping after any write is safe.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use refit_crds::{
    names::capi::SKIP_REMEDIATION,
    node::handoff::DISRUPTED,
    roll::{Revision, Roll},
    version::Version,
};

use super::{
    action::Action, backend::Backend, canary, control_plane::ControlPlane, deployment::Deployment,
    fence, handoff, hosted::Hosted, in_place::InPlace, kubeadm, marks, patch::GroupPatch,
    pool::Pool, record, spares, topology,
};
use crate::{
    cluster::{Fence, Group, GroupKind, Input, Snapshot},
    path::{NewTemplate, PlannedStep},
    roll::{Correction, Grip, Move, Release},
};

fn backend(group: &Group) -> &'static dyn Backend {
    let in_place = group.running().is_some_and(|roll| roll.in_place.is_some());
    match (group.kind, in_place) {
        (GroupKind::ControlPlane, false) => &ControlPlane,
        (GroupKind::ControlPlane, true) => &InPlace(&ControlPlane),
        (GroupKind::Deployment, false) => &Deployment,
        (GroupKind::Deployment, true) => &InPlace(&Deployment),
        (GroupKind::Pool, _) => &Pool,
        (GroupKind::Hosted, _) => &Hosted,
    }
}

/// `seen` is the running roll's record, with what the assessment has learnt.
pub fn make(input: Input, group: &Group, next: Move, seen: Option<Roll>) -> Vec<Action> {
    match (next, seen.as_ref().or(group.running())) {
        (Move::Guard, _) => guard(input, group),
        (Move::Adopt, _) => aim(input, group, record::adopted(input, group)),
        (Move::Correct(Correction { steps, goal }), _) => start(input, &steps[0], goal.as_ref()),
        (Move::Repeat, Some(roll)) => aim(input, group, record::repeated(input, group, roll)),
        (Move::Revert(take_back), Some(roll)) => aim(
            input,
            group,
            record::taken_back(input, group, roll, take_back),
        ),
        (Move::Hold(grip), Some(roll)) => hold(input, group, roll, grip),
        (Move::Try(trial, grip), Some(roll)) => [
            canary::run(input, group, roll, trial),
            hold(input, group, roll, grip),
        ]
        .concat(),
        (Move::Finish, Some(roll)) => finish(input, group, roll),
        // These are moves of a running roll.
        (Move::Repeat | Move::Revert(_) | Move::Hold(_) | Move::Try(..) | Move::Finish, None) => {
            Vec::new()
        }
    }
}

pub fn start(input: Input, step: &PlannedStep, goal: Option<&Version>) -> Vec<Action> {
    let group = step.group;
    let (machine_template, template) = match step.template.clone() {
        NewTemplate::Blocked => return Vec::new(),
        NewTemplate::Kept => (group.template.name.clone(), None),
        NewTemplate::Copy(spec) => {
            let (name, write) = backend(group).provide_template(input, group, &step.to, spec);
            (name, Some(write))
        }
    };
    let to = Revision {
        version: step.to.clone(),
        machine_template,
        image: step.image.name.into(),
    };
    let mut record = record::aiming(input, group, to, goal);
    record.in_place = step.in_place.then(|| record::in_place(group));
    template
        .into_iter()
        .chain(aim(input, group, record))
        .collect()
}

/// Places the hold, then gives the group the record and its revision in one write.
fn aim(input: Input, group: &Group, record: Roll) -> Vec<Action> {
    let after = group.under(record.clone());
    let backend = backend(&after);
    let mut patch = GroupPatch::recording(group, Some(record.clone()), backend.has_gate());
    // What someone else has stated stays theirs.
    patch.revision = (!record.adopted).then(|| record.to.clone());
    patch.event = Some(record::event(group, &record));
    fence::add(input, group, &mut patch);
    backend.borrow(group, &mut patch);
    let mut actions = marks::proofs_of_new(group);
    actions.extend(backend.place_hold(&after));
    actions.push(patch.into());
    actions
}

/// Also puts back the gate and the budget, if an edit has undone them.
fn hold(input: Input, group: &Group, roll: &Roll, grip: Grip) -> Vec<Action> {
    let backend = backend(group);
    let mut patch = GroupPatch::recording(group, Some(roll.clone()), backend.has_gate());
    fence::add(input, group, &mut patch);
    if !group.has_proof() {
        backend.borrow(group, &mut patch);
    } else if grip.release == Release::AsProven {
        backend.give_back(group, &mut patch, false);
    }
    let mut actions = backend.hold(input, group, roll, grip);
    actions.extend(patch.if_needed(group).map(Action::from));
    actions
}

fn finish(input: Input, group: &Group, roll: &Roll) -> Vec<Action> {
    let mut patch = ending(group, roll, input.has_handoff());
    let has_arrived = group.is_done() || roll.given_up.is_some();
    if let Some(record) = patch
        .roll
        .as_mut()
        .filter(|_| has_arrived && !group.is_put_back())
    {
        let how = record::manner(&roll.to.image, roll.in_place.is_some());
        patch.event = Some((
            "StepDone",
            format!("{} has rolled to {}{how}", group.name, group.version),
        ));
        record.ended = Some(Time(input.now));
    }
    let mut actions = backend(group).guard(input, group);
    actions.extend(restore_kubeadm(input.snapshot, group, roll));
    actions.push(patch.into());
    actions
}

/// The patch that ends a roll, and gives back all that it has borrowed.
fn ending(group: &Group, roll: &Roll, keeps_gate: bool) -> GroupPatch {
    let backend = backend(group);
    // A group that was put back behind the control plane must be able to grow until its next step.
    let has_failed = roll
        .given_up
        .as_ref()
        .is_some_and(|given_up| given_up.barred.is_some());
    let waiver = roll.skips_skew_check && has_failed;
    let over = Roll {
        held: false,
        abandoned: Vec::new(),
        outage: None,
        skips_skew_check: waiver,
        ..roll.clone()
    };
    let mut patch = GroupPatch::recording(group, Some(over), keeps_gate && backend.has_gate());
    backend.give_back(group, &mut patch, true);
    patch
}

/// The control plane states the new version there before its first new Machine joins, and may never
/// get to state the old one again.
fn restore_kubeadm(snapshot: &Snapshot, group: &Group, roll: &Roll) -> Option<Action> {
    let is_due = roll.given_up.is_some()
        && group.is_kubeadm_control_plane()
        && snapshot.workload.get().is_some();
    is_due.then(|| Action::EditKubeadm(kubeadm::Edit::Version(group.version.clone())))
}

fn guard(input: Input, group: &Group) -> Vec<Action> {
    let backend = backend(group);
    let mut record = group.roll.clone();
    if let Some(record) = &mut record {
        record.skips_skew_check &=
            group.version.minor() < input.snapshot.control_plane.version.minor();
    }
    let mut patch = GroupPatch::recording(group, record, input.has_handoff() && backend.has_gate());
    fence::add(input, group, &mut patch);
    let mut actions = backend.guard(input, group);
    actions.extend(patch.if_needed(group).map(Action::from));
    actions
}

/// Keeps health checks from replacing a Machine that is down on purpose, or whose replacement would
/// fail as well.
pub fn shields(input: Input, group: &Group, next: &Move) -> Vec<Action> {
    let keeps_failed = matches!(
        next,
        Move::Hold(Grip {
            stops_remediation: true,
            ..
        })
    );
    let mut actions = Vec::new();
    for machine in group.members() {
        let has_failed = keeps_failed && !machine.is_proven() && !group.is_provable(machine);
        let is_disrupted = match &machine.node {
            _ if !input.has_handoff() => false,
            Some(node) => node.mark(DISRUPTED).is_some(),
            // It may be down on purpose, and that cannot be read just now.
            None if machine.node_name.is_some() && !has_failed => continue,
            None => false,
        };
        actions.extend(marks::borrowed(
            machine,
            SKIP_REMEDIATION,
            has_failed || is_disrupted,
        ));
    }
    actions
}

/// Lifts every hold and guard that Refit placed on the cluster, ends the handoff and removes the spares.
pub fn lift_all(snapshot: &Snapshot) -> Vec<Action> {
    let mut actions = Vec::new();
    for group in snapshot.groups() {
        actions.extend(marks::remove_all(group));
        let record = group.roll.clone().map(|roll| Roll {
            skips_skew_check: false,
            ..roll
        });
        let mut patch = match record {
            Some(roll) if roll.held => {
                actions.extend(restore_kubeadm(snapshot, group, &roll));
                ending(group, &roll, false)
            }
            record => GroupPatch::recording(group, record, false),
        };
        patch.fence = (group.fence != Fence::default()).then(Fence::default);
        actions.extend(patch.if_needed(group).map(Action::from));
    }
    if snapshot.fence != Fence::default() {
        actions.push(Action::FenceCluster(Fence::default()));
    }
    actions.extend(handoff::undo(snapshot));
    actions.extend(spares::remove_all(snapshot));
    topology::release(snapshot, actions)
}
