//! The hold: no old node goes before its replacement has been checked.
//!
//! Workers are held by a readiness gate, on which a MachineDeployment paces itself. A
//! KubeadmControlPlane ignores gates, so its old Machines carry an annotation for which an admission
//! policy refuses deletion. Both stay closed while Refit is down.

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use refit_crds::{names, roll::Roll, upgrade::Role};

use super::{
    Action, Group, GroupPatch, Input, Machine, Snapshot, handoff, in_place, members, stock,
    topology,
};

/// Where a new node stands by itself. What concerns the whole roll, such as a canary, closes the hold instead.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    Passed,
    Pending,
    WrongKubelet,
}

pub fn check(group: &Group, machine: &Machine) -> Verdict {
    match &machine.kubelet {
        _ if machine.is_updating() => Verdict::Pending,
        _ if machine.has_wrong_kubelet() => Verdict::WrongKubelet,
        _ if machine.is_proven() => Verdict::Passed,
        None => Verdict::Pending,
        Some(_) if machine.unconfigured().is_some() => Verdict::Pending,
        // A worker is not available before it has passed, so its gate waits for its Node instead.
        Some(_) if group.role == Role::ControlPlane && !machine.works() => Verdict::Pending,
        Some(_) => Verdict::Passed,
    }
}

pub fn is_unproven(group: &Group, machine: &Machine) -> bool {
    is_new(group, machine) && check(group, machine) != Verdict::Passed
}

fn is_abandoned(roll: &Roll, machine: &Machine) -> bool {
    machine
        .template
        .as_ref()
        .is_some_and(|template| roll.abandoned.contains(template))
}

/// Whether the Machine came after the running roll began, and so has to prove itself.
pub fn is_new(group: &Group, machine: &Machine) -> bool {
    group.running().is_some_and(|roll| {
        let made_from = |name: &String| machine.template.as_ref() == Some(name);
        let is_original = made_from(&roll.from.machine_template)
            && machine.version.as_ref() == Some(&roll.from.version);
        !is_original
            && (group.is_current(machine)
                || made_from(&roll.to.machine_template)
                || is_abandoned(roll, machine))
    })
}

/// Whether a new node has come far enough that an old one may be gone.
pub fn is_committed(group: &Group) -> bool {
    let mut passed = group
        .machines
        .iter()
        .filter(|it| is_new(group, it) && check(group, it) == Verdict::Passed);
    match group.role {
        Role::Worker => passed.any(Machine::has_passed),
        Role::ControlPlane => {
            let is_kept = |machine: &Machine| machine.held || group.is_current(machine);
            passed.next().is_some()
                && !(rests_on_old_control_plane(group) && old(group).all(is_kept))
        }
    }
}

fn old(group: &Group) -> impl Iterator<Item = &Machine> {
    group.standing().filter(|machine| !is_new(group, machine))
}

/// Every old Machine stands, and no new one works.
fn rests_on_old_control_plane(group: &Group) -> bool {
    old(group).count() >= group.replicas as usize
        && !group
            .machines
            .iter()
            .any(|machine| is_new(group, machine) && machine.is_available())
}

/// What must be there before a group is patched. In place, no Machine at all may be deleted.
pub fn place(group: &Group, in_place: bool) -> Vec<Action> {
    let mut actions = Vec::new();
    if group.is_pool() {
        return actions;
    }
    let proven: Vec<_> = group
        .standing()
        .filter(|machine| !is_unproven(group, machine))
        .collect();
    if group.role == Role::Worker {
        // The gate spreads to existing Machines, and would make them unavailable.
        actions.extend(
            proven
                .iter()
                .copied()
                .filter(|machine| !is_new(group, machine))
                .filter_map(exempt),
        );
    }
    if group.role == Role::ControlPlane || in_place {
        // Even a member with a wrong kubelet may be all that the cluster has.
        actions.extend(
            group
                .standing()
                .filter_map(|machine| set_hold(machine, true)),
        );
        let witness = proven.first().copied().or(group.standing().next());
        actions.extend(witness.map(|machine| Action::ProveHold {
            machine: machine.name.clone(),
        }));
    }
    actions
}

/// Keeps the hold of a running roll in step with its Machines. While `closed`, nothing is released.
pub fn maintain(input: Input, group: &Group, roll: &Roll, closed: bool) -> Vec<Action> {
    match group.role {
        Role::Worker if group.is_pool() => Vec::new(),
        Role::Worker => maintain_gate(group, roll, closed),
        Role::ControlPlane if roll.in_place.is_some() => Vec::new(),
        Role::ControlPlane => members::maintain(input, group, closed),
    }
}

fn maintain_gate(group: &Group, roll: &Roll, closed: bool) -> Vec<Action> {
    let mut actions = Vec::new();
    for machine in group.standing() {
        let may_pass = machine.is_proven() || (!closed && group.is_current(machine));
        match (
            is_new(group, machine),
            check(group, machine),
            machine.checked(),
        ) {
            (false, ..) => actions.extend(exempt(machine)),
            (true, Verdict::Passed, Some(true)) => actions.extend(record_proof(machine)),
            (true, Verdict::Passed, _) if may_pass && machine.has_ready_node() => {
                actions.extend(record_proof(machine));
                actions.push(mark(machine, true, "Checked"));
            }
            (true, Verdict::WrongKubelet, None) => {
                actions.push(mark(machine, false, "WrongKubelet"))
            }
            _ => {}
        }
    }
    if roll.max_unavailable.is_some() && is_committed(group) && !closed {
        actions.push(give_back_budget(group, roll.clone()).into());
    }
    actions
}

/// It goes before the write that lets an old Machine go.
pub fn record_proof(machine: &Machine) -> Option<Action> {
    let version = machine.version.as_ref().filter(|_| !machine.is_proven())?;
    Some(Action::Annotate {
        machine: machine.name.clone(),
        key: names::PROVEN_ANNOTATION,
        value: Some(version.to_string()),
    })
}

/// Between rolls, a worker's gate follows its Node's startup taint, so that rollouts which others start
/// wait for the agent too.
pub fn rest(group: &Group) -> Vec<Action> {
    if !group.keeps_gate {
        return lift(group, None);
    }
    let joined = group.standing().filter(|machine| machine.kubelet.is_some());
    if !group.has_gate() {
        return joined
            .filter_map(exempt)
            .chain([GroupPatch::recording(group, group.roll.clone()).into()])
            .collect();
    }
    let released = joined.filter(|machine| {
        machine
            .node
            .as_ref()
            .is_some_and(|node| !node.is_starting())
    });
    released
        .filter(|machine| machine.checked() != Some(true))
        .map(|machine| mark(machine, true, "Released"))
        .collect()
}

/// Ends a roll, and removes whatever hold is on the group. `done` says when and how it reached its aim.
pub fn lift(group: &Group, done: Option<(Timestamp, String)>) -> Vec<Action> {
    let mut actions: Vec<_> = group
        .machines
        .iter()
        .filter_map(|machine| set_hold(machine, false))
        .collect();
    actions.extend(group.machines.iter().filter_map(in_place::unmark));
    if let Some(roll) = group.running() {
        let (ended, event) = done
            .map(|(now, message)| (Time(now), ("StepDone", message)))
            .unzip();
        let over = Roll {
            held: false,
            abandoned: Vec::new(),
            ended,
            skips_skew_check: false,
            ..roll.clone()
        };
        actions.push(
            in_place::give_back(
                roll,
                GroupPatch {
                    event,
                    ..give_back_budget(group, over)
                },
            )
            .into(),
        );
    } else if group.has_gate() {
        actions.push(GroupPatch::recording(group, group.roll.clone()).into());
    }
    actions
}

/// Lifts every hold that Refit placed on the cluster, ends the handoff and removes the spares.
pub fn lift_all(snapshot: &Snapshot) -> Vec<Action> {
    let lifts = snapshot.groups().flat_map(|group| {
        lift(
            &Group {
                keeps_gate: false,
                ..group.clone()
            },
            None,
        )
    });
    let all = lifts
        .chain(handoff::undo(snapshot))
        .chain(stock::remove_all(snapshot));
    topology::release(snapshot, all.collect())
}

/// The value that keeps a worker group from losing a node ahead of its first check.
pub const NO_BUDGET: IntOrString = IntOrString::Int(0);

/// Restores the user's maxUnavailable, unless they have set another meanwhile.
fn give_back_budget(group: &Group, mut roll: Roll) -> GroupPatch {
    let max_unavailable = roll
        .max_unavailable
        .take()
        .filter(|_| group.max_unavailable.is_none() && !group.on_delete);
    GroupPatch {
        max_unavailable,
        ..GroupPatch::recording(group, Some(roll))
    }
}

fn exempt(machine: &Machine) -> Option<Action> {
    (machine.checked() != Some(true)).then(|| mark(machine, true, "PredatesRoll"))
}

fn mark(machine: &Machine, passed: bool, reason: &'static str) -> Action {
    let message = machine
        .kubelet
        .as_ref()
        .map(|kubelet| format!("the kubelet is {kubelet}"))
        .unwrap_or_default();
    Action::MarkChecked {
        machine: machine.name.clone(),
        passed,
        reason,
        message,
    }
}

pub fn set_hold(machine: &Machine, held: bool) -> Option<Action> {
    (machine.held != held).then(|| Action::Hold {
        machine: machine.name.clone(),
        held,
    })
}
