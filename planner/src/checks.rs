//! What speaks against a step? Every check's findings pass through one pipeline: they are judged,
//! acceptances are applied, and only then is the list shortened for display.

pub(crate) mod backups;
mod failures;
pub mod fitness;
pub(crate) mod flavors;
mod keys;
mod pipeline;
mod placement;
pub mod preflight;

pub use pipeline::Inspection;
pub(crate) use pipeline::{is_accepted, of_path, of_templates, shortened};
