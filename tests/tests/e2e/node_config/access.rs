use anyhow::Result;
use k8s_openapi::api::core::v1::{Node, Secret};
use kube::{
    Api, Client, Config,
    api::{ListParams, Patch, PatchParams},
    config::{KubeConfigOptions, Kubeconfig},
};
use refit_crds::node::{NodeConfig, NodeConfigItem, handoff::NAMESPACE};
use refit_planner::node::seal::Unopened;
use serde_json::{Value, json};

use super::{Workload, item, key_of};

/// The identity of the DaemonSet's pod on `node`, or of the bare service account.
async fn pod_identity(cluster: &Workload, node: Option<&str>) -> Result<Client> {
    let mut bound = Value::Null;
    if let Some(node) = node {
        let mut spec =
            cluster.get("DaemonSet", "refit-system/refit-agent").await?["spec"]["template"]["spec"]
                .take();
        spec["nodeName"] = node.into();
        let metadata = json!({"name": format!("agent-{node}"), "namespace": NAMESPACE});
        let pod = cluster
            .apply(&json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}))
            .await?;
        bound = json!({"apiVersion": "v1", "kind": "Pod", "name": metadata["name"], "uid": pod["metadata"]["uid"]});
    }
    let kubeconfig = Kubeconfig::read_from(cluster.login("refit-agent", bound).await?)?;
    let mut config =
        Config::from_custom_kubeconfig(kubeconfig, &KubeConfigOptions::default()).await?;
    config.proxy_url = None;
    Ok(Client::try_from(config)?)
}

fn forbidden<T>(outcome: kube::Result<T>) -> bool {
    matches!(outcome, Err(kube::Error::Api(status)) if status.is_forbidden())
}

#[tokio::test]
async fn an_agent_writes_only_its_own_status_and_opens_only_its_own_secrets() -> Result<()> {
    let cluster = Workload::start().await?;
    let secret = |value: &str| json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "keys", "namespace": NAMESPACE}, "stringData": {"key": value}});
    cluster.apply(&secret("first-value")).await?;
    let spec = json!({
        "nodeconfigselector": {"vault": "yes"},
        "files": [{"path": "/etc/key", "contentFrom": {"name": "keys", "key": "key"}}],
        "runtimecfg": {"registries": [{"name": "example.com", "host": "m.example.com", "license": "inline-value"}]},
    });
    cluster.apply(&item("keys", spec)).await?;
    cluster.join("mine", json!({})).await?;
    cluster.join("vault", json!({"vault": "yes"})).await?;
    let first = cluster.revision("vault", 1).await?;

    let params = PatchParams::default();
    let write = async |client: &Client, node: &str| {
        let patch = Patch::Merge(json!({"status": {"message": "hello"}}));
        Api::<NodeConfig>::all(client.clone())
            .patch_status(node, &params, &patch)
            .await
    };
    let unbound = pod_identity(&cluster, None).await?;
    assert!(forbidden(write(&unbound, "mine").await));
    let identities = [
        pod_identity(&cluster, Some("mine")).await?,
        cluster
            .client_for("system:node:mine", "system:nodes")
            .await?,
    ];
    for client in identities {
        write(&client, "mine").await?;
        let refusal = write(&client, "vault").await.unwrap_err().to_string();
        assert!(
            refusal.contains("only the status of its own node"),
            "{refusal}"
        );
        let configs = Api::<NodeConfig>::all(client.clone());
        assert!(forbidden(
            configs
                .patch(
                    "mine",
                    &params,
                    &Patch::Merge(json!({"spec": {"revision": "x"}}))
                )
                .await
        ));
        let relabel = Patch::Merge(json!({"metadata": {"labels": {"vault": "yes"}}}));
        assert!(forbidden(
            Api::<Node>::all(client.clone())
                .patch("vault", &params, &relabel)
                .await
        ));
        assert!(forbidden(
            Api::<NodeConfigItem>::all(client.clone())
                .list(&ListParams::default())
                .await
        ));
        assert!(forbidden(
            Api::<Secret>::namespaced(client, NAMESPACE)
                .get("keys")
                .await
        ));
        assert_eq!(
            key_of("mine").open(&configs.get("vault").await?.spec),
            Err(Unopened::ForAnotherKey)
        );
    }

    cluster.apply(&secret("second-value")).await?;
    let config = cluster
        .until("NodeConfig", "vault", |config| {
            config["spec"]["revision"] != first
        })
        .await?;
    let opened = json!(
        key_of("vault")
            .open(&serde_json::from_value(config["spec"].clone())?)
            .unwrap()
    );
    assert_eq!(opened["files"][0]["content"], "second-value");
    assert_eq!(
        opened["runtimecfg"]["registries"][0]["license"],
        "inline-value"
    );
    let status = &cluster.get("NodeConfigItem", "keys").await?["status"];
    let visible = json!([
        cluster.list("NodeConfig").await?,
        cluster.list("Node").await?,
        status,
        cluster.controller.log()
    ]);
    assert!(!visible.to_string().contains("-value"), "{visible}");
    cluster.finish()
}
