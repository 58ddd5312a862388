//! Finds a machine or a spare that may have a VM on a provider.

use kube::{
    ResourceExt,
    api::{ApiResource, DynamicObject, ListParams, PartialObjectMeta},
};
use refit_crds::{
    infrastructure::RefitMachine, names, provider::InfrastructureProvider, spare::SpareVM,
};

use crate::{
    Result,
    runtime::objects::{Objects, has_finalizer},
};

const PAGE_SIZE: u32 = 100;

#[derive(Clone)]
pub struct Dependent {
    resource: ApiResource,
    namespace: String,
    name: String,
}

impl Dependent {
    /// For the provider's status, which every tenant reads.
    pub fn shown_to_users_of(&self, provider: &InfrastructureProvider) -> String {
        let kind = &self.resource.kind;
        match provider.namespace().as_ref() == Some(&self.namespace) {
            true => format!("{kind} {}/{}", self.namespace, self.name),
            false => format!("a {kind} in another namespace"),
        }
    }
}

/// A search may read all machines of a fleet, so the `last` one that was found is tried first.
pub async fn find(
    home: &Objects,
    provider: &InfrastructureProvider,
    last: Option<Dependent>,
) -> Result<Option<Dependent>> {
    let record = format!("{}/{}", home.namespace, provider.name_any());
    if let Some(last) = last {
        let api = Objects::new(&home.client, &last.namespace).api_of(&last.resource);
        let stored = api.get_metadata_opt(&last.name).await?;
        if stored.is_some_and(|object| depends(&object, &record)) {
            return Ok(Some(last));
        }
    }
    // Most machines are beside their provider. Spares come first, since a machine takes over a spare's VM.
    for scope in [home, &Objects::new(&home.client, "")] {
        let spares = ApiResource::erase::<SpareVM>(&());
        for resource in [spares, ApiResource::erase::<RefitMachine>(&())] {
            if let Some(dependent) = search(scope, resource, &record).await? {
                return Ok(Some(dependent));
            }
        }
    }
    Ok(None)
}

fn depends(object: &PartialObjectMeta<DynamicObject>, record: &str) -> bool {
    let recorded = object.annotations().get(names::PROVIDER_ANNOTATION);
    has_finalizer(&object.metadata) && recorded.is_some_and(|it| it == record)
}

async fn search(scope: &Objects, resource: ApiResource, record: &str) -> Result<Option<Dependent>> {
    let mut params = ListParams::default().limit(PAGE_SIZE);
    loop {
        let page = scope.api_of(&resource).list_metadata(&params).await?;
        if let Some(object) = page.iter().find(|object| depends(object, record)) {
            return Ok(Some(Dependent {
                resource,
                namespace: object.namespace().unwrap_or_default(),
                name: object.name_any(),
            }));
        }
        params.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
        if params.continue_token.is_none() {
            return Ok(None);
        }
    }
}
