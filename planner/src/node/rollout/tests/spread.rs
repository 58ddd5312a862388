//! Batches, and the limit on each pool.

use refit_crds::node::SettingError;

use super::*;

const TEN: [&str; 10] = ["a", "b", "c", "d", "e", "f", "g", "h", "i", "j"];

/// Every node that has the change applies it, and the controller sends the next batch.
fn round(world: &mut World) -> usize {
    for name in TEN {
        world.act(name);
    }
    while world.control(|| true) {}
    with_files(world).len()
}

#[test]
fn batches_double() {
    let mut world = World::new(&TEN, 1);
    world.put("motd", file("/etc/motd"));
    assert_eq!([(); 5].map(|()| round(&mut world)), [1, 2, 4, 8, 10]);
}

#[test]
fn a_failure_in_a_later_batch_stops_the_change_for_all_but_new_nodes() {
    let harms: [fn(&mut World); 3] = [
        |world| {
            let status = world.agent("b");
            (status.phase, status.applied_revision) = (NodePhase::Failed, String::new());
            status.errors = vec![SettingError::default()];
        },
        |world| world.node("b").ready = false,
        |world| {
            let status = world.agent("b");
            (status.phase, status.applied_revision) = (NodePhase::Applying, String::new());
            world.now += SignedDuration::from_secs(901);
        },
    ];
    for harm in harms {
        let mut world = World::new(&TEN, 1);
        world.put("motd", file("/etc/motd"));
        assert_eq!([(); 2].map(|()| round(&mut world)), [1, 2]);
        world.act("b");
        harm(&mut world);
        world.settle();
        assert!(
            world
                .waits_for("c")
                .starts_with("TrialFailed: motd is stopped, after b")
        );
        world.cluster.nodes.remove("b");
        world.join("new");
        world.settle();
        assert_eq!(with_files(&world), ["a", "new"]);
        assert!(is_true(&world.status("motd").conditions, STALLED));
    }
}

#[test]
fn a_node_that_was_down_or_failing_before_stops_nothing() {
    let mut world = World::new(&TEN, 1);
    world.node("a").ready = false;
    world.silent.insert("a".into());
    world.node("b").labels.insert("bad".into(), "".into());
    world.put(
        "bad",
        json!({"nodeconfigselector": {"bad": ""}, "files": [{"path": "/bad"}]}),
    );
    world.settle();
    world.put("motd", file("/etc/motd"));
    world.settle();
    world.now += SignedDuration::from_secs(901);
    world.settle();
    assert_eq!(
        (
            world.status("motd").applied,
            world.status("motd").stopped.len()
        ),
        (8, 0)
    );
}

#[test]
fn free_slots_do_not_take_more_of_a_pool_than_its_limit() {
    let mut world = World::new(&TEN, 10);
    world.limits.max_unavailable = 1;
    world.limits.pools.insert("wide".into(), 2);
    for name in &TEN[4..] {
        world
            .node(name)
            .labels
            .insert(handoff::POOL.into(), "wide".into());
    }
    world.put("boot", reboot("X"));
    let mut most = (0, 0);
    world.run_until(|world| {
        let narrow = world.holders().iter().filter(|name| **name < "e").count();
        most = (
            most.0.max(narrow),
            most.1.max(world.holders().len() - narrow),
        );
        false
    });
    assert_eq!((most, world.disrupted.len()), ((1, 2), 10));
}

#[test]
fn a_node_that_is_not_ready_counts_against_its_pool() {
    let mut world = World::new(&["a", "b"], 2);
    world.limits.max_unavailable = 1;
    world.node("b").ready = false;
    world.put("boot", reboot("X"));
    world.settle();
    assert!(world.waits_for("a").starts_with("PoolUnavailable") && world.disrupted.is_empty());
    world.node("b").ready = true;
    world.settle();
    assert_eq!(world.disrupted, ["a", "b"]);
}
