//! Refit under Flux's own controllers, with the Kustomizations of examples/gitops.

mod checklist;
mod cluster_class;
mod plain;
mod repository;
mod steps_by_git;
#[allow(dead_code, reason = "the other scenarios use the rest")]
#[path = "../e2e/support.rs"]
mod support;
