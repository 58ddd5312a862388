//! Planning a cluster's upgrade. `refit plan`, the console and the controller all call [`plan`].
//!
//! Data flows one way: `cluster`, `path`, `checks`, `admit`, `roll`, `write`, `checklist`, `report`.

mod last_change;
mod plan;
pub mod recheck;
pub mod request;
#[cfg(test)]
mod tests;
pub mod turnover;

use std::collections::BTreeSet;

pub use plan::{Plan, plan};
use refit_crds::upgrade::ClusterUpgrade;

pub use crate::admit::{deletion::must_stay, handoff::is_involved as involves_handoff};
use crate::{
    checklist,
    cluster::{GateObject, Snapshot},
    roll::canary,
};

/// What has to be read from the workload cluster for the trials and tasks under way.
pub fn gate_objects(upgrade: &ClusterUpgrade, snapshot: &Snapshot) -> BTreeSet<GateObject> {
    let mut objects = canary::gate_objects(upgrade, snapshot);
    objects.extend(checklist::running_jobs(&snapshot.logbook));
    objects
}
