//! The one thing that a running roll waits for.

use refit_crds::{roll::Roll, upgrade::Role, wording::text};

use super::in_place;
use crate::{
    cluster::{Group, Machine, Rollout, Standing},
    wait::{Reason, Wait},
};

/// `closure` is why Refit releases no old node, if that is known already.
pub fn of(group: &Group, roll: &Roll, closure: Option<Wait>) -> Wait {
    let mut current: Vec<_> = group
        .members()
        .filter(|machine| group.is_current(machine))
        .collect();
    current.sort_by_key(|machine| (machine.created, &machine.name));
    let first =
        |wait: &dyn Fn(&Machine) -> Option<Wait>| current.iter().find_map(|machine| wait(machine));
    let is_new = |machine: &Machine| group.standing(machine) != Standing::Original;
    in_place::wait(group, roll)
        .or_else(|| Wait::paused(group))
        .or_else(|| first(&wrong_kubelet))
        .or_else(|| group.machines.iter().find_map(Wait::leaving))
        .or_else(|| first(&Wait::joining))
        .or_else(|| first(&|machine| Wait::unconfigured(machine).filter(|_| is_new(machine))))
        .or(closure)
        .or_else(|| first(&|machine| unavailable(group, machine)))
        .unwrap_or_else(|| on_cluster_api(group, roll, current.is_empty()))
}

fn wrong_kubelet(machine: &Machine) -> Option<Wait> {
    let name = &machine.name;
    let message = || {
        text!(
            "Machine {name} runs the wrong kubelet, so no old node is released",
            name
        )
    };
    machine
        .has_wrong_kubelet()
        .then(|| Wait::new(Reason::WrongKubelet, name, message()))
}

/// The time that a node waits for Refit's own gate is not the node's delay.
fn unavailable(group: &Group, machine: &Machine) -> Option<Wait> {
    let wait = Wait::unavailable(machine)?;
    let is_at_gate =
        group.role == Role::Worker && !machine.has_unready_node() && machine.gate() != Some(true);
    Some(if is_at_gate { wait.since(None) } else { wait })
}

fn on_cluster_api(group: &Group, roll: &Roll, has_made_nothing: bool) -> Wait {
    let name = &group.name;
    if let Some(reported) = &group.reported {
        let message = text!(
            "its provider is taking {name} to {version}: it {reports}",
            name,
            version = group.version,
            reports = reported.describe()
        );
        return Wait::new(Reason::Rolling, name, message);
    }
    if group.rollout == Rollout::OnDelete {
        let message = text!(
            "{name} has the OnDelete strategy: delete its old Machines to have them replaced",
            name
        );
        return Wait::new(Reason::WaitingForDeletion, name, message);
    }
    let mut conditions = group.conditions.iter();
    let scaling = conditions.find(|it| it.type_.starts_with("Scaling") && it.status == "True");
    let began = roll
        .restarted
        .as_ref()
        .map_or(roll.started.0, |restart| restart.at.0);
    Wait::rolling(group)
        .explained_by(scaling)
        .since(has_made_nothing.then_some(began))
}
