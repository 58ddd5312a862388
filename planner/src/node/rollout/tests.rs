mod policy;
mod spread;
mod stages;
mod upgrade;
mod world;

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::{api::core::v1::Taint, apimachinery::pkg::apis::meta::v1::Time};
use refit_crds::{
    condition::{READY, STALLED, is_true},
    node::{NodePhase, handoff},
};
use serde_json::{Value, json};

use self::world::World;
use crate::node::tests::secrets;

fn reboot(param: &str) -> Value {
    json!({"kernelarguments": [{"param": param, "value": "1"}]})
}

fn file(path: &str) -> Value {
    json!({"files": [{"path": path}]})
}

fn granted(world: &mut World) -> bool {
    !world.with(|spec| spec.grant.is_some()).is_empty()
}

fn with_files(world: &World) -> Vec<&str> {
    world.with(|spec| !spec.config.files.is_empty())
}

#[test]
fn a_change_goes_to_one_worker_and_then_to_one_more_of_each_pool() {
    let mut world = World::new(&["cp", "w1", "w2", "w3"], 1);
    world.put("motd", file("/etc/motd"));
    while world.control(|| true) {}
    assert_eq!(with_files(&world), ["w1"]);
    world.act("w1");
    world.control(|| true);
    assert_eq!(with_files(&world), ["cp", "w1", "w2"]);
    world.settle();
    assert_eq!(
        (world.status("motd").applied, world.status("motd").planned),
        (4, 4)
    );

    world.put("other", file("/etc/issue"));
    world.run_until(|world| !is_true(&world.status("motd").conditions, READY));
    assert_eq!(
        world.status("motd").applied,
        4,
        "another item's rollout leaves this one applied"
    );
}

#[test]
fn a_change_that_fails_on_its_first_node_spreads_no_further() {
    let mut world = World::new(&["a", "b", "c"], 3);
    world.put("good", json!({"files": [{"path": "/good"}]}));
    world.settle();
    world.put("bad", file("/bad"));
    world.join("new");
    world.silent.insert("new".into());
    world.settle();
    world.silent.clear();
    world.settle();
    let has_it = |world: &World| world.with(|spec| spec.config.files.len() == 2).join(",");
    assert_eq!(has_it(&world), "a");
    assert_eq!(
        (
            &*world.status("bad").failed[0].node,
            world.status("good").failed.len()
        ),
        ("a", 0)
    );
    assert!(is_true(&world.status("bad").conditions, STALLED));
    assert_eq!(
        world.waits_for("b"),
        "TrialFailed: bad is stopped, after a: it broke"
    );
    assert!(
        handoff::configured(&world.node("new").annotations)
            .unwrap_err()
            .starts_with("TrialFailed")
    );

    world.cluster.nodes.remove("a");
    world.settle();
    assert_eq!(
        has_it(&world),
        "",
        "the loss of the first node does not start a second"
    );

    world.put("bad", file("/corrected"));
    world.settle();
    assert_eq!(
        (
            world.status("bad").applied,
            world.status("bad").stopped.len()
        ),
        (3, 0)
    );
}

#[test]
fn a_failure_after_a_reboot_keeps_the_slot_until_the_item_is_corrected() {
    let mut world = World::new(&["a", "b", "c"], 2);
    world.put("boot", reboot("BAD"));
    world.settle();
    assert_eq!((world.holders(), world.disrupted.len()), (vec!["a"], 1));
    assert!(world.node("a").unschedulable);
    world.put("boot", reboot("GOOD"));
    world.settle();
    assert_eq!(world.disrupted, ["a", "a", "b", "c"]);
    assert!(world.holders().is_empty() && !world.node("a").unschedulable);
}

#[test]
fn deleting_a_failed_item_lets_the_node_recover() {
    let mut world = World::new(&["a", "b"], 1);
    world.put("boot", reboot("BAD"));
    world.settle();
    world.cluster.items.clear();
    world.settle();
    assert!(world.holders().is_empty() && !world.node("a").unschedulable);
}

#[test]
fn n1_a_node_that_is_deleted_or_recreated_loses_its_slot() {
    for recreated in [false, true] {
        let mut world = World::new(&["a", "b", "c"], 1);
        world.put("boot", reboot("X"));
        assert!(world.run_until(granted));
        world.silent.insert("a".into());
        world.cluster.nodes.remove("a");
        if recreated {
            world.join("a");
        }
        world.settle();
        assert_eq!(world.disrupted, ["b", "c"]);
        assert_eq!(world.cluster.configs.contains_key("a"), recreated);
        assert!(world.holders().is_empty() && !granted(&mut world));
    }
}

#[test]
fn n2_a_protected_node_holds_no_slot_and_reboots_once_approved() {
    let mut world = World::new(&["a", "b", "c"], 1);
    world
        .node("a")
        .labels
        .insert(handoff::PROTECTED.into(), "".into());
    world.put("boot", reboot("X"));
    assert!(
        !world.run_until(|world| world.spec("a").slot.is_some() || world.node("a").unschedulable)
    );
    assert_eq!(world.disrupted, ["b", "c"]);
    assert!(world.waits_for("a").starts_with("Protected: "));
    assert_eq!(world.status("boot").waiting[0].node, "a");

    world.mark("a", handoff::APPROVED, "true");
    world.settle();
    world.put("boot", reboot("Y"));
    world.settle();
    assert_eq!(
        world.disrupted,
        ["b", "c", "a", "b", "c"],
        "an approval is good for one reboot"
    );
}

#[test]
fn n3_nothing_counts_as_finished_under_the_old_boot_id() {
    let mut world = World::new(&["a", "b"], 1);
    world.put("boot", reboot("X"));
    world.run_until(granted);
    world.silent.insert("a".into());
    let agent = world.agent("a");
    (agent.phase, agent.request, agent.applied_revision) =
        (NodePhase::Applied, None, agent.observed_revision.clone());
    let held = |world: &mut World| {
        world.settle();
        world.node("a").unschedulable && world.disrupted.is_empty()
    };
    assert!(held(&mut world));
    world.agent("a").boot_id = "next".into();
    assert!(
        held(&mut world),
        "the Node's Ready is from before the reboot"
    );
    (world.node("a").boot_id, world.node("a").ready) = ("next".into(), false);
    assert!(held(&mut world));
    world.node("a").ready = true;
    assert!(!held(&mut world) && !world.node("a").unschedulable);
}

#[test]
fn a_drain_that_does_not_end_gives_the_node_back_and_is_tried_again() {
    let mut world = World::new(&["a", "b"], 1);
    world.pinned.insert("a".into());
    world.put("boot", reboot("X"));
    world.settle();
    assert_eq!(
        world.waits_for("a"),
        "EvictionRefused: cannot evict pod shop/db-0: The disruption budget db needs 1"
    );
    for _ in 0..2 {
        world.now += SignedDuration::from_secs(1801);
        world.settle();
        assert!(world.holders().is_empty() && !world.node("a").unschedulable);
        assert_eq!(world.disrupted, ["b"], "the slot is free for others");
        let conditions = &world.status("boot").conditions;
        assert!(is_true(conditions, STALLED) && conditions[0].message.contains("shop/db-0"));

        world.now += SignedDuration::from_secs(3601);
        world.settle();
        assert_eq!(world.holders(), ["a"]);
        assert!(is_true(&world.status("boot").conditions, STALLED));
    }
    world.pinned.clear();
    world.settle();
    assert_eq!(world.disrupted, ["b", "a"]);
    assert!(is_true(&world.status("boot").conditions, READY));
    assert_eq!(world.spec("a").stalled_drain, None);
}

#[test]
fn n5_a_silent_agent_is_reported_at_the_deadline_and_halts_the_rest() {
    let mut world = World::new(&["a", "b", "c", "d"], 2);
    for name in ["c", "d"] {
        world
            .node(name)
            .labels
            .insert(handoff::POOL.into(), "other".into());
    }
    world.put("boot", reboot("X"));
    world.silent.extend(["c".into(), "d".into()]);
    world.run_until(|world| world.disrupted == ["a", "b"]);
    world.silent.insert("b".into());
    world.node("b").ready = true;
    world.settle();
    assert_eq!(world.waits_for("b"), "");

    world.now += SignedDuration::from_secs(901);
    world.silent.retain(|name| name == "b");
    world.settle();
    assert!(world.waits_for("b").starts_with("Overdue: "));
    assert!(
        world
            .waits_for("c")
            .starts_with("TrialFailed: boot is stopped, after b")
    );
    assert!(is_true(&world.status("boot").conditions, STALLED));
    assert_eq!((world.holders(), world.disrupted.len()), (vec!["b"], 2));

    world.silent.clear();
    world.settle();
    assert_eq!(world.status("boot").applied, 4);
}

#[test]
fn it_uncordons_only_what_it_cordoned() {
    let mut world = World::new(&["a", "b", "c"], 1);
    world.node("a").unschedulable = true;
    world.put("boot", reboot("X"));
    assert!(
        world.run_until(|world| world.cluster.drains.contains_key("a")),
        "a cordoned node may still have pods"
    );
    // Someone lifts our cordon of b, and then sets their own.
    world.run_until(|world| world.spec("b").grant.is_some());
    world.node("b").unschedulable = false;
    world.control(|| true);
    world.node("b").unschedulable = true;
    world.settle();
    assert_eq!(
        ["a", "b", "c"].map(|name| world.node(name).unschedulable),
        [true, true, false]
    );
    assert_eq!(world.status("boot").applied, 3);
}

#[test]
fn control_planes_go_one_at_a_time_and_only_while_the_others_are_ready() {
    let mut world = World::new(&["cp1", "cp2", "cp3"], 3);
    world.node("cp3").ready = false;
    world.put("api", json!({"kubeapi": {"featureGates": {"A": true}}}));
    world.settle();
    assert_eq!(
        world.waits_for("cp1"),
        "ControlPlaneDegraded: control plane node cp3 is not Ready"
    );
    world.node("cp3").ready = true;
    let breach = |world: &mut World| {
        world.holders().len() > 1 || world.cluster.nodes.values().any(|it| it.unschedulable)
    };
    assert!(!world.run_until(breach));
    assert_eq!(world.disrupted, ["cp1", "cp2", "cp3"]);
}

#[test]
fn an_upgrade_shares_the_budget_and_its_new_node_does_not_wait_for_it() {
    let mut world = World::new(&["a", "b"], 1);
    world.mark("a", handoff::REPLACING, "prod");
    world.put("boot", reboot("X"));
    world.settle();
    assert!(world.waits_for("b").starts_with("NoSlot") && world.disrupted.is_empty());
    world.join("new");
    world.settle();
    assert_eq!(world.disrupted, ["new"]);
    assert_eq!(handoff::configured(&world.node("new").annotations), Ok(()));
    world.cluster.nodes.remove("a");
    world.settle();
    assert_eq!(world.disrupted, ["new", "b"]);
}

#[test]
fn nothing_is_cordoned_before_the_manager_answers_and_an_upgrade_may_win_the_slot() {
    let mut world = World::new(&["a", "b"], 1);
    world.mark("a", handoff::GUARDED, "");
    world.mark("a", handoff::POLICY, r#"{"pool": "workers"}"#);
    world.put("boot", reboot("X"));
    let answer = |world: &mut World| {
        world.settle();
        assert!(
            world.waits_for("a").starts_with("AwaitingManager") && !world.node("a").unschedulable
        );
        let id = world.node("a").annotations[handoff::DISRUPTED].clone();
        world.mark("a", handoff::GUARDED, &id);
    };
    answer(&mut world);
    world.mark("b", handoff::REPLACING, "prod");
    world.settle();
    assert!(world.holders().is_empty() && world.disrupted.is_empty());
    world.node("b").annotations.remove(handoff::REPLACING);
    answer(&mut world);
    world.settle();
    assert_eq!(world.disrupted, ["a", "b"]);
    assert!(!world.node("a").annotations.contains_key(handoff::DISRUPTED));
}

#[test]
fn deleting_a_node_config_does_not_free_a_node_that_is_down() {
    let mut world = World::new(&["a", "b"], 1);
    world.put("boot", reboot("X"));
    world.run_until(|world| world.disrupted.len() == 1);
    world.silent.insert("a".into());
    world.cluster.configs.remove("a");
    world.settle();
    assert_eq!((world.holders(), world.disrupted.len()), (vec!["a"], 1));
}

#[test]
fn the_startup_taint_goes_only_after_a_verified_apply_with_all_labels() {
    let mut world = World::new(&[], 1);
    world.put(
        "key",
        json!({"files": [{"path": "/key", "contentFrom": {"name": "keys", "key": "key"}}]}),
    );
    world.join("a");
    world.node("a").taints.push(Taint {
        key: "node.cluster.x-k8s.io/uninitialized".into(),
        ..Taint::default()
    });
    world.silent.insert("a".into());
    let cause = |world: &mut World| {
        world.settle();
        let node = world.node("a");
        let cause = handoff::configured(&node.annotations)
            .err()
            .and_then(|cause| cause.split(':').next());
        assert_eq!(cause.is_some(), node.has_taint(handoff::STARTUP_TAINT));
        cause.unwrap_or_default().to_owned()
    };
    assert_eq!(cause(&mut world), "NoAgent");
    world.silent.clear();
    assert_eq!(cause(&mut world), "LabelsPending");
    world.node("a").taints.pop();
    assert_eq!(cause(&mut world), "SecretUnusable");
    world.cluster.secrets = secrets("value");
    world.silent.insert("a".into());
    assert_eq!(cause(&mut world), "Applying");
    world.silent.clear();
    assert_eq!(cause(&mut world), "");
    assert!(world.node("a").has_taint("other"));
    world.put("bad", file("/bad"));
    assert_eq!(
        cause(&mut world),
        "",
        "a later failure does not take a running node back"
    );
}

#[test]
fn a_new_key_is_sealed_for_and_a_renewal_is_passed_on() {
    let mut world = World::new(&["a"], 1);
    world.put(
        "login",
        json!({"runtimecfg": {"registries": [{"name": "a", "host": "b", "license": "c"}]}}),
    );
    world.settle();
    world.agent("a").public_key = "another".into();
    world.agent("a").certificates_renewed = Some(Time(Timestamp::UNIX_EPOCH));
    world.settle();
    assert_eq!(
        world.spec("a").sealed.as_ref().unwrap().recipient,
        "another"
    );
    assert_eq!(
        world.node("a").annotations[handoff::CERTIFICATES_RENEWED],
        "1970-01-01T00:00:00Z"
    );
}

#[test]
fn the_budget_holds_whatever_is_lost_edited_or_replaced() {
    let names = ["cp1", "cp2", "cp3", "w1", "w2", "w3", "w4", "w5"];
    let mut disruptions = 0;
    for seed in 0..25 {
        let mut random = fastrand::Rng::with_seed(seed);
        let slots = random.usize(1..4);
        let mut world = World::new(&names, slots);
        world.put("boot", reboot("X"));
        for step in 0..600 {
            let name = names[random.usize(..names.len())];
            match random.u32(..200) {
                0 => world.put("boot", reboot(["BAD", "X", "Y"][random.usize(..3)])),
                1 => world.join(name),
                2 => world.now += SignedDuration::from_secs(500),
                3..80 => drop(world.control(|| random.u8(..5) > 0)),
                _ => drop(world.act(name)),
            }
            let granted = |name: &str| {
                let config = world.cluster.configs.get(name);
                config.is_some_and(|it| {
                    it.spec.grant.is_some() && it.spec.node_uid == world.cluster.nodes[name].uid
                })
            };
            let out: Vec<_> = world
                .cluster
                .nodes
                .iter()
                .filter(|(name, it)| it.unschedulable || !it.ready || granted(name))
                .collect();
            let context = format!("seed {seed}, step {step}: {out:?}");
            assert!(
                out.iter().filter(|(_, node)| !node.is_new()).count() <= slots,
                "{context}"
            );
            assert!(
                out.iter()
                    .filter(|(_, node)| node.is_control_plane())
                    .count()
                    <= 1,
                "{context}"
            );
            assert!(
                out.iter()
                    .all(|(_, node)| node.unschedulable || node.is_new()),
                "{context}"
            );
        }
        disruptions += world.disrupted.len();
        world.put("boot", reboot("LAST"));
        world.settle();
        assert_eq!(
            world.status("boot").applied,
            8,
            "seed {seed}: {:?}",
            world.status("boot")
        );
        assert!(
            world.holders().is_empty()
                && world.cluster.nodes.values().all(|node| !node.unschedulable)
        );
    }
    assert!(disruptions > 100, "{disruptions}");
}
