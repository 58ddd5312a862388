//! Editing a NodeConfigItem: its form, which follows from the CRD's schema, and the checks before it is stored.

pub mod draft;
pub mod fields;
mod help;
pub mod merge;
pub mod shape;
pub mod widgets;
