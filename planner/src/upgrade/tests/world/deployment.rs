//! The MachineDeployment's and the MachineSet's controllers, and the policy `bounds.refit.dev`.

use refit_crds::names::capi::DELETE_MACHINE;

use super::World;
use crate::cluster::{Floor, Group, MachineSet, Rollout};

/// A MachineSet as the rollout counts it.
struct Tally {
    index: usize,
    spec: u32,
    /// What the rollout wants `spec` to be.
    intent: u32,
    machines: u32,
    available: u32,
}

fn tally(group: &Group, index: usize) -> Tally {
    let set = &group.sets[index];
    let machines = group
        .machines
        .iter()
        .filter(|machine| machine.set.as_ref() == Some(&set.name));
    Tally {
        index,
        spec: set.replicas,
        intent: set.replicas,
        machines: machines.clone().count() as u32,
        available: machines
            .filter(|it| it.is_available() && it.deleting.is_none())
            .count() as u32,
    }
}

fn is_admitted(set: &MachineSet, replicas: u32, desired: u32) -> bool {
    let floor = match set.floor {
        None => 0,
        Some(Floor::Desired) => desired,
        Some(Floor::Machines(count)) => count,
    };
    replicas >= floor.min(set.replicas)
        && replicas <= set.ceiling.unwrap_or(u32::MAX).max(set.replicas)
}

fn plan_new(group: &Group, new: &mut Tally, old: &[Tally]) {
    let surge = if group.rollout == Rollout::OnDelete {
        0
    } else {
        group.surge()
    };
    let taken: u32 = old
        .iter()
        .chain([&*new])
        .map(|set| set.spec.max(set.machines))
        .sum();
    let room = (group.replicas + surge).saturating_sub(taken);
    new.intent = (new.spec + room).min(group.replicas);
}

fn plan_old(group: &Group, new: &Tally, old: &mut [Tally]) {
    // With neither a surge nor a budget, Cluster API takes a budget of 1.
    let budget = group.budget().max(u32::from(group.surge() == 0));
    let least = group.replicas.saturating_sub(budget);
    let sum = |count: fn(&Tally) -> u32| old.iter().chain([new]).map(count).sum::<u32>();
    let pending = sum(|set| set.machines.saturating_sub(set.intent.min(set.spec)));
    let unavailable = new.spec.saturating_sub(new.available);
    let mut surplus = sum(|set| set.spec).saturating_sub(pending + least + unavailable);
    let mut available = sum(|set| set.available);
    for only_unavailable in [true, false] {
        for set in old.iter_mut() {
            let most = if only_unavailable {
                set.intent.saturating_sub(set.available)
            } else {
                set.intent
            };
            let mut wanted = set.intent - most.min(surplus);
            if set.available > 0 && wanted < set.intent {
                let spare = available.saturating_sub(least);
                wanted = wanted
                    .max(set.machines.saturating_sub(spare))
                    .min(set.intent);
                available = available
                    .saturating_sub(set.available.min(set.machines.saturating_sub(wanted)));
            }
            surplus -= set.intent - wanted;
            set.intent = wanted;
        }
    }
    // Its way out of a deadlock over an old Machine that is unavailable.
    let is_still = old
        .iter()
        .chain([new])
        .all(|set| set.spec == set.machines && set.intent == set.spec);
    let stuck = old
        .iter_mut()
        .find(|set| set.available < set.machines && set.spec > 0);
    if let Some(set) = stuck.filter(|_| is_still && new.available == new.machines) {
        set.intent -= 1;
    }
}

impl World {
    /// The name of the MachineSet that matches the group. It is made if there is none.
    pub(super) fn current_set(&mut self, group: &str) -> String {
        let blueprint = self.blueprint(group);
        let sets = self.group(group).sets.clone();
        if let Some(set) = sets
            .iter()
            .find(|set| self.set_blueprints[&set.name] == blueprint)
        {
            return set.name.clone();
        }
        let name = format!("{group}-set{}", self.set_blueprints.len());
        self.set_blueprints.insert(name.clone(), blueprint);
        self.group(group).sets.push(MachineSet {
            name: name.clone(),
            ..MachineSet::default()
        });
        name
    }

    pub(super) fn roll_deployment(&mut self, name: &str) {
        let current = self.current_set(name);
        let group = self.group(name);
        let mut old: Vec<_> = (0..group.sets.len())
            .map(|index| tally(group, index))
            .collect();
        let mut new = old.remove(
            group
                .sets
                .iter()
                .position(|set| set.name == current)
                .unwrap(),
        );
        plan_new(group, &mut new, &old);
        if group.rollout == Rollout::OnDelete {
            old.iter_mut()
                .for_each(|set| set.intent = set.spec.min(set.machines));
        } else {
            plan_old(group, &new, &mut old);
        }
        // The new set is written first, and the first refusal ends the pass.
        for Tally { index, intent, .. } in [new].into_iter().chain(old) {
            if !is_admitted(&group.sets[index], intent, group.replicas) {
                break;
            }
            group.sets[index].replicas = intent;
        }
        group
            .sets
            .clone()
            .iter()
            .for_each(|set| self.sync_set(name, set));

        let group = self.group(name);
        let is_in_use = |set: &MachineSet| {
            group
                .machines
                .iter()
                .any(|it| it.set.as_ref() == Some(&set.name))
        };
        let kept = group
            .sets
            .iter()
            .filter(|set| set.replicas > 0 || set.name == current || is_in_use(set));
        group.sets = kept.cloned().collect();
    }

    fn sync_set(&mut self, name: &str, set: &MachineSet) {
        let group = self.group(name).clone();
        let in_set = group
            .machines
            .iter()
            .filter(|it| it.set.as_ref() == Some(&set.name));
        let mut machines: Vec<_> = in_set.collect();
        machines.sort_by_key(|machine| {
            let is_annotated = machine.annotations.contains_key(DELETE_MACHINE);
            (
                machine.deleting.is_none(),
                !is_annotated,
                machine.has_ready_node(),
            )
        });
        for machine in machines
            .iter()
            .take(machines.len().saturating_sub(set.replicas as usize))
        {
            self.try_to_delete(&machine.name);
        }

        let blueprint = self.set_blueprints[&set.name].clone();
        let control_plane = &self.snapshot.control_plane;
        let is_stable = control_plane
            .machines
            .iter()
            .all(|it| it.version.as_ref() == Some(&control_plane.version));
        let is_in_skew =
            blueprint.version.minor() == control_plane.version.minor() || group.skips_skew_check();
        if is_stable && is_in_skew && blueprint.version.minor() <= control_plane.version.minor() {
            for _ in machines.len()..set.replicas as usize {
                self.create_machine(name, &blueprint, Some(set.name.clone()));
            }
        }
    }
}
