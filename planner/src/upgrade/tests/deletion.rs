//! Deleting the ClusterUpgrade costs no node.

use refit_crds::{
    finding::Severity,
    upgrade::{GroupSpec, Phase},
};

use super::world::{World, amount, template_ref, v};
use crate::cluster::Hold;

impl World {
    /// Runs the manager as long as the object stays, and then Cluster API alone. Whether the object went.
    pub(super) fn see_it_go(&mut self) -> bool {
        for _ in 0..100 {
            if self.let_go() {
                (0..50).for_each(|_| self.roll_all());
                return true;
            }
            self.tick();
        }
        false
    }
}

/// The first new Machine of `group` is held: it runs `kubelet`, or never joins.
fn held_in(group: &str, kubelet: Option<&str>) -> World {
    let mut world = World::prod();
    world.images.insert("bad".into(), kubelet.map(Into::into));
    world.map_flavor("v1.34.3", "bad", Some("gpu"));
    world.edit(|spec| {
        spec.groups = vec![GroupSpec {
            name: group.into(),
            flavor: Some("gpu".into()),
            ..GroupSpec::default()
        }]
    });
    world.group("a").pace.max_unavailable = amount("1");
    world.aim("1.34");
    world.idle();
    world
}

fn originals(world: &World, group: &str) -> usize {
    let kept = World::prod().machine_names();
    kept.intersection(&world.machine_names())
        .filter(|name| name.starts_with(group))
        .count()
}

#[test]
fn a_step_that_is_not_proven_is_taken_back_first() {
    for (group, replicas) in [("cp", 3), ("a", 2)] {
        for (kubelet, suspended) in [
            (Some("v1.33.4"), false),
            (None, false),
            (Some("v1.33.4"), true),
        ] {
            let mut world = held_in(group, kubelet);
            world.edit(|spec| spec.suspend = suspended);
            // A prune takes the provider too.
            world.snapshot.provider = Err(crate::access::not_found("default", "dc1"));
            world.delete_upgrade();
            assert!(world.see_it_go(), "{group} {kubelet:?}");
            assert_eq!(
                (originals(&world, group), world.group(group).machines.len()),
                (replicas, replicas)
            );
            assert_eq!(world.group(group).version, v("v1.33.4"));
            assert_eq!(world.group("a").pace.max_unavailable, amount("1"));
            assert!(
                world
                    .snapshot
                    .groups()
                    .all(|it| !it.has_gate() && it.machines.iter().all(|it| it.hold == Hold::Free))
            );
        }
    }
}

#[test]
fn a_proven_step_ends_under_its_hold_and_no_other_starts() {
    let mut world = World::prod();
    world.aim("1.35");
    world.run_until(|world| world.created.len() == 2);
    world.delete_upgrade();
    assert_eq!(world.finding("DeletionHeld").severity, Severity::Warning);
    world.unready.insert("kube-v1.34.3".into());
    assert!(!world.see_it_go());
    assert_eq!(originals(&world, "cp"), 2);
    world.unready.clear();
    assert!(world.see_it_go());
    assert_eq!((world.created.len(), world.rotations().len()), (3, 1));
}

#[test]
fn a_step_that_cannot_go_back_stays_held_until_it_is_mended_or_a_person_lets_go() {
    let stuck = || {
        let mut world = held_in("a", Some("v1.33.4"));
        world
            .snapshot
            .templates
            .remove(&template_ref("workers-v1.33.4"));
        world.delete_upgrade();
        assert!(!world.see_it_go());
        assert_eq!(
            (originals(&world, "a"), world.status().phase),
            (2, Phase::Blocked)
        );
        assert_eq!(world.status().findings[0].code, "DeletionHeld");
        world
    };
    let mut world = stuck();
    world.map_flavor("v1.34.3", "a-good", Some("gpu"));
    assert!(world.see_it_go() && world.group("a").is_done());

    let mut world = stuck();
    world.upgrade.metadata.annotations =
        Some([("refit.dev/lift-holds".into(), "true".into())].into());
    assert!(world.see_it_go() && !world.group("a").has_gate());
}

#[test]
fn a_paused_cluster_keeps_its_hold() {
    let mut world = held_in("a", Some("v1.33.4"));
    world.snapshot.paused = true;
    world.delete_upgrade();
    assert!(!world.see_it_go() && world.finding("DeletionHeld").blocks());
    world.snapshot.paused = false;
    assert!(world.see_it_go() && originals(&world, "a") == 2);
}
