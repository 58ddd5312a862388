//! Node configuration: what each node should have, and when it may be disrupted to get it.

pub mod certificates;
mod doubt;
pub mod drain;
pub mod eligibility;
pub mod forecast;
pub mod kubelet;
pub mod labels;
pub mod merge;
pub mod retired;
pub mod rollout;
pub mod seal;
pub mod secrets;
pub mod standing;
mod view;

#[cfg(test)]
mod tests;
