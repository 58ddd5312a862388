//! The manager's answer lets a node be disrupted. A pass reads the Nodes last, so it may see a
//! request that came after a pause, and not the pause.

use kube::ResourceExt;
use refit_crds::{node::handoff::GUARDED, upgrade::ClusterUpgrade};
use refit_planner::{cluster::Snapshot, write::Action};

use crate::{
    Result,
    observe::observe,
    runtime::{objects::Objects, wakeups::intent},
};

fn is_answer(action: &Action) -> bool {
    matches!(action, Action::MarkNode { key: GUARDED, value: Some(slot), .. } if !slot.is_empty())
}

/// What binds disruptions, apart from the ClusterUpgrade.
fn terms(snapshot: &Snapshot) -> Vec<bool> {
    let demands_approval = snapshot.provider.iter().map(|it| it.spec.require_approval);
    let pauses = snapshot.groups().map(|group| group.paused);
    pauses
        .chain([snapshot.paused])
        .chain(demands_approval)
        .collect()
}

/// Whether the actions answer a node on terms that have changed since they were read.
pub async fn is_outdated(
    objects: &Objects,
    upgrade: &ClusterUpgrade,
    snapshot: &Snapshot,
    actions: &[Action],
) -> Result<bool> {
    if !actions.iter().any(is_answer) {
        return Ok(false);
    }
    let stored = objects
        .api::<ClusterUpgrade>()
        .get_metadata(&upgrade.name_any())
        .await?;
    let fresh = observe(objects, upgrade).await?;
    Ok(intent(&stored) != intent(upgrade)
        || fresh.as_ref().ok().map(terms) != Some(terms(snapshot)))
}
