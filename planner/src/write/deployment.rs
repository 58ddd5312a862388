//! A MachineDeployment whose Machines are replaced. Two things hold it, and both work while Refit is
//! down.
//!
//! A readiness gate keeps each new Machine unavailable until it is proven, and Cluster API paces
//! itself on that. But the gate and the budget are in the group's spec, which others edit. So an
//! admission policy also keeps each MachineSet from shrinking further than proven nodes allow.

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use refit_crds::{
    names,
    roll::{Pace, Roll},
};

use super::{action::Action, backend::Backend, marks, patch::GroupPatch};
use crate::{
    cluster::{CHECKED, Floor, Group, Hold, Input, Machine, MachineSet, Rollout, Standing},
    roll::{Grip, Release, clock},
};

/// How long a Machine's conditions may lag behind what has changed.
const CATCHING_UP: SignedDuration = SignedDuration::from_mins(1);

pub struct Deployment;

impl Backend for Deployment {
    fn has_gate(&self) -> bool {
        true
    }

    fn guard(&self, input: Input, group: &Group) -> Vec<Action> {
        let mut actions = marks::proofs_at_rest(group);
        actions.extend(
            group
                .members()
                .filter_map(|machine| marks::hold(machine, Hold::Free)),
        );
        for set in &group.sets {
            let mut members = group
                .members()
                .filter(|machine| machine.set.as_ref() == Some(&set.name));
            let is_guarded = members.any(Machine::is_at_stake);
            let floor = (is_guarded && group.rollout == Rollout::Paced).then_some(Floor::Desired);
            actions.extend(marks::bound(set, floor, None));
        }
        if input.has_handoff() {
            actions.extend(gates_at_rest(group));
        }
        actions
    }

    fn place_hold(&self, group: &Group) -> Vec<Action> {
        let is_unguarded = |set: &&MachineSet| {
            set.floor.is_none() && set.replicas > 0 && group.rollout == Rollout::Paced
        };
        let sets = group.sets.iter().filter(is_unguarded);
        let floors = sets.filter_map(|set| marks::bound(set, Some(Floor::Desired), set.ceiling));
        floors.chain(exempt_originals(group)).collect()
    }

    fn hold(&self, input: Input, group: &Group, roll: &Roll, grip: Grip) -> Vec<Action> {
        let (bounds, gates) = (bounds(input, group, roll, grip), gates(group, grip));
        [proofs_of_latecomers(group, roll), bounds, gates].concat()
    }

    fn borrow(&self, group: &Group, patch: &mut GroupPatch) {
        let Some(roll) = patch
            .roll
            .as_mut()
            .filter(|_| group.rollout == Rollout::Paced)
        else {
            return;
        };
        let least = least_budget(group);
        if group.budget() > least {
            roll.max_unavailable.clone_from(&group.pace.max_unavailable);
            patch.pace = Some(with_budget(group, IntOrString::Int(least as i32)));
        }
    }

    fn give_back(&self, group: &Group, patch: &mut GroupPatch, _: bool) {
        let borrowed = patch
            .roll
            .as_mut()
            .and_then(|roll| roll.max_unavailable.take());
        // The user may have set another meanwhile.
        let is_ours = group.budget() == least_budget(group) && group.rollout == Rollout::Paced;
        patch.pace = borrowed
            .filter(|_| is_ours)
            .map(|budget| with_budget(group, budget));
    }
}

/// Without a surge, one node has to go before the first new one can come.
fn least_budget(group: &Group) -> u32 {
    u32::from(group.surge() == 0)
}

fn with_budget(group: &Group, budget: IntOrString) -> Pace {
    Pace {
        max_unavailable: Some(budget),
        ..group.pace.clone()
    }
}

/// The gate spreads to existing Machines, and would make them unavailable. One with a wrong kubelet
/// is left so, and Cluster API then takes it first.
pub fn exempt_originals(group: &Group) -> impl Iterator<Item = Action> {
    group
        .those(Standing::Original)
        .filter_map(|machine| match machine.has_wrong_kubelet() {
            true => marks::gate(machine, false, "WrongKubelet"),
            false => marks::gate(machine, true, "PredatesRoll"),
        })
}

/// An old MachineSet may make a Machine during the roll. Without a record, it would count as unproven if the roll
/// turned back.
fn proofs_of_latecomers(group: &Group, roll: &Roll) -> Vec<Action> {
    let is_late = |machine: &&Machine| machine.created >= Some(roll.started.0);
    let latecomers = group.those(Standing::Original).filter(is_late);
    let working = latecomers.filter(|machine| group.is_provable(machine));
    working.filter_map(marks::proof).collect()
}

/// Whether a new Machine is let through its gate.
fn passes(group: &Group, machine: &Machine, grip: Grip) -> bool {
    match group.standing(machine) {
        Standing::Proven => true,
        Standing::Candidate => grip.release == Release::AsProven && group.is_provable(machine),
        Standing::Original | Standing::Reject => false,
    }
}

pub fn gates(group: &Group, grip: Grip) -> Vec<Action> {
    let mut actions: Vec<_> = exempt_originals(group).collect();
    for machine in group.members() {
        if passes(group, machine, grip) {
            actions.extend(marks::proof(machine));
            actions
                .extend(marks::gate(machine, true, CHECKED).filter(|_| machine.has_ready_node()));
        } else if machine.has_wrong_kubelet() && !group.relies_on(machine) {
            actions.extend(marks::gate(machine, false, "WrongKubelet"));
        }
    }
    actions
}

/// With the handoff, the gate stays between rolls and follows each Node's startup taint.
fn gates_at_rest(group: &Group) -> Vec<Action> {
    let joined = group.members().filter(|machine| machine.kubelet.is_some());
    if !group.has_gate() {
        return joined
            .filter_map(|machine| marks::gate(machine, true, "PredatesRoll"))
            .collect();
    }
    // What a rollout has made has to prove itself first.
    let is_rolled = group.outdated().next().is_some();
    let is_released = |machine: &&Machine| {
        let has_started = machine
            .node
            .as_ref()
            .is_some_and(|node| !node.is_starting());
        has_started && (!is_rolled || machine.is_proven())
    };
    joined
        .filter(is_released)
        .filter_map(|machine| marks::gate(machine, true, "Released"))
        .collect()
}

fn bounds(input: Input, group: &Group, roll: &Roll, grip: Grip) -> Vec<Action> {
    if group.rollout != Rollout::Paced {
        return group
            .sets
            .iter()
            .filter_map(|set| marks::bound(set, None, None))
            .collect();
    }
    let current = group.members().filter(|machine| group.is_current(machine));
    let arrived =
        current.filter(|machine| group.relies_on(machine) || passes(group, machine, grip));
    let may_lack = match grip.release {
        Release::Nothing => 0,
        Release::FirstIfNoRoom => least_budget(group),
        Release::AsProven if group.has_proof() => group.budget().max(least_budget(group)),
        Release::AsProven => least_budget(group),
    };
    let to_keep = group
        .replicas
        .saturating_sub(arrived.clone().count() as u32 + may_lack);
    let is_known = input.snapshot.is_readable();
    let kept = worth_keeping(input, group, roll, to_keep);

    let mut actions = Vec::new();
    for set in &group.sets {
        let is_in_set = |machine: &Machine| machine.set.as_ref() == Some(&set.name);
        let kept = kept.iter().filter(|machine| is_in_set(machine)).count() as u32;
        let floor = match arrived.clone().any(is_in_set) {
            // It is the old one as soon as someone points the group elsewhere.
            true => Some(Floor::Desired),
            // Cluster API cannot tell the Machines of a set apart just now.
            false if kept > 0 && !is_known => Some(Floor::Machines(set.replicas.max(kept))),
            false => (kept > 0).then_some(Floor::Machines(kept)),
        };
        // The set of a failed revision may have been emptied since.
        let stays_limited = set.ceiling.is_some() && grip.stops_remediation;
        let is_limited = grip.limits_growth
            && (stays_limited || group.those(Standing::Candidate).any(is_in_set));
        actions.extend(marks::bound(set, floor, is_limited.then_some(set.replicas)));
    }
    actions
}

/// The old Machines that Cluster API would take last. It takes unavailable ones first, then those of
/// the oldest set, and gives up on all sets at the first refusal. The floors must leave that order open.
fn worth_keeping<'a>(input: Input, group: &'a Group, roll: &Roll, count: u32) -> Vec<&'a Machine> {
    let serves = |machine: &&Machine| {
        group.relies_on(machine) && !machine.has_wrong_kubelet() && !is_down(input, roll, machine)
    };
    let age = |machine: &Machine| {
        group
            .sets
            .iter()
            .rev()
            .position(|set| machine.set.as_ref() == Some(&set.name))
    };
    let mut old: Vec<_> = group.outdated().filter(serves).collect();
    old.sort_by_key(|machine| age(machine));
    old.truncate(count as usize);
    old
}

fn is_settled_since(input: Input, time: Timestamp) -> bool {
    input.now >= time + CATCHING_UP
}

/// Neither an outage, a lost status nor a gate that has just opened says that a node is down.
fn is_down(input: Input, roll: &Roll, machine: &Machine) -> bool {
    let waits_for_gate = machine.has_ready_node() && machine.gate() != Some(true);
    let turned = machine
        .turned("Available")
        .filter(|_| !machine.is_available() && !waits_for_gate);
    turned.is_some_and(|turned| {
        let gate_turned = machine.turned(names::NODE_CHECKED).unwrap_or(turned);
        is_settled_since(
            input,
            turned
                .max(gate_turned)
                .max(clock::readable_since(input, roll)),
        )
    })
}
