//! The ClusterUpgrade controller.

mod apply;
mod backups;
mod consent;
mod flux;
mod install;
mod mirror;
mod record;
mod turnovers;
mod workload;

use std::{sync::Arc, time::Duration};

use kube::{Client, ResourceExt, runtime::events::EventType};
use refit_crds::{
    capi::{Cluster, KubeadmControlPlane, Machine, MachineDeployment},
    finding::Finding,
    infrastructure::RefitMachineTemplate,
    names,
    provider::InfrastructureProvider,
    spare::SpareVM,
    upgrade::{ClusterUpgrade, Phase, UpgradeStatus},
    wording::text,
};
use refit_planner::{
    attendance,
    cluster::{Observed, Snapshot},
    findings::Code,
    notices,
    report::{pace, unplannable},
    upgrade::{
        Plan, involves_handoff, must_stay, plan, recheck,
        turnover::{self, Left},
    },
    write::{batch, flux::ImageSource, lift_all},
};
use serde_json::json;

use self::mirror::mirror;
use crate::{
    Result,
    observe::{add_ons, inside, inspect, observe, of_cluster},
    reconcilers::{notify, release},
    runtime::{
        links::Links,
        objects::has_finalizer,
        runner::{Pass, RESYNC},
        wakeups::{Change, Key},
        workload::within,
    },
};

const AT_ONCE: Duration = Duration::from_millis(100);

/// What is kept between passes, by ClusterUpgrade.
#[derive(Default)]
pub struct Memory {
    inspections: inspect::Memory,
    workloads: Links,
    backups: backups::Backups,
    turnovers: turnovers::Turnovers,
}

impl Memory {
    /// Drops what is kept for a ClusterUpgrade that has been deleted.
    pub fn forget(&self, key: &Key) {
        self.workloads.forget(key);
        self.backups.forget(key);
        self.inspections.forget(key);
        self.turnovers.forget(key);
    }
}

pub async fn reconcile(
    pass: Pass,
    memory: Arc<Memory>,
    upgrade: ClusterUpgrade,
) -> Result<Duration> {
    follow_inputs(&pass, &upgrade);
    let objects = &pass.objects;
    let cluster = objects
        .api::<Cluster>()
        .get_metadata_opt(&upgrade.spec.cluster_name)
        .await?;
    let deleting = upgrade.metadata.deletion_timestamp.is_some();
    let cluster_leaves = cluster
        .as_ref()
        .is_some_and(|cluster| cluster.metadata.deletion_timestamp.is_some());
    let mut marks = cluster
        .iter()
        .map(ResourceExt::annotations)
        .chain([upgrade.annotations()]);
    let moving = marks.any(|marks| marks.contains_key(names::capi::DELETE_FOR_MOVE));
    let leaves = match deleting || cluster_leaves {
        true if has_finalizer(&upgrade.metadata) && !moving => {
            let_go(&pass, &memory, &upgrade, cluster_leaves).await?
        }
        leaves => leaves,
    };
    if leaves {
        objects
            .set_finalizer::<ClusterUpgrade>(&upgrade.metadata, false, json!({}))
            .await?;
        if !deleting {
            let name = &upgrade.spec.cluster_name;
            let gone = Code::ClusterNotFound.blocker(
                name,
                text!("Cluster {name} is being deleted", name),
                text!("Delete the ClusterUpgrade too."),
            );
            report(&pass, &upgrade, &unplannable(&upgrade, gone, pass.now)).await?;
        }
        return Ok(RESYNC);
    }

    let observed = match elder(&pass, &upgrade).await? {
        Some(duplicate) => Err(duplicate),
        None => observe(objects, &upgrade).await?,
    };
    let (readable, mut workload, mut recheck) = (observed.is_ok(), None, recheck::AT_WORK);
    let image_source = observed.as_ref().ok().and_then(ImageSource::of);
    let (paused, watches_nodes) = observed.as_ref().map_or((false, false), |it| {
        (it.paused, involves_handoff(&upgrade, it))
    });
    let key = (objects.namespace.clone(), upgrade.name_any());
    let (mut backup, mut record, mut leaves_report) = (None, None, false);
    let Plan {
        actions,
        mut status,
        ..
    } = match observed {
        Ok(mut snapshot) => {
            workload = enter(&pass, &memory, &upgrade, &mut snapshot).await?;
            snapshot.backup = memory.backups.last(&pass, &upgrade);
            let mut plan = checked_plan(&pass, &memory, &upgrade, &snapshot).await;
            recheck = recheck::after(&upgrade, &snapshot, &plan, pass.now);
            pass.space_by(recheck::least_gap(&snapshot));
            backup = backups::Job::among(&plan.actions, &upgrade, &snapshot);
            if consent::is_outdated(objects, &upgrade, &snapshot, &plan.actions).await? {
                return Ok(AT_ONCE);
            }
            let left = turnover::of(&upgrade, &snapshot, &plan);
            let left = memory.turnovers.limit(&key, left);
            leaves_report = left != Left::Nothing;
            if left == Left::StatusAndNotes {
                plan.actions.retain(|it| batch::on_cluster(it).is_none());
            } else if let Some(cluster) = &cluster {
                let kept = record::keep(&pass, &upgrade, cluster, &snapshot, &mut plan.actions);
                record = Some(kept.await?);
            }
            plan
        }
        Err(blocker) => Plan {
            status: unplannable(&upgrade, blocker, pass.now),
            ..Plan::default()
        },
    };
    if readable && !deleting && !paused {
        // Even a settled cluster carries guards, which have to be lifted before the object goes.
        objects
            .set_finalizer::<ClusterUpgrade>(&upgrade.metadata, true, json!({}))
            .await?;
    }
    let refusal = apply::all(&pass, &upgrade, workload.as_ref(), &actions).await?;
    if let Some(job) = backup.filter(|_| refusal.is_none()) {
        memory.backups.start(&pass, &upgrade, job);
    }
    if leaves_report && refusal.is_none() {
        return Ok(AT_ONCE);
    }
    match refusal {
        Some(refusal) if refusal.blocks() => {
            let planned = UpgradeStatus {
                conditions: upgrade.status.clone().unwrap_or_default().conditions,
                ..status
            };
            status = unplannable(
                &ClusterUpgrade {
                    status: Some(planned),
                    ..upgrade.clone()
                },
                refusal,
                pass.now,
            );
        }
        delay => status.findings.extend(delay),
    }
    status.record = record.or(status.record);
    let reported = report(&pass, &upgrade, &status).await?;
    if let Some(source) = image_source.filter(|_| !paused) {
        flux::publish(&pass, &upgrade, &source).await?;
    }
    if let Some(client) = &workload
        && let Err(error) = within(mirror(client, &upgrade, &reported, pass.now)).await
    {
        tracing::warn!(%error, "cannot mirror the status to the workload cluster");
    }
    if recheck >= recheck::IDLE && !watches_nodes {
        // A connection to each of a thousand idle clusters would be most of the manager's memory.
        memory.workloads.forget(&key);
    }
    Ok(recheck)
}

/// Reads the inside of the cluster, and installs the agent there. The client is given if the cluster answered.
async fn enter(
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
            report(
                pass,
                upgrade,
                &unplannable(upgrade, finding.clone(), pass.now),
            )
            .await?;
            Err(finding.into())
        }
    }
}

/// Writes the status if it has news, with Events for them. Gives the status that then stands.
async fn report(
    pass: &Pass,
    upgrade: &ClusterUpgrade,
    status: &UpgradeStatus,
) -> Result<UpgradeStatus> {
    let mut previous = upgrade.status.clone().unwrap_or_default();
    // The deliveries have a writer of their own.
    previous.deliveries.clear();
    let mut status = UpgradeStatus {
        notices: notices::follow(&previous, status, pass.now),
        deliveries: Default::default(),
        ..status.clone()
    };
    status.report_due = attendance::report_due(&previous, &status, pass.now);
    let status = &status;
    pass.context.metrics.upgrade(upgrade, status);
    if *status == previous || pace::may_wait(&previous, status, pass.now) {
        return Ok(previous);
    }
    pass.objects
        .apply_status::<ClusterUpgrade>(&upgrade.name_any(), status)
        .await?;
    if status.notices != previous.notices {
        notify::wake(pass, upgrade);
    }
    if upgrade.spec.channel.is_some()
        && (status.phase, &status.release) != (previous.phase, &previous.release)
    {
        release::wake(&pass.context);
    }
    let is_known = |finding: &Finding| {
        previous
            .findings
            .iter()
            .any(|old| old.blocks() && old.code == finding.code && old.subject == finding.subject)
    };
    for finding in status
        .findings
        .iter()
        .filter(|finding| finding.blocks() && !is_known(finding))
    {
        pass.event(upgrade, EventType::Warning, &finding.code, &finding.message)
            .await;
    }
    if let (Phase::UpToDate, Phase::Upgrading, Some(version)) =
        (status.phase, previous.phase, &status.current_version)
    {
        pass.event(
            upgrade,
            EventType::Normal,
            "UpgradeDone",
            &format!("the cluster runs {version}"),
        )
        .await;
    }
    Ok(status.clone())
}
