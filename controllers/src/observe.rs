//! Reads clusters and platforms into what the planner takes. Nothing here writes.

pub(crate) mod add_ons;
mod adoption;
mod class;
mod fitness;
mod fleet;
pub(crate) mod hooks;
pub(crate) mod inside;
pub(crate) mod inspect;
pub(crate) mod kinds;
mod lookup;
mod pages;
mod preflight;
mod snapshot;
mod sources;
pub(crate) mod spares;

pub use adoption::{clusters, has_refit, preview_unadopted, propose, stated_version};
pub use fleet::{read_fleet, read_holdings, read_namespace};
pub use lookup::{Preview, history, likely_providers, logbook, of_cluster, preview, stored_record};
pub use preflight::chart_in;
pub use snapshot::observe;
