//! The change record, as it stands after one more look at the ClusterUpgrade and its groups.

mod attempts;
mod changes;
pub mod signature;
#[cfg(test)]
mod tests;

pub use attempts::with_history;
use jiff::Timestamp;
use refit_crds::{
    record::{Action, Record},
    roll::Roll,
    upgrade::ClusterUpgrade,
};
use serde_json::json;

/// Of each action, so that pausing and resuming cannot push out who asked.
const KEPT_CHANGES: usize = 25;
const KEPT_ATTEMPTS: usize = 50;
/// All annotations of the Cluster share 256 KiB.
const SIZE_LIMIT: usize = 64 << 10;

/// Each group's name and last roll.
pub type Rolls<'a> = [(&'a str, Option<&'a Roll>)];

/// `rolls` is absent if the groups could not be read. Without `is_verified`, a signature is only the client's word.
pub fn update(
    stored: &Record,
    upgrade: &ClusterUpgrade,
    rolls: Option<&Rolls>,
    is_verified: bool,
    now: Timestamp,
) -> Record {
    let mut record = stored.clone();
    changes::add(&mut record, upgrade, is_verified, now);
    if let Some(rolls) = rolls {
        attempts::follow(&mut record.attempts, rolls, now);
    }
    shorten(&mut record);
    record
}

fn shorten(record: &mut Record) {
    let count = |record: &Record, action: Action| {
        let changes = record.changes.iter();
        changes.filter(|change| change.action == action).count()
    };
    while let Some(oldest) =
        (record.changes.iter()).position(|it| count(record, it.action) > KEPT_CHANGES)
    {
        record.changes.remove(oldest);
    }
    attempts::shorten(&mut record.attempts, KEPT_ATTEMPTS);
    while json!(record.changes).to_string().len() > SIZE_LIMIT {
        let minor = (record.changes.iter()).position(|it| it.action == Action::Changed);
        record.changes.remove(minor.unwrap_or(0));
    }
}
