//! How far one item has got on one node, by what the node controller and the agent have reported.

use kube::ResourceExt;
use refit_crds::node::{NodeConfig, NodeConfigItem, NodeNote, NodePhase};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Standing {
    Pending,
    Waiting,
    Applied,
    NotApplied,
}

/// With the cause, where there is one.
pub fn of(item: &NodeConfigItem, config: Option<&NodeConfig>) -> (Standing, String) {
    let current = item
        .status
        .as_ref()
        .filter(|status| status.observed_generation == item.metadata.generation);
    let (Some(status), Some(config)) = (current, config) else {
        return (Standing::Pending, String::new());
    };
    let note = |notes: &[NodeNote]| {
        notes
            .iter()
            .find(|it| it.node == config.name_any())
            .map(|it| it.message.clone())
    };
    let sent = config
        .spec
        .items
        .iter()
        .find(|sent| sent.name == item.name_any());
    let agent = config.status.clone().unwrap_or_default();
    match (note(&status.failed), note(&status.waiting), sent) {
        (Some(cause), ..) => (Standing::NotApplied, cause),
        (_, Some(cause), _) => (Standing::Waiting, cause),
        (.., None) => (Standing::Pending, String::new()),
        _ if status.applied == status.planned => (Standing::Applied, String::new()),
        // The item's status names only its first nodes. A node that is held back still has the item as it was.
        (.., Some(sent)) => match (agent.waiting, config.phase()) {
            (Some(waiting), _) => (Standing::Waiting, waiting.message),
            (_, phase)
                if phase == NodePhase::Applied || config.spec.unchanged.contains(&sent.digest) =>
            {
                (Standing::Applied, String::new())
            }
            (_, NodePhase::Failed) => (Standing::NotApplied, agent.message),
            _ => (Standing::Pending, agent.message),
        },
    }
}
