//! Finds the API version of another provider's kind, as Cluster API's contract prescribes.

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::{
    Api, Resource, ResourceExt,
    api::{ApiResource, GroupVersionKind},
    discovery,
};
use refit_crds::{
    capi::{KubeadmConfig, KubeadmConfigTemplate, KubeadmControlPlane, ObjectRef},
    infrastructure::{RefitCluster, RefitMachine, RefitMachineTemplate},
    names,
};
use serde_json::{Value, json};

use crate::{Result, runtime::objects::Objects};

/// `None` if the kind is not installed under any contract.
pub async fn resolve(objects: &Objects, group: &str, kind: &str) -> Result<Option<ApiResource>> {
    let at = |version: &str| ApiResource::from_gvk(&GroupVersionKind::gvk(group, version, kind));
    if [
        RefitCluster::kind(&()),
        RefitMachine::kind(&()),
        RefitMachineTemplate::kind(&()),
    ]
    .contains(&kind.into())
    {
        return Ok(Some(at(&RefitMachine::version(&()))));
    }
    let definitions = Api::<CustomResourceDefinition>::all(objects.client.clone());
    let definition = match definitions
        .get_metadata_opt(&format!("{}.{group}", at("").plural))
        .await
    {
        Ok(Some(definition)) => definition,
        Ok(None) => return Ok(None),
        // A user who may read clusters need not be allowed to read CRDs.
        Err(kube::Error::Api(status)) if status.is_forbidden() => {
            let served = discovery::group(&objects.client, group).await.ok();
            return Ok(served
                .and_then(|it| it.recommended_kind(kind))
                .map(|(resource, _)| resource));
        }
        Err(error) => return Err(error.into()),
    };
    let label = names::capi::CONTRACTS.iter().find_map(|key| {
        definition
            .labels()
            .get(*key)
            .filter(|value| !value.is_empty())
    });
    let versions = label.into_iter().flat_map(|versions| versions.split('_'));
    Ok(versions
        .max_by_key(|version| kube::core::Version::parse(version).priority())
        .map(at))
}

/// The object that a reference names. The kinds that Refit knows need no look at their CRD.
pub async fn get(objects: &Objects, reference: &ObjectRef) -> Result<Option<Value>> {
    let name = &reference.name;
    if reference.is::<KubeadmControlPlane>() {
        return objects.get_raw::<KubeadmControlPlane>(name).await;
    }
    if reference.is::<KubeadmConfigTemplate>() {
        return objects.get_raw::<KubeadmConfigTemplate>(name).await;
    }
    if reference.is::<KubeadmConfig>() {
        return objects.get_raw::<KubeadmConfig>(name).await;
    }
    let Some(resource) = resolve(objects, &reference.api_group, &reference.kind).await? else {
        return Ok(None);
    };
    Ok(objects
        .api_of(&resource)
        .get_opt(name)
        .await?
        .map(|object| json!(object)))
}
