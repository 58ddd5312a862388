//! Pools, topologies, other control planes, and what belongs to no group.

use jiff::Timestamp;
use refit_crds::{
    finding::Finding,
    parse::parse,
    upgrade::{AcceptedFinding, Phase},
};
use serde_json::{Value, json};

use super::world::World;
use crate::{
    checks::{
        Inspection,
        preflight::{Reading, apis::Request},
    },
    cluster::{
        Snapshot, Source,
        read::{Objects, assemble},
    },
    upgrade::plan,
};

#[test]
fn a_wrong_kubelet_in_a_pool_stops_the_path() {
    let mut world = World::new(&[
        ("cp", 1, "v1.33.4"),
        ("a", 2, "v1.33.4"),
        ("b", 1, "v1.33.4"),
    ]);
    world.make_pool("a");
    world.map("v1.34.3", "image");
    world.aim("1.34");
    world.run_until(|world| world.snapshot.workers[0].running().is_some());
    world.images.insert("image".into(), Some("v1.33.4".into()));
    world.idle();
    assert!(world.finding("WrongKubelet").blocks() && world.group("b").roll.is_none());
    world.remap("v1.34.3", "good");
    world.finish();
}

#[test]
fn a_wrong_image_that_someone_sets_in_a_topology_is_held() {
    for group in ["cp", "a"] {
        let mut world = World::prod();
        world.make_topology();
        let old = world.machine_names();
        world.images.insert("wrong".into(), Some("v1.32.0".into()));
        world.point_at(group, "wrong");
        world.idle();
        assert!(world.machine_names().is_superset(&old) && world.finding("WrongKubelet").blocks());
        world.point_at(group, "kube-v1.33.4");
        world.aim("1.35");
        world.finish();
    }
}

#[test]
fn a_group_that_is_added_to_a_topology_would_get_the_control_planes_new_image() {
    let mut world = World::prod();
    world.make_topology();
    let mut workers = world.machine_names();
    workers.retain(|name| !name.starts_with("cp"));
    world.remap("v1.33.4", "patched");
    let approved = &mut world.upgrade.spec.approved_templates;
    approved.insert("cp".into(), "patched".into());
    world.idle();
    let topology = world.snapshot.topology.as_ref().unwrap();
    assert_eq!(topology.spec["variables"][0]["value"], "patched");
    assert!(!workers.is_empty() && world.machine_names().is_superset(&workers));
}

fn machine_spec(version: &str) -> Value {
    let template = json!({"apiGroup": "infrastructure.cluster.x-k8s.io", "kind": "RefitMachineTemplate", "name": "masters-v1.33.4"});
    json!({"clusterName": "prod", "version": version, "infrastructureRef": template})
}

/// A control plane of that kind on v1.33.4.
fn objects(kind: &str) -> Objects {
    let reference =
        json!({"apiGroup": "controlplane.cluster.x-k8s.io", "kind": kind, "name": "cp"});
    let spec = json!({"version": "v1.33.4", "machineTemplate": {"spec": machine_spec("v1.33.4")}});
    Objects {
        source: Source::Live,
        cluster: Some(
            json!({"metadata": {"name": "prod"}, "spec": {"controlPlaneRef": reference}}),
        ),
        control_plane: Some(json!({"metadata": {"name": "cp"}, "spec": spec})),
        ..Objects::default()
    }
}

fn read(objects: &Objects) -> Result<Snapshot, Finding> {
    let world = World::prod();
    assemble(&world.upgrade, world.snapshot.provider, objects)
}

#[test]
fn a_control_plane_that_cannot_be_held_is_refused_before_any_write() {
    for kind in ["K0sControlPlane", "TalosControlPlane"] {
        let (mut world, snapshot) = (World::prod(), read(&objects(kind)).unwrap());
        world.group("cp").rollout = snapshot.control_plane.rollout;
        world.snapshot.unsupported = snapshot.unsupported;
        world.group("a").sets[0].floor = None;
        world.aim("1.34");
        assert!(
            world.finding("Unsupported").blocks()
                && world.finding("Unsupported").message.contains(kind)
        );
        assert_eq!(world.plan().actions, []);
    }
    assert!(
        read(&objects("RKE2ControlPlane"))
            .unwrap()
            .unsupported
            .is_empty()
    );
}

#[test]
fn what_is_outside_every_group_is_counted_named_and_kept_within_skew() {
    let mut objects = objects("KubeadmControlPlane");
    let set = json!({"clusterName": "prod", "template": {"spec": machine_spec("v1.33.4")}});
    objects.sets = vec![json!({"metadata": {"name": "loose"}, "spec": set})];
    objects.machines = vec![json!({"metadata": {"name": "pet"}, "spec": machine_spec("v1.31.2")})];
    let mut world = World::prod();
    world.snapshot.strays = read(&objects).unwrap().strays;

    world.aim("1.34");
    world.finish();
    assert!(
        world
            .finding("StrayMachines")
            .message
            .ends_with("counts 2: Machine pet (1.31), MachineSet loose (1.33)")
    );
    assert_eq!(
        (
            world.status().nodes.desired_count,
            world.status().nodes.up_to_date_count
        ),
        (8, 7)
    );
    world.aim("1.35");
    assert_eq!(
        (world.status().phase, world.finding("StrayMachines").subject),
        (Phase::Blocked, "pet".into())
    );
}

#[test]
fn more_replicas_than_a_cluster_can_have_are_refused() {
    let mut objects = objects("KubeadmControlPlane");
    let spec = json!({"clusterName": "prod", "replicas": u32::MAX, "template": {"spec": machine_spec("v1.33.4")}});
    objects.deployments = vec![json!({"metadata": {"name": "a"}, "spec": spec})];
    let refusal = read(&objects).unwrap_err();
    assert_eq!(
        refusal.message,
        "a asks for 4294967295 replicas, and Refit plans for at most 10000"
    );
}

#[test]
fn another_major_version_is_not_called_a_downgrade() {
    let mut world = World::prod();
    world.aim("2.0");
    assert!(
        world
            .finding("Unsupported")
            .message
            .ends_with("another major version such as 2.0")
    );
}

#[test]
fn each_of_many_blockers_is_accepted_by_itself() {
    let mut world = World::prod();
    world.aim("1.34");
    let request = |index| {
        let labels = format!(
            r#"group="example.com",removed_release="1.34",resource="r{index}",subresource="",version="v1""#
        );
        Request::parse(&format!(
            "apiserver_requested_deprecated_apis{{{labels}}} 1"
        ))
        .unwrap()
    };
    let mut inspection = Inspection::default();
    inspection.cluster.requests = Reading::whole((0..30).map(request).collect());
    let blockers = |world: &World| {
        let findings = plan(
            &world.upgrade,
            &world.observe(),
            Some(&inspection),
            Timestamp::UNIX_EPOCH,
        )
        .status
        .findings;
        findings
            .into_iter()
            .filter(Finding::blocks)
            .collect::<Vec<_>>()
    };
    for expected in [26, 5] {
        let shown = blockers(&world);
        assert_eq!(shown.len(), expected);
        let accept = |finding: Finding| {
            parse::<AcceptedFinding>(
                &json!({"code": finding.code, "subject": finding.subject, "version": "1.34"}),
            )
            .unwrap()
        };
        world.edit(|spec| spec.accepted_findings.extend(shown.into_iter().map(accept)));
    }
    assert_eq!(blockers(&world), []);
}
