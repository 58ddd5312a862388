use jiff::SignedDuration;
use refit_crds::{
    capi::ObjectRef,
    condition, names,
    node::handoff::{CERTIFICATES_RENEWED, DISRUPTED, GUARDED, REPLACING, STARTUP_TAINT},
    upgrade::{NODE_AGENT_READY, NodeAgent, OnFailure, Phase},
};
use serde_json::{Value, json};

use super::world::World;
use crate::{
    cluster::Observed,
    write::{Action, lift_all},
};

impl World {
    pub(super) fn with_agent() -> Self {
        let mut world = Self::prod();
        world.edit(|spec| spec.node_agent = Some(NodeAgent::default()));
        world.configure("true");
        world.finish();
        world
    }

    fn tick_configured(&mut self, reached: impl Fn(&mut Self) -> bool) {
        for _ in 0..500 {
            if reached(self) {
                return;
            }
            self.configure("true");
            self.tick();
        }
        panic!("never reached: {:#?}", self.status());
    }

    fn marked(&mut self, key: &str) -> Vec<String> {
        let machines = self.snapshot.groups().flat_map(|group| &group.machines);
        let marked = machines.filter(|machine| {
            machine
                .node
                .as_ref()
                .is_some_and(|node| node.mark(key).is_some())
        });
        marked.map(|machine| machine.name.clone()).collect()
    }
}

#[test]
fn turning_the_handoff_on_and_off_makes_no_machine_unavailable() {
    let mut world = World::prod();
    let machines = world.machine_names();
    for agent in [Some(NodeAgent::default()), None] {
        world.edit(|spec| spec.node_agent = agent.clone());
        for _ in 0..30 {
            world.reconcile_until_killed(1);
            world.roll_all();
            assert!(world.snapshot.groups().all(|group| group.is_done()));
        }
        assert_eq!(world.group("a").has_gate(), agent.is_some());
        assert_eq!(
            world.marked(GUARDED).len(),
            if agent.is_some() { 7 } else { 0 }
        );
        assert_eq!(
            condition::find(&world.status().conditions, NODE_AGENT_READY).is_some(),
            agent.is_some()
        );
    }
    assert_eq!(world.machine_names(), machines);
}

#[test]
fn no_old_node_of_either_role_goes_before_the_new_one_is_configured() {
    let mut world = World::with_agent();
    world.aim("1.34");
    for group in ["cp", "a"] {
        world.tick_configured(|world| world.group(group).running().is_some());
        let old = world.machine_names();
        world.idle();
        world.configure("Failed: no such package");
        assert!(world.machine_names().is_superset(&old));
        assert_eq!(world.status().waiting.unwrap().reason, "NodeNotConfigured");
        assert_eq!(world.status().phase, Phase::Upgrading);
        world.now += SignedDuration::from_mins(15);
        assert!(
            world
                .finding("HandoffOverdue")
                .message
                .ends_with("is configured: Failed: no such package")
        );
    }
    world.tick_configured(|world| world.status().phase == Phase::UpToDate);
    assert_eq!((world.created.len(), world.marked(REPLACING).len()), (7, 0));
}

#[test]
fn a_cluster_that_cannot_be_read_loses_no_node_and_blames_no_image() {
    let mut world = World::with_agent();
    world.edit(|spec| spec.on_failure = OnFailure::Revert);
    world.aim("1.34");
    let old = world.machine_names();
    world.tick();
    world.set_reachable(false);
    world.tick();
    world.now += SignedDuration::from_mins(30);
    world.idle();
    assert!(world.machine_names().is_superset(&old));
    assert_eq!(
        (
            world.rotations().len(),
            world.status().findings[0].code.as_str()
        ),
        (1, "WorkloadUnreachable")
    );
}

#[test]
fn no_step_starts_before_the_node_controller_runs() {
    let mut world = World::prod();
    world.edit(|spec| spec.node_agent = Some(NodeAgent::default()));
    world.aim("1.34");
    world.idle();
    assert_eq!(
        (
            world.created.len(),
            world.status().waiting.unwrap().reason.as_str()
        ),
        (0, "NoNodeController")
    );
}

#[test]
fn an_upgrade_and_the_node_controller_never_have_two_nodes_out() {
    let mut world = World::with_agent();
    world.aim("1.34");
    world.tick_configured(|world| world.group("a").running().is_some());
    let (old, other) = (
        world.machine_names(),
        world.group("b").machines[0].name.clone(),
    );
    world
        .node(&other)
        .annotations
        .insert(DISRUPTED.into(), "slot-1".into());
    for _ in 0..20 {
        world.configure("true");
        world.tick();
    }
    assert!(world.machine_names().is_superset(&old));
    assert_eq!(world.status().waiting.unwrap().reason, "NodeDisrupted");
    assert_eq!(world.node(&other).mark(GUARDED), Some("slot-1"));
    assert!(
        world
            .machine(&other)
            .annotations
            .contains_key(names::capi::SKIP_REMEDIATION)
    );

    world.node(&other).annotations.remove(DISRUPTED);
    let actions = world.plan().actions;
    let claim = actions.iter().position(|it| {
        matches!(
            it,
            Action::MarkNode {
                key: REPLACING,
                value: Some(_),
                ..
            }
        )
    });
    let release = actions
        .iter()
        .position(|it| matches!(it, Action::SetGate { open: true, .. }));
    assert!(claim.unwrap() < release.unwrap());
    world.tick();
    assert!(
        !world
            .machine(&other)
            .annotations
            .contains_key(names::capi::SKIP_REMEDIATION)
    );
}

#[test]
fn a_users_own_skip_remediation_stays() {
    let mut world = World::with_agent();
    world
        .machine("a-6")
        .annotations
        .insert(names::capi::SKIP_REMEDIATION.into(), String::new());
    assert_eq!(world.plan().actions, []);
}

#[test]
fn cluster_api_is_told_once_of_each_renewal() {
    let mut world = World::with_agent();
    world.machine("cp-1").bootstrap = Some("config".into());
    for day in ["2026-01-01T00:00:00Z", "2026-07-01T00:00:00Z"] {
        world
            .node("cp-1")
            .annotations
            .insert(CERTIFICATES_RENEWED.into(), day.into());
        world.idle();
    }
    assert_eq!(
        world
            .applied
            .iter()
            .filter(|it| matches!(it, Action::PatchConfig { config, .. } if config == "config"))
            .count(),
        2
    );
}

#[test]
fn a_new_control_plane_node_is_tainted_only_behind_kubeadms_taint() {
    let mut world = World::with_agent();
    world.aim("1.34");
    world.idle();
    assert!(!world.node("cp-8").is_starting());
    let kubeadms = json!({"key": "node-role.kubernetes.io/control-plane", "effect": "NoSchedule"});
    for name in ["cp-1", "cp-8"] {
        world
            .node(name)
            .taints
            .push(serde_json::from_value(kubeadms.clone()).unwrap());
    }
    world.tick();
    assert_eq!(
        (
            world.node("cp-1").taints.len(),
            world.node("cp-8").taints.len()
        ),
        (1, 2)
    );
}

#[test]
fn only_the_clusters_own_bootstrap_template_is_tainted_and_only_refits_taint_is_removed() {
    let patched_taints =
        |actions: Vec<Action>| {
            actions.into_iter().find_map(|action| match action {
                Action::PatchBootstrap { patch, .. } => {
                    Some(
                        patch["spec"]["template"]["spec"]["joinConfiguration"]["nodeRegistration"]
                            ["taints"]
                            .clone(),
                    )
                }
                _ => None,
            })
        };
    let with_template = |metadata: Value, taints: Value| {
        let mut world = World::with_agent();
        let (api_group, kind) = (
            "bootstrap.cluster.x-k8s.io".into(),
            "KubeadmConfigTemplate".into(),
        );
        let template = Some(ObjectRef {
            api_group,
            kind,
            name: "w".into(),
        });
        world
            .snapshot
            .workers
            .iter_mut()
            .for_each(|group| group.bootstrap.clone_from(&template));
        let spec = json!({"template": {"spec": {"joinConfiguration": {"nodeRegistration": {"taints": taints}}}}});
        world.snapshot.bootstrap =
            Observed::Read([("w".into(), json!({"metadata": metadata, "spec": spec}))].into());
        world
    };
    let (gpu, startup) = (
        json!({"key": "gpu"}),
        json!({"key": STARTUP_TAINT, "effect": "NoSchedule"}),
    );
    let own = with_template(json!({"name": "w"}), json!([gpu]));
    assert_eq!(
        patched_taints(own.plan().actions),
        Some(json!([gpu, startup]))
    );

    let shared = with_template(
        json!({"name": "w", "ownerReferences": [{"kind": "Cluster", "name": "dev"}]}),
        json!([]),
    );
    assert_eq!(patched_taints(shared.plan().actions), None);
    assert!(
        shared
            .finding("StartupTaintMissing")
            .message
            .ends_with("with cluster dev")
    );

    let ours = with_template(
        json!({"name": "w", "annotations": {names::TAINT_ANNOTATION: ""}}),
        json!([gpu, startup]),
    );
    assert_eq!(patched_taints(lift_all(&ours.snapshot)), Some(json!([gpu])));
    assert_eq!(
        patched_taints(lift_all(
            &with_template(json!({"name": "w"}), json!([startup])).snapshot
        )),
        None
    );
}
