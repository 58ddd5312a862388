//! The node controller, which runs in a workload cluster.
//!
//! Slots and trials concern all nodes at once, and one edit can touch hundreds. So a single loop plans
//! for the whole cluster from a cache. The cache takes in the reply to each write, and writes carry
//! the version that was planned from, so a stale view costs a retry and nothing more.

mod cache;
mod drain;
mod write;

use std::{collections::BTreeMap, time::Duration};

use futures::{
    FutureExt, StreamExt,
    channel::mpsc::{self, UnboundedReceiver},
    stream,
};
use jiff::Timestamp;
use kube::{Client, Config};
pub use refit_planner::node::rollout::Limits;
use refit_planner::node::rollout::{self, Plan};
use tokio::time::{Instant, sleep_until};

use self::{cache::Cache, drain::Drains};
use crate::{
    Result,
    runtime::{election::Election, runner::RESYNC},
};

/// Namespace, accounts, RBAC, and the policy that confines each agent, as YAML.
pub const ACCESS: &str = include_str!("../../../deploy/node/access.yaml");
/// The controller's Deployment and the agents' DaemonSet, as YAML.
pub const WORKLOADS: &str = include_str!("../../../deploy/node/workloads.yaml");

const PARALLEL_WRITES: usize = 32;
/// The counts change with every node's report, and only people read them.
const STATUS_PACE: Duration = Duration::from_millis(250);
/// A plan covers every node, and hundreds may report at once. After each, the controller lets changes gather for this many
/// times as long as the plan took.
const REST_PER_PLAN: u32 = 9;
const TICK: Duration = Duration::from_secs(1);
/// How soon a node learns that its window has opened.
const QUEUE_TICK: Duration = Duration::from_secs(15);
const LEASE: &str = "refit-node-controller";

/// Runs until `shutdown`. The Lease, and the Secrets that items name, are in `namespace`.
pub async fn run(
    mut config: Config,
    namespace: &str,
    limits: &Limits,
    shutdown: impl Future<Output = ()>,
) -> Result<()> {
    // The client would otherwise repeat a refused eviction for minutes, and hide why.
    config.default_retry = false;
    let client = Client::try_from(config)?;
    let mut election = Election::new(&client, namespace, LEASE, None);
    // Restarting the only API server costs the lead, so the process stays and stands again.
    let terms = async {
        loop {
            election.win().await;
            tokio::select! {
                () = lead(client.clone(), namespace, limits) => {}
                lost = election.keep() => tracing::warn!("{lost}"),
            }
        }
    };
    tokio::select! {
        () = terms => {}
        () = shutdown => {}
    }
    election.resign().await;
    Ok(())
}

/// Runs until it is dropped, which also ends its drains.
async fn lead(client: Client, namespace: &str, limits: &Limits) {
    // A watch that is not read holds its events back. So it is read during writes and rests too, or each plan of a
    // busy cluster would see only the oldest of the reports that have come.
    let (sender, changes) = mpsc::unbounded();
    let reading = cache::watch(&client, namespace).map(Ok).forward(sender);
    tokio::select! {
        _ = reading => {}
        () = follow(client, changes, limits) => {}
    }
}

/// Plans and writes whenever `changes` or the time call for it.
async fn follow(client: Client, mut changes: UnboundedReceiver<cache::Change>, limits: &Limits) {
    let mut controller = Controller {
        drains: Drains::new(client.clone()),
        client,
        cache: Cache::default(),
        failures: BTreeMap::new(),
        next_statuses: Instant::now(),
    };
    tracing::info!(
        version = env!("CARGO_PKG_VERSION"),
        "the node controller is running"
    );
    let mut next_pass = Instant::now() + RESYNC;
    let mut rests_until = Instant::now();
    loop {
        let mut due = tokio::select! {
            Some(change) = changes.next() => controller.take(change),
            () = controller.drains.next(&mut controller.cache.cluster) => true,
            () = sleep_until(next_pass) => true,
        };
        sleep_until(rests_until).await;
        while let Some(Some(change)) = changes.next().now_or_never() {
            due |= controller.take(change);
        }
        if !controller.cache.is_complete() {
            next_pass = Instant::now() + TICK;
        } else if due {
            let started = Instant::now();
            let plan = rollout::plan(&controller.cache.cluster, limits, Timestamp::now());
            rests_until = Instant::now() + (started.elapsed() * REST_PER_PLAN).min(TICK);
            next_pass = controller.carry_out(plan).await;
        }
    }
}

struct Controller {
    client: Client,
    cache: Cache,
    drains: Drains,
    /// By node, when a failed write may be tried again, and how long that wait is.
    failures: BTreeMap<String, (Instant, Duration)>,
    next_statuses: Instant,
}

impl Controller {
    /// Whether the change could alter the plan.
    fn take(&mut self, change: cache::Change) -> bool {
        if let Some(config) = change
            .deleted_config()
            .filter(|config| config.spec.slot.is_some())
        {
            tokio::spawn(write::announce_freed_slot(
                self.client.clone(),
                config.clone(),
            ));
        }
        self.cache.take(change)
    }

    /// Says when to plan again if nothing changes.
    async fn carry_out(&mut self, plan: Plan) -> Instant {
        let start = Instant::now();
        let mut next = match (plan.timed, plan.queued) {
            (true, _) => start + TICK,
            (false, true) => start + QUEUE_TICK,
            (false, false) => start + RESYNC,
        };
        next = self
            .drains
            .follow(&plan.drains, &mut self.cache.cluster)
            .fold(next, Instant::min);

        self.failures
            .retain(|name, _| plan.writes.iter().any(|(node, _)| node == name));
        let ready = plan
            .writes
            .iter()
            .filter(|(name, _)| self.failures.get(name).is_none_or(|(at, _)| *at <= start));
        let writes: Vec<_> = ready
            .map(|(name, it)| write::node(&self.client, &self.cache, name, it))
            .collect();
        let outcomes: Vec<_> = stream::iter(writes)
            .buffer_unordered(PARALLEL_WRITES)
            .collect()
            .await;
        for (name, outcome) in outcomes {
            match outcome {
                // A deletion shows only through the watch.
                Ok(cache::Change::Nothing) => drop(
                    self.failures
                        .insert(name, (Instant::now() + TICK / 10, TICK)),
                ),
                Ok(change) => {
                    self.cache.take(change);
                    next = start;
                }
                Err(error) => {
                    // A conflict is usually over as soon as the watch delivers the other write.
                    let least = Duration::from_millis(if error.is_conflict() { 10 } else { 500 });
                    let wait = self
                        .failures
                        .get(&name)
                        .map_or(least, |(_, wait)| (*wait * 2).clamp(least, 30 * TICK));
                    if !error.is_conflict() {
                        tracing::warn!(node = name, %error, "a write failed and will be retried");
                    }
                    self.failures.insert(name, (Instant::now() + wait, wait));
                }
            }
        }
        next = self
            .failures
            .values()
            .map(|(at, _)| *at)
            .fold(next, Instant::min);

        if plan.statuses.is_empty() && plan.finalize.is_empty() {
            return next;
        }
        if self.next_statuses <= start {
            let mut pause = STATUS_PACE;
            for (name, outcome) in write::items(&self.client, &self.cache, &plan).await {
                match outcome {
                    Ok(change) => drop(self.cache.take(change)),
                    Err(error) if error.is_conflict() => {}
                    Err(error) => {
                        tracing::warn!(item = name, %error, "a write failed and will be retried");
                        pause = 5 * TICK;
                    }
                }
            }
            self.next_statuses = Instant::now() + pause;
        }
        next.min(self.next_statuses)
    }
}
