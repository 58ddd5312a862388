//! The marks on Machines and MachineSets that all backends use. Each function gives no write where
//! the mark is right already.

use refit_crds::names;

use super::action::Action;
use crate::cluster::{Floor, Group, Hold, Machine, MachineSet, Standing};

pub fn hold(machine: &Machine, hold: Hold) -> Option<Action> {
    (machine.hold != hold).then(|| Action::Hold {
        machine: machine.name.clone(),
        hold,
    })
}

/// Holds every member, and has the API server show that it will refuse.
pub fn hold_all(group: &Group) -> Vec<Action> {
    let holds = group
        .members()
        .filter_map(|machine| hold(machine, Hold::Held));
    let witness = group.members().max_by_key(|machine| machine.works());
    let proof = witness.map(|machine| Action::ProveHold {
        machine: machine.name.clone(),
    });
    holds.chain(proof).collect()
}

pub fn bound(set: &MachineSet, floor: Option<Floor>, ceiling: Option<u32>) -> Option<Action> {
    ((set.floor, set.ceiling) != (floor, ceiling)).then(|| Action::Bound {
        set: set.name.clone(),
        floor,
        ceiling,
    })
}

pub fn gate(machine: &Machine, open: bool, reason: &'static str) -> Option<Action> {
    let kubelet = machine.kubelet.as_ref();
    (machine.gate() != Some(open)).then(|| Action::SetGate {
        machine: machine.name.clone(),
        open,
        reason,
        message: kubelet
            .map(|kubelet| format!("the kubelet is {kubelet}"))
            .unwrap_or_default(),
    })
}

/// It goes before the write that lets an old Machine go.
pub fn proof(machine: &Machine) -> Option<Action> {
    let version = machine
        .version
        .as_ref()
        .filter(|_| !machine.has_proof_record())?;
    Some(Action::annotate(
        machine,
        names::PROVEN_ANNOTATION,
        Some(&version.to_string()),
    ))
}

/// Records the proofs that need no trial.
pub fn proofs_of_new(group: &Group) -> Vec<Action> {
    group.those(Standing::Proven).filter_map(proof).collect()
}

/// Between rolls, a working node is proven too: that is how a later rollout tells it from its own
/// new ones. Nothing is recorded while such a rollout waits to be adopted.
pub fn proofs_at_rest(group: &Group) -> Vec<Action> {
    if group.outdated().next().is_some() {
        return Vec::new();
    }
    group
        .members()
        .filter(|machine| group.is_provable(machine))
        .filter_map(proof)
        .collect()
}

/// Sets or removes one of Cluster API's own annotations. One that a user has set stays.
pub fn borrowed(machine: &Machine, key: &'static str, wanted: bool) -> Option<Action> {
    match machine.annotations.get(key) {
        None if wanted => Some(Action::annotate(machine, key, Some(names::MANAGER))),
        Some(value) if !wanted && value == names::MANAGER => {
            Some(Action::annotate(machine, key, None))
        }
        _ => None,
    }
}

/// Ends the mark of an upgrade in place.
pub fn not_upgrading(machine: &Machine) -> Option<Action> {
    let key = names::UPGRADING_ANNOTATION;
    machine
        .annotations
        .contains_key(key)
        .then(|| Action::annotate(machine, key, None))
}

/// Removes all that keeps the group's Machines and MachineSets.
pub fn remove_all(group: &Group) -> Vec<Action> {
    let mut actions = Vec::new();
    for machine in &group.machines {
        actions.extend(hold(machine, Hold::Free));
        actions.extend(not_upgrading(machine));
        actions.extend(borrowed(machine, names::capi::DELETE_MACHINE, false));
        actions.extend(borrowed(machine, names::capi::SKIP_REMEDIATION, false));
    }
    actions.extend(group.sets.iter().filter_map(|set| bound(set, None, None)));
    actions
}
