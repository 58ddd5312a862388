//! The status that a plan amounts to.

use refit_crds::{
    condition::{Health, State},
    finding::Finding,
    upgrade::{
        ChecklistItem, FailedTemplate, GroupStatus, Phase, Role, Stage, Step, StepState,
        Unapproved, UpgradeStatus,
    },
    version::Version,
};

use super::{conditions, forecast, overview, steps};
use crate::{
    checks::fitness,
    cluster::{Group, Input},
    findings::{elapsed, tidy},
    path::{Path, barred, channel, history},
    wait::{Reason, Wait},
    write::disruptions,
};

/// What the decisions have come to.
pub struct Outlook {
    /// The steps as they will run, which a change of course sets apart from the path.
    pub steps: Vec<Step>,
    pub checklist: Vec<ChecklistItem>,
    pub goal: Option<Version>,
    pub unapproved: Option<Unapproved>,
    pub findings: Vec<Finding>,
    pub wait: Option<Wait>,
}

pub fn status(input: Input, path: &Path, mut outlook: Outlook) -> UpgradeStatus {
    let snapshot = input.snapshot;
    let groups = [vec![&snapshot.control_plane], input.ordered_workers()].concat();
    let doubt_about =
        |group: &&Group| fitness::next_node(input, group).filter(|_| snapshot.is_live());
    let doubts: Vec<_> = groups.iter().map(doubt_about).collect();
    outlook.findings.extend(doubts.iter().flatten().cloned());
    outlook.findings = tidy(outlook.findings);

    let current = current_version(&snapshot.control_plane);
    let (phase, health) = health(input, path, &outlook, current);
    let mut stated = conditions::stating(input.upgrade, phase, &health, input.now);
    let gravest_doubt = doubts.iter().flatten().min_by_key(|doubt| doubt.severity);
    stated
        .conditions
        .retain(|condition| !conditions::is_side_condition(condition));
    stated
        .conditions
        .extend(conditions::side_conditions(input, gravest_doubt));

    let Outlook {
        steps,
        checklist,
        goal,
        unapproved,
        findings,
        wait,
    } = outlook;
    let history = history::current(input);
    let target = goal.as_ref().unwrap_or(&snapshot.control_plane.version);
    let mut nodes = overview::node_counts(input, target, &steps);
    if goal.is_none() && !input.target().names(target) {
        // The path stops short, and `target` is only where the cluster stands.
        nodes.up_to_date_count = 0;
    }
    let rolling = steps.iter().find(|step| step.state == StepState::Running);
    let described = groups.iter().zip(&doubts);
    UpgradeStatus {
        stage: rolling.map(|step| match step.role {
            Role::ControlPlane => Stage::ControlPlaneUpdating,
            Role::Worker => Stage::NodesUpdating,
        }),
        estimated_seconds: forecast::estimated_seconds(input, &history, &steps),
        supported_versions: overview::supported_versions(input),
        available_versions: overview::available_versions(input),
        automatic_version: channel::automatic(input),
        control_plane: overview::control_plane(input, target),
        nodes,
        new_nodes: overview::new_nodes(input),
        unapproved,
        node_changes_to_approve: disruptions::to_approve(input),
        history: Some(history),
        logbook: Some(snapshot.logbook.clone()).filter(|book| *book != Default::default()),
        checklist,
        current_version: Some(current.clone()),
        progress: if phase == Phase::UpToDate {
            100
        } else {
            steps::progress(&steps)
        },
        target_version: goal,
        steps,
        waiting: wait.map(Into::into),
        groups: described
            .map(|(group, doubt)| describe(input, path, group, doubt.as_ref()))
            .collect(),
        findings,
        ..stated
    }
}

fn current_version(control_plane: &Group) -> &Version {
    let versions = control_plane
        .machines
        .iter()
        .filter_map(|machine| machine.version.as_ref());
    versions.min().unwrap_or(&control_plane.version)
}

fn health(input: Input, path: &Path, outlook: &Outlook, current: &Version) -> (Phase, Health) {
    let blocker = outlook.findings.iter().find(|finding| finding.blocks());
    let is_rolling = input.snapshot.is_rolling();
    let has_no_step =
        !is_rolling && !path.broken && path.steps.is_empty() && outlook.checklist.is_empty();
    let reconciling =
        |reason: &str, message: &str| Health::new(State::Reconciling, reason, message);
    if has_no_step && outlook.wait.is_none() && blocker.is_none() {
        return (Phase::UpToDate, at_rest(input, path, current));
    }
    if input.snapshot.paused {
        return (
            Phase::Paused,
            reconciling(
                "ClusterPaused",
                "the Cluster is paused, so Refit leaves it alone",
            ),
        );
    }
    if let Some(blocker) = blocker {
        return (
            Phase::Blocked,
            conditions::blocked_by(input.upgrade, blocker, input.now),
        );
    }
    if input.spec.suspend {
        return (
            Phase::Suspended,
            reconciling("Suspended", "spec.suspend is set"),
        );
    }
    let has_begun = outlook
        .steps
        .iter()
        .any(|step| step.state != StepState::Pending);
    let book = &input.snapshot.logbook;
    let is_at_work = !book.open.is_empty() || book.open_move().is_some();
    let phase = if has_begun || is_rolling || is_at_work {
        Phase::Upgrading
    } else {
        Phase::Pending
    };
    let Some(wait) = &outlook.wait else {
        return (phase, reconciling("Rolling", "moving on to the next step"));
    };
    if wait.reason == Reason::WaitingForGit {
        // All that Git says is done, and a pipeline that waits for that must go on.
        return (
            phase,
            Health::new(State::Ready, wait.reason.to_string(), wait.message.as_str()),
        );
    }
    let spent = wait
        .since
        .map(|since| format!(" (for {})", elapsed(since, input.now)));
    let message = format!("{}{}", wait.message.as_str(), spent.unwrap_or_default());
    (phase, reconciling(&wait.reason.to_string(), &message))
}

fn at_rest(input: Input, path: &Path, current: &Version) -> Health {
    let runs = format!("the cluster runs {current}");
    if let Some(given_up) = input.upgrade.given_up() {
        let message = format!("{runs}, and stays there: {} was given up", given_up.version);
        return Health::new(State::Ready, "UpToDate", message);
    }
    let outdated = match path.updates.len() {
        0 => String::new(),
        1 => format!("; {} is outdated", path.updates[0].group.name),
        count => format!("; {count} groups are outdated"),
    };
    Health::new(State::Ready, "UpToDate", format!("{runs}{outdated}"))
}

fn describe(input: Input, path: &Path, group: &Group, doubt: Option<&Finding>) -> GroupStatus {
    let update = path.updates.iter().find(|update| update.group.is(group));
    GroupStatus {
        name: group.name.clone(),
        role: group.role,
        version: group.version.clone(),
        template: input.snapshot.image_of(group),
        replicas: group.replicas,
        up_to_date: group.up_to_date(),
        outdated_by: update.map(|update| update.name.clone()),
        available_patch: update.and_then(|update| update.patch.clone()),
        next_node: Some(conditions::next_node(doubt)),
        failed_template: failed_template(input, group),
        roll: group.roll.clone(),
    }
}

/// In someone else's rollout, or after a change of the base, the fault may as well be in the machine template.
fn failed_template(input: Input, group: &Group) -> Option<FailedTemplate> {
    group.roll.as_ref().filter(|roll| !roll.adopted)?;
    let evidence = barred::evidence(input, group)
        .filter(|it| !it.image.is_empty() && !barred::has_run(input, group, &it.image))?;
    let failure = evidence.failure.as_ref()?;
    Some(FailedTemplate {
        template: evidence.image.clone(),
        kube_version: evidence.version.clone(),
        code: failure.finding.code.clone(),
        since: failure.since.clone(),
    })
}
