//! A pass's way into the workload cluster.

use kube::Client;
use refit_crds::upgrade::ClusterUpgrade;
use refit_planner::cluster::{Observed, Snapshot};

use super::{install, memory::Memory};
use crate::{
    Result,
    observe::{add_ons, inside},
    runtime::runner::Pass,
};

/// Reads the inside of the cluster, and installs the agent there. The client is given if the cluster answered.
pub async fn enter(
    pass: &Pass,
    memory: &Memory,
    upgrade: &ClusterUpgrade,
    snapshot: &mut Snapshot,
) -> Result<Option<Client>> {
    let client = inside::observe(pass, &memory.workloads, upgrade, snapshot).await?;
    if let (Some(client), Observed::Read(workload)) = (&client, &mut snapshot.workload) {
        workload.install_fault = install::agent(client, upgrade, snapshot.paused).await;
    }
    let cause = snapshot
        .workload
        .as_result()
        .err()
        .unwrap_or_default()
        .to_owned();
    add_ons::observe(
        &pass.objects,
        client.as_ref().ok_or(&*cause),
        upgrade,
        snapshot,
    )
    .await;
    Ok(client)
}
