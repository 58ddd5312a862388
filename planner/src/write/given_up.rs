//! The end of an abort or a rollback.

use super::action::Action;
use crate::cluster::Input;

/// Once someone has asked again, the record must go. It would bind anew if the version came back.
pub fn end(input: Input) -> Option<Action> {
    input.spec.given_up.as_ref()?;
    let stated = input.spec.version.minor();
    // Git has caught up with a rollback, which still needs its request.
    let mut groups = input.snapshot.groups();
    let is_going_back = stated.is_some_and(|stated| {
        groups.any(|group| {
            group.version.minor() > stated || group.running().is_some_and(|roll| roll.goes_back())
        })
    });
    let is_needed = is_going_back && input.rollback().is_some();
    (input.upgrade.given_up().is_none() && !is_needed).then_some(Action::EndGivenUp)
}
