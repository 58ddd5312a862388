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
    provider::ProviderSpec,
    roll::Roll,
    upgrade::{ClusterUpgrade, Role},
    wording::{Text, phrase, text},
};
use serde_json::{Value, json};

use super::fields::{record, typed};
use crate::{
    cluster::{
        class::{Lever, OwnCopy, copy_name, way_of},
        group::{Group, Rollout, is_our_gate},
        observed::Observed,
        snapshot::Snapshot,
        topology::{Actual, Topology, list},
    },
    image::Image,
    ownership::git_tool,
};

pub fn read(
    upgrade: &ClusterUpgrade,
    object: &Value,
    cluster: &Cluster,
) -> Result<Option<Topology>, Finding> {
    if cluster.spec.topology.is_none() {
        return Ok(None);
    }
    let (spec, metadata) = (object["spec"]["topology"].clone(), &cluster.metadata);
    Ok(Some(Topology {
        cluster: json!({
            "name": metadata.name, "namespace": metadata.namespace, "uid": metadata.uid, "resourceVersion": metadata.resource_version,
        }),
        is_in_git: git_tool(metadata).is_some(),
        version: typed(&spec["version"])?,
        spec,
        variable: upgrade.spec.image_variable.clone(),
        class: Observed::NotRead,
        ways: BTreeMap::new(),
        copy: None,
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
    find_ways(snapshot, &mut topology);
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

/// Works out how each group gets its image.
fn find_ways(snapshot: &Snapshot, topology: &mut Topology) {
    let no_provider = ProviderSpec::default();
    let provider = snapshot
        .provider
        .as_ref()
        .map_or(&no_provider, |it| &it.spec);
    let (class, stated) = (topology.class.as_result(), topology.variable.as_deref());
    let obstacle = why_no_copy(topology);
    let (mut ways, mut fixed) = (BTreeMap::new(), Vec::new());
    for group in snapshot
        .groups()
        .filter(|group| group.rollout != Rollout::Hosted)
    {
        let Some(member) = topology.member(group) else {
            continue;
        };
        let mut way = way_of(class, member, provider, stated);
        if let Lever::Fixed(place) = &way.lever {
            match obstacle {
                Some(why) => {
                    way.lever = Lever::Unknown(text!(
                        "has it in a template, and {why}",
                        why = Text::quote(why)
                    ))
                }
                None => fixed.push((member, place.clone())),
            }
        }
        ways.insert(group.name.clone(), way);
    }
    let fixed = Vec::from_iter(
        fixed
            .iter()
            .map(|(member, place)| (*member, place.as_str())),
    );
    topology.copy = class.ok().and_then(|class| OwnCopy::of(class, &fixed));
    topology.ways = ways;
}

/// Why the cluster cannot be moved to a copy of its class.
fn why_no_copy(topology: &Topology) -> Option<&'static str> {
    let (namespace, name) = topology.class_reference();
    if name == copy_name(topology.cluster["name"].as_str()?) {
        None
    } else if topology.is_in_git {
        Some(phrase("Git would undo a move to a copy"))
    } else {
        let is_elsewhere = namespace.is_some_and(|it| topology.cluster["namespace"] != it);
        is_elsewhere.then_some(phrase("is in another namespace, where Refit makes no copy"))
    }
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

    let is_stated =
        record.image.is_none() || topology.stated_image(group) == record.image.as_deref();
    let own = group.roll.clone().filter(|roll| !roll.adopted);
    let Some(roll) = own.filter(|roll| is_stated && roll.to.version == group.version) else {
        return;
    };
    let image = snapshot
        .field(&group.template)
        .and_then(|field| field.read());
    let is_applied = !group.lags && (record.image.is_none() || image == record.image);
    if is_applied || roll.held {
        rename_templates(snapshot, group, &roll, is_applied, record.image.is_some());
        group.lags = !is_applied;
    }
}

fn rename_templates(
    snapshot: &mut Snapshot,
    group: &mut Group,
    roll: &Roll,
    is_applied: bool,
    has_set_image: bool,
) {
    let mut renamed = snapshot.templates.get(&group.template).cloned();
    if let Some(template) = renamed.as_mut().filter(|_| has_set_image) {
        let image = Image::named(&roll.to.image, snapshot.provider.as_ref().ok());
        let field = snapshot.field(&group.template);
        if let Some(rotated) = field.and_then(|field| field.rotate(image).ok()) {
            template["spec"] = rotated.spec;
        }
    }
    let real = std::mem::replace(&mut group.template.name, roll.to.machine_template.clone());
    snapshot
        .templates
        .extend(renamed.map(|it| (group.template.clone(), it)));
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
