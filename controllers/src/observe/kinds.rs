//! Finds the API version of another provider's kind, as Cluster API's contract prescribes.

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::{
    Api, Resource, ResourceExt,
    api::{ApiResource, GroupVersionKind},
};
use refit_crds::{
    infrastructure::{RefitMachine, RefitMachineTemplate},
    names,
};

use crate::{Result, runtime::objects::Objects};

/// `None` if the kind is not installed under any contract.
pub async fn resolve(objects: &Objects, group: &str, kind: &str) -> Result<Option<ApiResource>> {
    let at = |version: &str| ApiResource::from_gvk(&GroupVersionKind::gvk(group, version, kind));
    if [RefitMachine::kind(&()), RefitMachineTemplate::kind(&())].contains(&kind.into()) {
        return Ok(Some(at(&RefitMachine::version(&()))));
    }
    let definitions = Api::<CustomResourceDefinition>::all(objects.client.clone());
    let Some(definition) = definitions
        .get_metadata_opt(&format!("{}.{group}", at("").plural))
        .await?
    else {
        return Ok(None);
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
