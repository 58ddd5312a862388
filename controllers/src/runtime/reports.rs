//! How the VMs of proofs and builds talk to the manager.

mod inbox;
mod listener;

pub(crate) use inbox::Inbox;
pub use listener::Listener;
pub(crate) use listener::agent_path;
