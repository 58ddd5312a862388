//! Runs that only `make simulate` comes to, shrunk. Each goes on through the recovery.

use super::{
    events::{Edit::*, Event, Event::*, Request::*},
    run,
    setup::Quality::*,
};

/// The seed picks the cluster.
fn holds(seed: u64, events: &[Event]) {
    run(seed, events).unwrap_or_else(|failure| panic!("{failure}"));
}

/// An old MachineSet makes a node during a wrong rollout. That is taken back, and another rollout is asked for.
fn holds_on_the_way_back(then: &[Event]) {
    let start = [
        Edit(2, PointAt(WrongKubelet)),
        Edit(2, DeleteMachine(1)),
        ClusterApi,
        Manager,
        Operator(Delete),
        Edit(2, AskForRollout),
        Manager,
    ];
    holds(229, &[&start[..], then].concat());
}

#[test]
fn a_node_that_an_old_set_made_is_kept_on_the_way_back() {
    let then = [Minutes(6), Manager, LoseStatus, ClusterApi];
    holds_on_the_way_back(&then);
}

#[test]
fn a_step_waits_for_the_workloads_of_a_move_that_was_called_off() {
    holds(
        949,
        &[
            Manager,
            Reachable(false),
            Operator(Aim(2)),
            Manager,
            ClusterApi,
            Operator(Aim(1)),
        ],
    );
}

#[test]
fn a_failed_rollout_stays_held_while_a_topology_can_take_no_version() {
    holds(
        3228,
        &[
            Manager,
            Minutes(1),
            Manager,
            Manager,
            ClusterApi,
            ClusterApi,
            Killed(4),
            ClusterApi,
            Operator(Map(1, Sick)),
            ClusterApiOn(0),
            Killed(4),
            Manager,
            Manager,
            ClusterApi,
            Edit(0, PointAt(NeverReady)),
            Manager,
        ],
    );
}

#[test]
fn a_rollout_that_is_put_back_ends_although_its_old_nodes_cannot_be_made_again() {
    holds(
        3634,
        &[
            Edit(1, PointAt(Dead)),
            Edit(2, PointAt(WrongKubelet)),
            ClusterApi,
            Manager,
            HealthCheck,
            Manager,
            ClusterApi,
            Manager,
            ClusterApi,
            ClusterApi,
            Manager,
            ClusterApi,
            ClusterApi,
            Edit(1, RaiseVersion),
            ClusterApi,
            Edit(1, DeleteMachine(2)),
            ClusterApi,
            Killed(3),
            Edit(1, PutBack),
        ],
    );
}

#[test]
fn a_node_that_an_old_set_made_is_kept_when_the_way_back_is_scaled_up() {
    let then = [
        Edit(2, Scale(3)),
        ClusterApi,
        ClusterApi,
        Manager,
        Minutes(6),
        Manager,
        Manager,
        LoseStatus,
        ClusterApi,
    ];
    holds_on_the_way_back(&then);
}
