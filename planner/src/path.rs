//! Which steps lead to the target? The answer follows from the map, version skew, the channel, pins
//! and the rules for going back.

pub(crate) mod add_ons;
pub(crate) mod barred;
pub(crate) mod base;
pub(crate) mod channel;
pub(crate) mod class;
pub(crate) mod history;
mod obstacles;
pub(crate) mod pick;
pub(crate) mod rollback;
pub(crate) mod skew;
mod step;
mod suffix;
pub(crate) mod update;
mod walk;
mod walker;

pub use step::{NewTemplate, PlannedStep};
pub(crate) use step::{Path, plan_step};
pub(crate) use walk::walk;
