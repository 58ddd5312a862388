use refit_crds::upgrade::{NodeCounts, NodePhase, Stage};
use serde_json::{Value, json};

use super::world::{World, v};
use crate::cluster::{Component, Observed};

fn listed(minors: &[refit_crds::version::Minor]) -> String {
    minors
        .iter()
        .map(ToString::to_string)
        .collect::<Vec<_>>()
        .join(" ")
}

#[test]
fn a_version_is_available_only_if_every_minor_on_the_way_has_a_template() {
    let mut world = World::prod();
    ["v1.31.1", "v1.32.1", "v1.37.1"]
        .iter()
        .for_each(|version| world.map(version, &format!("kube-{version}")));
    assert_eq!(
        listed(&world.status().supported_versions),
        "1.31 1.32 1.33 1.34 1.35 1.37"
    );
    assert_eq!(
        listed(&world.status().available_versions),
        "1.32 1.33 1.34 1.35"
    );
}

#[test]
fn automatic_follows_the_provider_and_never_goes_down() {
    let mut world = World::prod();
    world.aim("Automatic");
    for minor in ["1.34", "1.33"] {
        world
            .snapshot
            .provider
            .as_mut()
            .unwrap()
            .spec
            .automatic_version = Some(minor.parse().unwrap());
        world.finish();
        assert_eq!(world.status().current_version, Some(v("v1.34.3")));
    }
}

#[test]
fn counts_and_the_estimate_follow_the_upgrade() {
    let mut world = World::prod();
    world.aim("1.34");
    assert_eq!(world.status().estimated_seconds, None);
    world.run_until(|world| world.status().stage == Some(Stage::NodesUpdating));
    let (status, since) = (world.status(), world.now);
    assert_eq!(
        status.nodes,
        NodeCounts {
            desired_count: 7,
            up_to_date_count: 3
        }
    );
    world.finish();
    let (estimate, took) = (
        i64::from(status.estimated_seconds.unwrap()),
        world.now.duration_since(since).as_secs(),
    );
    assert!(
        (took / 2..took * 2).contains(&estimate),
        "{estimate} s for {took} s"
    );
    assert_eq!(
        (
            world.status().nodes.up_to_date_count,
            world.status().estimated_seconds
        ),
        (7, None)
    );
}

#[test]
fn a_control_plane_node_is_as_far_as_its_pods() {
    let pod = |node: &str, name: &str, tag: &str, state: Value| {
        let pod = json!({
            "metadata": {"labels": {"component": name}},
            "spec": {"nodeName": node, "containers": [{"name": name, "image": format!("mirror:5000/{name}:{tag}")}]},
            "status": {
                "conditions": [{"type": "Ready", "status": if state.is_null() { "True" } else { "False" }}],
                "containerStatuses": [{"state": state}],
            },
        });
        Component::of(serde_json::from_value(pod).unwrap()).unwrap()
    };
    let mut world = World::prod();
    let Observed::Read(workload) = &mut world.snapshot.workload else {
        unreachable!()
    };
    let components = &mut workload.components;
    let crash = json!({"waiting": {"reason": "CrashLoopBackOff"}});
    for (node, tag, state) in [
        ("cp-1", "v1.33.4_corp.1", Value::Null),
        ("cp-2", "v1.32.1", Value::Null),
        ("cp-3", "v1.33.4", crash),
    ] {
        components.extend(
            ["kube-apiserver", "kube-controller-manager"]
                .map(|name| pod(node, name, "v1.33.4", Value::Null)),
        );
        components.push(pod(node, "kube-scheduler", tag, state));
    }
    let nodes = world.status().control_plane;
    assert_eq!(
        nodes.iter().map(|node| node.phase).collect::<Vec<_>>(),
        [NodePhase::UpToDate, NodePhase::Updating, NodePhase::Failed]
    );
    assert_eq!(nodes[1].components["kube-scheduler"], "v1.32.1");
    assert_eq!(
        nodes[2].description.as_deref(),
        Some("kube-scheduler: CrashLoopBackOff")
    );
    world.set_reachable(false);
    assert_eq!(world.status().control_plane[0].phase, NodePhase::Unknown);
}

#[test]
fn no_node_is_at_a_target_that_has_no_template() {
    let mut world = World::prod();
    world.unmap("v1.34.3");
    world.aim("1.34");
    assert_eq!(
        world.status().nodes,
        NodeCounts {
            desired_count: 7,
            up_to_date_count: 0
        }
    );
}

#[test]
fn the_nodes_at_the_target_of_a_patch_only_ever_rise() {
    let mut world = World::new(&[("cp", 1, "v1.33.4"), ("a", 1, "v1.33.4")]);
    world.map("v1.33.5", "kube-v1.33.5");
    world.aim("v1.33.5");
    let mut counts = Vec::new();
    while !world.is_settled() {
        counts.push(world.status().nodes.up_to_date_count);
        world.tick();
    }
    counts.dedup();
    assert_eq!(counts, [0, 1, 2]);
}
