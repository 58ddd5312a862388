//! Each group's attempts. A correction overwrites the group's own record of a roll, so an attempt is noted while it runs.

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use refit_crds::{
    history::{History, Outcome},
    record::{Attempt, Ending},
    roll::Roll,
};

pub fn follow(attempts: &mut Vec<Attempt>, rolls: &[(&str, Option<&Roll>)], now: Timestamp) {
    let seen = rolls
        .iter()
        .filter_map(|(group, roll)| Some(of_roll(group, (*roll)?)));
    let seen: Vec<_> = seen.collect();
    for open in attempts.iter_mut().filter(|it| it.ended.is_none()) {
        match seen.iter().find(|it| it.group == open.group) {
            Some(same) if is_same(open, same) => {
                let cause = same.cause.clone().or(open.cause.take());
                *open = Attempt {
                    cause,
                    ..same.clone()
                };
            }
            Some(next) => {
                open.ended = Some(Time(now));
                open.outcome = match open.outcome {
                    Ending::Reverted => Ending::Reverted,
                    // A roll that starts where this one aimed follows its end.
                    _ if next.from == open.to && next.from != open.from => Ending::Done,
                    _ => Ending::Corrected,
                };
            }
            None => (open.ended, open.outcome) = (Some(Time(now)), Ending::Abandoned),
        }
    }
    // One that has ended unseen is in the history.
    for attempt in seen.into_iter().filter(|it| it.ended.is_none()) {
        let mut open = attempts.iter().filter(|it| it.ended.is_none());
        if !open.any(|known| is_same(known, &attempt)) {
            attempts.push(attempt);
        }
    }
}

fn is_same(a: &Attempt, b: &Attempt) -> bool {
    (&a.group, &a.started, &a.to, &a.template) == (&b.group, &b.started, &b.to, &b.template)
}

fn of_roll(group: &str, roll: &Roll) -> Attempt {
    let failure = roll.evidence.as_ref().and_then(|it| it.failure.as_ref());
    let failure = failure.map(|it| format!("{}: {}", it.finding.code, it.finding.message));
    let (to, template, outcome, cause) = match &roll.given_up {
        Some(it) => (
            &it.version,
            &it.image,
            Ending::Reverted,
            Some(it.cause.clone()),
        ),
        None if roll.ended.is_some() => (&roll.to.version, &roll.to.image, Ending::Done, failure),
        None => (&roll.to.version, &roll.to.image, Ending::Running, failure),
    };
    Attempt {
        group: group.into(),
        from: roll.from.version.clone(),
        to: to.clone(),
        template: template.clone(),
        started: roll.started.clone(),
        ended: roll.ended.clone(),
        outcome,
        cause: cause.map(|text| format!("{text:.400}")),
        adopted: roll.adopted,
    }
}

/// Drops the oldest that have ended.
pub fn shorten(attempts: &mut Vec<Attempt>, limit: usize) {
    let mut excess = attempts.len().saturating_sub(limit);
    attempts.retain(|attempt| {
        let goes = excess > 0 && attempt.ended.is_some();
        excess -= usize::from(goes);
        !goes
    });
}

/// The attempts, and the steps that only the history knows, in the order in which they began.
pub fn with_history(attempts: &[Attempt], history: &History) -> Vec<Attempt> {
    let past = history.steps.iter().map(|step| Attempt {
        group: step.group.clone(),
        from: step.from.clone(),
        to: step.to.clone(),
        template: step.template.clone(),
        started: step.started.clone(),
        ended: Some(step.ended.clone()),
        outcome: match step.outcome {
            Outcome::Reverted => Ending::Reverted,
            _ => Ending::Done,
        },
        cause: step.cause.clone(),
        adopted: false,
    });
    let mut all = attempts.to_vec();
    all.extend(past.filter(|step| !attempts.iter().any(|known| is_same(known, step))));
    all.sort_by_key(|attempt| attempt.started.0);
    all
}
