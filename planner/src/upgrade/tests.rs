//! The planner against a model of Cluster API. The end-to-end tests hold it to the real one.

mod canary;
mod channel;
mod choosing;
mod control;
mod control_plane;
mod deletion;
mod disruptions;
mod fleet;
mod forecast;
mod git;
mod giving_up;
mod handoff;
mod holding;
mod in_place;
mod kinds;
mod other_actors;
mod overview;
mod patch_day;
mod property;
mod rollback;
mod simulator;
mod spares;
mod traces;
mod version_only;
mod walking;
mod world;
