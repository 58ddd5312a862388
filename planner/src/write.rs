//! Which writes make a move on this kind of group? Each kind has a `Backend`.

mod action;
mod backend;
pub mod batch;
mod canary;
mod control_plane;
mod copy;
mod deployment;
pub(crate) mod disruptions;
pub(crate) mod fence;
pub mod files;
pub mod flux;
pub(crate) mod given_up;
pub(crate) mod handoff;
pub mod hooks;
mod hosted;
mod in_place;
pub(crate) mod job;
pub mod kubeadm;
mod marks;
mod moves;
mod patch;
mod pool;
mod record;
pub(crate) mod spares;
pub(crate) mod topology;
mod topology_undo;
mod variables;

pub use action::Action;
pub use copy::unused_copies;
pub use moves::lift_all;
pub(crate) use moves::{make, shields, start};
pub use patch::GroupPatch;
pub use record::manner;
