//! Reads what the planner's preflight checks need.

mod apis;
mod budgets;
mod configs;
mod gates;
mod helm;
mod management;
mod pages;

use std::time::Duration;

use jiff::Timestamp;
use kube::Client;
use refit_planner::checks::preflight::{Facts, Reading, apis::Span, room::Room};
use refit_providers::Capacity;
use tokio::time::timeout;

use self::pages::Gap;
use crate::observe::sources::Sources;

/// For the workload cluster's first answer.
const REACH_LIMIT: Duration = Duration::from_secs(5);
/// For each check. They run side by side.
const READ_LIMIT: Duration = Duration::from_secs(20);
/// What cannot be read is recorded in the facts, and is never an error.
pub async fn gather(sources: &Sources<'_>) -> Facts {
    let mut facts = Facts {
        read_at: Some(Timestamp::now()),
        ..Facts::default()
    };
    let Facts {
        kubeadm,
        node_configs,
        requests,
        objects,
        releases,
        budgets,
        room,
        missing_for_gates,
        address_pools,
        cluster_api,
        ..
    } = &mut facts;
    let span = Span {
        from: sources.snapshot.control_plane.version.minor(),
        to: sources.goal.minor(),
    };
    let of_workload = async {
        let client = reach(sources).await;
        let client = || {
            client
                .as_ref()
                .copied()
                .map_err(|cause| Gap(cause.0.clone()))
        };
        let of_apis = async {
            if span.may_remove_apis() {
                let outcomes = futures::join!(
                    within_limit(async { apis::requests(client()?, requests).await }),
                    within_limit(async { apis::objects(client()?, span, objects).await }),
                    within_limit(async { helm::releases(client()?, releases).await }),
                );
                close(requests, outcomes.0);
                close(objects, outcomes.1);
                close(releases, outcomes.2);
            }
        };
        let of_gates = async {
            if gates::are_any(sources) {
                let outcome = within_limit(async {
                    gates::missing(client()?, sources, missing_for_gates).await
                })
                .await;
                close(missing_for_gates, outcome);
            }
        };
        let outcomes = futures::join!(
            within_limit(async { configs::of_nodes(client()?, node_configs).await }),
            within_limit(async { budgets::suspects(client()?, sources, budgets).await }),
            of_apis,
            of_gates,
        );
        close(node_configs, outcomes.0);
        close(budgets, outcomes.1);
    };
    let outcomes = futures::join!(
        within_limit(configs::of_groups(sources, kubeadm)),
        within_limit(measure(sources, room)),
        within_limit(management::address_pools(sources, address_pools)),
        within_limit(management::cluster_api(sources, cluster_api)),
        of_workload,
    );
    close(kubeadm, outcomes.0);
    close(room, outcomes.1);
    close(address_pools, outcomes.2);
    close(cluster_api, outcomes.3);
    facts
}

async fn within_limit(read: impl Future<Output = Result<(), Gap>>) -> Result<(), Gap> {
    timeout(READ_LIMIT, read)
        .await
        .map_err(|_| Gap(format!("it took more than {} s", READ_LIMIT.as_secs())))?
}

/// What was found before a failure still counts.
fn close<T>(reading: &mut Reading<T>, outcome: Result<(), Gap>) {
    reading.asked = true;
    reading.gaps.extend(outcome.err().map(|gap| gap.0));
}

async fn reach<'a>(sources: &'a Sources<'_>) -> Result<&'a Client, Gap> {
    let client = sources
        .workload
        .as_ref()
        .map_err(|cause| Gap(cause.clone()))?;
    let silent = |_| {
        Gap(format!(
            "the cluster did not answer in {} s",
            REACH_LIMIT.as_secs()
        ))
    };
    timeout(REACH_LIMIT, client.apiserver_version())
        .await
        .map_err(silent)??;
    Ok(client)
}

async fn measure(sources: &Sources<'_>, reading: &mut Reading<Room>) -> Result<(), Gap> {
    let driver = sources
        .driver
        .as_ref()
        .map_err(|cause| Gap(cause.clone()))?;
    let Capacity {
        vms,
        cpus,
        memory_mib,
        disk_gib,
    } = driver.capacity().await?;
    reading.found.push(Room {
        vms,
        cpus,
        memory_mib,
        disk_gib,
    });
    Ok(())
}
