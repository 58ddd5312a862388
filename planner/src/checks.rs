//! What speaks against a step? Every check's findings pass through one pipeline: they are judged,
//! acceptances are applied, and only then is the list shortened for display.

mod failures;
pub mod fitness;
pub(crate) mod flavors;
mod keys;
mod pipeline;
mod placement;
pub mod preflight;

pub use pipeline::Inspection;
pub(crate) use pipeline::{of_path, of_templates, shortened};
