//! The cordon and the drain before a grant, and giving up on a drain that does not end.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use refit_crds::node::{Slot, StalledDrain};

use super::{
    exemption::{stalled, waiting},
    member::Member,
    model::{Cluster, Limits},
};
use crate::node::drain::Progress;

/// Takes the next step toward an empty node, and tells whether it is empty.
pub(super) fn advance(
    member: &mut Member,
    slot: &Slot,
    cluster: &Cluster,
    limits: &Limits,
) -> bool {
    let now = member.now;
    if !member.node.unschedulable {
        member.marks.cordon = true;
        return false;
    }
    let Some(start) = &slot.draining else {
        let slot = Slot {
            draining: Some(Time(now)),
            ..slot.clone()
        };
        member.edit_spec(|spec| spec.slot = Some(slot));
        return false;
    };
    let pass = cluster
        .drains
        .get(member.name)
        .filter(|(id, _)| *id == slot.id);
    let obstacle = match pass.map(|(_, progress)| progress) {
        Some(Progress::Empty) => return true,
        Some(Progress::Waiting(obstacle)) => Some(obstacle),
        None => None,
    };
    // A node that has been disrupted cannot go back into service, so its drain goes on.
    let is_late = now.duration_since(start.0) > limits.drain && !member.was_granted();
    if let Some(obstacle) = obstacle.filter(|_| is_late) {
        let record = StalledDrain {
            retry: Time(now + limits.drain * 2),
            message: format!(
                "the drain did not end in {} s: {}",
                limits.drain.as_secs(),
                obstacle.message
            ),
        };
        member.edit_spec(|spec| spec.stalled_drain = Some(record));
        return false;
    }
    member.drain = true;
    member.waiting = match (&member.config.spec.stalled_drain, obstacle) {
        // The item stays Stalled through each further attempt.
        (Some(earlier), _) => stalled(earlier),
        (None, Some(obstacle)) => Some(obstacle.clone()),
        (None, None) => waiting("Draining", "evicting pods"),
    };
    false
}
