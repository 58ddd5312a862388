//! Which members a control plane can spare while it is being replaced.

use refit_crds::{finding::Finding, wording::text};

use crate::{
    admit::Policy,
    cluster::{Group, Input, Machine, Standing},
    findings::Code,
};

/// What would be left of the control plane without one Machine.
struct Remainder {
    members: usize,
    voting: usize,
    working: usize,
}

impl Remainder {
    /// A Machine without a Node may have joined etcd already, so it counts as a member that is down.
    fn without(group: &Group, machine: &Machine) -> Self {
        let is_other = |other: &&Machine| other.name != machine.name;
        let others = group.members().filter(is_other);
        // The etcd of a new node can be healthy although its Node has never been Ready.
        let votes = |other: &&Machine| {
            other.works() || (!group.relies_on(other) && other.has_healthy_member())
        };
        Self {
            members: group.machines.iter().filter(is_other).count(),
            voting: others.clone().filter(votes).count(),
            working: others.filter(|other| other.works()).count(),
        }
    }

    fn has_quorum(&self) -> bool {
        self.working > 0 && self.voting > self.members / 2
    }
}

pub fn can_spare(group: &Group, machine: &Machine) -> bool {
    Remainder::without(group, machine).has_quorum()
}

/// Whether the control plane has no room for another Machine, so that its next move is a deletion.
pub fn is_full(group: &Group) -> bool {
    group.machines.len() >= group.replicas as usize + group.surge() as usize
}

fn awaits_replacement(group: &Group) -> bool {
    group.those(Standing::Candidate).next().is_some()
}

/// Whether a Machine that was given up before its proof works all the same, and fills a place that
/// no other does. It is then replaced like an old one.
pub fn stands_in(group: &Group, machine: &Machine) -> bool {
    let relied_on = group.members().filter(|member| group.relies_on(member));
    group.is_provable(machine) && relied_on.count() < group.replicas as usize
}

/// The new Machines of a revision that was given up, and that stand in the control plane's way: it
/// would wait on one for ever, or take a good old Machine first.
pub fn in_the_way<'a>(input: Input, group: &'a Group) -> Vec<&'a Machine> {
    let stall = Policy::for_group(input.spec, group).stall;
    let has_broken_down = |machine: &Machine| {
        let since = machine.turned("Available").filter(|_| !machine.works());
        input.snapshot.is_readable()
            && since.is_some_and(|since| input.now.duration_since(since) >= stall)
    };
    let has_failed = |machine: &&Machine| match group.standing(machine) {
        Standing::Reject => !stands_in(group, machine),
        Standing::Proven => !group.is_current(machine) && has_broken_down(machine),
        Standing::Original | Standing::Candidate => false,
    };
    // One that works serves for as long as there is room beside it, and until what takes that
    // room has passed.
    let needs_room = is_full(group) && !awaits_replacement(group);
    let mut failed: Vec<_> = group.members().filter(has_failed).collect();
    failed.retain(|machine| !machine.works() || needs_room);
    failed.sort_by_key(|machine| machine.works());
    failed
}

/// Names a reject that has to stay for want of other working members.
pub fn at_risk(input: Input, group: &Group) -> Option<Finding> {
    let machine = *in_the_way(input, group).first()?;
    let remainder = Remainder::without(group, machine);
    // A replacement that is on its way will mend the count.
    if remainder.has_quorum() || awaits_replacement(group) {
        return None;
    }
    let (
        name,
        Remainder {
            members, working, ..
        },
    ) = (&machine.name, remainder);
    let message = text!(
        "Machine {name} failed its check and is kept: without it {working} of {members} control plane Machines would work",
        name,
        working,
        members
    );
    let remedy = text!("Repair the other Machines. Refit then removes this one.");
    Some(Code::QuorumAtRisk.warning(name, message, remedy))
}
