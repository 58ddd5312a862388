//! States images in a topology's variables.

use std::collections::BTreeMap;

use refit_crds::upgrade::Role;
use serde_json::{Value, json};

use crate::cluster::{
    Group, Snapshot,
    class::{Lever, Variable},
    topology::{Topology, list},
};

const OVERRIDES: [&str; 2] = ["variables", "overrides"];

/// Sets a field, or removes it for an empty value: the schema refuses empty objects and lists.
pub fn set(parent: &mut Value, path: &[&str], value: Value) {
    let [key, rest @ ..] = path else {
        return *parent = value;
    };
    set(&mut parent[*key], rest, value);
    let is_empty = [Value::Null, json!({}), json!([])].contains(&parent[*key]);
    if let Some(fields) = parent.as_object_mut().filter(|_| is_empty) {
        fields.remove(*key);
    }
}

/// Without a value, the variable is taken out of the list.
fn set_variable(parent: &mut Value, path: &[&str], name: &str, value: Option<Value>) {
    let mut variables = list(path.iter().fold(&*parent, |value, key| &value[key])).to_vec();
    match (variables.iter_mut().find(|it| it["name"] == name), value) {
        (Some(variable), Some(value)) => variable["value"] = value,
        (None, Some(value)) => variables.push(json!({"name": name, "value": value})),
        (_, None) => variables.retain(|it| it["name"] != name),
    }
    set(parent, path, variables.into());
}

pub fn entry<'a>(topology: &'a mut Topology, group: &Group) -> Option<&'a mut Value> {
    if group.role == Role::ControlPlane {
        return Some(&mut topology.spec["controlPlane"]);
    }
    let place = topology.place(group)?;
    topology.spec.pointer_mut(&place)
}

fn is_fixed(topology: &Topology, group: &Group) -> bool {
    topology
        .way(group)
        .is_some_and(|way| matches!(way.lever, Lever::Fixed(_)))
}

/// Gives the group an override of its own.
pub fn override_image(topology: &mut Topology, group: &Group, image: &str) {
    let Some(variable) = topology.variable_of(group) else {
        return;
    };
    let value = variable.with_image(
        topology.value_for(group, &variable).unwrap_or(&Value::Null),
        image,
    );
    if let Some(copy) = topology.copy.as_ref().filter(|_| is_fixed(topology, group)) {
        topology.spec["classRef"]["name"] = copy.wanted["metadata"]["name"].clone();
    }
    if let Some(entry) = entry(topology, group) {
        set_variable(entry, &OVERRIDES, &variable.name, Some(value));
    }
}

fn set_for_cluster(topology: &mut Topology, variable: &Variable, image: &str) {
    let present = variable.among(&topology.spec["variables"]);
    let value = variable.with_image(present.unwrap_or(&Value::Null), image);
    set_variable(
        &mut topology.spec,
        &["variables"],
        &variable.name,
        Some(value),
    );
}

/// The control plane's image is also the cluster's, since a group that is added later has no override. The workers
/// that would roll with it keep theirs, unless they are about to wait for their version.
pub fn share_image(topology: &mut Topology, snapshot: &Snapshot, image: &str, workers_wait: bool) {
    let control_plane = &snapshot.control_plane;
    let variable = topology.variable_of(control_plane);
    let Some(variable) = variable.filter(|_| !is_fixed(topology, control_plane)) else {
        return;
    };
    for worker in snapshot.workers.iter().filter(|_| !workers_wait) {
        if topology.variable_of(worker).as_ref() == Some(&variable) {
            let stated = topology.stated_image(worker).map(String::from);
            let present = stated.or_else(|| topology.actual.get(&worker.name)?.image.clone());
            present
                .iter()
                .for_each(|image| override_image(topology, worker, image));
        }
    }
    set_for_cluster(topology, &variable, image);
}

/// Where all the groups of a variable have one image, it becomes the cluster's. An override of an object would hide
/// later edits of its other fields, so it goes once it says nothing of its own.
pub fn tidy(topology: &mut Topology, snapshot: &Snapshot) {
    let mut users = BTreeMap::<Variable, Vec<&Group>>::new();
    for group in snapshot.groups() {
        if let Some(variable) = topology.variable_of(group) {
            users.entry(variable).or_default().push(group);
        }
    }
    for (variable, groups) in users {
        let images = Vec::from_iter(groups.iter().map(|group| topology.stated_image(group)));
        let common = images[0].filter(|_| images.iter().all(|image| *image == images[0]));
        if let Some(image) = common.map(String::from) {
            set_for_cluster(topology, &variable, &image);
        }
        for group in groups.into_iter().filter(|_| variable.is_nested()) {
            let says_nothing =
                topology.value_for(group, &variable) == variable.among(&topology.spec["variables"]);
            if let Some(entry) = entry(topology, group).filter(|_| says_nothing) {
                set_variable(entry, &OVERRIDES, &variable.name, None);
            }
        }
    }
}
