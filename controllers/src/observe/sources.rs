//! What an inspection reads from.

use std::sync::Arc;

use kube::Client;
use refit_crds::{upgrade::ClusterUpgrade, version::Version};
use refit_planner::cluster::Snapshot;
use refit_providers::Driver;

use crate::runtime::objects::Objects;

/// Where facts come from. What cannot be reached says why.
pub struct Sources<'a> {
    /// The cluster's namespace in the management cluster.
    pub objects: &'a Objects,
    pub upgrade: &'a ClusterUpgrade,
    pub snapshot: &'a Snapshot,
    /// The highest version on the path.
    pub goal: &'a Version,
    pub workload: Result<Client, String>,
    pub driver: Result<Arc<dyn Driver>, String>,
}
