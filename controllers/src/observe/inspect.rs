//! Reads what the checks before a step need. That is costly, so it is done only while a step is due.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use kube::ResourceExt;
use refit_crds::{upgrade::ClusterUpgrade, version::Version};
use refit_planner::{checks::Inspection, cluster::Snapshot};
use refit_providers::Driver;

use crate::{
    observe::{fitness, preflight, sources::Sources},
    runtime::{objects::Objects, runner::Pass, wakeups::Key, workload},
};

/// A blocked upgrade is inspected again after this long, or after ten times what the last inspection took.
const SHORTEST_REUSE: Duration = Duration::from_secs(8);
/// The same for one that waits for something else, such as a window.
const IDLE_REUSE: Duration = Duration::from_secs(60);

pub async fn inspect(
    objects: &Objects,
    upgrade: &ClusterUpgrade,
    snapshot: &Snapshot,
    goal: &Version,
    driver: Result<Arc<dyn Driver>, String>,
) -> Inspection {
    let workload = workload::client(objects, &upgrade.spec.cluster_name)
        .await
        .map_err(|error| error.to_string());
    let sources = Sources {
        objects,
        upgrade,
        snapshot,
        goal,
        workload,
        driver,
    };
    let (cluster, hosts) = futures::join!(preflight::gather(&sources), fitness::gather(&sources));
    Inspection { cluster, hosts }
}

/// The goal, and what each group creates nodes from: a new step never starts on the facts of the last.
type Occasion = (Version, Vec<(String, bool)>);

struct Kept {
    occasion: Occasion,
    at: Instant,
    took: Duration,
    inspection: Arc<Inspection>,
}

#[derive(Default)]
pub struct Memory(Mutex<HashMap<Key, Kept>>);

impl Memory {
    /// The last inspection, however old, so that its warnings stay in status while a step runs.
    pub fn last(&self, key: &Key) -> Option<Arc<Inspection>> {
        Some(
            self.0
                .lock()
                .expect("no holder panics")
                .get(key)?
                .inspection
                .clone(),
        )
    }

    pub fn forget(&self, key: &Key) {
        self.0.lock().expect("no holder panics").remove(key);
    }
}

/// An inspection that is recent, and with `step_due` one on which a step may start.
pub async fn fresh(
    pass: &Pass,
    memory: &Memory,
    upgrade: &ClusterUpgrade,
    snapshot: &Snapshot,
    goal: &Version,
    step_due: bool,
) -> Arc<Inspection> {
    let (memory, key) = (
        &memory.0,
        (pass.objects.namespace.clone(), upgrade.name_any()),
    );
    let groups = snapshot
        .groups()
        .map(|group| (group.template.name.clone(), group.running().is_some()));
    let occasion = (goal.clone(), groups.collect());
    let started = Instant::now();
    if let Some(kept) = memory.lock().expect("no holder panics").get(&key)
        && kept.occasion == occasion
        && kept.at.elapsed()
            < (kept.took * 10).max(if step_due { SHORTEST_REUSE } else { IDLE_REUSE })
    {
        return kept.inspection.clone();
    }
    pass.step_aside();
    let driver = match &snapshot.provider {
        Ok(provider) => pass
            .driver(provider)
            .await
            .map_err(|error| error.to_string()),
        Err(finding) => Err(finding.message.clone()),
    };
    let inspection = Arc::new(inspect(&pass.objects, upgrade, snapshot, goal, driver).await);
    let kept = Kept {
        occasion,
        at: Instant::now(),
        took: started.elapsed(),
        inspection: inspection.clone(),
    };
    memory.lock().expect("no holder panics").insert(key, kept);
    inspection
}
