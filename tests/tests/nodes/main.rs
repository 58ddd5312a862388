//! The real `refit-agent` in a Debian guest, checked with the guest's own tools.

mod boot;
mod build;
mod cluster;
mod control_plane;
mod host;
mod image_builder;
mod node;
mod pool;
mod probe;
mod restore;
mod rollback;
mod runtime;
mod servers;
mod shipping;
mod software;
