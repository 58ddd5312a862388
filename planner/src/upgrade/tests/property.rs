//! Random clusters, maps, failures and restarts. A failure prints its seed.

use fastrand::Rng;
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use refit_crds::{
    upgrade::{GroupSpec, Role, TemplateRefresh, WorkerPath},
    version::Version,
};

use super::{
    simulator::setting,
    world::{World, v},
};

/// `REFIT_WALKS` asks for more.
const WALKS_IN_CI: u64 = 40;
const FLAVORS: [Option<&str>; 2] = [None, Some("gpu")];

/// Every image here is named after the version that it is meant to hold.
fn meant_for(image: &str) -> Version {
    v(image.split('-').nth(1).unwrap())
}

fn random_world(rng: &mut Rng, first: u64) -> World {
    let behind = if first >= 28 { 3 } else { 2 };
    let control_plane = (
        "cp".to_owned(),
        [1, 3][rng.usize(..2)],
        format!("v1.{first}.1"),
    );
    let workers = (0..rng.usize(..4)).map(|index| {
        (
            format!("w{index}"),
            rng.u32(..4),
            format!("v1.{}.1", first - rng.u64(..=behind)),
        )
    });
    let groups: Vec<_> = std::iter::once(control_plane).chain(workers).collect();
    let mut world = World::new(
        &groups
            .iter()
            .map(|(name, size, version)| (&**name, *size, &**version))
            .collect::<Vec<_>>(),
    );
    for group in &mut world.snapshot.workers {
        group.pace.max_surge = Some(IntOrString::Int(rng.i32(1..3)));
        group.pace.max_unavailable = rng.bool().then_some(IntOrString::Int(1));
        if rng.bool() {
            let flavor = FLAVORS[rng.usize(..2)].map(Into::into);
            world.upgrade.spec.groups.push(GroupSpec {
                name: group.name.clone(),
                flavor,
                ..GroupSpec::default()
            });
        }
    }
    rng.shuffle(&mut world.upgrade.spec.groups);
    world.upgrade.spec.worker_path = if rng.bool() {
        WorkerPath::EveryMinor
    } else {
        WorkerPath::FewestReplacements
    };
    world.upgrade.spec.template_refresh = if rng.bool() {
        TemplateRefresh::Automatic
    } else {
        TemplateRefresh::Manual
    };
    world
}

/// Maps a new image, which may hold the wrong kubelet, never join, never work, or not be on the platform.
fn map_random(world: &mut World, rng: &mut Rng, minor: u64, flavor: Option<&str>) {
    let version = format!("v1.{minor}.{}", rng.u64(1..3));
    let image = format!("{}-{version}-{}", rng.lowercase(), rng.u32(..));
    world.map_flavor(&version, &image, flavor);
    match rng.u32(..16) {
        0 => world
            .images
            .insert(image, Some(format!("v1.{}.1", minor - 1))),
        1 => world.images.insert(image, None),
        2 => world.images.remove(&image),
        3 => {
            world.sick.insert(image);
            None
        }
        _ => None,
    };
    world.edit_map(|entries| rng.shuffle(entries));
}

fn disturb(world: &mut World, rng: &mut Rng, minors: std::ops::RangeInclusive<u64>) {
    let minor = rng.u64(minors);
    match rng.u32(..7) {
        0 | 1 => {
            let flavor = FLAVORS[rng.usize(..2)];
            map_random(world, rng, minor, flavor);
        }
        2 => world.edit_map(|entries| entries.retain(|_| rng.u32(..12) > 0)),
        3 if rng.bool() => world.aim(&format!("1.{minor}")),
        3 => world.aim(&format!("v1.{minor}.{}", rng.u64(1..3))),
        4 => world.edit(|spec| spec.suspend = rng.u32(..3) == 0),
        5 => world.upgrade.status = None,
        _ => {
            world.undrainable = world
                .machine_names()
                .into_iter()
                .filter(|_| rng.u32(..8) == 0)
                .collect()
        }
    }
}

fn check_invariants(world: &World) {
    let minors = |role| {
        let machines = world
            .snapshot
            .groups()
            .filter(move |group| group.role == role)
            .flat_map(|group| &group.machines);
        machines.map(|machine| machine.version.as_ref().unwrap().minor().minor)
    };
    let (oldest, newest) = (
        minors(Role::ControlPlane).min().unwrap(),
        minors(Role::ControlPlane).max().unwrap(),
    );
    assert!(
        newest - oldest <= 1,
        "the control plane spans 1.{oldest} to 1.{newest}"
    );
    for kubelet in minors(Role::Worker) {
        assert!(
            kubelet <= oldest && newest - kubelet <= if kubelet < 25 { 2 } else { 3 },
            "a worker is on 1.{kubelet}"
        );
    }
    for group in world.snapshot.groups() {
        let image = world
            .image_in(&group.template.name)
            .expect("a group's template is never deleted");
        assert_eq!(meant_for(&image), group.version);
        let sound = group
            .members()
            .filter(|machine| machine.has_right_kubelet())
            .count() as u32;
        let has_proven_node = group.running().is_some_and(|roll| {
            group.machines.iter().any(|machine| {
                machine.has_right_kubelet()
                    && machine.template.as_ref() != Some(&roll.from.machine_template)
            })
        });
        let budget = u32::from(group.role == Role::Worker && has_proven_node);
        assert!(
            sound + budget >= group.replicas,
            "{} is down to {sound} sound nodes",
            group.name
        );
    }
}

fn walk(seed: u64) -> usize {
    let rng = &mut Rng::with_seed(seed);
    let first = rng.u64(22..32);
    let last = first + rng.u64(1..6);
    let mut world = random_world(rng, first);
    for minor in first..=last {
        FLAVORS
            .into_iter()
            .for_each(|flavor| map_random(&mut world, rng, minor, flavor));
    }
    world.aim(&format!("1.{last}"));
    let groups = world.group_names();
    for _ in 0..250 {
        match rng.u32(..20) {
            0 => disturb(&mut world, rng, first..=last),
            1..4 => _ = world.reconcile_until_killed(rng.usize(..5)),
            4..10 => world.reconcile(),
            10..14 => world.roll(&groups[rng.usize(..groups.len())]),
            _ => world.roll_all(),
        }
        check_invariants(&world);
    }

    // Whatever has happened, a good map finishes the upgrade.
    world.edit_map(Vec::clear);
    for (minor, flavor) in (first..=last).flat_map(|minor| FLAVORS.map(|flavor| (minor, flavor))) {
        (1..3).for_each(|patch| {
            world.map_flavor(
                &format!("v1.{minor}.{patch}"),
                &format!("good-v1.{minor}.{patch}"),
                flavor,
            )
        });
    }
    world.undrainable.clear();
    world.edit(|spec| spec.suspend = false);
    world.aim(&format!("v1.{last}.2"));
    world.run_until(|world| {
        check_invariants(world);
        world.plan().actions.is_empty() && world.status().progress == 100
    });
    assert!(world.snapshot.groups().all(|group| group.is_done()
        && group.version == v(&format!("v1.{last}.2"))
        && !group.has_gate()));
    assert!(
        world
            .created
            .iter()
            .all(|(_, version, image)| meant_for(image) == *version)
    );
    let mut visited: Vec<_> = world
        .created
        .iter()
        .filter(|(group, ..)| group == "cp")
        .map(|(_, version, _)| version.minor().minor)
        .collect();
    visited.retain(|minor| *minor > first);
    visited.sort_unstable();
    visited.dedup();
    assert_eq!(
        visited,
        (first + 1..=last).collect::<Vec<_>>(),
        "no minor is skipped"
    );
    world
        .rotations()
        .iter()
        .filter(|patch| {
            patch
                .event
                .as_ref()
                .is_some_and(|(reason, _)| *reason == "StepCorrected")
        })
        .count()
}

#[test]
fn no_minor_is_skipped_skew_holds_and_versions_keep_their_images() {
    let run = |seed| {
        std::panic::catch_unwind(|| walk(seed)).unwrap_or_else(|_| panic!("seed {seed} failed"))
    };
    let walks = setting("REFIT_WALKS").unwrap_or(WALKS_IN_CI);
    let corrections: usize = (0..walks).map(run).sum();
    assert!(
        corrections as u64 > walks * 2 / 15,
        "the walks must reach corrections in mid-step, and reached {corrections}"
    );
}
