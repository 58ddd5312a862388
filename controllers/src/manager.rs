//! Runs the controllers of a management cluster.

use std::sync::Arc;

use futures::{FutureExt, StreamExt, future::OptionFuture, stream::FuturesUnordered};
use k8s_openapi::api::core::v1::{Namespace, Secret};
use kube::{Api, Client, Resource, api::ApiResource, core::DynamicResourceScope};
use refit_crds::{
    capi, infrastructure::RefitCluster, names, provider::InfrastructureProvider,
    release::PlatformRelease, spare::SpareVM, upgrade::ClusterUpgrade,
};
use serde_json::Value;

use crate::{
    Result,
    clones::Clones,
    cluster,
    drivers::Pool,
    election::Election,
    hooks, machine,
    metrics::Metrics,
    monitor::Monitor,
    proof, provider, release, runner, spare, upgrade,
    wakeups::{Wakeups, watch},
};

/// The admission policies that the controllers rely on, as YAML.
pub const ADMISSION_POLICIES: &str = include_str!("../../deploy/admission.yaml");

pub(crate) struct Context {
    pub client: Client,
    /// The one namespace to serve, or all.
    pub namespace: Option<String>,
    watch_filter: Option<String>,
    pub wakeups: Wakeups,
    pub clones: Clones,
    pub metrics: Metrics,
    pub drivers: Pool,
    pub providers: provider::Memory,
    pub inbox: proof::Inbox,
    pub inspections: upgrade::Inspections,
    pub workloads: crate::workload::Links,
}

impl Context {
    /// The label of the objects that this manager serves, and so of those that it creates for itself.
    pub fn shard_label(&self) -> Option<(String, String)> {
        Some((names::capi::WATCH_FILTER.into(), self.watch_filter.clone()?))
    }

    pub fn watched<K>(&self, resource: &ApiResource) -> Api<K>
    where
        K: Resource<DynamicType = ApiResource, Scope = DynamicResourceScope>,
    {
        match &self.namespace {
            Some(namespace) => Api::namespaced_with(self.client.clone(), namespace, resource),
            None => Api::all_with(self.client.clone(), resource),
        }
    }
}

#[derive(Default)]
pub struct Options {
    /// The one namespace to serve, or all.
    pub namespace: Option<String>,
    /// Serve only objects whose watch-filter label has this value.
    pub watch_filter: Option<String>,
    /// Whether to spread PlatformReleases. Of several shards, one does.
    pub releases: bool,
    /// Without it no template is proved.
    pub reports: Option<proof::Listener>,
    /// Without it only a small control plane is upgraded in place.
    pub hooks: Option<hooks::Server>,
    pub monitor: Option<Monitor>,
    pub election: Option<Election>,
}

/// Runs until `shutdown` resolves, then logs out of every platform. It fails if it loses the lead, and the process must
/// then end: calls that it began may still be under way.
pub async fn run(
    client: Client,
    options: Options,
    shutdown: impl Future<Output = ()>,
) -> Result<()> {
    let Options {
        namespace,
        watch_filter,
        releases,
        reports,
        hooks,
        monitor,
        mut election,
    } = options;
    let context = Arc::new(Context {
        client,
        namespace,
        watch_filter,
        wakeups: Wakeups::default(),
        drivers: Pool::default(),
        clones: Clones::default(),
        metrics: Metrics::default(),
        providers: provider::Memory::default(),
        inbox: proof::Inbox::new(reports.as_ref().map(|listener| listener.url.clone())),
        inspections: upgrade::Inspections::default(),
        workloads: Default::default(),
    });
    if let Some(monitor) = monitor {
        tokio::spawn(monitor.serve(context.clone()));
    }
    let lead = async {
        let serve = serve(&context, releases, reports, hooks);
        let Some(election) = &mut election else {
            serve.await;
            return Ok(());
        };
        election.win().await;
        tokio::select! {
            () = serve => Ok(()),
            lost = election.keep() => Err(lost),
        }
    };
    // Every step can be repeated, so reconciles are simply dropped.
    tokio::select! {
        outcome = lead => outcome?,
        () = shutdown => {}
    }
    context.drivers.close().await;
    OptionFuture::from(election.as_ref().map(Election::resign)).await;
    tracing::info!("the manager has stopped");
    Ok(())
}

async fn serve(
    context: &Arc<Context>,
    releases: bool,
    reports: Option<proof::Listener>,
    hooks: Option<hooks::Server>,
) {
    let hooks = hooks.map(|server| server.serve(context.client.clone(), context.namespace.clone()));
    let tasks = [
        runner::run(context.clone(), provider::reconcile).boxed(),
        runner::run(context.clone(), proof::reconcile).boxed(),
        runner::run(context.clone(), cluster::reconcile).boxed(),
        runner::run(context.clone(), machine::reconcile).boxed(),
        runner::run(context.clone(), spare::reconcile).boxed(),
        runner::run(context.clone(), upgrade::reconcile).boxed(),
        OptionFuture::from(releases.then(|| runner::run(context.clone(), release::reconcile)))
            .map(drop)
            .boxed(),
        OptionFuture::from(reports.map(|listener| listener.serve(context.clone())))
            .map(drop)
            .boxed(),
        OptionFuture::from(hooks).map(drop).boxed(),
        provider::proofs::track(context).boxed(),
        provider::track_maps(context).boxed(),
        provider::track_users(context).boxed(),
        watch::<ClusterUpgrade>(context).boxed(),
        watch::<PlatformRelease>(context).boxed(),
        watch::<SpareVM>(context).boxed(),
        watch::<Namespace>(context).boxed(),
        watch::<Secret>(context).boxed(),
        watch::<InfrastructureProvider>(context).boxed(),
        watch::<RefitCluster>(context).boxed(),
        watch::<capi::Cluster>(context).boxed(),
        watch::<capi::KubeadmControlPlane>(context).boxed(),
        watch::<capi::MachineDeployment>(context).boxed(),
        watch::<capi::Machine>(context).boxed(),
        watch::<capi::IPAddressClaim>(context).boxed(),
    ];
    apply_policies(&context.client).await;
    context.metrics.leader.set(1);
    tracing::info!(
        version = env!("CARGO_PKG_VERSION"),
        "the manager is running"
    );
    FuturesUnordered::from_iter(tasks).collect::<()>().await;
}

/// A failure is only logged: an administrator may have applied them, and each hold is tested before use.
async fn apply_policies(client: &Client) {
    let policies: Vec<Value> =
        serde_saphyr::from_multiple(ADMISSION_POLICIES).expect("the policies are valid YAML");
    for policy in policies {
        if let Err(error) = crate::objects::apply(client, &policy).await {
            let (kind, name) = (policy["kind"].as_str(), policy["metadata"]["name"].as_str());
            tracing::warn!(kind, name, %error, "cannot apply an admission policy");
        }
    }
}
