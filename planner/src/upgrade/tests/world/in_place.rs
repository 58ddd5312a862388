//! Cluster API with its in-place hooks on, and the node agents.

use base64::{Engine, prelude::BASE64_STANDARD};
use refit_crds::{
    names::capi::UPDATE_IN_PROGRESS,
    node::upgrade::{Order, Phase, STATE, State},
    provider::SourceEntry,
    source::Packages,
    upgrade::{NodeAgent, Role, Strategy},
    version::Version,
};
use serde_json::{Value, json};

use super::{World, guests::needs_local_mode, set, v};
use crate::{
    cluster::{Group, Machine},
    write::{
        hooks::{Question, progress},
        kubeadm::LOCAL_MODE,
    },
};

fn kubeadm_config(has_local_mode: bool) -> Value {
    match has_local_mode {
        true => json!({"spec": {"clusterConfiguration": {"featureGates": {LOCAL_MODE: true}}}}),
        false => json!({"spec": {}}),
    }
}

impl World {
    pub fn go_in_place(&mut self, versions: &[&str]) {
        let source = |version: &&str| SourceEntry {
            kube_version: v(version),
            source: Packages::default().into(),
        };
        self.snapshot.provider.as_mut().unwrap().spec.sources =
            versions.iter().map(source).collect();
        self.edit(|spec| {
            spec.strategy = Some(Strategy::InPlace);
            spec.node_agent = Some(NodeAgent::default());
        });
        self.configure("true");
    }

    pub fn orders(&self) -> Vec<(String, Order)> {
        let written = self
            .snapshot
            .nodes()
            .filter_map(|(_, machine, node)| Some((machine, node.order.clone()?)));
        let read = written.map(|(machine, spec)| {
            (
                machine.name.clone(),
                serde_json::from_value(spec.order).unwrap(),
            )
        });
        read.collect()
    }

    /// Each agent that has an order comes to this. kubeadm refuses a feature gate that it does not know.
    pub fn answer(&mut self, phase: Phase) {
        for (name, Order { version, .. }) in self.orders() {
            let has_gate = self.kubeadm_config["featureGates"][LOCAL_MODE] == true;
            let phase = if has_gate && !needs_local_mode(&version) {
                Phase::Failed
            } else {
                phase
            };
            if phase == Phase::Done {
                self.machine(&name).kubelet = Some(version.to_string());
                self.vms.get_mut(&name).unwrap().kubelet = Some(version.to_string());
                self.kubeadm_config["kubernetesVersion"] =
                    json!(self.snapshot.control_plane.version);
            }
            let state = State {
                version,
                phase,
                message: "the node runs cgroup v1".into(),
            };
            set(
                &mut self.node(&name).annotations,
                STATE,
                Some(state.annotation()),
            );
        }
    }

    pub(super) fn restate(&mut self, name: &str, version: Version, template: String) {
        let machine = self.machine(name);
        (machine.version, machine.template) = (Some(version.clone()), Some(template.clone()));
        let blueprint = &mut self.vms.get_mut(name).unwrap().blueprint;
        (blueprint.version, blueprint.template) = (version, template);
    }

    /// It leaves a paused control plane alone.
    pub(super) fn update_in_place(&mut self, name: &str) {
        let group = self.group(name).clone();
        if group.role == Role::ControlPlane && self.is_control_plane_paused {
            return;
        }
        for machine in &group.machines {
            let status = json!({"nodeInfo": {"kubeletVersion": machine.kubelet}});
            let metadata = json!({"annotations": machine.annotations});
            let object = json!({"metadata": metadata, "spec": {"version": machine.version}, "status": status});
            if progress(&object)["retryAfterSeconds"] == 0 {
                self.machine(&machine.name)
                    .annotations
                    .remove(UPDATE_IN_PROGRESS);
            }
        }
        let set = (group.role == Role::Worker).then(|| self.current_set(name));
        if group.machines.len() < group.replicas as usize {
            self.create_machine(name, &self.blueprint(name), set);
        } else if group
            .machines
            .iter()
            .all(|it| it.is_available() && !it.is_updating())
            && let Some(next) = group
                .machines
                .iter()
                .find(|it| self.is_outdated(&group, it))
        {
            assert_eq!(group.surge(), 0);
            if group.role == Role::ControlPlane {
                self.state_kubeadm_config();
            }
            if self.can_update(&group, next) {
                self.start_update(&group, &next.name, set);
            }
        }
        let group = self.group(name);
        for set in &mut group.sets {
            set.replicas = group
                .machines
                .iter()
                .filter(|it| it.set.as_ref() == Some(&set.name))
                .count() as u32;
        }
    }

    /// Whether the hook's patches cover the difference between the two KubeadmConfigs.
    fn can_update(&self, group: &Group, machine: &Machine) -> bool {
        let mut current = kubeadm_config(self.vms[&machine.name].has_local_mode);
        let desired = kubeadm_config(needs_local_mode(&group.version));
        let request = json!({
            "current": {"bootstrapConfig": current},
            "desired": {"bootstrapConfig": desired, "machine": {"spec": {"version": group.version}}},
        });
        let answer = Question {
            role: group.role,
            request: &request,
        }
        .answer(group.roll.as_ref());
        if let Some(patch) = answer["bootstrapConfigPatch"]["patch"].as_str() {
            let patch: Value =
                serde_json::from_slice(&BASE64_STANDARD.decode(patch).unwrap()).unwrap();
            assert_eq!(patch[0]["path"], "/spec/clusterConfiguration");
            current["spec"] = match patch[0]["op"] == "remove" {
                true => json!({}),
                false => json!({"clusterConfiguration": patch[0]["value"]}),
            };
        }
        group.role == Role::Worker || current == desired
    }

    fn start_update(&mut self, group: &Group, name: &str, set: Option<String>) {
        self.restate(name, group.version.clone(), group.template.name.clone());
        let blueprint = self.blueprint(&group.name);
        let vm = self.vms.get_mut(name).unwrap();
        (vm.blueprint, vm.has_local_mode) = (blueprint, needs_local_mode(&group.version));
        let machine = self.machine(name);
        machine
            .annotations
            .insert(UPDATE_IN_PROGRESS.into(), String::new());
        machine.set = set;
    }
}
