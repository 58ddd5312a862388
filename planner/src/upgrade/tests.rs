//! The planner against a model of Cluster API. The end-to-end tests hold it to the real one.

mod canary;
mod channel;
mod choosing;
mod control;
mod control_plane;
mod handoff;
mod holding;
mod in_place;
mod overview;
mod property;
mod rollback;
mod spares;
mod traces;
mod walking;
mod withdrawal;
mod world;
