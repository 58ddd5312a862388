//! One reconciler for each kind: it observes, asks the planner, applies, and writes status.

pub(crate) mod clones;
pub(crate) mod cluster;
pub(crate) mod errand;
pub mod hooks;
pub(crate) mod image;
pub(crate) mod machine;
pub mod node;
pub(crate) mod notify;
pub(crate) mod proof;
pub(crate) mod provider;
pub(crate) mod release;
pub(crate) mod spare;
pub(crate) mod upgrade;
