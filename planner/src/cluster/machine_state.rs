//! One word for a Machine, for people.

use super::{group::Group, machine::Machine};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MachineState {
    Joining,
    /// It has a Node, and is not proven yet.
    Checking,
    WrongVersion,
    NotReady,
    Ready,
    Updating,
    /// It runs, and is to be replaced.
    Outdated,
    Leaving,
}

impl MachineState {
    pub fn of(group: &Group, machine: &Machine) -> Self {
        match machine {
            _ if machine.deleting.is_some() => Self::Leaving,
            _ if machine.is_updating() => Self::Updating,
            _ if machine.node_name.is_none() => Self::Joining,
            _ if machine.has_wrong_kubelet() => Self::WrongVersion,
            _ if !group.relies_on(machine) => Self::Checking,
            _ if !machine.is_available() => Self::NotReady,
            _ if group.is_current(machine) => Self::Ready,
            _ => Self::Outdated,
        }
    }
}
