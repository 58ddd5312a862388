//! The six rules for choosing a template.

use refit_crds::{
    finding::Severity,
    provider::Template,
    upgrade::{GroupSpec, Phase, Pin, TemplateRefresh},
};

use super::world::{World, v};

fn first_step(world: &World) -> String {
    world.steps()[0].clone()
}

#[test]
fn the_prefix_and_build_metadata_do_not_affect_a_match() {
    let mut world = World::prod();
    world.remap("1.34.3+corp.1", "corp");
    world.aim("1.34.3");
    assert_eq!(first_step(&world), "cp v1.34.3+corp.1 corp");
    world.finish();
}

#[test]
fn a_minor_takes_the_highest_patch_and_an_exact_target_only_itself() {
    let mut world = World::prod();
    world.map("v1.34.10", "ten");
    world.map("v1.34.11-rc.0", "candidate");
    for (target, step) in [
        ("1.35", "cp v1.34.10 ten"),
        ("v1.34.3", "cp v1.34.3 kube-v1.34.3"),
        ("v1.34.11-rc.0", "cp v1.34.11-rc.0 candidate"),
    ] {
        world.aim(target);
        assert_eq!(first_step(&world), step);
    }
    world.aim("v1.34.4");
    assert_eq!(world.finding("TemplateNotMapped").subject, "v1.34.4");
}

#[test]
fn a_running_version_is_lowered_only_when_asked_exactly() {
    let mut world = World::prod();
    world.unmap("v1.33.4");
    world.map("v1.33.2", "older");
    world.aim("1.33");
    assert_eq!(
        (world.status().phase, world.steps().len()),
        (Phase::UpToDate, 0)
    );
    world.aim("v1.33.2");
    assert_eq!(first_step(&world), "cp v1.33.2 older");
    world.aim("1.32");
    assert!(world.finding("Downgrade").blocks() && world.plan().actions.is_empty());
}

#[test]
fn a_tie_goes_to_the_first_name_whatever_the_order() {
    for names in [["Zeta", "alpha", "Alpha"], ["Alpha", "alpha", "Zeta"]] {
        let mut world = World::prod();
        world.unmap("v1.34.3");
        names.iter().for_each(|name| world.map("v1.34.3", name));
        world.aim("1.34");
        assert_eq!(
            world.steps(),
            ["cp v1.34.3 Alpha", "a v1.34.3 Alpha", "b v1.34.3 Alpha"]
        );
        let tie = world.finding("TemplateTie");
        assert_eq!(
            (tie.severity, tie.subject.as_str()),
            (Severity::Warning, "v1.34.3")
        );
        assert!(tie.message.ends_with("Alpha is chosen over alpha, Zeta"));
    }
}

#[test]
fn an_unusable_winner_blocks_instead_of_falling_through() {
    let mut world = World::prod();
    world.map("v1.34.3", "a-gone");
    world.images.remove("a-gone");
    world.edit_map(|_| {});
    world.aim("1.34");
    assert_eq!(world.finding("TemplateMissing").subject, "a-gone");
    assert!(world.plan().actions.is_empty());
}

#[test]
fn a_group_takes_only_its_own_flavor() {
    let mut world = World::prod();
    world.map_flavor("v1.34.3", "a-gpu", Some("gpu"));
    world.edit(|spec| {
        spec.groups = vec![GroupSpec {
            name: "b".into(),
            flavor: Some("gpu".into()),
            ..GroupSpec::default()
        }]
    });
    world.aim("1.34");
    assert_eq!(
        world.steps(),
        [
            "cp v1.34.3 kube-v1.34.3",
            "b v1.34.3 a-gpu",
            "a v1.34.3 kube-v1.34.3"
        ]
    );
    world.aim("1.35");
    assert!(
        world
            .finding("TemplateNotMapped")
            .message
            .contains("flavor gpu")
    );
    assert!(world.plan().actions.is_empty());
}

#[test]
fn a_misspelt_group_with_a_flavor_blocks() {
    let mut world = World::prod();
    world.edit(|spec| {
        spec.groups = vec![GroupSpec {
            name: "bb".into(),
            flavor: Some("gpu".into()),
            ..GroupSpec::default()
        }]
    });
    world.aim("1.34");
    assert!(world.finding("UnknownGroup").blocks());
}

#[test]
fn an_outdated_template_rolls_only_once_approved() {
    let mut world = World::prod();
    world.remap("v1.33.4", "patched");
    world.idle();
    assert!(world.applied.is_empty());
    assert_eq!(world.status().phase, Phase::UpToDate);
    assert_eq!(
        world.status().groups[1].outdated_by.as_deref(),
        Some("patched")
    );

    world.edit(|spec| drop(spec.approved_templates.insert("a".into(), "patched".into())));
    world.finish();
    assert_eq!(
        world
            .created
            .iter()
            .map(|(group, _, image)| format!("{group} {image}"))
            .collect::<Vec<_>>(),
        ["a patched"; 2]
    );

    world.remap("v1.33.4", "patched-again");
    world.idle();
    assert_eq!(world.created.len(), 2, "an approval is for one template");
    world.edit(|spec| spec.template_refresh = TemplateRefresh::Automatic);
    world.finish();
    assert_eq!(world.created.len(), 9);
}

#[test]
fn a_changed_map_is_not_used_before_the_provider_is_checked() {
    let mut world = World::prod();
    world
        .snapshot
        .provider
        .as_mut()
        .unwrap()
        .metadata
        .generation = Some(2);
    world.aim("1.35");
    assert!(world.plan().actions.is_empty());
    assert_eq!(world.status().waiting.unwrap().reason, "WaitingForProvider");
}

fn pin(world: &mut World, template: &str) {
    let pin = Pin {
        kube_version: v("v1.33.4"),
        template: template.into(),
    };
    world.edit(|spec| drop(spec.pinned_templates.insert("a".into(), pin)));
    world.edit(|spec| drop(spec.approved_templates.insert("a".into(), template.into())));
}

#[test]
fn a_pin_rolls_its_own_group_and_ends_with_its_version() {
    let mut world = World::prod();
    world.images.insert("own".into(), Some("v1.33.4".into()));
    world.edit_map(|_| {});
    pin(&mut world, "own");
    assert_eq!(world.steps(), ["a v1.33.4 own"]);
    world.finish();
    assert_eq!(world.created.len(), 2);
    assert!(
        world
            .status()
            .groups
            .iter()
            .all(|group| group.outdated_by.is_none())
    );

    world.map("v1.33.5", "patch");
    world.aim("v1.33.5");
    assert_eq!(world.steps()[1], "a v1.33.5 patch");
}

#[test]
fn a_pin_is_checked_against_the_platform_as_an_entry_is() {
    let mut world = World::prod();
    let newer = Template {
        id: "1".into(),
        name: "newer".into(),
        kube_version: Some("1.34.3".into()),
        ..Template::default()
    };
    world
        .snapshot
        .provider
        .as_mut()
        .unwrap()
        .status
        .get_or_insert_default()
        .inventory = vec![newer];
    for (template, code) in [
        ("newer", "TemplateWrongVersion"),
        ("gone", "TemplateMissing"),
    ] {
        pin(&mut world, template);
        assert!(world.finding(code).blocks() && world.plan().actions.is_empty());
    }
}
