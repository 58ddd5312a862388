//! The status that a plan amounts to.

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use refit_crds::{
    condition::{self, Condition, Health, State},
    finding::{Finding, Severity},
    roll::Leg,
    upgrade::{
        ClusterUpgrade, GroupStatus, NEXT_NODE_READY, NODE_AGENT_READY, NextNode, NodeCounts,
        Phase, Role, Stage, Step, StepState, UpgradeStatus, Wait,
    },
    version::Version,
};

use super::{
    Group, Input, approval, channel, handoff, history, overview,
    path::{Path, ordered_workers},
};
use crate::{
    findings::{Code, tidy},
    fitness,
};

/// Objects of one commit arrive in any order, and a pipeline gives up at the first `Stalled`.
const ARRIVAL_TIME: SignedDuration = SignedDuration::from_mins(2);

fn blocked_by(upgrade: &ClusterUpgrade, blocker: &Finding, now: Timestamp) -> Health {
    let absences = [
        Code::ClusterNotFound,
        Code::ProviderNotFound,
        Code::MachineTemplateMissing,
        Code::ReleaseAwaited,
    ];
    let is_new = upgrade
        .metadata
        .creation_timestamp
        .as_ref()
        .is_some_and(|at| now.duration_since(at.0) < ARRIVAL_TIME);
    let may_arrive = is_new && absences.iter().any(|code| code.name() == blocker.code);
    Health::new(
        if may_arrive {
            State::Reconciling
        } else {
            State::Stalled
        },
        &blocker.code,
        &blocker.message,
    )
}

/// Coarse on purpose: the text is in status, which should not change every second.
pub fn elapsed(since: Timestamp, now: Timestamp) -> String {
    match now.duration_since(since).as_mins() {
        ..1 => "under a minute".into(),
        minutes @ ..60 => format!("{minutes} min"),
        minutes => format!("{} h {} min", minutes / 60, minutes % 60),
    }
}

/// The group's steps toward `goal` that are over.
pub fn finished_legs(group: &Group, goal: &Version) -> Vec<Leg> {
    match group.roll.as_ref().filter(|roll| roll.goal == *goal) {
        Some(roll) if group.is_reverted() => roll
            .earlier
            .iter()
            .filter(|leg| leg.to <= group.version)
            .cloned()
            .collect(),
        Some(roll) if roll.held => roll.earlier.clone(),
        // Of any number of refreshes, only the last is of interest.
        Some(roll) => roll
            .legs()
            .into_iter()
            .filter(|leg| leg.from != leg.to || leg.started == roll.started)
            .collect(),
        None => Vec::new(),
    }
}

fn step(
    group: &Group,
    from: &Version,
    to: &Version,
    template: &str,
    in_place: bool,
    state: StepState,
) -> Step {
    let replaced = match state {
        StepState::Pending => 0,
        StepState::Running => group.up_to_date().min(group.replicas),
        StepState::Done => group.replicas,
    };
    let Group {
        name,
        role,
        replicas,
        ..
    } = group.clone();
    Step {
        group: name,
        role,
        from: from.clone(),
        to: to.clone(),
        template: template.into(),
        in_place,
        machines: replicas,
        replaced,
        state,
    }
}

fn steps(input: Input, groups: &[&Group], path: &Path) -> Vec<Step> {
    let running = groups
        .iter()
        .filter(|group| !group.is_reverted())
        .filter_map(|group| {
            let roll = group.running()?;
            Some(step(
                group,
                &roll.from.version,
                &roll.to.version,
                &roll.to.image,
                roll.in_place.is_some(),
                StepState::Running,
            ))
        });
    let pending = path.steps.iter().map(|next| {
        step(
            next.group,
            &next.from,
            &next.to,
            next.image.name,
            next.in_place,
            StepState::Pending,
        )
    });
    let ahead: Vec<_> = running.chain(pending).collect();

    // A refresh is a journey of its own, apart from the upgrade that came before it.
    let refreshing = !ahead.is_empty() && ahead.iter().all(|step| step.from == step.to);
    let mut done = Vec::new();
    let recorded_goal = input
        .snapshot
        .control_plane
        .roll
        .as_ref()
        .map(|roll| &roll.goal);
    for group in groups {
        let is_ahead = ahead.iter().any(|step| step.group == group.name);
        let legs = path
            .goal
            .as_ref()
            .or(recorded_goal.filter(|_| !ahead.is_empty()))
            .map(|goal| finished_legs(group, goal));
        done.extend(
            legs.into_iter()
                .flatten()
                .filter(|leg| !refreshing || (leg.from == leg.to && !is_ahead))
                .map(|leg| (*group, leg)),
        );
    }
    done.sort_by_key(|(group, leg)| (leg.started.0, leg.to.minor(), group.role == Role::Worker));
    done.iter()
        .map(|(group, leg)| {
            step(
                group,
                &leg.from,
                &leg.to,
                &leg.image,
                leg.in_place,
                StepState::Done,
            )
        })
        .chain(ahead)
        .collect()
}

/// Every replacement weighs the same, and a group without Machines weighs one.
fn progress(steps: &[Step]) -> u32 {
    let weight = |step: &Step| u64::from(step.machines.max(1));
    let score = |step: &Step| {
        if step.state == StepState::Done {
            weight(step)
        } else {
            step.replaced.into()
        }
    };
    let total: u64 = steps.iter().map(weight).sum();
    (100 * steps.iter().map(score).sum::<u64>())
        .checked_div(total)
        .unwrap_or(0)
        .min(99) as u32
}

pub(super) fn status(
    input: Input,
    path: &Path,
    mut findings: Vec<Finding>,
    waiting: Option<Wait>,
) -> UpgradeStatus {
    let Input {
        snapshot,
        spec,
        now,
        ..
    } = input;
    let groups: Vec<_> = std::iter::once(&snapshot.control_plane)
        .chain(ordered_workers(input))
        .collect();
    let steps = steps(input, &groups, path);
    let doubts: Vec<_> = groups
        .iter()
        .map(|group| fitness::next_node(snapshot, group).filter(|_| snapshot.live))
        .collect();
    findings.extend(doubts.iter().flatten().cloned());
    let findings = tidy(findings);
    let running = groups.iter().any(|group| group.running().is_some());
    let blocker = findings.iter().find(|finding| finding.blocks());
    let arrived =
        !running && !path.broken && path.steps.is_empty() && waiting.is_none() && blocker.is_none();
    let machines = snapshot
        .control_plane
        .machines
        .iter()
        .filter_map(|machine| machine.version.as_ref());
    let current = machines
        .min()
        .unwrap_or(&snapshot.control_plane.version)
        .clone();

    let (phase, health) = if arrived {
        (
            Phase::UpToDate,
            Health::new(
                State::Ready,
                "UpToDate",
                format!("the cluster runs {current}"),
            ),
        )
    } else if snapshot.paused {
        (
            Phase::Paused,
            Health::new(
                State::Reconciling,
                "ClusterPaused",
                "the Cluster is paused, so Refit leaves it alone",
            ),
        )
    } else if let Some(blocker) = blocker {
        (Phase::Blocked, blocked_by(input.upgrade, blocker, now))
    } else if spec.suspend {
        (
            Phase::Suspended,
            Health::new(State::Reconciling, "Suspended", "spec.suspend is set"),
        )
    } else {
        let begun = running || steps.iter().any(|step| step.state == StepState::Done);
        let health = waiting.as_ref().map_or(
            Health::new(State::Reconciling, "Rolling", "moving on to the next step"),
            |wait| {
                let spent = wait
                    .since
                    .as_ref()
                    .map(|since| format!(" (for {})", elapsed(since.0, now)))
                    .unwrap_or_default();
                Health::new(
                    State::Reconciling,
                    &wait.reason,
                    format!("{}{spent}", wait.message),
                )
            },
        );
        (
            if begun {
                Phase::Upgrading
            } else {
                Phase::Pending
            },
            health,
        )
    };
    let describe = |(group, doubt): (&&Group, &Option<Finding>)| GroupStatus {
        next_node: Some(next_node(doubt.as_ref())),
        name: group.name.clone(),
        role: group.role,
        version: group.version.clone(),
        template: snapshot.image_of(group),
        replicas: group.replicas,
        up_to_date: group.up_to_date(),
        outdated_by: path
            .outdated
            .iter()
            .find(|(outdated, _)| std::ptr::eq(*outdated, *group))
            .map(|(_, image)| (*image).into()),
        roll: group.roll.clone(),
    };
    let (history, target) = (
        history::current(input),
        path.goal
            .as_ref()
            .unwrap_or(&snapshot.control_plane.version),
    );
    let mut stated = stating(input.upgrade, phase, &health, now);
    stated
        .conditions
        .retain(|condition| !is_side_condition(condition));
    stated.conditions.extend(side_conditions(input, &doubts));
    let rolling = steps.iter().find(|step| step.state == StepState::Running);
    UpgradeStatus {
        stage: rolling.map(|step| {
            if step.role == Role::Worker {
                Stage::NodesUpdating
            } else {
                Stage::ControlPlaneUpdating
            }
        }),
        estimated_seconds: overview::estimated_seconds(input, &history, &steps),
        supported_versions: overview::supported_versions(input),
        available_versions: overview::available_versions(input),
        automatic_version: channel::automatic(input),
        control_plane: overview::control_plane(input, target),
        nodes: match overview::node_counts(input, target) {
            // The path stops short, and `target` is only where the cluster stands.
            counts if path.goal.is_none() && !input.spec.version.names(target) => NodeCounts {
                up_to_date_count: 0,
                ..counts
            },
            counts => counts,
        },
        new_nodes: overview::new_nodes(input),
        unapproved: approval::missing(input, &path.steps),
        history: Some(history),
        current_version: Some(current),
        target_version: path.goal.clone(),
        progress: if arrived { 100 } else { progress(&steps) },
        steps,
        waiting,
        groups: groups.iter().zip(&doubts).map(describe).collect(),
        findings,
        ..stated
    }
}

fn next_node(doubt: Option<&Finding>) -> NextNode {
    doubt.map_or(NextNode::Joins, |doubt| {
        if doubt.severity == Severity::Info {
            NextNode::Unknown
        } else {
            NextNode::Fails
        }
    })
}

/// One that has no bearing on `Ready`.
fn is_side_condition(condition: &Condition) -> bool {
    [NEXT_NODE_READY, NODE_AGENT_READY].contains(&condition.type_.as_str())
}

fn side_conditions(input: Input, doubts: &[Option<Finding>]) -> Vec<Condition> {
    let previous = input
        .upgrade
        .status
        .as_ref()
        .map_or(&[][..], |status| &status.conditions);
    let condition = |kind, holds, reason: &str, message: &str| Condition {
        observed_generation: input.upgrade.metadata.generation,
        ..condition::three_valued(previous, kind, holds, reason, message, input.now)
    };
    let next = match doubts.iter().flatten().min_by_key(|doubt| doubt.severity) {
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
    let agent = |holds, reason: &str, message: &str| {
        Some(condition(NODE_AGENT_READY, Some(holds), reason, message))
    };
    let (snapshot, on) = (input.snapshot, input.spec.node_agent.is_some());
    let install_fault = snapshot
        .workload
        .as_ref()
        .ok()
        .and_then(|workload| workload.install_fault.as_ref());
    let undone = || snapshot.workload.is_ok() && handoff::undo(snapshot).is_empty();
    let agent = match (handoff::not_ready(input), install_fault) {
        (Some(wait), _) => agent(false, &wait.reason, &wait.message),
        (None, Some(cause)) => agent(false, "InstallFailed", cause),
        _ if on => agent(true, "HandingOff", "new nodes are handed to the node agent"),
        _ if handoff::is_involved(input.upgrade, snapshot) && !undone() => {
            agent(false, "TurningOff", "Refit is removing its taint and marks")
        }
        _ => None,
    };
    std::iter::once(next).chain(agent).collect()
}

fn stating(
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
            .filter(|condition| is_side_condition(condition))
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
