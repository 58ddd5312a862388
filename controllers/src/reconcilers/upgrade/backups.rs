//! Takes the backups that the planner asks for, beside the passes: one may last an hour.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use kube::ResourceExt;
use refit_crds::{provider::InfrastructureProvider, upgrade::ClusterUpgrade};
use refit_planner::{
    cluster::{BackupRequest, BackupResult, Snapshot},
    write::Action,
};
use tokio::{sync::Semaphore, task::JoinSet, time::timeout};
use tracing::Instrument;

use crate::{
    backup::{self, Etcd, Members, Order, Store},
    runtime::{
        objects::Objects,
        runner::Pass,
        wakeups::{Change, Key, Topic},
    },
};

/// Bounds the manager's memory.
static TURNS: Semaphore = Semaphore::const_new(4);
const TIME_LIMIT: Duration = Duration::from_hours(1);
const FIRST_RETRY: Duration = Duration::from_secs(10);
const LONGEST_RETRY: Duration = Duration::from_mins(10);

/// All that one backup needs of the snapshot.
pub struct Job {
    order: Order,
    cluster: String,
    members: Members,
    provider: InfrastructureProvider,
}

/// How far a cluster's last request has got.
#[derive(Default)]
struct Progress {
    result: Option<(BackupRequest, BackupResult)>,
    is_running: bool,
    /// The generations of the ClusterUpgrade and the provider. After a change of either, it is tried again at once.
    generations: [Option<i64>; 2],
    /// After a failure: when, and how long to wait.
    pause: Option<(Instant, Duration)>,
}

/// By ClusterUpgrade. Dropping the set ends the backup.
#[derive(Default)]
pub struct Backups(Mutex<HashMap<Key, Work>>);

type Work = (Arc<Mutex<Progress>>, JoinSet<()>);

impl Job {
    pub fn among(
        actions: &[Action],
        upgrade: &ClusterUpgrade,
        snapshot: &Snapshot,
    ) -> Option<Self> {
        let request = actions.iter().find_map(|action| match action {
            Action::BackUp(request) => Some(request.clone()),
            _ => None,
        })?;
        let control_plane = &snapshot.control_plane;
        let nodes = control_plane
            .members()
            .filter_map(|it| it.node_name.clone());
        let versions = control_plane.members().filter_map(|it| it.version.as_ref());
        let kube_version = versions.min().unwrap_or(&control_plane.version).clone();
        Some(Self {
            order: Order {
                request,
                kube_version,
            },
            cluster: upgrade.spec.cluster_name.clone(),
            members: match snapshot.kubeadm.has_external_etcd {
                true => Members::External(snapshot.kubeadm.etcd_endpoints.clone()),
                false => Members::Stacked(nodes.collect()),
            },
            provider: snapshot.provider.clone().ok()?,
        })
    }

    async fn run(&self, objects: &Objects) -> BackupResult {
        let _turn = TURNS.acquire().await;
        let taking = async {
            let store = Store::of(
                &objects.client,
                &self.provider,
                &objects.namespace,
                &self.cluster,
            )
            .await?;
            let etcd = Etcd::of(objects, &self.cluster, self.members.clone()).await?;
            backup::take(&etcd, &store, &self.order).await
        };
        match timeout(TIME_LIMIT, taking).await {
            Ok(Ok((backup, kept))) => BackupResult::Stored { backup, kept },
            Ok(Err(cause)) => BackupResult::Failed(format!("{cause:.1000}")),
            Err(_) => BackupResult::Failed("it took more than an hour".into()),
        }
    }
}

fn key_of(upgrade: &ClusterUpgrade) -> Key {
    (upgrade.namespace().unwrap_or_default(), upgrade.name_any())
}

impl Backups {
    /// The pass is repeated when there is a newer result.
    pub fn last(
        &self,
        pass: &Pass,
        upgrade: &ClusterUpgrade,
    ) -> Option<(BackupRequest, BackupResult)> {
        let key = key_of(upgrade);
        let all = self.0.lock().expect("no holder panics");
        let (progress, _) = all.get(&key)?;
        pass.follow::<ClusterUpgrade>(&key.0, &key.1, Change::BackupDone);
        progress.lock().expect("no holder panics").result.clone()
    }

    pub fn start(&self, pass: &Pass, upgrade: &ClusterUpgrade, job: Job) {
        let key = key_of(upgrade);
        let mut all = self.0.lock().expect("no holder panics");
        let (shared, tasks) = all.entry(key.clone()).or_default();
        let generations = [
            upgrade.metadata.generation,
            job.provider.metadata.generation,
        ];
        if !shared
            .lock()
            .expect("no holder panics")
            .claim(&job.order.request, generations)
        {
            return;
        }
        pass.follow::<ClusterUpgrade>(&key.0, &key.1, Change::BackupDone);
        let (shared, objects, context) =
            (shared.clone(), pass.objects.clone(), pass.context.clone());
        let work = async move {
            let result = job.run(&objects).await;
            shared
                .lock()
                .expect("no holder panics")
                .end(job.order.request, result);
            let done = Topic::of::<ClusterUpgrade>(&key.0, &key.1, Change::BackupDone);
            context.wakeups.publish(&done);
        };
        *tasks = JoinSet::new();
        tasks.spawn(work.in_current_span());
    }

    pub fn forget(&self, key: &Key) {
        self.0.lock().expect("no holder panics").remove(key);
    }
}

impl Progress {
    /// Whether that backup is to start now.
    fn claim(&mut self, request: &BackupRequest, generations: [Option<i64>; 2]) -> bool {
        let is_repeat = self
            .result
            .as_ref()
            .is_some_and(|(last, _)| last == request);
        let is_rested = self
            .pause
            .is_some_and(|(since, length)| since.elapsed() >= length);
        let may_retry = self.pause.is_some() && (is_rested || generations != self.generations);
        if self.is_running || (is_repeat && !may_retry) {
            return false;
        }
        self.pause.take_if(|_| !is_repeat);
        (self.is_running, self.generations) = (true, generations);
        true
    }

    fn end(&mut self, request: BackupRequest, result: BackupResult) {
        let longer = self
            .pause
            .map_or(FIRST_RETRY, |(_, length)| LONGEST_RETRY.min(length * 2));
        self.pause = matches!(result, BackupResult::Failed(_)).then(|| (Instant::now(), longer));
        (self.result, self.is_running) = (Some((request, result)), false);
    }
}
