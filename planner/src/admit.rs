//! May the next step start now? The answer is yes, or the one reason to wait.

pub(crate) mod approval;
pub(crate) mod conflict;
pub(crate) mod deletion;
pub(crate) mod handoff;
mod policy;
pub(crate) mod readiness;
mod start;
pub(crate) mod window;

pub(crate) use policy::{CanaryPolicy, Policy};
pub(crate) use start::{Admission, correction, next};
