use jiff::SignedDuration;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::ResourceExt;
use refit_crds::{
    condition::{STALLED, is_true},
    names,
    upgrade::Phase,
};
use serde_json::json;

use super::world::World;

fn following(target: &str) -> World {
    let mut world = World::prod();
    ["v1.33.5", "v1.33.9", "v1.34.9"]
        .iter()
        .for_each(|version| world.map(version, &format!("kube-{version}")));
    world.edit(|spec| spec.channel = Some("stable".into()));
    world.aim(target);
    world
}

fn give(world: &mut World, release: &str, versions: &[&str], automatic: &str) {
    let offer = json!({
        "release": release, "version": "1.0.0", "channel": "stable",
        "kubernetesVersions": versions, "automaticVersion": automatic,
    });
    world
        .upgrade
        .annotations_mut()
        .insert(names::RELEASE_ANNOTATION.into(), offer.to_string());
}

#[test]
fn nothing_moves_before_a_release_arrives_whatever_the_map_has() {
    for (target, phase) in [
        ("Automatic", Phase::UpToDate),
        ("1.33", Phase::UpToDate),
        ("1.34", Phase::Blocked),
    ] {
        let mut world = following(target);
        world.idle();
        assert_eq!(
            (world.applied.len(), world.status().phase),
            (0, phase),
            "{target}"
        );
        assert_eq!(world.finding("ReleaseAwaited").subject, "stable");
    }
}

#[test]
fn a_patch_comes_by_itself_and_a_minor_only_to_an_automatic_cluster() {
    for (target, goal) in [
        ("1.33", "v1.33.5"),
        ("Automatic", "v1.34.3"),
        ("v1.33.4", "v1.33.4"),
    ] {
        let mut world = following(target);
        give(&mut world, "r1", &["v1.33.5", "v1.34.3"], "1.34");
        world.finish();
        assert!(
            world
                .snapshot
                .groups()
                .all(|group| group.version.to_string() == goal),
            "{target}"
        );
        assert_eq!(
            world
                .status()
                .available_versions
                .last()
                .unwrap()
                .to_string(),
            "1.34"
        );
    }
}

#[test]
fn the_first_arrival_under_each_release_is_reported() {
    let mut world = following("1.33");
    give(&mut world, "r1", &["v1.33.5"], "1.33");
    assert_eq!(world.status().release.unwrap().arrived, None);
    world.finish();
    let (arrived, finished) = (world.status().release.unwrap().arrived.unwrap(), world.now);
    world.idle();
    assert!(arrived.0 <= finished);
    assert_eq!(world.status().release.unwrap().arrived, Some(arrived));
    give(&mut world, "r2", &["v1.33.9"], "1.33");
    assert_eq!(world.status().release.unwrap().arrived, None);
}

#[test]
fn a_patch_that_the_provider_lacks_says_whom_to_ask_for_what() {
    let mut world = following("1.33");
    world.snapshot.provider.as_mut().unwrap().spec.contact = Some("#platform".into());
    give(&mut world, "r1", &["v1.33.7"], "1.33");
    let missing = world.finding("TemplateNotMapped");
    assert!(
        missing.blocks()
            && missing
                .remedy
                .starts_with("Ask #platform to add an entry for v1.33.7"),
        "{missing:?}"
    );
}

#[test]
fn a_release_lowers_nothing_and_refuses_a_minor_that_it_lacks() {
    let mut world = following("1.33");
    give(&mut world, "r1", &["v1.33.1"], "1.33");
    assert_eq!(world.status().phase, Phase::UpToDate);
    world.aim("1.34");
    assert!(world.finding("VersionNotSupported").blocks());
    world.aim("1.33");
    give(&mut world, "r2", &["v1.35.1"], "1.35");
    assert_eq!(
        (
            world.status().phase,
            world.finding("VersionNotSupported").blocks()
        ),
        (Phase::UpToDate, false)
    );
    world.aim("Automatic");
    assert_eq!(
        world.steps()[..2],
        ["cp v1.34.9 kube-v1.34.9", "cp v1.35.1 kube-v1.35.1"]
    );
}

#[test]
fn a_missing_object_stalls_only_after_it_has_had_time_to_arrive() {
    let mut world = following("1.34");
    world.upgrade.metadata.creation_timestamp = Some(Time(world.now));
    assert!(!is_true(&world.status().conditions, STALLED));
    world.now += SignedDuration::from_mins(2);
    assert!(is_true(&world.status().conditions, STALLED));
}
