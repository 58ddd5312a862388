//! Whether templates and running nodes can carry a Kubernetes version.

mod facts;
mod next_node;
mod nodes;
mod rules;
mod templates;
#[cfg(test)]
mod tests;

pub use facts::{Facts, Node};
pub(crate) use next_node::next_node;
pub use nodes::cgroup_in_metric;
use refit_crds::finding::Finding;
pub use rules::needs_cgroup;
pub(crate) use templates::proof_wait;

use crate::{cluster::Snapshot, path::PlannedStep};

pub(super) fn check(snapshot: &Snapshot, facts: &Facts, steps: &[PlannedStep]) -> Vec<Finding> {
    let mut findings = templates::check(snapshot, facts, steps);
    findings.extend(nodes::check(facts, snapshot, steps));
    crate::findings::tidy(findings)
}
