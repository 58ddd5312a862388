//! Random clusters in hostile surroundings. After each event the invariants of docs/concepts/architecture.md
//! are checked, and at the end the upgrade has to finish. A failure is shrunk, and printed with its seed.
//!
//! `REFIT_SIMULATED_EVENTS` says how many events to run, and `REFIT_SEED` runs one seed alone.

mod checklist;
mod events;
mod invariants;
mod rare;
mod recovery;
mod setup;

use std::{
    collections::BTreeSet,
    panic::{AssertUnwindSafe, catch_unwind},
    thread,
};

use fastrand::Rng;

use self::{events::Event, invariants::Watch, setup::Setup};
use super::world::World;

const EVENTS_IN_CI: usize = 20_000;
const EVENTS_PER_SEED: usize = 250;

struct Simulation {
    world: World,
    setup: Setup,
    watch: Watch,
    /// The ClusterUpgrade has been deleted, and has gone.
    is_over: bool,
    /// Says which Jobs, backups and Helm upgrades fail. Without it, none does.
    luck: Option<Rng>,
}

/// The kinds of thing that happened, or the invariant that broke.
type Outcome = Result<BTreeSet<String>, String>;

fn run(seed: u64, events: &[Event]) -> Outcome {
    let setup = Setup::random(&mut Rng::with_seed(seed));
    run_on(setup, Some(Rng::with_seed(seed)), events)
}

fn run_on(setup: Setup, luck: Option<Rng>, events: &[Event]) -> Outcome {
    let outcome = catch_unwind(AssertUnwindSafe(|| {
        let world = setup.build();
        let watch = Watch::new(&world);
        let mut simulation = Simulation {
            world,
            setup,
            watch,
            is_over: false,
            luck,
        };
        let outcome = events.iter().try_for_each(|event| simulation.step(*event));
        match outcome.and_then(|()| simulation.recover()) {
            Ok(()) => Ok(simulation.watch.seen),
            Err(failure) => Err(format!("{failure}\n{}", simulation.describe())),
        }
    }));
    outcome.unwrap_or_else(|_| Err("panic: see the output above".into()))
}

/// Drops ever smaller runs of events for as long as the same invariant breaks.
fn shrink(seed: u64, mut events: Vec<Event>, failure: &str) -> Vec<Event> {
    let invariant = failure.split(':').next().unwrap();
    let mut length = events.len() / 2;
    while length > 0 {
        let (before, mut start) = (events.len(), 0);
        while start < events.len() {
            let mut fewer = events.clone();
            fewer.drain(start..events.len().min(start + length));
            match run(seed, &fewer) {
                Err(failure) if failure.starts_with(invariant) => events = fewer,
                _ => start += length,
            }
        }
        if length > 1 || events.len() == before {
            length /= 2;
        }
    }
    events
}

pub fn setting(name: &str) -> Option<u64> {
    Some(std::env::var(name).ok()?.parse().unwrap())
}

fn simulate(seed: u64) -> BTreeSet<String> {
    let events = events::random(&mut Rng::with_seed(!seed), EVENTS_PER_SEED);
    run(seed, &events).unwrap_or_else(|failure| {
        let events = shrink(seed, events, &failure);
        let setup = Setup::random(&mut Rng::with_seed(seed));
        let failure = run(seed, &events).unwrap_err();
        panic!("REFIT_SEED={seed}\n{setup:?}\n{events:?}\n{failure}")
    })
}

#[test]
fn no_event_breaks_an_invariant() {
    if let Some(seed) = setting("REFIT_SEED") {
        simulate(seed);
        return;
    }
    let events = setting("REFIT_SIMULATED_EVENTS").unwrap_or(EVENTS_IN_CI as u64);
    let seeds = 0..events / EVENTS_PER_SEED as u64;
    let threads = thread::available_parallelism().unwrap().get();
    let share = |thread| {
        seeds
            .clone()
            .skip(thread)
            .step_by(threads)
            .flat_map(simulate)
            .collect::<BTreeSet<_>>()
    };
    let seen: BTreeSet<_> = thread::scope(|scope| {
        let running: Vec<_> = (0..threads)
            .map(|thread| scope.spawn(move || share(thread)))
            .collect();
        running
            .into_iter()
            .flat_map(|thread| thread.join().unwrap())
            .collect()
    });
    let expected = [
        "StepStarted",
        "StepCorrected",
        "StepReverted",
        "RolloutAdopted",
        "WrongKubelet",
        "MachineStalled",
        "MachinesLost",
        "ImageFailed",
        "Soaking",
        "OutsideWindow",
        "AwaitingApproval",
        "NodeNotConfigured",
        "UpgradingInPlace",
        "DeletionHeld",
        "DeleteMachine",
        "PatchPool",
        "PatchTopology",
        "CreateSpare",
        "TaskFailed",
        "BackupFailed",
        "AddOnFailed",
        "MovingAddOn",
    ];
    let missed: Vec<_> = expected
        .iter()
        .filter(|kind| !seen.contains(**kind))
        .collect();
    assert!(missed.is_empty(), "no run came to {missed:?}");
}
