//! The kubelet's part: the Node, and the pods bound to it.

use anyhow::Result;
use futures::StreamExt;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::{Node, Pod};
use kube::{
    Api, Client, ResourceExt,
    api::{DeleteParams, Patch, PatchParams, PostParams, Preconditions},
    runtime::{WatchStreamExt, reflector, watcher},
};
use serde_json::{Value, json};
use tokio::task::JoinHandle;

use super::bootstrap::Bootstrap;
use crate::platform::PlatformVm;

#[derive(Clone)]
pub struct Registered {
    pub name: String,
    uid: Option<String>,
    nodes: Api<Node>,
}

/// What a kubelet says of itself.
pub struct Registration<'a> {
    pub version: &'a str,
    pub provider_id: Option<&'a str>,
    pub boot_id: &'a str,
    pub ready: bool,
    /// Where it listens on loopback, if it does.
    pub port: Option<u16>,
}

pub async fn register(
    client: Client,
    bootstrap: &Bootstrap,
    vm: &PlatformVm,
    kubelet: Registration<'_>,
) -> Result<Registered> {
    let name = bootstrap.node_name(vm);
    let mut labels = bootstrap.labels();
    labels.extend([
        ("kubernetes.io/hostname", name),
        ("kubernetes.io/os", "linux"),
        ("kubernetes.io/arch", "amd64"),
    ]);
    let addresses = vm
        .addresses
        .iter()
        .map(|address| json!({"type": "InternalIP", "address": address}));
    let loopback = json!({"type": "ExternalIP", "address": "127.0.0.1"});
    let addresses: Vec<_> = addresses
        .chain(kubelet.port.map(|_| loopback))
        .chain([json!({"type": "Hostname", "address": vm.hostname})])
        .collect();
    let mut conditions = conditions(true);
    if !kubelet.ready {
        (conditions[0]["status"], conditions[0]["reason"]) =
            (json!("False"), json!("KubeletNotReady"));
    }
    let node = serde_json::from_value(json!({
        "metadata": {"name": name, "labels": labels},
        "spec": {"providerID": kubelet.provider_id, "taints": bootstrap.taints()},
        "status": {
            "addresses": addresses,
            "capacity": {"cpu": "2", "memory": "4Gi", "pods": "110"},
            "conditions": conditions,
            "daemonEndpoints": kubelet.port.map(|port| json!({"kubeletEndpoint": {"Port": port}})),
            "nodeInfo": {
                "kubeletVersion": kubelet.version,
                "bootID": kubelet.boot_id,
                "operatingSystem": "linux",
                "architecture": "amd64",
                "osImage": vm.image,
            },
        },
    }))?;
    let nodes = Api::<Node>::all(client);
    let node = nodes.create(&PostParams::default(), &node).await?;
    Ok(Registered {
        name: name.into(),
        uid: node.uid(),
        nodes,
    })
}

impl Registered {
    pub async fn set_ready(&self, ready: bool) -> Result<()> {
        self.report(json!({"conditions": conditions(ready)})).await
    }

    /// A Node that was deleted stays so: a kubelet registers only when it starts.
    pub async fn report(&self, status: Value) -> Result<()> {
        if self
            .nodes
            .get_opt(&self.name)
            .await?
            .is_some_and(|node| node.uid() == self.uid)
        {
            let status = Patch::Strategic(json!({"status": status}));
            self.nodes
                .patch_status(&self.name, &PatchParams::default(), &status)
                .await?;
        }
        Ok(())
    }
}

/// A silent node's conditions are those that the node lifecycle controller would write.
fn conditions(ready: bool) -> Vec<Value> {
    let healthy = [
        ("Ready", "True", "KubeletReady"),
        ("MemoryPressure", "False", "KubeletHasSufficientMemory"),
        ("DiskPressure", "False", "KubeletHasNoDiskPressure"),
        ("PIDPressure", "False", "KubeletHasSufficientPID"),
    ];
    let now = now();
    let condition = |(kind, status, reason)| {
        let (status, reason) = if ready {
            (status, reason)
        } else {
            ("Unknown", "NodeStatusUnknown")
        };
        json!({"type": kind, "status": status, "reason": reason, "lastHeartbeatTime": now, "lastTransitionTime": now})
    };
    healthy.map(condition).into()
}

fn now() -> String {
    format!("{:.0}", Timestamp::now())
}

/// A pod that has changed since it was seen is left to the next sync, since it may have ended.
pub async fn start_pod(pods: &Api<Pod>, seen: &Pod) -> Result<()> {
    let conditions = ["PodScheduled", "Initialized", "ContainersReady", "Ready"]
        .map(|kind| json!({"type": kind, "status": "True", "lastTransitionTime": now()}));
    let patch = Patch::Merge(json!({
        "metadata": {"resourceVersion": seen.resource_version()},
        "status": {"phase": "Running", "conditions": conditions},
    }));
    let params = PatchParams::default();
    match pods.patch_status(&seen.name_any(), &params, &patch).await {
        Err(kube::Error::Api(status)) if status.code == 409 => Ok(()),
        outcome => Ok(outcome.map(drop)?),
    }
}

/// One watch on a cluster's pods, shared by its kubelets.
pub struct Pods {
    client: Client,
    store: reflector::Store<Pod>,
    watch: JoinHandle<()>,
}

impl Pods {
    pub fn watch(client: Client) -> Self {
        let (store, writer) = reflector::store();
        let events = watcher(Api::<Pod>::all(client.clone()), watcher::Config::default());
        let watch = tokio::spawn(
            events
                .default_backoff()
                .reflect(writer)
                .for_each(|_| async {}),
        );
        Self {
            client,
            store,
            watch,
        }
    }

    /// Starts the node's pending pods and finishes the deletion of its terminating ones.
    pub async fn sync(&self, node: &str) -> Result<()> {
        for pod in self.store.state() {
            if pod.spec.as_ref().and_then(|spec| spec.node_name.as_deref()) != Some(node) {
                continue;
            }
            let pods =
                Api::<Pod>::namespaced(self.client.clone(), &pod.namespace().unwrap_or_default());
            let pending = pod
                .status
                .as_ref()
                .and_then(|status| status.phase.as_deref())
                == Some("Pending");
            match pod.metadata.deletion_grace_period_seconds {
                Some(1..) => {
                    let same_pod = Preconditions {
                        uid: pod.uid(),
                        resource_version: None,
                    };
                    pods.delete(
                        &pod.name_any(),
                        &DeleteParams::default()
                            .grace_period(0)
                            .preconditions(same_pod),
                    )
                    .await?;
                }
                None if pending => start_pod(&pods, &pod).await?,
                _ => {}
            }
        }
        Ok(())
    }
}

impl Drop for Pods {
    fn drop(&mut self) {
        self.watch.abort();
    }
}
