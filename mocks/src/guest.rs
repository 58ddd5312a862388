//! The simulated guests of a platform's VMs. Each does to its cluster what kubeadm and the kubelet
//! would, knowing only what a real guest knows: its image and its bootstrap data.

mod agent;
mod bootstrap;
mod etcd;
mod kubeadm;
mod kubelet;
mod probe;

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::{Arc, Mutex, MutexGuard},
    time::{Duration, Instant},
};

use anyhow::{Context, Result};
use futures::future::join_all;
use kube::Client;
use serde_json::json;
use tokio::task::JoinHandle;

use crate::{
    host::{FakeHost, Family},
    platform::{Platform, PlatformVm},
};
use agent::Agent;
use bootstrap::Bootstrap;
pub use etcd::StackedEtcd;
use kubelet::Pods;
pub use probe::{Cgroups, Probe};

const TICK: Duration = Duration::from_millis(200);
/// A short stand-in for the controller manager's `--node-monitor-grace-period`.
const SILENCE_BEFORE_NOT_READY: Duration = Duration::from_secs(3);
/// How long after its Node the pod of an agent starts.
const AGENT_START: Duration = Duration::from_secs(2);

/// What an image really holds, whatever its name and metadata claim.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Kubelet {
    Version(String),
    NeverJoins,
}

impl Kubelet {
    pub fn version(version: &str) -> Self {
        Self::Version(version.into())
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum ProviderIds {
    /// Nodes register without one, as where no cloud controller manager runs.
    #[default]
    Absent,
    /// Nodes have the platform's, as a cloud controller manager would arrange.
    Present,
}

/// Runs a guest in every VM that the platform shows running with bootstrap data, until dropped.
pub struct Guests {
    world: Arc<World>,
    task: JoinHandle<()>,
}

struct World {
    platform: Arc<dyn Platform>,
    provider_ids: ProviderIds,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    images: BTreeMap<String, Kubelet>,
    cgroups: BTreeMap<String, Cgroups>,
    /// By image, the paths and contents of files that it has besides a stock host's.
    files: BTreeMap<String, Vec<(String, String)>>,
    /// Images whose new nodes do not get past their start.
    starting: BTreeSet<String>,
    /// Those of them whose static pods do run.
    without_network: BTreeSet<String>,
    runs_agents: bool,
    /// The provider IDs of the VMs whose probe has ended, each with its token.
    probed: Vec<(String, String)>,
    /// By control plane endpoint. A guest never dials an endpoint that is not here.
    clusters: BTreeMap<String, (Client, Arc<Pods>)>,
    /// By control plane endpoint. Other clusters have an external one.
    etcds: BTreeMap<String, StackedEtcd>,
    /// The Nodes whose guests do nothing, though their VMs run.
    frozen: BTreeSet<String>,
    seen: Vec<PlatformVm>,
    /// By the VM's provider ID.
    nodes: BTreeMap<String, Joined>,
    problems: BTreeMap<String, String>,
}

#[derive(Clone)]
struct Joined {
    node: kubelet::Registered,
    /// Its image, until it has got past its start.
    starting: Option<String>,
    /// The one that it joined as a member.
    etcd: Option<StackedEtcd>,
    pods: Arc<Pods>,
    client: Client,
    host: FakeHost,
    agent: Option<Arc<Agent>>,
    reported: Reported,
    since: Instant,
    last_running: Instant,
    ready: bool,
}

/// What the cluster has been told of a host.
#[derive(Clone, PartialEq)]
struct Reported {
    boot_id: String,
    kubelet: String,
    control_plane: Option<String>,
}

impl Guests {
    pub fn start(platform: Arc<dyn Platform>, provider_ids: ProviderIds) -> Self {
        let world = Arc::new(World {
            platform,
            provider_ids,
            state: Mutex::default(),
        });
        let ticking = world.clone();
        let task = tokio::spawn(async move {
            loop {
                ticking.note("the platform", ticking.tick().await);
                tokio::time::sleep(TICK).await;
            }
        });
        Self { world, task }
    }

    /// Says what an image holds. Nodes that have joined keep their version; VMs that have not, now may.
    pub fn set_image(&self, image: &str, kubelet: Kubelet) {
        self.world.state().images.insert(image.into(), kubelet);
    }

    /// Keeps the image's new nodes as real ones are in their first minutes, or lets them go on: a worker has
    /// registered and is not Ready, and a control plane has no pods.
    pub fn keep_starting(&self, image: &str, keep: bool) {
        let starting = &mut self.world.state().starting;
        starting.remove(image);
        starting.extend(keep.then(|| image.into()));
    }

    /// Keeps the image's new Nodes from becoming Ready, as the lack of a network plugin does. Static pods run.
    pub fn deny_network(&self, image: &str) {
        self.keep_starting(image, true);
        self.world.state().without_network.insert(image.into());
    }

    pub fn set_cgroups(&self, image: &str, cgroups: Cgroups) {
        self.world.state().cgroups.insert(image.into(), cgroups);
    }

    /// Puts a file on the hosts that boot from the image from now on.
    pub fn add_file(&self, image: &str, path: &str, content: &str) {
        self.world
            .state()
            .files
            .entry(image.into())
            .or_default()
            .push((path.into(), content.into()));
    }

    /// From now on each guest runs the node agent, as a DaemonSet would arrange.
    pub fn run_agents(&self) {
        self.world.state().runs_agents = true;
    }

    pub fn host(&self, node: &str) -> Result<FakeHost> {
        let host = self
            .world
            .state()
            .nodes
            .values()
            .find(|guest| guest.node.name == node)
            .map(|it| it.host.clone());
        host.with_context(|| format!("no guest has joined as {node}"))
    }

    pub fn knows_image(&self, image: &str) -> bool {
        self.world.state().images.contains_key(image)
    }

    /// Lets guests whose bootstrap data names `endpoint` (host:port) reach that cluster.
    pub fn add_cluster(&self, endpoint: &str, client: Client) {
        let pods = Arc::new(Pods::watch(client.clone()));
        self.world
            .state()
            .clusters
            .insert(endpoint.into(), (client, pods));
    }

    /// Makes the cluster's new control plane nodes members of `etcd`.
    pub fn stack_etcd(&self, endpoint: &str, etcd: StackedEtcd) {
        self.world.state().etcds.insert(endpoint.into(), etcd);
    }

    pub fn etcd_of(&self, endpoint: &str) -> Option<StackedEtcd> {
        self.world.state().etcds.get(endpoint).cloned()
    }

    /// Silences a node for good while its VM runs on, as a kernel panic does.
    pub fn freeze(&self, node: &str) {
        self.world.state().frozen.insert(node.into());
    }

    /// Every VM made from an image that the platform has shown, in order of appearance, as it last looked.
    pub async fn vms_seen(&self) -> Result<Vec<PlatformVm>> {
        self.world.look().await?;
        Ok(self.world.state().seen.clone())
    }

    /// Takes a VM that is gone off those seen.
    pub fn forget_vm(&self, provider_id: &str) {
        let seen = &mut self.world.state().seen;
        seen.retain(|vm| vm.provider_id != provider_id);
    }

    /// What currently keeps guests from doing their job.
    pub fn problems(&self) -> Vec<String> {
        self.world
            .state()
            .problems
            .iter()
            .map(|(subject, problem)| format!("{subject}: {problem}"))
            .collect()
    }
}

impl Drop for Guests {
    fn drop(&mut self) {
        self.task.abort();
    }
}

impl World {
    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().expect("no holder panics")
    }

    fn note(&self, subject: &str, outcome: Result<()>) {
        match outcome {
            Ok(()) => self.state().problems.remove(subject),
            Err(error) => self
                .state()
                .problems
                .insert(subject.into(), format!("{error:#}")),
        };
    }

    /// VMs are told apart by provider ID, since names change and repeat.
    async fn look(&self) -> Result<Vec<PlatformVm>> {
        let mut vms = self.platform.vms().await?;
        // The others are half made, or on their way to becoming templates.
        vms.retain(|vm| !vm.provider_id.is_empty() && !vm.image.is_empty());
        let seen = &mut self.state().seen;
        for vm in &vms {
            match seen
                .iter_mut()
                .find(|earlier| earlier.provider_id == vm.provider_id)
            {
                Some(earlier) => earlier.clone_from(vm),
                None => seen.push(vm.clone()),
            }
        }
        Ok(vms)
    }

    async fn tick(&self) -> Result<()> {
        let mut running = self.look().await?;
        running.retain(|vm| vm.running);
        let joined = self.state().nodes.clone();

        let booting = running
            .iter()
            .filter(|vm| !joined.contains_key(&vm.provider_id));
        join_all(booting.map(async |vm| self.note(&vm.name, self.boot(vm).await))).await;

        let runs_agents = self.state().runs_agents;
        for (id, mut guest) in joined {
            guest
                .starting
                .take_if(|image| !self.state().starting.contains(image));
            if guest.starting.is_some() {
                continue;
            }
            let is_frozen = self.state().frozen.contains(&guest.node.name);
            let is_running = !is_frozen && running.iter().any(|vm| vm.provider_id == id);
            let outcome = guest.run(is_running, runs_agents).await;
            self.note(&format!("Node {}", guest.node.name), outcome);
            self.state().nodes.insert(id, guest);
        }
        Ok(())
    }

    async fn boot(&self, vm: &PlatformVm) -> Result<()> {
        let Some(user_data) = &vm.user_data else {
            return Ok(());
        };
        let kubelet = self.state().images.get(&vm.image).cloned();
        let Kubelet::Version(version) =
            kubelet.with_context(|| format!("its image {:?} is unknown", vm.image))?
        else {
            return Ok(());
        };
        let cgroups = self
            .state()
            .cgroups
            .get(&vm.image)
            .copied()
            .unwrap_or_default();
        if let Some(probe) = Probe::parse(user_data) {
            let run = (vm.provider_id.clone(), probe.token.clone());
            if !self.state().probed.contains(&run) {
                probe.report(&version, cgroups).await?;
                self.state().probed.push(run);
            }
            return Ok(());
        }
        anyhow::ensure!(
            cgroups.admit(&version),
            "kubeadm {version} refuses cgroup v1"
        );
        let bootstrap = Bootstrap::parse(user_data)?;
        let cluster = self.state().clusters.get(&bootstrap.endpoint).cloned();
        let (client, pods) =
            cluster.with_context(|| format!("no cluster is at {:?}", bootstrap.endpoint))?;
        let provider_id =
            (self.provider_ids == ProviderIds::Present).then_some(vm.provider_id.as_str());

        kubeadm::run(&client, &bootstrap).await?;
        let starting = self.state().starting.get(&vm.image).cloned();
        let lacks_network = self.state().without_network.contains(&vm.image);
        let has_pods = bootstrap.control_plane && (starting.is_none() || lacks_network);
        let control_plane = has_pods.then(|| version.clone());
        if control_plane.is_some() {
            kubeadm::mirror_static_pods(&client, bootstrap.node_name(vm), &version).await?;
        }
        let etcd = self.state().etcds.get(&bootstrap.endpoint).cloned();
        let etcd = etcd.filter(|_| bootstrap.control_plane);
        if let Some(etcd) = &etcd {
            etcd.add(bootstrap.node_name(vm))?;
            kubeadm::mirror_etcd_pod(&client, bootstrap.node_name(vm)).await?;
        }
        let host = if bootstrap.control_plane {
            FakeHost::control_plane
        } else {
            FakeHost::new
        }(Family::Debian);
        let host = host.at_version(&version);
        if cgroups == Cgroups::V1 {
            host.sh("rm -f /sys/fs/cgroup/cgroup.controllers");
        }
        for (path, content) in self.state().files.get(&vm.image).into_iter().flatten() {
            host.write(path, content);
        }
        let (boot_id, now) = (host.boot_id(), Instant::now());
        let ready = starting.is_none() || (bootstrap.control_plane && !lacks_network);
        let registration = kubelet::Registration {
            version: &version,
            provider_id,
            boot_id: &boot_id,
            ready,
            port: etcd.as_ref().map(|etcd| etcd.kubelet_port),
        };
        let node = kubelet::register(client.clone(), &bootstrap, vm, registration).await?;
        let reported = Reported {
            boot_id,
            kubelet: version,
            control_plane,
        };
        let guest = Joined {
            node,
            starting,
            etcd,
            pods,
            client,
            host,
            agent: None,
            reported,
            since: now,
            last_running: now,
            ready,
        };
        self.state().nodes.insert(vm.provider_id.clone(), guest);
        Ok(())
    }
}

impl Joined {
    async fn report_changes(&mut self) -> Result<()> {
        let now = Reported {
            boot_id: self.host.boot_id(),
            kubelet: self
                .host
                .kubelet_version()
                .unwrap_or(self.reported.kubelet.clone()),
            control_plane: self
                .host
                .pod_version("kube-apiserver")
                .or(self.reported.control_plane.clone()),
        };
        if now != self.reported {
            if let Some(version) = &now.control_plane {
                kubeadm::mirror_static_pods(&self.client, &self.node.name, version).await?;
            }
            self.node
                .report(json!({"nodeInfo": {"bootID": now.boot_id, "kubeletVersion": now.kubelet}}))
                .await?;
            self.reported = now;
        }
        Ok(())
    }

    async fn run(&mut self, vm_is_running: bool, runs_agent: bool) -> Result<()> {
        let start = || {
            Arc::new(Agent::start(
                self.client.clone(),
                self.node.name.clone(),
                self.host.clone(),
            ))
        };
        let has_agent = runs_agent && vm_is_running && self.since.elapsed() >= AGENT_START;
        self.agent = has_agent.then(|| self.agent.clone().unwrap_or_else(start));
        if vm_is_running {
            self.last_running = Instant::now();
            self.report_changes().await?;
            self.pods.sync(&self.node.name).await?;
        }
        let ready = self.last_running.elapsed() < SILENCE_BEFORE_NOT_READY || vm_is_running;
        if ready != self.ready {
            if let Some(etcd) = &self.etcd {
                etcd.set_running(&self.node.name, ready)?;
            }
            self.node.set_ready(ready).await?;
            self.ready = ready;
        }
        Ok(())
    }
}
