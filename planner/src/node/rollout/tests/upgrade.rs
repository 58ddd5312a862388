use jiff::SignedDuration;
use refit_crds::{
    node::{
        Disruption, NodePhase, Request, handoff,
        upgrade::{NodeUpgradeSpec, Order, Phase, Progress, State},
    },
    source::Packages,
};

use serde_json::{Value, json};

use super::{World, file};

const TARGET: &str = "v1.34.3";

fn write_order(world: &mut World, name: &str, order: Value) {
    let node_uid = world.node(name).uid.clone();
    world
        .cluster
        .orders
        .insert(name.into(), NodeUpgradeSpec { node_uid, order });
}

fn order(world: &mut World, name: &str, version: &str) {
    write_order(
        world,
        name,
        json!(Order::new(
            version.parse().unwrap(),
            Packages::default().into(),
            false
        )),
    );
}

/// Runs the controller until it has nothing to write.
fn control(world: &mut World) {
    assert!(
        (0..100).any(|_| !world.control(|| true)),
        "it never settles"
    );
}

fn state(world: &mut World, name: &str) -> (Phase, String) {
    let state = State::read(&world.node(name).annotations).unwrap();
    (state.phase, state.message)
}

/// The agent answers its order, and the controller reacts.
fn answer(world: &mut World, name: &str, phase: Phase) {
    control(world);
    let spec = world.spec(name).clone();
    let status = world.agent(name);
    status.upgrade = Some(Progress {
        id: spec.upgrade.unwrap().id,
        phase,
        message: format!("{phase:?} here"),
    });
    status.phase = if phase == Phase::Running {
        NodePhase::NeedsDisruption
    } else {
        NodePhase::Applied
    };
    let (revision, boot_id) = (spec.revision, status.boot_id.clone());
    let request = Request {
        revision,
        kind: Disruption::Drain,
        boot_id,
        reason: String::new(),
    };
    status.request = matches!(phase, Phase::Running | Phase::Failed).then_some(request);
    control(world);
}

fn ask(world: &mut World, name: &str) {
    order(world, name, TARGET);
    answer(world, name, Phase::Running);
}

fn finish(world: &mut World, name: &str) {
    world.node(name).kubelet = TARGET.into();
    answer(world, name, Phase::Done);
}

fn granted(world: &World) -> Vec<&str> {
    world.with(|spec| spec.grant.is_some())
}

#[test]
fn an_order_reaches_only_its_node_and_is_done_once_that_is_back_at_the_version() {
    let mut world = World::new(&["a", "b"], 1);
    let untouched = (world.spec("b").clone(), world.node("b").clone());
    world.pinned.insert("a".into());
    ask(&mut world, "a");
    assert!(granted(&world).is_empty() && state(&mut world, "a").1.starts_with("EvictionRefused"));
    world.pinned.clear();
    control(&mut world);
    assert_eq!(granted(&world), ["a"]);

    answer(&mut world, "a", Phase::Done);
    assert_eq!(
        state(&mut world, "a"),
        (
            Phase::Running,
            "the kubelet has not reported the new version".into()
        )
    );
    assert!(world.node("a").unschedulable);
    finish(&mut world, "a");
    assert_eq!(state(&mut world, "a").0, Phase::Done);
    assert!(world.holders().is_empty() && !world.node("a").unschedulable);

    world.cluster.orders.remove("a");
    control(&mut world);
    assert_eq!(
        (world.spec("a").upgrade.is_none(), state(&mut world, "a").0),
        (true, Phase::Done)
    );
    order(&mut world, "a", "v1.35.1");
    world.control(|| true);
    assert_eq!(state(&mut world, "a").0, Phase::Running);
    assert_eq!(
        (world.spec("b").clone(), world.node("b").clone()),
        untouched
    );
}

#[test]
fn control_planes_go_one_at_a_time_and_only_after_the_manager_has_answered() {
    let mut world = World::new(&["cp1", "cp2", "w"], 3);
    world.mark("cp1", handoff::GUARDED, "");
    world.mark("cp1", handoff::POLICY, r#"{"pool": "cp"}"#);
    ask(&mut world, "cp1");
    ask(&mut world, "cp2");
    assert!(
        state(&mut world, "cp1").1.starts_with("AwaitingManager")
            && !world.node("cp1").unschedulable
    );
    assert!(state(&mut world, "cp2").1.starts_with("ControlPlaneBusy"));
    let slot = world.node("cp1").annotations[handoff::DISRUPTED].clone();
    world.mark("cp1", handoff::GUARDED, &slot);
    control(&mut world);
    assert_eq!(granted(&world), ["cp1"]);
    finish(&mut world, "cp1");
    assert_eq!(granted(&world), ["cp2"]);
}

#[test]
fn a_refusal_takes_no_slot_and_a_corrected_order_starts_afresh() {
    let mut world = World::new(&["a", "b"], 1);
    order(&mut world, "a", "v1.35.1");
    answer(&mut world, "a", Phase::Refused);
    assert_eq!(
        state(&mut world, "a"),
        (Phase::Refused, "Refused here".into())
    );
    assert!(world.holders().is_empty() && !world.node("a").unschedulable);
    order(&mut world, "a", TARGET);
    control(&mut world);
    assert_eq!(state(&mut world, "a").0, Phase::Running);
    world.cluster.orders.remove("a");
    control(&mut world);
    assert_eq!(State::read(&world.node("a").annotations), None);
}

#[test]
fn a_failure_keeps_the_node_out_halts_the_others_and_lets_a_corrected_item_in() {
    let mut world = World::new(&["a", "b", "c"], 2);
    ask(&mut world, "a");
    answer(&mut world, "a", Phase::Failed);
    ask(&mut world, "b");
    assert_eq!(
        state(&mut world, "a"),
        (Phase::Failed, "Failed here".into())
    );
    assert!(state(&mut world, "b").1.starts_with("Halted") && world.node("a").unschedulable);

    world.put("cure", file("/etc/cure"));
    control(&mut world);
    world.act("a");
    control(&mut world);
    assert_eq!(
        (world.spec("a").config.files.len(), world.holders()),
        (1, vec!["a"])
    );
    finish(&mut world, "a");
    assert_eq!(state(&mut world, "a").0, Phase::Done);
    assert!(world.status("cure").stopped.is_empty() && !world.node("a").unschedulable);
}

#[test]
fn an_order_that_is_withdrawn_after_the_drain_stands_until_the_agent_has_ended() {
    let mut world = World::new(&["a", "b"], 1);
    ask(&mut world, "a");
    world.cluster.orders.remove("a");
    control(&mut world);
    assert!(world.spec("a").upgrade.is_some());
    answer(&mut world, "a", Phase::Failed);
    assert!(world.spec("a").upgrade.is_none() && world.node("a").unschedulable);
    world.agent("a").upgrade = None;
    control(&mut world);
    assert!(world.holders().is_empty() && !world.node("a").unschedulable);
}

#[test]
fn a_silent_agent_is_overdue_and_keeps_its_slot() {
    let mut world = World::new(&["a", "b"], 1);
    ask(&mut world, "a");
    world.now += SignedDuration::from_secs(901);
    control(&mut world);
    assert!(state(&mut world, "a").1.starts_with("Overdue"));
    assert_eq!(world.holders(), ["a"]);
}

#[test]
fn an_order_that_cannot_be_read_is_refused_and_holds_up_nothing() {
    let mut world = World::new(&["a", "b"], 1);
    write_order(&mut world, "a", json!({"version": "v1.34.3", "source": 7}));
    write_order(&mut world, "b", json!({}));
    world.put("motd", file("/etc/motd"));
    world.settle();
    let (phase, message) = state(&mut world, "a");
    assert!(
        phase == Phase::Refused && message.contains("is not an order"),
        "{message}"
    );
    assert_eq!(
        (
            world.status("motd").applied,
            world.with(|spec| spec.upgrade.is_some()).len()
        ),
        (2, 0)
    );
}

#[test]
fn an_order_is_not_for_a_later_node_of_the_same_name() {
    let mut world = World::new(&["a", "b"], 1);
    order(&mut world, "a", TARGET);
    world.join("a");
    world.settle();
    assert_eq!(world.spec("a").upgrade, None);
}
