//! A machine's side of taking over a spare. [`crate::reconcilers::spare`] has the other.

use kube::ResourceExt;
use refit_crds::{infrastructure::RefitMachine, names, spare::SpareVM};
use refit_planner::spares::best_for;
use serde_json::json;

use crate::{
    Error, Result,
    observe::spares::of_cluster,
    runtime::{runner::Pass, wakeups::Change},
};

/// Succeeds only if the machine is to have a VM of its own. The caller has found none.
pub async fn claim(
    pass: &Pass,
    machine: &RefitMachine,
    cluster: &str,
    zone: Option<&str>,
) -> Result<()> {
    let (objects, name) = (&pass.objects, machine.name_any());
    let waiting = |spare: &str| {
        Error::waiting(
            "WaitingForSpare",
            format!("it takes over the VM of SpareVM {spare}"),
        )
    };
    let spares = of_cluster(objects, cluster).await?;
    // A handover ends with the SpareVM gone. It marks the machine first, so this second look misses none.
    let latest = objects.api::<RefitMachine>().get_metadata(&name).await?;
    if let Some(taken) = latest.annotations().get(names::SPARE_ANNOTATION) {
        return Err(waiting(taken));
    }
    let claimed = spares
        .iter()
        .find(|spare| spare.spec.claimed_by.as_ref() == Some(&name));
    let Some(spare) = claimed.or_else(|| best_for(&spares, machine, zone)) else {
        return Ok(());
    };
    pass.follow::<SpareVM>(&objects.namespace, &spare.name_any(), Change::Any);
    if claimed.is_none() {
        let patch = json!({"metadata": {"resourceVersion": spare.resource_version()}, "spec": {"claimedBy": name}});
        objects.merge::<SpareVM>(&spare.name_any(), patch).await?;
    }
    Err(waiting(&spare.name_any()))
}
