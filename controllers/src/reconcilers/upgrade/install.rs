//! Installs the node controller, the agent and the default items into a workload cluster.

use std::time::Duration;

use backon::{ConstantBuilder, Retryable};
use k8s_openapi::api::apps::v1::{DaemonSet, Deployment};
use kube::{Client, CustomResourceExt, api::PostParams};
use refit_crds::{
    names,
    node::{NodeConfig, NodeConfigItem, handoff, upgrade::NodeUpgrade},
    parse::parse,
    upgrade::{ClusterUpgrade, NodeAgent},
};
use refit_planner::digest::short_digest;
use serde_json::{Value, json};

use crate::{
    Error, Result,
    reconcilers::node,
    runtime::objects::{Objects, api_for, apply},
};

const INSTALL_LIMIT: Duration = Duration::from_secs(60);
const DEFAULT_ITEMS: &str = include_str!("../../../../deploy/node/items.yaml");

fn documents(yaml: &str) -> Vec<Value> {
    serde_saphyr::from_multiple(yaml).expect("the manifests are valid YAML")
}

fn oidc_item(agent: &NodeAgent) -> Option<Value> {
    let spec = json!({
        "nodeconfigselector": {"node-role.kubernetes.io/control-plane": ""},
        "kubeapi": {"oidc": agent.oidc.as_ref()?},
    });
    let metadata = json!({"name": "controlplane-oidc-nci"});
    Some(
        json!({"apiVersion": "node.shturval.tech/v1beta2", "kind": "NodeConfigItem", "metadata": metadata, "spec": spec}),
    )
}

/// Installs what the ClusterUpgrade asks for, and says why if that fails.
pub async fn agent(client: &Client, upgrade: &ClusterUpgrade, paused: bool) -> Option<String> {
    let leave_alone = paused || upgrade.metadata.deletion_timestamp.is_some();
    let agent = upgrade.spec.node_agent.as_ref().filter(|_| !leave_alone)?;
    match tokio::time::timeout(INSTALL_LIMIT, ensure(client, agent)).await {
        Ok(outcome) => outcome.err().map(|error| error.to_string()),
        Err(_) => Some("the cluster does not answer".into()),
    }
}

/// Writes nothing while the workloads carry the digest of what it would install.
async fn ensure(client: &Client, agent: &NodeAgent) -> Result<()> {
    let Some(image) = &agent.image else {
        return Ok(());
    };
    let mut groundwork = vec![
        json!(NodeConfigItem::crd()),
        json!(NodeConfig::crd()),
        json!(NodeUpgrade::crd()),
    ];
    groundwork.extend(documents(node::ACCESS));
    let defaults = if agent.skip_default_items {
        Vec::new()
    } else {
        documents(DEFAULT_ITEMS)
    };
    let (oidc, mut workloads) = (oidc_item(agent), documents(node::WORKLOADS));
    let digest = json!(short_digest(&json!([
        groundwork, defaults, oidc, workloads, image
    ])));

    let system = Objects::new(client, handoff::NAMESPACE);
    let running = futures::try_join!(
        system.get_raw::<Deployment>("refit-node-controller"),
        system.get_raw::<DaemonSet>("refit-agent")
    )?;
    let is_current =
        |it: &Value| it["metadata"]["annotations"][names::INSTALLED_ANNOTATION] == digest;
    if [running.0, running.1]
        .iter()
        .all(|workload| workload.as_ref().is_some_and(is_current))
    {
        return Ok(());
    }
    for object in &groundwork {
        apply(client, object).await?;
    }
    // Items go before the controller, or it would release a node with nothing applied.
    let items = || async {
        for item in &defaults {
            create_unless_present(client, item).await?;
        }
        if let Some(item) = &oidc {
            apply(client, item).await?;
        }
        Ok(())
    };
    let kind_not_served_yet = |error: &Error| matches!(error, Error::Kube(kube::Error::Api(status)) if status.code == 404);
    items
        .retry(ConstantBuilder::new().with_max_times(5))
        .when(kind_not_served_yet)
        .await?;
    for workload in &mut workloads {
        workload["metadata"]["annotations"][names::INSTALLED_ANNOTATION] = digest.clone();
        workload["spec"]["template"]["spec"]["containers"][0]["image"] = json!(image);
        apply(client, workload).await?;
    }
    Ok(())
}

/// The default items are the user's to edit.
async fn create_unless_present(client: &Client, object: &Value) -> Result<()> {
    let params = PostParams {
        field_manager: Some(names::MANAGER.into()),
        ..PostParams::default()
    };
    match api_for(client, object)
        .create(&params, &parse(object)?)
        .await
    {
        Err(kube::Error::Api(status)) if status.is_already_exists() => Ok(()),
        outcome => Ok(outcome.map(drop)?),
    }
}
