//! Tasks, backups and add-ons' moves, around the steps.

mod add_ons;
mod backups;
mod tasks;

use refit_crds::{logbook::Kind, upgrade::Phase};
use serde_json::json;

use super::world::World;

const ALL_TIMES: [&str; 4] = ["BeforeUpgrade", "BeforeStep", "AfterStep", "AfterUpgrade"];

/// One control plane node and one worker, with three minors mapped.
fn small() -> World {
    let mut world = World::new(&[("cp", 1, "v1.33.4"), ("a", 1, "v1.33.4")]);
    for version in ["v1.33.4", "v1.34.3", "v1.35.1"] {
        world.map(version, &format!("kube-{version}"));
    }
    world
}

impl World {
    fn let_all_succeed(&mut self) {
        self.end_jobs("Complete");
        self.end_backup(true);
        self.run_flux(true);
    }

    /// Runs with all going well, until that has been started.
    fn run_to(&mut self, entry: &str) {
        for _ in 0..200 {
            if self
                .around
                .timeline
                .last()
                .is_some_and(|last| last == entry)
            {
                return;
            }
            self.let_all_succeed();
            self.tick();
        }
        panic!(
            "no {entry} in {:#?}: {:#?}",
            self.around.timeline,
            self.status()
        );
    }

    fn run_to_the_end(&mut self) {
        for _ in 0..200 {
            self.let_all_succeed();
            self.tick();
        }
        assert!(self.is_settled(), "{:#?}", self.status());
    }

    fn waits_for(&self) -> String {
        let wait = self.status().waiting.unwrap();
        format!("{}: {}", wait.reason, wait.message)
    }

    fn retry(&mut self) {
        self.upgrade.status = Some(self.status());
        let mut spec = json!(self.upgrade.spec);
        json_patch::merge(&mut spec, &crate::upgrade::request::retry(&self.upgrade));
        self.edit(|stored| *stored = serde_json::from_value(spec).unwrap());
    }
}

fn with_everything() -> World {
    let mut world = small();
    world.add_tasks(&ALL_TIMES);
    world.add_store();
    world.add_add_on(
        "cilium",
        "1.18.2",
        json!({"versions": {"1.34": "1.19.1", "1.35": "1.19.4"}}),
    );
    world.aim("1.35");
    world
}

const WHOLE: [&str; 15] = [
    "BeforeUpgrade",
    "move 1.19.1",
    "BeforeStep cp",
    "backup",
    "step cp v1.34.3",
    "AfterStep cp Succeeded",
    "move 1.19.4",
    "BeforeStep cp",
    "backup",
    "step cp v1.35.1",
    "AfterStep cp Succeeded",
    "BeforeStep a",
    "step a v1.35.1",
    "AfterStep a Succeeded",
    "AfterUpgrade Succeeded",
];

#[test]
fn the_checklist_shown_at_any_time_is_what_then_runs() {
    let mut world = with_everything();
    let kind_of = |entry: &&str| match entry.split(' ').next().unwrap() {
        "move" => Kind::AddOn,
        "backup" => Kind::Backup,
        "step" => Kind::Step,
        _ => Kind::Task,
    };
    let whole: Vec<_> = WHOLE.iter().map(kind_of).collect();
    let mut left = whole.len();
    while !world.is_settled() && world.now.as_second() < 2000 {
        let shown: Vec<_> = world
            .status()
            .checklist
            .iter()
            .map(|item| item.kind)
            .collect();
        let not_started = whole.len() - world.around.timeline.len();
        assert!(whole.ends_with(&shown), "{shown:?}");
        assert!((not_started..=left).contains(&shown.len()), "{shown:?}");
        left = shown.len();
        world.tick();
        world.let_all_succeed();
    }
    assert_eq!(world.around.timeline, WHOLE);
    assert_eq!(world.snapshot.logbook.open, []);
}

#[test]
fn nothing_is_done_twice_whenever_the_manager_is_killed_and_its_status_lost() {
    for seed in 0..20 {
        let (mut world, mut rng) = (with_everything(), fastrand::Rng::with_seed(seed));
        while !world.is_settled() && world.now.as_second() < 2000 {
            world.reconcile_until_killed(rng.usize(..8));
            world.upgrade.status = None;
            world.roll_all();
            world.let_all_succeed();
            if rng.u32(..4) == 0 {
                world.forget_backup();
            }
        }
        assert_eq!(world.around.timeline, WHOLE, "seed {seed}");
    }
}

#[test]
fn a_cluster_without_any_of_it_has_no_checklist_and_no_logbook() {
    let mut world = small();
    world.aim("1.34");
    assert_eq!(world.status().checklist, []);
    world.finish();
    assert_eq!(world.status().logbook, None);
}

#[test]
fn a_merged_step_keeps_its_old_nodes_until_its_tasks_and_its_backup_are_done() {
    let mut world = small();
    world.add_tasks(&ALL_TIMES);
    world.add_store();
    world.edit(|spec| spec.steps_by = Some(refit_crds::upgrade::StepsBy::Git));
    world.aim("1.34");
    world.idle();
    assert!(world.around.timeline.is_empty());

    world.group("cp").version = super::world::v("v1.34.3");
    world.point_at("cp", "kube-v1.34.3");
    for _ in 0..20 {
        world.end_jobs("Complete");
        world.idle();
    }
    assert!(world.waits_for().starts_with("BackingUp"));
    assert!(world.rolled_away.is_empty());

    world.run_to("AfterStep cp Succeeded");
    let ran = [
        "BeforeUpgrade",
        "BeforeStep cp",
        "backup",
        "AfterStep cp Succeeded",
    ];
    assert_eq!(world.around.timeline, ran);
    assert_eq!(
        (world.rolled_away.len(), world.status().phase),
        (1, Phase::Upgrading)
    );
}
