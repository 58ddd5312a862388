//! Node configuration: the items that users write, and the per-node object that the agent follows.

mod boot;
mod config;
pub mod handoff;
mod host;
mod item;
mod keys;
mod kubernetes;
mod leftover;
mod policy;
mod proxy;
mod rules;
mod runtime;
mod secret;
mod software;
pub mod upgrade;
mod validate;

pub use boot::*;
pub use config::*;
pub use host::*;
pub use item::*;
pub use keys::*;
pub use kubernetes::*;
pub use leftover::*;
pub use policy::*;
pub use proxy::*;
pub use runtime::*;
pub use secret::*;
pub use software::*;
pub use validate::{Invalid, read_item, validate};

impl Presence {
    pub fn is_present(&self) -> bool {
        *self == Self::Present
    }

    pub fn is_absent(&self) -> bool {
        *self == Self::Absent
    }
}

fn yes() -> bool {
    true
}
