//! Reads the cgroup version, runtime and kernel of a cluster's running nodes, and which images the platform has now.

use std::time::Duration;

use futures::{AsyncBufReadExt, AsyncReadExt, StreamExt, TryStreamExt};
use k8s_openapi::api::core::v1::Node;
use kube::{Api, Client, Resource, ResourceExt, api::ListParams, core::Request};
use refit_crds::{
    names,
    proof::{Host, Identity},
    provider::Template,
    version::Minor,
};
use refit_planner::checks::fitness::{self, Facts};
use tokio::time::{Instant, timeout, timeout_at};

use crate::{Error, observe::sources::Sources};

const LISTING_TIME: Duration = Duration::from_secs(30);
const PAGE: u32 = 200;
/// For all kubelets together. Those that are not reached in it are reported as not checked.
const METRICS_TIME: Duration = Duration::from_secs(10);
const METRICS_LIMIT: u64 = 16 << 20;
const KUBELETS_AT_ONCE: usize = 16;

/// What cannot be read is recorded in the facts, and is never an error.
pub async fn gather(sources: &Sources<'_>) -> Facts {
    let (nodes, images) = futures::join!(nodes(sources), images(sources));
    Facts {
        nodes: Some(nodes),
        images,
    }
}

/// Asked only where a step could rest on a proof.
async fn images(sources: &Sources<'_>) -> Option<Result<Vec<Identity>, String>> {
    sources
        .snapshot
        .provider
        .as_ref()
        .ok()?
        .status
        .as_ref()?
        .proofs
        .first()?;
    let list = async {
        let listed = timeout(LISTING_TIME, sources.driver.clone()?.templates()).await;
        let listed = listed
            .map_err(|_| "the platform did not answer in time")?
            .map_err(|error| error.to_string())?;
        Ok(listed.iter().map(Template::identity).collect())
    };
    Some(list.await)
}

async fn nodes(sources: &Sources<'_>) -> Result<Vec<fitness::Node>, String> {
    let client = sources.workload.clone()?;
    let listed = timeout(LISTING_TIME, list(&client))
        .await
        .map_err(|_| "the API server did not answer in time")?;
    let mut nodes = listed.map_err(|error| Error::from(error).to_string())?;
    ask_kubelets(&client, &mut nodes, sources.goal.minor()).await;
    Ok(nodes)
}

async fn list(client: &Client) -> kube::Result<Vec<fitness::Node>> {
    let (mut nodes, mut params) = (
        Vec::new(),
        ListParams::default()
            .labels("kubernetes.io/os!=windows")
            .limit(PAGE),
    );
    loop {
        let page = Api::<Node>::all(client.clone()).list(&params).await?;
        nodes.extend(page.items.into_iter().map(describe));
        params.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
        if params.continue_token.is_none() {
            return Ok(nodes);
        }
    }
}

fn describe(node: Node) -> fitness::Node {
    let (name, machine) = (
        node.name_any(),
        node.annotations().get(names::capi::MACHINE).cloned(),
    );
    let status = node.status.unwrap_or_default();
    let port = status
        .daemon_endpoints
        .and_then(|endpoints| endpoints.kubelet_endpoint)
        .map(|kubelet| kubelet.port);
    let info = status.node_info.unwrap_or_default();
    let stated = |text: String| Some(text).filter(|text| !text.is_empty() && text.len() <= 200);
    fitness::Node {
        name,
        machine,
        host: Host {
            runtime: stated(info.container_runtime_version),
            kernel: stated(info.kernel_version),
            ..Host::default()
        },
        silence: port
            .is_none_or(|port| port == 0)
            .then(|| "the Node gives no port for its kubelet".into()),
    }
}

/// The Node object lacks the cgroup version. Only the kubelet's metrics have it.
async fn ask_kubelets(client: &Client, nodes: &mut [fitness::Node], goal: Minor) {
    let deadline = Instant::now() + METRICS_TIME;
    let mut asks = Vec::new();
    for node in nodes {
        if node.silence.is_none() && fitness::needs_cgroup(&node.host, goal) {
            asks.push(ask_kubelet(client, node, deadline));
        }
    }
    futures::stream::iter(asks)
        .buffer_unordered(KUBELETS_AT_ONCE)
        .collect::<()>()
        .await;
}

async fn ask_kubelet(client: &Client, node: &mut fitness::Node, deadline: Instant) {
    let late = || Err("the kubelet did not answer in time".to_owned());
    let answer = match Instant::now() < deadline {
        true => timeout_at(deadline, cgroup(client, &node.name))
            .await
            .unwrap_or_else(|_| late()),
        false => late(),
    };
    (node.host.cgroup, node.silence) = (answer.clone().ok(), answer.err());
}

async fn cgroup(client: &Client, node: &str) -> Result<u32, String> {
    let request = Request::new(Node::url_path(&(), None)).get_subresource("proxy/metrics", node);
    let reply = client
        .request_stream(request.map_err(|error| error.to_string())?)
        .await;
    let reply = reply.map_err(|error| {
        Error::from(error)
            .to_string()
            .chars()
            .take(200)
            .collect::<String>()
    })?;
    let mut lines = Box::pin(reply.take(METRICS_LIMIT).lines());
    while let Some(line) = lines.try_next().await.map_err(|error| error.to_string())? {
        if let Some(version) = fitness::cgroup_in_metric(&line) {
            return Ok(version);
        }
    }
    Err("the kubelet's metrics lack it, as they do before 1.31".into())
}
