//! Gives a Node its provider ID where no cloud controller manager does.

use std::time::Duration;

use k8s_openapi::api::core::v1::Node;
use kube::{
    Api, ResourceExt,
    api::{ListParams, Patch, PatchParams},
};
use refit_crds::names;
use refit_planner::machine::is_node_of;
use refit_providers::Owner;
use serde_json::json;

use crate::{
    Error, Result,
    runtime::{objects::Objects, workload},
};

const TIME_LIMIT: Duration = Duration::from_secs(10);

/// Does nothing while the Node has not registered.
pub async fn set_provider_id(objects: &Objects, owner: &Owner, provider_id: &str) -> Result<()> {
    let attempt = async {
        let nodes = Api::<Node>::all(workload::client(objects, &owner.cluster).await?);
        let Some(node) = find(&nodes, &owner.name).await? else {
            return Ok(());
        };
        match node
            .spec
            .as_ref()
            .and_then(|spec| spec.provider_id.as_deref())
            .unwrap_or_default()
        {
            "" => {
                let params = PatchParams {
                    field_manager: Some(names::MANAGER.into()),
                    ..PatchParams::default()
                };
                let patch = Patch::Merge(json!({"spec": {"providerID": provider_id}}));
                Ok(nodes
                    .patch(&node.name_any(), &params, &patch)
                    .await
                    .map(drop)?)
            }
            same if same == provider_id => Ok(()),
            other => Err(unusable(format!(
                "it has the provider ID {other}, not {provider_id}"
            ))),
        }
    };
    let outcome = tokio::time::timeout(TIME_LIMIT, attempt).await;
    outcome.unwrap_or_else(|_| Err(unusable("the workload cluster does not answer".into())))
}

async fn find(nodes: &Api<Node>, hostname: &str) -> Result<Option<Node>> {
    if let Some(node) = nodes.get_opt(hostname).await? {
        return Ok(Some(node));
    }
    let all = nodes
        .list_metadata(&ListParams::default().match_any())
        .await?;
    match all
        .iter()
        .find(|node| is_node_of(&node.name_any(), hostname))
    {
        Some(node) => Ok(nodes.get_opt(&node.name_any()).await?),
        None => Ok(None),
    }
}

fn unusable(message: String) -> Error {
    Error::waiting("NodeNotLinked", message)
}
