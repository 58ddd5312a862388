//! The whole path as status lists it: the steps that are done, running and to come.

use refit_crds::{
    roll::Leg,
    upgrade::{Role, Step, StepState},
    version::Version,
};

use crate::{
    cluster::{Group, Input, Standing},
    path::{Path, history::finished_legs},
};

/// Cluster API calls the old nodes outdated until it has seen that their step was taken back.
fn arrived(group: &Group) -> u32 {
    let is_taken_back = group.running().is_some_and(|roll| roll.given_up.is_some());
    let originals = group.those(Standing::Original);
    let staying = originals.filter(|machine| is_taken_back && group.has_revision(machine));
    group.up_to_date().max(staying.count() as u32)
}

fn step(
    group: &Group,
    from: &Version,
    to: &Version,
    image: &str,
    in_place: bool,
    state: StepState,
) -> Step {
    Step {
        group: group.name.clone(),
        role: group.role,
        from: from.clone(),
        to: to.clone(),
        template: image.into(),
        in_place,
        machines: group.replicas,
        replaced: match state {
            StepState::Pending => 0,
            StepState::Running => arrived(group).min(group.replicas),
            StepState::Done => group.replicas,
        },
        state,
        not_before: None,
        approval: None,
        estimated_seconds: None,
        irreversible: None,
    }
}

pub fn steps(input: Input, path: &Path) -> Vec<Step> {
    let control_plane = &input.snapshot.control_plane;
    let groups = [vec![control_plane], input.ordered_workers()].concat();
    let mut ahead = Vec::new();
    for group in groups.iter().filter(|group| !group.is_put_back()) {
        if let Some(roll) = group.running() {
            let (from, to, in_place) = (&roll.from, &roll.to, roll.in_place.is_some());
            ahead.push(step(
                group,
                &from.version,
                &to.version,
                &to.image,
                in_place,
                StepState::Running,
            ));
        }
    }
    for next in &path.steps {
        ahead.push(step(
            next.group,
            &next.from,
            &next.to,
            next.image.name,
            next.in_place,
            StepState::Pending,
        ));
    }
    let recorded_goal = control_plane.roll.as_ref().map(|roll| &roll.goal);
    let goal = path
        .goal
        .as_ref()
        .or(recorded_goal.filter(|_| !ahead.is_empty()));
    let done = goal
        .map(|goal| done(&groups, goal, &ahead))
        .unwrap_or_default();
    [done, ahead].concat()
}

fn done(groups: &[&Group], goal: &Version, ahead: &[Step]) -> Vec<Step> {
    // A refresh is a journey of its own, apart from the upgrade that came before it.
    let is_refreshing = !ahead.is_empty() && ahead.iter().all(|step| step.from == step.to);
    let mut legs = Vec::new();
    for group in groups {
        let is_ahead = ahead.iter().any(|step| step.group == group.name);
        let belongs = |leg: &Leg| !is_refreshing || (leg.from == leg.to && !is_ahead);
        legs.extend(
            finished_legs(group, goal)
                .into_iter()
                .filter(belongs)
                .map(|leg| (*group, leg)),
        );
    }
    legs.sort_by_key(|(group, leg)| (leg.started.0, leg.to.minor(), group.role == Role::Worker));
    let as_step = |(group, leg): &(&Group, Leg)| {
        step(
            group,
            &leg.from,
            &leg.to,
            &leg.image,
            leg.in_place,
            StepState::Done,
        )
    };
    legs.iter().map(as_step).collect()
}

/// In percent. Every replacement weighs the same, and a group without Machines weighs one.
pub fn progress(steps: &[Step]) -> u32 {
    let weight = |step: &Step| u64::from(step.machines.max(1));
    let score = |step: &Step| match step.state {
        StepState::Done => weight(step),
        StepState::Running | StepState::Pending => step.replaced.into(),
    };
    let total: u64 = steps.iter().map(weight).sum();
    let scored: u64 = steps.iter().map(score).sum();
    (100 * scored).checked_div(total).unwrap_or(0).min(99) as u32
}
