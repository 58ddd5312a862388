//! Which changes of a status may wait for the next write.
//!
//! While Cluster API replaces a Machine, it has something new to say about it every second. Nothing is decided on those
//! details, and each write wakes everyone who watches a fleet.

use jiff::{SignedDuration, Timestamp};
use refit_crds::{
    condition::{READY, RECONCILING},
    upgrade::{Phase, UpgradeStatus},
};

use crate::{attendance, wait::Reason};

/// Shorter than the pause between two passes over a running step, so that the next one writes what has waited.
const DETAILS_WAIT: SignedDuration = SignedDuration::from_secs(8);
/// The stages that every replacement goes through.
const ROUTINE: [Reason; 4] = [
    Reason::Rolling,
    Reason::NodeNotJoined,
    Reason::MachineNotAvailable,
    Reason::MachineDeleting,
];

/// Whether `stored` is recent, and `next` differs from it only in the details of a step that runs as it should.
pub fn may_wait(stored: &UpgradeStatus, next: &UpgradeStatus, now: Timestamp) -> bool {
    let age = attendance::reported_at(stored).map(|at| now.duration_since(at));
    let is_recent = age.is_some_and(|age| (SignedDuration::ZERO..DETAILS_WAIT).contains(&age));
    is_recent && is_routine(stored) && is_routine(next) && outline(stored) == outline(next)
}

fn is_routine(status: &UpgradeStatus) -> bool {
    let reason = status.waiting.as_ref().map(|wait| &wait.reason);
    let is_usual = ROUTINE.iter().any(|it| reason == Some(&it.to_string()));
    status.phase == Phase::Upgrading && is_usual
}

/// The status without its details.
fn outline(status: &UpgradeStatus) -> UpgradeStatus {
    let mut outline = UpgradeStatus {
        waiting: None,
        report_due: None,
        estimated_seconds: None,
        control_plane: Vec::new(),
        nodes: Default::default(),
        ..status.clone()
    };
    for step in &mut outline.steps {
        step.estimated_seconds = None;
    }
    for condition in &mut outline.conditions {
        // These two repeat the wait.
        if [READY, RECONCILING].contains(&condition.type_.as_str()) {
            condition.reason.clear();
            condition.message.clear();
        }
    }
    outline
}

#[cfg(test)]
mod tests {
    use refit_crds::{
        condition::{Health, State},
        finding::Finding,
    };
    use serde_json::json;

    use super::*;

    fn at(seconds: i64) -> Timestamp {
        Timestamp::from_second(seconds).unwrap()
    }

    fn warning() -> Finding {
        let text = json!({"code": "MachineStalled", "severity": "Warning", "subject": "m", "message": "", "remedy": ""});
        serde_json::from_value(text).unwrap()
    }

    /// As it is written at second 100.
    fn waiting(reason: &str, message: &str) -> UpgradeStatus {
        let wait = json!({"reason": reason, "subject": "m", "message": message});
        let mut status: UpgradeStatus =
            serde_json::from_value(json!({"phase": "Upgrading", "waiting": wait})).unwrap();
        let health = Health::new(State::Reconciling, reason, message);
        status.conditions = health.conditions(&[], Some(1), at(0));
        status.report_due = attendance::report_due(&UpgradeStatus::default(), &status, at(100));
        status
    }

    #[test]
    fn the_details_of_a_replacement_wait_for_a_few_seconds() {
        let stored = waiting("NodeNotJoined", "the VM is starting");
        let next = waiting("MachineDeleting", "draining");
        assert!(may_wait(&stored, &next, at(107)));
        assert!(!may_wait(&stored, &next, at(108)));
    }

    #[test]
    fn a_clock_that_went_back_holds_nothing_up() {
        let stored = waiting("NodeNotJoined", "the VM is starting");
        assert!(!may_wait(&stored, &waiting("Rolling", ""), at(40)));
    }

    #[test]
    fn trouble_progress_and_an_answer_to_a_change_never_wait() {
        let stored = waiting("NodeNotJoined", "");
        let changes: [fn(&mut UpgradeStatus); 5] = [
            |it| *it = waiting("WrongKubelet", ""),
            |it| it.phase = Phase::Blocked,
            |it| it.progress = 10,
            |it| it.observed_generation = Some(2),
            |it| it.findings.push(warning()),
        ];
        for (index, change) in changes.iter().enumerate() {
            let mut next = stored.clone();
            change(&mut next);
            assert!(!may_wait(&stored, &next, at(101)), "{index}");
            assert!(!may_wait(&next, &stored, at(101)), "{index}, undone");
        }
    }
}
