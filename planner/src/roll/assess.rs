//! Names the state of one group.

use refit_crds::{finding::Finding, roll::Roll, upgrade::Role, wording::text};

use super::{
    course::{self, Course, TakeBack},
    failure,
    progress::{self, Progress},
    quorum,
    state::RollState,
};
use crate::{
    admit::{self, Admission, Policy, conflict, readiness},
    checks::Inspection,
    cluster::{Group, Input, Machine, Rollout, Standing},
    findings::as_warning,
    path::Path,
    wait::Wait,
};

pub struct Assessment<'a> {
    pub state: RollState<'a>,
    pub wait: Option<Wait>,
    pub findings: Vec<Finding>,
    /// Those of the findings that speak against the roll's present course.
    pub troubles: Vec<Finding>,
    /// The record of a running roll, with what has been learnt now.
    pub record: Option<Roll>,
    /// A change of course that has to wait. A plan shows it all the same.
    pub pending: Option<Course<'a>>,
}

impl<'a> Assessment<'a> {
    fn of(state: RollState<'a>) -> Self {
        Self {
            state,
            wait: None,
            findings: Vec::new(),
            troubles: Vec::new(),
            record: None,
            pending: None,
        }
    }

    /// A state whose move gives the group another record.
    fn turning(group: &Group, state: RollState<'a>) -> Self {
        Self {
            wait: Some(Wait::rolling(group)),
            ..Self::of(state)
        }
    }
}

pub fn assess<'a>(
    input: Input<'a>,
    inspection: Option<&Inspection>,
    path: &Path<'a>,
    group: &'a Group,
) -> Assessment<'a> {
    let Some(roll) = group.running() else {
        return at_rest(input, path, group);
    };
    if is_diverted(group, roll) {
        return Assessment::turning(group, RollState::Diverted);
    }
    if is_overtaken(input, group, roll) {
        return Assessment::of(RollState::Overtaken);
    }
    if let Some(take_back) = for_deletion(input, group, roll) {
        return Assessment::turning(group, RollState::Reverting(take_back));
    }
    let policy = Policy::for_group(input.spec, group);
    let progress = progress::of(input, &policy, group, roll);
    let is_over = matches!(progress.state, RollState::Finishing) && !group.is_put_back();
    let is_leaving = input.is_being_deleted() && roll.given_up.is_some();
    if is_over || is_leaving {
        return on_course(input, group, progress);
    }

    let planned = course::by_plan(input, group, roll, path, progress.is_troubled(group));
    let (goal, failure) = (path.goal.as_ref(), progress.failures.first());
    let forced = course::by_state(input, &policy, group, roll, goal, failure);
    let conflict = conflict::finding(input, group).filter(|_| !roll.adopted || planned.is_some());
    let may_turn = readiness::may_patch(input) && !group.paused && conflict.is_none();
    let mut assessment = on_course(input, group, progress);
    assessment.findings.extend(conflict);
    if !may_turn {
        let pending = planned.or(forced.map(Course::Back));
        return Assessment {
            pending,
            ..assessment
        };
    }
    if roll.in_place.is_some() && group.is_put_back() {
        return Assessment::turning(group, RollState::PutBack);
    }
    if planned.is_none() && group.is_put_back() && is_left_behind(input, group) {
        return Assessment::of(RollState::Overtaken);
    }
    if let Some(course) = planned {
        assessment = turn(input, inspection, group, course, assessment);
    }
    match (&assessment.state, forced) {
        (RollState::Correcting(_) | RollState::Reverting(_), _) | (_, None) => assessment,
        // The record goes along, since it has the evidence.
        (_, Some(take_back)) => Assessment {
            record: assessment.record,
            ..Assessment::turning(group, RollState::Reverting(take_back))
        },
    }
}

fn is_diverted(group: &Group, roll: &Roll) -> bool {
    !group.states(&roll.to) && !group.is_put_back() && !group.lags && roll.in_place.is_none()
}

/// Whether Cluster API can add no node to the group, since the control plane has a later minor.
fn is_left_behind(input: Input, group: &Group) -> bool {
    let is_behind = group.version.minor() < input.snapshot.control_plane.version.minor();
    is_behind && input.snapshot.is_kept_from_growing(group)
}

fn is_overtaken(input: Input, group: &Group, roll: &Roll) -> bool {
    let has_rejects = group
        .machines
        .iter()
        .any(|it| group.standing(it) == Standing::Reject);
    // A way back is behind on purpose, and has work to do for as long as rejects are left.
    let is_going_back = (roll.given_up.is_some() || (roll.goes_back() && !roll.adopted))
        && (has_rejects || group.is_done());
    // Old nodes that are gone cannot be made again. The way forward goes with the ClusterUpgrade, and for someone
    // else's rollout it may lead through another group's step.
    let lacks_old_nodes = group.those(Standing::Original).count() < group.replicas as usize;
    let is_dead_end = (input.is_being_deleted() || roll.adopted) && has_rejects && lacks_old_nodes;
    let is_exempt =
        (is_going_back && !is_dead_end) || group.is_put_back() || roll.in_place.is_some();
    is_left_behind(input, group) && !is_exempt
}

/// Takes the course if it is admitted. Otherwise the roll goes on as `present` says.
fn turn<'a>(
    input: Input<'a>,
    inspection: Option<&Inspection>,
    group: &Group,
    course: Course<'a>,
    mut present: Assessment<'a>,
) -> Assessment<'a> {
    let correction = match course {
        Course::Back(take_back) => {
            return Assessment::turning(group, RollState::Reverting(take_back));
        }
        Course::Toward(correction) => correction,
    };
    let (steps, goal) = (&correction.steps, correction.goal.as_ref());
    match admit::correction(input, inspection, steps, goal) {
        Admission::Granted => return Assessment::turning(group, RollState::Correcting(correction)),
        Admission::Wait(wait) => present.wait = Some(wait),
        Admission::Refused(blocker) => present.findings.push(blocker),
        Admission::NotItsTurn => {}
    }
    present.pending = Some(Course::Toward(correction));
    present
}

fn on_course<'a>(input: Input, group: &Group, progress: Progress<'a>) -> Assessment<'a> {
    let Progress {
        state,
        wait,
        failures,
        delays,
        record,
    } = progress;
    if matches!(state, RollState::Finishing) {
        return Assessment::of(state);
    }
    let troubles = [failures, delays].concat();
    let mut findings = troubles.clone();
    if group.role == Role::ControlPlane && record.in_place.is_none() {
        findings.extend(quorum::at_risk(input, group));
    }
    Assessment {
        state,
        wait: Some(wait),
        findings,
        troubles,
        record: Some(record),
        pending: None,
    }
}

/// A ClusterUpgrade that is being deleted takes its step back if that is free, suspended or not.
fn for_deletion(input: Input, group: &Group, roll: &Roll) -> Option<TakeBack> {
    (input.is_being_deleted() && course::can_go_back_for_free(input, group, roll)).then(|| {
        TakeBack {
            given_up: roll.give_up(text!("the ClusterUpgrade was deleted")),
            goal: Some(roll.goal.clone()),
            for_scaling: false,
        }
    })
}

fn at_rest<'a>(input: Input, path: &Path, group: &Group) -> Assessment<'a> {
    if is_rolled_by_others(input, path, group) {
        return Assessment::turning(group, RollState::Guarding);
    }
    let mut assessment = Assessment::of(RollState::Resting);
    if !input.snapshot.is_rolling() {
        let finding = failure::wrong_kubelet(input, group, group.members());
        // A coming step may be the cure.
        let has_steps = !path.steps.is_empty();
        assessment
            .findings
            .extend(finding.map(|it| if has_steps { as_warning(it) } else { it }));
    }
    assessment
}

/// Whether Cluster API is out to replace working nodes, and can make new ones now. Until it can,
/// the guard is all that the group needs.
fn is_rolled_by_others(input: Input, path: &Path, group: &Group) -> bool {
    let snapshot = input.snapshot;
    let has_nodes_at_stake = group.to_be_replaced().any(Machine::is_at_stake);
    let control_plane = &snapshot.control_plane;
    let mut versions = control_plane
        .machines
        .iter()
        .map(|machine| machine.version.as_ref());
    let is_upgrading = versions.any(|version| version != Some(&control_plane.version));
    let waits_for_control_plane =
        group.role == Role::Worker && (is_upgrading || snapshot.is_kept_from_growing(group));
    // Refit's own step will patch it again.
    let is_to_be_restored = group.is_put_back() && path.has_step_of(group);
    has_nodes_at_stake
        && group.rollout == Rollout::Paced
        && !(group.paused || group.lags || waits_for_control_plane || is_to_be_restored)
}
