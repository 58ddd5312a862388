//! Refit's controllers. Each observes, asks the planner, applies, and writes status.
//!
//! Watches carry only metadata and serve only to wake a reconcile, which then reads from the API
//! server. So no decision rests on a stale cache, and no malformed object can stop a watch.
//! The [node controller](reconcilers::node) is the exception, and says why.
//!
//! Imports point from [`reconcilers`] to [`observe`] to [`runtime`]. [`manager`] wires them.

pub mod backup;
#[cfg(test)]
mod imports;
pub mod manager;
pub mod observe;
pub mod reconcilers;
pub mod runtime;

pub use runtime::error::{Error, Result};
