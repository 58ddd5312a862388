//! From when a roll's time limits count. Time in which nothing could be seen, or nothing was allowed,
//! is not held against an image.

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use refit_crds::{
    roll::{Outage, Restart, Roll},
    upgrade::Role,
};

use crate::{
    admit::{Policy, window},
    cluster::{Connection, Group, Input},
};

/// A control plane is not left half way, with an even number of members; nor is a way back.
pub fn window(input: Input, policy: &Policy, group: &Group, roll: &Roll) -> window::State {
    let has_begun = !roll.adopted || group.has_proof();
    if roll.goes_back() || (group.role == Role::ControlPlane && has_begun) {
        return window::State::Open { since: None };
    }
    window::state(policy.windows, input.now)
}

/// Since when the cluster has been readable. It is now, while it is not.
pub fn readable_since(input: Input, roll: &Roll) -> Timestamp {
    let noted = match &roll.outage {
        _ if !input.snapshot.is_readable() => return input.now,
        Some(Outage { ended: None }) => return input.now,
        Some(Outage { ended: Some(time) }) => time.0,
        None => Timestamp::MIN,
    };
    // Cluster API also knows of outages while the manager was down.
    match input.snapshot.connection {
        Connection::Since(connected) => noted.max(connected),
        Connection::NotReported | Connection::Lost => noted,
    }
}

fn last_restart(roll: &Roll) -> (i64, Timestamp) {
    match &roll.restarted {
        Some(restart) => (restart.generation, restart.at.0),
        None => (roll.generation, roll.started.0),
    }
}

/// The start of the step's own deadlines. Each change of the ClusterUpgrade, opening of a window and
/// end of an outage starts them again.
pub fn start(input: Input, policy: &Policy, group: &Group, roll: &Roll) -> Timestamp {
    let (generation, restarted) = last_restart(roll);
    let window::State::Open { since: opened } = window(input, policy, group, roll) else {
        return input.now;
    };
    if generation != input.generation() || input.spec.suspend {
        return input.now;
    }
    restarted
        .max(opened.unwrap_or(restarted))
        .max(readable_since(input, roll))
}

/// Brings the record's times up to date.
pub fn note(input: Input, record: &mut Roll) {
    let now = Time(input.now);
    if input.snapshot.outage().is_some() {
        record.outage = Some(Outage { ended: None });
    } else if let Some(outage) = record
        .outage
        .as_mut()
        .filter(|_| input.snapshot.is_readable())
    {
        outage.ended.get_or_insert(now.clone());
    }
    let generation = input.generation();
    if last_restart(record).0 != generation {
        record.restarted = Some(Restart {
            generation,
            at: now,
        });
    }
}
