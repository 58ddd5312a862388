//! The objects that earlier formats stored.

use std::{collections::BTreeMap, path::Path};

use anyhow::{Context, Result};
use kube::ResourceExt;
use refit_crds::{
    history::History,
    infrastructure::{RefitCluster, RefitClusterTemplate, RefitMachine, RefitMachineTemplate},
    names,
    node::{NodeConfig, NodeConfigItem, upgrade},
    parse::parse,
    proof::TemplateProof,
    provider::InfrastructureProvider,
    release::{Offer, PlatformRelease},
    roll::Roll,
    spare::SpareVM,
    upgrade::ClusterUpgrade,
};
use refit_planner::cluster::topology::Record;
use refit_providers::{Bootstrap, Owner, VmRequest, VmState, retry::poll};
use refit_tests::{
    rig::{LIMIT, Management, Objects, Rig, Shape, items, key, text},
    stored::{self, MOMENTS, first_loss},
};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Value, json};

use crate::support::{arrives_at, set_spec};

fn reopen<T: DeserializeOwned + Serialize>(stored: &Value) -> Result<Value> {
    Ok(json!(parse::<T>(stored)?))
}

/// The object as Refit's types see it, if it is of one of Refit's kinds.
fn open_object(object: &Value) -> Option<Result<Value>> {
    Some(match text(object, "/kind") {
        "ClusterUpgrade" => reopen::<ClusterUpgrade>(object),
        "InfrastructureProvider" => reopen::<InfrastructureProvider>(object),
        "NodeConfig" => reopen::<NodeConfig>(object),
        "NodeConfigItem" => reopen::<NodeConfigItem>(object),
        "PlatformRelease" => reopen::<PlatformRelease>(object),
        "RefitCluster" => reopen::<RefitCluster>(object),
        "RefitClusterTemplate" => reopen::<RefitClusterTemplate>(object),
        "RefitMachine" => reopen::<RefitMachine>(object),
        "RefitMachineTemplate" => reopen::<RefitMachineTemplate>(object),
        "SpareVM" => reopen::<SpareVM>(object),
        "TemplateProof" => reopen::<TemplateProof>(object),
        _ => return None,
    })
}

type Reopen = fn(&Value) -> Result<Value>;

const RECORDS: [(&str, Reopen); 6] = [
    (names::ROLL_ANNOTATION, reopen::<Roll>),
    (names::ROLLS_ANNOTATION, reopen::<BTreeMap<String, Record>>),
    (names::HISTORY_ANNOTATION, reopen::<History>),
    (names::RELEASE_ANNOTATION, reopen::<Offer>),
    (upgrade::STATE, reopen::<upgrade::State>),
    (upgrade::FORMAT_1_ORDER, reopen::<upgrade::Order>),
];

fn all_objects(format: &Path) -> Result<Vec<Value>> {
    let samples = MOMENTS
        .iter()
        .flat_map(|moment| ["management", "workload"].map(|side| format!("{moment}.{side}")));
    Ok(samples
        .map(|sample| stored::read(format, &sample))
        .collect::<Result<Vec<_>>>()?
        .concat())
}

/// Creates the object with its status, as a restore does. `uids` takes its owners' old UIDs to their new ones.
async fn restore(
    objects: &Objects,
    stored: &Value,
    uids: &mut BTreeMap<String, Value>,
) -> Result<Value> {
    let mut object = stored.clone();
    let metadata = object["metadata"]
        .as_object_mut()
        .context("it has metadata")?;
    metadata.retain(|field, _| {
        ["name", "namespace", "labels", "annotations", "finalizers"].contains(&field.as_str())
    });
    let owners = items(stored, "/metadata/ownerReferences")
        .iter()
        .filter_map(|owner| {
            let mut owner = owner.clone();
            owner["uid"] = uids.get(text(&owner, "/uid"))?.clone();
            Some(owner)
        });
    object["metadata"]["ownerReferences"] = owners.collect();
    let status = object
        .as_object_mut()
        .and_then(|fields| fields.remove("status"));
    let created = objects.apply(&object).await?;
    uids.insert(
        text(stored, "/metadata/uid").into(),
        created["metadata"]["uid"].clone(),
    );
    match status {
        Some(status) => {
            objects
                .patch_status(text(stored, "/kind"), &key(stored), status)
                .await
        }
        None => Ok(created),
    }
}

#[tokio::test]
async fn every_kind_and_record_opens_whole() -> Result<()> {
    let management = Management::start().await?;
    for format in stored::formats()? {
        let objects = all_objects(&format)?;
        for object in &objects {
            let Some(opened) = open_object(object) else {
                continue;
            };
            let (kind, name) = (text(object, "/kind"), key(object));
            assert_eq!(first_loss(object, &opened?), None, "{kind} {name}");

            // The schema neither refuses nor prunes any of it.
            let mut plain = object.clone();
            plain["metadata"]["finalizers"] = json!([]);
            let served = restore(&management, &plain, &mut BTreeMap::new()).await?;
            for part in ["spec", "status"] {
                assert_eq!(
                    first_loss(&object[part], &served[part]),
                    None,
                    "the {part} of {kind} {name}"
                );
            }
            management.delete(kind, &name).await?;
        }
        for (annotation, open) in RECORDS {
            let texts = objects
                .iter()
                .filter_map(|object| object["metadata"]["annotations"][annotation].as_str());
            let records = texts
                .map(serde_json::from_str)
                .collect::<Result<Vec<Value>, _>>()?;
            assert!(
                !records.is_empty() || !format.ends_with("1"),
                "no sample has {annotation}"
            );
            for record in records {
                assert_eq!(first_loss(&record, &open(&record)?), None, "{annotation}");
            }
        }
        let kinds = refit_crds::definitions()
            .into_iter()
            .map(|crd| crd.spec.names.kind);
        assert!(
            kinds
                .filter(|kind| objects.iter().any(|object| object["kind"] == *kind))
                .count()
                >= 11
        );
    }
    management.finish()
}

/// Makes the machine's VM again. It has no guest: its Node comes from the sample.
async fn recreate_vm(rig: &Rig, machine: &Value) -> Result<()> {
    let machine: RefitMachine = parse(machine)?;
    let access = rig.platform.access();
    let driver = refit_providers::connect(
        &access.type_,
        &access.config,
        &access.credentials.into_iter().collect(),
    )?;
    let owner = Owner::new("default", "prod", &machine.name_any());
    let request = VmRequest::new(
        owner,
        text(&json!(machine), "/spec/template"),
        Bootstrap::cloud_config("#cloud-config"),
    );
    let running =
        || async { Ok((driver.create(&request).await?.state == VmState::Running).then_some(())) };
    Ok(poll("the VM", LIMIT, running).await?)
}

#[tokio::test]
async fn a_half_done_step_is_taken_to_its_end() -> Result<()> {
    for format in stored::formats()? {
        let (rig, mut uids) = (Rig::on("vsphere").await?, BTreeMap::new());
        let is_groundwork =
            |object: &Value| ["Secret", "InfrastructureProvider"].contains(&text(object, "/kind"));
        rig.apply_cluster(&Shape::demo(), |manifests| {
            manifests.0.retain(is_groundwork)
        })
        .await?;
        for object in stored::read(&format, "control-plane-step.workload")? {
            restore(rig.workload(), &object, &mut uids).await?;
        }
        let objects: Vec<Value> = stored::read(&format, "control-plane-step.management")?;
        for mut object in objects.into_iter().filter(|object| !is_groundwork(object)) {
            if let Some(port) = object.pointer_mut("/spec/controlPlaneEndpoint/port") {
                *port = json!(rig.workload().port);
            }
            match text(&object, "/kind") {
                "Cluster" => object["spec"]["paused"] = json!(true),
                "RefitMachine" => recreate_vm(&rig, &object).await?,
                _ => {}
            }
            restore(&rig, &object, &mut uids).await?;
        }
        rig.patch("Cluster", "prod", json!({"spec": {"paused": false}}))
            .await?;
        set_spec(&rig, json!({"suspend": false})).await?;

        arrives_at(&rig, "v1.34.3", 5).await?;
        // Two of the three new control plane Machines were there, and are kept.
        assert_eq!(
            (rig.vms_seen().await?.len(), rig.vms().await?.len()),
            (6 + 1 + 2, 5)
        );
        assert_eq!(
            items(
                &rig.get("ClusterUpgrade", "prod").await?,
                "/status/history/steps"
            )
            .len(),
            2
        );
        rig.finish()?;
    }
    Ok(())
}
