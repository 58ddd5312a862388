//! What the command line and the console read with a user's own rights, before they change a ClusterUpgrade.

use jiff::Timestamp;
use kube::{
    ResourceExt,
    api::{ListParams, ObjectMeta},
};
use refit_crds::{
    capi::Cluster,
    finding::Finding,
    history::History,
    infrastructure::RefitCluster,
    logbook::Logbook,
    names,
    parse::parse_own,
    provider::{InfrastructureProvider, ProviderRef},
    record::Record,
    upgrade::{ClusterUpgrade, UpgradeStatus},
};
use refit_planner::{
    adoption, checks::Inspection, cluster::Snapshot, report::add_managers_findings, upgrade::plan,
};
use serde::de::DeserializeOwned;

use super::{add_ons, inspect::inspect, snapshot::observe};
use crate::{
    Error, Result,
    runtime::{
        drivers,
        objects::{Objects, has_finalizer},
        workload,
    },
};

/// A cluster as a user's own rights show it. What they may not read counts as not checked.
pub struct Preview {
    pub snapshot: Snapshot,
    /// Absent where no step is left.
    pub inspection: Option<Inspection>,
    /// Whether its provider is only the one that `refit init` would print.
    pub is_proposed: bool,
}

impl Preview {
    /// The status that the manager would write, with only the steps that are left.
    pub fn status(&self, upgrade: &ClusterUpgrade) -> UpgradeStatus {
        let inspection = self.inspection.as_ref();
        let mut status = plan(upgrade, &self.snapshot, inspection, Timestamp::now()).into_preview();
        if self.is_proposed {
            adoption::look_ahead(
                upgrade,
                &self.snapshot,
                inspection,
                &mut status.findings,
                Timestamp::now(),
            );
        } else if self.snapshot.is_live() {
            add_managers_findings(upgrade, &mut status);
        }
        status
    }
}

pub async fn preview(
    objects: &Objects,
    upgrade: &ClusterUpgrade,
) -> Result<Result<Preview, Finding>> {
    Ok(match observe(objects, upgrade).await? {
        Ok(snapshot) => Ok(inspected(objects, upgrade, snapshot, false).await),
        Err(finding) => Err(finding),
    })
}

pub(super) async fn inspected(
    objects: &Objects,
    upgrade: &ClusterUpgrade,
    mut snapshot: Snapshot,
    is_proposed: bool,
) -> Preview {
    if !upgrade.add_ons().is_empty() {
        let client = workload::client(objects, &upgrade.spec.cluster_name).await;
        let client = client.map_err(|error| error.to_string());
        add_ons::observe(
            objects,
            client.as_ref().map_err(String::as_str),
            upgrade,
            &mut snapshot,
        )
        .await;
    }
    let without_map = is_proposed.then(|| adoption::without_map(&snapshot));
    let horizon = plan(
        upgrade,
        without_map.as_ref().unwrap_or(&snapshot),
        None,
        Timestamp::now(),
    )
    .horizon;
    let mut inspection = None;
    if let (Some(goal), Ok(provider)) = (horizon, &snapshot.provider) {
        let driver = drivers::connect(&objects.client, provider).await;
        let driver = driver.map_err(|error| error.to_string());
        inspection = Some(inspect(objects, upgrade, &snapshot, &goal, driver.clone()).await);
        if let Ok(driver) = driver {
            driver.close().await;
        }
    }
    Preview {
        snapshot,
        inspection,
        is_proposed,
    }
}

/// The provider that runs the cluster's VMs, or else those of its namespace.
pub async fn likely_providers(objects: &Objects, cluster: &Cluster) -> Result<Vec<ProviderRef>> {
    if let Some(reference) = cluster
        .spec
        .infrastructure_ref
        .as_ref()
        .filter(|reference| reference.is::<RefitCluster>())
        && let Some(infrastructure) = objects.get_own::<RefitCluster>(&reference.name).await?
    {
        return Ok(vec![infrastructure.spec.provider_ref]);
    }
    let listed = objects
        .list_raw::<InfrastructureProvider>(&ListParams::default())
        .await?;
    let names = listed
        .iter()
        .filter_map(|object| object["metadata"]["name"].as_str());
    Ok(names
        .map(|name| ProviderRef {
            name: name.into(),
            namespace: None,
        })
        .collect())
}

pub async fn history(objects: &Objects, cluster: &Cluster) -> Result<History> {
    annotated(
        objects,
        &cluster.metadata,
        names::HISTORY_ANNOTATION,
        |status| status.history,
    )
    .await
}

pub async fn logbook(objects: &Objects, cluster: &str) -> Result<Logbook> {
    let cluster = objects.api::<Cluster>().get_metadata(cluster).await?;
    annotated(
        objects,
        &cluster.metadata,
        names::LOGBOOK_ANNOTATION,
        |status| status.logbook,
    )
    .await
}

/// What a Cluster has in that annotation, or else its copy in the status.
async fn annotated<T: DeserializeOwned + Default>(
    objects: &Objects,
    cluster: &ObjectMeta,
    key: &str,
    copy: fn(UpgradeStatus) -> Option<T>,
) -> Result<T> {
    let name = cluster.name.clone().unwrap_or_default();
    match cluster.annotations.as_ref().and_then(|it| it.get(key)) {
        Some(text) => serde_json::from_str(text).map_err(|error| {
            Error::stalled(
                "Malformed",
                format!("the annotation {key} of {name} cannot be read: {error}"),
            )
        }),
        None => {
            let upgrade = of_cluster(objects, &name).await?.into_iter().next();
            Ok(upgrade
                .and_then(|upgrade| copy(upgrade.status?))
                .unwrap_or_default())
        }
    }
}

/// The Cluster's change record, or else its copy in the status.
pub fn stored_record(cluster: &ObjectMeta, upgrade: Option<&ClusterUpgrade>) -> Record {
    let text = cluster
        .annotations
        .as_ref()
        .and_then(|it| it.get(names::RECORD_ANNOTATION));
    let stored = text.and_then(|text| serde_json::from_str(text).ok());
    let copy = || upgrade?.status.as_ref()?.record.clone();
    stored.or_else(copy).unwrap_or_default()
}

/// The ClusterUpgrades of a cluster, the one in charge first: the oldest.
pub async fn of_cluster(objects: &Objects, cluster: &str) -> Result<Vec<ClusterUpgrade>> {
    let params = ListParams::default().fields(&format!("spec.clusterName={cluster}"));
    let listed = objects.list_raw::<ClusterUpgrade>(&params).await?;
    let mut upgrades: Vec<ClusterUpgrade> = listed
        .iter()
        .filter_map(|object| parse_own(object).ok())
        .collect();
    // Creation times are whole seconds. Within one, the upgrade that has begun work stays in charge.
    upgrades.sort_by_key(|upgrade| {
        (
            upgrade.creation_timestamp(),
            !has_finalizer(&upgrade.metadata),
            upgrade.name_any(),
        )
    });
    Ok(upgrades)
}
