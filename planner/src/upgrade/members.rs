//! The hold of a control plane that is being replaced: which members may go, and which Refit removes itself.

use refit_crds::finding::Finding;

use super::{Action, Group, Input, Machine, hold, wait, withdrawal};
use crate::findings::Code;

/// What would be left of the control plane without one Machine.
struct Remainder {
    members: usize,
    working: usize,
}

impl Remainder {
    /// A Machine without a Node may have joined etcd already, so it counts as a member that is down.
    fn without(group: &Group, machine: &Machine) -> Self {
        let others = || {
            group
                .machines
                .iter()
                .filter(|other| other.name != machine.name)
        };
        Self {
            members: others().count(),
            working: others()
                .filter(|it| it.deleting.is_none() && it.works())
                .count(),
        }
    }

    fn has_quorum(&self) -> bool {
        self.working > self.members / 2
    }
}

/// Whether the KubeadmControlPlane has no room for another Machine, so that its next move is a deletion.
fn is_surged(group: &Group) -> bool {
    group.machines.len() >= group.replicas as usize + group.max_surge as usize
}

fn awaits_replacement(group: &Group) -> bool {
    group
        .standing()
        .any(|machine| group.is_current(machine) && hold::is_unproven(group, machine))
}

/// The new Machines of a course that was given up, and that stand in the KubeadmControlPlane's way: it would wait on
/// one for ever, or take a good old Machine first.
fn rejects<'a>(input: Input<'a>, group: &'a Group) -> impl Iterator<Item = &'a Machine> {
    let has_broken_down = move |machine: &Machine| {
        let since = machine.turned("Available").filter(|_| !machine.works());
        since.is_some_and(|since| input.now.duration_since(since) >= wait::stall_limit(input))
    };
    let given_up = group
        .standing()
        .filter(|machine| hold::is_new(group, machine) && !group.is_current(machine));
    let failed = given_up
        .filter(move |machine| hold::is_unproven(group, machine) || has_broken_down(machine));
    // One that works serves for as long as there is room beside it, and until what takes that room has passed.
    failed.filter(|machine| !machine.works() || (is_surged(group) && !awaits_replacement(group)))
}

pub fn maintain(input: Input, group: &Group, closed: bool) -> Vec<Action> {
    let new = || {
        group
            .standing()
            .filter(|machine| hold::is_new(group, machine))
    };
    let quiet = group
        .machines
        .iter()
        .all(|machine| machine.deleting.is_none());
    let all_new_serve = new().all(|machine| !hold::is_unproven(group, machine) && machine.works());
    let open = !closed && quiet && is_surged(group) && all_new_serve;
    let can_spare = |machine: &Machine| Remainder::without(group, machine).has_quorum();
    let may_remove = quiet && (!input.spec.suspend || withdrawal::is_under_way(input.upgrade));
    let removed = rejects(input, group).find(|machine| may_remove && can_spare(machine));

    let mut actions: Vec<_> = new()
        .filter(|machine| !hold::is_unproven(group, machine))
        .filter_map(hold::record_proof)
        .collect();
    for machine in group.standing() {
        let is_removed = removed.is_some_and(|removed| removed.name == machine.name);
        let is_free = group.is_current(machine) || is_removed || (open && can_spare(machine));
        actions.extend(hold::set_hold(machine, !is_free));
    }
    actions.extend(removed.map(|machine| Action::DeleteMachine {
        machine: machine.name.clone(),
    }));
    actions
}

/// Names a reject that has to stay for want of other working members.
pub fn quorum_at_risk(input: Input, group: &Group) -> Option<Finding> {
    // A replacement that is on its way will mend the count.
    let machine = rejects(input, group)
        .next()
        .filter(|_| !awaits_replacement(group))?;
    let remainder =
        Some(Remainder::without(group, machine)).filter(|remainder| !remainder.has_quorum())?;
    let Remainder { members, working } = remainder;
    let message = format!(
        "Machine {} failed its check and is kept: without it {working} of {members} control plane Machines would work",
        machine.name
    );
    Some(Code::QuorumAtRisk.warning(
        &machine.name,
        message,
        "Repair the other Machines. Refit then removes this one.",
    ))
}
