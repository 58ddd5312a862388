//! Status conditions in the kstatus style: `Ready`, with `Reconciling` and `Stalled` only while true.

use jiff::Timestamp;
pub use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;

pub const READY: &str = "Ready";
pub const RECONCILING: &str = "Reconciling";
pub const STALLED: &str = "Stalled";
pub const PAUSED: &str = "Paused";

/// Where an object stands, and why.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Health {
    pub state: State,
    pub reason: String,
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    Ready,
    /// Not ready, and expected to get there without help.
    Reconciling,
    /// Not ready until someone acts.
    Stalled,
}

impl Health {
    pub fn new(state: State, reason: impl ToString, message: impl Into<String>) -> Self {
        Self {
            state,
            reason: reason.to_string(),
            message: message.into(),
        }
    }

    /// The conditions that say this, keeping the transition times of `previous` where nothing turned.
    pub fn conditions(
        &self,
        previous: &[Condition],
        generation: Option<i64>,
        now: Timestamp,
    ) -> Vec<Condition> {
        let condition = |kind, holds| Condition {
            observed_generation: generation,
            ..transition(previous, kind, holds, &self.reason, &self.message, now)
        };
        match self.state {
            State::Ready => vec![condition(READY, true)],
            State::Reconciling => vec![condition(READY, false), condition(RECONCILING, true)],
            State::Stalled => vec![condition(READY, false), condition(STALLED, true)],
        }
    }
}

/// A condition whose transition time is `now` unless `previous` already has the same status.
pub fn transition(
    previous: &[Condition],
    kind: &str,
    holds: bool,
    reason: &str,
    message: &str,
    now: Timestamp,
) -> Condition {
    three_valued(previous, kind, Some(holds), reason, message, now)
}

/// As [`transition`], with `None` for Unknown.
pub fn three_valued(
    previous: &[Condition],
    kind: &str,
    holds: Option<bool>,
    reason: &str,
    message: &str,
    now: Timestamp,
) -> Condition {
    let status = holds.map_or("Unknown", |holds| if holds { "True" } else { "False" });
    let unchanged = find(previous, kind).filter(|old| old.status == status);
    Condition {
        type_: kind.into(),
        status: status.into(),
        reason: reason.into(),
        message: message.into(),
        observed_generation: None,
        last_transition_time: unchanged.map_or(Time(now), |old| old.last_transition_time.clone()),
    }
}

pub fn find<'a>(conditions: &'a [Condition], kind: &str) -> Option<&'a Condition> {
    conditions.iter().find(|condition| condition.type_ == kind)
}

pub fn is_true(conditions: &[Condition], kind: &str) -> bool {
    find(conditions, kind).is_some_and(|condition| condition.status == "True")
}

/// Sets Cluster API's `Paused` condition.
pub fn set_paused(
    conditions: &mut Vec<Condition>,
    previous: &[Condition],
    paused: bool,
    now: Timestamp,
) {
    conditions.retain(|condition| condition.type_ != PAUSED);
    conditions.push(transition(
        previous,
        PAUSED,
        paused,
        if paused { "Paused" } else { "NotPaused" },
        "",
        now,
    ));
}
