//! What `kubeadm init` and `kubeadm join` leave in a cluster.

use anyhow::{Context, Result, ensure};
use k8s_openapi::api::core::v1::{ConfigMap, Pod, Secret};
use kube::{
    Api, Client,
    api::{Patch, PatchParams},
};
use serde_json::json;

use super::{
    bootstrap::{Action, Bootstrap},
    kubelet,
};

const NAMESPACE: &str = "kube-system";
const CONFIG_MAP: &str = "kubeadm-config";
const ETCD_TAG: &str = "3.6.5-0";
const STATIC_PODS: [&str; 3] = [
    "kube-apiserver",
    "kube-controller-manager",
    "kube-scheduler",
];

/// Safe to repeat after a failure.
pub async fn run(client: &Client, bootstrap: &Bootstrap) -> Result<()> {
    let apply = PatchParams::apply("kubeadm").force();
    match &bootstrap.action {
        Action::Init {
            cluster_configuration,
        } => {
            let config_map = json!({
                "apiVersion": "v1",
                "kind": "ConfigMap",
                "metadata": {"name": CONFIG_MAP},
                "data": {"ClusterConfiguration": serde_saphyr::to_string(cluster_configuration)?},
            });
            let config_maps = Api::<ConfigMap>::namespaced(client.clone(), NAMESPACE);
            config_maps
                .patch(CONFIG_MAP, &apply, &Patch::Apply(config_map))
                .await?;
        }
        Action::Join { token } => check_token(client, token).await?,
    }
    Ok(())
}

pub async fn mirror_static_pods(client: &Client, node: &str, version: &str) -> Result<()> {
    for component in STATIC_PODS {
        mirror_pod(client, node, component, version).await?;
    }
    Ok(())
}

pub async fn mirror_etcd_pod(client: &Client, node: &str) -> Result<()> {
    mirror_pod(client, node, "etcd", ETCD_TAG).await
}

async fn mirror_pod(client: &Client, node: &str, component: &str, tag: &str) -> Result<()> {
    let apply = PatchParams::apply("kubeadm").force();
    let pods = Api::<Pod>::namespaced(client.clone(), NAMESPACE);
    let name = format!("{component}-{node}");
    let pod = json!({
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {
            "name": name,
            "labels": {"tier": "control-plane", "component": component},
            "annotations": {"kubernetes.io/config.mirror": name},
        },
        "spec": {"nodeName": node, "containers": [{"name": component, "image": format!("{component}:{tag}")}]},
    });
    let pod = pods.patch(&name, &apply, &Patch::Apply(pod)).await?;
    kubelet::start_pod(&pods, &pod).await
}

async fn check_token(client: &Client, token: &str) -> Result<()> {
    let (id, secret) = token
        .split_once('.')
        .context("the bootstrap token is malformed")?;
    let secrets = Api::<Secret>::namespaced(client.clone(), NAMESPACE);
    let known = secrets.get_opt(&format!("bootstrap-token-{id}")).await?;
    let known = known.and_then(|known| known.data?.remove("token-secret"));
    ensure!(
        known.is_some_and(|known| known.0 == secret.as_bytes()),
        "the cluster does not know its bootstrap token"
    );
    Ok(())
}
