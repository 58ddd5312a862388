//! Steps that change the version and no image.

use refit_crds::upgrade::{OnFailure, Phase};

use super::world::{World, v};

/// Its one image installs whatever the cluster runs, or is meant to.
fn installing() -> World {
    let mut world = World::new(&[("cp", 3, "v1.33.4"), ("a", 2, "v1.33.4")]);
    world.snapshot.provider.as_mut().unwrap().spec.version_only = true;
    world
}

fn install(world: &mut World, version: &str) {
    world
        .images
        .insert("kube-v1.33.4".into(), Some(version.into()));
}

#[test]
fn groups_keep_their_machine_templates() {
    let mut world = installing();
    let templates = world.snapshot.templates.clone();
    install(&mut world, "v1.34.3");
    world.aim("v1.34.3");
    world.finish();
    assert_eq!(
        world.stated(),
        ["cp v1.34.3 kube-v1.33.4", "a v1.34.3 kube-v1.33.4"]
    );
    assert_eq!(world.snapshot.templates, templates);
}

#[test]
fn a_node_that_installs_another_version_costs_none_and_its_successor_goes_on() {
    let mut world = installing();
    world.aim("v1.34.3");
    world.run_until(|world| world.status().phase == Phase::Blocked);
    world.idle();
    assert!(world.finding("WrongKubelet").blocks() && world.rolled_away.is_empty());

    install(&mut world, "v1.34.3");
    world.delete_by_hand(&world.finding("WrongKubelet").subject);
    world.finish();
    assert_eq!(world.status().current_version, Some(v("v1.34.3")));
}

#[test]
fn a_reverted_step_is_not_tried_again_unasked() {
    let mut world = installing();
    let machines = world.machine_names();
    world.edit(|spec| spec.on_failure = OnFailure::Revert);
    world.aim("v1.34.3");
    world.run_until(|world| !world.created.is_empty());
    (0..5).for_each(|_| world.idle());
    assert_eq!((world.created.len(), world.machine_names()), (1, machines));
}
