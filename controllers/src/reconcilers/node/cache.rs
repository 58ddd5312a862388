//! What the watches and the replies to writes have shown.

use std::collections::{BTreeMap, BTreeSet};

use futures::{
    StreamExt,
    stream::{self, BoxStream},
};
use k8s_openapi::api::core::v1::{Node, Pod, Secret};
use kube::{
    Api, Client, Resource, ResourceExt,
    api::{ApiResource, DynamicObject},
    runtime::{WatchStreamExt, watcher},
};
use refit_crds::{
    node::{
        NodeConfig, NodeConfigItem, NodeConfigSpec,
        upgrade::{NodeUpgrade, NodeUpgradeSpec},
    },
    parse::{Malformed, parse, parse_own},
};
use refit_planner::{
    cluster::Component,
    node::rollout::{Cluster, NodeView},
};
use serde_json::json;

use crate::runtime::objects::Kind;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Watched {
    Nodes,
    Configs,
    Items,
    Orders,
    Secrets,
    Components,
}

pub enum Object {
    Node(NodeView),
    Config(Box<NodeConfig>),
    Item(Box<Result<NodeConfigItem, Malformed>>),
    Order(NodeUpgradeSpec),
    Secret(Box<Secret>),
    Component(Option<Component>),
}

pub struct Seen {
    name: String,
    version: u128,
    object: Object,
}

pub enum Change {
    Listing(Watched),
    Present(Watched, Seen),
    Listed(Watched),
    Deleted(Watched, Seen),
    Nothing,
}

impl Seen {
    fn new<K: Resource>(source: K, read: impl FnOnce(K) -> Object) -> Self {
        let version = source
            .resource_version()
            .and_then(|version| version.parse().ok())
            .unwrap_or_default();
        Self {
            name: source.name_any(),
            version,
            object: read(source),
        }
    }

    pub fn node(node: Node) -> Self {
        Self::new(node, |node| Object::Node(node.into()))
    }

    /// One that cannot be read belongs to no Node, so it is made anew.
    pub fn config(config: DynamicObject) -> Self {
        Self::new(config, |mut config| {
            config.metadata.managed_fields = None;
            let read = parse_own(&json!(config));
            let blank = |_| NodeConfig {
                metadata: config.metadata,
                spec: NodeConfigSpec::default(),
                status: None,
            };
            Object::Config(Box::new(read.unwrap_or_else(blank)))
        })
    }

    pub fn item(item: DynamicObject) -> Self {
        Self::new(item, |mut item| {
            item.metadata.managed_fields = None;
            Object::Item(Box::new(parse_own(&json!(item))))
        })
    }

    /// One that cannot be read is for no Node.
    fn order(order: DynamicObject) -> Self {
        Self::new(order, |order| {
            Object::Order(parse(&order.data["spec"]).unwrap_or_default())
        })
    }

    fn secret(secret: Secret) -> Self {
        Self::new(secret, |secret| Object::Secret(Box::new(secret)))
    }

    fn component(pod: Pod) -> Self {
        Self::new(pod, |pod| Object::Component(Component::of(pod)))
    }
}

impl Change {
    pub fn deleted_config(&self) -> Option<&NodeConfig> {
        let Self::Deleted(_, seen) = self else {
            return None;
        };
        let Object::Config(config) = &seen.object else {
            return None;
        };
        Some(config)
    }
}

/// Untyped, so that one malformed object cannot stop a watch.
pub fn untyped<K: Kind>(client: &Client) -> Api<DynamicObject> {
    Api::all_with(client.clone(), &ApiResource::erase::<K>(&()))
}

pub fn watch(client: &Client, namespace: &str) -> BoxStream<'static, Change> {
    stream::select_all([
        changes(Watched::Nodes, Api::all(client.clone()), Seen::node),
        changes(
            Watched::Configs,
            untyped::<NodeConfig>(client),
            Seen::config,
        ),
        changes(
            Watched::Items,
            untyped::<NodeConfigItem>(client),
            Seen::item,
        ),
        changes(Watched::Orders, untyped::<NodeUpgrade>(client), Seen::order),
        changes(
            Watched::Secrets,
            Api::namespaced(client.clone(), namespace),
            Seen::secret,
        ),
        changes(
            Watched::Components,
            Api::namespaced(client.clone(), "kube-system"),
            Seen::component,
        ),
    ])
    .boxed()
}

fn changes<K>(kind: Watched, api: Api<K>, see: fn(K) -> Seen) -> BoxStream<'static, Change>
where
    K: Resource + Clone + serde::de::DeserializeOwned + std::fmt::Debug + Send + 'static,
{
    let change = move |event| match event {
        Ok(watcher::Event::Init) => Change::Listing(kind),
        Ok(watcher::Event::InitApply(object) | watcher::Event::Apply(object)) => {
            Change::Present(kind, see(object))
        }
        Ok(watcher::Event::InitDone) => Change::Listed(kind),
        Ok(watcher::Event::Delete(object)) => Change::Deleted(kind, see(object)),
        Err(error) => {
            tracing::warn!(?kind, %error, "the watch failed and will start again");
            Change::Nothing
        }
    };
    let config = match kind {
        Watched::Components => watcher::Config::default().labels("tier=control-plane,component"),
        _ => watcher::Config::default(),
    };
    watcher(api, config).default_backoff().map(change).boxed()
}

#[derive(Default)]
pub struct Cache {
    pub cluster: Cluster,
    versions: BTreeMap<(Watched, String), u128>,
    /// The objects that a list under way has not yet shown to exist still.
    unconfirmed: BTreeSet<(Watched, String)>,
    listed: BTreeSet<Watched>,
}

impl Cache {
    pub fn is_complete(&self) -> bool {
        self.listed.len() == 6
    }

    pub fn version(&self, kind: Watched, name: &str) -> String {
        self.versions
            .get(&(kind, name.to_owned()))
            .copied()
            .unwrap_or_default()
            .to_string()
    }

    /// Whether anything that the planner reads has changed.
    pub fn take(&mut self, change: Change) -> bool {
        match change {
            Change::Nothing => return false,
            Change::Listing(kind) => {
                self.listed.remove(&kind);
                // A list is the truth, even after a restore of etcd has turned the versions back.
                for (key, version) in self.versions.iter_mut().filter(|(key, _)| key.0 == kind) {
                    self.unconfirmed.insert(key.clone());
                    *version = 0;
                }
            }
            Change::Listed(kind) => {
                let gone: Vec<_> = self
                    .unconfirmed
                    .extract_if(.., |key| key.0 == kind)
                    .collect();
                gone.into_iter().for_each(|key| self.remove(key));
                self.listed.insert(kind);
            }
            Change::Present(
                kind,
                Seen {
                    name,
                    version,
                    object,
                },
            ) => {
                let key = (kind, name.clone());
                self.unconfirmed.remove(&key);
                // The watch trails the replies to our own writes.
                if self
                    .versions
                    .get(&key)
                    .is_some_and(|known| *known >= version)
                {
                    return false;
                }
                self.versions.insert(key, version);
                match object {
                    Object::Node(node) => {
                        return self.cluster.nodes.insert(name, node.clone()) != Some(node);
                    }
                    Object::Config(config) => drop(self.cluster.configs.insert(name, *config)),
                    Object::Item(item) => drop(self.cluster.items.insert(name, *item)),
                    Object::Order(order) => drop(self.cluster.orders.insert(name, order)),
                    Object::Secret(secret) => self.cluster.secrets.set(&name, Some(*secret)),
                    Object::Component(pod) => {
                        self.cluster.components.extend(pod.map(|pod| (name, pod)))
                    }
                }
            }
            Change::Deleted(kind, Seen { name, version, .. }) => {
                let key = (kind, name);
                if self
                    .versions
                    .get(&key)
                    .is_some_and(|known| *known <= version)
                {
                    self.remove(key);
                }
            }
        }
        true
    }

    fn remove(&mut self, key: (Watched, String)) {
        self.versions.remove(&key);
        let (kind, name) = key;
        match kind {
            Watched::Nodes => drop(self.cluster.nodes.remove(&name)),
            Watched::Configs => drop(self.cluster.configs.remove(&name)),
            Watched::Items => drop(self.cluster.items.remove(&name)),
            Watched::Orders => drop(self.cluster.orders.remove(&name)),
            Watched::Secrets => self.cluster.secrets.set(&name, None),
            Watched::Components => drop(self.cluster.components.remove(&name)),
        }
    }
}
