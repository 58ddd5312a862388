//! Reads a cluster that is built from a ClusterClass. The planner sees its groups as the topology
//! states them, which their objects may not do yet.
//!
//! Cluster API names the machine templates that it makes, and deletes the old ones at once. So a roll
//! keeps the name that Refit's own copy would have had, and the Machines are sorted under those names.

use std::collections::BTreeMap;

use kube::ResourceExt;
use refit_crds::{
    capi::Cluster,
    finding::Finding,
    names,
    roll::Roll,
    upgrade::{ClusterUpgrade, Role},
};
use serde_json::{Value, json};

use super::fields::{record, typed};
use crate::{
    cluster::{
        group::{Group, is_our_gate},
        snapshot::{Snapshot, Source},
        topology::{Actual, Topology, list},
    },
    findings::Code,
    image::Image,
};

pub const DEFAULT_VARIABLE: &str = "image";

pub fn read(
    upgrade: &ClusterUpgrade,
    object: &Value,
    cluster: &Cluster,
    source: Source,
) -> Result<Option<Topology>, Finding> {
    if cluster.spec.topology.is_none() {
        return Ok(None);
    }
    if source == Source::Files {
        let name = &upgrade.spec.cluster_name;
        let message = format!(
            "cluster {name} is built from a ClusterClass, so its groups are not in the files"
        );
        return Err(Code::Unsupported.blocker(name, message, "Plan against the live cluster."));
    }
    let spec = object["spec"]["topology"].clone();
    let variable = upgrade.spec.image_variable.as_deref();
    Ok(Some(Topology {
        resource_version: object["metadata"]["resourceVersion"].clone(),
        version: typed(&spec["version"])?,
        spec,
        variable: variable.unwrap_or(DEFAULT_VARIABLE).into(),
        records: record(&cluster.metadata, names::ROLLS_ANNOTATION)?.unwrap_or_default(),
        actual: BTreeMap::new(),
        skips_version_check: cluster
            .annotations()
            .get(names::capi::SKIP_VERSION_CHECK)
            .is_some_and(|by| by == names::MANAGER),
    }))
}

/// Makes the groups say what the topology does.
pub fn overlay(snapshot: &mut Snapshot) {
    let Some(mut topology) = snapshot.topology.clone() else {
        return;
    };
    let mut groups: Vec<_> = snapshot.groups().cloned().collect();
    for group in &mut groups {
        let image = snapshot
            .field(&group.template)
            .and_then(|field| field.read());
        let (version, template) = (group.version.clone(), group.template.clone());
        topology.actual.insert(
            group.name.clone(),
            Actual {
                version,
                template,
                image,
            },
        );
        if let Some(entry) = topology.entry(group) {
            overlay_group(snapshot, &topology, entry, group);
        }
    }
    snapshot.topology = Some(topology);
    snapshot.control_plane = groups.remove(0);
    snapshot.workers = groups;
}

fn overlay_group(snapshot: &mut Snapshot, topology: &Topology, entry: &Value, group: &mut Group) {
    let record = topology
        .records
        .get(&group.name)
        .cloned()
        .unwrap_or_default();
    let is_deferred_by_user = topology.is_deferred_by_user(group);
    if !is_deferred_by_user && topology.deferred_by(group).is_none() {
        group.lags = group.version != topology.version;
        group.version = topology.version.clone();
    }
    group.paused |= is_deferred_by_user;
    group.rivals.clear();
    group.readiness_gates.retain(|gate| !is_our_gate(gate));
    if group.role == Role::Worker && entry["readinessGates"].is_array() {
        group.readiness_gates = list(&entry["readinessGates"]).into();
    }
    group.roll = record.roll;
    let taken_back = group
        .running()
        .filter(|roll| roll.given_up.is_some() && !roll.adopted);
    if let Some(version) = taken_back.map(|roll| roll.to.version.clone())
        && topology.deferred_by(group) == Some(names::MANAGER)
    {
        group.lags = group.version != version;
        group.version = version;
    }

    let mut overrides = list(&entry["variables"]["overrides"]).iter();
    let stated = overrides.find(|variable| variable["name"] == topology.variable);
    let is_stated =
        stated.and_then(|variable| variable["value"].as_str()) == record.image.as_deref();
    let own = group.roll.clone().filter(|roll| !roll.adopted);
    let Some(roll) = own.filter(|roll| is_stated && roll.to.version == group.version) else {
        return;
    };
    let image = snapshot
        .field(&group.template)
        .and_then(|field| field.read());
    let is_applied = !group.lags && image == record.image;
    if is_applied || roll.held {
        rename_templates(snapshot, group, &roll, is_applied);
        group.lags = !is_applied;
    }
}

fn rename_templates(snapshot: &mut Snapshot, group: &mut Group, roll: &Roll, is_applied: bool) {
    let image = Image::named(&roll.to.image, snapshot.provider.as_ref().ok());
    let field = snapshot.field(&group.template);
    let rotated = field.and_then(|field| field.rotate(image).ok());
    let real = std::mem::replace(&mut group.template.name, roll.to.machine_template.clone());
    if let Some(rotated) = rotated {
        let copy = json!({"metadata": {}, "spec": rotated.spec});
        snapshot.templates.insert(group.template.clone(), copy);
    }
    let is_refresh = roll.from.version == roll.to.version;
    for machine in &mut group.machines {
        let predates_correction =
            roll.abandoned.is_empty() || machine.created < Some(roll.started.0);
        let is_original = machine.version.as_ref() != Some(&roll.to.version)
            || (is_refresh && predates_correction);
        let name = match machine.template.as_ref() {
            Some(origin) if is_applied && *origin == real => &roll.to.machine_template,
            Some(origin) if roll.abandoned.contains(origin) => continue,
            Some(_) if roll.held && is_original => &roll.from.machine_template,
            // Without a correction, this is a class that ignores the variable. The Machine still
            // has to prove itself.
            Some(_) if roll.held => roll.abandoned.first().unwrap_or(&roll.to.machine_template),
            _ => continue,
        };
        machine.template = Some(name.clone());
    }
}
