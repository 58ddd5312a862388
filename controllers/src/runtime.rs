//! What every controller runs on: the queue, the election, wake-ups, metrics and clients.

pub(crate) mod context;
pub mod drivers;
pub mod election;
pub(crate) mod error;
pub(crate) mod http;
pub(crate) mod links;
pub(crate) mod metrics;
pub mod monitor;
pub mod objects;
pub mod reports;
pub(crate) mod runner;
pub mod signing;
pub(crate) mod wakeups;
pub(crate) mod watch;
pub(crate) mod webhook;
pub mod workload;
