use refit_crds::{
    names::UPGRADING_ANNOTATION,
    node::upgrade::Phase as NodePhase,
    upgrade::{Canary, NextNode, Phase, Role, Strategy},
};
use serde_json::{Value, json};

use super::world::{World, v};
use crate::{
    cluster::{Hold, Hooks, Observed, Rollout},
    upgrade::must_stay,
    write::{Action, hooks::Question, lift_all},
};

impl World {
    pub fn in_place(control_plane: u32) -> Self {
        let mut world = Self::new(&[("cp", control_plane, "v1.33.4"), ("a", 2, "v1.33.4")]);
        ["v1.33.4", "v1.34.3", "v1.35.1"]
            .iter()
            .for_each(|version| world.map(version, &format!("kube-{version}")));
        world.go_in_place(&["v1.33.4", "v1.34.3", "v1.35.1"]);
        world.finish();
        world
    }

    pub fn turns(&mut self, count: usize, phase: NodePhase) {
        for _ in 0..count {
            self.reconcile();
            self.roll_all();
            self.answer(phase);
        }
    }
}

#[test]
fn two_minors_keep_every_machine_wherever_the_manager_is_killed() {
    for (control_plane, seed) in [(1, 1), (2, 2), (3, 3), (3, 4)] {
        let (mut world, mut random) = (
            World::in_place(control_plane),
            fastrand::Rng::with_seed(seed),
        );
        let machines = world.machine_names();
        world.aim("1.35");
        let expected = ["cp v1.34.3", "a v1.34.3", "cp v1.35.1", "a v1.35.1"];
        assert!(
            world
                .steps()
                .iter()
                .zip(expected)
                .all(|(step, start)| step.starts_with(start))
        );
        let mut firsts = std::collections::BTreeSet::new();
        for _ in 0..400 {
            world.reconcile_until_killed(random.usize(..8));
            world.roll_all();
            assert!(world.orders().len() <= 1);
            firsts.extend(
                world
                    .orders()
                    .into_iter()
                    .filter(|it| it.1.first)
                    .map(|it| (it.0, it.1.version)),
            );
            world.answer(if random.bool() {
                NodePhase::Done
            } else {
                NodePhase::Running
            });
        }
        assert_eq!(
            (world.status().phase, world.plan().actions),
            (Phase::UpToDate, vec![])
        );
        assert_eq!(
            (world.machine_names(), firsts.len(), world.orders().len()),
            (machines, 2, 0)
        );
        assert!(world.status().steps.iter().all(|step| step.in_place));
        for group in world.snapshot.groups() {
            assert_eq!(
                world.image_in(&group.template.name).unwrap(),
                "kube-v1.35.1"
            );
            assert!(
                group.is_done()
                    && group.pace == Default::default()
                    && group.machines.iter().all(|it| it.hold != Hold::Held)
            );
        }
    }
}

#[test]
fn a_version_that_is_not_mapped_keeps_the_template_until_a_later_entry_is_approved() {
    let mut world = World::in_place(1);
    world.unmap("v1.34.3");
    world.aim("1.34");
    world.turns(30, NodePhase::Done);
    assert_eq!(world.status().phase, Phase::UpToDate);
    assert!(
        world
            .finding("NextNodeUnfit")
            .message
            .ends_with("template kube-v1.33.4 holds v1.33.4, not v1.34.3")
    );

    world.map("v1.34.3", "kube-v1.34.3");
    assert!(
        world
            .finding("TemplateOutdated")
            .remedy
            .ends_with("to move its template.")
    );
    world.edit(|spec| {
        spec.approved_templates = ["cp", "a"]
            .map(|name| (name.into(), "kube-v1.34.3".into()))
            .into()
    });
    world.applied.clear();
    world.turns(30, NodePhase::Done);
    assert!(
        !world
            .applied
            .iter()
            .any(|action| matches!(action, Action::OrderUpgrade { .. }))
    );
    assert_eq!(world.status().phase, Phase::UpToDate);
    assert!(
        world
            .status()
            .findings
            .iter()
            .all(|finding| finding.code != "NextNodeUnfit")
    );
}

#[test]
fn a_refusal_or_a_failure_stops_at_its_node() {
    for (phase, code) in [
        (NodePhase::Refused, "InPlaceRefused"),
        (NodePhase::Failed, "InPlaceFailed"),
    ] {
        let mut world = World::in_place(3);
        world.aim("1.34");
        world.turns(20, phase);
        assert!(
            world
                .finding(code)
                .message
                .ends_with(": the node runs cgroup v1")
        );
        assert_eq!(world.orders().len(), 1);
        assert!(
            world
                .group("cp")
                .machines
                .iter()
                .all(|machine| machine.hold == Hold::Held)
        );
        world.turns(40, NodePhase::Done);
        assert_eq!(world.status().phase, Phase::UpToDate);
    }
}

#[test]
fn the_second_worker_waits_for_the_canary_and_for_a_suspension() {
    let mut world = World::in_place(1);
    world.edit(|spec| {
        spec.canary = Some(Canary {
            soak_seconds: 60,
            ..Canary::default()
        })
    });
    world.aim("1.34");
    let upgraded = |world: &mut World| {
        world
            .group("a")
            .machines
            .iter()
            .filter(|it| it.runs(&v("v1.34.3")))
            .count()
    };
    world.turns(30, NodePhase::Done);
    assert_eq!(
        (upgraded(&mut world), world.status().waiting.unwrap().reason),
        (1, "Soaking".into())
    );
    world.now += jiff::SignedDuration::from_secs(61);
    world.edit(|spec| spec.suspend = true);
    world.turns(30, NodePhase::Done);
    assert_eq!(upgraded(&mut world), 1);
    world.edit(|spec| spec.suspend = false);
    world.turns(30, NodePhase::Done);
    assert_eq!(world.status().phase, Phase::UpToDate);
}

#[test]
fn what_cannot_be_done_in_place_is_blocked_and_never_replaced() {
    type Change = fn(&mut World);
    let changes: [(Change, &str); 4] = [
        (
            |world| world.edit(|spec| spec.node_agent = None),
            "the node agent makes",
        ),
        (
            |world| world.snapshot.hooks = Observed::Read(Hooks::judge(None, Ok(&[]))),
            "no ExtensionConfig",
        ),
        (
            |world| world.group("a").rollout = Rollout::OnDelete,
            "OnDelete",
        ),
        (
            |world| {
                world
                    .snapshot
                    .provider
                    .as_mut()
                    .unwrap()
                    .spec
                    .sources
                    .truncate(1)
            },
            "no source",
        ),
    ];
    for (change, cause) in changes {
        let mut world = World::in_place(1);
        change(&mut world);
        world.aim("1.34");
        world.idle();
        let status = world.status();
        assert!(
            status.phase == Phase::Blocked && status.findings[0].message.contains(cause),
            "{status:#?}"
        );
        assert_eq!((world.rotations().len(), world.created.len()), (0, 0));
    }
}

#[test]
fn bare_hosts_go_in_place_unless_told_otherwise_and_need_no_map() {
    let mut world = World::in_place(1);
    world.snapshot.provider.as_mut().unwrap().spec.type_ = "hosts".into();
    world.edit_map(Vec::clear);
    world.aim("1.34");
    for (strategy, in_place) in [(Some(Strategy::RollingUpdate), false), (None, true)] {
        world.edit(|spec| spec.strategy = strategy);
        let steps: Vec<_> = world
            .status()
            .steps
            .into_iter()
            .map(|step| (step.template, step.in_place))
            .collect();
        assert_eq!(steps, vec![(String::new(), in_place); 2]);
    }
    world.turns(30, NodePhase::Done);
    assert_eq!(world.status().phase, Phase::UpToDate);
    assert!(
        world
            .status()
            .groups
            .iter()
            .all(|group| group.next_node == Some(NextNode::Joins))
    );
}

#[test]
fn a_deleted_upgrade_sees_its_step_through_and_replaces_no_node() {
    for replicas in [1, 3] {
        let mut world = World::in_place(replicas);
        let machines = world.machine_names();
        world.aim("1.34");
        world.turns(5, NodePhase::Running);
        world.delete_upgrade();
        world.turns(5, NodePhase::Refused);
        assert!(
            must_stay(&world.upgrade, &world.snapshot) && world.finding("DeletionHeld").blocks()
        );
        world.turns(30, NodePhase::Done);
        assert!(world.see_it_go());
        assert_eq!(
            (world.machine_names(), world.rotations().len()),
            (machines, 1)
        );
    }
}

#[test]
fn letting_go_unpauses_the_control_plane() {
    let mut world = World::in_place(1);
    world.aim("1.34");
    world.turns(5, NodePhase::Running);
    assert_eq!(
        world.rotations()[0].to_json()["metadata"]["annotations"]["cluster.x-k8s.io/paused"],
        "refit"
    );
    let actions = lift_all(&world.snapshot);
    assert!(
        actions
            .iter()
            .any(|action| matches!(action, Action::Patch(patch) if patch.paused == Some(false)))
    );
    assert!(actions.iter().any(|it| matches!(
        it,
        Action::Annotate {
            key: UPGRADING_ANNOTATION,
            value: None,
            ..
        }
    )));
}

#[test]
fn the_hooks_cover_only_the_version_of_a_roll_that_is_in_place() {
    let mut world = World::in_place(3);
    world.aim("1.34");
    world.turns(2, NodePhase::Running);
    let roll = world.group("cp").roll.clone();
    let patches = |version: &str, kind: &str, roll| {
        let infrastructure = json!({"kind": kind, "spec": {"template": "new"}});
        let request = json!({"desired": {"machine": {"spec": {"version": version}}, "infrastructureMachine": infrastructure}});
        let answer = Question {
            role: Role::ControlPlane,
            request: &request,
        }
        .answer(roll);
        answer
            .as_object()
            .unwrap()
            .keys()
            .filter(|key| key.ends_with("Patch"))
            .count()
    };
    assert_eq!(patches("v1.34.3", "RefitMachine", roll.as_ref()), 2);
    assert_eq!(patches("v1.34.3", "VSphereMachine", roll.as_ref()), 1);
    assert_eq!(patches("v1.33.4", "RefitMachine", roll.as_ref()), 0);
    assert_eq!(patches("v1.34.3", "RefitMachine", None), 0);
}

#[test]
fn the_gate_is_read_from_the_managers_arguments() {
    let extension = json!({"status": {"conditions": [{"type": "Discovered", "status": "True"}]}});
    let judge = |arguments: Value| {
        let manager =
            json!({"spec": {"template": {"spec": {"containers": [{"args": arguments}]}}}});
        Hooks::judge(Some(&extension), Ok(&[manager])) == Hooks::On
    };
    assert!(judge(json!([
        "--feature-gates=MachinePool=true,InPlaceUpdates=true"
    ])));
    assert!(judge(json!(["--feature-gates", "InPlaceUpdates=true"])));
    assert!(!judge(json!([
        "--feature-gates=InPlaceUpdates=true",
        "--feature-gates=InPlaceUpdates=false"
    ])));
    assert!(!judge(json!([])));
    assert!(matches!(
        Hooks::judge(Some(&extension), Err("forbidden".into())),
        Hooks::GateUnknown(_)
    ));
}

#[test]
fn the_feature_gate_that_cluster_api_adds_and_drops_by_itself_stops_no_step() {
    for (from, to) in [("v1.35.1", "v1.36.0"), ("v1.30.1", "v1.31.0")] {
        for replicas in [1, 3] {
            let mut world = World::new(&[("cp", replicas, from)]);
            world.go_in_place(&[from, to]);
            let machines = world.machine_names();
            world.aim(to);
            world.turns(40, NodePhase::Done);
            assert!(
                world.is_settled(),
                "{replicas} to {to}: {:#?}",
                world.status()
            );
            assert_eq!(world.machine_names(), machines);
        }
    }
}

#[test]
fn the_hooks_cover_no_other_change_of_the_kubeadm_config() {
    let mut world = World::in_place(3);
    world.aim("1.34");
    world.turns(2, NodePhase::Running);
    let config = |gates: Value| json!({"spec": {"clusterConfiguration": {"featureGates": gates}}});
    let request = json!({
        "current": {"bootstrapConfig": config(json!({"ControlPlaneKubeletLocalMode": true}))},
        "desired": {"bootstrapConfig": config(json!({"Other": true})), "machine": {"spec": {"version": "v1.34.3"}}},
    });
    let question = Question {
        role: Role::ControlPlane,
        request: &request,
    };
    let answer = question.answer(world.group("cp").roll.as_ref());
    assert!(answer["machinePatch"].is_object() && answer["bootstrapConfigPatch"].is_null());
}
