//! Writes a ClusterUpgrade for a person, signed with their name. The API server's admission checks the signature.

use k8s_openapi::api::authentication::v1::SelfSubjectReview;
use kube::{
    Api, Client,
    api::{DynamicObject, Patch, PatchParams, PostParams},
};
use refit_crds::{names, parse::parse, upgrade::ClusterUpgrade};
use refit_planner::record::signature::{self, Signature};
use serde_json::{Value, json};

use crate::{Result, runtime::objects::Objects};

/// The manager's write of the status can come between the read and the patch.
const ATTEMPTS: usize = 10;

pub async fn user_name(client: &Client) -> kube::Result<String> {
    let review = Api::all(client.clone())
        .create(&PostParams::default(), &SelfSubjectReview::default())
        .await?;
    let name = review.status.and_then(|status| status.user_info?.username);
    Ok(name.unwrap_or_default())
}

/// A user who may not ask for their own name can still write, unsigned.
async fn signer(client: &Client) -> Option<String> {
    user_name(client).await.ok().filter(|name| !name.is_empty())
}

pub async fn create(
    objects: &Objects,
    params: &PostParams,
    mut object: Value,
) -> Result<DynamicObject> {
    if let Some(user) = signer(&objects.client).await {
        let line = Signature::of_creation(&user).to_string();
        object["metadata"]["annotations"][names::WRITERS_ANNOTATION] = json!(line);
    }
    let api = objects.api::<ClusterUpgrade>();
    Ok(api.create(params, &parse(&object)?).await?)
}

/// Sends a merge patch. One that names a resourceVersion fails if the object has changed since.
pub async fn patch(
    objects: &Objects,
    name: &str,
    params: &PatchParams,
    patch: &Value,
) -> kube::Result<DynamicObject> {
    let api = objects.api::<ClusterUpgrade>();
    let Some(user) = signer(&objects.client).await else {
        return api.patch(name, params, &Patch::Merge(patch)).await;
    };
    for _ in 1..ATTEMPTS {
        match patch_once(&api, name, params, patch.clone(), &user).await {
            Err(kube::Error::Api(status))
                if status.is_conflict() && patch["metadata"]["resourceVersion"].is_null() => {}
            outcome => return outcome,
        }
    }
    patch_once(&api, name, params, patch.clone(), &user).await
}

async fn patch_once(
    api: &Api<DynamicObject>,
    name: &str,
    params: &PatchParams,
    mut patch: Value,
    user: &str,
) -> kube::Result<DynamicObject> {
    let before = json!(api.get(name).await?);
    if patch["metadata"]["resourceVersion"].is_null() {
        patch["metadata"]["resourceVersion"] = before["metadata"]["resourceVersion"].clone();
    }
    // Only the API server knows what the patch changes, with its defaults and its webhooks.
    let trial = params.clone().dry_run();
    let after = json!(api.patch(name, &trial, &Patch::Merge(&patch)).await?);
    if let Some(lines) = signature::sign(&before, &after, user) {
        patch["metadata"]["annotations"][names::WRITERS_ANNOTATION] = json!(lines);
    }
    api.patch(name, params, &Patch::Merge(patch)).await
}
