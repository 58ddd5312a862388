//! Every decision that Refit makes, as pure functions of a spec, a snapshot and the time.

pub mod access;
pub mod choice;
pub mod digest;
pub mod findings;
pub mod fitness;
pub mod image;
pub mod inventory;
mod listing;
pub mod machine;
pub mod node;
pub mod ownership;
pub mod preflight;
pub mod proof;
pub mod release;
pub mod rules;
pub mod scan;
pub mod spares;
pub mod template;
pub mod upgrade;
