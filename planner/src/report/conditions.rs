//! The conditions of a ClusterUpgrade, on which pipelines wait.

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use refit_crds::{
    condition::{self, Condition, Health, State},
    finding::{Finding, Severity},
    upgrade::{ClusterUpgrade, NEXT_NODE_READY, NODE_AGENT_READY, NextNode, Phase, UpgradeStatus},
};

use crate::{admit::handoff, cluster::Input, findings::Code, path::channel, write};

/// Objects of one commit arrive in any order, and a pipeline gives up at the first `Stalled`.
const ARRIVAL_TIME: SignedDuration = SignedDuration::from_mins(2);
const ABSENCES: [Code; 4] = [
    Code::ClusterNotFound,
    Code::ProviderNotFound,
    Code::MachineTemplateMissing,
    Code::ReleaseAwaited,
];

pub fn blocked_by(upgrade: &ClusterUpgrade, blocker: &Finding, now: Timestamp) -> Health {
    let created = upgrade.metadata.creation_timestamp.as_ref();
    let is_new = created.is_some_and(|created| now.duration_since(created.0) < ARRIVAL_TIME);
    let may_arrive = is_new && ABSENCES.iter().any(|code| code.name() == blocker.code);
    let state = if may_arrive {
        State::Reconciling
    } else {
        State::Stalled
    };
    Health::new(state, &blocker.code, &blocker.message)
}

pub fn next_node(doubt: Option<&Finding>) -> NextNode {
    match doubt {
        None => NextNode::Joins,
        Some(doubt) if doubt.severity == Severity::Info => NextNode::Unknown,
        Some(_) => NextNode::Fails,
    }
}

/// One that has no bearing on `Ready`.
pub fn is_side_condition(condition: &Condition) -> bool {
    [NEXT_NODE_READY, NODE_AGENT_READY].contains(&condition.type_.as_str())
}

/// `doubt` is the gravest about any group's next node.
pub fn side_conditions(input: Input, doubt: Option<&Finding>) -> Vec<Condition> {
    let previous = input
        .upgrade
        .status
        .as_ref()
        .map_or(&[][..], |status| &status.conditions);
    let condition = |kind, holds, reason: &str, message: &str| Condition {
        observed_generation: input.upgrade.metadata.generation,
        ..condition::three_valued(previous, kind, holds, reason, message, input.now)
    };
    let next = match doubt {
        None => condition(
            NEXT_NODE_READY,
            Some(true),
            "Joins",
            "a new node would join in every group",
        ),
        Some(doubt) => {
            let holds = (next_node(Some(doubt)) == NextNode::Fails).then_some(false);
            condition(NEXT_NODE_READY, holds, &doubt.code, &doubt.message)
        }
    };
    let agent = node_agent(input);
    let agent = agent.map(|(holds, reason, message)| {
        condition(NODE_AGENT_READY, Some(holds), &reason, &message)
    });
    std::iter::once(next).chain(agent).collect()
}

/// Whether the handoff works, with a reason and a message.
fn node_agent(input: Input) -> Option<(bool, String, String)> {
    let snapshot = input.snapshot;
    if let Some(wait) = handoff::not_ready(input) {
        return Some((false, wait.reason.to_string(), wait.message.into()));
    }
    if let Some(cause) = snapshot
        .workload
        .get()
        .and_then(|workload| workload.install_fault.clone())
    {
        return Some((false, "InstallFailed".into(), cause));
    }
    if input.has_handoff() {
        return Some((
            true,
            "HandingOff".into(),
            "new nodes are handed to the node agent".into(),
        ));
    }
    let is_undone = snapshot.workload.get().is_some() && write::handoff::undo(snapshot).is_empty();
    let is_turning_off = handoff::is_involved(input.upgrade, snapshot) && !is_undone;
    is_turning_off.then(|| {
        (
            false,
            "TurningOff".into(),
            "Refit is removing its taint and marks".into(),
        )
    })
}

/// The last status, with this phase and health.
pub fn stating(
    upgrade: &ClusterUpgrade,
    phase: Phase,
    health: &Health,
    now: Timestamp,
) -> UpgradeStatus {
    let previous = upgrade.status.clone().unwrap_or_default();
    let generation = upgrade.metadata.generation;
    let mut conditions = health.conditions(&previous.conditions, generation, now);
    conditions.extend(
        previous
            .conditions
            .iter()
            .filter(|it| is_side_condition(it))
            .cloned(),
    );
    let release = channel::followed(upgrade, (phase == Phase::UpToDate).then_some(Time(now)));
    UpgradeStatus {
        observed_generation: generation,
        conditions,
        phase,
        release,
        ..previous
    }
}

/// The status when the cluster cannot be read, or a planned write was refused. What was last known
/// of the groups and the path is kept.
pub fn unplannable(upgrade: &ClusterUpgrade, blocker: Finding, now: Timestamp) -> UpgradeStatus {
    let health = blocked_by(upgrade, &blocker, now);
    UpgradeStatus {
        findings: vec![blocker],
        waiting: None,
        ..stating(upgrade, Phase::Blocked, &health, now)
    }
}
