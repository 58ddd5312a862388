//! When the node agent's side keeps an upgrade waiting. `refit_crds::node::handoff` has the contract.

use refit_crds::{
    node::handoff::{CONFIGURED, DISRUPTED},
    upgrade::{ClusterUpgrade, NODE_AGENT_READY},
    wording::text,
};

use crate::{
    cluster::{Input, Snapshot},
    wait::{Reason, Wait},
};

/// Whether the handoff is on, or may have left marks to undo.
pub fn is_involved(upgrade: &ClusterUpgrade, snapshot: &Snapshot) -> bool {
    let mut conditions = upgrade.status.iter().flat_map(|status| &status.conditions);
    upgrade.spec.node_agent.is_some()
        || conditions.any(|condition| condition.type_ == NODE_AGENT_READY)
        || snapshot
            .groups()
            .any(|group| group.has_gate() && group.running().is_none())
}

/// Why a new node could not be handed over now.
pub fn not_ready(input: Input) -> Option<Wait> {
    input.spec.node_agent.as_ref()?;
    let cluster = &input.spec.cluster_name;
    let has_seen_a_node = input
        .snapshot
        .nodes()
        .any(|(.., node)| node.mark(CONFIGURED).is_some());
    let install_fault = input
        .snapshot
        .workload
        .as_result()
        .map(|workload| &workload.install_fault);
    let (reason, message) = match install_fault {
        Err(cause) => (
            Reason::WorkloadUnreachable,
            format!("the Nodes of {cluster} cannot be read: {cause}"),
        ),
        Ok(_) if has_seen_a_node => return None,
        Ok(Some(cause)) => (
            Reason::InstallFailed,
            format!("the node agent cannot be installed: {cause}"),
        ),
        Ok(None) => (
            Reason::NoNodeController,
            format!("the node controller has not yet seen a Node of {cluster}"),
        ),
    };
    Some(Wait::new(reason, cluster, message))
}

/// A serving node that the node controller has taken out. The upgrade takes no other meanwhile.
pub fn disruption(input: Input) -> Option<Wait> {
    input.spec.node_agent.as_ref()?;
    let (_, machine, _) = input.snapshot.nodes().find(|(group, machine, node)| {
        node.mark(DISRUPTED).is_some() && machine.deleting.is_none() && group.relies_on(machine)
    })?;
    let node = machine.node_name.as_ref()?;
    let message = text!(
        "Node {node} is out of service for a change of its configuration",
        node
    );
    Some(Wait::new(Reason::NodeDisrupted, node, message))
}
