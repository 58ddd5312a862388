//! `refit manager` and `refit crds`.

use std::{io::IsTerminal, net::SocketAddr};

use anyhow::{Result, ensure};
use clap::{Args, ValueEnum};
use futures::future::OptionFuture;
use refit_controllers::{
    manager::{self, Options},
    reconcilers::hooks,
    runtime::reports::Listener,
    runtime::{election::Election, monitor::Monitor},
};
use serde_json::{Value, json};
use tokio::signal::unix::{SignalKind, signal};
use tracing_subscriber::EnvFilter;

use crate::{
    Global, Outcome,
    output::{self, Format},
    select,
};

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum LogFormat {
    Text,
    Json,
}

/// Starts logging. The future resolves when the process is asked to end.
pub fn start_service(format: LogFormat) -> Result<impl Future<Output = ()>> {
    // The OpenStack crates log whole replies, which can quote bootstrap data.
    let filter = EnvFilter::try_from_default_env().unwrap_or_else(|_| EnvFilter::new("info"));
    let filter = filter
        .add_directive("osauth=off".parse()?)
        .add_directive("openstack=off".parse()?);
    // It would repeat every failed request to a cluster that is down, which status already names.
    let filter = filter.add_directive("kube_client::client::builder=off".parse()?);
    let ansi = std::io::stderr().is_terminal();
    let logs = tracing_subscriber::fmt()
        .with_env_filter(filter)
        .with_writer(std::io::stderr);
    match format {
        LogFormat::Text => logs.with_ansi(ansi).init(),
        LogFormat::Json => logs.json().flatten_event(true).with_span_list(false).init(),
    }
    let (mut terminate, mut interrupt) = (
        signal(SignalKind::terminate())?,
        signal(SignalKind::interrupt())?,
    );
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    })
}

#[derive(Args)]
pub struct ManagerArgs {
    /// The URL at which a template proof's VM reaches --proof-listen. Without it no template is proved
    #[arg(long, value_name = "URL")]
    proof_url: Option<String>,
    /// Where to listen for those VMs' reports
    #[arg(
        long,
        value_name = "ADDRESS",
        default_value = "0.0.0.0:8780",
        requires = "proof_url"
    )]
    proof_listen: SocketAddr,
    /// The https URL at which Cluster API reaches --hooks-listen. With it, the in-place hooks are registered
    #[arg(long, value_name = "URL")]
    hooks_url: Option<String>,
    /// Where to listen for Cluster API's calls
    #[arg(
        long,
        value_name = "ADDRESS",
        default_value = "0.0.0.0:8781",
        requires = "hooks_url"
    )]
    hooks_listen: SocketAddr,
    /// Where to serve /healthz, /readyz and /metrics
    #[arg(long, value_name = "ADDRESS")]
    monitor_listen: Option<SocketAddr>,
    /// Serve only objects whose label cluster.x-k8s.io/watch-filter has this value
    #[arg(long, value_name = "VALUE", value_parser = label_value)]
    watch_filter: Option<String>,
    /// With -n, spread PlatformReleases too. Give it to one shard
    #[arg(long)]
    with_releases: bool,
    /// Work only while holding a Lease, so that several can run
    #[arg(long)]
    leader_elect: bool,
    /// The Lease's name. Each shard needs its own
    #[arg(long, value_name = "NAME", default_value = "refit-manager", value_parser = select::name)]
    lease_name: String,
    /// The namespace of the Lease and of the pod [default: the pod's or the context's]
    #[arg(long, value_name = "NAME", value_parser = select::name)]
    lease_namespace: Option<String>,
    /// This process's pod, which gets the label refit.dev/leader while it leads
    #[arg(long, value_name = "NAME", requires = "leader_elect", value_parser = select::name)]
    pod_name: Option<String>,
    /// How to write logs
    #[arg(long, value_name = "FORMAT", default_value = "text")]
    log_format: LogFormat,
}

fn label_value(text: &str) -> Result<String> {
    let is_plain = text
        .chars()
        .all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c));
    ensure!(
        is_plain && (1..=63).contains(&text.len()),
        "a label's value has 1 to 63 letters, digits, '-', '_' and '.'"
    );
    Ok(text.into())
}

pub async fn run(global: &Global, args: ManagerArgs) -> Result<Outcome> {
    let shutdown = start_service(args.log_format)?;
    let reports = match &args.proof_url {
        Some(url) => Some(Listener::bind(args.proof_listen, url).await?),
        None => None,
    };
    let hooks = match &args.hooks_url {
        Some(url) => Some(hooks::Server::bind(args.hooks_listen, url).await?),
        None => None,
    };
    let monitor = OptionFuture::from(args.monitor_listen.map(Monitor::bind))
        .await
        .transpose()?;
    let (client, namespace) = (
        global.connection.open().await?.client,
        global.connection.namespace.clone(),
    );
    let home = args
        .lease_namespace
        .as_deref()
        .unwrap_or(client.default_namespace());
    let election = args
        .leader_elect
        .then(|| Election::new(&client, home, &args.lease_name, args.pod_name));
    let releases = namespace.is_none() || args.with_releases;
    let options = Options {
        namespace,
        watch_filter: args.watch_filter,
        releases,
        reports,
        hooks,
        monitor,
        election,
    };
    manager::run(client, options, shutdown).await?;
    Ok(Outcome::Fine)
}

#[derive(Args)]
pub struct CrdsArgs {
    /// Add the admission policies, for a manager that may not apply them itself
    #[arg(long)]
    with_policies: bool,
}

pub fn crds(global: &Global, args: &CrdsArgs) -> Result<Outcome> {
    let mut objects: Vec<Value> = refit_crds::definitions()
        .iter()
        .map(|definition| json!(definition))
        .collect();
    if args.with_policies {
        objects.extend(manager::admission_policies());
    }
    if global.output == Some(Format::Json) {
        output::data(
            Format::Json,
            &json!({"apiVersion": "v1", "kind": "List", "items": objects}),
        )?;
    } else {
        objects
            .iter()
            .try_for_each(|object| output::data(Format::Yaml, object))?;
    }
    Ok(Outcome::Fine)
}
