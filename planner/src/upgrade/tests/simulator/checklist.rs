//! The invariants of tasks, backups and add-ons' moves, by what the world has seen started.

use std::collections::BTreeMap;

use refit_crds::upgrade::Approval;

use super::invariants::ensure;
use crate::{
    admit::window,
    cluster::{FRESH, Snapshot},
    upgrade::tests::world::{World, v, variable},
};

#[derive(Default)]
pub struct Order {
    /// How much of the timeline has been checked.
    seen: usize,
    /// By group, and under "" for the upgrade: the time whose task ran last.
    last: BTreeMap<String, String>,
    /// By time and group, how many Jobs have repeated the one before.
    repeats: BTreeMap<[String; 2], usize>,
}

impl Order {
    pub fn check(&mut self, world: &World, before: &Snapshot) -> Result<(), String> {
        let spec = &world.upgrade.spec;
        for entry in &world.around.timeline[self.seen..] {
            let words: Vec<_> = entry.split(' ').collect();
            ensure!(
                !spec.suspend || words[0] == "backup",
                "I7: {entry} started while suspended"
            );
            match words[..] {
                ["backup"] => {}
                ["move", version] => move_is_asked_for(world, before, version)?,
                ["step", group, version] => self.step_is_prepared(world, group, version)?,
                [time @ ("BeforeStep" | "AfterStep"), group, ..] => {
                    self.task_runs_once(world, time, group)?
                }
                _ => self.task_runs_once(world, words[0], "")?,
            }
        }
        self.seen = world.around.timeline.len();
        Ok(())
    }

    fn task_runs_once(&mut self, world: &World, time: &str, group: &str) -> Result<(), String> {
        if self.last.insert(group.into(), time.into()).as_deref() != Some(time) {
            return Ok(());
        }
        let repeats = self
            .repeats
            .entry([time, group].map(Into::into))
            .or_default();
        *repeats += 1;
        let is_its =
            |job: &&_| [variable(job, "REFIT_AT"), variable(job, "REFIT_GROUP")] == [time, group];
        let failed = world.objects.values().filter(is_its);
        let failed = failed.filter(|job| job["status"]["conditions"][0]["type"] == "Failed");
        // One whose deadline passes counts as failed, and so runs again once someone asks.
        let was_asked = world.upgrade.spec.retry.is_some();
        let entries = world.snapshot.logbook.entries.iter();
        let overdue = entries.filter(|it| {
            it.cause
                .as_ref()
                .is_some_and(|cause| cause.contains("deadline"))
        });
        ensure!(
            was_asked && *repeats <= failed.count() + overdue.count(),
            "once: {time} {group} ran twice"
        );
        Ok(())
    }

    fn step_is_prepared(&self, world: &World, group: &str, version: &str) -> Result<(), String> {
        let spec = &world.upgrade.spec;
        if !spec.tasks.is_empty() {
            let last = ["", group].map(|key| self.last.get(key).map(String::as_str));
            ensure!(
                last == [Some("BeforeUpgrade"), Some("BeforeStep")],
                "order: {group} started after {last:?}"
            );
        }
        if group != "cp" {
            return Ok(());
        }
        if world
            .snapshot
            .provider
            .as_ref()
            .unwrap()
            .spec
            .backups
            .is_some()
        {
            let age = world
                .around
                .store
                .last()
                .map(|it| world.now.duration_since(it.stored.0));
            ensure!(
                age.is_some_and(|age| age <= FRESH),
                "backup: cp started on one aged {age:?}"
            );
        }
        let is_moving_on =
            world.upgrade.metadata.deletion_timestamp.is_none() && spec.rollback.is_none();
        let add_on = spec
            .add_ons
            .first()
            .filter(|it| it.when.is_none() && is_moving_on);
        if let Some(needed) = add_on.and_then(|it| it.versions.get(&v(version).minor())) {
            let running = &world.around.rolled_out;
            ensure!(
                v(running) >= v(needed),
                "order: cp went to {version} with the add-on on {running}"
            );
        }
        Ok(())
    }

    /// Once the cluster has settled.
    pub fn all_has_ended(&self, world: &World) -> Result<(), String> {
        let mut last = self.last.values();
        ensure!(
            last.all(|time| time.starts_with("After")),
            "I8: no task followed {:?}",
            self.last
        );
        let book = &world.snapshot.logbook;
        ensure!(
            book.open.is_empty() && book.open_move().is_none(),
            "I8: the logbook is left open"
        );
        let minor = world.snapshot.control_plane.version.minor();
        let stated = world
            .upgrade
            .spec
            .add_ons
            .first()
            .map(|it| &it.versions[&minor]);
        let running = &world.around.rolled_out;
        // A deleted ClusterUpgrade starts no move.
        let is_deleted = world.upgrade.metadata.deletion_timestamp.is_some();
        ensure!(
            is_deleted || stated.is_none_or(|it| it == running),
            "I5: the add-on is left on {running}"
        );
        Ok(())
    }
}

fn move_is_asked_for(world: &World, before: &Snapshot, version: &str) -> Result<(), String> {
    let spec = &world.upgrade.spec;
    if v(version) < v(&world.around.rolled_out) {
        ensure!(
            spec.rollback.is_some(),
            "I7: the add-on was lowered unasked"
        );
        return Ok(());
    }
    // A manager that was killed after it had logged the move may finish starting it.
    if before
        .logbook
        .open_move()
        .is_some_and(|entry| entry.to == version)
    {
        return Ok(());
    }
    let mut approved = spec.approved_plan.iter();
    let is_approved =
        spec.approval == Approval::Automatic || approved.any(|it| it.add_on && it.to == v(version));
    ensure!(is_approved, "I7: the move to {version} was not approved");
    ensure!(
        window::is_open(&spec.windows, world.now),
        "I7: the add-on moved outside the window"
    );
    Ok(())
}
