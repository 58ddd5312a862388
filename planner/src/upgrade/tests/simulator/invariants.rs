//! The invariants that must hold after every event. They are judged by what the world knows, and
//! never by the planner's own view of a Machine.

use std::collections::{BTreeMap, BTreeSet};

use refit_crds::{
    names::capi::DELETE_MACHINE,
    upgrade::{Approval, Role},
};

use super::{checklist::Order, setup::Setup};
use crate::{
    admit::window,
    cluster::{Group, GroupKind, Hold, Machine, Snapshot},
    upgrade::tests::world::World,
    write::Action,
};

macro_rules! ensure {
    ($holds:expr, $($message:tt)*) => {
        if !$holds {
            return Err(format!($($message)*));
        }
    };
}
pub(super) use ensure;

#[derive(Default)]
pub struct Watch {
    /// The reasons, codes and writes that the run has come to.
    pub seen: BTreeSet<String>,
    pub order: Order,
    /// Someone has broken or deleted a node, which a good image cannot help.
    pub has_broken_nodes: bool,
    /// Someone other than Refit has changed a version.
    pub has_foreign_versions: bool,
    /// The Machines that have worked with the right kubelet.
    worthy: BTreeSet<String>,
    /// The Machines that the cluster began with, or that the manager has put to work. It cannot keep any other.
    known: BTreeSet<String>,
    /// By group, how many worthy Machines it could spare. Cluster API acts on what the manager last
    /// allowed, so this is the best figure since then, less what has been taken.
    surplus: BTreeMap<String, i64>,
    /// By group, how many known Machines it lacked when the manager last looked.
    shortage: BTreeMap<String, i64>,
}

impl Watch {
    pub fn new(world: &World) -> Self {
        let mut watch = Self {
            known: world.machine_names(),
            ..Self::default()
        };
        watch.look(world, true);
        watch
    }

    fn look(&mut self, world: &World, is_whole_pass: bool) {
        for (_, machine) in world.snapshot.machines() {
            let vm = &world.vms[&machine.name];
            if world.is_healthy(&machine.name)
                && vm.kubelet == Some(vm.blueprint.version.to_string())
            {
                self.worthy.insert(machine.name.clone());
                if is_whole_pass
                    && machine.is_available()
                    && (machine.has_proof_record() || machine.gate() == Some(true))
                {
                    self.known.insert(machine.name.clone());
                }
            }
        }
        for group in world.snapshot.groups() {
            let worthy = group
                .members()
                .filter(|machine| self.worthy.contains(&machine.name));
            let surplus = worthy.count() as i64 - i64::from(group.replicas);
            if is_whole_pass {
                let known = group
                    .members()
                    .filter(|machine| self.known.contains(&machine.name));
                self.shortage.insert(
                    group.name.clone(),
                    i64::from(group.replicas) - known.count() as i64,
                );
            }
            let best = self.surplus.entry(group.name.clone()).or_default();
            *best = if is_whole_pass {
                surplus
            } else {
                surplus.max(*best)
            };
        }
    }

    pub fn check(
        &mut self,
        world: &mut World,
        setup: &Setup,
        before: &Snapshot,
        is_whole_pass: bool,
    ) -> Result<(), String> {
        let (deleted, actions) = (
            std::mem::take(&mut world.rolled_away),
            std::mem::take(&mut world.applied),
        );
        self.note_coverage(world, &actions);
        self.no_node_is_lost(world, setup, &deleted)?;
        self.look(world, is_whole_pass);
        for action in &actions {
            quorum_is_kept(world, before, action)?;
            self.no_good_image_is_blamed(action)?;
            nothing_is_disrupted_unasked(world, before, action)?;
        }
        self.order.check(world, before)?;
        self.skew_holds(world)
    }

    fn note_coverage(&mut self, world: &World, actions: &[Action]) {
        for action in actions {
            self.seen.extend(match action {
                Action::Patch(patch) => patch.event.as_ref().map(|(reason, _)| (*reason).into()),
                Action::DeleteMachine { .. } => Some("DeleteMachine".into()),
                Action::PatchPool { .. } => Some("PatchPool".into()),
                Action::PatchTopology { .. } => Some("PatchTopology".into()),
                Action::CreateSpare(_) => Some("CreateSpare".into()),
                _ => None,
            });
        }
        if let Some(status) = &world.upgrade.status {
            self.seen
                .extend(status.findings.iter().map(|finding| finding.code.clone()));
            self.seen
                .extend(status.waiting.iter().map(|wait| wait.reason.clone()));
        }
    }

    fn no_node_is_lost(
        &mut self,
        world: &World,
        setup: &Setup,
        deleted: &[String],
    ) -> Result<(), String> {
        for (group, setup) in world.snapshot.groups().zip(&setup.groups) {
            let victims = group
                .machines
                .iter()
                .filter(|machine| deleted.contains(&machine.name));
            let victims: Vec<_> = victims
                .filter(|machine| self.worthy.contains(&machine.name))
                .collect();
            let others = group.members().filter(|machine| {
                let vm = &world.vms[&machine.name];
                let has_just_come = world.is_healthy(&machine.name)
                    && vm.kubelet == Some(vm.blueprint.version.to_string());
                has_just_come || self.worthy.contains(&machine.name)
            });
            let surplus = self.surplus.get_mut(&group.name).unwrap();
            let now = others.clone().count() as i64 - i64::from(group.replicas);
            *surplus = now.max(*surplus - victims.len() as i64);
            for victim in victims {
                let is_asked_for = victim
                    .annotations
                    .get(DELETE_MACHINE)
                    .is_some_and(|by| by != "refit");
                // A set that shrinks takes any of its Machines, and so does a control plane.
                let is_scaled_away =
                    world.vms[&victim.name].blueprint == world.blueprint(&group.name);
                if is_asked_for
                    || is_scaled_away
                    || !world.is_healthy(&victim.name)
                    || !self.known.contains(&victim.name)
                {
                    continue;
                }
                // The user's own budget counts once a node of a later revision has worked.
                let as_written = Group {
                    pace: setup.pace(),
                    ..group.clone()
                };
                let is_other = |name: &&String| {
                    name.starts_with(&group.name)
                        && world.vms[*name].blueprint != world.vms[&victim.name].blueprint
                };
                let has_proof = self.worthy.iter().any(|name| {
                    is_other(&name)
                        && (serial(name) > serial(&victim.name)
                            || world.vms[name].blueprint == world.blueprint(&group.name))
                });
                let allowed = u32::from(as_written.surge() == 0).max(if has_proof {
                    as_written.budget()
                } else {
                    0
                });
                ensure!(
                    *surplus >= -i64::from(allowed).max(self.shortage[&group.name]),
                    "I1: {} was given up for no proven node",
                    victim.name
                );
            }
        }
        Ok(())
    }

    fn no_good_image_is_blamed(&self, action: &Action) -> Result<(), String> {
        let Action::Patch(patch) = action else {
            return Ok(());
        };
        let evidence = patch.roll.as_ref().and_then(|roll| roll.evidence.as_ref());
        if let Some((evidence, failure)) = evidence.and_then(|it| Some((it, it.failure.as_ref()?)))
        {
            let is_good = evidence.image == format!("Good-{}", evidence.version);
            let cause = &failure.finding.message;
            ensure!(
                !is_good || self.has_broken_nodes,
                "I3: {} is blamed: {cause}",
                evidence.image
            );
        }
        Ok(())
    }

    fn skew_holds(&self, world: &World) -> Result<(), String> {
        let minors = |role| {
            let machines = world
                .snapshot
                .machines()
                .filter(move |(group, _)| group.role == role);
            machines.map(|(_, machine)| world.vms[&machine.name].blueprint.version.minor().minor)
        };
        let (oldest, newest) = (
            minors(Role::ControlPlane).min().unwrap(),
            minors(Role::ControlPlane).max().unwrap(),
        );
        let fits = newest - oldest <= 1 && minors(Role::Worker).all(|kubelet| kubelet <= oldest);
        ensure!(
            fits || self.has_foreign_versions,
            "skew: the control plane spans 1.{oldest} to 1.{newest}"
        );
        Ok(())
    }
}

fn serial(machine: &str) -> u32 {
    machine.rsplit('-').next().unwrap().parse().unwrap()
}

fn quorum_is_kept(world: &World, before: &Snapshot, action: &Action) -> Result<(), String> {
    let Action::DeleteMachine { machine } = action else {
        return Ok(());
    };
    let others = before
        .control_plane
        .machines
        .iter()
        .filter(|other| other.name != *machine);
    let standing = others.clone().filter(|other| other.deleting.is_none());
    let votes = |other: &&Machine| {
        let vm = &world.vms[&other.name];
        vm.kubelet.is_some() && !world.sick.contains(&vm.image)
    };
    // A node that has only just failed is still reported as working.
    let has_working = standing
        .clone()
        .any(|other| world.is_healthy(&other.name) || other.works());
    let has_quorum = standing.filter(votes).count() > others.count() / 2;
    ensure!(
        has_working && has_quorum,
        "I2: deleting {machine} left no quorum"
    );
    Ok(())
}

fn nothing_is_disrupted_unasked(
    world: &World,
    before: &Snapshot,
    action: &Action,
) -> Result<(), String> {
    let spec = &world.upgrade.spec;
    let is_deleted = world.upgrade.metadata.deletion_timestamp.is_some();
    let is_window_open = window::is_open(&spec.windows, world.now);
    let find = |name: &str| {
        before
            .machines()
            .find(|(_, machine)| machine.name == name)
            .unwrap()
    };
    let released = match action {
        Action::SetGate {
            machine,
            open: true,
            reason: "Checked",
            ..
        } => {
            Some(find(machine)).filter(|(_, it)| !it.has_proof_record() && it.gate() != Some(true))
        }
        Action::Hold {
            machine,
            hold: Hold::Free,
        } if !is_deleted => Some(find(machine))
            .filter(|(group, it)| !group.has_revision(it) && it.has_proof_record()),
        _ => None,
    };
    if let Some((group, machine)) = released.filter(|(group, _)| group.kind != GroupKind::Pool) {
        let records = before.topology.as_ref().map(|topology| &topology.records);
        let roll = group
            .roll
            .as_ref()
            .or_else(|| records?.get(&group.name)?.roll.as_ref());
        let is_exempt =
            group.role == Role::ControlPlane || roll.is_some_and(|roll| roll.goes_back());
        ensure!(
            !spec.suspend,
            "I7: {} was passed or released while suspended",
            machine.name
        );
        ensure!(
            is_window_open || is_exempt,
            "I7: {} was passed outside the window",
            machine.name
        );
    }
    let Action::Patch(patch) = action else {
        return Ok(());
    };
    let (Some(revision), Some(roll)) = (&patch.revision, &patch.roll) else {
        return Ok(());
    };
    let group = before
        .groups()
        .find(|group| group.object == patch.object)
        .unwrap();
    if roll.given_up.is_none() {
        let goes_back = revision.version < roll.from.version;
        let is_asked_for = spec.rollback.is_some() && revision.version < group.version;
        let is_lowered = goes_back && revision.version < group.version;
        ensure!(
            !is_lowered || spec.rollback.is_some(),
            "I7: {} was lowered unasked",
            group.name
        );
        ensure!(
            !spec.suspend,
            "I7: {} was patched while suspended",
            group.name
        );
        let mut approved = spec.approved_plan.iter();
        let is_approved = spec.approval == Approval::Automatic
            || approved.any(|step| step.group == group.name && step.template == revision.image)
            || spec.approved_templates.get(&group.name) == Some(&revision.image);
        let repeats = group
            .running()
            .is_some_and(|running| running.to == *revision);
        ensure!(
            is_approved || goes_back || is_asked_for || repeats,
            "I7: the step of {} was not approved",
            group.name
        );
    }
    Ok(())
}
