//! Disruption budgets, and the pods of those that may stop a drain.

use k8s_openapi::api::{core::v1::Pod, policy::v1::PodDisruptionBudget};
use kube::{Client, Resource, api::ListParams};
use refit_crds::{capi::Machine, names};
use refit_planner::checks::preflight::{
    Reading,
    budgets::{self, Placed, Suspect},
};

use crate::observe::pages::{Gap, Pages};
use crate::observe::sources::Sources;

pub async fn suspects(
    client: &Client,
    sources: &Sources<'_>,
    reading: &mut Reading<Suspect>,
) -> Result<(), Gap> {
    let mut pages = Pages::new(
        client,
        PodDisruptionBudget::url_path(&(), None),
        ListParams::default(),
    );
    let mut all = Vec::new();
    while let Some(page) = pages.next().await? {
        all.extend(page);
    }
    if !pages.served {
        return Err(Gap("the cluster does not serve policy/v1".into()));
    }
    let suspects = budgets::suspects(&all);
    if suspects.is_empty() {
        return Ok(());
    }
    let in_cluster = format!(
        "{}={}",
        names::capi::CLUSTER_NAME,
        sources.upgrade.spec.cluster_name
    );
    let drains = budgets::drains(
        &sources
            .objects
            .list_raw::<Machine>(&ListParams::default().labels(&in_cluster))
            .await?,
    );
    for mut suspect in suspects {
        let selected = ListParams::default().labels_from(&suspect.selector);
        let mut pages = Pages::new(
            client,
            Pod::url_path(&(), Some(&suspect.namespace)),
            selected,
        );
        let pods = suspect.pods.insert(Vec::new());
        while let Some(page) = pages.next::<Pod>().await? {
            pods.extend(page.iter().map(|pod| Placed::new(pod, &drains)));
        }
        reading.found.push(suspect);
    }
    Ok(())
}
