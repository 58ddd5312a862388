//! Where each Machine stands in its group's roll. Its origin decides only whether it has to prove
//! itself. Whether it has is decided by what it runs.

use refit_crds::{
    roll::{Revision, Roll},
    upgrade::Role,
};

use super::{group::Group, machine::Machine};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Standing {
    /// The roll did not make it. Between rolls, every Machine is one.
    Original,
    /// New, of the revision that the roll aims at, and not proven yet.
    Candidate,
    /// New and proven, whichever revision the roll aims at now.
    Proven,
    /// New and never proven, of a revision that was given up.
    Reject,
}

fn is_made_from(machine: &Machine, revision: &Revision) -> bool {
    machine.version.as_ref() == Some(&revision.version)
        && machine.template.as_ref() == Some(&revision.machine_template)
}

fn is_new(group: &Group, roll: &Roll, machine: &Machine) -> bool {
    let is_recent = machine.created >= Some(roll.started.0);
    if roll.moves() && is_made_from(machine, &roll.from) {
        return false;
    }
    if !roll.moves() && group.has_revision(machine) {
        // Old and new have one revision. An adopted roll began before Refit saw it.
        let came_unseen = roll.adopted && roll.given_up.is_none() && group.is_current(machine);
        return is_recent || (came_unseen && !machine.is_proven());
    }
    let is_of_roll =
        |name: &String| *name == roll.to.machine_template || roll.abandoned.contains(name);
    is_recent || group.has_revision(machine) || machine.template.as_ref().is_some_and(is_of_roll)
}

impl Group {
    pub fn standing(&self, machine: &Machine) -> Standing {
        if !self
            .running()
            .is_some_and(|roll| is_new(self, roll, machine))
        {
            return Standing::Original;
        }
        // A worker may still have a trial ahead. A control plane Machine has none.
        let passes_at_once = self.role == Role::ControlPlane
            && self.is_current(machine)
            && self.is_provable(machine);
        if machine.is_proven() || passes_at_once {
            Standing::Proven
        } else if self.is_current(machine) {
            Standing::Candidate
        } else if machine.gate() == Some(true) {
            // An old MachineSet made it, and it was put to work, before the roll turned back.
            Standing::Original
        } else {
            Standing::Reject
        }
    }

    /// The members of that standing.
    pub fn those(&self, standing: Standing) -> impl Iterator<Item = &Machine> + Clone {
        self.members()
            .filter(move |machine| self.standing(machine) == standing)
    }

    /// Whether the Machine shows, just now, all that a proof asks for.
    pub fn is_provable(&self, machine: &Machine) -> bool {
        let is_healthy = match self.role {
            Role::ControlPlane => machine.works(),
            // Its gate keeps a worker unavailable until it is proven.
            Role::Worker => machine.has_ready_node(),
        };
        machine.is_set_up() && is_healthy
    }

    /// Whether the cluster relies on the Machine, so that it goes only for a proven one.
    pub fn relies_on(&self, machine: &Machine) -> bool {
        matches!(
            self.standing(machine),
            Standing::Original | Standing::Proven
        )
    }

    /// Whether a Machine vouches for the revision that the roll aims at.
    pub fn has_proof(&self) -> bool {
        let is_taken_back = self.running().is_some_and(|roll| roll.given_up.is_some());
        let vouches = |machine: &Machine| match self.standing(machine) {
            Standing::Proven => true,
            Standing::Original => is_taken_back && machine.is_proven(),
            Standing::Candidate | Standing::Reject => false,
        };
        self.members()
            .any(|machine| self.is_current(machine) && vouches(machine))
    }

    /// Machines that are current, available, run the right kubelet, and have passed if they are new.
    pub fn up_to_date(&self) -> u32 {
        if self.reported.is_some() {
            return if self.is_done() { self.replicas } else { 0 };
        }
        let has_arrived = |machine: &&Machine| {
            self.is_current(machine)
                && machine.has_right_kubelet()
                && machine.is_available()
                && (self.relies_on(machine) || self.is_provable(machine))
        };
        self.members().filter(has_arrived).count() as u32
    }

    /// Decided from Machines wherever there are any: the group's own counters lag behind its generation.
    pub fn is_done(&self) -> bool {
        if let Some(reported) = &self.reported {
            return reported.shows(&self.version);
        }
        self.up_to_date() == self.replicas && self.machines.len() == self.replicas as usize
    }
}
