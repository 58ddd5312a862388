//! Refit under Flux's own source and kustomize controllers, with the Kustomizations of examples/gitops.

mod cluster_class;
mod plain;
mod repository;
mod steps_by_git;
#[allow(dead_code, reason = "the other scenarios use the rest")]
#[path = "../e2e/support.rs"]
mod support;
