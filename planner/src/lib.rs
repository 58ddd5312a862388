//! Every decision that Refit makes, as pure functions of a spec, a snapshot and the time.

pub mod access;
mod admit;
pub mod checks;
pub mod choice;
pub mod cluster;
pub mod digest;
pub mod encryption;
pub mod findings;
pub mod image;
pub mod inventory;
mod listing;
pub mod machine;
pub mod node;
pub mod ownership;
mod path;
pub mod proof;
pub mod release;
pub mod report;
mod roll;
pub mod rules;
pub mod scan;
pub mod spares;
pub mod template;
pub mod upgrade;
mod wait;
pub mod write;
