//! Is anything acting on a ClusterUpgrade?
//!
//! While it has work under way, the manager states in status when it will report next. That needs no right beyond the
//! object itself, holds for a shard and without an election, and costs a cluster at rest no write.

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use refit_crds::upgrade::{ClusterUpgrade, Phase, UpgradeStatus};

use crate::wait::Reason;

/// How long a manager may be silent about work under way, or about a change.
const PATIENCE: SignedDuration = SignedDuration::from_secs(50);
/// A promise older than this is renewed. What is left of it covers passes that wait on a slow cluster.
pub(crate) const RENEWAL: SignedDuration = SignedDuration::from_secs(25);

/// Waits that can last for days, and that only someone else can end.
const IDLE_WAITS: [Reason; 6] = [
    Reason::AwaitingApproval,
    Reason::GroupPaused,
    Reason::NoNodeToCheck,
    Reason::OutsideWindow,
    Reason::WaitingForDeletion,
    Reason::WaitingForGit,
];

/// When the window that it waits for opens.
pub(crate) fn awaited_opening(status: &UpgradeStatus) -> Option<Timestamp> {
    let openings = status.steps.iter().filter_map(|it| it.not_before.as_ref());
    let first = openings.map(|time| time.0).min();
    first.filter(|_| Reason::OutsideWindow.is_shown_in(status))
}

fn is_at_work(status: &UpgradeStatus) -> bool {
    match status.phase {
        Phase::Upgrading => !IDLE_WAITS.iter().any(|reason| reason.is_shown_in(status)),
        Phase::Pending => Reason::WaitingForProof.is_shown_in(status),
        Phase::Blocked | Phase::Suspended | Phase::Paused | Phase::UpToDate => false,
    }
}

/// The `reportDue` of the status that follows `previous`. It rides on writes that are made anyway.
pub fn report_due(previous: &UpgradeStatus, next: &UpgradeStatus, now: Timestamp) -> Option<Time> {
    if !is_at_work(next) {
        return awaited_opening(next).map(|opening| Time(opening + PATIENCE));
    }
    let unrenewed = UpgradeStatus {
        report_due: previous.report_due.clone(),
        ..next.clone()
    };
    let has_news = unrenewed != *previous;
    let standing = unrenewed
        .report_due
        .filter(|due| due.0.duration_since(now) > PATIENCE - RENEWAL && !has_news);
    standing.or(Some(Time(now + PATIENCE)))
}

/// When a status with work under way was written.
pub fn reported_at(status: &UpgradeStatus) -> Option<Timestamp> {
    let due = status.report_due.as_ref().filter(|_| is_at_work(status))?;
    Some(due.0 - PATIENCE)
}

/// Since when the manager has been silent, if a report that it promised is overdue.
pub fn overdue(report_due: Timestamp, now: Timestamp) -> Option<Timestamp> {
    (report_due < now).then(|| report_due - PATIENCE)
}

/// When the spec was last written, unless the status has caught up with that.
fn unanswered_change(upgrade: &ClusterUpgrade) -> Option<Timestamp> {
    let metadata = &upgrade.metadata;
    let observed = upgrade.status.as_ref();
    if observed.and_then(|status| status.observed_generation) == metadata.generation {
        return None;
    }
    let writes = metadata.managed_fields.iter().flatten();
    let writes = writes.filter(|write| write.subresource.is_none());
    let times = writes
        .filter_map(|write| write.time.as_ref())
        .chain(&metadata.creation_timestamp)
        .chain(&metadata.deletion_timestamp);
    times.map(|time| time.0).max()
}

/// Since when nothing has acted on it, if something should have.
pub fn unattended_since(upgrade: &ClusterUpgrade, now: Timestamp) -> Option<Timestamp> {
    let promised = upgrade.status.iter().flat_map(|status| &status.report_due);
    let answer_due = unanswered_change(upgrade).map(|changed| changed + PATIENCE);
    let due = promised.map(|due| due.0).chain(answer_due).min()?;
    overdue(due, now)
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn at(seconds: i64) -> Timestamp {
        Timestamp::from_second(seconds).unwrap()
    }

    fn status(phase: &str, reason: &str) -> UpgradeStatus {
        let waiting = json!({"reason": reason, "subject": "", "message": ""});
        serde_json::from_value(json!({"phase": phase, "waiting": waiting})).unwrap()
    }

    fn upgrade(generation: i64, changed: i64, status: Value) -> ClusterUpgrade {
        let writes = json!([
            {"time": Time(at(changed))},
            {"time": Time(at(changed + 40)), "subresource": "status"},
        ]);
        serde_json::from_value(json!({
            "metadata": {"generation": generation, "managedFields": writes},
            "spec": {"clusterName": "prod", "providerRef": {"name": "dc1"}, "version": "1.34"},
            "status": status,
        }))
        .unwrap()
    }

    #[test]
    fn a_quiet_step_costs_two_writes_a_minute_and_is_never_overdue() {
        let mut stored = status("Upgrading", "NodeNotJoined");
        let mut writes = 0;
        for now in (0..600).step_by(10).map(at) {
            let promised = stored.report_due.as_ref();
            assert_eq!(promised.and_then(|due| overdue(due.0, now)), None);
            let due = report_due(&stored, &stored, now);
            writes += usize::from(due != stored.report_due);
            stored.report_due = due;
        }
        assert_eq!(writes, 20);
    }

    #[test]
    fn news_renews_the_promise_in_the_same_write() {
        let mut stored = status("Upgrading", "Rolling");
        stored.report_due = Some(Time(at(50)));
        let next = UpgradeStatus {
            progress: 10,
            ..stored.clone()
        };
        assert_eq!(report_due(&stored, &next, at(5)), Some(Time(at(55))));
    }

    #[test]
    fn nothing_is_promised_while_nothing_is_under_way() {
        for (phase, reason) in [
            ("UpToDate", ""),
            ("Blocked", "NodeNotJoined"),
            ("Suspended", "Rolling"),
            ("Upgrading", "AwaitingApproval"),
            ("Pending", "WorkloadUnreachable"),
        ] {
            let idle = status(phase, reason);
            assert_eq!(report_due(&idle, &idle, at(0)), None, "{phase} {reason}");
        }
    }

    #[test]
    fn a_step_that_waits_for_a_window_is_due_once_that_opens() {
        let mut waiting = status("Pending", "OutsideWindow");
        let step = json!({
            "group": "a", "role": "Worker", "from": "v1.33.4", "to": "v1.34.3", "template": "t", "machines": 1,
            "notBefore": Time(at(3600)),
        });
        waiting.steps.push(serde_json::from_value(step).unwrap());
        assert_eq!(report_due(&waiting, &waiting, at(0)), Some(Time(at(3650))));
    }

    #[test]
    fn a_broken_promise_or_an_unanswered_change_shows_within_a_minute() {
        let promised = json!({"observedGeneration": 1, "reportDue": Time(at(150))});
        let resting = json!({"observedGeneration": 1});
        for (upgrade, since) in [
            (upgrade(1, 0, promised), Some(at(100))),
            (upgrade(2, 100, resting.clone()), Some(at(100))),
            (upgrade(1, 100, resting), None),
        ] {
            assert_eq!(unattended_since(&upgrade, at(145)), None);
            assert_eq!(unattended_since(&upgrade, at(155)), since);
        }
    }
}
