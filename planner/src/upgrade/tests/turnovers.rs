//! The end of one step and the start of the next are reported together, and no past step is lost by that.

use super::world::World;
use crate::upgrade::turnover::{self, Left};

/// What the passes of an upgrade leave to the next, where they leave anything.
fn left_on_the_way_to(target: &str) -> Vec<Left> {
    let mut world = World::prod();
    world.idle();
    world.aim(target);
    let mut all = Vec::new();
    loop {
        all.push(turnover::of(
            &world.upgrade,
            &world.observe(),
            &world.plan(),
        ));
        world.tick();
        if world.is_settled() {
            all.retain(|left| *left != Left::Nothing);
            return all;
        }
    }
}

#[test]
fn the_notes_go_first_only_where_a_patch_replaces_a_step_that_they_lack() {
    let (start, end) = (Left::StatusAndNotes, Left::Status);
    let second_of_control_plane = Left::Status;
    assert_eq!(
        left_on_the_way_to("1.35"),
        [
            start,
            end,
            second_of_control_plane,
            end,
            start,
            end,
            start,
            end
        ]
    );
}

#[test]
fn a_blocked_upgrade_reports_in_every_pass() {
    let mut world = World::prod();
    world.idle();
    world.unmap("v1.34.3");
    world.aim("1.34");
    world.reconcile();
    world.map("v1.34.3", "kube-v1.34.3");
    let plan = world.plan();
    assert!(plan.step_due);
    assert_eq!(
        turnover::of(&world.upgrade, &world.observe(), &plan),
        Left::Nothing
    );
}
