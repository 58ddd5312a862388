//! Reads clusters and platforms into what the planner takes. Nothing here writes.

mod fitness;
pub(crate) mod hooks;
pub(crate) mod inside;
pub(crate) mod inspect;
pub(crate) mod kinds;
mod lookup;
mod preflight;
mod snapshot;
mod sources;
pub(crate) mod spares;

pub use lookup::{Preview, history, likely_providers, of_cluster, preview};
pub use snapshot::observe;
