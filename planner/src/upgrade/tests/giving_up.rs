//! Aborts and rollbacks, also where Git keeps stating the target.

use refit_crds::upgrade::{Approval, OnFailure, Phase, Stage, TemplateRefresh};

use super::world::{World, v};

fn with_wrong_image(is_topology: bool) -> World {
    let mut world = World::prod();
    if is_topology {
        world.make_topology();
    }
    world
        .images
        .insert("kube-v1.34.3".into(), Some("v1.33.4".into()));
    world
}

fn blocked(world: &World) -> bool {
    world.status().phase == Phase::Blocked
}

#[test]
fn an_abort_takes_an_unproven_step_back_and_the_cluster_stays_until_it_is_asked_again() {
    for is_topology in [false, true] {
        let mut world = with_wrong_image(is_topology);
        let (machines, stated) = (world.machine_names(), world.stated());
        world.aim("1.35");
        world.run_until(blocked);
        world.reconcile();
        world.abort();
        world.finish();
        assert!(world.status().groups[0].failed_template.is_some());
        world.remap("v1.34.3", "mended");
        world.idle();
        assert_eq!((world.machine_names(), world.stated()), (machines, stated));
        assert!(
            world
                .finding("TargetGivenUp")
                .message
                .starts_with("1.35 was given up by an abort")
        );

        world.edit(|spec| spec.retry = Some(1));
        world.finish();
        assert_eq!(world.status().current_version, Some(v("v1.35.1")));
        assert_eq!(world.upgrade.spec.given_up, None);
    }
}

#[test]
fn an_abort_lets_a_proven_step_end_and_starts_no_other() {
    let mut world = World::prod();
    world.aim("1.35");
    world.run_until(|world| !world.rolled_away.is_empty());
    world.abort();
    world.finish();
    assert_eq!(
        world.stated(),
        [
            "cp v1.34.3 kube-v1.34.3",
            "b v1.33.4 kube-v1.33.4",
            "a v1.33.4 kube-v1.33.4"
        ]
    );
    assert!(
        world
            .finding("TargetGivenUp")
            .message
            .contains("b can add no node")
    );
}

#[test]
fn a_topology_reverts_a_step_of_its_control_plane_or_of_a_worker_and_keeps_the_old_machines() {
    for fails_at in ["cp", "a"] {
        let mut world = World::prod();
        world.make_topology();
        world.edit(|spec| spec.on_failure = OnFailure::Revert);
        world.aim("1.34");
        if fails_at == "a" {
            world.run_until(|world| world.status().stage == Some(Stage::NodesUpdating));
        }
        world
            .images
            .insert("kube-v1.34.3".into(), Some("v1.33.4".into()));
        let names = |world: &mut World| {
            Vec::from_iter(world.group(fails_at).members().map(|it| it.name.clone()))
        };
        let mut before = names(&mut world);
        before.truncate(world.group(fails_at).replicas as usize);
        world.idle();
        assert_eq!(names(&mut world), before, "{fails_at}");
        assert_eq!(world.group(fails_at).version, v("v1.33.4"));
        assert!(world.finding("ImageFailed").blocks() && !world.observe().is_rolling());
        assert!(
            !world
                .snapshot
                .topology
                .as_ref()
                .unwrap()
                .skips_version_check
        );

        world.remap("v1.34.3", "mended");
        world.finish();
        assert!(
            world
                .snapshot
                .machines()
                .all(|(_, it)| it.runs(&v("v1.34.3")))
        );
    }
}

#[test]
fn a_rollback_leaves_the_version_in_git_and_holds_against_it() {
    let mut world = World::prod();
    world.put_in_git();
    world.edit(|spec| spec.approval = Approval::Manual);
    let stated = world.stated();
    world.aim("1.34");
    world.approve();
    let approved = world.upgrade.spec.approved_plan.clone();
    world.finish();
    world.roll_back_last().unwrap();
    assert_eq!(world.upgrade.spec.version.to_string(), "1.34");
    world.edit(|spec| spec.approved_plan = approved);
    world.finish();
    world.idle();
    assert_eq!(world.stated(), stated);

    // Asked again, it does not go by the approval that Git still has.
    world.edit(|spec| spec.retry = Some(1));
    world.idle();
    assert_eq!(world.stated(), stated);
    assert!(
        world
            .status()
            .waiting
            .unwrap()
            .message
            .contains("needs a new approval")
    );
    world.approve();
    world.finish();
    assert_eq!(world.status().current_version, Some(v("v1.34.3")));

    // The rollback's consent has gone with it.
    world.aim("1.33");
    assert!(world.finding("Downgrade").blocks());
}

#[test]
fn git_may_catch_up_with_a_rollback_that_is_under_way() {
    let mut world = World::prod();
    world.put_in_git();
    world.aim("1.34");
    world.finish();
    world.roll_back_last().unwrap();
    world.tick();
    world.aim("1.33");
    world.finish();
    assert_eq!(world.status().current_version, Some(v("v1.33.4")));
    assert_eq!(world.upgrade.spec.given_up, None);
}

#[test]
fn a_rollback_after_a_patch_or_an_image_returns_to_what_ran_before_it() {
    for version in ["v1.33.5", "v1.33.4"] {
        for nodes_replaced in [0, 1, 4, 7] {
            let mut world = World::prod();
            world.aim("1.33");
            world.edit(|spec| spec.template_refresh = TemplateRefresh::Automatic);
            let stated = world.stated();
            world.remap("v1.33.4", "a-new-image");
            if version == "v1.33.5" {
                world.unmap("v1.33.4");
                world.map(version, "a-new-patch");
            }
            world.tick();
            world.run_until(|world| world.rolled_away.len() >= nodes_replaced);
            world.roll_back_last().unwrap();
            world.finish();
            world.idle();
            assert_eq!(world.stated(), stated, "{version} {nodes_replaced}");
            assert!(
                world
                    .snapshot
                    .machines()
                    .all(|(_, it)| world.vms[&it.name].image == "kube-v1.33.4")
            );
        }
    }
}

#[test]
fn a_rollback_aims_at_no_minor_that_the_cluster_never_ran() {
    let mut world = with_wrong_image(false);
    assert!(
        world
            .roll_back_last()
            .unwrap_err()
            .contains("not known to have run 1.32")
    );
    world.edit(|spec| spec.on_failure = OnFailure::Revert);
    world.aim("1.34");
    world.idle();
    assert!(
        world
            .roll_back_last()
            .unwrap_err()
            .contains("taken back already")
    );
}

#[test]
fn the_plan_for_the_old_version_in_a_failed_step_is_the_way_back_and_no_downgrade() {
    let mut world = with_wrong_image(false);
    world.aim("1.34");
    world.run_until(blocked);
    world.aim("1.33");
    let status = world.status();
    assert_eq!(status.findings.iter().find(|it| it.blocks()), None);
    assert_eq!(world.steps(), ["cp v1.33.4 kube-v1.33.4"]);
}
