//! How soon to look at a cluster again if no watch fires.
//!
//! A look costs about twenty requests, so a fleet can afford frequent ones only where something may be about to happen.

use std::time::Duration;

use jiff::Timestamp;
use refit_crds::{
    condition::{self, STALLED},
    logbook,
    upgrade::{ClusterUpgrade, NODE_AGENT_READY, Phase, Role, UpgradeStatus},
};

use super::{Plan, gate_objects};
use crate::{
    attendance::awaited_opening,
    cluster::{Group, Machine, Snapshot, Standing},
    roll::evidence::FAIR_TRY,
    wait::Reason,
};

/// For Jobs, gates, add-ons and a new Machine on trial.
pub const ON_TRIAL: Duration = Duration::from_secs(3);
/// For time limits, and the kinds that are not watched.
pub const AT_WORK: Duration = Duration::from_secs(10);
pub const UNREACHABLE: Duration = Duration::from_secs(30);
/// While nothing rolls, and a person or a window has to come first.
pub const IDLE: Duration = Duration::from_secs(60);
pub const SETTLED: Duration = Duration::from_secs(600);

/// A pass reads every Machine, and each of them causes passes. This keeps the product of the two linear.
const GAP_PER_MACHINE: Duration = Duration::from_millis(5);
const LONGEST_GAP: Duration = Duration::from_secs(3);

pub fn after(
    upgrade: &ClusterUpgrade,
    snapshot: &Snapshot,
    plan: &Plan,
    now: Timestamp,
) -> Duration {
    let status = &plan.status;
    if snapshot.paused {
        return SETTLED;
    }
    if status.phase == Phase::UpToDate && plan.actions.is_empty() {
        let agent = condition::find(&status.conditions, NODE_AGENT_READY);
        let has_agent_fault = agent.is_some_and(|agent| agent.status != "True");
        let is_in_order = snapshot.workload.get().is_some() && !has_agent_fault;
        return if is_in_order { SETTLED } else { UNREACHABLE };
    }
    let open_move = snapshot.logbook.open_move();
    let moves_add_on = open_move.is_some_and(|entry| entry.state == logbook::State::Running);
    let tries_machine = status.phase == Phase::Upgrading
        && snapshot.groups().any(|group| tries_machine(group, now));
    if moves_add_on || tries_machine || !gate_objects(upgrade, snapshot).is_empty() {
        return ON_TRIAL;
    }
    if snapshot.is_rolling() || !plan.actions.is_empty() || open_move.is_some() {
        return AT_WORK;
    }
    between_steps(upgrade, status, now)
}

/// The least time from the start of one pass to the start of the next, whatever wakes it.
pub fn least_gap(snapshot: &Snapshot) -> Duration {
    (GAP_PER_MACHINE * snapshot.machines().count() as u32).min(LONGEST_GAP)
}

fn tries_machine(group: &Group, now: Timestamp) -> bool {
    // It must be noted as tried before a health check deletes it.
    let is_young = |it: &Machine| !group.has_proof() && it.created > Some(now - FAIR_TRY);
    let awaits_pods = |it: &Machine| group.role == Role::ControlPlane && it.kubelet.is_some();
    let mut candidates = group.those(Standing::Candidate);
    candidates.any(|machine| is_young(machine) || awaits_pods(machine))
}

fn between_steps(upgrade: &ClusterUpgrade, status: &UpgradeStatus, now: Timestamp) -> Duration {
    if upgrade.spec.suspend || Reason::AwaitingApproval.is_shown_in(status) {
        return IDLE;
    }
    if Reason::OutsideWindow.is_shown_in(status) {
        let left = awaited_opening(status).unwrap_or(now).duration_since(now);
        return Duration::try_from(left)
            .unwrap_or_default()
            .clamp(AT_WORK, IDLE);
    }
    // A fresh blocker is likely being mended.
    let blocked = condition::find(&status.conditions, STALLED);
    let age = blocked.map(|it| now.duration_since(it.last_transition_time.0).unsigned_abs());
    (age.unwrap_or_default() / 6).clamp(AT_WORK, IDLE)
}
