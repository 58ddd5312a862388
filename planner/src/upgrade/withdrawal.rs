//! A ClusterUpgrade that is being deleted. Without the hold, Cluster API would finish a step on any image. So the
//! object stays while an old node depends on it: a step is taken back if that is free, and otherwise seen through.

use kube::ResourceExt;
use refit_crds::{finding::Finding, names, roll::Roll, upgrade::ClusterUpgrade};

use super::{Action, Group, Input, PlannedStep, Snapshot, correct, patch};
use crate::findings::{Code, as_warning};

pub fn is_under_way(upgrade: &ClusterUpgrade) -> bool {
    upgrade.metadata.deletion_timestamp.is_some()
}

/// Whether Cluster API would replace a Machine of the group once Refit lets go.
fn depends_on_hold(snapshot: &Snapshot, group: &Group) -> bool {
    let has_machines_to_roll = group
        .machines
        .iter()
        .any(|machine| !group.is_current(machine) || machine.is_updating());
    (group.running().is_some() && has_machines_to_roll) || is_deferred(snapshot, group)
}

/// A topology's workers follow its version as soon as Refit stops deferring them.
fn is_deferred(snapshot: &Snapshot, group: &Group) -> bool {
    !group.machines.is_empty()
        && snapshot
            .topology
            .as_ref()
            .is_some_and(|topology| topology.defers(group))
}

/// Whether the object has to stay for now.
pub fn must_wait(upgrade: &ClusterUpgrade, snapshot: &Snapshot) -> bool {
    let is_waived = upgrade
        .annotations()
        .get(names::LIFT_HOLDS_ANNOTATION)
        .is_some_and(|value| value == "true");
    !is_waived
        && snapshot
            .groups()
            .any(|group| depends_on_hold(snapshot, group))
}

/// Only those steps start that Cluster API would otherwise make unheld.
pub(super) fn allows(input: Input, step: &PlannedStep) -> bool {
    !is_under_way(input.upgrade) || is_deferred(input.snapshot, step.group)
}

/// The writes that take the roll back, and none if it is on its way back. `None` leaves it to its usual course.
pub(super) fn turn(input: Input, group: &Group, roll: &Roll) -> Option<Vec<Action>> {
    if !is_under_way(input.upgrade) {
        return None;
    }
    if roll.given_up.is_some() {
        return Some(Vec::new());
    }
    let is_free = roll.in_place.is_none() && correct::is_free_to_go_back(input, group, roll);
    let given_up = roll.give_up("the ClusterUpgrade was deleted");
    is_free.then(|| patch::take_back(input, group, roll, Some(&roll.goal), given_up))
}

/// Why the object is still there. It is a blocker if it will not go without help.
pub(super) fn finding(input: Input, has_blocker: bool) -> Option<Finding> {
    let Input {
        upgrade, snapshot, ..
    } = input;
    let group = snapshot
        .groups()
        .find(|group| is_under_way(upgrade) && depends_on_hold(snapshot, group))?;
    let goes_back = group
        .running()
        .is_some_and(|roll| turn(input, group, roll).is_some());
    let course = match goes_back {
        true => "has been taken back",
        false => {
            "has ended: it cannot be taken back, and without the hold its old nodes would go unchecked"
        }
    };
    let message = format!(
        "the ClusterUpgrade is being deleted, and stays until the step of {} {course}",
        group.name
    );
    let remedy = format!(
        "Mend what holds up the step. To let go at the risk of those nodes, run \
         `kubectl annotate clusterupgrade {} -n {} {}=true`.",
        upgrade.name_any(),
        upgrade.namespace().unwrap_or_default(),
        names::LIFT_HOLDS_ANNOTATION,
    );
    let finding = Code::DeletionHeld.blocker(&group.name, message, remedy);
    let needs_help =
        snapshot.paused || group.paused || (!goes_back && (has_blocker || input.spec.suspend));
    Some(if needs_help {
        finding
    } else {
        as_warning(finding)
    })
}
