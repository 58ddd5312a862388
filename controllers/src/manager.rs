//! Runs the controllers of a management cluster.

use std::sync::Arc;

use futures::{FutureExt, StreamExt, future::OptionFuture, stream::FuturesUnordered};
use k8s_openapi::api::core::v1::{Namespace, Secret};
use kube::Client;
use refit_crds::{
    capi,
    infrastructure::{RefitCluster, RefitMachineTemplate},
    provider::InfrastructureProvider,
    release::PlatformRelease,
    spare::SpareVM,
    upgrade::ClusterUpgrade,
};
use serde_json::Value;

use crate::{
    Result,
    reconcilers::{
        clones::Clones, cluster, errand, hooks, image, machine, notify, proof, provider, release,
        spare, upgrade,
    },
    runtime::{
        context::Context,
        election::Election,
        monitor::Monitor,
        objects,
        reports::{Inbox, Listener},
        runner,
        wakeups::Key,
        watch::{Notice, watch, watch_and},
    },
};

const POLICIES: [&str; 2] = [
    include_str!("../../deploy/admission.yaml"),
    include_str!("../../deploy/tenants.yaml"),
];
const SIGNING_POLICY: &str = include_str!("../../deploy/signing.yaml");
const ADMISSION_GROUP: &str = "admissionregistration.k8s.io";

fn documents(yaml: &str) -> Vec<Value> {
    serde_saphyr::from_multiple(yaml).expect("the policies are valid YAML")
}

/// The validating admission policies that Refit relies on, and their bindings.
pub fn admission_policies() -> Vec<Value> {
    POLICIES.into_iter().flat_map(documents).collect()
}

#[derive(Default)]
pub struct Options {
    /// The one namespace to serve, or all.
    pub namespace: Option<String>,
    /// Serve only objects whose watch-filter label has this value.
    pub watch_filter: Option<String>,
    /// Whether to spread PlatformReleases. Of several shards, one does.
    pub releases: bool,
    /// Without it no template is proved or built.
    pub reports: Option<Listener>,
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
    let context = Arc::new(Context::new(client, namespace, watch_filter));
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
    reports: Option<Listener>,
    hooks: Option<hooks::Server>,
) {
    let hooks = hooks.map(|server| server.serve(context.client.clone(), context.namespace.clone()));
    let proof_url = reports.as_ref().map(|listener| listener.url.clone());
    let inbox = Arc::new(Inbox::new(proof_url.clone()));
    let clones = Arc::new(Clones::default());
    let providers = Arc::new(provider::Memory::new(proof_url));
    let upgrades = Arc::new(upgrade::Memory::default());
    let errands = errand::Memory {
        inbox: inbox.clone(),
        clones: clones.clone(),
    };
    let on_provider = |key: &Key, notice| {
        if notice == Notice::Deleted {
            context.drivers.forget(&key.0, &key.1);
            providers.forget(key);
        }
    };
    let on_upgrade = |key: &Key, notice| {
        if notice == Notice::Deleted {
            upgrades.forget(key);
        }
        release::wake(context);
    };
    let tasks = [
        runner::run(context.clone(), providers.clone(), provider::reconcile).boxed(),
        runner::run(
            context.clone(),
            image::Memory::new(errands.clone()),
            image::reconcile,
        )
        .boxed(),
        runner::run(context.clone(), errands, proof::reconcile).boxed(),
        runner::run(context.clone(), (), cluster::reconcile).boxed(),
        runner::run(context.clone(), clones.clone(), machine::reconcile).boxed(),
        runner::run(context.clone(), clones, spare::reconcile).boxed(),
        runner::run(context.clone(), upgrades.clone(), upgrade::reconcile).boxed(),
        runner::run(context.clone(), (), notify::reconcile).boxed(),
        OptionFuture::from(releases.then(|| runner::run(context.clone(), (), release::reconcile)))
            .map(drop)
            .boxed(),
        OptionFuture::from(reports.map(|listener| listener.serve(context.clone(), inbox)))
            .map(drop)
            .boxed(),
        OptionFuture::from(hooks).map(drop).boxed(),
        provider::proofs::track(context).boxed(),
        provider::track_maps(context).boxed(),
        provider::track_users(context, &providers).boxed(),
        watch_and::<ClusterUpgrade>(context, on_upgrade).boxed(),
        watch_and::<PlatformRelease>(context, |_, _| release::wake(context)).boxed(),
        watch::<SpareVM>(context).boxed(),
        watch::<Namespace>(context).boxed(),
        watch::<Secret>(context).boxed(),
        watch_and::<InfrastructureProvider>(context, on_provider).boxed(),
        watch::<RefitCluster>(context).boxed(),
        watch::<RefitMachineTemplate>(context).boxed(),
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
    for policy in admission_policies()
        .into_iter()
        .chain(signing_policy(client).await)
    {
        if let Err(error) = objects::apply(client, &policy).await {
            let (kind, name) = (policy["kind"].as_str(), policy["metadata"]["name"].as_str());
            tracing::warn!(kind, name, %error, "cannot apply an admission policy");
        }
    }
}

/// The mutating policy and its binding, in a version that the API server serves, if it serves any.
async fn signing_policy(client: &Client) -> Vec<Value> {
    for version in ["v1", "v1beta1"].map(|version| format!("{ADMISSION_GROUP}/{version}")) {
        let served = client.list_api_group_resources(&version).await;
        let mut kinds = served.iter().flat_map(|list| &list.resources);
        if kinds.any(|resource| resource.kind == "MutatingAdmissionPolicy") {
            let mut objects = documents(SIGNING_POLICY);
            objects
                .iter_mut()
                .for_each(|it| it["apiVersion"] = version.as_str().into());
            return objects;
        }
    }
    Vec::new()
}
