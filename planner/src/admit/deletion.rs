//! A ClusterUpgrade that is being deleted. Without the hold, Cluster API would finish a step on any
//! image, so the object stays while an old node depends on it.

use kube::ResourceExt;
use refit_crds::{names, upgrade::ClusterUpgrade};

use crate::cluster::{Group, Input, Snapshot};

/// Whether Cluster API would replace a Machine of the group once Refit lets go.
pub fn depends_on_hold(snapshot: &Snapshot, group: &Group) -> bool {
    let mut machines = group.machines.iter();
    // Without conditions, as after a lost status, it may be outdated unseen.
    let has_machines_to_roll =
        machines.any(|it| !group.is_current(it) || it.is_updating() || it.conditions.is_empty());
    (group.running().is_some() && has_machines_to_roll)
        || (!group.machines.is_empty() && is_deferred(snapshot, group))
}

/// A topology's workers follow its version as soon as Refit stops deferring them.
fn is_deferred(snapshot: &Snapshot, group: &Group) -> bool {
    let topology = snapshot.topology.as_ref();
    topology.is_some_and(|topology| topology.is_deferred_by_refit(group))
}

/// Whether the object has to stay for now.
pub fn must_stay(upgrade: &ClusterUpgrade, snapshot: &Snapshot) -> bool {
    let waiver = upgrade.annotations().get(names::LIFT_HOLDS_ANNOTATION);
    let is_waived = waiver.is_some_and(|value| value == "true");
    !is_waived && (is_holding(snapshot) || has_tasks_to_run(upgrade, snapshot))
}

/// A deletion is an abort to the tasks. It does not wait for those that could not start.
fn has_tasks_to_run(upgrade: &ClusterUpgrade, snapshot: &Snapshot) -> bool {
    let can_start = snapshot.workload.get().is_some() && !snapshot.paused && !upgrade.spec.suspend;
    can_start && !upgrade.spec.tasks.is_empty() && !snapshot.logbook.open.is_empty()
}

/// Only those steps start that Cluster API would otherwise make unheld. That of an empty group is made only on the
/// way to one that has Machines.
pub fn allows_step(input: Input, group: &Group) -> bool {
    let snapshot = input.snapshot;
    !input.is_being_deleted() || (is_deferred(snapshot, group) && is_holding(snapshot))
}

fn is_holding(snapshot: &Snapshot) -> bool {
    let mut groups = snapshot.groups();
    groups.any(|group| depends_on_hold(snapshot, group))
}
