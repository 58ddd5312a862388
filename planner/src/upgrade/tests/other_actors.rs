//! The promise holds whoever else touches the cluster: people, GitOps tools, autoscalers and health checks.

use std::collections::BTreeSet;

use jiff::SignedDuration;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use refit_crds::{
    names::capi::DELETE_MACHINE,
    upgrade::{Approval, GroupSpec, NextNode, OnFailure, Phase, Rollback, StepState},
};

use super::world::{World, amount, v};
use crate::upgrade::must_stay;

const HEALTH_CHECK: SignedDuration = SignedDuration::from_mins(5);

fn members(world: &World, group: &str) -> BTreeSet<String> {
    let mut names = world.machine_names();
    names.retain(|name| name.starts_with(group));
    names
}

fn made_of(world: &World, image: &str) -> usize {
    world
        .created
        .iter()
        .filter(|(.., made_of)| made_of == image)
        .count()
}

fn without_the_manager(world: &mut World) {
    (0..40).for_each(|_| world.roll_all());
}

/// On its way to 1.34, with an image for `group` alone that holds `kubelet`.
fn with_bad_image(group: &str, kubelet: Option<&str>) -> World {
    let mut world = World::prod();
    world.images.insert("bad".into(), kubelet.map(Into::into));
    world.map_flavor("v1.34.3", "bad", Some("gpu"));
    let listed = GroupSpec {
        name: group.into(),
        flavor: Some("gpu".into()),
        ..GroupSpec::default()
    };
    world.edit(|spec| spec.groups = vec![listed]);
    world.aim("1.34");
    world
}

/// The first new node of `group` is held for its wrong kubelet. The group's old nodes are given too.
fn held(group: &str) -> (World, BTreeSet<String>) {
    let mut world = with_bad_image(group, Some("v1.33.4"));
    let old = members(&world, group);
    world.idle();
    assert!(world.finding("WrongKubelet").blocks());
    (world, old)
}

#[test]
fn a_wrong_template_that_someone_else_sets_is_held_even_with_the_manager_down() {
    for group in ["cp", "a"] {
        let mut world = World::prod();
        let old = world.machine_names();
        world.group("a").pace.max_unavailable = amount("50%");
        world.images.insert("wrong".into(), Some("v1.32.0".into()));
        world.point_at(group, "wrong");
        without_the_manager(&mut world);
        world.idle();
        assert!(world.machine_names().is_superset(&old), "{group}");
        assert!(
            world
                .finding("WrongKubelet")
                .remedy
                .ends_with("or undo the change.")
        );

        world.point_at(group, "kube-v1.33.4");
        world.finish();
        assert!(members(&world, group).is_disjoint(&old));
        assert_eq!(world.group("a").pace.max_unavailable, amount("50%"));
    }
}

#[test]
fn a_version_that_someone_raises_without_its_image_is_held_until_the_maps_is_approved() {
    let mut world = World::prod();
    let old = world.machine_names();
    world.edit(|spec| spec.suspend = true);
    world.aim("1.34");
    world.group("cp").version = v("v1.34.3");
    world.idle();
    world.edit(|spec| spec.suspend = false);
    world.idle();
    assert!(world.machine_names().is_superset(&old) && world.finding("WrongKubelet").blocks());
    world.edit(|spec| spec.approved_templates = [("cp".into(), "kube-v1.34.3".into())].into());
    world.finish();
}

#[test]
fn a_change_that_is_undone_keeps_the_old_nodes() {
    for group in ["cp", "a"] {
        let mut world = World::prod();
        let (old, template) = (world.machine_names(), world.group(group).template.clone());
        world.images.insert("dead".into(), None);
        world.point_at(group, "dead");
        world.idle();
        world.group(group).template = template;
        world.finish();
        assert_eq!(world.machine_names(), old);
    }
}

#[test]
fn a_rollout_to_the_same_template_goes_through_and_keeps_to_a_suspension() {
    for group in ["cp", "a"] {
        let mut world = World::prod();
        let old = members(&world, group);
        world.edit(|spec| spec.suspend = true);
        world.ask_for_rollout(group);
        world.idle();
        assert!(world.machine_names().is_superset(&old));
        world.edit(|spec| spec.suspend = false);
        world.finish();
        assert_eq!(world.created.len(), old.len());
    }
}

#[test]
fn the_guards_let_a_group_scale_and_heal_with_the_manager_down() {
    let mut world = World::prod();
    (
        world.group("cp").replicas,
        world.group("a").replicas,
        world.group("b").replicas,
    ) = (1, 0, 3);
    world.unready.insert("b-4".into());
    without_the_manager(&mut world);
    world.now += HEALTH_CHECK;
    world.check_health(HEALTH_CHECK);
    without_the_manager(&mut world);
    assert!(world.snapshot.groups().all(|group| group.is_done()));
}

#[test]
fn dropping_the_gate_or_applying_the_budget_again_costs_no_node() {
    let edits: [fn(&mut World); 2] = [
        |world| world.group("a").readiness_gates.clear(),
        |world| world.group("a").pace.max_unavailable = amount("50%"),
    ];
    for edit in edits {
        let (mut world, old) = held("a");
        edit(&mut world);
        let pace = world.group("a").pace.clone();
        without_the_manager(&mut world);
        world.idle();
        assert!(world.machine_names().is_superset(&old));
        world.map_flavor("v1.34.3", "a-good", Some("gpu"));
        world.finish();
        assert_eq!(world.group("a").pace, pace);
    }
}

#[test]
fn a_machine_of_a_persons_own_template_is_judged_by_what_it_runs() {
    for (group, manager_sees_it) in [("a", true), ("a", false), ("cp", true), ("cp", false)] {
        let (mut world, old) = held(group);
        for image in ["theirs", "another"] {
            world.images.insert(image.into(), Some("v1.33.4".into()));
            world.point_at(group, image);
            if manager_sees_it {
                world.idle()
            } else {
                without_the_manager(&mut world)
            }
        }
        world.idle();
        assert!(world.machine_names().is_superset(&old), "{group}");
        assert!(world.finding("WrongKubelet").blocks());
    }
}

fn with_a_health_check(world: &mut World, minutes: usize) {
    for _ in 0..minutes {
        (0..3).for_each(|_| world.tick());
        world.now += SignedDuration::from_mins(1);
        world.check_health(HEALTH_CHECK);
    }
}

#[test]
fn a_health_check_does_not_try_a_dead_image_for_ever() {
    for group in ["cp", "a"] {
        let mut world = with_bad_image(group, None);
        let old = members(&world, group);
        with_a_health_check(&mut world, 120);
        assert!(world.finding("MachinesLost").blocks());
        assert_eq!(made_of(&world, "bad"), 3);

        world.edit(|spec| spec.on_failure = OnFailure::Revert);
        with_a_health_check(&mut world, 10);
        assert!(
            world
                .finding("ImageFailed")
                .message
                .contains("before they worked")
        );
        assert_eq!((members(&world, group), made_of(&world, "bad")), (old, 3));
    }
}

#[test]
fn an_outage_longer_than_the_stall_time_blames_no_image() {
    for manager_sees_it in [true, false] {
        let mut world = World::prod();
        world.edit(|spec| spec.on_failure = OnFailure::Revert);
        world.aim("1.34");
        world.run_until(|world| world.created.len() == 1);
        world.set_reachable(false);
        world.now += SignedDuration::from_hours(5);
        if manager_sees_it {
            world.idle();
        }
        world.set_reachable(true);
        // Cluster API's own word of the outage is not needed where Refit saw it.
        if manager_sees_it {
            world.snapshot.connection = Default::default();
        }
        (0..3).for_each(|_| world.reconcile());
        world.finish();
        assert_eq!(world.created.len(), 7);
    }
}

#[test]
fn a_failed_group_grows_on_its_former_template() {
    for (group, replicas) in [("a", 6), ("cp", 5)] {
        let (mut world, old) = held(group);
        world.group(group).replicas = replicas;
        if group == "a" {
            without_the_manager(&mut world);
        }
        world.idle();
        assert!(
            world.machine_names().is_superset(&old) && world.group(group).is_done(),
            "{group}"
        );
        assert_eq!(
            (made_of(&world, "bad"), world.finding("ImageFailed").subject),
            (1, "bad".into())
        );

        world.group(group).replicas += 2;
        world.idle();
        assert!(world.group(group).is_done());
        world.map_flavor("v1.34.3", "a-good", Some("gpu"));
        world.finish();
        assert!(world.group(group).skipped_checks.is_empty());
    }
}

#[test]
fn a_group_does_not_grow_on_an_image_before_its_first_node_works() {
    let mut world = with_bad_image("a", None);
    world.idle();
    world.group("a").replicas = 20;
    world.idle();
    assert_eq!(made_of(&world, "bad"), 1);
}

#[test]
fn scaling_a_held_group_to_nothing_does_not_end_its_step() {
    for (kubelet, phase) in [(Some("v1.33.4"), Phase::Blocked), (None, Phase::Upgrading)] {
        let mut world = with_bad_image("a", kubelet);
        world.idle();
        world.group("a").replicas = 0;
        world.idle();
        assert!(members(&world, "a").is_empty() && world.group("a").running().is_some());
        assert_eq!(world.status().phase, phase);
    }
    let (mut world, _) = held("a");
    world.group("a").replicas = 0;
    world.idle();
    world.group("a").replicas = 2;
    world.idle();
    assert!(world.group("a").is_done() && made_of(&world, "bad") == 1);
}

#[test]
fn when_a_held_group_shrinks_its_unproven_node_goes() {
    let (mut world, old) = held("a");
    world.group("a").replicas = 1;
    without_the_manager(&mut world);
    assert!(world.machine_names().is_superset(&old));
    world.idle();
    assert!(members(&world, "a").len() == 1 && members(&world, "a").is_subset(&old));

    let mut world = with_bad_image("a", None);
    world.idle();
    let picked = world.group("a").machines[2].name.clone();
    world
        .machine(&picked)
        .annotations
        .insert(DELETE_MACHINE.into(), "yes".into());
    world.group("a").replicas = 1;
    world.idle();
    assert!(!world.machine_names().contains(&picked));
    assert_eq!(members(&world, "a").intersection(&old).count(), 1);
}

#[test]
fn without_a_surge_a_wrong_image_costs_one_node() {
    for (group, budget) in [("a", "50%"), ("cp", "0")] {
        let mut world = with_bad_image(group, Some("v1.33.4"));
        world.group("a").replicas = 4;
        without_the_manager(&mut world);
        let old = members(&world, group);
        let pace = &mut world.group(group).pace;
        (pace.max_surge, pace.max_unavailable) = (amount("0"), amount(budget));
        world.run_until(|world| !world.machine_names().is_superset(&old));
        without_the_manager(&mut world);
        world.idle();
        assert_eq!(old.difference(&world.machine_names()).count(), 1, "{group}");
        world.map_flavor("v1.34.3", "a-good", Some("gpu"));
        world.finish();
        assert_eq!(world.group(group).pace.max_unavailable, amount(budget));
    }
}

#[test]
fn a_group_on_a_failed_image_says_that_its_next_node_would_fail() {
    let (world, _) = held("a");
    let group = world
        .status()
        .groups
        .into_iter()
        .find(|group| group.name == "a")
        .unwrap();
    assert_eq!(
        (group.next_node, group.failed_template.unwrap().template),
        (Some(NextNode::Fails), "bad".into())
    );
}

#[test]
fn kubeadms_configuration_goes_back_with_the_control_plane() {
    let (mut world, old) = held("cp");
    assert_eq!(world.kubeadm_config["kubernetesVersion"], "v1.34.3");
    world.aim("1.33");
    world.reconcile();
    // It goes before the control plane has seen the patch.
    let reject = members(&world, "cp")
        .difference(&old)
        .next()
        .unwrap()
        .clone();
    world.delete_by_hand(&reject);
    world.finish();
    assert_eq!(world.kubeadm_config["kubernetesVersion"], "v1.33.4");
}

/// The steps that a plan shows now are those that then run.
fn assert_plan_runs(world: &mut World, expected: &[&str], go: impl FnOnce(&mut World)) {
    let ahead = world
        .status()
        .steps
        .into_iter()
        .filter(|step| step.state != StepState::Done);
    let shown: Vec<_> = ahead
        .map(|step| format!("{} {} {}", step.group, step.to, step.template))
        .collect();
    assert_eq!(shown, expected);
    world.applied.clear();
    go(world);
    world.finish();
    let aims = world
        .rotations()
        .into_iter()
        .map(|patch| (&patch.object.name, patch.revision.clone().unwrap()));
    let ran: Vec<_> = aims
        .map(|(group, to)| format!("{group} {} {}", to.version, to.image))
        .collect();
    assert_eq!(ran, expected);
}

#[test]
fn a_plan_of_a_blocked_step_shows_its_correction_also_while_that_has_to_wait() {
    let (mut world, _) = held("a");
    world.map_flavor("v1.34.3", "a-good", Some("gpu"));
    world.edit(|spec| (spec.suspend, spec.approval) = (true, Approval::Manual));
    assert_plan_runs(
        &mut world,
        &["a v1.34.3 a-good", "b v1.34.3 kube-v1.34.3"],
        |world| {
            let plan = world.status().unapproved.unwrap().plan;
            world.edit(|spec| (spec.suspend, spec.approved_plan) = (false, plan));
        },
    );
}

#[test]
fn a_dry_run_of_a_rollback_in_the_middle_of_a_step_shows_the_way_back() {
    let mut world = World::prod();
    world.aim("1.34");
    world.run_until(|world| world.created.len() == 5);
    let from = "1.34".parse().unwrap();
    world.edit(|spec| {
        spec.rollback = Some(Rollback {
            from,
            skip_kubeadm_skew_check: true,
        })
    });
    world.aim("v1.33.4");
    assert_plan_runs(
        &mut world,
        &["a v1.33.4 kube-v1.33.4", "cp v1.33.4 kube-v1.33.4"],
        |_| {},
    );
}

#[test]
fn a_group_that_someone_has_rolled_to_a_special_image_does_not_get_the_plain_one() {
    let mut world = World::prod();
    world
        .images
        .insert("gpu-v1.33.4".into(), Some("v1.33.4".into()));
    world.point_at("a", "gpu-v1.33.4");
    world.run_until(|world| made_of(world, "gpu-v1.33.4") == 2);
    world.finish();
    world.aim("1.34");
    let finding = world.finding("FlavorNeeded");
    assert!(finding.blocks() && finding.subject == "a");
}

#[test]
fn a_deleted_upgrade_goes_when_the_old_nodes_of_its_way_back_are_gone() {
    let (mut world, old) = held("a");
    world.upgrade.metadata.deletion_timestamp = Some(Time(world.now));
    world.reconcile();
    old.iter().for_each(|name| world.delete_by_hand(name));
    (0..10).for_each(|_| world.tick());
    assert!(!must_stay(&world.upgrade, &world.observe()));
}
