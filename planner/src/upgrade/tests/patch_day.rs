//! A new patch or image in the map, and who has to ask for it.

use kube::ResourceExt;
use refit_crds::{
    condition::{self, READY},
    names,
    upgrade::{Approval, Phase, TemplateRefresh},
};
use serde_json::json;

use super::world::{World, v};

fn on_the_minor() -> World {
    let mut world = World::prod();
    world.aim("1.33");
    world.map("v1.33.5", "kube-v1.33.5");
    world
}

fn at(version: &str, image: &str) -> [String; 3] {
    ["cp", "b", "a"].map(|group| format!("{group} {version} {image}"))
}

#[test]
fn a_new_patch_is_shown_and_starts_nothing_until_it_is_approved() {
    for approval in [Approval::Automatic, Approval::Manual] {
        let mut world = on_the_minor();
        world.edit(|spec| spec.approval = approval);
        world.idle();
        let status = world.status();
        assert_eq!((world.created.len(), status.phase), (0, Phase::UpToDate));
        assert!(
            status
                .groups
                .iter()
                .all(|it| it.available_patch == Some(v("v1.33.5")))
        );
        let ready = condition::find(&status.conditions, READY).unwrap();
        assert_eq!(
            ready.message,
            "the cluster runs v1.33.4; 3 groups are outdated"
        );
        assert!(
            world
                .finding("PatchAvailable")
                .remedy
                .contains("refit approve prod")
        );

        world.approve();
        world.finish();
        assert_eq!(world.stated(), at("v1.33.5", "kube-v1.33.5"));
        assert_eq!(world.created.len(), 7);
    }
}

#[test]
fn an_approval_is_for_the_patch_that_was_shown() {
    for begun in [false, true] {
        let mut world = on_the_minor();
        world.approve();
        if begun {
            world.tick();
        }
        world.map("v1.33.6", "kube-v1.33.6");
        world.finish();
        assert_eq!(world.stated(), at("v1.33.5", "kube-v1.33.5"));
        assert_eq!(world.status().groups[0].available_patch, Some(v("v1.33.6")));
    }
}

#[test]
fn a_patch_comes_by_itself_if_it_is_stated_or_refreshes_are_automatic() {
    let (mut stated, mut automatic) = (on_the_minor(), on_the_minor());
    stated.aim("v1.33.5");
    automatic.edit(|spec| spec.template_refresh = TemplateRefresh::Automatic);
    for mut world in [stated, automatic] {
        world.finish();
        assert_eq!(world.stated(), at("v1.33.5", "kube-v1.33.5"));
    }
}

#[test]
fn a_patch_that_comes_during_an_upgrade_waits_for_its_own_approval() {
    let mut world = World::prod();
    world.aim("1.34");
    world
        .run_until(|world| world.status().stage == Some(refit_crds::upgrade::Stage::NodesUpdating));
    world.map("v1.34.4", "kube-v1.34.4");
    world.finish();
    assert_eq!(world.stated(), at("v1.34.3", "kube-v1.34.3"));
}

#[test]
fn a_topology_takes_a_patch_on_one_approval() {
    let mut world = on_the_minor();
    world.make_topology();
    world.idle();
    assert_eq!(world.created, []);
    world.approve();
    world.finish();
    assert_eq!(world.stated(), at("v1.33.5", "kube-v1.33.5"));
}

#[test]
fn a_platform_that_demands_approval_gets_it_whatever_the_cluster_says() {
    let mut world = on_the_minor();
    world
        .snapshot
        .provider
        .as_mut()
        .unwrap()
        .spec
        .require_approval = true;
    world.edit(|spec| spec.template_refresh = TemplateRefresh::Automatic);
    world.idle();
    assert_eq!(world.created, []);
    assert_eq!(world.status().waiting.unwrap().reason, "AwaitingApproval");
    world.approve();
    world.finish();
    assert_eq!(world.stated(), at("v1.33.5", "kube-v1.33.5"));
}

#[test]
fn in_a_channel_an_image_comes_with_a_release_and_not_from_the_map() {
    let mut world = World::prod();
    world.edit(|spec| {
        spec.channel = Some("stable".into());
        spec.template_refresh = TemplateRefresh::Automatic;
    });
    let give = |world: &mut World, templates| {
        let offer = json!({
            "release": "r", "version": "1.0.0", "channel": "stable",
            "kubernetesVersions": ["v1.33.4"], "automaticVersion": "1.33", "templates": templates,
        });
        world
            .upgrade
            .annotations_mut()
            .insert(names::RELEASE_ANNOTATION.into(), offer.to_string());
    };
    give(&mut world, json!([]));
    world
        .images
        .insert("patched".into(), Some("v1.33.4".into()));
    world.map("v1.33.4", "a-new-image");
    world.idle();
    assert_eq!(world.created, []);

    let templates = json!([
        {"kubeVersion": "v1.33.4", "template": "elsewhere", "providerRef": {"name": "dc2"}},
        {"kubeVersion": "v1.33.4", "template": "common"},
        {"kubeVersion": "v1.33.4", "template": "patched", "providerRef": {"name": "dc1"}},
    ]);
    give(&mut world, templates);
    world.finish();
    assert_eq!(world.stated(), at("v1.33.4", "patched"));
    assert!(
        world
            .status()
            .groups
            .iter()
            .all(|it| it.outdated_by.is_none())
    );
}
