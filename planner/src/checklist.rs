//! What comes before and after the steps? The user's tasks, the add-ons' moves and etcd's backup.
//!
//! Each function does what can be done now, and gives `Err` with what it has to wait for. All that has been
//! done is in the logbook, and each write can be repeated, so a pass may end anywhere.

mod backups;
mod desk;
mod moves;
mod occasions;
pub mod retention;
mod tasks;

pub use backups::request_id;
pub(crate) use desk::Desk;
pub(crate) use occasions::{Ahead, has_begun};
use refit_crds::{
    logbook::{Logbook, TaskTime},
    upgrade::Role,
    version::Version,
};
pub(crate) use tasks::{running_jobs, state_of};

use crate::{
    checks,
    cluster::{Group, Input},
    path::{PlannedStep, add_ons::PlannedMove},
    wait::{Reason, Wait},
};

/// Takes note of the Jobs that have ended, and answers a request for a backup.
pub(crate) fn take_stock(desk: &mut Desk) {
    tasks::take_results(desk);
    backups::answer_request(desk);
}

/// Sees through what has begun, and runs the tasks after what has ended. Until then nothing new starts.
pub(crate) fn follow_up(desk: &mut Desk, ahead: &Ahead) -> Result<(), Wait> {
    let moving = moves::follow(desk, ahead.moves, ahead.is_uncertain);
    let ending = occasions::wind_up(desk, ahead);
    let input = desk.input;
    tasks::report_failures(desk, |time| ahead.excuses(input, time));
    moving.and(ending).and(tasks::await_running(desk, None))
}

pub(crate) fn start_move(desk: &mut Desk, planned: &PlannedMove, goal: &Version) -> Wait {
    match before_upgrade(desk, goal) {
        Ok(()) => moves::begin(desk, planned),
        Err(wait) => wait,
    }
}

/// `Ok` once the step may start.
pub(crate) fn before_step(desk: &mut Desk, step: &PlannedStep, goal: &Version) -> Result<(), Wait> {
    before_upgrade(desk, goal)?;
    let last_roll = occasions::roll_digest(step.group);
    prepare(desk, step.group, [&step.from, &step.to], last_roll, goal)?;
    desk.await_storage()
}

/// A merge starts a step at once. So its old nodes stay until what should have come first is done.
pub(crate) fn before_merged_step(
    desk: &mut Desk,
    group: &Group,
    goal: &Version,
) -> Result<(), Wait> {
    let Some(roll) = group
        .running()
        .filter(|_| lacks_preparation(desk.input, &desk.book, group))
    else {
        return Ok(());
    };
    if desk.book.open.iter().any(|it| it.outcome.is_some()) {
        let message = format!("{} waits for the tasks after the last step", group.name);
        return Err(Wait::new(Reason::Task, &group.name, message));
    }
    before_upgrade(desk, goal)?;
    prepare(
        desk,
        group,
        [&roll.from.version, &roll.to.version],
        String::new(),
        goal,
    )?;
    desk.amend(Some(&group.name), |occasion| occasion.prepared = true);
    Ok(())
}

pub(crate) fn lacks_preparation(input: Input, book: &Logbook, group: &Group) -> bool {
    let is_merged = group
        .running()
        .is_some_and(|roll| roll.adopted && roll.given_up.is_none());
    let is_prepared = book
        .occasion_of(Some(&group.name))
        .is_some_and(|it| it.prepared);
    let is_wanted = input.upgrade.given_up().is_none() && !input.is_being_deleted();
    input.spec.steps_come_from_git() && is_merged && is_wanted && !is_prepared
}

pub(crate) fn needs_backup(input: Input, group: &Group) -> bool {
    let has_store = checks::backups::store(input).is_some();
    group.role == Role::ControlPlane
        && has_store
        && checks::backups::why_out_of_reach(input).is_none()
}

fn has_tasks(input: Input, times: [TaskTime; 2]) -> bool {
    input.spec.tasks.iter().any(|task| times.contains(&task.at))
}

fn before_upgrade(desk: &mut Desk, goal: &Version) -> Result<(), Wait> {
    let input = desk.input;
    if !has_tasks(input, [TaskTime::BeforeUpgrade, TaskTime::AfterUpgrade]) {
        return Ok(());
    }
    let control_plane = &input.snapshot.control_plane;
    let from = control_plane
        .running()
        .map_or(&control_plane.version, |roll| &roll.from.version);
    let occasion = desk.open(None, [from, goal], None)?;
    tasks::run(desk, &occasion, TaskTime::BeforeUpgrade, false)
}

fn prepare(
    desk: &mut Desk,
    group: &Group,
    versions: [&Version; 2],
    last_roll: String,
    goal: &Version,
) -> Result<(), Wait> {
    let needs_backup = needs_backup(desk.input, group);
    if !needs_backup && !has_tasks(desk.input, [TaskTime::BeforeStep, TaskTime::AfterStep]) {
        return Ok(());
    }
    let occasion = desk.open(Some(&group.name), versions, Some(last_roll))?;
    tasks::run(desk, &occasion, TaskTime::BeforeStep, false)?;
    // It comes last, so that it is as fresh as can be.
    match needs_backup {
        true => backups::before_step(desk, &occasion, goal),
        false => Ok(()),
    }
}
