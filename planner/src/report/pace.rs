//! Which changes of a status may wait for the next write.
//!
//! While Cluster API replaces a Machine, it has something new to say about it every second. Nothing is decided on those
//! details, and each write wakes everyone who watches a fleet.

use jiff::{SignedDuration, Timestamp};
use kube::api::ObjectMeta;
use refit_crds::{
    condition::{READY, RECONCILING},
    finding::{Finding, Severity},
    names,
    upgrade::{NEXT_NODE_READY, Phase, StepState, UpgradeStatus},
};

use crate::{attendance, wait::Reason};

/// The stages that every replacement goes through.
const ROUTINE: [Reason; 4] = [
    Reason::Rolling,
    Reason::NodeNotJoined,
    Reason::MachineNotAvailable,
    Reason::MachineDeleting,
];

/// Whether `next` differs from `stored` only in the details of a step that runs as it should. They wait until
/// `reportDue` has to be renewed anyway.
pub fn may_wait(stored: &UpgradeStatus, next: &UpgradeStatus, now: Timestamp) -> bool {
    let age = attendance::reported_at(stored).map(|at| now.duration_since(at));
    let is_recent =
        age.is_some_and(|age| (SignedDuration::ZERO..attendance::RENEWAL).contains(&age));
    let is_usual = is_routine(stored) && is_routine(next) && !has_new_warning(stored, next);
    is_recent && is_usual && outline(stored) == outline(next)
}

pub(super) fn is_routine(status: &UpgradeStatus) -> bool {
    let is_usual = ROUTINE.iter().any(|it| it.is_shown_in(status));
    status.phase == Phase::Upgrading && is_usual
}

/// When Refit last changed the object, by the API server's clock.
pub(super) fn last_own_write(metadata: &ObjectMeta) -> Option<Timestamp> {
    let writes = metadata.managed_fields.iter().flatten();
    let own = writes.filter(|write| write.manager.as_deref() == Some(names::MANAGER));
    own.filter_map(|write| Some(write.time.as_ref()?.0)).max()
}

fn has_new_warning(stored: &UpgradeStatus, next: &UpgradeStatus) -> bool {
    let is_known = |new: &Finding| {
        let mut known = stored.findings.iter();
        known.any(|old| {
            (&old.code, &old.subject, old.severity) == (&new.code, &new.subject, new.severity)
        })
    };
    let mut findings = next.findings.iter();
    findings.any(|finding| finding.severity != Severity::Info && !is_known(finding))
}

/// The status without its details.
fn outline(status: &UpgradeStatus) -> UpgradeStatus {
    let mut outline = UpgradeStatus {
        waiting: None,
        report_due: None,
        estimated_seconds: None,
        progress: 0,
        control_plane: Vec::new(),
        nodes: Default::default(),
        findings: Vec::new(),
        ..status.clone()
    };
    for step in &mut outline.steps {
        step.estimated_seconds = None;
        if step.state == StepState::Running {
            step.replaced = 0;
        }
    }
    for group in &mut outline.groups {
        (group.up_to_date, group.next_node) = (0, None);
    }
    // Until a step has ended, the Cluster has no history, and this copy is the only one.
    outline.history.take_if(|history| !history.steps.is_empty());
    // These repeat the wait and the findings.
    let repeats = [READY, RECONCILING, NEXT_NODE_READY];
    outline
        .conditions
        .retain(|it| !repeats.contains(&it.type_.as_str()));
    outline
}

#[cfg(test)]
mod tests {
    use refit_crds::condition::{Health, State};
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
        let step = json!({
            "group": "a", "role": "Worker", "from": "v1.33.4", "to": "v1.34.3", "template": "t", "machines": 3,
            "state": "Running", "replaced": 0,
        });
        let mut status: UpgradeStatus =
            serde_json::from_value(json!({"phase": "Upgrading", "waiting": wait, "steps": [step]}))
                .unwrap();
        let health = Health::new(State::Reconciling, reason, message);
        status.conditions = health.conditions(&[], Some(1), at(0));
        status.report_due = attendance::report_due(&UpgradeStatus::default(), &status, at(100));
        status
    }

    #[test]
    fn the_details_of_a_replacement_wait_for_a_few_seconds() {
        let stored = waiting("NodeNotJoined", "the VM is starting");
        let mut next = waiting("MachineDeleting", "draining");
        next.steps[0].replaced = 1;
        assert!(may_wait(&stored, &next, at(124)));
        assert!(!may_wait(&stored, &next, at(125)));
    }

    #[test]
    fn a_warning_comes_at_once_and_may_go_late() {
        let quiet = waiting("NodeNotJoined", "");
        let mut warned = quiet.clone();
        warned.findings.push(warning());
        assert!(!may_wait(&quiet, &warned, at(101)));
        assert!(may_wait(&warned, &quiet, at(101)));
    }

    #[test]
    fn a_clock_that_went_back_holds_nothing_up() {
        let stored = waiting("NodeNotJoined", "the VM is starting");
        assert!(!may_wait(&stored, &waiting("Rolling", ""), at(40)));
    }

    #[test]
    fn trouble_the_end_of_a_step_and_an_answer_to_a_change_never_wait() {
        let stored = waiting("NodeNotJoined", "");
        let changes: [fn(&mut UpgradeStatus); 4] = [
            |it| *it = waiting("WrongKubelet", ""),
            |it| it.phase = Phase::Blocked,
            |it| it.steps[0].state = StepState::Done,
            |it| it.observed_generation = Some(2),
        ];
        for (index, change) in changes.iter().enumerate() {
            let mut next = stored.clone();
            change(&mut next);
            assert!(!may_wait(&stored, &next, at(101)), "{index}");
            assert!(!may_wait(&next, &stored, at(101)), "{index}, undone");
        }
    }
}
