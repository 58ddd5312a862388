//! Builds a snapshot from objects, whether they come from an API server or from files. Each kind of
//! group has a reader of its own.

pub(crate) mod control_plane;
pub(crate) mod deployment;
mod fields;
mod hosted;
mod machine;
mod pool;
pub(crate) mod topology;

use std::collections::BTreeMap;

use kube::ResourceExt;
use refit_crds::{
    capi::{self, Cluster, ObjectRef},
    finding::Finding,
    names,
    provider::InfrastructureProvider,
    roll::Roll,
    spare::SpareVM,
    upgrade::ClusterUpgrade,
    wording::{Text, ToText, text},
};
use serde_json::Value;

use self::fields::{record, typed};
use super::{
    fence::Fence,
    group::{Group, Rollout},
    observed::Observed,
    pin,
    snapshot::{Connection, Snapshot, Source},
};
use crate::findings::Code;

/// Cluster API's objects. Those of other clusters are ignored.
#[derive(Clone, Debug, Default)]
pub struct Objects {
    pub source: Source,
    pub cluster: Option<Value>,
    pub control_plane: Option<Value>,
    pub deployments: Vec<Value>,
    pub pools: Vec<Value>,
    pub sets: Vec<Value>,
    pub machines: Vec<Value>,
    pub spares: Vec<SpareVM>,
}

/// The snapshot, or why no plan can be made. It names the machine templates to read, and
/// [`complete`] takes those.
pub fn assemble(
    upgrade: &ClusterUpgrade,
    provider: Result<InfrastructureProvider, Finding>,
    objects: &Objects,
) -> Result<Snapshot, Finding> {
    let name = &upgrade.spec.cluster_name;
    let absent = |what: Text| {
        let remedy = text!("Create it, or correct the name.");
        Code::ClusterNotFound.blocker(name, text!("there is no {what}", what), remedy)
    };
    let raw_cluster = objects.cluster.as_ref();
    let raw_cluster = raw_cluster.ok_or_else(|| absent(format!("Cluster {name}").to_text()))?;
    let cluster: Cluster = typed(raw_cluster)?;
    let topology = topology::read(upgrade, raw_cluster, &cluster)?;

    let reference = cluster.spec.control_plane_ref.as_ref();
    let reference =
        reference.ok_or_else(|| absent(text!("spec.controlPlaneRef in the Cluster")))?;
    let raw_control_plane = objects.control_plane.as_ref();
    let raw_control_plane = raw_control_plane
        .ok_or_else(|| absent(format!("{} {}", reference.kind, reference.name).to_text()))?;
    let control_plane = control_plane::read(name, reference, raw_control_plane)?;

    let is_ours = |object: &&Value| object["spec"]["clusterName"] == **name;
    let deployments = objects.deployments.iter().filter(is_ours);
    let workers = deployments
        .map(deployment::read)
        .collect::<Result<_, _>>()?;
    let sets = objects.sets.iter().filter(is_ours);
    let mut sets: Vec<capi::MachineSet> = sets.map(typed).collect::<Result<_, _>>()?;
    sets.sort_by_key(|set| (set.creation_timestamp(), set.name_any()));
    let in_sets = sets
        .iter()
        .map(|set| set.spec.template.spec.infrastructure_ref.clone());

    let logbook = record(&cluster.metadata, names::LOGBOOK_ANNOTATION)?;
    let is_logbook_stored = logbook.is_some();
    let logbook = logbook.or_else(|| upgrade.status.as_ref()?.logbook.clone());

    let mut snapshot = Snapshot {
        source: objects.source,
        uid: cluster.uid(),
        paused: cluster.is_paused(),
        connection: connection(&cluster),
        unsupported: control_plane::refusal(&control_plane).into_iter().collect(),
        kubeadm: control_plane::kubeadm(
            raw_control_plane,
            control_plane.rollout == Rollout::Hosted,
        ),
        control_plane,
        workers,
        strays: Vec::new(),
        is_air_gapped: control_plane::is_air_gapped(raw_control_plane),
        topology,
        history: record(&cluster.metadata, names::HISTORY_ANNOTATION)?,
        logbook: logbook
            .filter(|_| objects.source == Source::Live)
            .unwrap_or_default(),
        is_logbook_stored,
        backup: None,
        releases: Default::default(),
        fence: Fence::of(cluster.annotations()),
        templates: BTreeMap::new(),
        referenced: in_sets.collect(),
        provider: provider.map(|provider| pin::overlay(upgrade, provider)),
        offer: upgrade.offer(),
        spares: objects.spares.clone(),
        workload: Observed::NotRead,
        bootstrap: Observed::NotRead,
        hooks: Observed::NotRead,
    };
    for object in objects.pools.iter().filter(is_ours) {
        pool::add(&mut snapshot, object, &objects.machines)?;
    }
    for set in &sets {
        deployment::add_set(&mut snapshot, set);
    }
    for object in objects.machines.iter().filter(is_ours) {
        machine::add(&mut snapshot, typed(object)?, &sets);
    }
    for group in snapshot.groups_mut() {
        let record = group.roll.take().or_else(|| mirrored_roll(upgrade, group));
        group.roll = record.filter(|_| objects.source == Source::Live);
    }
    Ok(snapshot)
}

/// Adds the machine templates, and works out what depends on them. `origins` has the machine
/// template of each control plane Machine, which only its InfraMachine records.
pub fn complete(
    upgrade: &ClusterUpgrade,
    snapshot: &mut Snapshot,
    templates: BTreeMap<ObjectRef, Value>,
    mut origins: BTreeMap<String, String>,
) {
    snapshot.templates = templates;
    for machine in &mut snapshot.control_plane.machines {
        machine.template = origins.remove(&machine.name);
    }
    interpret(upgrade, snapshot);
}

/// Turns what the objects say into what they mean for this upgrade.
pub(crate) fn interpret(upgrade: &ClusterUpgrade, snapshot: &mut Snapshot) {
    if let Ok(provider) = &mut snapshot.provider {
        pin::keep_to_distribution(provider, &snapshot.control_plane.version);
    }
    topology::overlay(snapshot);
    for group in snapshot.groups_mut() {
        if group.rollout == Rollout::ByProvider {
            pool::expect_versions(group);
            continue;
        }
        for machine in &mut group.machines {
            machine.needs_handoff = upgrade.spec.node_agent.is_some();
        }
    }
}

/// The copy in status, for a group whose annotations a tool has replaced.
fn mirrored_roll(upgrade: &ClusterUpgrade, group: &Group) -> Option<Roll> {
    let mut known = upgrade.status.as_ref()?.groups.iter();
    let status = known.find(|known| known.name == group.name && known.role == group.role)?;
    status.roll.clone()
}

fn connection(cluster: &Cluster) -> Connection {
    let mut conditions = cluster.status.conditions.iter();
    match conditions.find(|condition| condition.type_ == "RemoteConnectionProbe") {
        None => Connection::NotReported,
        Some(probe) if probe.status != "True" => Connection::Lost,
        Some(probe) => {
            let since = probe.last_transition_time.as_ref();
            since.map_or(Connection::NotReported, |since| Connection::Since(since.0))
        }
    }
}
