//! No old node goes before its replacement has been checked.

use jiff::SignedDuration;
use refit_crds::upgrade::{GroupSpec, OnFailure, Phase};
use serde_json::json;

use super::world::{World, amount, v};
use crate::{cluster::Hold, write::lift_all};

/// On its way to 1.34, whose image holds `kubelet`.
fn with_image(kubelet: Option<&str>) -> World {
    let mut world = World::prod();
    world
        .images
        .insert("kube-v1.34.3".into(), kubelet.map(Into::into));
    world.aim("1.34");
    world
}

/// On its way to 1.34, with a wrong image for group a alone.
fn with_wrong_worker_image() -> World {
    let mut world = World::prod();
    world.images.insert("bad".into(), Some("v1.33.4".into()));
    world.map_flavor("v1.34.3", "bad", Some("gpu"));
    world.edit(|spec| {
        spec.groups = vec![GroupSpec {
            name: "a".into(),
            flavor: Some("gpu".into()),
            ..GroupSpec::default()
        }]
    });
    world.aim("1.34");
    world
}

fn old_workers(world: &mut World) -> usize {
    world
        .group("a")
        .members()
        .filter(|machine| machine.version == Some(v("v1.33.4")) && machine.is_available())
        .count()
}

#[test]
fn u2_a_wrong_image_costs_no_old_node_even_with_the_manager_down() {
    let mut world = with_image(Some("v1.33.4"));
    let old = world.machine_names();
    world.reconcile();
    (0..50).for_each(|_| world.roll_all());
    world.idle();
    assert!(world.machine_names().is_superset(&old));
    assert!(
        world
            .finding("WrongKubelet")
            .message
            .ends_with("from template kube-v1.34.3, runs kubelet v1.33.4 instead of v1.34.3")
    );
    world.remap("v1.34.3", "good");
    world.finish();
    assert_eq!(world.created.len(), 8);
}

#[test]
fn u2_the_same_holds_for_a_worker_group_that_allows_unavailable_machines() {
    let mut world = with_wrong_worker_image();
    world.group("a").pace.max_unavailable = amount("1");
    world.idle();
    assert_eq!(
        (old_workers(&mut world), world.status().phase),
        (2, Phase::Blocked)
    );
    world.map_flavor("v1.34.3", "a-good", Some("gpu"));
    world.run_until(|world| world.snapshot.workers[1].budget() == 1);
    assert!(
        world.group("a").running().is_some(),
        "the budget comes back after the first node"
    );
    world.finish();
    assert_eq!(world.group("a").pace.max_unavailable, amount("1"));
}

#[test]
fn a_group_without_surge_is_warned_of() {
    let mut world = with_image(Some("v1.34.3"));
    world.group("cp").pace.max_surge = amount("0");
    assert_eq!(world.finding("UnguardedRollout").subject, "cp");
    world.finish();
}

#[test]
fn u6_a_machine_that_never_joins_is_named_and_removed_once_the_map_is_corrected() {
    let mut world = with_image(None);
    let old = world.machine_names();
    world.idle();
    assert_eq!(
        (
            world.status().phase,
            world.status().waiting.unwrap().subject.as_str()
        ),
        (Phase::Upgrading, "cp-8")
    );
    world.now += SignedDuration::from_mins(15);
    assert_eq!(world.finding("MachineStalled").subject, "cp-8");
    world.remap("v1.34.3", "good");
    world.run_until(|world| {
        world.snapshot.control_plane.up_to_date() == 1 || world.created.len() == 2
    });
    assert!(world.machine_names().is_superset(&old) && !world.machine_names().contains("cp-8"));
    world.finish();
}

#[test]
fn taking_the_target_back_keeps_the_old_machines() {
    for kubelet in [None, Some("v1.33.4")] {
        let mut world = with_image(kubelet);
        let old = world.machine_names();
        world.idle();
        world.aim("1.33");
        world.finish();
        assert_eq!(world.machine_names(), old);
        assert_eq!(
            world.snapshot.control_plane.template.name,
            "masters-v1.33.4"
        );
    }
}

/// The first new Node of `group` has the right kubelet, and has not worked for a quarter of an hour.
fn stalled_on_a_sick_node(group: &str, policy: OnFailure) -> World {
    let mut world = with_image(Some("v1.34.3"));
    world.edit(|spec| spec.on_failure = policy);
    world.group("a").pace.max_unavailable = amount("1");
    if group == "a" {
        world.map_flavor("v1.34.3", "sick", Some("gpu"));
        world.edit(|spec| {
            spec.groups = vec![GroupSpec {
                name: "a".into(),
                flavor: Some("gpu".into()),
                ..GroupSpec::default()
            }]
        });
    } else {
        world.remap("v1.34.3", "sick");
    }
    world.sick.insert("sick".into());
    world.idle();
    assert_eq!(
        (world.status().phase, world.group(group).up_to_date()),
        (Phase::Upgrading, 0)
    );
    world.now += SignedDuration::from_mins(15);
    world.idle();
    world
}

#[test]
fn a_node_that_registers_and_never_works_costs_no_old_node_and_is_reverted() {
    for (group, replicas) in [("cp", 3), ("a", 2)] {
        let mut world = stalled_on_a_sick_node(group, OnFailure::Revert);
        assert!(
            world
                .finding("ImageFailed")
                .message
                .contains("is not available")
        );
        let versions: Vec<_> = world
            .group(group)
            .machines
            .iter()
            .map(|machine| machine.version.clone())
            .collect();
        assert_eq!(versions, vec![Some(v("v1.33.4")); replicas]);
        assert!(
            world
                .created
                .iter()
                .all(|(_, version, _)| *version == v("v1.34.3"))
        );
    }
}

#[test]
fn a_node_that_works_late_is_waited_for() {
    for group in ["cp", "a"] {
        let mut world = stalled_on_a_sick_node(group, OnFailure::Halt);
        assert!(world.finding("MachineStalled").subject.starts_with(group));
        assert_eq!(old_workers(&mut world), 2);
        world.sick.clear();
        world.finish();
        assert_eq!(world.created.len(), 7);
    }
}

#[test]
fn a_control_plane_that_never_worked_takes_another_image_or_its_old_version() {
    let mut world = stalled_on_a_sick_node("cp", OnFailure::Halt);
    world.aim("1.33");
    world.finish();
    assert_eq!(
        (world.machine_names(), world.created.len()),
        (World::prod().machine_names(), 1)
    );

    let mut world = stalled_on_a_sick_node("cp", OnFailure::Halt);
    world.remap("v1.34.3", "good");
    world.finish();
    assert_eq!(world.created.len(), 8);
}

#[test]
fn u11_a_blocked_drain_is_reported_and_nothing_is_forced() {
    let mut world = with_image(Some("v1.34.3"));
    world.undrainable.insert("a-6".into());
    world.idle();
    world.now = world.status().waiting.unwrap().since.unwrap().0 + SignedDuration::from_mins(6);
    let ready = &world.status().conditions[0];
    assert_eq!(
        ready.message,
        "Machine a-6 is being deleted: Drain not completed yet: Pod db/db-0: cannot evict, budget db (for 6 min)"
    );
    assert!(world.plan().actions.is_empty());
    world.undrainable.clear();
    world.finish();
}

#[test]
fn suspending_in_the_middle_of_a_step_releases_no_further_node() {
    for group in ["cp", "a"] {
        let mut world = with_image(Some("v1.34.3"));
        world.run_until(|world| world.created.iter().any(|(name, ..)| name == group));
        world.edit(|spec| spec.suspend = true);
        let before = world.machine_names();
        world.idle();
        assert_eq!(world.machine_names(), before);
        world.edit(|spec| spec.suspend = false);
        world.finish();
    }
}

#[test]
fn lifting_removes_refits_holds_and_no_others() {
    let mut world = with_wrong_worker_image();
    let theirs = json!({"conditionType": "example.com/Ready", "polarity": "Positive"});
    world.group("a").readiness_gates = vec![theirs.clone()];
    world.group("a").pace.max_unavailable = amount("1");
    world.idle();
    assert_eq!(world.group("a").readiness_gates.len(), 2);
    lift_all(&world.snapshot)
        .into_iter()
        .for_each(|action| world.apply(action));
    assert_eq!(world.group("a").readiness_gates, [theirs]);
    assert_eq!(world.group("a").pace.max_unavailable, amount("1"));

    let mut world = with_image(None);
    world.idle();
    lift_all(&world.snapshot)
        .into_iter()
        .for_each(|action| world.apply(action));
    assert!(
        world
            .snapshot
            .control_plane
            .machines
            .iter()
            .all(|machine| machine.hold == Hold::Free)
    );
}

#[test]
fn a_cluster_with_a_wrong_kubelet_is_not_called_up_to_date() {
    let mut world = World::prod();
    world.group("b").machines[0].kubelet = Some("v1.32.0".into());
    assert_eq!(
        (
            world.status().phase,
            world.finding("WrongKubelet").subject.as_str()
        ),
        (Phase::Blocked, "b-4")
    );
}
