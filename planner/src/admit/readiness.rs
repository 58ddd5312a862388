//! Whether the provider and the cluster are in a state to take a step.

use kube::ResourceExt;
use refit_crds::{
    upgrade::Role,
    version::{Minor, Version},
};

use crate::{
    cluster::{Group, Input, Machine},
    path::{PlannedStep, class, skew},
    wait::{Reason, Wait},
};

/// A map that has just changed is not trusted until it has been held against the platform.
pub fn provider(input: Input) -> Option<Wait> {
    let provider = input.provider()?;
    let observed = provider
        .status
        .as_ref()
        .and_then(|status| status.observed_generation);
    let name = provider.name_any();
    let message = format!("provider {name} has not been checked yet");
    (observed != provider.metadata.generation)
        .then(|| Wait::new(Reason::WaitingForProvider, &name, message))
}

/// Whether Refit may give any group another version or template.
pub fn may_patch(input: Input) -> bool {
    !input.spec.suspend && provider(input).is_none()
}

/// A worker group need not be at full strength for its turn: Cluster API lets it add no Machine
/// until it has the control plane's minor.
pub fn cluster(input: Input, step: &PlannedStep) -> Option<Wait> {
    let control_plane = &input.snapshot.control_plane;
    // A control plane that was put back must be patched again before Cluster API acts on that.
    let restores = step.group.is(control_plane) && control_plane.is_put_back();
    Wait::paused(step.group)
        .or_else(|| unsettled(control_plane).filter(|_| !restores))
        .or_else(|| out_of_skew(input, step))
        .or_else(|| lagging(input))
}

pub fn unsettled(group: &Group) -> Option<Wait> {
    let mut machines = group.machines.iter();
    let on_the_move = machines.find_map(|machine| {
        Wait::leaving(machine)
            .or_else(|| Wait::joining(machine))
            .or_else(|| Wait::unavailable(machine))
    });
    let (all, wanted) = (group.machines.len(), group.replicas as usize);
    let current = group
        .members()
        .filter(|machine| group.is_current(machine))
        .count();
    let cause = match (on_the_move, &group.reported) {
        (Some(wait), _) => wait.message.into(),
        (None, Some(reported)) if !group.is_done() => {
            format!("it {}", reported.describe().as_str())
        }
        (None, _) if current == wanted && current == all => return None,
        (None, _) => format!("{current} of its {all} Machines are current, and it wants {wanted}"),
    };
    let message = format!("{} is not settled: {cause}", group.name);
    Some(Wait::new(
        Reason::ControlPlaneNotSettled,
        &group.name,
        message,
    ))
}

/// A Machine that the step would put outside the version skew policy.
pub fn out_of_skew(input: Input, step: &PlannedStep) -> Option<Wait> {
    // Another image of the minor that a roll aims at already adds no skew within its group.
    let keeps_minor =
        step.group.running().is_some() && step.group.version.minor() == step.to.minor();
    let fits = |group: &Group, machine: &Machine, minor: Minor| {
        if keeps_minor && group.is(step.group) {
            true
        } else if group.relies_on(machine) || group.is_provable(machine) {
            skew::allows(step, group.role, minor)
        } else {
            // A node that has failed its check is what a correction is there to remove. An API server
            // may outlast the first of the new ones, though.
            let asked = machine.version.as_ref().map_or(minor, Version::minor);
            group.role == Role::Worker || asked.minor.abs_diff(step.to.minor().minor) <= 1
        }
    };
    let (name, minor) = input.snapshot.machines().find_map(|(group, machine)| {
        let minor = machine
            .minors()
            .find(|minor| !fits(group, machine, *minor))?;
        Some((&machine.name, minor))
    })?;
    let (group, to) = (&step.group.name, step.to.minor());
    let message =
        format!("Machine {name} is on {minor}, too far from {to} for {group} to go there");
    Some(Wait::new(Reason::VersionSkew, name, message))
}

/// The copy of the class that the steps' images need.
pub fn class_copy(input: Input, steps: &[PlannedStep]) -> Option<Wait> {
    let copy = class::copy_in_need(input.snapshot, steps).filter(|copy| !copy.is_ready)?;
    let name = copy.wanted["metadata"]["name"].as_str()?;
    let message = format!(
        "Cluster API has not yet taken in ClusterClass {name}, the copy that has a variable for the image"
    );
    Some(Wait::new(Reason::TopologyNotApplied, name, message))
}

fn lagging(input: Input) -> Option<Wait> {
    let name = &input.snapshot.groups().find(|group| group.lags)?.name;
    let message = format!("Cluster API has not yet applied the topology to {name}");
    Some(Wait::new(Reason::TopologyNotApplied, name, message))
}
