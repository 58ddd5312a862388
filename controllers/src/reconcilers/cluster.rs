//! The RefitCluster controller. Refit creates nothing per cluster, so this only checks and reports.

use std::time::Duration;

use kube::ResourceExt;
use refit_crds::{
    Settings,
    capi::{self, Cluster},
    condition::{self, Health, State},
    infrastructure::RefitCluster,
    names,
};
use refit_planner::placement::{self, Wish};

use crate::{
    Error, Result,
    runtime::{
        runner::{Pass, RESYNC},
        wakeups::Change,
    },
};

pub async fn reconcile(pass: Pass, (): (), infrastructure: RefitCluster) -> Result<Duration> {
    if infrastructure
        .annotations()
        .contains_key(names::capi::MANAGED_BY)
    {
        return Ok(RESYNC);
    }
    let cluster = match capi::owner(&infrastructure.metadata, "Cluster") {
        Some(name) => pass.read::<Cluster>(name, Change::Spec).await?,
        None => None,
    };
    let paused = capi::has_pause_annotation(&infrastructure)
        || cluster.as_ref().is_some_and(Cluster::is_paused);
    let previous = infrastructure.status.clone().unwrap_or_default();
    let (mut status, mut outcome) = (previous.clone(), Ok(()));
    if !paused {
        outcome = check(&pass, &infrastructure, cluster.as_ref()).await;
        let ready = Health::new(State::Ready, "Ready", "Machines can be created");
        let health = outcome.as_ref().map_or_else(Error::health, |()| ready);
        status.observed_generation = infrastructure.metadata.generation;
        status.conditions =
            health.conditions(&previous.conditions, status.observed_generation, pass.now);
        status.initialization.provisioned |= outcome.is_ok();
        status.failure_domains = infrastructure.spec.failure_domains.clone();
    }
    condition::set_paused(
        &mut status.conditions,
        &previous.conditions,
        paused,
        pass.now,
    );
    if status != previous {
        pass.objects
            .apply_status::<RefitCluster>(&infrastructure.name_any(), status)
            .await?;
    }
    // A Cluster that takes the object wakes it, and a paused one may not do so for days.
    if cluster.is_none() {
        Ok(RESYNC)
    } else {
        outcome.map(|()| RESYNC)
    }
}

async fn check(
    pass: &Pass,
    infrastructure: &RefitCluster,
    cluster: Option<&Cluster>,
) -> Result<()> {
    let cluster = cluster
        .ok_or_else(|| Error::waiting("WaitingForCluster", "no Cluster owns this object yet"))?;
    let reference = &infrastructure.spec.provider_ref;
    let provider = pass
        .provider(
            reference.namespace_or(&pass.objects.namespace),
            &reference.name,
        )
        .await?;
    pass.check_access(&provider).await?;
    for domain in &infrastructure.spec.failure_domains {
        let wish = Wish {
            namespace: &pass.objects.namespace,
            options: &Settings::new(),
            networks: &[],
            domain: Some(domain),
        };
        placement::check(&provider, wish)?;
    }
    let in_cluster = cluster
        .spec
        .control_plane_endpoint
        .as_ref()
        .and_then(|endpoint| endpoint.complete());
    if infrastructure.spec.control_plane_endpoint.is_none() && in_cluster.is_none() {
        return Err(Error::stalled(
            "EndpointMissing",
            "set spec.controlPlaneEndpoint, here or on the Cluster",
        ));
    }
    Ok(())
}
