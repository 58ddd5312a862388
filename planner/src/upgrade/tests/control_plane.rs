//! A control plane member is given up only for a proven one, and never at the cost of the quorum.

use jiff::SignedDuration;
use refit_crds::upgrade::{OnFailure, Phase};

use super::world::{World, set_condition, v};
use crate::{
    cluster::{Component, Group, Hold, KUBERNETES_COMPONENTS, Workload},
    write::Action,
};

/// A control plane alone, on its way to 1.34.
fn control_plane(replicas: u32) -> World {
    let mut world = World::new(&[("cp", replicas, "v1.33.4")]);
    world.map("v1.33.4", "kube-v1.33.4");
    world.map("v1.34.3", "first");
    world.aim("1.34");
    world
}

fn working(world: &World) -> usize {
    world
        .snapshot
        .control_plane
        .members()
        .filter(|machine| machine.is_available())
        .count()
}

fn newest(world: &World) -> String {
    world
        .snapshot
        .control_plane
        .machines
        .last()
        .unwrap()
        .name
        .clone()
}

fn deletions(world: &World) -> usize {
    world
        .applied
        .iter()
        .filter(|action| matches!(action, Action::DeleteMachine { .. }))
        .count()
}

fn is_closed(group: &Group) -> bool {
    group
        .members()
        .filter(|machine| !group.is_current(machine))
        .all(|machine| machine.hold == Hold::Held)
}

#[test]
fn a_node_that_is_never_ready_opens_no_hold_and_can_be_reverted() {
    for replicas in [1, 3, 5] {
        let mut world = control_plane(replicas);
        let old = world.machine_names();
        world.unready.insert("first".into());
        world.idle();
        assert!(
            world.machine_names().is_superset(&old),
            "{replicas} replicas"
        );
        assert_eq!(
            world.status().waiting.unwrap().reason,
            "MachineNotAvailable"
        );

        world.edit(|spec| spec.on_failure = OnFailure::Revert);
        world.now += SignedDuration::from_mins(15);
        world.idle();
        assert_eq!(
            (world.machine_names(), world.finding("ImageFailed").subject),
            (old, "first".into())
        );
    }
}

#[test]
fn a_new_member_that_stops_working_closes_the_hold_until_it_works_again() {
    let mut world = control_plane(3);
    world.run_until(|world| world.created.len() == 1);
    let first = newest(&world);
    world.run_until(|world| world.created.len() == 2);
    world.unready.insert(first);
    let before = world.machine_names();
    world.idle();
    assert_eq!(world.machine_names(), before);
    world.unready.clear();
    world.finish();
}

#[test]
fn an_open_hold_closes_if_the_new_member_fails_before_an_old_one_has_gone() {
    let mut world = control_plane(1);
    world.run_until(|world| world.created.len() == 1);
    world.boot("cp");
    world.reconcile();
    assert!(!is_closed(&world.snapshot.control_plane));
    world.unready.insert(newest(&world));
    world.boot("cp");
    world.reconcile();
    assert!(is_closed(&world.snapshot.control_plane));
}

#[test]
fn a_rejected_member_stays_until_the_control_plane_can_spare_it() {
    for (replicas, deleted) in [(1, 1), (3, 1), (3, 2), (3, 3), (5, 2), (5, 5)] {
        let mut world = control_plane(replicas);
        let old = world.machine_names();
        world.images.insert("first".into(), Some("v1.33.4".into()));
        world.idle();
        world.edit(|spec| spec.suspend = true);
        old.iter()
            .take(deleted)
            .for_each(|name| world.delete_by_hand(name));
        world.boot("cp");
        let least = working(&world).min(replicas as usize);

        world.remap("v1.34.3", "good");
        world.edit(|spec| spec.suspend = false);
        for _ in 0..100 {
            world.reconcile();
            assert!(
                working(&world) >= least,
                "{replicas} replicas, of which {deleted} were deleted"
            );
            world.roll_all();
        }
        assert_eq!(
            (world.status().phase, deletions(&world)),
            (Phase::UpToDate, 1)
        );
    }
}

#[test]
fn the_last_member_is_not_given_up_for_a_second_bad_one_even_with_the_manager_down() {
    let mut world = control_plane(1);
    world.images.insert("first".into(), Some("v1.33.4".into()));
    world.idle();
    world.delete_by_hand("cp-1");
    world.boot("cp");
    world.remap("v1.34.3", "second");
    world.unready.insert("second".into());
    world.reconcile();
    (0..20).for_each(|_| world.roll_all());
    world.idle();
    assert!(world.machine_names().contains("cp-2") && working(&world) == 1);
}

#[test]
fn no_member_is_deleted_or_released_while_that_would_leave_no_quorum() {
    for (replicas, down) in [(3, 2), (5, 3)] {
        let mut world = control_plane(replicas);
        let old = world.machine_names();
        world.images.insert("first".into(), Some("v1.33.4".into()));
        world.idle();
        world.unready.extend(old.iter().take(down).cloned());
        world.boot("cp");
        world.remap("v1.34.3", "good");
        world.idle();
        assert_eq!(deletions(&world), 0);
        assert_eq!(world.finding("QuorumAtRisk").subject, newest(&world));
        world.unready.clear();
        world.finish();
    }

    // Of four members two work, so only one of the others can go.
    let mut world = control_plane(3);
    world.run_until(|world| world.created.len() == 1);
    world.unready.extend(["cp-2", "cp-3"].map(String::from));
    world.boot("cp");
    world.reconcile();
    assert_eq!(
        ["cp-1", "cp-2", "cp-3"].map(|name| world.machine(name).hold == Hold::Held),
        [true, false, true]
    );
}

#[test]
fn a_member_that_has_passed_is_no_reject_after_its_status_is_lost() {
    let mut world = control_plane(3);
    world.run_until(|world| world.created.len() == 1);
    let passed = newest(&world);
    world.run_until(|world| world.created.len() == 2);
    world.edit(|spec| spec.suspend = true);
    world.idle();
    world.remap("v1.34.3", "second");
    world.edit(|spec| spec.suspend = false);
    world.reconcile();
    assert_eq!(world.rotations().len(), 2);

    world.lose_status();
    (0..3).for_each(|_| world.reconcile());
    // Cluster API gets to the others first.
    world.boot("cp");
    let machine = world.machine(&passed);
    (machine.kubelet, machine.conditions) = (None, Vec::new());
    (0..3).for_each(|_| world.reconcile());
    assert_eq!(deletions(&world), 0);
    world.finish();
    assert_eq!(deletions(&world), 0);
}

#[test]
fn a_step_that_has_cost_an_old_node_keeps_its_version_after_its_status_is_lost() {
    for group in ["cp", "a"] {
        let mut world = World::prod();
        world.aim("1.34");
        world.run_until(|world| {
            world
                .created
                .iter()
                .filter(|(name, ..)| name == group)
                .count()
                == 2
        });
        world.map("v1.34.1", "older");
        world.unmap("v1.34.3");
        world.lose_status();
        (0..3).for_each(|_| world.reconcile());
        assert_eq!(world.group(group).version, v("v1.34.3"), "{group}");
    }
}

#[test]
fn pods_that_are_seen_ready_prove_a_member_unless_its_node_or_its_etcd_is_in_doubt() {
    // Whether etcd is external, the Node is Ready, and how many pods are.
    let cases = [
        ((true, true, 3), true),
        ((true, true, 2), false),
        ((true, false, 3), false),
        ((false, true, 3), false),
    ];
    for ((has_external_etcd, is_ready, pods), opens) in cases {
        let mut world = control_plane(1);
        world.run_until(|world| world.created.len() == 1);
        world.boot("cp");
        let (name, now) = (newest(&world), world.now);
        // Cluster API has not looked at the pods yet.
        set_condition(world.machine(&name), "Available", false, "", now);
        set_condition(world.machine(&name), "NodeReady", is_ready, "", now);
        let component = |(index, component): (usize, &&str)| Component {
            node: name.clone(),
            name: (*component).into(),
            version: "v1.34.3".into(),
            ready: index < pods,
            failure: None,
        };
        let components = KUBERNETES_COMPONENTS
            .iter()
            .enumerate()
            .map(component)
            .collect();
        world.snapshot.kubeadm.has_external_etcd = has_external_etcd;
        world.snapshot.take_in(Workload {
            components,
            ..Workload::default()
        });
        world.reconcile();
        assert_eq!(is_closed(&world.snapshot.control_plane), !opens);
    }
}
