//! A MachinePool's provider. It adds a node, and removes an outdated one as soon as that has joined.

use refit_crds::{
    capi::{MachinePool, ObjectRef},
    names::PROVEN_ANNOTATION,
};

use super::World;
use crate::cluster::{GroupKind, Machine, Rollout};

impl World {
    pub fn make_pool(&mut self, name: &str) {
        let template = self.group(name).template.name.clone();
        let (image, infrastructure) = (self.image_in(&template).unwrap(), format!("{name}-pool"));
        self.add_template(&infrastructure, &image);
        let group = self.group(name);
        group.object = ObjectRef::to::<MachinePool>(name);
        (group.kind, group.rollout) = (GroupKind::Pool, Rollout::ByProvider);
        group.template.name = infrastructure;
        group.sets.clear();
        for machine in &mut group.machines {
            (machine.template, machine.set) = (None, None);
            machine
                .conditions
                .retain(|condition| condition.type_ != "UpToDate");
            machine.annotations.remove(PROVEN_ANNOTATION);
        }
    }

    pub(super) fn roll_pool(&mut self, name: &str) {
        let (group, blueprint) = (self.group(name).clone(), self.blueprint(name));
        let image = self.image_in(&blueprint.template);
        let is_current = |machine: &&Machine| {
            let vm = &self.vms[&machine.name];
            vm.blueprint.version == blueprint.version && Some(&vm.image) == image.as_ref()
        };
        let (current, outdated): (Vec<_>, Vec<_>) = group.members().partition(is_current);
        let (count, replicas) = (current.len() + outdated.len(), group.replicas as usize);
        if count < replicas || (count == replicas && !outdated.is_empty()) {
            self.create_machine(name, &blueprint, None);
        } else if current.len() > replicas {
            self.delete_by_hand(&current[0].name);
        } else if count > replicas && current.iter().all(|machine| machine.kubelet.is_some()) {
            let victim = outdated
                .iter()
                .min_by_key(|machine| machine.has_ready_node());
            self.delete_by_hand(&victim.unwrap().name);
        }
    }
}
