//! The manager with a live fleet in a real API server, beside Cluster API's core manager on the same objects.

mod objects;
mod platform;
mod workloads;

use std::{
    sync::{Arc, atomic::Ordering::Relaxed},
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use futures::{StreamExt, TryStreamExt, stream};
use refit_crds::names::capi;
use refit_tests::{
    process::Process,
    rig::{Management, Shape, condition, is_true, key},
};
use serde_json::{Value, json};
use tokio::time::sleep;

use self::{platform::Plugin, workloads::Workloads};
use crate::{
    measure::{self, MAX_GROWTH, cpu_seconds, median, percentile},
    table::Table,
};

const PAGE_LOADS: usize = 21;
const LIMIT: Duration = Duration::from_secs(3600);
/// How long the steps run before the manager's CPU time is read.
const IN_STEP: Duration = Duration::from_secs(60);
/// The core manager reads from its caches, so what it asks for once settled is its steady probes of each cluster.
const CORE_QUIET: Duration = Duration::from_secs(120);

#[derive(clap::Args)]
#[group(id = "fleet")]
pub struct Options {
    /// The larger fleet. The smaller is a tenth of it
    #[arg(long, default_value_t = 1000, value_parser = clap::value_parser!(u16).range(100..))]
    clusters: u16,
    /// How long to count a settled fleet's requests. Refit looks at every cluster once in 600 seconds
    #[arg(long, default_value_t = 600, value_name = "SECONDS")]
    fleet_quiet: u64,
    /// How many changes of a version to time, without hangs and then with them
    #[arg(long, default_value_t = 100, value_parser = clap::value_parser!(u16).range(1..))]
    changes: u16,
}

/// What happens to a cluster. Of every ten, seven are bystanders and one has each other part.
#[derive(Clone, Copy, PartialEq)]
enum Part {
    InStep,
    WorkloadHangs,
    PlatformHangs,
    Bystander,
}

struct Fleet {
    api: Management,
    clusters: Vec<(Part, Shape)>,
    workloads: Arc<Workloads>,
    unreliable_platform: Arc<Plugin>,
    started: Instant,
}

/// Requests in a minute, to the management and the workload clusters.
struct Traffic {
    reads: f64,
    writes: f64,
}

pub async fn run(options: &Options, table: &mut Table) -> Result<()> {
    let (few, many) = (options.clusters / 10, options.clusters);
    let quiet = Duration::from_secs(options.fleet_quiet);
    let empty_cluster = Management::start_empty().await?;

    let fleet = Fleet::load(few.into(), &empty_cluster).await?;
    let manager = fleet.start_refit().await?;
    let small_cpu = cpu_seconds(&manager)? + fleet.start_steps(&manager).await?;
    table.note(&format!("{few} clusters: Refit's CPU seconds"), small_cpu);
    table.note("  its resident MiB", manager.mebibytes("VmRSS")?);
    drop(manager);
    fleet.api.finish()?;

    let fleet = Fleet::load(many.into(), &empty_cluster).await?;
    let manager = fleet.start_refit().await?;
    let start_cpu = cpu_seconds(&manager)?;
    let settled = fleet.traffic(quiet).await?;
    let large_cpu = start_cpu + fleet.start_steps(&manager).await?;
    let memory = manager.mebibytes("VmRSS")?;
    table.note(&format!("{many} clusters: Refit's CPU seconds"), large_cpu);
    table.at_most("  growth", large_cpu / small_cpu, MAX_GROWTH);
    table.at_most("Refit's writes a minute once settled", settled.writes, 0.0);
    fleet
        .compare_with_hangs(options.changes.into(), table)
        .await?;
    table.note(
        "Refit's peak MiB, hangs included",
        manager.mebibytes("VmHWM")?,
    );
    drop(manager);
    let page = fleet.page_milliseconds().await?;
    table.at_most("The console's fleet page, median ms", page, 200.0);

    let core = fleet.start_core().await?;
    let baseline = fleet.traffic(quiet.min(CORE_QUIET)).await?;
    let core_memory = core.mebibytes("VmRSS")?;
    table.note("Refit's resident MiB, with a tenth in a step", memory);
    table.note("  the core manager's", core_memory);
    table.at_most("  ratio", memory / core_memory, 0.2);
    let reads = "Refit's reads a minute, settled; the core manager's";
    table.at_most(reads, settled.reads, baseline.reads);
    drop(core);
    fleet.api.finish()?;
    empty_cluster.finish()
}

impl Fleet {
    async fn load(count: usize, empty_cluster: &Management) -> Result<Self> {
        let cast = |index: usize| match index % 10 {
            0 => (Part::InStep, objects::shape(index, "reliable")),
            1 => (Part::WorkloadHangs, objects::shape(index, "reliable")),
            2 => (Part::PlatformHangs, objects::shape(index, "unreliable")),
            _ => (Part::Bystander, objects::shape(index, "reliable")),
        };
        let fleet = Self {
            api: Management::start_large().await?,
            clusters: (0..count).map(cast).collect(),
            workloads: Workloads::start(empty_cluster).await?,
            unreliable_platform: Plugin::start().await?,
            started: Instant::now(),
        };
        let (api, platform) = (&fleet.api, Plugin::start().await?);
        api.install_cluster_api_crds().await?;
        fleet.add_provider("reliable", &platform).await?;
        fleet
            .add_provider("unreliable", &fleet.unreliable_platform)
            .await?;
        for (_, shape) in fleet.clusters.iter().step_by(objects::PER_NAMESPACE) {
            let metadata = json!({"name": shape.namespace});
            api.apply(&json!({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata}))
                .await?;
        }
        let load = async |(_, shape): &(Part, Shape)| {
            let kubeconfig = fleet.workloads.kubeconfig(&shape.name);
            objects::load(api, shape, &platform, &kubeconfig).await
        };
        let loads = stream::iter(&fleet.clusters).map(load);
        loads.buffer_unordered(8).try_collect::<()>().await?;
        fleet.say("loaded");
        Ok(fleet)
    }

    async fn add_provider(&self, name: &str, plugin: &Plugin) -> Result<()> {
        let shape = Shape {
            provider: name.into(),
            ..Shape::demo()
        };
        let mut manifests = shape.provider_manifests(plugin);
        manifests.object("InfrastructureProvider", name)["spec"]["allowedNamespaces"] = json!({});
        for object in &manifests.0 {
            self.api.apply(object).await?;
        }
        Ok(())
    }

    fn say(&self, what: &str) {
        let (seconds, count) = (self.started.elapsed().as_secs(), self.clusters.len());
        eprintln!("{seconds:>5} s  {count} clusters: {what}");
    }

    fn playing(&self, part: Part) -> impl Iterator<Item = &Shape> + Clone {
        let all = self.clusters.iter();
        all.filter(move |(its, _)| *its == part).map(|it| &it.1)
    }

    /// Waits until every object of the kind passes. It asks seldom, since a list of a fleet is work too.
    async fn wait_for_all(&self, kind: &str, passes: impl Fn(&Value) -> bool) -> Result<()> {
        let (started, pause) = (Instant::now(), self.clusters.len() as u64 / 50 + 1);
        while let Some(late) = self.api.list(kind).await?.iter().find(|it| !passes(it)) {
            let patience = LIMIT.min(Duration::from_secs(pause * 90));
            ensure!(
                started.elapsed() < patience,
                "{kind} {} is late\n{}",
                key(late),
                late["status"]
            );
            sleep(Duration::from_secs(pause)).await;
        }
        Ok(())
    }

    async fn start_refit(&self) -> Result<Process> {
        let manager = self.api.spawn_manager("refit-manager", &[])?;
        let is_ready = |object: &Value| is_true(object, "Ready");
        self.wait_for_all("ClusterUpgrade", is_ready).await?;
        let has_stopped_writing =
            async || Ok(self.traffic(Duration::from_secs(5)).await?.writes == 0.0);
        self.api
            .wait_until("Refit to settle", LIMIT, has_stopped_writing)
            .await?;
        self.wait_for_all("RefitMachine", is_ready).await?;
        self.say("Refit has settled");
        Ok(manager)
    }

    /// With the worker groups paused, so that it makes and deletes no Machine.
    async fn start_core(&self) -> Result<Process> {
        let pause = json!({"metadata": {"annotations": {capi::PAUSED: ""}}});
        for kind in ["MachineDeployment", "MachineSet"] {
            for group in self.api.list(kind).await? {
                self.api.patch(kind, &key(&group), pause.clone()).await?;
            }
        }
        let core = self.api.spawn_core_manager()?;
        let is_connected = |cluster: &Value| is_true(cluster, "RemoteConnectionProbe");
        self.wait_for_all("Cluster", is_connected).await?;
        let was_seen = |machine: &Value| condition(machine, "InfrastructureReady").is_object();
        self.wait_for_all("Machine", was_seen).await?;
        self.say("the core manager has seen every Machine");
        Ok(core)
    }

    async fn traffic(&self, time: Duration) -> Result<Traffic> {
        let so_far = async || {
            let [reads, writes] = [&self.workloads.reads, &self.workloads.writes];
            anyhow::Ok(Traffic {
                reads: measure::reads(&self.api).await? + reads.load(Relaxed) as f64,
                writes: measure::writes(&self.api).await? + writes.load(Relaxed) as f64,
            })
        };
        let before = so_far().await?;
        sleep(time).await;
        let (after, minutes) = (so_far().await?, time.as_secs_f64() / 60.0);
        Ok(Traffic {
            reads: (after.reads - before.reads) / minutes,
            writes: (after.writes - before.writes) / minutes,
        })
    }

    /// Nothing replaces their Machines, so the steps last. Gives the CPU seconds of starting and running them.
    async fn start_steps(&self, manager: &Process) -> Result<f64> {
        let before = cpu_seconds(manager)?;
        for shape in self.playing(Part::InStep) {
            let spec = json!({"spec": {"version": "1.34"}});
            self.api.patch("ClusterUpgrade", &shape.key(), spec).await?;
        }
        sleep(IN_STEP).await;
        let is_on_course = |upgrade: &Value| {
            upgrade["spec"]["version"] != "1.34"
                || upgrade["status"]["steps"][0]["state"] == "Running"
        };
        self.wait_for_all("ClusterUpgrade", is_on_course).await?;
        self.say("a tenth is in a step");
        Ok(cpu_seconds(manager)? - before)
    }

    async fn compare_with_hangs(&self, changes: usize, table: &mut Table) -> Result<()> {
        let calm = self.time_changes(changes, "1.34").await?;
        let silent = self.playing(Part::WorkloadHangs);
        self.workloads
            .hang(silent.clone().map(|it| it.name.clone()));
        self.unreliable_platform.hang(true);
        // Each of them now has a reason to ask what hangs.
        for shape in silent.chain(self.playing(Part::PlatformHangs)) {
            self.ask_for_plan(shape, "1.34", 0).await?;
        }
        let troubled = self.time_changes(changes, "1.35").await?;
        self.workloads.hang([]);
        self.unreliable_platform.hang(false);
        self.say("the changes are timed");

        table.note("Median seconds from a change to its plan", median(&calm));
        table.note("  while a tenth and a platform hang", median(&troubled));
        table.at_most("  ratio", median(&troubled) / median(&calm), 2.0);
        table.note("  p99 while they hang", percentile(&troubled, 99));
        Ok(())
    }

    /// Suspended, so that no step starts.
    async fn ask_for_plan(&self, shape: &Shape, version: &str, round: usize) -> Result<Value> {
        let spec = json!({"spec": {"version": version, "suspend": true, "retry": round}});
        self.api.patch("ClusterUpgrade", &shape.key(), spec).await
    }

    /// For each change, the seconds from sending it until the status has its plan. It is then taken back.
    async fn time_changes(&self, changes: usize, version: &str) -> Result<Vec<f64>> {
        let mut seconds = Vec::new();
        for (shape, round) in self.playing(Part::Bystander).cycle().zip(1..=changes) {
            let started = Instant::now();
            let stated = self.ask_for_plan(shape, version, round).await?;
            let upgrade = async || self.api.get("ClusterUpgrade", &shape.key()).await;
            while upgrade().await?["status"]["observedGeneration"]
                != stated["metadata"]["generation"]
            {
                ensure!(started.elapsed() < LIMIT, "{} got no plan", shape.key());
                sleep(Duration::from_millis(5)).await;
            }
            seconds.push(started.elapsed().as_secs_f64());
            self.ask_for_plan(shape, &shape.version, round).await?;
            // Together they span a whole round of the hanging clusters' timeouts and retries.
            sleep(Duration::from_millis(300)).await;
        }
        Ok(seconds)
    }

    /// The median from the request to the last byte, the API server's part included.
    async fn page_milliseconds(&self) -> Result<f64> {
        let console = self.api.console(&self.api.kubeconfig, &[]).await?;
        let (http, mut times) = (console.signed_in().await?, Vec::new());
        let upgrading = format!("<strong>{}</strong>", self.playing(Part::InStep).count());
        for _ in 0..PAGE_LOADS {
            let started = Instant::now();
            let page = http.get(&console.url).send().await?.error_for_status()?;
            let page = page.text().await?;
            times.push(started.elapsed().as_secs_f64() * 1000.0);
            ensure!(page.contains(&upgrading), "the page misses the upgrades");
        }
        Ok(median(&times))
    }
}
