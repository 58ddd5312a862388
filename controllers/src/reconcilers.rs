//! One reconciler for each kind: it observes, asks the planner, applies, and writes status.

pub(crate) mod clones;
pub(crate) mod cluster;
pub mod hooks;
pub(crate) mod machine;
pub mod node;
pub(crate) mod notify;
pub mod proof;
pub(crate) mod provider;
pub(crate) mod release;
pub(crate) mod spare;
pub(crate) mod upgrade;
