//! A cluster is looked at often only while something that no watch shows is about to happen.

use std::time::Duration;

use jiff::SignedDuration;

use super::world::World;
use crate::{
    cluster::Observed,
    upgrade::recheck::{self, AT_WORK, IDLE, ON_TRIAL, SETTLED, UNREACHABLE},
};

fn interval(world: &World) -> Duration {
    recheck::after(&world.upgrade, &world.observe(), &world.plan(), world.now)
}

fn at_rest() -> World {
    let mut world = World::prod();
    world.idle();
    world
}

#[test]
fn a_settled_cluster_is_left_alone_while_it_answers() {
    let mut world = at_rest();
    assert_eq!(interval(&world), SETTLED);
    world.snapshot.workload = Observed::Failed("no answer".into());
    assert_eq!(interval(&world), UNREACHABLE);
}

#[test]
fn an_upgrade_that_waits_for_a_person_is_looked_at_once_a_minute() {
    let mut world = at_rest();
    world.edit(|spec| spec.suspend = true);
    world.aim("1.34");
    world.idle();
    assert_eq!(interval(&world), IDLE);
}

#[test]
fn a_blocker_is_looked_at_less_often_as_it_ages() {
    let mut world = at_rest();
    world.unmap("v1.34.3");
    world.aim("1.34");
    world.reconcile();
    assert_eq!(interval(&world), AT_WORK);
    world.now += SignedDuration::from_hours(1);
    assert_eq!(interval(&world), IDLE);
}

#[test]
fn a_steps_first_machine_is_watched_closely_until_it_has_had_a_fair_try() {
    let mut world = at_rest();
    world.images.insert("kube-v1.34.3".into(), None);
    world.aim("1.34");
    world.reconcile();
    assert_eq!(interval(&world), AT_WORK);
    world.run_until(|world| !world.created.is_empty());
    let first = world.snapshot.control_plane.machines.last().unwrap();
    world.now = first.created.unwrap();
    assert_eq!(interval(&world), ON_TRIAL);
    world.now += SignedDuration::from_secs(10);
    assert_eq!(interval(&world), AT_WORK);
}
