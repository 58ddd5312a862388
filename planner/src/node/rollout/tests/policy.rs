//! The cluster's pause, windows and approval, and the health of etcd.

use refit_crds::node::{Disruption, Request};

use super::*;
use crate::cluster::Component;

const HOUR: SignedDuration = SignedDuration::from_hours(1);

pub fn bind(world: &mut World, mut policy: Value) {
    policy["pool"] = json!("all");
    for node in world.cluster.nodes.values_mut() {
        node.annotations
            .insert(handoff::POLICY.into(), policy.to_string());
    }
}

fn changes(world: &mut World, name: &str) -> String {
    world.node(name).annotations[handoff::CHANGES].clone()
}

fn ask_to_renew(world: &mut World, name: &str) {
    let revision = world.spec(name).revision.clone();
    let status = world.agent(name);
    status.phase = NodePhase::NeedsDisruption;
    status.request = Some(Request {
        revision,
        kind: Disruption::Restart,
        boot_id: status.boot_id.clone(),
        reason: "kubecerts".into(),
    });
    world.settle();
}

#[test]
fn a_pause_a_shut_window_and_a_lacking_approval_hold_all_but_a_new_node() {
    for (policy, reason) in [
        (json!({"paused": "it is paused"}), "Paused"),
        (
            json!({"windows": [{"start": "02:00", "end": "03:00"}]}),
            "OutsideWindow",
        ),
        (json!({"approved": ["other@1"]}), "AwaitingApproval"),
        (json!({"laterRule": true}), "AwaitingManager"),
    ] {
        for spec in [reboot("X"), json!({"kubeapi": {"priority": 1}})] {
            let mut world = World::new(&["a", "b", "cp"], 3);
            bind(&mut world, policy.clone());
            world.node("a").annotations.remove(handoff::POLICY);
            world.put("change", spec);
            assert!(!world.run_until(|world| !world.holders().is_empty()));
            assert!(
                world.waits_for("a").starts_with(reason),
                "a node without a Machine is bound too"
            );
            assert_eq!(world.with(|spec| !spec.items.is_empty()), ["a"]);

            world.join("new");
            world.settle();
            assert_eq!(world.disrupted, ["new"], "{reason}");
            bind(&mut world, json!({}));
            world.settle();
            assert_eq!(world.disrupted.len(), 4);
        }
    }
}

#[test]
fn a_window_that_closes_ends_a_drain_and_lets_a_reboot_finish() {
    let mut world = World::new(&["a", "b"], 1);
    bind(
        &mut world,
        json!({"windows": [{"start": "02:00", "end": "02:10"}]}),
    );
    world.pinned.insert("a".into());
    world.put("boot", reboot("X"));
    world.settle();
    assert!(
        world
            .waits_for("a")
            .ends_with("opens at 1970-01-01T02:00:00Z")
    );
    world.now += HOUR * 2;
    world.settle();
    assert!(world.node("a").unschedulable);
    world.now += SignedDuration::from_mins(11);
    world.settle();
    assert!(world.holders().is_empty() && !world.node("a").unschedulable);

    world.pinned.clear();
    world.now += HOUR * 24 - SignedDuration::from_mins(5);
    assert!(world.run_until(granted));
    world.now += SignedDuration::from_mins(5);
    world.settle();
    assert!(world.disrupted == ["a"] && world.holders().is_empty());
}

#[test]
fn an_approval_is_for_one_change_on_all_its_nodes_or_for_one_renewal() {
    let mut world = World::new(&["cp1", "cp2"], 1);
    bind(&mut world, json!({"approved": []}));
    world.put("boot", reboot("X"));
    world.settle();
    let id = changes(&mut world, "cp1");
    bind(&mut world, json!({"approved": [id]}));
    world.settle();
    assert_eq!(world.disrupted, ["cp1", "cp2"]);

    ask_to_renew(&mut world, "cp2");
    let renewal = changes(&mut world, "cp2");
    bind(&mut world, json!({"approved": [id, renewal]}));
    world.settle();
    assert_eq!(world.disrupted.len(), 3);
    world.agent("cp2").certificates_renewed = Some(Time(world.now));
    ask_to_renew(&mut world, "cp2");
    world.put("boot", reboot("Y"));
    world.settle();
    assert_eq!(world.disrupted.len(), 3);
}

#[test]
fn a_renewal_that_is_held_up_stalls_its_item_two_months_before_expiry() {
    let mut world = World::new(&["cp"], 1);
    world.put("certificates", json!({"kubecerts": {}}));
    world.settle();
    bind(&mut world, json!({"paused": "Cluster prod is paused"}));
    world.agent("cp").certificates_expire = Some(Time(world.now + HOUR * 24 * 61));
    ask_to_renew(&mut world, "cp");
    assert!(is_true(&world.status("certificates").conditions, READY));
    world.now += HOUR * 48;
    world.settle();
    let status = world.status("certificates");
    assert!(is_true(&status.conditions, STALLED));
    assert_eq!(
        status.waiting[0].message,
        "its certificates expire at 1970-03-03T00:00:00Z, and their renewal is held up: Cluster prod is paused"
    );
    assert_eq!(
        world.node("cp").annotations[handoff::CERTIFICATES_EXPIRE],
        "1970-03-03T00:00:00Z"
    );
}

#[test]
fn a_control_plane_turn_needs_etcd_healthy_and_not_only_ready_nodes() {
    let mut world = World::new(&["cp1", "cp2", "cp3"], 1);
    let run_etcd = |world: &mut World, node: &str, ready| {
        let pod = Component {
            node: node.into(),
            name: "etcd".into(),
            version: String::new(),
            ready,
            failure: None,
        };
        world.cluster.components.insert(node.into(), pod);
        world.settle();
    };
    run_etcd(&mut world, "cp1", true);
    world.put("api", json!({"kubeapi": {"priority": 1}}));
    run_etcd(&mut world, "cp2", true);
    let cause = "ControlPlaneDegraded: etcd is not ready on cp3";
    assert_eq!(world.waits_for("cp1"), cause, "its pod is missing");
    run_etcd(&mut world, "cp3", false);
    assert_eq!(world.waits_for("cp1"), cause);
    bind(&mut world, json!({"etcdUnhealthy": true}));
    run_etcd(&mut world, "cp3", true);
    assert!(world.disrupted.is_empty());
    bind(&mut world, json!({}));
    world.settle();
    assert_eq!(world.disrupted, ["cp1", "cp2", "cp3"]);
}
