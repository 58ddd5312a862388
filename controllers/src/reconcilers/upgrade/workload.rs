//! The planner's writes that go to the workload cluster.

use k8s_openapi::api::core::v1::{ConfigMap, Node};
use kube::{
    Api, Client,
    api::{DeleteParams, Patch, PostParams},
};
use refit_crds::{
    finding::Finding,
    node::upgrade::{NodeUpgrade, NodeUpgradeSpec},
    parse::parse,
    wording::{Text, text},
};
use refit_planner::{cluster::GateObject, findings::Code, write::kubeadm};
use serde_json::{Value, json};

use crate::{
    Error, Result,
    observe::inside::gate_api,
    runtime::{
        objects::{self, Objects, patching, unless_gone},
        workload::within,
    },
};

const KUBEADM_CONFIG: &str = "kubeadm-config";

pub async fn patch_node(workload: &Client, name: &str, patch: Value) -> Result<()> {
    let nodes = Api::<Node>::all(workload.clone());
    unless_gone(
        within(async { Ok(nodes.patch(name, &patching(), &Patch::Merge(patch)).await?) }).await,
    )
}

pub async fn order_upgrade(
    workload: &Client,
    node: &str,
    order: Option<&NodeUpgradeSpec>,
) -> Result<Option<Finding>> {
    let Some(order) = order else {
        Objects::new(workload, "")
            .api::<NodeUpgrade>()
            .delete_opt(node, &DeleteParams::default())
            .await?;
        return Ok(None);
    };
    let mut object = json!(NodeUpgrade::new(node, order.clone()));
    object["metadata"]["ownerReferences"] =
        json!([{"apiVersion": "v1", "kind": "Node", "name": node, "uid": order.node_uid}]);
    match objects::apply(workload, &object).await {
        Err(Error::Kube(kube::Error::Api(status))) if status.code == 404 => {
            let remedy = text!(
                "In the workload cluster, apply `refit crds` and deploy/node of this release."
            );
            Ok(Some(Code::WriteRefused.blocker(
                node,
                text!("the workload cluster does not have the kind NodeUpgrade"),
                remedy,
            )))
        }
        outcome => outcome.map(|()| None),
    }
}

pub async fn start_job(
    workload: &Client,
    object: &GateObject,
    job: &Value,
) -> Result<Option<Finding>> {
    match gate_api(workload, object)
        .create(&PostParams::default(), &parse(job)?)
        .await
    {
        Err(kube::Error::Api(status)) if status.is_already_exists() => Ok(None),
        Err(kube::Error::Api(status)) if status.is_not_found() => {
            Ok(Some(Code::WriteRefused.blocker(
                &object.name,
                Text::quote(&status.message),
                text!("Create the Job's namespace."),
            )))
        }
        outcome => Ok(outcome.map(|_| None)?),
    }
}

/// A cluster without kubeadm's ConfigMap has nothing that could mislead a node.
pub async fn edit_kubeadm(workload: &Client, edit: &kubeadm::Edit) -> Result<()> {
    let system = Objects::new(workload, "kube-system");
    let stored = system
        .get_raw::<ConfigMap>(KUBEADM_CONFIG)
        .await?
        .unwrap_or_default();
    let Some(text) = stored["data"]["ClusterConfiguration"].as_str() else {
        return Ok(());
    };
    let before: serde_json::Map<String, Value> = serde_saphyr::from_str(text).map_err(|_| {
        Error::stalled(
            "Malformed",
            "the ClusterConfiguration in kube-system/kubeadm-config is no YAML object",
        )
    })?;
    let before = Value::Object(before);
    let mut after = before.clone();
    edit.apply(&mut after);
    if after != before {
        let text = serde_saphyr::to_string(&after).expect("JSON is YAML");
        let metadata = json!({"resourceVersion": stored["metadata"]["resourceVersion"]});
        let patch = json!({"metadata": metadata, "data": {"ClusterConfiguration": text}});
        system.merge::<ConfigMap>(KUBEADM_CONFIG, patch).await?;
    }
    Ok(())
}
