//! Wakes a reconcile when an object that it read changes.
//!
//! A reconcile subscribes to a topic before it reads the object, so no change falls in between.
//! A subscription fires once; the next reconcile renews it.

use std::{
    collections::HashMap,
    hash::{DefaultHasher, Hash, Hasher},
    sync::{Arc, Mutex},
};

use futures::channel::mpsc::UnboundedSender;
use kube::{Resource, runtime::watcher};
use refit_crds::capi::has_pause_annotation;

use crate::runtime::objects::Kind;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Topic {
    kind: String,
    namespace: String,
    name: String,
    change: Change,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Change {
    /// Anything about the named object.
    Any,
    /// Its spec or metadata.
    Intent,
    /// Its spec, its deletion or Cluster API's pause, but no other mark on it.
    Spec,
    /// Anything about an object of that kind in the named cluster.
    InCluster,
    /// The spec or metadata of any object of that kind in the namespace, but for the copies that belong to one cluster.
    InNamespace,
    /// Who uses the named provider, what its proofs show, or which images it has.
    Users,
    /// Anything about the named provider but who uses it, which changes with every upgrade of a fleet.
    Map,
    /// What the named provider means to a VM that exists, which leaves out the templates of new ones.
    Connection,
    /// The VM of the named proof or build has reported.
    Reported,
    /// The named provider has room for another clone.
    CloneDone,
    /// The named ClusterUpgrade has a new notice.
    Notice,
    /// A backup of the named ClusterUpgrade's cluster has ended.
    BackupDone,
    /// Any release, or the standing of a cluster that follows one.
    Fleet,
}

impl Topic {
    pub fn of<K: Kind>(namespace: &str, name: &str, change: Change) -> Self {
        Self {
            kind: K::kind(&()).into(),
            namespace: namespace.into(),
            name: name.into(),
            change,
        }
    }
}

/// An object to reconcile: its namespace and name.
pub type Key = (String, String);

/// The objects to wake, each with its controller's queue, sorted. Most topics have one, and a provider's has a fleet.
type Subscribers = Vec<(Arc<Key>, UnboundedSender<Key>)>;

#[derive(Default)]
pub struct Wakeups(Mutex<HashMap<Topic, Subscribers>>);

impl Wakeups {
    pub fn subscribe(&self, topic: Topic, key: &Arc<Key>, queue: &UnboundedSender<Key>) {
        let mut topics = self.0.lock().expect("no holder panics");
        let subscribers = topics.entry(topic).or_default();
        let place = subscribers.partition_point(|(known, _)| known < key);
        let mut namesakes = subscribers[place..]
            .iter()
            .take_while(|(known, _)| known == key);
        if namesakes.any(|(_, its_queue)| its_queue.same_receiver(queue)) {
            return;
        }
        if subscribers.is_empty() {
            subscribers.reserve_exact(1);
        }
        subscribers.insert(place, (key.clone(), queue.clone()));
    }

    pub fn publish(&self, topic: &Topic) {
        let subscribers = self.0.lock().expect("no holder panics").remove(topic);
        for (key, queue) in subscribers.into_iter().flatten() {
            // The queue closes only at shutdown.
            let _ = queue.unbounded_send((*key).clone());
        }
    }

    /// A watch that starts over has missed deletions, so everyone who depends on the kind looks again.
    pub(super) fn publish_kind(&self, kind: &str) {
        let topics: Vec<_> = self
            .0
            .lock()
            .expect("no holder panics")
            .keys()
            .filter(|topic| topic.kind == kind)
            .cloned()
            .collect();
        topics.iter().for_each(|topic| self.publish(topic));
    }
}

/// Changes with everything about an object but its status.
pub fn intent<K: Resource>(object: &K) -> Option<u64> {
    let meta = object.meta();
    let owners: Vec<_> = meta
        .owner_references
        .iter()
        .flatten()
        .map(|owner| &owner.uid)
        .collect();
    let mut hasher = DefaultHasher::new();
    (
        &meta.uid,
        meta.generation,
        meta.deletion_timestamp.is_some(),
        &meta.labels,
        &meta.annotations,
        owners,
    )
        .hash(&mut hasher);
    Some(hasher.finish())
}

/// Changes with all that [`Change::Spec`] tells of.
pub fn spec<K: Resource>(object: &K) -> u64 {
    let meta = object.meta();
    let is_deleting = meta.deletion_timestamp.is_some();
    let mut hasher = DefaultHasher::new();
    let is_paused = has_pause_annotation(object);
    (&meta.uid, meta.generation, is_deleting, is_paused).hash(&mut hasher);
    hasher.finish()
}

/// A page of a first list is in memory whole, so its size sets the manager's peak.
pub fn paged() -> watcher::Config {
    watcher::Config::default().page_size(100)
}
