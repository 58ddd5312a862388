//! Reads what the planner's preflight checks need.

mod apis;
mod budgets;
mod configs;
mod gates;
mod helm;
mod management;

use std::time::Duration;

use jiff::Timestamp;
use kube::Client;
use refit_planner::checks::preflight::{Facts, Reading, apis::Span, room::Room};
use refit_providers::Capacity;
use tokio::time::timeout;

pub use self::helm::chart_in;
use crate::observe::{
    add_ons,
    pages::{Gap, within_limit},
    sources::Sources,
};

/// For the workload cluster's first answer.
const REACH_LIMIT: Duration = Duration::from_secs(5);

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
        add_ons: installed,
        ..
    } = &mut facts;
    let span = Span {
        from: sources.snapshot.control_plane.version.minor(),
        to: sources.goal.minor(),
    };
    let of_workload = async {
        let client = reach(sources).await;
        let reached = || {
            client
                .as_ref()
                .copied()
                .map_err(|cause| Gap(cause.0.clone()))
        };
        let of_apis = async {
            if span.may_remove_apis() {
                let outcomes = futures::join!(
                    within_limit(async { apis::requests(reached()?, requests).await }),
                    within_limit(async { apis::objects(reached()?, span, objects).await }),
                );
                close(requests, outcomes.0);
                close(objects, outcomes.1);
            }
        };
        let of_add_ons = async {
            if *sources.goal != sources.snapshot.control_plane.version {
                let (images, charts) = (&mut installed.images, &mut installed.charts);
                let workload = client.as_ref().copied().map_err(|cause| cause.0.as_str());
                let outcomes = futures::join!(
                    within_limit(async {
                        add_ons::sightings(reached()?, sources.snapshot, images).await
                    }),
                    within_limit(async {
                        helm::releases(reached()?, span, releases, charts).await
                    }),
                    add_ons::installers(
                        sources.objects,
                        workload,
                        &sources.upgrade.spec.cluster_name
                    ),
                );
                close(images, outcomes.0);
                close(charts, outcomes.1.clone());
                close(releases, outcomes.1);
                installed.releases = outcomes.2.found;
            }
        };
        let of_gates = async {
            if gates::are_any(sources) {
                let outcome = within_limit(async {
                    gates::missing(reached()?, sources, missing_for_gates).await
                })
                .await;
                close(missing_for_gates, outcome);
            }
        };
        let outcomes = futures::join!(
            within_limit(async { configs::of_nodes(reached()?, node_configs).await }),
            within_limit(async { budgets::suspects(reached()?, sources, budgets).await }),
            of_apis,
            of_gates,
            of_add_ons,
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
