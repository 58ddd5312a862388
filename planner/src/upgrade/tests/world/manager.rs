//! The manager: it observes, plans and applies, and may be killed after any write.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use refit_crds::{names, spare::SpareVM};

use super::{World, set, set_condition};
use crate::{
    cluster::{Hold, Observed, Snapshot, pin, read},
    upgrade::{Plan, gate_objects, must_stay, plan},
    write::{Action, GroupPatch, kubeadm::LOCAL_MODE, lift_all},
};

impl World {
    pub fn observe(&self) -> Snapshot {
        let mut snapshot = self.snapshot.clone();
        snapshot.offer = self.upgrade.offer();
        snapshot.provider = snapshot.provider.map(|it| pin::overlay(&self.upgrade, it));
        read::interpret(&self.upgrade, &mut snapshot);
        let wanted = gate_objects(&self.upgrade, &snapshot).into_iter();
        match &mut snapshot.workload {
            Observed::Read(workload) => {
                let found = wanted.map(|it| (it.clone(), self.objects.get(&it.name).cloned()));
                workload.gate_objects.extend(found);
            }
            Observed::Failed(_) | Observed::NotRead => snapshot.attach(BTreeMap::new()),
        }
        self.observe_add_on(&mut snapshot);
        snapshot
    }

    pub fn plan(&self) -> Plan {
        plan(&self.upgrade, &self.observe(), None, self.now)
    }

    /// One pass, which is killed after `limit` writes. Whether it got to its end.
    pub fn reconcile_until_killed(&mut self, limit: usize) -> bool {
        let Plan {
            actions, status, ..
        } = self.plan();
        let is_whole = actions.len() <= limit;
        if is_whole {
            self.upgrade.status = Some(status);
        }
        actions
            .into_iter()
            .take(limit)
            .for_each(|action| self.apply(action));
        if !is_whole {
            self.forget_backup();
        }
        is_whole
    }

    pub fn reconcile(&mut self) {
        self.reconcile_until_killed(usize::MAX);
    }

    /// The manager's first pass, while it has no provider to plan with.
    pub(super) fn put_up_guards(&mut self) {
        self.reconcile();
        self.upgrade.status = None;
        self.applied.clear();
    }

    pub fn delete_upgrade(&mut self) {
        self.upgrade.metadata.deletion_timestamp = Some(Time(self.now));
    }

    /// Lets a deleted ClusterUpgrade go, if it may. Whether it went.
    pub fn let_go(&mut self) -> bool {
        let snapshot = self.observe();
        let may_go = !must_stay(&self.upgrade, &snapshot);
        if may_go {
            lift_all(&snapshot)
                .into_iter()
                .for_each(|action| self.apply(action));
        }
        may_go
    }

    pub fn apply(&mut self, action: Action) {
        self.applied.push(action.clone());
        self.apply_around(&action);
        let now = self.now;
        match action {
            Action::CreateTemplate { reference, object } => {
                drop(self.snapshot.templates.insert(reference, object))
            }
            Action::DeleteTemplate(reference) => drop(self.snapshot.templates.remove(&reference)),
            Action::PatchPool {
                reference, spec, ..
            } => self.snapshot.templates.get_mut(&reference).unwrap()["spec"] = spec,
            Action::PatchTopology { patch, .. } => self.patch_topology(&patch),
            Action::Patch(patch) => self.patch_group(*patch),
            Action::Bound {
                set,
                floor,
                ceiling,
            } => {
                let mut sets = self.snapshot.groups_mut().flat_map(|group| &mut group.sets);
                let set = sets.find(|it| it.name == set).unwrap();
                (set.floor, set.ceiling) = (floor, ceiling);
            }
            Action::SetGate {
                machine,
                open,
                reason,
                ..
            } => {
                let machine = self.machine(&machine);
                set_condition(machine, names::NODE_CHECKED, open, "", now);
                machine.conditions.last_mut().unwrap().reason = reason.into();
            }
            Action::ResetGate { machine } => self
                .machine(&machine)
                .conditions
                .retain(|it| it.type_ != names::NODE_CHECKED),
            Action::Restate {
                machine, revision, ..
            } => self.restate(&machine, revision.version, revision.machine_template),
            Action::Hold { machine, hold } => self.machine(&machine).hold = hold,
            Action::ProveHold { machine } => assert_eq!(self.machine(&machine).hold, Hold::Held),
            Action::DeleteMachine { machine } => {
                assert!(self.try_to_delete(&machine), "{machine} is held")
            }
            Action::FenceCluster(fence) => self.snapshot.fence = fence,
            Action::EndGivenUp => self.edit(|spec| spec.given_up = None),
            Action::Record(history) => self.snapshot.history = Some(history),
            Action::Annotate {
                machine,
                key,
                value,
            } => set(&mut self.machine(&machine).annotations, key, value),
            Action::MarkNode { node, key, value } => {
                set(&mut self.node(&node).annotations, key, value)
            }
            Action::OrderUpgrade { node, order } => self.node(&node).order = order,
            Action::TaintNode { node, taints, .. } => self.node(&node).taints = taints,
            Action::EditKubeadm(edit) => edit.apply(&mut self.kubeadm_config),
            Action::CreateSpare(spec) => {
                self.serial += 1;
                let name = format!("spare-{}", self.serial);
                self.snapshot.spares.push(SpareVM::new(&name, *spec));
            }
            Action::DeleteSpare { name, .. } => self
                .snapshot
                .spares
                .retain(|it| it.metadata.name.as_ref() != Some(&name)),
            Action::PatchConfig { config, patch } => {
                let gate = patch["spec"]["clusterConfiguration"]["featureGates"].get(LOCAL_MODE);
                if let Some((gate, vm)) = gate.zip(self.vms.get_mut(&config)) {
                    vm.has_local_mode = *gate == true;
                }
            }
            Action::PatchBootstrap { .. }
            | Action::ApplyClass(_)
            | Action::StartJob { .. }
            | Action::Log { .. }
            | Action::BackUp(_)
            | Action::PatchRelease { .. } => {}
        }
    }

    fn patch_group(&mut self, patch: GroupPatch) {
        self.is_control_plane_paused = patch.paused.unwrap_or(self.is_control_plane_paused);
        let group = self
            .snapshot
            .groups_mut()
            .find(|group| group.object == patch.object)
            .unwrap();
        group.roll = patch.roll;
        group.fence = patch.fence.unwrap_or(group.fence.clone());
        if let Some(revision) = patch.revision {
            (group.version, group.template.name) = (revision.version, revision.machine_template);
        }
        group.skipped_checks = patch.skipped_checks.unwrap_or(group.skipped_checks.clone());
        group.readiness_gates = patch
            .readiness_gates
            .unwrap_or(group.readiness_gates.clone());
        group.pace = patch.pace.unwrap_or(group.pace.clone());
    }
}
