//! Builds a snapshot from objects, whether they come from an API server or from files.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use kube::ResourceExt;
use refit_crds::{
    capi::{
        self, Cluster, KubeadmConfig, KubeadmControlPlane, MachineDeployment, MachineSet,
        ObjectRef, RolloutStrategy,
    },
    finding::Finding,
    names,
    parse::parse,
    provider::InfrastructureProvider,
    upgrade::{ClusterUpgrade, Role},
};
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::{Group, GroupKind, Machine, Snapshot, snapshot::hundredths, topology::Topology};
use crate::{
    findings::{Code, malformed},
    release::offer_of,
};

/// Cluster API's objects. Those of other clusters are ignored.
#[derive(Clone, Debug, Default)]
pub struct Objects {
    pub live: bool,
    pub cluster: Option<Value>,
    pub control_plane: Option<Value>,
    pub deployments: Vec<Value>,
    pub pools: Vec<Value>,
    pub sets: Vec<Value>,
    pub machines: Vec<Value>,
}

/// The snapshot, still without machine templates; or why no plan can be made.
pub fn assemble(
    upgrade: &ClusterUpgrade,
    provider: Result<InfrastructureProvider, Finding>,
    objects: &Objects,
) -> Result<Snapshot, Finding> {
    let name = &upgrade.spec.cluster_name;
    let provider = provider.map(|provider| super::pin::overlay(&upgrade.spec, provider));
    let absent = |what: &str| {
        Code::ClusterNotFound.blocker(
            name,
            format!("there is no {what}"),
            "Create it, or correct the name.",
        )
    };
    let cluster: Cluster = read(
        objects
            .cluster
            .as_ref()
            .ok_or_else(|| absent(&format!("Cluster {name}")))?,
    )?;
    let topology = objects
        .cluster
        .as_ref()
        .filter(|_| cluster.spec.topology.is_some());
    if topology.is_some() && !objects.live {
        let message = format!(
            "cluster {name} is built from a ClusterClass, so its groups are not in the files"
        );
        return Err(Code::Unsupported.blocker(name, message, "Plan against the live cluster."));
    }
    let topology = topology.map(|object| {
        Topology::new(
            upgrade,
            object,
            record(&cluster.metadata, names::ROLLS_ANNOTATION)?,
        )
    });
    let reference = cluster
        .spec
        .control_plane_ref
        .as_ref()
        .ok_or_else(|| absent("spec.controlPlaneRef in the Cluster"))?;
    let control_plane = objects
        .control_plane
        .as_ref()
        .ok_or_else(|| absent(&format!("{} {}", reference.kind, reference.name)))?;
    let lacking = ["version", "machineTemplate"]
        .into_iter()
        .find(|field| control_plane["spec"][field].is_null());
    if let Some(field) = lacking.filter(|_| !reference.is::<KubeadmControlPlane>()) {
        let message = format!(
            "the control plane is a {}, which has no spec.{field} for Refit to change",
            reference.kind
        );
        return Err(Code::Unsupported.blocker(
            name,
            message,
            "Upgrade this cluster with its own provider's tools.",
        ));
    }
    let etcd = &control_plane["spec"]["kubeadmConfigSpec"]["clusterConfiguration"]["etcd"];
    let etcd_follows_kubeadm = etcd["external"].is_null() && etcd["local"]["imageTag"].is_null();
    let kubeadm = &control_plane["spec"]["kubeadmConfigSpec"];
    let control_plane_join = kubeadm
        .get("joinConfiguration")
        .unwrap_or(&kubeadm["initConfiguration"])
        .clone();
    let handoff = upgrade.spec.node_agent.is_some();
    let mut control_plane = control_plane_group(reference, read(control_plane)?)?;
    let ours = |object: &&Value| object["spec"]["clusterName"] == **name;
    let mut workers = objects
        .deployments
        .iter()
        .filter(ours)
        .map(|object| worker_group(read(object)?))
        .collect::<Result<Vec<_>, _>>()?;
    let mut pools = Vec::new();
    for object in objects.pools.iter().filter(ours) {
        match topology.is_none() && can_roll_pool(object, provider.as_ref().ok(), objects) {
            true => workers.push(Group {
                kind: GroupKind::Pool,
                ..worker_group(read(object)?)?
            }),
            false => pools.extend(object["metadata"]["name"].as_str().map(String::from)),
        }
    }
    let sets = objects
        .sets
        .iter()
        .filter(ours)
        .map(read)
        .collect::<Result<Vec<MachineSet>, _>>()?;

    for object in objects.machines.iter().filter(ours) {
        let machine: capi::Machine = read(object)?;
        let set = capi::owner(&machine.metadata, "MachineSet")
            .and_then(|name| sets.iter().find(|set| set.name_any() == name));
        let deployment = set.and_then(|set| capi::owner(&set.metadata, "MachineDeployment"));
        let deployment = deployment.or(machine
            .labels()
            .get(names::capi::DEPLOYMENT_NAME)
            .map(String::as_str));
        let group = match machine.labels().contains_key(names::capi::CONTROL_PLANE) {
            true => Some(&mut control_plane),
            false => workers.iter_mut().find(|group| {
                let pool = machine
                    .labels()
                    .get(names::capi::POOL_NAME)
                    .map(String::as_str);
                Some(group.object_name.as_str()) == if group.is_pool() { pool } else { deployment }
            }),
        };
        if let Some(group) = group {
            group.machines.push(Machine {
                needs_handoff: handoff && !group.is_pool(),
                ..machine_of(machine, set)
            });
        }
    }
    for group in std::iter::once(&mut control_plane).chain(&mut workers) {
        let mirrored = upgrade
            .status
            .iter()
            .flat_map(|status| &status.groups)
            .find(|old| old.name == group.name && old.role == group.role);
        group.roll = group
            .roll
            .take()
            .or_else(|| mirrored?.roll.clone())
            .filter(|_| objects.live);
        group.keeps_gate = handoff && group.kind == GroupKind::Deployment;
    }
    Ok(Snapshot {
        live: objects.live,
        cluster_uid: cluster.uid(),
        paused: cluster.is_paused(),
        control_plane,
        workers,
        pools,
        templates: BTreeMap::new(),
        referenced: sets
            .into_iter()
            .map(|set| set.spec.template.spec.infrastructure_ref)
            .collect(),
        provider,
        findings: Vec::new(),
        inspection: None,
        workload: Err("it was not asked".into()),
        bootstrap: BTreeMap::new(),
        history: record(&cluster.metadata, names::HISTORY_ANNOTATION)?,
        etcd_follows_kubeadm,
        control_plane_join,
        hooks: None,
        offer: offer_of(upgrade),
        topology: topology.transpose()?,
        spares: Vec::new(),
    })
}

/// The contract gives a pool's version, but neither its image nor, without Machines, its kubelets.
fn can_roll_pool(
    pool: &Value,
    provider: Option<&InfrastructureProvider>,
    objects: &Objects,
) -> bool {
    let kind = &pool["spec"]["template"]["spec"]["infrastructureRef"]["kind"];
    let is_member =
        |it: &Value| it["metadata"]["labels"][names::capi::POOL_NAME] == pool["metadata"]["name"];
    provider.is_some_and(|provider| {
        provider
            .spec
            .image_fields
            .iter()
            .any(|field| *kind == field.kind)
    }) && (!objects.live || pool["spec"]["replicas"] == 0 || objects.machines.iter().any(is_member))
}

fn read<K: DeserializeOwned>(object: &Value) -> Result<K, Finding> {
    parse(object).map_err(|error| malformed(&error))
}

/// Every kind under the contract has the fields that are read here.
fn control_plane_group(
    reference: &ObjectRef,
    object: KubeadmControlPlane,
) -> Result<Group, Finding> {
    let spec = &object.spec;
    let strategy = spec
        .rollout_strategy
        .as_ref()
        .unwrap_or(&spec.rollout.strategy);
    let replicas = spec.replicas.unwrap_or(1);
    Ok(Group {
        name: object.name_any(),
        object_name: object.name_any(),
        kind: GroupKind::ControlPlane {
            reference: reference.clone(),
            flat: matches!(
                spec.machine_template,
                capi::ControlPlaneMachines::V1Beta1(_)
            ),
        },
        role: Role::ControlPlane,
        resource_version: object.resource_version(),
        version: spec.version.clone(),
        template: spec.machine_template.infrastructure_ref().clone(),
        replicas,
        paused: object
            .annotations()
            .get(names::capi::PAUSED)
            .is_some_and(|by| by != names::MANAGER),
        pace: strategy.rolling_update.clone(),
        on_delete: false,
        max_surge: max_surge(strategy, replicas),
        max_unavailable: None,
        readiness_gates: Vec::new(),
        keeps_gate: false,
        bootstrap: None,
        skipped_checks: Vec::new(),
        roll: record(&object.metadata, names::ROLL_ANNOTATION)?,
        rivals: rivals(
            &object.metadata,
            [
                "spec.version",
                "spec.machineTemplate.spec.infrastructureRef.name",
            ],
        ),
        conditions: object.status.conditions,
        machines: Vec::new(),
    })
}

fn worker_group(object: MachineDeployment) -> Result<Group, Finding> {
    let (name, spec) = (object.name_any(), &object.spec);
    let strategy = spec.strategy.as_ref().unwrap_or(&spec.rollout.strategy);
    let replicas = spec.replicas.unwrap_or(1);
    let no_version = || {
        Code::Malformed.blocker(
            &name,
            format!("{name} states no version"),
            "Set spec.template.spec.version.",
        )
    };
    Ok(Group {
        version: spec.template.spec.version.clone().ok_or_else(no_version)?,
        name: object
            .labels()
            .get(names::capi::TOPOLOGY_NAME)
            .unwrap_or(&name)
            .clone(),
        object_name: name,
        kind: GroupKind::Deployment,
        role: Role::Worker,
        resource_version: object.resource_version(),
        template: spec.template.spec.infrastructure_ref.clone(),
        replicas,
        paused: spec.paused || capi::has_pause_annotation(&object),
        pace: strategy.rolling_update.clone(),
        on_delete: strategy.type_.as_deref() == Some("OnDelete"),
        max_surge: max_surge(strategy, replicas),
        max_unavailable: strategy
            .rolling_update
            .max_unavailable
            .clone()
            .filter(|value| hundredths(value, replicas) >= 100),
        readiness_gates: spec.template.spec.readiness_gates.clone(),
        keeps_gate: false,
        bootstrap: spec.template.spec.bootstrap.config_ref.clone(),
        skipped_checks: object
            .annotations()
            .get(names::capi::SKIP_PREFLIGHT)
            .map(|list| list.split(',').map(|check| check.trim().into()).collect())
            .unwrap_or_default(),
        roll: record(&object.metadata, names::ROLL_ANNOTATION)?,
        rivals: rivals(
            &object.metadata,
            [
                "spec.template.spec.version",
                "spec.template.spec.infrastructureRef.name",
            ],
        ),
        conditions: object.status.conditions,
        machines: Vec::new(),
    })
}

fn max_surge(strategy: &RolloutStrategy, replicas: u32) -> u32 {
    strategy
        .rolling_update
        .max_surge
        .as_ref()
        .map_or(1, |value| hundredths(value, replicas).div_ceil(100))
}

/// What Refit keeps as JSON in an annotation.
fn record<T: DeserializeOwned>(metadata: &ObjectMeta, key: &str) -> Result<Option<T>, Finding> {
    let text = metadata
        .annotations
        .as_ref()
        .and_then(|annotations| annotations.get(key));
    text.map(|text| serde_json::from_str(text))
        .transpose()
        .map_err(|error| {
            let name = metadata.name.as_deref().unwrap_or_default();
            Code::Malformed.blocker(
                name,
                format!("the annotation {key} of {name} cannot be read: {error}"),
                "Remove the annotation.",
            )
        })
}

fn rivals(metadata: &ObjectMeta, fields: [&str; 2]) -> Vec<(String, String)> {
    let mut rivals = Vec::new();
    for entry in metadata.managed_fields.iter().flatten() {
        let (Some(manager), Some(owned)) = (&entry.manager, &entry.fields_v1) else {
            continue;
        };
        // A reference that is owned whole has no entry for its name.
        let owns = |field: &&str| {
            let pointer = format!("/f:{}", field.replace('.', "/f:"));
            let whole = pointer
                .strip_suffix("/f:name")
                .and_then(|parent| owned.0.pointer(parent)?.as_object());
            owned.0.pointer(&pointer).is_some() || whole.is_some_and(|parts| parts.is_empty())
        };
        if manager != names::MANAGER {
            rivals.extend(
                fields
                    .into_iter()
                    .filter(owns)
                    .map(|field| (manager.clone(), field.into())),
            );
        }
    }
    rivals
}

/// A control plane Machine's `template` is on its InfraMachine, which the caller reads.
fn machine_of(machine: capi::Machine, set: Option<&MachineSet>) -> Machine {
    let origin = |reference: &ObjectRef| reference.name.clone();
    Machine {
        name: machine.name_any(),
        held: machine.annotations().contains_key(names::HOLD_ANNOTATION),
        template: set.map(|set| origin(&set.spec.template.spec.infrastructure_ref)),
        node_name: machine
            .status
            .node_ref
            .as_ref()
            .map(|node| node.name.clone()),
        node: None,
        infrastructure: Some(machine.spec.infrastructure_ref.clone()),
        zone: machine.spec.failure_domain.clone(),
        needs_handoff: false,
        annotations: machine.annotations().clone(),
        bootstrap: machine
            .spec
            .bootstrap
            .config_ref
            .filter(ObjectRef::is::<KubeadmConfig>)
            .map(|config| config.name),
        kubelet: machine
            .status
            .node_ref
            .and(machine.status.node_info.kubelet_version)
            .filter(|version| !version.is_empty()),
        created: machine.metadata.creation_timestamp.map(|time| time.0),
        deleting: machine.metadata.deletion_timestamp.map(|time| time.0),
        version: machine.spec.version,
        conditions: machine.status.conditions,
    }
}
