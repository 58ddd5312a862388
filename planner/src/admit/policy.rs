//! The settings that bind one group, resolved once from the cluster's, its own and the defaults.

use jiff::SignedDuration;
use refit_crds::upgrade::{Approval, Gate, OnFailure, UpgradeSpec, Window};

use crate::cluster::Group;

const STALL_SECONDS: u32 = 900;
const CANARY_TIMEOUT_SECONDS: u32 = 600;
/// Without a stated deadline, a step is reported after this long, and this much for each node.
const STEP_TIME: SignedDuration = SignedDuration::from_hours(1);
const NODE_TIME: SignedDuration = SignedDuration::from_mins(30);

#[derive(Clone, Copy)]
pub struct CanaryPolicy<'a> {
    pub soak: SignedDuration,
    /// How long after the soak the gates may take.
    pub timeout: SignedDuration,
    pub gates: &'a [Gate],
}

#[derive(Clone, Copy)]
pub struct Policy<'a> {
    pub windows: &'a [Window],
    pub needs_own_approval: bool,
    pub canary: Option<CanaryPolicy<'a>>,
    /// How long a Machine may take to join, to leave or to recover.
    pub stall: SignedDuration,
    /// How long the node agent may take with a new node.
    pub handoff: SignedDuration,
    pub deadline: SignedDuration,
    /// Only a deadline that the user has stated stops a roll that is getting on.
    pub is_deadline_stated: bool,
    pub reverts: bool,
}

fn seconds(count: u32) -> SignedDuration {
    SignedDuration::from_secs(count.into())
}

impl<'a> Policy<'a> {
    pub fn for_group(spec: &'a UpgradeSpec, group: &Group) -> Self {
        let own = spec.group(&group.name);
        let own_windows = own
            .map(|own| &own.windows)
            .filter(|windows| !windows.is_empty());
        let canary = spec
            .canary_of(&group.name, group.role)
            .map(|canary| CanaryPolicy {
                soak: seconds(canary.soak_seconds),
                timeout: seconds(canary.timeout_seconds.unwrap_or(CANARY_TIMEOUT_SECONDS)),
                gates: &canary.gates,
            });
        let trial = canary.map_or(SignedDuration::ZERO, |canary| canary.soak + canary.timeout);
        let nodes = NODE_TIME.saturating_mul(group.replicas.try_into().unwrap_or(i32::MAX));
        let handoff = spec
            .node_agent
            .as_ref()
            .and_then(|agent| agent.deadline_seconds);
        Self {
            windows: own_windows.unwrap_or(&spec.windows),
            needs_own_approval: own.is_some_and(|own| own.approval == Some(Approval::Manual)),
            canary,
            stall: seconds(spec.stall_after_seconds.unwrap_or(STALL_SECONDS)),
            handoff: seconds(handoff.unwrap_or(STALL_SECONDS)),
            deadline: spec
                .step_deadline_seconds
                .map_or(STEP_TIME + trial + nodes, seconds),
            is_deadline_stated: spec.step_deadline_seconds.is_some(),
            reverts: spec.on_failure == OnFailure::Revert,
        }
    }
}
