//! Clusters built from a ClusterClass. The planner sees their groups as the topology states them, and its patches of
//! groups become one patch of the Cluster.
//!
//! Cluster API names the machine templates that it makes, and deletes the old ones at once. So a roll keeps the name
//! that Refit's own copy would have had, and [`overlay`] sorts the Machines under those names.

mod write;

use std::collections::BTreeMap;

use refit_crds::{
    finding::Finding,
    names::{self, capi},
    parse::parse,
    roll::Roll,
    upgrade::{ClusterUpgrade, Role, Wait},
    version::Version,
};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
pub(super) use write::{release, translate};

use super::{Group, Snapshot, snapshot::is_our_gate, wait::wait};
use crate::{findings::malformed, image::Image};

const DEFAULT_VARIABLE: &str = "image";

/// What Refit keeps for one group, on the Cluster.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Record {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    roll: Option<Roll>,
    /// The value that the roll gave the image variable.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    image: Option<String>,
    /// The fields of the group's topology that Refit has overridden, as the user had them.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    borrowed: BTreeMap<String, Value>,
}

#[derive(Clone, Debug)]
pub struct Topology {
    resource_version: Value,
    spec: Value,
    version: Version,
    variable: String,
    records: BTreeMap<String, Record>,
    /// A group whose object does not yet say what the topology does.
    lagging: Option<String>,
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

impl Topology {
    pub(super) fn new(
        upgrade: &ClusterUpgrade,
        cluster: &Value,
        records: Option<BTreeMap<String, Record>>,
    ) -> Result<Self, Finding> {
        let spec = cluster["spec"]["topology"].clone();
        Ok(Self {
            resource_version: cluster["metadata"]["resourceVersion"].clone(),
            version: parse(&spec["version"]).map_err(|error| malformed(&error))?,
            spec,
            variable: upgrade
                .spec
                .image_variable
                .clone()
                .unwrap_or(DEFAULT_VARIABLE.into()),
            records: records.unwrap_or_default(),
            lagging: None,
        })
    }

    pub(super) fn lag(&self) -> Option<Wait> {
        let group = self.lagging.as_ref()?;
        Some(wait(
            "TopologyNotApplied",
            group,
            format!("Cluster API has not yet applied the topology to {group}"),
            None,
        ))
    }

    fn deployments(&self) -> &[Value] {
        list(&self.spec["workers"]["machineDeployments"])
    }

    /// The group's part of the topology, as a JSON pointer.
    fn place(&self, group: &Group) -> Option<String> {
        if group.role == Role::ControlPlane {
            return Some("/controlPlane".into());
        }
        let index = self
            .deployments()
            .iter()
            .position(|entry| entry["name"] == group.name)?;
        Some(format!("/workers/machineDeployments/{index}"))
    }

    /// Whether Refit keeps the group from taking the topology's version.
    pub(super) fn defers(&self, group: &Group) -> bool {
        let entry = self
            .place(group)
            .and_then(|place| self.spec.pointer(&place));
        group.version != self.version
            && entry.is_some_and(|entry| {
                entry["metadata"]["annotations"][capi::DEFER_UPGRADE] == names::MANAGER
            })
    }

    fn is_held_by_user(&self, group: &Group) -> bool {
        let marks = |entry: &Value, key| entry["metadata"]["annotations"][key].clone();
        let own = self
            .deployments()
            .iter()
            .position(|entry| group.role == Role::Worker && entry["name"] == group.name);
        own.is_some_and(|index| {
            let deferral = marks(&self.deployments()[index], capi::DEFER_UPGRADE);
            (deferral.is_string() && deferral != names::MANAGER)
                || self.deployments()[..=index]
                    .iter()
                    .any(|entry| marks(entry, capi::HOLD_SEQUENCE).is_string())
        })
    }
}

/// Makes the groups say what the topology does. It needs the machine templates and each Machine's origin.
pub fn overlay(snapshot: &mut Snapshot) {
    let Some(mut topology) = snapshot.topology.take() else {
        return;
    };
    let mut groups: Vec<_> = snapshot.groups().cloned().collect();
    for group in &mut groups {
        let Some(place) = topology.place(group) else {
            continue;
        };
        let entry = topology.spec.pointer(&place).unwrap_or(&Value::Null);
        let record = topology
            .records
            .get(&group.name)
            .cloned()
            .unwrap_or_default();
        let (applied, held) = (group.version.clone(), topology.is_held_by_user(group));
        let waits = held || entry["metadata"]["annotations"][capi::DEFER_UPGRADE].is_string();
        group.version = if waits {
            applied.clone()
        } else {
            topology.version.clone()
        };
        group.paused |= held;
        group.rivals.clear();
        group.readiness_gates.retain(|gate| !is_our_gate(gate));
        if group.role == Role::Worker && entry["readinessGates"].is_array() {
            group.readiness_gates = list(&entry["readinessGates"]).into();
        }
        group.roll = record.roll;

        let stated = list(&entry["variables"]["overrides"])
            .iter()
            .find(|it| it["name"] == topology.variable);
        let is_stated = stated.and_then(|it| it["value"].as_str()) == record.image.as_deref();
        let mut is_applied = applied == group.version;
        if is_stated
            && group
                .roll
                .as_ref()
                .is_some_and(|roll| roll.to.version == group.version)
        {
            let has_image = snapshot
                .field(&group.template)
                .and_then(|field| field.read())
                == record.image;
            rename_templates(snapshot, group, is_applied && has_image);
            is_applied &= has_image || group.running().is_none();
        }
        if !is_applied {
            topology.lagging = Some(group.name.clone());
        }
    }
    snapshot.control_plane = groups.remove(0);
    (snapshot.workers, snapshot.topology) = (groups, Some(topology));
}

fn rename_templates(snapshot: &mut Snapshot, group: &mut Group, is_applied: bool) {
    let Some(roll) = group.roll.clone().filter(|roll| is_applied || roll.held) else {
        return;
    };
    let image = Image::named(&roll.to.image, snapshot.provider.as_ref().ok());
    let rotated = snapshot
        .field(&group.template)
        .and_then(|field| field.rotate(image).ok());
    let real = std::mem::replace(&mut group.template.name, roll.to.machine_template.clone());
    snapshot.templates.extend(rotated.map(|it| {
        (
            group.template.clone(),
            json!({"metadata": {}, "spec": it.spec}),
        )
    }));
    let is_refresh = roll.from.version == roll.to.version;
    for machine in &mut group.machines {
        let is_original = machine.version.as_ref() != Some(&roll.to.version)
            || (is_refresh
                && (roll.abandoned.is_empty() || machine.created < Some(roll.started.0)));
        let name = match machine.template.as_ref() {
            Some(origin) if is_applied && *origin == real => &roll.to.machine_template,
            Some(_) if roll.held && is_original => &roll.from.machine_template,
            // Without a correction, this is a class that ignores the variable. The Machine still has to pass its check.
            Some(_) if roll.held => roll.abandoned.first().unwrap_or(&roll.to.machine_template),
            _ => continue,
        };
        machine.template = Some(name.clone());
    }
}
