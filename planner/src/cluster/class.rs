//! A ClusterClass, and what its patches make of its templates for one group.

mod definition;
mod expand;
mod functions;
mod go_template;
mod lever;
mod own_copy;

pub use definition::{Class, class_of};
pub(crate) use definition::{Member, Section};
pub use expand::expand;
pub(crate) use lever::{Lever, Variable, Way, derived_image, way_of};
pub(crate) use own_copy::OwnCopy;
pub use own_copy::{base_of, copy_name};
