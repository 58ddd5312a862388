//! Runs that only `make simulate` comes to, shrunk. Each goes on through the recovery.

use super::{
    events::{Edit::*, Event, Event::*, Request::*},
    run_on,
    setup::{Backend, Feature, GroupSetup, Quality::*, Setup},
};

fn holds(setup: Setup, events: &[Event]) {
    run_on(setup, None, events).unwrap_or_else(|failure| panic!("{failure}"));
}

/// A single control plane node and these workers, two minors below the target.
fn cluster(backend: Backend, workers: &[GroupSetup]) -> Setup {
    Setup {
        backend,
        groups: [&[GroupSetup::new("cp", 1)], workers].concat(),
        first: 35,
        last: 37,
        features: Vec::new(),
        qualities: vec![Good, Good],
    }
}

/// A rollout to a wrong kubelet is taken back, after the old MachineSet has replaced one of its Machines.
fn holds_on_the_way_back(then: &[Event]) {
    let workers = GroupSetup {
        surge: "25%",
        budget: "50%",
        ..GroupSetup::new("b", 2)
    };
    let setup = cluster(Backend::Replacing, &[GroupSetup::new("a", 0), workers]);
    let start = [
        Edit(2, PointAt(WrongKubelet)),
        Edit(2, DeleteMachine(1)),
        ClusterApi,
        Manager,
        Operator(Delete),
        Edit(2, AskForRollout),
        Manager,
    ];
    holds(setup, &[&start, then].concat());
}

#[test]
fn a_node_that_an_old_set_made_is_kept_on_the_way_back() {
    let then = [Minutes(6), Manager, LoseStatus, ClusterApi];
    holds_on_the_way_back(&then);
}

#[test]
fn a_step_waits_for_the_workloads_of_a_move_that_was_called_off() {
    let setup = Setup {
        last: 36,
        features: vec![Feature::AddOn],
        ..cluster(Backend::InPlace, &[GroupSetup::new("a", 3)])
    };
    holds(
        setup,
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
    let workers = [GroupSetup::new("a", 0), GroupSetup::new("b", 4)];
    let setup = Setup {
        features: vec![Feature::Backups],
        qualities: vec![Good, Dead],
        ..cluster(Backend::Topology, &workers)
    };
    holds(
        setup,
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
    let setup = Setup {
        features: vec![Feature::Tasks, Feature::Backups],
        qualities: vec![Good, Dead],
        ..cluster(Backend::Replacing, &[GroupSetup::new("a", 2)])
    };
    holds(
        setup,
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
