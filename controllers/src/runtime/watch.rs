//! The metadata watches that feed the wake-ups.

use std::collections::HashMap;

use futures::StreamExt;
use kube::{
    Api, ResourceExt,
    api::{ApiResource, DynamicObject, PartialObjectMeta},
    runtime::{WatchStreamExt, watcher},
};
use refit_crds::names;

use super::{
    context::Context,
    objects::Kind,
    wakeups::{Change, Key, Topic, intent, paged, spec},
};

/// What has happened to an object, other than to its status.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Notice {
    Changed,
    Deleted,
}

/// What is remembered of an object, to tell what its next version changes.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Digests {
    intent: Option<u64>,
    spec: u64,
}

impl Digests {
    fn of(object: &PartialObjectMeta<DynamicObject>) -> Self {
        Self {
            intent: intent(object),
            spec: spec(object),
        }
    }
}

/// Publishes the changes of one kind, for ever.
pub async fn watch<K: Kind>(context: &Context) {
    watch_and::<K>(context, |_, _| {}).await;
}

/// The same, and calls `react` before anyone is woken.
pub async fn watch_and<K: Kind>(context: &Context, react: impl Fn(&Key, Notice)) {
    let resource = ApiResource::erase::<K>(&());
    let api: Api<PartialObjectMeta<DynamicObject>> = match resource.kind.as_str() {
        // A shard's clusters may use a provider, and follow releases, that are outside its namespace.
        "Namespace" | "InfrastructureProvider" | "PlatformRelease" => {
            Api::all_with(context.client.clone(), &resource)
        }
        _ => context.watched(&resource),
    };
    let mut known = HashMap::new();
    let mut events = watcher(api, paged()).default_backoff().boxed();
    while let Some(event) = events.next().await {
        let (object, notice, has_new_spec) = match event {
            Ok(watcher::Event::Apply(object)) => {
                let now = Digests::of(&object);
                let before = known.insert(object.uid(), now);
                let notice = (before != Some(now)).then_some(Notice::Changed);
                (object, notice, before.map(|it| it.spec) != Some(now.spec))
            }
            Ok(watcher::Event::Delete(object)) => {
                known.remove(&object.uid());
                (object, Some(Notice::Deleted), true)
            }
            Ok(watcher::Event::Init) => {
                known.clear();
                continue;
            }
            Ok(watcher::Event::InitApply(object)) => {
                known.insert(object.uid(), Digests::of(&object));
                continue;
            }
            Ok(watcher::Event::InitDone) => {
                context.wakeups.publish_kind(&resource.kind);
                continue;
            }
            Err(error) => {
                tracing::warn!(kind = resource.kind, %error, "the watch failed and will start again");
                continue;
            }
        };
        let key = (object.namespace().unwrap_or_default(), object.name_any());
        if notice == Some(Notice::Deleted) {
            context.metrics.forget(&resource.kind, &key);
        }
        if let Some(notice) = notice {
            react(&key, notice);
        }
        let publish = |name: &str, change| {
            context
                .wakeups
                .publish(&Topic::of::<K>(&key.0, name, change));
        };
        publish(&key.1, Change::Any);
        if notice.is_some() {
            publish(&key.1, Change::Intent);
        }
        if notice.is_some() && !object.labels().contains_key(names::COPY_LABEL) {
            publish("", Change::InNamespace);
        }
        if has_new_spec {
            publish(&key.1, Change::Spec);
        }
        if let Some(cluster) = object.labels().get(names::capi::CLUSTER_NAME) {
            publish(cluster, Change::InCluster);
        }
    }
}
