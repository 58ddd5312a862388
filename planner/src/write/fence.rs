//! Keeps each fence where Refit's rolls have put the version and the machine template.

use refit_crds::roll::Roll;

use super::{action::Action, patch::GroupPatch};
use crate::cluster::{Fence, Group, Input};

/// Where Git makes the steps, or a topology owns the group, they are the ones who may change it.
fn is_refits(input: Input, group: &Group) -> bool {
    !input.spec.steps_come_from_git() && !input.snapshot.is_in_topology(group)
}

fn behind(roll: &Roll) -> Fence {
    // Whoever started a rollout may undo it.
    let origin = roll.adopted.then_some(&roll.from);
    let is_open = |name: &String| {
        let mut ends = origin.into_iter().chain([&roll.to]);
        ends.any(|end| end.machine_template == *name)
    };
    Fence {
        min_version: origin
            .into_iter()
            .chain([&roll.to])
            .map(|end| end.version.clone())
            .min(),
        replaced: roll
            .base
            .iter()
            .filter(|name| !is_open(name))
            .cloned()
            .collect(),
    }
}

/// Adds to a patch the fence that goes with its record.
pub fn add(input: Input, group: &Group, patch: &mut GroupPatch) {
    let roll = patch.roll.as_ref().filter(|_| is_refits(input, group));
    let wanted = roll.map(behind).unwrap_or_default();
    patch.fence = (wanted != group.fence).then_some(wanted);
}

/// A new group may be as old as any that is there, so that a cluster can be restored at any time.
pub fn of_cluster(input: Input) -> Option<Action> {
    let snapshot = input.snapshot;
    let rolled = snapshot.groups().filter(|group| is_refits(input, group));
    let rolled: Vec<_> = rolled
        .filter_map(|group| Some((group, group.roll.as_ref()?)))
        .collect();
    let mut wanted = Fence::default();
    for (group, roll) in &rolled {
        let has_old_image = |name: &String| {
            let base = group.template.sibling(name);
            let field = snapshot.field(&base);
            !field.is_some_and(|field| field.holds(input.image(&roll.to.image)))
        };
        wanted
            .replaced
            .extend(behind(roll).replaced.into_iter().filter(has_old_image));
    }
    wanted
        .replaced
        .retain(|name| snapshot.groups().all(|group| group.template.name != *name));
    let versions = snapshot.groups().map(|group| group.version.clone());
    wanted.min_version = versions.min().filter(|_| !rolled.is_empty());
    (wanted != snapshot.fence).then_some(Action::FenceCluster(wanted))
}
