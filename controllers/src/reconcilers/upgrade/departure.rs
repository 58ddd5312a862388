//! The end of Refit's charge of a cluster, when the ClusterUpgrade or the Cluster is deleted or moved.

use kube::{
    ResourceExt,
    api::{DynamicObject, PartialObjectMeta},
};
use refit_crds::{names, upgrade::ClusterUpgrade, wording::text};
use refit_planner::{
    findings::Code,
    upgrade::{involves_handoff, must_stay},
    write::lift_all,
};
use serde_json::json;

use super::{apply, entry::enter, memory::Memory, status::report_blocker};
use crate::{
    Result,
    observe::observe,
    runtime::{objects::has_finalizer, runner::Pass},
};

/// Lets go of the cluster if either object is being deleted. True if the pass has nothing more to do.
pub async fn has_left(
    pass: &Pass,
    memory: &Memory,
    upgrade: &ClusterUpgrade,
    cluster: Option<&PartialObjectMeta<DynamicObject>>,
) -> Result<bool> {
    let upgrade_leaves = upgrade.metadata.deletion_timestamp.is_some();
    let cluster_leaves = cluster.is_some_and(|it| it.metadata.deletion_timestamp.is_some());
    if !upgrade_leaves && !cluster_leaves {
        return Ok(false);
    }
    let mut marks = cluster
        .map(ResourceExt::annotations)
        .into_iter()
        .chain([upgrade.annotations()]);
    let is_moved = marks.any(|marks| marks.contains_key(names::capi::DELETE_FOR_MOVE));
    let has_holds_to_lift = has_finalizer(&upgrade.metadata) && !is_moved;
    if has_holds_to_lift && !let_go(pass, memory, upgrade, cluster_leaves).await? {
        return Ok(false);
    }
    pass.objects
        .set_finalizer::<ClusterUpgrade>(&upgrade.metadata, false, json!({}))
        .await?;
    if !upgrade_leaves {
        let name = &upgrade.spec.cluster_name;
        let gone = Code::ClusterNotFound.blocker(
            name,
            text!("Cluster {name} is being deleted", name),
            text!("Delete the ClusterUpgrade too."),
        );
        report_blocker(pass, upgrade, gone).await?;
    }
    Ok(true)
}

/// Lifts every hold, because the ClusterUpgrade or its cluster is going. False if old nodes still depend on one.
async fn let_go(
    pass: &Pass,
    memory: &Memory,
    upgrade: &ClusterUpgrade,
    cluster_leaves: bool,
) -> Result<bool> {
    let refusal = match observe(&pass.objects, upgrade).await? {
        Ok(mut snapshot) => {
            let has_business_inside = involves_handoff(upgrade, &snapshot)
                || snapshot.is_rolling()
                || !snapshot.logbook.open.is_empty();
            // A cluster that does not answer keeps the marks on its Nodes, and does not keep the ClusterUpgrade.
            let workload = match has_business_inside {
                true => enter(pass, memory, upgrade, &mut snapshot).await?,
                false => None,
            };
            if !cluster_leaves && must_stay(upgrade, &snapshot) {
                return Ok(false);
            }
            apply::all(pass, upgrade, workload.as_ref(), &lift_all(&snapshot)).await?
        }
        Err(finding) if finding.code == Code::Malformed.name() => Some(finding),
        Err(_) => None,
    };
    match refusal {
        None => Ok(true),
        Some(finding) => {
            report_blocker(pass, upgrade, finding.clone()).await?;
            Err(finding.into())
        }
    }
}
