//! The ClusterUpgrade controller.

mod apply;
mod backups;
mod consent;
mod departure;
mod entry;
mod flux;
mod install;
mod memory;
mod mirror;
mod record;
mod status;
mod turnovers;
mod workload;

use std::{sync::Arc, time::Duration};

use kube::{
    ResourceExt,
    api::{DynamicObject, PartialObjectMeta},
};
use refit_crds::{
    capi::{Cluster, KubeadmControlPlane, Machine, MachineDeployment},
    finding::Finding,
    infrastructure::RefitMachineTemplate,
    provider::InfrastructureProvider,
    spare::SpareVM,
    upgrade::ClusterUpgrade,
    wording::text,
};
use refit_planner::{
    cluster::Snapshot,
    findings::Code,
    upgrade::{
        Plan, involves_handoff, plan, recheck,
        turnover::{self, Left},
    },
    write::{batch, flux::ImageSource},
};
use serde_json::json;

pub use self::memory::Memory;
use self::{entry::enter, mirror::mirror};
use crate::{
    Result,
    observe::{inspect, observe, of_cluster},
    runtime::{
        runner::{Pass, RESYNC},
        wakeups::Change,
        workload::within,
    },
};

const AT_ONCE: Duration = Duration::from_millis(100);

pub async fn reconcile(
    pass: Pass,
    memory: Arc<Memory>,
    upgrade: ClusterUpgrade,
) -> Result<Duration> {
    follow_inputs(&pass, &upgrade);
    let clusters = pass.objects.api::<Cluster>();
    let cluster = clusters
        .get_metadata_opt(&upgrade.spec.cluster_name)
        .await?;
    if departure::has_left(&pass, &memory, &upgrade, cluster.as_ref()).await? {
        return Ok(RESYNC);
    }
    let observed = match elder(&pass, &upgrade).await? {
        Some(duplicate) => Err(duplicate),
        None => observe(&pass.objects, &upgrade).await?,
    };
    match observed {
        Ok(snapshot) => advance(&pass, &memory, &upgrade, cluster.as_ref(), snapshot).await,
        Err(blocker) => {
            status::report_blocker(&pass, &upgrade, blocker).await?;
            Ok(recheck::AT_WORK)
        }
    }
}

/// Plans for a cluster that could be read, makes the plan's writes, and reports.
async fn advance(
    pass: &Pass,
    memory: &Memory,
    upgrade: &ClusterUpgrade,
    cluster: Option<&PartialObjectMeta<DynamicObject>>,
    mut snapshot: Snapshot,
) -> Result<Duration> {
    let key = (pass.objects.namespace.clone(), upgrade.name_any());
    let watches_nodes = involves_handoff(upgrade, &snapshot);
    let workload = enter(pass, memory, upgrade, &mut snapshot).await?;
    snapshot.backup = memory.backups.last(pass, upgrade);
    pass.space_by(recheck::least_gap(&snapshot));

    let mut plan = checked_plan(pass, memory, upgrade, &snapshot).await;
    if consent::is_outdated(&pass.objects, upgrade, &snapshot, &plan.actions).await? {
        return Ok(AT_ONCE);
    }
    let recheck = recheck::after(upgrade, &snapshot, &plan, pass.now);
    let wish = turnover::of(upgrade, &snapshot, &plan);
    let left = memory.turnovers.limit(&key, wish);
    if left == Left::StatusAndNotes {
        plan.actions.retain(|it| batch::on_cluster(it).is_none());
    } else if let Some(cluster) = cluster {
        let record = record::keep(pass, upgrade, cluster, &snapshot, &mut plan.actions).await?;
        plan.status.record = Some(record);
    }

    if upgrade.metadata.deletion_timestamp.is_none() && !snapshot.paused {
        // Even a settled cluster carries guards, which have to be lifted before the object goes.
        pass.objects
            .set_finalizer::<ClusterUpgrade>(&upgrade.metadata, true, json!({}))
            .await?;
    }
    let refusal = apply::all(pass, upgrade, workload.as_ref(), &plan.actions).await?;
    memory.turnovers.note(&key, left);
    if refusal.is_none() {
        if let Some(job) = backups::Job::among(&plan.actions, upgrade, &snapshot) {
            memory.backups.start(pass, upgrade, job);
        }
        if left != Left::Nothing {
            return Ok(AT_ONCE);
        }
    }

    let status = status::with_refusal(upgrade, plan.status, refusal, pass.now);
    let reported = status::report(pass, upgrade, &status).await?;
    if let Some(source) = ImageSource::of(&snapshot).filter(|_| !snapshot.paused) {
        flux::publish(pass, upgrade, &source).await?;
    }
    if let Some(client) = &workload
        && let Err(error) = within(mirror(client, upgrade, &reported, pass.now)).await
    {
        tracing::warn!(%error, "cannot mirror the status to the workload cluster");
    }
    if recheck >= recheck::IDLE && !watches_nodes {
        // A connection to each of a thousand idle clusters would be most of the manager's memory.
        memory.workloads.forget(&key);
    }
    Ok(recheck)
}

/// The plan, made again on a new inspection unless it only sees running steps through.
async fn checked_plan(
    pass: &Pass,
    memory: &Memory,
    upgrade: &ClusterUpgrade,
    snapshot: &Snapshot,
) -> Plan {
    let (inspections, key) = (
        &memory.inspections,
        (pass.objects.namespace.clone(), upgrade.name_any()),
    );
    let last = inspections.last(&key);
    let first = plan(upgrade, snapshot, last.as_deref(), pass.now);
    match &first.horizon {
        Some(goal) if first.step_due || !snapshot.is_rolling() => {
            let fresh =
                inspect::fresh(pass, inspections, upgrade, snapshot, goal, first.step_due).await;
            return plan(upgrade, snapshot, Some(&fresh), pass.now);
        }
        Some(_) => {}
        None => inspections.forget(&key),
    }
    first
}

fn follow_inputs(pass: &Pass, upgrade: &ClusterUpgrade) {
    let (namespace, cluster, provider) = (
        &pass.objects.namespace,
        &upgrade.spec.cluster_name,
        &upgrade.spec.provider_ref,
    );
    pass.follow::<Cluster>(namespace, cluster, Change::Intent);
    pass.follow::<KubeadmControlPlane>(namespace, cluster, Change::InCluster);
    pass.follow::<MachineDeployment>(namespace, cluster, Change::InCluster);
    pass.follow::<Machine>(namespace, cluster, Change::InCluster);
    pass.follow::<SpareVM>(namespace, cluster, Change::InCluster);
    pass.follow::<RefitMachineTemplate>(namespace, cluster, Change::InCluster);
    pass.follow::<RefitMachineTemplate>(namespace, "", Change::InNamespace);
    pass.follow::<InfrastructureProvider>(
        provider.namespace_or(namespace),
        &provider.name,
        Change::Map,
    );
    pass.follow::<k8s_openapi::api::core::v1::Namespace>("", namespace, Change::Intent);
}

async fn elder(pass: &Pass, upgrade: &ClusterUpgrade) -> Result<Option<Finding>> {
    let cluster = &upgrade.spec.cluster_name;
    let first = of_cluster(&pass.objects, cluster)
        .await?
        .first()
        .map(ResourceExt::name_any);
    Ok(first
        .filter(|first| *first != upgrade.name_any())
        .map(|first| {
            pass.follow::<ClusterUpgrade>(&pass.objects.namespace, &first, Change::Intent);
            let message = text!(
                "ClusterUpgrade {first} is already in charge of cluster {cluster}",
                first,
                cluster
            );
            Code::DuplicateUpgrade.blocker(
                cluster,
                message,
                text!("Keep one ClusterUpgrade per cluster."),
            )
        }))
}
