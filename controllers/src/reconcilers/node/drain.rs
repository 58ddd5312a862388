//! Evicts pods, beside the main loop so that a slow drain delays nothing else.

use std::{collections::BTreeMap, time::Duration};

use futures::{StreamExt, stream};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Pod;
use kube::{
    Api, Client, ResourceExt,
    api::{ListParams, PostParams},
};
use refit_crds::node::Waiting;
use refit_planner::node::{
    drain::{Progress, Remaining, Treatment, progress, treatment},
    rollout::Cluster,
};
use serde_json::{Value, json};
use tokio::{
    task::{AbortHandle, JoinSet},
    time::Instant,
};

use crate::{Error, Result};

const PARALLEL_EVICTIONS: usize = 8;

enum Pass {
    Running(AbortHandle),
    Due(Instant),
}

pub struct Drains {
    client: Client,
    tasks: JoinSet<(String, String, Progress)>,
    /// By node.
    passes: BTreeMap<String, Pass>,
}

impl Drains {
    pub fn new(client: Client) -> Self {
        Self {
            client,
            tasks: JoinSet::new(),
            passes: BTreeMap::new(),
        }
    }

    /// Starts the passes that are due, stops those no longer wanted, and says when the others are due.
    pub fn follow(
        &mut self,
        wanted: &[(String, String)],
        cluster: &mut Cluster,
    ) -> impl Iterator<Item = Instant> {
        let is_wanted = |name: &String| wanted.iter().any(|(node, _)| node == name);
        // An empty node is believed for one plan only.
        cluster.drains.retain(|name, _| is_wanted(name));
        for (_, pass) in self.passes.extract_if(.., |name, _| !is_wanted(name)) {
            if let Pass::Running(task) = pass {
                task.abort();
            }
        }
        for (node, slot) in wanted.iter().cloned() {
            if self
                .passes
                .get(&node)
                .is_none_or(|pass| matches!(pass, Pass::Due(at) if *at <= Instant::now()))
            {
                let (client, name) = (self.client.clone(), node.clone());
                let held = cluster
                    .configs
                    .get(&node)
                    .and_then(|it| it.spec.slot.as_ref());
                let start = held.and_then(|slot| slot.draining.as_ref());
                let start = start.map_or_else(Timestamp::now, |start| start.0);
                let task = self.tasks.spawn(async move {
                    let failed = |error: Error| Waiting {
                        reason: "DrainFailed".into(),
                        message: error.to_string(),
                    };
                    let found = pass(&client, &name, start)
                        .await
                        .unwrap_or_else(|error| Progress::Waiting(failed(error)));
                    (name, slot, found)
                });
                self.passes.insert(node, Pass::Running(task));
            }
        }
        self.passes.values().filter_map(|pass| {
            if let Pass::Due(at) = pass {
                Some(*at)
            } else {
                None
            }
        })
    }

    /// Waits for a pass to end, and records what it found. It can be cancelled.
    pub async fn next(&mut self, cluster: &mut Cluster) {
        let Some(ended) = self.tasks.join_next().await else {
            return std::future::pending().await;
        };
        let Ok((node, slot, found)) = ended else {
            return;
        };
        let Some(pass) = self.passes.get_mut(&node) else {
            return;
        };
        let refused = matches!(&found, Progress::Waiting(waiting) if waiting.reason != "Draining");
        *pass = Pass::Due(Instant::now() + Duration::from_millis(if refused { 5000 } else { 500 }));
        cluster.drains.insert(node, (slot, found));
    }
}

async fn pass(client: &Client, node: &str, start: Timestamp) -> Result<Progress> {
    let on_node = ListParams::default().fields(&format!("spec.nodeName={node}"));
    let pods = Api::<Pod>::all(client.clone()).list(&on_node).await?;
    let pods = pods
        .items
        .into_iter()
        .filter(|pod| treatment(pod, start) != Treatment::Leave);
    let evictions: Vec<_> = pods
        .map(|pod| see_off(client.clone(), pod, start))
        .collect();
    Ok(progress(
        &stream::iter(evictions)
            .buffer_unordered(PARALLEL_EVICTIONS)
            .collect::<Vec<_>>()
            .await,
    ))
}

async fn see_off(client: Client, pod: Pod, start: Timestamp) -> Remaining {
    let (namespace, name) = (pod.namespace().unwrap_or_default(), pod.name_any());
    let mut remaining = Remaining {
        pod: format!("{namespace}/{name}"),
        refusal: None,
    };
    if treatment(&pod, start) == Treatment::Evict {
        // The UID spares a successor of the same name on another node.
        let eviction = json!({
            "apiVersion": "policy/v1",
            "kind": "Eviction",
            "metadata": {"name": name, "namespace": namespace},
            "deleteOptions": {"preconditions": {"uid": pod.uid()}},
        });
        let pods = Api::<Pod>::namespaced(client, &namespace);
        remaining.refusal = match pods
            .create_subresource::<_, Value>("eviction", &name, &PostParams::default(), &eviction)
            .await
        {
            Ok(_) => None,
            Err(kube::Error::Api(status)) if status.is_not_found() || status.is_conflict() => None,
            Err(kube::Error::Api(status)) => {
                let causes = status.details.iter().flat_map(|details| &details.causes);
                Some(
                    causes
                        .map(|cause| &cause.message)
                        .next()
                        .unwrap_or(&status.message)
                        .clone(),
                )
            }
            Err(error) => Some(Error::from(error).to_string()),
        };
    }
    remaining
}
