//! When a step or an upgrade is over, and how it has ended.

use refit_crds::logbook::{Ending, Occasion, TaskTime};
use serde_json::json;

use super::{desk::Desk, tasks};
use crate::{
    admit::deletion::{allows_step, depends_on_hold},
    cluster::{Group, Input},
    digest::short_digest,
    path::{PlannedStep, add_ons::Moves},
    wait::Wait,
};

/// What the path still holds.
pub struct Ahead<'a> {
    pub step: Option<&'a PlannedStep<'a>>,
    pub moves: &'a Moves<'a>,
    /// The path stops short, so what it lacks may yet come.
    pub is_uncertain: bool,
}

impl Ahead<'_> {
    /// Whether a failure at that time halts nothing. A failed smoke test may be the very reason to go back.
    pub(super) fn excuses(&self, input: Input, time: TaskTime) -> bool {
        let goes_back = self.step.is_some_and(|step| step.is_way_back(input));
        match time {
            TaskTime::BeforeUpgrade | TaskTime::BeforeStep => false,
            TaskTime::AfterStep => goes_back || is_called_off(input) || input.rollback().is_some(),
            TaskTime::AfterUpgrade => goes_back || input.is_being_deleted(),
        }
    }
}

fn is_called_off(input: Input) -> bool {
    input.upgrade.given_up().is_some() || input.is_being_deleted()
}

pub fn roll_digest(group: &Group) -> String {
    let roll = group.roll.as_ref();
    short_digest(&json!(roll.map(|roll| (&roll.started, &roll.to))))
}

pub fn has_begun(occasion: &Occasion, group: &Group) -> bool {
    group.roll.is_some() && occasion.last_roll != Some(roll_digest(group))
}

/// Runs the tasks after whatever has ended, and then closes its occasion.
pub fn wind_up(desk: &mut Desk, ahead: &Ahead) -> Result<(), Wait> {
    let input = desk.input;
    let mut open = desk.book.open.clone();
    // The upgrade comes after its steps.
    open.sort_by_key(|occasion| occasion.group.is_none());
    for mut occasion in open {
        if occasion.outcome.is_none() {
            match occasion.group.clone() {
                Some(group) => end_step(input, ahead, &group, &mut occasion),
                None if is_upgrade_over(desk, ahead) => {
                    occasion.outcome = Some(outcome_of_upgrade(input, &occasion))
                }
                None => {}
            }
            desk.amend(occasion.group.as_deref(), |it| *it = occasion.clone());
        }
        if occasion.outcome.is_some() {
            let time = occasion.present_time();
            tasks::run(desk, &occasion, time, ahead.excuses(input, time))?;
            desk.book.open.retain(|it| it.id != occasion.id);
        }
    }
    Ok(())
}

/// A deleted ClusterUpgrade waits only for the rolls that it has to hold.
fn is_under_way(input: Input, group: &Group) -> bool {
    match input.is_being_deleted() {
        true => depends_on_hold(input.snapshot, group),
        false => group.running().is_some(),
    }
}

fn end_step(input: Input, ahead: &Ahead, name: &str, occasion: &mut Occasion) {
    let group = input.snapshot.groups().find(|group| group.name == name);
    let begun = group.filter(|group| has_begun(occasion, group));
    occasion.outcome = match begun.and_then(|group| Some((group, group.roll.as_ref()?))) {
        Some((group, _)) if group.running().is_some() && is_under_way(input, group) => None,
        Some((_, roll)) if roll.given_up.is_some() => Some(Ending::Reverted),
        Some((_, roll)) if roll.ended.is_none() => Some(Ending::Aborted),
        Some((_, roll)) => {
            // A correction may have changed it.
            occasion.to = roll.to.version.clone();
            Some(Ending::Succeeded)
        }
        None => {
            let is_next = ahead
                .step
                .is_some_and(|step| step.group.name == name && step.to == occasion.to);
            let is_wanted =
                group.is_some_and(|it| allows_step(input, it) || is_under_way(input, it));
            let may_come = (is_next && is_wanted) || (ahead.is_uncertain && !is_called_off(input));
            (!may_come).then_some(Ending::Aborted)
        }
    };
}

fn is_upgrade_over(desk: &Desk, ahead: &Ahead) -> bool {
    let input = desk.input;
    let has_more = ahead.step.is_some() || !ahead.moves.list.is_empty();
    let may_have_more = ahead.is_uncertain || ahead.moves.unread.is_some();
    let goes_on = has_more || (may_have_more && input.standstill().is_none());
    let is_busy = input
        .snapshot
        .groups()
        .any(|group| is_under_way(input, group))
        || desk
            .book
            .open
            .iter()
            .any(|occasion| occasion.group.is_some());
    !is_busy && (!goes_on || input.is_being_deleted())
}

fn outcome_of_upgrade(input: Input, occasion: &Occasion) -> Ending {
    let has_arrived = input.snapshot.control_plane.version == occasion.to;
    let has_gone_back = input.snapshot.groups().any(|group| {
        let roll = group.roll.as_ref();
        roll.is_some_and(|roll| roll.goes_back() && roll.given_up.is_none())
    });
    match input.upgrade.given_up() {
        Some(given_up) if given_up.is_rollback() => Ending::RolledBack,
        None if has_gone_back && input.rollback().is_some() => Ending::RolledBack,
        None if has_arrived && !input.is_being_deleted() => Ending::Succeeded,
        _ => Ending::Aborted,
    }
}
