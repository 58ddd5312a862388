//! What all reconcilers of one manager share. What only one of them remembers is its own state.

use kube::{Api, Client, Resource, api::ApiResource, core::DynamicResourceScope};
use refit_crds::names;

use super::{drivers::Pool, metrics::Metrics, wakeups::Wakeups};

pub(crate) struct Context {
    pub client: Client,
    /// The one namespace to serve, or all.
    pub namespace: Option<String>,
    watch_filter: Option<String>,
    pub wakeups: Wakeups,
    pub metrics: Metrics,
    pub drivers: Pool,
}

impl Context {
    pub fn new(client: Client, namespace: Option<String>, watch_filter: Option<String>) -> Self {
        Self {
            client,
            namespace,
            watch_filter,
            wakeups: Wakeups::default(),
            metrics: Metrics::default(),
            drivers: Pool::default(),
        }
    }

    /// The label of the objects that this manager serves, and so of those that it creates for itself.
    pub fn shard_label(&self) -> Option<(String, String)> {
        Some((names::capi::WATCH_FILTER.into(), self.watch_filter.clone()?))
    }

    pub fn watched<K>(&self, resource: &ApiResource) -> Api<K>
    where
        K: Resource<DynamicType = ApiResource, Scope = DynamicResourceScope>,
    {
        match &self.namespace {
            Some(namespace) => Api::namespaced_with(self.client.clone(), namespace, resource),
            None => Api::all_with(self.client.clone(), resource),
        }
    }
}
