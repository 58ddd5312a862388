//! Keeps a cluster's spares in line with the steps that are left.

use kube::ResourceExt;
use refit_crds::{finding::Finding, parse::parse, spare::SpareSpec};
use serde_json::Value;

use super::{
    Action, Group, Input, Snapshot, approval,
    path::{NewTemplate, Path},
    withdrawal,
};
use crate::{findings::Code, image::Image, spares};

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
    running: bool,
) -> Vec<Need> {
    let Some(machine) = parse(&template["template"]["spec"])
        .ok()
        .filter(|_| group.has_refit_machines())
    else {
        return Vec::new();
    };
    let spare = SpareSpec {
        cluster_name: input.spec.cluster_name.clone(),
        group: group.name.clone(),
        machine,
        zone: None,
        image: Image::named(image, input.snapshot.provider.as_ref().ok()).identity(),
        claimed_by: None,
    };
    // Replacements go to the zones of the Machines that they replace.
    let (new, old): (Vec<_>, Vec<_>) = group
        .standing()
        .partition(|machine| running && group.is_current(machine));
    let unjoined = new
        .iter()
        .filter(|machine| machine.kubelet.is_none())
        .map(|machine| (machine, true));
    let unmade = old
        .iter()
        .take((group.replicas as usize).saturating_sub(new.len()))
        .map(|machine| (machine, false));
    let all = unjoined.chain(unmade);
    all.map(|(it, has_machine)| Need {
        spare: SpareSpec {
            zone: it.zone.clone(),
            ..spare.clone()
        },
        has_machine,
    })
    .collect()
}

/// In the order of the steps.
fn needs(input: Input, path: &Path) -> Vec<Need> {
    let snapshot = input.snapshot;
    let spec_of = |group: &Group| {
        snapshot
            .templates
            .get(&group.template)
            .map(|template| &template["spec"])
    };
    let running = snapshot.groups().filter_map(|group| {
        let roll = group
            .running()
            .filter(|roll| roll.in_place.is_none() && roll.given_up.is_none())?;
        Some(needs_of(
            input,
            group,
            spec_of(group)?,
            &roll.to.image,
            true,
        ))
    });
    let pending = path
        .steps
        .iter()
        .filter(|step| !step.in_place)
        .filter_map(|step| match &step.template {
            NewTemplate::Copy(spec) => {
                Some(needs_of(input, step.group, spec, step.image.name, false))
            }
            _ => None,
        });
    running.chain(pending).flatten().collect()
}

/// While `blocked`, spares are kept but not added.
pub fn adjust(input: Input, path: &Path, blocked: bool) -> (Vec<Action>, Option<Finding>) {
    let (snapshot, budget) = (
        input.snapshot,
        input.spec.spares.unwrap_or_default() as usize,
    );
    let Some(provider) = snapshot
        .provider
        .as_ref()
        .ok()
        .filter(|_| budget > 0 && !withdrawal::is_under_way(input.upgrade))
    else {
        return (remove_all(snapshot), None);
    };
    let mut needs = needs(input, path);
    let obstacle = |need: &Need| spares::obstacle(&provider.spec, &need.spare.machine);
    let cause = needs.iter().find_map(obstacle).or_else(|| {
        let is_foreign = path
            .steps
            .iter()
            .any(|step| !step.group.has_refit_machines());
        is_foreign.then_some("another provider makes the machines")
    });
    needs.retain(|need| obstacle(need).is_none());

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
    let may_add =
        !blocked && !input.spec.suspend && approval::wait_for(input, &path.steps).is_none();
    let (mut actions, mut kept) = (Vec::new(), 0);
    needs.sort_by_key(|need| need.has_machine);
    for Need { spare, has_machine } in needs {
        if let Some(index) = free
            .iter()
            .position(|it| it.spec == spare)
            .filter(|_| kept < budget)
        {
            free.remove(index);
            kept += 1;
        } else if may_add && !has_machine && room > 0 {
            actions.push(Action::CreateSpare(Box::new(spare)));
            room -= 1;
        }
    }
    actions.extend(free.into_iter().map(Action::delete_spare));
    let note = |cause| {
        let message = format!("no VM is cloned ahead: {cause}");
        Code::SparesUnavailable.info(
            &input.spec.cluster_name,
            message,
            "None is needed. Remove spec.spares.",
        )
    };
    (actions, cause.map(note))
}

pub fn remove_all(snapshot: &Snapshot) -> Vec<Action> {
    snapshot
        .spares
        .iter()
        .filter(|spare| spare.is_free())
        .map(Action::delete_spare)
        .collect()
}
