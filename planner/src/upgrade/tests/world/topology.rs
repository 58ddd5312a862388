//! The topology's controller, for a class that patches the variable `image` into each machine template.

use refit_crds::{
    names::{
        ROLLS_ANNOTATION,
        capi::{DEFER_UPGRADE, SKIP_VERSION_CHECK},
    },
    upgrade::Role,
};
use serde_json::{Value, json};

use super::{World, v};
use crate::cluster::topology::{Topology, list};

fn image_among(variables: &Value) -> Option<String> {
    let variable = list(variables)
        .iter()
        .find(|variable| variable["name"] == "image")?;
    Some(variable["value"].as_str()?.into())
}

impl World {
    /// Builds the cluster from a class. All its groups must have one version.
    pub fn make_topology(&mut self) {
        let control_plane = &self.snapshot.control_plane;
        let workers = self
            .snapshot
            .workers
            .iter()
            .map(|group| json!({"name": group.name}));
        let spec = json!({
            "version": control_plane.version,
            "variables": [{"name": "image", "value": self.image_in(&control_plane.template.name)}],
            "workers": {"machineDeployments": workers.collect::<Vec<_>>()},
        });
        self.class_paces = self
            .snapshot
            .groups()
            .map(|it| (it.name.clone(), it.pace.clone()))
            .collect();
        self.snapshot.topology = Some(Topology {
            cluster: json!({"name": "prod"}),
            is_in_git: false,
            spec,
            version: control_plane.version.clone(),
            variable: None,
            class: Default::default(),
            ways: Default::default(),
            copy: None,
            records: Default::default(),
            actual: Default::default(),
            skips_version_check: false,
        });
    }

    /// The group's part of the topology.
    pub fn topology_entry(&mut self, name: &str) -> &mut Value {
        let group = self.group(name).clone();
        let topology = self.snapshot.topology.as_mut().unwrap();
        match topology
            .place(&group)
            .filter(|_| group.role == Role::Worker)
        {
            Some(place) => topology.spec.pointer_mut(&place).unwrap(),
            None => &mut topology.spec["controlPlane"],
        }
    }

    pub(super) fn override_image(&mut self, group: &str, image: &str) {
        self.topology_entry(group)["variables"] =
            json!({"overrides": [{"name": "image", "value": image}]});
    }

    /// The webhook refuses a lower version, and a new one while any Machine lacks the last.
    pub(super) fn patch_topology(&mut self, patch: &Value) {
        let spec = patch["spec"]["topology"].clone();
        let version = v(spec["version"].as_str().unwrap());
        let last = self.snapshot.topology.as_ref().unwrap().version.clone();
        let is_checked = !patch["metadata"]["annotations"][SKIP_VERSION_CHECK].is_string();
        let is_upgrading = self
            .snapshot
            .machines()
            .any(|(_, it)| it.version.as_ref() != Some(&last));
        if is_checked && (version < last || (version != last && is_upgrading)) {
            return;
        }
        let records = patch["metadata"]["annotations"][ROLLS_ANNOTATION]
            .as_str()
            .unwrap();
        let topology = self.snapshot.topology.as_mut().unwrap();
        (topology.spec, topology.version) = (spec, version);
        topology.skips_version_check = !is_checked;
        topology.records = serde_json::from_str(records).unwrap();
    }

    pub fn apply_topology(&mut self, name: &str) {
        let Some(topology) = self.snapshot.topology.clone() else {
            return;
        };
        let group = self.group(name).clone();
        let entry = topology.entry(&group).unwrap();
        let mut servers = self.snapshot.control_plane.machines.iter();
        let is_ready_for_workers = servers.all(|it| it.version.as_ref() == Some(&topology.version));
        let is_deferred = entry["metadata"]["annotations"][DEFER_UPGRADE].is_string();
        // Nothing is passed on to a group that waits for its version.
        if group.role == Role::Worker
            && group.version != topology.version
            && (is_deferred || !is_ready_for_workers)
        {
            return;
        }
        if group.version > topology.version {
            return;
        }
        let image = image_among(&entry["variables"]["overrides"]);
        let image = image.or(image_among(&topology.spec["variables"])).unwrap();
        if self.image_in(&group.template.name).as_ref() != Some(&image) {
            self.serial += 1;
            let template = format!("{name}-class{}", self.serial);
            self.add_template(&template, &image);
            self.group(name).template.name = template;
        }
        let pace = serde_json::from_value(entry["rollout"]["strategy"]["rollingUpdate"].clone());
        let pace = pace.unwrap_or(self.class_paces[name].clone());
        let group = self.group(name);
        group.version = topology.version.clone();
        group.readiness_gates = list(&entry["readinessGates"]).into();
        group.pace = pace;
    }
}
