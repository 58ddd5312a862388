//! Keeps a cluster's spares in line with the steps that are left.

use kube::ResourceExt;
use refit_crds::{
    finding::Finding,
    parse::parse,
    spare::{SpareSpec, SpareVM},
    wording::{Text, phrase, text},
};
use serde_json::Value;

use super::action::Action;
use crate::{
    admit::approval,
    cluster::{Group, Input, Machine, Snapshot},
    findings::Code,
    path::{NewTemplate, PlannedStep},
    spares::obstacle,
};

/// One node that a step has yet to get.
struct Need {
    spare: SpareSpec,
    /// Its Machine exists, and may or may not have taken a spare.
    has_machine: bool,
}

fn needs_of(
    input: Input,
    group: &Group,
    template: &Value,
    image: &str,
    is_running: bool,
) -> Vec<Need> {
    let machine = parse(&template["template"]["spec"]).ok();
    let Some(machine) = machine.filter(|_| group.has_refit_machines()) else {
        return Vec::new();
    };
    let spare = SpareSpec {
        cluster_name: input.spec.cluster_name.clone(),
        group: group.name.clone(),
        machine,
        zone: None,
        image: input.image(image).identity(),
        claimed_by: None,
    };
    // Replacements go to the zones of the Machines that they replace.
    let need = |machine: &Machine, has_machine| Need {
        spare: SpareSpec {
            zone: machine.zone.clone(),
            ..spare.clone()
        },
        has_machine,
    };
    let (new, old): (Vec<_>, Vec<_>) = group
        .members()
        .partition(|machine| is_running && group.is_current(machine));
    let unjoined = new.iter().filter(|machine| machine.kubelet.is_none());
    let unmade = old
        .iter()
        .take((group.replicas as usize).saturating_sub(new.len()));
    let unjoined = unjoined.map(|machine| need(machine, true));
    unjoined
        .chain(unmade.map(|machine| need(machine, false)))
        .collect()
}

/// In the order of the steps.
fn needs(input: Input, steps: &[PlannedStep]) -> Vec<Need> {
    let mut needs = Vec::new();
    for group in input.snapshot.groups() {
        if let Some(roll) = group.running()
            && roll.in_place.is_none()
            && roll.given_up.is_none()
            && !roll.adopted
            && let Some(template) = input.snapshot.templates.get(&group.template)
        {
            needs.extend(needs_of(
                input,
                group,
                &template["spec"],
                &roll.to.image,
                true,
            ));
        }
    }
    for step in steps.iter().filter(|step| !step.in_place) {
        if let NewTemplate::Copy(spec) = &step.template {
            needs.extend(needs_of(input, step.group, spec, step.image.name, false));
        }
    }
    needs
}

/// While `is_blocked`, spares are kept but not added. The finding says why there can be none.
pub fn adjust(
    input: Input,
    steps: &[PlannedStep],
    is_blocked: bool,
) -> (Vec<Action>, Option<Finding>) {
    let (snapshot, budget) = (
        input.snapshot,
        input.spec.spares.unwrap_or_default() as usize,
    );
    let Some(provider) = input
        .provider()
        .filter(|_| budget > 0 && !input.is_being_deleted())
    else {
        return (remove_all(snapshot), None);
    };
    let mut needs = needs(input, steps);
    let obstacle = |need: &Need| obstacle(&provider.spec, &need.spare.machine);
    let is_foreign = steps.iter().any(|step| !step.group.has_refit_machines());
    let cause = needs.iter().find_map(obstacle);
    let cause = cause.or(is_foreign.then_some(phrase("another provider makes the machines")));
    needs.retain(|need| obstacle(need).is_none());
    needs.sort_by_key(|need| need.has_machine);

    let mut free: Vec<_> = snapshot
        .spares
        .iter()
        .filter(|spare| spare.is_free())
        .collect();
    free.sort_by_key(|spare| {
        (
            !spare.is_ready(),
            spare.creation_timestamp(),
            spare.name_any(),
        )
    });
    // A claimed spare counts until its machine has taken it over, and a deleted one until its VM is gone.
    let mut room = budget.saturating_sub(snapshot.spares.len());
    let may_add = !is_blocked && !input.spec.suspend && approval::wait_for(input, steps).is_none();
    let (mut actions, mut kept) = (Vec::new(), 0);
    for Need { spare, has_machine } in needs {
        let fitting = free.iter().position(|free| free.spec == spare);
        if let Some(index) = fitting.filter(|_| kept < budget) {
            free.remove(index);
            kept += 1;
        } else if may_add && !has_machine && room > 0 {
            actions.push(Action::CreateSpare(Box::new(spare)));
            room -= 1;
        }
    }
    actions.extend(free.into_iter().map(delete));
    let note = cause.map(|cause| {
        let message = text!(
            "nothing is cloned ahead: {cause}",
            cause = Text::quote(cause)
        );
        Code::SparesUnavailable.info(
            &input.spec.cluster_name,
            message,
            text!("None is needed. Remove spec.spares."),
        )
    });
    (actions, note)
}

fn delete(spare: &SpareVM) -> Action {
    Action::DeleteSpare {
        name: spare.name_any(),
        resource_version: spare.resource_version(),
    }
}

pub fn remove_all(snapshot: &Snapshot) -> Vec<Action> {
    snapshot
        .spares
        .iter()
        .filter(|spare| spare.is_free())
        .map(delete)
        .collect()
}
