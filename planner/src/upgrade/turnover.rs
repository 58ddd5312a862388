//! What a pass that starts or ends a step may leave to the next one.
//!
//! Such a pass describes the cluster as it was before its own patch, and the next follows at once. Leaving something out
//! is the same as being killed just before it, which is safe.

use refit_crds::upgrade::{ClusterUpgrade, Phase};

use super::Plan;
use crate::{
    cluster::{Group, Snapshot},
    path::history,
    write::{Action, GroupPatch},
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Left {
    Nothing,
    Status,
    /// Also the change record, the history and the fence, which are on the Cluster.
    StatusAndNotes,
}

pub fn of(upgrade: &ClusterUpgrade, snapshot: &Snapshot, plan: &Plan) -> Left {
    let shown = upgrade.status.as_ref().map(|status| status.phase);
    if shown.is_none_or(|it| it == Phase::Blocked) || plan.status.phase == Phase::Blocked {
        return Left::Nothing;
    }
    let patches = plan
        .actions
        .iter()
        .filter_map(|action| patched(snapshot, action));
    let patches: Vec<_> = patches.collect();
    let [(group, patch)] = patches[..] else {
        return Left::Nothing;
    };
    let will_run = patch.roll.as_ref().is_some_and(|roll| roll.held);
    match (group.running().is_some(), will_run) {
        (false, true) if history::has_last_step(snapshot, group) => Left::StatusAndNotes,
        (false, true) => Left::Status,
        // Otherwise a step without Machines would never show.
        (true, false) if shown == Some(Phase::Upgrading) => Left::Status,
        _ => Left::Nothing,
    }
}

fn patched<'a>(snapshot: &'a Snapshot, action: &'a Action) -> Option<(&'a Group, &'a GroupPatch)> {
    let Action::Patch(patch) = action else {
        return None;
    };
    let mut groups = snapshot.groups();
    Some((groups.find(|it| it.object == patch.object)?, patch))
}
