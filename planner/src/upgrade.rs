//! Planning a cluster's upgrade. `refit plan`, the console and the controller all call [`plan`].
//!
//! Data flows one way: `cluster`, `path`, `checks`, `admit`, `roll`, `write`, `report`.

mod last_change;
mod plan;
pub mod request;
#[cfg(test)]
mod tests;

pub use plan::{Plan, plan};

pub use crate::{
    admit::{deletion::must_stay, handoff::is_involved as involves_handoff},
    roll::canary::gate_objects,
};
