//! A control plane whose Machines are replaced. It ignores readiness gates, so its Machines carry an
//! annotation for which an admission policy refuses deletion. That holds while Refit is down.

use std::cmp::Reverse;

use refit_crds::{names::capi::DELETE_MACHINE, roll::Roll};

use super::{action::Action, backend::Backend, marks};
use crate::{
    cluster::{Group, Hold, Input, Machine, Standing},
    roll::{Grip, Release, quorum},
};

pub struct ControlPlane;

impl Backend for ControlPlane {
    fn guard(&self, _: Input, group: &Group) -> Vec<Action> {
        let mut actions = marks::proofs_at_rest(group);
        for machine in group.members() {
            actions.extend(marks::borrowed(machine, DELETE_MACHINE, false));
            actions.extend(marks::hold(
                machine,
                if machine.is_at_stake() {
                    Hold::Guarded
                } else {
                    Hold::Free
                },
            ));
        }
        actions
    }

    /// Even a member with a wrong kubelet may be all that the cluster has.
    fn place_hold(&self, group: &Group) -> Vec<Action> {
        let picks = group
            .members()
            .filter_map(|machine| marks::borrowed(machine, DELETE_MACHINE, false));
        picks.chain(marks::hold_all(group)).collect()
    }

    fn hold(&self, input: Input, group: &Group, _: &Roll, grip: Grip) -> Vec<Action> {
        let rejected = to_remove(input, group);
        let released = to_release(group, grip.release);
        let picked = released
            .first()
            .filter(|_| group.is_kubeadm_control_plane());
        let is = |machine: &Machine, other: &&Machine| machine.name == other.name;

        let is_freed = |machine: &Machine| {
            let mut freed = released.iter().chain(&rejected);
            freed.any(|free| is(machine, free))
        };

        // Each Machine's marks stay together, to share a write. Proofs come before what they set free.
        let mut members: Vec<_> = group.members().collect();
        members.sort_by_key(|machine| {
            (
                is_freed(machine),
                group.standing(machine) != Standing::Proven,
            )
        });
        let mut actions = Vec::new();
        for machine in members {
            let is_picked = picked.is_some_and(|picked| is(machine, picked));
            let hold = if is_freed(machine) || may_stay_unguarded(group, machine) {
                Hold::Free
            } else if group.is_current(machine) {
                Hold::Guarded
            } else {
                Hold::Held
            };
            if group.standing(machine) == Standing::Proven {
                actions.extend(marks::proof(machine));
            }
            actions.extend(marks::borrowed(machine, DELETE_MACHINE, is_picked));
            actions.extend(marks::hold(machine, hold));
        }
        actions.extend(rejected.map(|machine| Action::DeleteMachine {
            machine: machine.name.clone(),
        }));
        actions
    }
}

/// Whether it is new, has no node to lose yet, and the control plane is whole without it. Its guard can wait.
fn may_stay_unguarded(group: &Group, machine: &Machine) -> bool {
    let is_kept =
        |other: &&Machine| group.relies_on(other) && other.works() && other.hold != Hold::Free;
    let is_whole = group.members().filter(is_kept).count() >= group.replicas as usize;
    let is_new = machine.hold == Hold::Free && group.standing(machine) == Standing::Candidate;
    is_new && !machine.is_at_stake() && is_whole
}

fn is_quiet(group: &Group) -> bool {
    group
        .machines
        .iter()
        .all(|machine| machine.deleting.is_none())
}

/// The outdated Machines that the control plane may delete now.
fn to_release(group: &Group, release: Release) -> Vec<&Machine> {
    let serves = |machine: &Machine| match group.standing(machine) {
        Standing::Original => true,
        Standing::Proven => machine.works(),
        Standing::Reject => quorum::stands_in(group, machine),
        Standing::Candidate => false,
    };
    if release == Release::Nothing
        || !(is_quiet(group) && quorum::is_full(group) && group.members().all(serves))
    {
        return Vec::new();
    }
    let mut spare: Vec<_> = group
        .outdated()
        .filter(|machine| quorum::can_spare(group, machine))
        .collect();
    // As the control plane would choose: the oldest of the fullest zone, unless one is down.
    let in_zone = |machine: &Machine| {
        group
            .members()
            .filter(|other| other.zone == machine.zone)
            .count()
    };
    spare.sort_by_key(|machine| {
        (
            machine.works() && !machine.has_wrong_kubelet(),
            Reverse(in_zone(machine)),
            machine.created,
            &machine.name,
        )
    });
    // With all of them free, it would go on alone if Refit stopped now. Only kubeadm's is known to
    // take the one that is annotated.
    if group.is_kubeadm_control_plane() {
        spare.truncate(1);
    }
    spare
}

/// The reject that Refit deletes itself.
fn to_remove<'a>(input: Input, group: &'a Group) -> Option<&'a Machine> {
    if !is_quiet(group) || (input.spec.suspend && !input.is_being_deleted()) {
        return None;
    }
    let mut rejects = quorum::in_the_way(input, group).into_iter();
    // The control plane rewrites kubeadm's configuration only while it sees an outdated Machine.
    rejects.find(|machine| !machine.is_called_up_to_date() && quorum::can_spare(group, machine))
}
