//! The KubeadmControlPlane's controller.

use refit_crds::names::capi::DELETE_MACHINE;
use serde_json::json;

use super::{
    World,
    guests::{has_pods, needs_local_mode},
};
use crate::{cluster::Machine, write::kubeadm::LOCAL_MODE};

impl World {
    pub(super) fn state_kubeadm_config(&mut self) {
        let version = &self.snapshot.control_plane.version;
        self.kubeadm_config = json!({"kubernetesVersion": version});
        if needs_local_mode(version) {
            self.kubeadm_config["featureGates"] = json!({LOCAL_MODE: true});
        }
    }

    pub(super) fn roll_control_plane(&mut self) {
        let group = self.snapshot.control_plane.clone();
        let (machines, replicas) = (&group.machines, group.replicas as usize);
        if !self.is_reachable() || machines.iter().any(|machine| machine.deleting.is_some()) {
            return;
        }
        let outdated: Vec<_> = machines
            .iter()
            .filter(|it| self.is_outdated(&group, it))
            .collect();
        if !outdated.is_empty() {
            self.state_kubeadm_config();
        }
        let wanted = if outdated.is_empty() {
            replicas
        } else {
            replicas + group.surge() as usize
        };
        if machines.len() < wanted {
            if machines.iter().all(has_pods) {
                self.create_machine(&group.name, &self.blueprint(&group.name), None);
            }
            return;
        }
        if outdated.is_empty() && machines.len() == replicas {
            return;
        }
        let is_annotated = |machine: &&Machine| machine.annotations.contains_key(DELETE_MACHINE);
        let has_failed_pods = |machine: &&Machine| machine.kubelet.is_some() && !has_pods(machine);
        let victim = (outdated.iter().copied().find(is_annotated))
            .or(machines.iter().find(is_annotated))
            .or(outdated.iter().copied().find(has_failed_pods))
            .or(outdated.first().copied())
            .unwrap_or(&machines[0]);
        if machines
            .iter()
            .all(|machine| machine.name == victim.name || has_pods(machine))
        {
            self.try_to_delete(&victim.name);
        }
    }
}
