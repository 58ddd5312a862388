//! An API server's objects as JSON, addressed the way kubectl does.

use std::{sync::Mutex, time::Duration};

use anyhow::{Context, Result, bail};
use futures::future::try_join_all;
use kube::{
    Api, Client, Discovery,
    api::{ApiResource, DeleteParams, DynamicObject, ListParams, Patch, PatchParams, TypeMeta},
    discovery::Scope,
    runtime::wait::await_condition,
};
use serde_json::{Value, json};

use super::api_server::START_LIMIT;

/// A `kind` is `Machine`, or `IPAddress.ipam.cluster.x-k8s.io` where two groups have it.
/// A `name` is `namespace/name`, or a bare name in `default` or at cluster scope.
pub struct Objects {
    client: Client,
    /// On a shared rig, the scenario's namespace. It stands in for `default`, and lists show no other.
    home: Option<String>,
    /// Within a group, the newest version comes first.
    served: Mutex<Vec<(ApiResource, Scope)>>,
}

impl Objects {
    pub(super) fn new(client: Client, home: Option<String>) -> Self {
        Self {
            client,
            home,
            served: Mutex::default(),
        }
    }

    pub(super) fn home(&self) -> Option<&str> {
        self.home.as_deref()
    }

    /// The namespace that `name` stands for.
    pub fn namespace<'a>(&'a self, name: &'a str) -> &'a str {
        self.home().filter(|_| name == "default").unwrap_or(name)
    }

    pub fn client(&self) -> Client {
        self.client.clone()
    }

    /// Server-side apply, forced and under strict validation. Returns the stored object.
    pub async fn apply(&self, object: &Value) -> Result<Value> {
        self.apply_as("rig", object).await
    }

    pub async fn apply_as(&self, field_manager: &str, object: &Value) -> Result<Value> {
        let (kind, name) = (text(object, "/kind"), text(object, "/metadata/name"));
        let wanted = |served: &ApiResource| {
            served.kind == kind && served.api_version == object["apiVersion"]
        };
        let (resource, scope) = self.resolve(kind, wanted).await?;
        let api = self.scoped(
            &resource,
            &scope,
            object["metadata"]["namespace"]
                .as_str()
                .unwrap_or("default"),
        );
        let mut object = object.clone();
        if let Some(namespace) = object.pointer_mut("/metadata/namespace") {
            *namespace = self.namespace(text(namespace, "")).into();
        }
        let params = PatchParams::apply(field_manager)
            .force()
            .validation_strict();
        let applied = api.patch(name, &params, &Patch::Apply(object)).await;
        Ok(json!(
            applied.with_context(|| format!("applying {kind} {name}"))?
        ))
    }

    /// Applies each document in turn.
    pub async fn apply_yaml(&self, yaml: &str) -> Result<()> {
        for object in serde_saphyr::from_multiple::<Value>(yaml)? {
            self.apply(&object).await?;
        }
        Ok(())
    }

    /// Applies CustomResourceDefinitions and waits until they are established.
    pub async fn apply_crds(&self, crds: &[Value]) -> Result<()> {
        let kind = "CustomResourceDefinition";
        self.resolve_kind(kind).await?;
        try_join_all(crds.iter().map(async |crd| {
            self.apply(crd).await?;
            let (api, name) = self.locate(kind, text(crd, "/metadata/name")).await?;
            let established = |crd: Option<&DynamicObject>| {
                crd.is_some_and(|crd| condition(&crd.data, "Established")["status"] == "True")
            };
            let outcome =
                tokio::time::timeout(START_LIMIT, await_condition(api, name, established)).await;
            outcome.with_context(|| format!("{name} is not established"))??;
            anyhow::Ok(())
        }))
        .await?;
        Ok(())
    }

    pub async fn get(&self, kind: &str, name: &str) -> Result<Value> {
        self.find(kind, name)
            .await?
            .with_context(|| format!("there is no {kind} {name}"))
    }

    pub async fn find(&self, kind: &str, name: &str) -> Result<Option<Value>> {
        let (api, name) = self.locate(kind, name).await?;
        Ok(api.get_opt(name).await?.map(|object| json!(object)))
    }

    /// In all namespaces.
    pub async fn list(&self, kind: &str) -> Result<Vec<Value>> {
        self.select(kind, "").await
    }

    /// Those in all namespaces that match a label selector.
    pub async fn select(&self, kind: &str, labels: &str) -> Result<Vec<Value>> {
        let (resource, scope) = self.resolve_kind(kind).await?;
        let api = match self.home() {
            Some(home) => self.scoped(&resource, &scope, home),
            None => Api::all_with(self.client(), &resource),
        };
        let mut listed = api.list(&ListParams::default().labels(labels)).await?.items;
        // The items of a built-in kind's list do not say what they are.
        let types = TypeMeta {
            api_version: resource.api_version,
            kind: resource.kind,
        };
        listed
            .iter_mut()
            .for_each(|object| object.types = Some(types.clone()));
        Ok(listed.iter().map(|object| json!(object)).collect())
    }

    /// A JSON merge patch.
    pub async fn patch(&self, kind: &str, name: &str, patch: Value) -> Result<Value> {
        let (api, name) = self.locate(kind, name).await?;
        Ok(json!(
            api.patch(name, &PatchParams::default(), &Patch::Merge(patch))
                .await?
        ))
    }

    /// Merges `status` into the object's status.
    pub async fn patch_status(&self, kind: &str, name: &str, status: Value) -> Result<Value> {
        let (api, name) = self.locate(kind, name).await?;
        Ok(json!(
            api.patch_status(
                name,
                &PatchParams::default(),
                &Patch::Merge(json!({"status": status}))
            )
            .await?
        ))
    }

    /// Does not wait for finalizers.
    pub async fn delete(&self, kind: &str, name: &str) -> Result<()> {
        let (api, name) = self.locate(kind, name).await?;
        api.delete(name, &DeleteParams::background()).await?;
        Ok(())
    }

    pub(super) async fn serves(&self, kind: &str) -> Result<bool> {
        Ok(self
            .discover()
            .await?
            .iter()
            .any(|(served, _)| served.kind == kind))
    }

    async fn locate<'a>(&self, kind: &str, name: &'a str) -> Result<(Api<DynamicObject>, &'a str)> {
        let (resource, scope) = self.resolve_kind(kind).await?;
        let (namespace, name) = name.split_once('/').unwrap_or(("default", name));
        Ok((self.scoped(&resource, &scope, namespace), name))
    }

    fn scoped(&self, resource: &ApiResource, scope: &Scope, namespace: &str) -> Api<DynamicObject> {
        match scope {
            Scope::Cluster => Api::all_with(self.client(), resource),
            Scope::Namespaced => {
                Api::namespaced_with(self.client(), self.namespace(namespace), resource)
            }
        }
    }

    async fn resolve_kind(&self, name: &str) -> Result<(ApiResource, Scope)> {
        let (kind, group) = name
            .split_once('.')
            .map_or((name, None), |(kind, group)| (kind, Some(group)));
        self.resolve(name, |served| {
            served.kind == kind && group.is_none_or(|group| served.group == group)
        })
        .await
    }

    async fn resolve(
        &self,
        name: &str,
        wanted: impl Fn(&ApiResource) -> bool,
    ) -> Result<(ApiResource, Scope)> {
        // Discovery lags a little behind a new CRD.
        for attempt in 0..20 {
            let mut found: Vec<_> = {
                let served = self.served.lock().expect("no holder panics");
                served
                    .iter()
                    .filter(|(served, _)| wanted(served))
                    .cloned()
                    .collect()
            };
            found.dedup_by(|a, b| a.0.group == b.0.group);
            match &found[..] {
                [only] => return Ok(only.clone()),
                [core, ..] if core.0.group.is_empty() => return Ok(core.clone()),
                [a, b, ..] => bail!("say {name}.{} or {name}.{}", a.0.group, b.0.group),
                [] => tokio::time::sleep(Duration::from_millis(25) * attempt).await,
            }
            let served = self.discover().await?;
            *self.served.lock().expect("no holder panics") = served;
        }
        bail!("the API server does not serve {name}")
    }

    async fn discover(&self) -> Result<Vec<(ApiResource, Scope)>> {
        let discovery = Discovery::new(self.client()).run_aggregated().await?;
        let groups = discovery.groups_alphabetical().into_iter();
        let resources = groups.flat_map(|group| {
            group
                .versions()
                .flat_map(|name| group.versioned_resources(name))
        });
        Ok(resources
            .map(|(resource, capabilities)| (resource, capabilities.scope))
            .collect())
    }
}

/// The string at a JSON pointer, or an empty one.
pub fn text<'a>(object: &'a Value, pointer: &str) -> &'a str {
    object
        .pointer(pointer)
        .and_then(Value::as_str)
        .unwrap_or_default()
}

/// The list at a JSON pointer, or an empty one.
pub fn items<'a>(object: &'a Value, pointer: &str) -> &'a [Value] {
    object
        .pointer(pointer)
        .and_then(Value::as_array)
        .map_or(&[], Vec::as_slice)
}

/// The status condition of that type, or null.
pub fn condition<'a>(object: &'a Value, kind: &str) -> &'a Value {
    items(object, "/status/conditions")
        .iter()
        .find(|condition| condition["type"] == kind)
        .unwrap_or(&Value::Null)
}

/// Whether the condition is True, and not left over from an earlier generation.
pub fn is_true(object: &Value, kind: &str) -> bool {
    let condition = condition(object, kind);
    let observed = &condition["observedGeneration"];
    condition["status"] == "True"
        && (observed.is_null() || *observed == object["metadata"]["generation"])
}

/// `namespace/name`, as [`Objects`] takes it.
pub fn key(object: &Value) -> String {
    format!(
        "{}/{}",
        text(object, "/metadata/namespace"),
        text(object, "/metadata/name")
    )
    .trim_start_matches('/')
    .into()
}
