//! Refit's binary against real API servers and real Cluster API.

mod clusterctl;
mod console;
mod control;
mod demo;
mod fleet;
mod gitops;
mod guest;
mod handoff;
mod in_place;
mod kinds;
mod machines;
mod manifests;
mod node_config;
mod operations;
mod packaging;
mod preflight;
mod proof;
mod rig;
mod rotation;
mod scenarios;
mod shop;
mod site;
mod spares;
mod support;
mod topology;
