//! Carries out the planner's writes.

use std::time::Duration;

use futures::future::join_all;
use k8s_openapi::api::core::v1::{Node, ObjectReference};
use kube::{
    Api, Client, Resource, ResourceExt,
    api::{DeleteParams, DynamicObject, Patch, PatchParams, PostParams, Preconditions},
    runtime::events::{Event, EventType, Recorder},
};
use refit_crds::{
    names,
    node::{ITEM_FINALIZER, NodeConfig, NodeConfigItem, NodeConfigSpec},
};
use refit_planner::node::{
    rollout::{Plan, Write},
    seal::seal,
};
use serde_json::{Value, json};

use super::cache::{Cache, Change, Seen, Watched, untyped};
use crate::{Error, Result, runtime::objects::Kind};

fn patching() -> PatchParams {
    PatchParams {
        field_manager: Some(names::MANAGER.into()),
        ..PatchParams::default()
    }
}

fn posting() -> PostParams {
    PostParams {
        field_manager: Some(names::MANAGER.into()),
        ..PostParams::default()
    }
}

/// The node's name, and what the API server now has.
pub async fn node(
    client: &Client,
    cache: &Cache,
    name: &str,
    write: &Write,
) -> (String, Result<Change>) {
    (name.into(), in_time(send(client, cache, name, write)).await)
}

/// One loop serves all nodes, so it cannot wait long for any reply.
async fn in_time<T, E: Into<Error>>(request: impl Future<Output = Result<T, E>>) -> Result<T> {
    let late = |_| Error::waiting("RequestFailed", "the API server did not answer in time");
    tokio::time::timeout(Duration::from_secs(15), request)
        .await
        .map_err(late)?
        .map_err(Into::into)
}

async fn send(client: &Client, cache: &Cache, name: &str, write: &Write) -> Result<Change> {
    let (configs, cluster) = (untyped::<NodeConfig>(client), &cache.cluster);
    let stored = match write {
        Write::Node(patch) => {
            let mut patch = patch.clone();
            patch["metadata"]["resourceVersion"] = cache.version(Watched::Nodes, name).into();
            let node = Api::<Node>::all(client.clone())
                .patch(name, &patching(), &Patch::Merge(&patch))
                .await?;
            tracing::debug!(node = name, %patch, "patched the Node");
            return Ok(Change::Present(Watched::Nodes, Seen::node(node)));
        }
        Write::DeleteConfig => {
            let same = Preconditions {
                uid: cluster.configs[name].uid(),
                resource_version: None,
            };
            configs
                .delete_opt(name, &DeleteParams::background().preconditions(same))
                .await?;
            return Ok(Change::Nothing);
        }
        Write::CreateConfig(spec) => {
            let owner =
                json!({"apiVersion": "v1", "kind": "Node", "name": name, "uid": spec.node_uid});
            let config = object::<NodeConfig>(
                json!({"name": name, "ownerReferences": [owner]}),
                json!({"spec": spec}),
            );
            configs.create(&posting(), &config).await?
        }
        Write::Waiting(waiting) => {
            let patch = Patch::Merge(json!({"status": {"waiting": waiting}}));
            configs.patch_status(name, &patching(), &patch).await?
        }
        Write::Spec { spec, seal: secret } => {
            let (old, mut spec) = (&cluster.configs[name], spec.clone());
            if let Some(merged) = secret {
                let key = old.status.as_ref().map_or("", |status| &status.public_key);
                let unusable =
                    || Error::stalled("BadKey", "status.publicKey is not an X25519 public key");
                spec.sealed = Some(seal(&merged.hidden, &spec.revision, key).ok_or_else(unusable)?);
            }
            let config = object::<NodeConfig>(json!(old.metadata), json!({"spec": spec}));
            let stored = configs.replace(name, &posting(), &config).await?;
            if let Some((reason, message)) = milestone(&old.spec, &spec) {
                tokio::spawn(announce(
                    client.clone(),
                    name.to_owned(),
                    spec.node_uid,
                    reason,
                    message,
                ));
            }
            stored
        }
    };
    Ok(Change::Present(Watched::Configs, Seen::config(stored)))
}

fn object<K: Kind>(metadata: Value, mut fields: Value) -> DynamicObject {
    fields["apiVersion"] = K::api_version(&()).into();
    fields["kind"] = K::kind(&()).into();
    fields["metadata"] = metadata;
    serde_json::from_value(fields).expect("it has a type and metadata")
}

fn milestone(old: &NodeConfigSpec, new: &NodeConfigSpec) -> Option<(&'static str, String)> {
    match (&old.slot, &new.slot, &new.grant) {
        (None, Some(_), _) => Some(("SlotTaken", "the node took a disruption slot".into())),
        (Some(_), None, _) => Some((
            "SlotReleased",
            "the node gave its disruption slot back".into(),
        )),
        (_, _, Some(grant)) if new.grant != old.grant => Some((
            "DisruptionGranted",
            format!("{:?} may go ahead: {}", grant.kind, grant.reason),
        )),
        _ => None,
    }
}

pub async fn announce_freed_slot(client: Client, config: NodeConfig) {
    let message = "the disruption slot went with the Node or its NodeConfig".into();
    announce(
        client,
        config.name_any(),
        config.spec.node_uid,
        "SlotFreed",
        message,
    )
    .await;
}

/// Events are a courtesy: a failure to write one stops nothing.
async fn announce(
    client: Client,
    node: String,
    uid: String,
    reason: &'static str,
    message: String,
) {
    tracing::info!(node, reason, "{message}");
    let subject = ObjectReference {
        name: Some(node),
        uid: Some(uid),
        ..Node::default().object_ref(&())
    };
    let note = Some(message[..message.floor_char_boundary(1024)].to_owned());
    let event = Event {
        type_: EventType::Normal,
        reason: reason.into(),
        note,
        action: reason.into(),
        secondary: None,
    };
    if let Err(error) = Recorder::new(client, names::MANAGER.into())
        .publish(&event, &subject)
        .await
    {
        tracing::warn!(%error, "cannot write an event");
    }
}

/// Writes the items' statuses and lets deleted items go.
pub async fn items(client: &Client, cache: &Cache, plan: &Plan) -> Vec<(String, Result<Change>)> {
    let api = &untyped::<NodeConfigItem>(client);
    let outcome = |name: &String, stored: Result<DynamicObject>| {
        (
            name.clone(),
            stored.map(|item| Change::Present(Watched::Items, Seen::item(item))),
        )
    };
    let statuses = plan.statuses.iter().map(|(name, status)| async move {
        let metadata =
            json!({"name": name, "resourceVersion": cache.version(Watched::Items, name)});
        let item = object::<NodeConfigItem>(metadata, json!({"status": status}));
        outcome(
            name,
            in_time(api.replace_status(name, &posting(), &item)).await,
        )
    });
    let mut outcomes = join_all(statuses).await;
    for (name, item) in plan
        .finalize
        .iter()
        .filter_map(|name| Some((name, cache.cluster.items[name].as_ref().ok()?)))
    {
        let others: Vec<_> = item
            .finalizers()
            .iter()
            .filter(|finalizer| *finalizer != ITEM_FINALIZER)
            .collect();
        let patch =
            json!({"metadata": {"resourceVersion": item.resource_version(), "finalizers": others}});
        outcomes.push(outcome(
            name,
            in_time(api.patch(name, &patching(), &Patch::Merge(patch))).await,
        ));
    }
    outcomes
}
