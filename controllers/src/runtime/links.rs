//! One connection per cluster for the upgrade controller, with a watch on the Nodes while the handoff needs one.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, Weak},
    time::{Duration, Instant},
};

use futures::StreamExt;
use k8s_openapi::api::core::v1::{Node, Secret};
use kube::{
    Api, Client, ResourceExt,
    api::PartialObjectMeta,
    runtime::{WatchStreamExt, watcher},
};
use refit_crds::upgrade::ClusterUpgrade;
use tokio::task::JoinSet;

use super::workload::{connect, kubeconfig_secret};
use crate::{
    Error, Result,
    runtime::{
        context::Context,
        runner::Pass,
        wakeups::{Change, Key, Topic, intent},
    },
};

/// A cluster that did not answer is left alone this long, or every pass would wait for it.
const REST_AFTER_FAILURE: Duration = Duration::from_secs(5);

struct Link {
    secret_version: Option<String>,
    client: Client,
    /// Dropping the set ends the watch.
    watch: JoinSet<()>,
    failed: Option<(Instant, String)>,
}

/// By ClusterUpgrade.
#[derive(Default)]
pub struct Links(Mutex<HashMap<Key, Link>>);

fn key_of(pass: &Pass, upgrade: &ClusterUpgrade) -> Key {
    (pass.objects.namespace.clone(), upgrade.name_any())
}

impl Links {
    pub async fn client(
        &self,
        pass: &Pass,
        upgrade: &ClusterUpgrade,
        watch_nodes: bool,
    ) -> Result<Client> {
        let (key, cluster) = (key_of(pass, upgrade), &upgrade.spec.cluster_name);
        pass.follow::<Secret>(&key.0, &format!("{cluster}-kubeconfig"), Change::Any);
        let secret = kubeconfig_secret(&pass.objects, cluster).await?;
        pass.step_aside();
        let secret_version = secret.resource_version();
        let kept = self.0.lock().expect("no holder panics").remove(&key);
        let mut link = match kept.filter(|link| link.secret_version == secret_version) {
            Some(link) => link,
            None => Link {
                secret_version,
                client: connect(secret).await?,
                watch: JoinSet::new(),
                failed: None,
            },
        };
        pass.follow::<Node>(&key.0, cluster, Change::InCluster);
        if !watch_nodes {
            link.watch = JoinSet::new();
        } else if link.watch.is_empty() {
            let topic = Topic::of::<Node>(&key.0, cluster, Change::InCluster);
            link.watch.spawn(publish_changes(
                link.client.clone(),
                Arc::downgrade(&pass.context),
                topic,
            ));
        }
        let outcome = match &link.failed {
            Some((at, cause)) if at.elapsed() < REST_AFTER_FAILURE => {
                Err(Error::waiting("WorkloadUnreachable", cause))
            }
            _ => Ok(link.client.clone()),
        };
        self.0.lock().expect("no holder panics").insert(key, link);
        outcome
    }

    pub fn note_failure(&self, pass: &Pass, upgrade: &ClusterUpgrade, error: &Error) {
        if let Some(link) = self
            .0
            .lock()
            .expect("no holder panics")
            .get_mut(&key_of(pass, upgrade))
        {
            link.failed = Some((Instant::now(), error.to_string()));
        }
    }

    pub fn forget(&self, key: &Key) {
        self.0.lock().expect("no holder panics").remove(key);
    }
}

/// Heartbeats wake nobody.
async fn publish_changes(client: Client, context: Weak<Context>, topic: Topic) {
    let mut intents = HashMap::new();
    let mut events = watcher(
        Api::<PartialObjectMeta<Node>>::all(client),
        watcher::Config::default(),
    )
    .default_backoff()
    .boxed();
    while let Some(event) = events.next().await {
        let changed = match event {
            Ok(watcher::Event::Apply(node)) => {
                intents.insert(node.name_any(), intent(&node)) != Some(intent(&node))
            }
            Ok(watcher::Event::Delete(node)) => intents.remove(&node.name_any()).is_some(),
            Ok(watcher::Event::InitDone) => true,
            // A failure shows in status, through the reads of the next pass.
            _ => false,
        };
        if let Some(context) = context.upgrade().filter(|_| changed) {
            context.wakeups.publish(&topic);
        }
    }
}
