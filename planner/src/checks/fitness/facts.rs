//! What the fitness checks are given.

use refit_crds::proof::{Host, Identity};

/// What was read of the running nodes and the platform. `None` was not asked for.
#[derive(Clone, Debug, Default)]
pub struct Facts {
    pub nodes: Option<Result<Vec<Node>, String>>,
    /// The platform's images now, which the provider's status may not show yet.
    pub images: Option<Result<Vec<Identity>, String>>,
}

#[derive(Clone, Debug, Default)]
pub struct Node {
    pub name: String,
    pub machine: Option<String>,
    pub host: Host,
    /// Why its kubelet did not tell the cgroup version.
    pub silence: Option<String>,
}
