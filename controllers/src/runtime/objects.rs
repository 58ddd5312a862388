//! Reading and patching objects, with one malformed object an error of its reader alone.

use std::{collections::BTreeMap, fmt::Debug};

use k8s_openapi::api::core::v1::Namespace;
use kube::{
    Api, Client, Resource, ResourceExt,
    api::{
        ApiResource, DynamicObject, GetParams, GroupVersionKind, ListParams, ObjectMeta, Patch,
        PatchParams, Request,
    },
    core::FinalizerExt,
};
use refit_crds::{
    names,
    parse::{parse, parse_own},
    provider::InfrastructureProvider,
};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Value, json};

use crate::Result;

/// A kind that is known when compiling.
pub trait Kind:
    Resource<DynamicType = ()> + DeserializeOwned + Clone + Debug + Send + Sync + 'static
{
}

impl<K: Resource<DynamicType = ()> + DeserializeOwned + Clone + Debug + Send + Sync + 'static> Kind
    for K
{
}

/// The objects of one namespace, or with an empty one, those of all and of none.
#[derive(Clone)]
pub struct Objects {
    pub client: Client,
    pub namespace: String,
}

impl Objects {
    pub fn new(client: &Client, namespace: &str) -> Self {
        Self {
            client: client.clone(),
            namespace: namespace.into(),
        }
    }

    pub fn api<K: Kind>(&self) -> Api<DynamicObject> {
        self.api_of(&ApiResource::erase::<K>(&()))
    }

    pub fn api_of(&self, resource: &ApiResource) -> Api<DynamicObject> {
        match self.namespace.as_str() {
            "" => Api::all_with(self.client.clone(), resource),
            namespace => Api::namespaced_with(self.client.clone(), namespace, resource),
        }
    }

    fn request<K: Kind>(&self) -> Request {
        Request::new(K::url_path(
            &(),
            Some(self.namespace.as_str()).filter(|it| !it.is_empty()),
        ))
    }

    pub async fn get_raw<K: Kind>(&self, name: &str) -> Result<Option<Value>> {
        let request = self
            .request::<K>()
            .get(name, &GetParams::default())
            .map_err(kube::Error::BuildRequest)?;
        found(self.client.request(request).await)
    }

    pub async fn get<K: Kind>(&self, name: &str) -> Result<Option<K>> {
        Ok(self
            .get_raw::<K>(name)
            .await?
            .as_ref()
            .map(parse)
            .transpose()?)
    }

    /// One of Refit's own kinds.
    pub async fn get_own<K: Kind>(&self, name: &str) -> Result<Option<K>> {
        Ok(self
            .get_raw::<K>(name)
            .await?
            .as_ref()
            .map(parse_own)
            .transpose()?)
    }

    /// Empty if the kind is not installed.
    pub async fn list_raw<K: Kind>(&self, params: &ListParams) -> Result<Vec<Value>> {
        let request = self
            .request::<K>()
            .list(params)
            .map_err(kube::Error::BuildRequest)?;
        match found(self.client.request(request).await)?.map(|mut list| list["items"].take()) {
            Some(Value::Array(items)) => Ok(items),
            _ => Ok(Vec::new()),
        }
    }

    pub async fn merge<K: Kind>(&self, name: &str, patch: Value) -> Result<DynamicObject> {
        Ok(self
            .api::<K>()
            .patch(name, &patching(), &Patch::Merge(patch))
            .await?)
    }

    /// Applies Refit's part of the status. What it wrote before and leaves out now is removed.
    pub async fn apply_status<K: Kind>(&self, name: &str, status: impl Serialize) -> Result<()> {
        let object =
            json!({"apiVersion": K::api_version(&()), "kind": K::kind(&()), "status": status});
        match self
            .api::<K>()
            .patch_status(
                name,
                &PatchParams::apply(names::MANAGER).force(),
                &Patch::Apply(object),
            )
            .await
        {
            Err(kube::Error::Api(status)) if status.is_not_found() => Ok(()),
            outcome => Ok(outcome.map(drop)?),
        }
    }

    /// Adds or removes Refit's finalizer, setting `annotations` in the same write.
    pub async fn set_finalizer<K: Kind>(
        &self,
        metadata: &ObjectMeta,
        wanted: bool,
        annotations: Value,
    ) -> Result<()> {
        if has_finalizer(metadata) == wanted {
            return Ok(());
        }
        let others = metadata
            .finalizers
            .iter()
            .flatten()
            .map(String::as_str)
            .filter(|name| *name != names::FINALIZER);
        let finalizers: Vec<_> = others.chain(wanted.then_some(names::FINALIZER)).collect();
        let patch = json!({"resourceVersion": metadata.resource_version, "finalizers": finalizers, "annotations": annotations});
        self.merge::<K>(
            metadata.name.as_deref().unwrap_or_default(),
            json!({"metadata": patch}),
        )
        .await
        .map(drop)
    }

    /// Adds or removes a finalizer of another object, if that exists.
    pub async fn set_named_finalizer<K: Kind>(
        &self,
        name: &str,
        finalizer: &str,
        wanted: bool,
    ) -> Result<()> {
        let Some(mut object) = self.api::<K>().get_metadata_opt(name).await? else {
            return Ok(());
        };
        if if wanted {
            object.add_finalizer(finalizer)
        } else {
            object.remove_finalizer(finalizer)
        } {
            let metadata = json!({"resourceVersion": object.resource_version(), "finalizers": object.finalizers()});
            self.merge::<K>(name, json!({"metadata": metadata})).await?;
        }
        Ok(())
    }

    pub async fn namespace_uid(&self) -> Result<Option<String>> {
        let namespaces = Api::<Namespace>::all(self.client.clone());
        let found = namespaces.get_metadata_opt(&self.namespace).await?;
        Ok(found.and_then(|namespace| namespace.uid()))
    }

    /// The namespace's labels, where they decide whether it may use `provider`.
    pub async fn labels_for(
        &self,
        provider: &InfrastructureProvider,
    ) -> Result<BTreeMap<String, String>> {
        if provider.namespace().as_ref() == Some(&self.namespace) {
            return Ok(BTreeMap::new());
        }
        Ok(Api::<Namespace>::all(self.client.clone())
            .get_metadata(&self.namespace)
            .await?
            .labels()
            .clone())
    }
}

/// The API of an object whose kind has a regular plural.
pub fn api_for(client: &Client, object: &Value) -> Api<DynamicObject> {
    let text = |pointer| {
        object
            .pointer(pointer)
            .and_then(Value::as_str)
            .unwrap_or_default()
    };
    let (group, version) = text("/apiVersion")
        .split_once('/')
        .unwrap_or(("", text("/apiVersion")));
    let resource = ApiResource::from_gvk(&GroupVersionKind::gvk(group, version, text("/kind")));
    match text("/metadata/namespace") {
        "" => Api::all_with(client.clone(), &resource),
        namespace => Api::namespaced_with(client.clone(), namespace, &resource),
    }
}

pub fn patching() -> PatchParams {
    PatchParams {
        field_manager: Some(names::MANAGER.into()),
        ..PatchParams::default()
    }
}

/// Server-side apply.
pub async fn apply(client: &Client, object: &Value) -> Result<()> {
    let (name, params) = (
        object["metadata"]["name"].as_str().unwrap_or_default(),
        PatchParams::apply(names::MANAGER),
    );
    Ok(api_for(client, object)
        .patch(name, &params.force(), &Patch::Apply(object))
        .await
        .map(drop)?)
}

fn found(reply: kube::Result<Value>) -> Result<Option<Value>> {
    match reply {
        Err(kube::Error::Api(status)) if status.code == 404 => Ok(None),
        reply => Ok(Some(reply?)),
    }
}

pub fn has_finalizer(metadata: &ObjectMeta) -> bool {
    metadata
        .finalizers
        .iter()
        .flatten()
        .any(|name| name == names::FINALIZER)
}

/// An object that has gone meanwhile needs no write.
pub fn unless_gone<T>(outcome: Result<T>) -> Result<()> {
    match outcome {
        Err(crate::Error::Kube(kube::Error::Api(status))) if status.is_not_found() => Ok(()),
        outcome => outcome.map(drop),
    }
}
