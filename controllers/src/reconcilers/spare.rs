//! The SpareVM controller: clones the VM, and then either hands it to the machine that claimed it or deletes it.
//!
//! A machine takes over a spare's name and marker, so nothing about the VM changes hands. Only this controller does the
//! handing over, and never during a call of its own: no two calls for one VM overlap.

use std::{sync::Arc, time::Duration};

use kube::{ResourceExt, api::DeleteParams};
use refit_crds::{
    capi::Cluster,
    condition::{Health, State},
    infrastructure::{RefitCluster, RefitMachine},
    names,
    spare::{SpareStatus, SpareVM},
};
use refit_planner::{checks::preflight::room::Room, spares};
use refit_providers::{Capacity, Deletion, Interface, Owner, VmRequest};
use serde_json::json;

use crate::{
    Error, Result,
    reconcilers::{
        clones::{self, Clones},
        machine,
        provider::retain,
    },
    runtime::{
        objects::has_finalizer,
        runner::{Pass, RESYNC},
        wakeups::Change,
    },
};

const RECHECK_DELETION: Duration = Duration::from_secs(2);

pub async fn reconcile(pass: Pass, clones: Arc<Clones>, spare: SpareVM) -> Result<Duration> {
    let cluster = pass
        .read::<Cluster>(&spare.spec.cluster_name, Change::Intent)
        .await?;
    if spare
        .annotations()
        .contains_key(names::capi::DELETE_FOR_MOVE)
        || cluster.as_ref().is_some_and(Cluster::is_paused)
    {
        return Ok(RESYNC);
    }
    let owner = Owner::new(
        &pass.objects.namespace,
        &spare.spec.cluster_name,
        &spare.name_any(),
    );
    if !spare.is_free() {
        return finish(&pass, &spare, &owner).await;
    }
    if spare.is_ready() {
        return Ok(RESYNC);
    }
    let outcome = prepare(&pass, &clones, &spare, cluster.as_ref(), &owner).await;
    let health = match &outcome {
        Ok(()) => Health::new(
            State::Ready,
            "Cloned",
            format!("VM {} waits, powered off", owner.name),
        ),
        Err(error) if error.is_conflict() => return outcome.map(|()| RESYNC),
        Err(error) => error.health(),
    };
    let (previous, generation) = (
        spare.status.clone().unwrap_or_default(),
        spare.metadata.generation,
    );
    let conditions = health.conditions(&previous.conditions, generation, pass.now);
    let status = SpareStatus {
        observed_generation: generation,
        conditions,
    };
    if status != previous {
        pass.objects
            .apply_status::<SpareVM>(&spare.name_any(), status)
            .await?;
    }
    outcome.map(|()| RESYNC)
}

fn recorded_provider(spare: &SpareVM) -> Option<&String> {
    spare
        .annotations()
        .get(names::PROVIDER_ANNOTATION)
        .filter(|_| has_finalizer(&spare.metadata))
}

async fn prepare(
    pass: &Pass,
    clones: &Clones,
    spare: &SpareVM,
    cluster: Option<&Cluster>,
    owner: &Owner,
) -> Result<()> {
    let no_cluster = || {
        Error::waiting(
            "WaitingForCluster",
            "there is no Cluster with a RefitCluster",
        )
    };
    let reference = cluster
        .and_then(|cluster| cluster.spec.infrastructure_ref.as_ref())
        .ok_or_else(no_cluster)?;
    let site = pass
        .read::<RefitCluster>(&reference.name, Change::Intent)
        .await?
        .ok_or_else(no_cluster)?;
    let wanted = &site.spec.provider_ref;
    let recorded = recorded_provider(spare).and_then(|text| text.split_once('/'));
    let (namespace, name) =
        recorded.unwrap_or((wanted.namespace_or(&owner.namespace), &wanted.name));
    let provider = pass.provider(namespace, name).await?;
    pass.check_access(&provider).await?;
    let (wanted, zone) = (&spare.spec.machine, spare.spec.zone.as_ref());
    let outline = machine::outline(wanted, zone, &site, &provider, owner)?;
    let driver = pass.driver(&provider).await?;
    let exists = driver.find(owner).await?.is_some();
    let place = clones::take(pass, clones, &provider, owner, exists)?;
    if !exists {
        let Capacity {
            vms,
            cpus,
            memory_mib,
            disk_gib,
        } = driver.capacity().await?;
        if !spares::room::fits(
            &Room {
                vms,
                cpus,
                memory_mib,
                disk_gib,
            },
            &spare.spec,
            place.others,
        ) {
            return Err(Error::waiting(
                "NoRoom",
                "the platform has no room for it beside a machine of the roll",
            ));
        }
    }
    retain::admit(pass, namespace, name).await?;
    let record = json!({names::PROVIDER_ANNOTATION: format!("{namespace}/{name}")});
    pass.objects
        .set_finalizer::<SpareVM>(&spare.metadata, true, record)
        .await?;
    retain::take(pass, namespace, name).await?;
    let networks = spare.spec.machine.networks.iter();
    let request = VmRequest {
        interfaces: networks
            .map(|it| Interface {
                network: it.name.clone(),
                ..Interface::default()
            })
            .collect(),
        ..outline
    };
    Ok(driver.prepare(&request).await?)
}

async fn finish(pass: &Pass, spare: &SpareVM, owner: &Owner) -> Result<Duration> {
    let provider = recorded_provider(spare).and_then(|text| text.split_once('/'));
    if let Some((namespace, name)) = provider
        && !hand_over(pass, spare).await?
        && pass
            .driver(&pass.provider(namespace, name).await?)
            .await?
            .delete(owner)
            .await?
            == Deletion::InProgress
    {
        return Ok(RECHECK_DELETION);
    }
    pass.objects
        .set_finalizer::<SpareVM>(&spare.metadata, false, json!({}))
        .await?;
    pass.objects
        .api::<SpareVM>()
        .delete_opt(&spare.name_any(), &DeleteParams::default())
        .await?;
    if let Some((namespace, name)) = provider {
        retain::wake(pass, namespace, name);
    }
    Ok(RESYNC)
}

/// Whether the VM is the claimant's now, to run and to delete.
async fn hand_over(pass: &Pass, spare: &SpareVM) -> Result<bool> {
    let Some(claimant) = &spare.spec.claimed_by else {
        return Ok(false);
    };
    let Some(machine) = pass
        .objects
        .api::<RefitMachine>()
        .get_metadata_opt(claimant)
        .await?
    else {
        return Ok(false);
    };
    if let Some(taken) = machine.annotations().get(names::SPARE_ANNOTATION) {
        return Ok(*taken == spare.name_any());
    }
    let can_take = machine.metadata.deletion_timestamp.is_none()
        && has_finalizer(&machine.metadata)
        && machine.annotations().get(names::PROVIDER_ANNOTATION) == recorded_provider(spare);
    if can_take {
        let annotations = json!({names::SPARE_ANNOTATION: spare.name_any()});
        let metadata =
            json!({"resourceVersion": machine.resource_version(), "annotations": annotations});
        pass.objects
            .merge::<RefitMachine>(claimant, json!({"metadata": metadata}))
            .await?;
    }
    Ok(can_take)
}
