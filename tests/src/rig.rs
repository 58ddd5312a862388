//! Real Kubernetes API servers and real Cluster API, with simulated guests on a VM platform.
//! docs/reference/testing.md shows how a test uses it.

mod admission;
mod api_server;
mod audit;
mod backups;
mod cluster_api;
mod clusters;
mod console;
mod dump;
mod flux;
mod handoff;
mod install;
mod management;
mod objects;
mod pki;
pub mod platforms;
mod proofs;
pub mod real;
mod shape;
mod shared;
mod site;
mod surroundings;
mod tasks;

use std::{
    collections::BTreeMap,
    ops::Deref,
    sync::{Arc, Mutex, MutexGuard},
    time::Duration,
};

use anyhow::Result;
use refit_mocks::{
    guest::Guests,
    platform::{Platform, PlatformVm},
};

pub use api_server::{ApiServer, MASTERS};
pub use audit::{MANAGER_USER, NODE_CONTROLLER_USER, Write};
pub use backups::{AgeKey, S3, S3_LOGIN, SecureEtcd, secret};
pub use cluster_api::Pace;
pub use clusters::LIMIT;
pub use console::Console;
pub use flux::Flux;
pub use install::{
    add_on_provider_crds, chart, clusterctl, kubernetes_program, kubernetes_release, path_with,
    tool,
};
pub use management::{Management, Output, Running};
pub use objects::{Objects, condition, is_true, items, key, text};
pub use pki::Authority;
pub use proofs::ProofSite;
pub use refit_mocks::guest::{Kubelet, ProviderIds};
pub use shape::{Manifests, Shape, image_for};
use site::Site;
pub use tasks::task;

#[derive(Clone, Copy, Debug, Default)]
pub struct Options {
    pub pace: Pace,
    pub provider_ids: ProviderIds,
    /// Turns on Cluster API's feature gates for in-place updates.
    pub in_place: bool,
    /// The same for ClusterClass.
    pub topology: bool,
    /// Runs in a namespace of the [shared](Rig::shared) management cluster, whose pace and feature gates are fixed.
    pub shared: bool,
}

/// Everything, with Refit's manager running. It dereferences to its [`Management`] cluster.
pub struct Rig {
    pub guests: Guests,
    management: Management,
    pub platform: Arc<dyn Platform>,
    first_workload: Arc<ApiServer>,
    /// By the Cluster's `namespace/name`.
    workloads: Mutex<BTreeMap<String, Arc<ApiServer>>>,
    _turn: shared::Turn,
}

impl Rig {
    /// Starts on a new platform of that name, once no other rig runs in this process.
    pub async fn on(platform: &str) -> Result<Self> {
        Self::on_with(platform, Options::default()).await
    }

    /// Starts on vSphere, in a namespace of the management cluster that this process's scenarios share. The platform,
    /// the workload cluster and Refit's manager are its own.
    pub async fn shared() -> Result<Self> {
        Self::on_with(
            "vsphere",
            Options {
                shared: true,
                ..Options::default()
            },
        )
        .await
    }

    pub async fn on_with(platform: &str, options: Options) -> Result<Self> {
        let turn = shared::turn(options).await?;
        Self::assemble(platforms::start(platform).await?, options, turn).await
    }

    /// Starts on a platform that the test keeps a handle to, for its fault switches.
    pub async fn start(platform: Arc<dyn Platform>, options: Options) -> Result<Self> {
        Self::assemble(platform, options, shared::turn(options).await?).await
    }

    async fn assemble(
        platform: Arc<dyn Platform>,
        options: Options,
        turn: shared::Turn,
    ) -> Result<Self> {
        // A first install takes minutes, which no deadline below allows for.
        install::cluster_api_managers()?;
        let management = match options.shared {
            true => shared::namespace().await?,
            false => start_management(Site::new()?, options).await?,
        };
        let site = &management.site;
        let workload = ApiServer::spawn(site, "workload", &management.etcd).await?;
        let guests = Guests::start(platform.clone(), options.provider_ids);
        management.start_manager()?;
        complete_workload(site, &workload, &guests).await?;
        Ok(Self {
            guests,
            management,
            platform,
            first_workload: Arc::new(workload),
            workloads: Mutex::default(),
            _turn: turn,
        })
    }

    /// A second management cluster, with Cluster API and Refit's manager, to move clusters to.
    pub async fn another_management(&self) -> Result<Management> {
        let other = start_management(Site::new()?, Options::default()).await?;
        other.start_manager()?;
        Ok(other)
    }

    /// The platform's VMs now.
    pub async fn vms(&self) -> Result<Vec<PlatformVm>> {
        self.platform.vms().await
    }

    /// Every VM since the start, in order of appearance. The platform is looked at five times a second.
    pub async fn vms_seen(&self) -> Result<Vec<PlatformVm>> {
        self.guests.vms_seen().await
    }

    /// The manager's writes so far, to the management and the workload clusters, oldest first.
    pub fn refit_writes(&self) -> Result<Vec<Write>> {
        let mut writes = self.writes()?;
        for workload in self.workloads().values() {
            writes.extend(workload.writes()?);
        }
        writes.retain(Write::is_by_refit);
        writes.sort_by_key(|write| write.at);
        Ok(writes)
    }

    /// As [`Management::wait_for`], with the Nodes and VMs in the dump too.
    pub async fn wait_for<T>(
        &self,
        what: &str,
        limit: Duration,
        probe: impl AsyncFnMut() -> Result<Option<T>>,
    ) -> Result<T> {
        let outcome = self.management.poll(what, limit, probe).await;
        let Err(error) = outcome else { return outcome };
        Err(dump::attach(error, &self.dump().await))
    }

    pub async fn wait_until(
        &self,
        what: &str,
        limit: Duration,
        mut probe: impl AsyncFnMut() -> Result<bool>,
    ) -> Result<()> {
        self.wait_for(what, limit, async || Ok(probe().await?.then_some(())))
            .await
    }

    pub async fn dump(&self) -> String {
        let mut dump = String::new();
        let workloads: Vec<_> = self.workloads().values().cloned().collect();
        for workload in workloads {
            dump += &dump::objects(&workload, &["Node"]).await;
        }
        for vm in self.vms().await.unwrap_or_default() {
            dump += &format!(
                "VM {} image={} running={} {}\n",
                vm.name, vm.image, vm.running, vm.provider_id
            );
        }
        for problem in self.guests.problems() {
            dump += &format!("Guest trouble with {problem}\n");
        }
        dump + &self.management.dump().await
    }

    /// See [`Management::finish`].
    pub fn finish(self) -> Result<()> {
        drop(self.guests);
        self.management.finish()
    }

    fn workloads(&self) -> MutexGuard<'_, BTreeMap<String, Arc<ApiServer>>> {
        self.workloads.lock().expect("no holder panics")
    }
}

impl Deref for Rig {
    type Target = Management;

    fn deref(&self) -> &Management {
        &self.management
    }
}

/// An API server with Cluster API, and all of Refit but its manager.
async fn start_management(site: Site, options: Options) -> Result<Management> {
    let management = Management::spawn(site).await?;
    management.install_refit_crds().await?;
    management.install_cluster_api_crds().await?;
    management.start_controllers(&["garbage-collector", "namespace", "clusterrole-aggregation"])?;
    cluster_api::start(&management.site, &management, options).await?;
    Ok(management)
}

/// Gives a workload cluster's API server its controller manager and its guests.
async fn complete_workload(site: &Site, workload: &ApiServer, guests: &Guests) -> Result<()> {
    workload.wait_ready(site).await?;
    let controllers = [
        "garbage-collector",
        "pod-garbage-collector",
        "namespace",
        "disruption",
        "deployment",
        "replicaset",
    ];
    workload.start_controller_manager(site, &controllers)?;
    guests.add_cluster(
        &workload.endpoint(),
        workload.client_for("guest", MASTERS).await?,
    );
    Ok(())
}
