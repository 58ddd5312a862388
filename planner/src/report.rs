//! What does the user see? Status, progress and remarks, from the states that the decisions used.

mod checklist;
mod conditions;
mod forecast;
pub mod former_users;
mod manager;
pub mod mirror;
pub mod news;
mod overview;
pub mod pace;
pub(crate) mod remarks;
mod status;
mod steps;

pub(crate) use checklist::checklist;
pub use conditions::unplannable;
pub(crate) use forecast::forecast;
pub use manager::add_managers_findings;
pub(crate) use status::{Outlook, status};
pub(crate) use steps::steps;
