//! Kubernetes' version skew policy.

use refit_crds::{upgrade::Role, version::Minor};

use super::step::PlannedStep;

/// How many minors a kubelet may be behind the API server.
pub fn max_skew(kubelet: Minor) -> u64 {
    if kubelet.minor < 25 { 2 } else { 3 }
}

/// Whether a node of that role may still run that minor while the step is made.
pub fn allows(step: &PlannedStep, role: Role, minor: Minor) -> bool {
    let to = step.to.minor();
    match (step.group.role, role) {
        (Role::ControlPlane, Role::ControlPlane) if step.goes_back() => {
            minor == to || minor == to.next()
        }
        (Role::ControlPlane, Role::ControlPlane) => minor == to || minor == to.previous(),
        (Role::ControlPlane, Role::Worker) if step.goes_back() && minor > to => false,
        (Role::ControlPlane, Role::Worker) => to.minor <= minor.minor + max_skew(minor),
        (Role::Worker, Role::ControlPlane) => minor >= to,
        (Role::Worker, Role::Worker) => true,
    }
}
