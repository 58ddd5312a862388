//! What can happen to a cluster, and who does it.

use fastrand::Rng;
use jiff::SignedDuration;
use refit_crds::{
    names::capi::DELETE_MACHINE,
    node::upgrade::Phase,
    upgrade::{Role, Rollback},
};
use serde_json::json;

use super::{
    Simulation,
    setup::{Backend, Quality, version},
};
use crate::{
    cluster::{Group, GroupKind, Snapshot},
    upgrade::tests::world::{v, variable},
};

/// Numbers are taken modulo what there is, so that any event fits any cluster.
#[derive(Clone, Copy, Debug)]
pub enum Event {
    Manager,
    /// The manager is killed after so many writes.
    Killed(usize),
    ClusterApi,
    /// Cluster API gets to one group only.
    ClusterApiOn(usize),
    /// The node agents, the Jobs of gates and tasks, Flux, and a backup that is under way.
    Agents,
    HealthCheck,
    Minutes(i64),
    Reachable(bool),
    LoseStatus,
    /// A node that has worked stops being Ready.
    FallSick(usize),
    Operator(Request),
    /// Someone acts on one group.
    Edit(usize, Edit),
}

/// What the cluster's operator asks of Refit.
#[derive(Clone, Copy, Debug)]
pub enum Request {
    Map(u64, Quality),
    Aim(u64),
    Suspend(bool),
    Approve,
    Retry,
    RollBack,
    Abort,
    Delete,
}

#[derive(Clone, Copy, Debug)]
pub enum Edit {
    // By an autoscaler.
    Scale(u32),
    RemoveNewest,
    // By a GitOps tool.
    DropGates,
    ApplyPace,
    PutBack,
    // By a person.
    PointAt(Quality),
    RaiseVersion,
    AskForRollout,
    DeleteMachine(usize),
}

pub fn random(rng: &mut Rng, count: usize) -> Vec<Event> {
    // Each run has a temper of its own. A calm one gets further.
    let unrest = rng.u32(2..16);
    let mut is_manager_down = false;
    let mut next = || {
        if rng.u32(..if is_manager_down { 8 } else { 40 }) == 0 {
            is_manager_down = !is_manager_down;
        }
        match rng.u32(..100) {
            roll if roll < unrest => disturbance(rng),
            0..50 if is_manager_down => Event::ClusterApi,
            0..20 => Event::Killed(rng.usize(..5)),
            20..50 => Event::Manager,
            50..57 => Event::ClusterApiOn(rng.usize(..3)),
            57..80 => Event::ClusterApi,
            80..89 => Event::Agents,
            89..93 => Event::HealthCheck,
            93..96 => Event::Minutes(rng.choice([1, 1, 6, 20]).unwrap()),
            96..98 => Event::Reachable(true),
            _ => Event::Operator(
                rng.choice([Request::Approve, Request::Suspend(false)])
                    .unwrap(),
            ),
        }
    };
    (0..count).map(|_| next()).collect()
}

fn disturbance(rng: &mut Rng) -> Event {
    let group = rng.usize(..3);
    match rng.u32(..48) {
        0..3 => Event::Reachable(false),
        3..5 => Event::LoseStatus,
        5..7 => Event::FallSick(rng.usize(..12)),
        7..15 => Event::Operator(Request::Map(rng.u64(..3), Quality::random(rng))),
        15..17 => Event::Operator(Request::Aim(rng.u64(..3))),
        17..19 => Event::Operator(Request::Suspend(true)),
        19 => Event::Operator(Request::Retry),
        20 => Event::Operator(rng.choice([Request::Retry, Request::Abort]).unwrap()),
        21..22 => Event::Operator(Request::RollBack),
        22..23 => Event::Operator(Request::Delete),
        23..28 => Event::Edit(group, Edit::Scale(rng.u32(..6))),
        28..30 => Event::Edit(group, Edit::RemoveNewest),
        30..33 => Event::Edit(group, Edit::DropGates),
        33..36 => Event::Edit(group, Edit::ApplyPace),
        36..38 => Event::Edit(group, Edit::PutBack),
        38..42 => Event::Edit(group, Edit::PointAt(Quality::random(rng))),
        42..43 => Event::Edit(group, Edit::RaiseVersion),
        43..45 => Event::Edit(group, Edit::AskForRollout),
        _ => Event::Edit(group, Edit::DeleteMachine(rng.usize(..6))),
    }
}

impl Simulation {
    pub(super) fn step(&mut self, event: Event) -> Result<(), String> {
        if self.is_over {
            return Ok(());
        }
        let is_deleted = self.world.upgrade.metadata.deletion_timestamp.is_some();
        if is_deleted && matches!(event, Event::Manager) {
            let observed = self.world.observe();
            if self.world.let_go() {
                self.is_over = true;
                return self.leave_to_cluster_api(&observed);
            }
        }
        let before = self.world.snapshot.clone();
        let is_whole_pass = self.happen(event);
        self.watch
            .check(&mut self.world, &self.setup, &before, is_whole_pass)
    }

    /// No roll that was running may cost a node once its ClusterUpgrade has gone. What Cluster API
    /// does to the other groups is not Refit's concern any more.
    fn leave_to_cluster_api(&mut self, last_seen: &Snapshot) -> Result<(), String> {
        let mut world = self.world.clone();
        world.applied.clear();
        let held = last_seen.groups().filter(|group| group.running().is_some());
        for group in held.cycle().take(20) {
            world.roll(&group.name);
            self.watch
                .check(&mut world, &self.setup, last_seen, false)?;
        }
        Ok(())
    }

    /// Whether it was a whole pass of the manager.
    fn happen(&mut self, event: Event) -> bool {
        let world = &mut self.world;
        let groups = world.group_names();
        match event {
            Event::Manager => return world.reconcile_until_killed(usize::MAX),
            Event::Killed(writes) => return world.reconcile_until_killed(writes),
            Event::ClusterApi => world.roll_all(),
            Event::ClusterApiOn(group) => world.roll(&groups[group % groups.len()]),
            Event::Agents => self.run_agents(),
            Event::HealthCheck => {
                groups.iter().for_each(|group| world.boot(group));
                world.check_health(SignedDuration::from_mins(5));
            }
            Event::Minutes(minutes) => {
                // In that time, whatever can come up does.
                self.let_nodes_come_up();
                self.world.now += SignedDuration::from_mins(minutes);
            }
            Event::Reachable(reachable) => world.set_reachable(reachable),
            // A move also loses the Nodes' orders in this model, so none is made in place.
            Event::LoseStatus if self.setup.backend == Backend::InPlace => {
                world.upgrade.status = None
            }
            Event::LoseStatus => world.lose_status(),
            Event::FallSick(index) => {
                let machines: Vec<_> = world.machine_names().into_iter().collect();
                let machine = machines[index % machines.len()].clone();
                // A control plane has to be able to get over it.
                let has_peers =
                    !machine.starts_with("cp") || world.snapshot.control_plane.up_to_date() >= 3;
                if has_peers && self.setup.backend != Backend::InPlace {
                    self.watch.has_broken_nodes = true;
                    world.unready.insert(machine);
                }
            }
            Event::Operator(request) => self.ask(request),
            Event::Edit(group, edit) => {
                let group = world.group(&groups[group % groups.len()]).clone();
                self.edit(&group, edit);
            }
        }
        false
    }

    fn let_nodes_come_up(&mut self) {
        for _ in 0..2 {
            self.world
                .group_names()
                .iter()
                .for_each(|group| self.world.boot(group));
            self.run_agents();
        }
    }

    fn run_agents(&mut self) {
        if !self.world.is_reachable() {
            return;
        }
        self.world.configure("true");
        self.world.answer(Phase::Done);
        let mut succeeds = || self.luck.as_mut().is_none_or(|luck| luck.u32(..4) > 0);
        for job in self
            .world
            .objects
            .values_mut()
            .filter(|job| job["status"].is_null())
        {
            // A gate that fails would speak against a good image.
            let is_gate = variable(job, "REFIT_AT").is_empty();
            let ending = if is_gate || succeeds() {
                "Complete"
            } else {
                "Failed"
            };
            job["status"] = json!({"conditions": [{"type": ending, "status": "True"}]});
        }
        self.world.run_flux(succeeds());
        self.world.end_backup(succeeds());
    }

    fn ask(&mut self, request: Request) {
        let (world, first) = (&mut self.world, self.setup.first);
        let minor = |offset: u64| first + offset % (self.setup.last - first + 1);
        match request {
            Request::Map(offset, quality) => {
                let image = quality.upload(world, minor(offset));
                world.remap(&version(minor(offset)), &image);
            }
            Request::Aim(offset) => {
                world.edit(|spec| spec.rollback = None);
                world.aim(&format!("1.{}", minor(offset)));
            }
            Request::Suspend(suspend) if suspend != world.upgrade.spec.suspend => {
                world.edit(|spec| spec.suspend = suspend)
            }
            Request::Suspend(_) => {}
            Request::Approve => {
                if let Some(unapproved) = world.status().unapproved {
                    world.edit(|spec| spec.approved_plan = unapproved.plan);
                }
            }
            Request::Retry => {
                world.edit(|spec| spec.retry = Some(spec.retry.unwrap_or_default() + 1))
            }
            Request::RollBack => {
                let from = world.snapshot.control_plane.version.minor();
                if from.minor > first {
                    world.edit(|spec| {
                        spec.rollback = Some(Rollback {
                            from,
                            skip_kubeadm_skew_check: true,
                        })
                    });
                    world.aim(&from.previous().to_string());
                }
            }
            Request::Abort => world.abort(),
            Request::Delete => world.delete_upgrade(),
        }
    }

    fn edit(&mut self, group: &Group, edit: Edit) {
        let (world, name) = (&mut self.world, group.name.as_str());
        let is_topology = self.setup.backend == Backend::Topology;
        let is_deployment = group.kind == GroupKind::Deployment;
        // The model has no replacement beside the hooks.
        let is_in_place = self.setup.backend == Backend::InPlace;
        match edit {
            Edit::DropGates if is_topology && is_deployment => {
                world.topology_entry(name)["readinessGates"] = json!(null)
            }
            Edit::DropGates => world.group(name).readiness_gates.clear(),
            _ if is_in_place => {}
            Edit::Scale(count) if group.role == Role::ControlPlane => {
                let sizes = if group.surge() == 0 {
                    [3, 3, 5]
                } else {
                    [1, 3, 5]
                };
                world.group(name).replicas = sizes[count as usize % 3];
            }
            Edit::Scale(count) => world.group(name).replicas = count,
            Edit::RemoveNewest => {
                if let Some(newest) = group
                    .members()
                    .last()
                    .filter(|_| is_deployment && group.replicas > 0)
                {
                    world
                        .machine(&newest.name)
                        .annotations
                        .insert(DELETE_MACHINE.into(), "yes".into());
                    world.group(name).replicas -= 1;
                }
            }
            Edit::ApplyPace if is_topology => world.topology_entry(name)["rollout"] = json!(null),
            Edit::ApplyPace => {
                let setup = self.setup.groups.iter().find(|setup| setup.name == name);
                world.group(name).pace = setup.unwrap().pace();
            }
            Edit::DeleteMachine(index) => {
                let members: Vec<_> = group.members().collect();
                let Some(victim) = members.get(index % members.len().max(1)) else {
                    return;
                };
                let has_others = members
                    .iter()
                    .any(|it| it.name != victim.name && world.is_healthy(&it.name));
                if group.role == Role::Worker || has_others {
                    self.watch.has_broken_nodes = true;
                    world.delete_by_hand(&victim.name);
                }
            }
            _ if group.kind == GroupKind::Pool => {}
            Edit::AskForRollout => world.ask_for_rollout(name),
            Edit::PointAt(quality) => {
                let image = quality.upload(world, group.version.minor().minor);
                world.point_at(name, &image);
            }
            Edit::PutBack | Edit::RaiseVersion if is_topology => {}
            Edit::PutBack => {
                let former = group.roll.as_ref().map(|roll| &roll.from);
                let workers = &world.snapshot.workers;
                let keeps_skew = |from: &&refit_crds::roll::Revision| {
                    let mut machines = workers.iter().flat_map(|worker| &worker.machines);
                    let is_below = workers.iter().all(|worker| worker.version <= from.version)
                        && machines.all(|machine| machine.version.as_ref() <= Some(&from.version));
                    (is_deployment || is_below) && from.version <= group.version
                };
                if let Some(from) = former
                    .filter(keeps_skew)
                    .filter(|from| world.image_in(&from.machine_template).is_some())
                {
                    self.watch.has_foreign_versions = true;
                    let group = world.group(name);
                    (group.version, group.template.name) =
                        (from.version.clone(), from.machine_template.clone());
                }
            }
            Edit::RaiseVersion => {
                let control_plane = &world.snapshot.control_plane;
                let raised = match group.role {
                    Role::Worker => control_plane.version.clone(),
                    Role::ControlPlane => v(&version(
                        self.setup.last.min(group.version.minor().minor + 1),
                    )),
                };
                // Cluster API's webhook refuses to skip a minor.
                let mut servers = control_plane.machines.iter();
                if raised > group.version
                    && servers.all(|it| it.version.as_ref() == Some(&control_plane.version))
                {
                    self.watch.has_foreign_versions = true;
                    world.group(name).version = raised;
                }
            }
        }
    }
}
