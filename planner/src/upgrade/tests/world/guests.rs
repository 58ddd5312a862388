//! Machines: how they are made, boot, fail and go.

use jiff::SignedDuration;
use refit_crds::{
    names::capi::{DELETE_MACHINE, SKIP_REMEDIATION},
    node::handoff::{CONFIGURED, STARTUP_TAINT},
    upgrade::Role,
    version::Version,
};

use super::{Blueprint, Vm, World, set_condition, template_ref};
use crate::cluster::{Connection, Group, GroupKind, Hold, Machine, Node, Observed};

/// What a KubeadmControlPlane waits for. It does not ask whether a Node is Ready.
const PODS_HEALTHY: &str = "APIServerPodHealthy";

pub fn has_pods(machine: &Machine) -> bool {
    machine
        .condition(PODS_HEALTHY)
        .is_some_and(|pods| pods.status == "True")
}

pub fn needs_local_mode(version: &Version) -> bool {
    (31..36).contains(&version.minor().minor)
}

impl World {
    pub fn is_reachable(&self) -> bool {
        self.snapshot.workload.get().is_some()
    }

    pub fn set_reachable(&mut self, reachable: bool) {
        if reachable && !self.is_reachable() {
            self.snapshot.workload = Observed::Read(Default::default());
            self.snapshot.connection = Connection::Since(self.now);
        } else if !reachable {
            self.snapshot.workload = Observed::Failed("no route".into());
        }
    }

    pub(super) fn create_machine(
        &mut self,
        group: &str,
        blueprint: &Blueprint,
        set: Option<String>,
    ) {
        let Some(image) = self.image_in(&blueprint.template) else {
            return;
        };
        let spares = &mut self.snapshot.spares;
        if let Some(index) = spares
            .iter()
            .position(|spare| spare.spec.machine.template == image)
        {
            spares.remove(index);
        }
        self.created
            .push((group.into(), blueprint.version.clone(), image.clone()));
        self.serial += 1;
        let name = format!("{group}-{}", self.serial);
        let is_in_pool = self.group(group).kind == GroupKind::Pool;
        let machine = Machine {
            name: name.clone(),
            version: (!is_in_pool).then(|| blueprint.version.clone()),
            template: (!is_in_pool).then(|| blueprint.template.clone()),
            set,
            created: Some(self.now),
            infrastructure: Some(template_ref("machine")),
            bootstrap: Some(name.clone()),
            ..Machine::default()
        };
        self.group(group).machines.push(machine);
        let has_local_mode = needs_local_mode(&blueprint.version);
        self.vms.insert(
            name,
            Vm {
                blueprint: blueprint.clone(),
                image,
                kubelet: None,
                has_local_mode,
            },
        );
    }

    /// A deletion for a rollout, as the policy `hold.refit.dev` judges it.
    pub(super) fn try_to_delete(&mut self, name: &str) -> bool {
        let machine = self.machine(name);
        let is_refused = match machine.hold {
            _ if machine.annotations.contains_key(DELETE_MACHINE) => false,
            Hold::Held => true,
            Hold::Guarded => machine.is_called_outdated(),
            Hold::Free => false,
        };
        if !is_refused && machine.deleting.is_none() {
            self.rolled_away.push(name.into());
            self.delete_by_hand(name);
        }
        !is_refused
    }

    pub(super) fn is_outdated(&self, group: &Group, machine: &Machine) -> bool {
        let vm = &self.vms[&machine.name];
        let has_other_config = group.role == Role::ControlPlane
            && vm.has_local_mode != needs_local_mode(&group.version);
        vm.blueprint != self.blueprint(&group.name) || has_other_config
    }

    /// Whether its node does its work, whatever its conditions say.
    pub fn is_healthy(&self, machine: &str) -> bool {
        let Vm { image, kubelet, .. } = &self.vms[machine];
        let is_unready = self.unready.contains(image) || self.unready.contains(machine);
        kubelet.is_some() && !self.sick.contains(image) && !is_unready
    }

    /// Drains finish, guests join, and conditions are summed up.
    pub fn boot(&mut self, name: &str) {
        let mut group = self.group(name).clone();
        let mut machines = std::mem::take(&mut group.machines);
        let (now, is_reachable) = (self.now, self.is_reachable());
        machines.retain(|it| {
            it.deleting.is_none() || self.undrainable.contains(&it.name) || !is_reachable
        });
        for machine in &mut machines {
            if is_reachable {
                self.report_node(&group, machine);
            }
            let is_paused = self.is_control_plane_paused && group.role == Role::ControlPlane;
            if group.kind != GroupKind::Pool && !is_paused {
                set_condition(
                    machine,
                    "UpToDate",
                    !self.is_outdated(&group, machine),
                    "",
                    now,
                );
            }
            let is_past_gate = !group.has_gate() || machine.gate() == Some(true);
            let is_available = is_reachable && self.is_healthy(&machine.name) && is_past_gate;
            set_condition(machine, "Available", is_available, "", now);
            if machine.deleting.is_some() {
                let message = "Drain not completed yet:\n* Pod db/db-0: cannot evict, budget db";
                set_condition(machine, "Deleting", true, message, now);
            }
        }
        self.group(name).machines = machines;
    }

    fn report_node(&mut self, group: &Group, machine: &mut Machine) {
        let vm = self.vms.get_mut(&machine.name).unwrap();
        vm.kubelet = vm
            .kubelet
            .take()
            .or_else(|| self.images.get(&vm.image)?.clone());
        let Some(kubelet) = vm.kubelet.clone() else {
            return;
        };
        let has_pods = !self.sick.contains(&vm.image);
        let is_unready = self.unready.contains(&vm.image) || self.unready.contains(&machine.name);
        if group.kind == GroupKind::Pool {
            machine.version = Some(kubelet.parse().unwrap());
        }
        machine.kubelet.get_or_insert(kubelet);
        machine.node_name = Some(machine.name.clone());
        machine.node.get_or_insert(Node {
            created: Some(self.now),
            ..Node::default()
        });
        let is_ready = !is_unready && (has_pods || group.role == Role::ControlPlane);
        set_condition(machine, "NodeReady", is_ready, "", self.now);
        set_condition(machine, PODS_HEALTHY, has_pods, "", self.now);
    }

    /// A MachineHealthCheck with this timeout. It leaves a control plane its quorum.
    pub fn check_health(&mut self, timeout: SignedDuration) {
        let mut unhealthy = Vec::new();
        let connected = match self.snapshot.connection {
            Connection::Since(time) => Some(time),
            Connection::NotReported | Connection::Lost => None,
        };
        for group in self.snapshot.groups().filter(|_| self.is_reachable()) {
            let since = |machine: &Machine| {
                machine
                    .turned("NodeReady")
                    .or(machine.created)
                    .max(connected)
            };
            let mut failed = group.members().filter(|machine| {
                let is_down =
                    machine.has_unready_node() || self.vms[&machine.name].kubelet.is_none();
                is_down
                    && since(machine) <= Some(self.now - timeout)
                    && !machine.annotations.contains_key(SKIP_REMEDIATION)
            });
            let working = group
                .members()
                .filter(|machine| self.is_healthy(&machine.name))
                .count();
            let is_quiet = group.machines.len() == group.members().count();
            match group.role {
                Role::Worker => unhealthy.extend(failed.map(|machine| machine.name.clone())),
                Role::ControlPlane
                    if is_quiet && working > (group.machines.len().max(1) - 1) / 2 =>
                {
                    unhealthy.extend(failed.next().map(|machine| machine.name.clone()));
                }
                Role::ControlPlane => {}
            }
        }
        unhealthy.iter().for_each(|name| self.delete_by_hand(name));
    }

    /// The node controller says this of every Node that it has not yet released.
    pub fn configure(&mut self, verdict: &str) {
        let machines = self
            .snapshot
            .groups_mut()
            .flat_map(|group| &mut group.machines);
        let nodes = machines.filter_map(|machine| machine.node.as_mut());
        for node in nodes.filter(|node| node.mark(CONFIGURED) != Some("true")) {
            node.annotations.insert(CONFIGURED.into(), verdict.into());
            node.taints
                .retain(|taint| taint.key != STARTUP_TAINT || verdict != "true");
        }
    }

    /// As after `clusterctl move`, before Cluster API has looked at the Machines again.
    pub fn lose_status(&mut self) {
        self.upgrade.status = None;
        for machine in self
            .snapshot
            .groups_mut()
            .flat_map(|group| &mut group.machines)
        {
            (machine.kubelet, machine.node_name, machine.node) = (None, None, None);
            machine.conditions.clear();
        }
    }
}
