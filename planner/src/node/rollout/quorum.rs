//! Whether the rest of the control plane can carry the cluster while one of its nodes is out.

use refit_crds::node::Waiting;

use super::{exemption::waiting, member::Member, model::Cluster};

const DEGRADED: &str = "ControlPlaneDegraded";
/// A Node stays Ready when these fail. An API server is ready only while it reaches etcd, even an external one.
const NEEDED: [&str; 2] = ["etcd", "kube-apiserver"];

pub(super) fn fault(cluster: &Cluster, member: &Member) -> Option<Waiting> {
    if !member.node.is_control_plane() {
        return None;
    }
    let nodes = cluster.nodes.iter();
    for (name, node) in nodes.filter(|(name, it)| *name != member.name && it.is_control_plane()) {
        if !node.ready {
            return waiting(DEGRADED, format!("control plane node {name} is not Ready"));
        }
        if let Some(pod) = NEEDED.iter().find(|pod| is_down(cluster, pod, name)) {
            return waiting(DEGRADED, format!("{pod} is not ready on {name}"));
        }
    }
    // Cluster API asks etcd itself, so it also knows of alarms, and of members without a Node. It finds fault while
    // one joins, which must not hold that node up.
    let is_unhealthy = member.binding.policy().is_some_and(|it| it.etcd_unhealthy);
    if is_unhealthy && !member.node.is_new() {
        return waiting(DEGRADED, "Cluster API reports that etcd is not healthy");
    }
    None
}

/// A component that runs as a pod on no node is not missed on this one.
fn is_down(cluster: &Cluster, component: &str, node: &str) -> bool {
    let mut pods = cluster
        .components
        .values()
        .filter(|pod| pod.name == component);
    pods.clone().next().is_some() && !pods.any(|pod| pod.node == node && pod.ready)
}
