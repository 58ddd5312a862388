//! A cluster whose groups, machine templates or steps come from Git.

use refit_crds::{
    condition::{self, READY},
    upgrade::{GroupSpec, OnFailure, Phase, StepsBy},
};
use serde_json::json;

use super::world::{World, template_ref, v};
use crate::cluster::Fence;

fn upgraded() -> World {
    let mut world = World::prod();
    world.aim("1.34");
    world.finish();
    world.created.clear();
    world
}

/// Git's machine templates keep the image that the cluster began with.
fn add_in_git(world: &mut World, name: &str, cpus: u32) {
    world.add_template(name, "kube-v1.33.4");
    let template = world
        .snapshot
        .templates
        .get_mut(&template_ref(name))
        .unwrap();
    template["spec"]["template"]["spec"]["numCPUs"] = json!(cpus);
    template["metadata"]["labels"] = json!({"kustomize.toolkit.fluxcd.io/name": "fleet"});
}

fn set_base(world: &mut World, name: &str) {
    let group = GroupSpec {
        name: "a".into(),
        machine_template: Some(name.into()),
        ..GroupSpec::default()
    };
    world.edit(|spec| spec.groups = vec![group]);
}

fn cpus(world: &mut World) -> serde_json::Value {
    let template = world.group("a").template.clone();
    world.snapshot.templates[&template]["spec"]["template"]["spec"]["numCPUs"].clone()
}

#[test]
fn another_base_rolls_its_group_with_the_image_that_it_runs() {
    let mut world = upgraded();
    world.map("v1.34.3", "an-unapproved-image");
    add_in_git(&mut world, "large", 16);
    assert_eq!(world.finding("MachineTemplateUnused").subject, "large");
    set_base(&mut world, "large");
    world.finish();
    assert_eq!(
        world.created,
        vec![("a".into(), v("v1.34.3"), "kube-v1.34.3".into()); 2]
    );
    assert!(
        world
            .status()
            .findings
            .iter()
            .all(|it| it.code != "MachineTemplateUnused")
    );

    world.aim("1.35");
    world.finish();
    assert_eq!(cpus(&mut world), 16);
}

#[test]
fn naming_the_base_that_a_group_stems_from_rolls_nothing() {
    for mut world in [World::prod(), upgraded()] {
        set_base(&mut world, "workers-v1.33.4");
        world.idle();
        assert_eq!(
            (world.created.len(), world.status().phase),
            (0, Phase::UpToDate)
        );
    }
}

#[test]
fn a_base_that_is_missing_blocks_and_one_that_fails_costs_no_node_and_blames_no_image() {
    let mut world = upgraded();
    let machines = world.machine_names();
    world.edit(|spec| spec.on_failure = OnFailure::Revert);
    set_base(&mut world, "large");
    assert!(world.finding("MachineTemplateMissing").blocks());

    add_in_git(&mut world, "large", 4096);
    world
        .images
        .insert("kube-v1.34.3".into(), Some("v1.33.4".into()));
    world.idle();
    assert_eq!(world.machine_names(), machines);
    assert!(world.finding("ImageFailed").blocks());
    assert!(
        world
            .status()
            .groups
            .iter()
            .all(|it| it.failed_template.is_none())
    );

    world
        .images
        .insert("kube-v1.34.3".into(), Some("v1.34.3".into()));
    add_in_git(&mut world, "large", 16);
    world.finish();
    assert_eq!(cpus(&mut world), 16);
}

#[test]
fn a_base_that_changes_before_a_node_is_proven_corrects_the_step() {
    let mut world = upgraded();
    for (name, count) in [("large", 16), ("larger", 32)] {
        add_in_git(&mut world, name, count);
        set_base(&mut world, name);
        world.reconcile();
        assert_eq!(cpus(&mut world), count);
    }
    world.finish();
    assert_eq!(world.created.len(), 2);
}

#[test]
fn fences_follow_the_rolls_and_go_with_the_cluster_upgrade() {
    let fence = |version, replaced: &[&str]| Fence {
        min_version: Some(v(version)),
        replaced: replaced.iter().map(ToString::to_string).collect(),
    };
    let mut world = upgraded();
    world.aim("1.35");
    world.finish();
    assert_eq!(
        world.group("a").fence,
        fence("v1.35.1", &["workers-v1.33.4"])
    );
    assert_eq!(
        world.snapshot.fence,
        fence("v1.35.1", &["masters-v1.33.4", "workers-v1.33.4"])
    );

    world.roll_back_last().unwrap();
    world.finish();
    assert_eq!(
        world.group("cp").fence,
        fence("v1.34.3", &["masters-v1.33.4"])
    );

    world.delete_upgrade();
    assert!(world.let_go());
    let fences = world.snapshot.groups().map(|group| &group.fence);
    assert!(
        fences
            .chain([&world.snapshot.fence])
            .all(|it| *it == Fence::default())
    );
}

#[test]
fn where_git_makes_the_steps_refit_holds_them_and_starts_none() {
    let mut world = World::prod();
    world.edit(|spec| spec.steps_by = Some(StepsBy::Git));
    world.aim("1.34");
    world.idle();
    let status = world.status();
    let ready = condition::find(&status.conditions, READY).unwrap();
    assert_eq!(
        (ready.status.as_str(), ready.reason.as_str()),
        ("True", "WaitingForGit")
    );

    let machines = world.machine_names();
    world.point_at("cp", "kube-v1.33.4");
    world.group("cp").version = v("v1.34.3");
    world.idle();
    assert!(world.finding("WrongKubelet").blocks() && machines.is_subset(&world.machine_names()));

    for group in ["cp", "a", "b"] {
        world.point_at(group, "kube-v1.34.3");
        world.group(group).version = v("v1.34.3");
        world.idle();
    }
    assert!(world.is_settled() && world.rotations().is_empty());
    assert_eq!(world.group("cp").fence, Fence::default());
}
