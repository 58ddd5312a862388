//! The two watches that read whole objects: of who uses a provider, and of what its users need to know.

use std::collections::HashMap;

use futures::StreamExt;
use kube::{
    Api, ResourceExt,
    api::{ApiResource, DynamicObject},
    runtime::{WatchStreamExt, watcher},
};
use refit_crds::{
    parse::parse,
    provider::InfrastructureProvider,
    upgrade::{ClusterUpgrade, StepState},
};
use refit_planner::{digest::short_digest, inventory::User};
use serde_json::{Value, json};

use super::memory::{Memory, Users};
use crate::runtime::{
    context::Context,
    wakeups::{self, Change, Key, Topic},
};

fn uses(object: &DynamicObject) -> Option<(Key, Vec<User>)> {
    let ClusterUpgrade {
        metadata,
        spec,
        status,
    } = parse(&json!(object)).ok()?;
    let (namespace, status) = (metadata.namespace?, status?);
    let current = status
        .groups
        .into_iter()
        .filter_map(|group| Some((group.name, group.template?, false)));
    let coming = status
        .steps
        .into_iter()
        .filter(|step| step.state != StepState::Done)
        .map(|step| (step.group, step.template, true));
    let users = current.chain(coming).map(|(group, template, ahead)| User {
        name: format!("{namespace}/{}/{group}", spec.cluster_name),
        pinned: spec
            .pinned_templates
            .get(&group)
            .is_some_and(|pin| pin.template == template),
        template,
        ahead,
    });
    Some((
        (
            spec.provider_ref.namespace_or(&namespace).into(),
            spec.provider_ref.name.clone(),
        ),
        users.collect(),
    ))
}

/// Keeps track of which groups use which templates, for ever.
pub async fn track_users(context: &Context, memory: &Memory) {
    // In every namespace: a provider's users may be another manager's.
    let api = Api::<DynamicObject>::all_with(
        context.client.clone(),
        &ApiResource::erase::<ClusterUpgrade>(&()),
    );
    let mut events = watcher(api, wakeups::paged()).default_backoff().boxed();
    let key_of =
        |object: &DynamicObject| (object.namespace().unwrap_or_default(), object.name_any());
    let mut relisted = Users::new();
    while let Some(event) = events.next().await {
        let mut known = memory.users.lock().expect("no holder panics");
        let changed: Vec<_> = match (event, known.as_mut()) {
            (Ok(watcher::Event::Init), _) => {
                relisted.clear();
                continue;
            }
            (Ok(watcher::Event::InitApply(object)), _) => {
                relisted.extend(uses(&object).map(|uses| (key_of(&object), uses)));
                continue;
            }
            (Ok(watcher::Event::InitDone), _) => {
                let before = known.replace(relisted.clone()).unwrap_or_default();
                before
                    .into_values()
                    .chain(std::mem::take(&mut relisted).into_values())
                    .collect()
            }
            (Ok(watcher::Event::Apply(object)), Some(users)) => {
                let (before, after) = (users.remove(&key_of(&object)), uses(&object));
                users.extend(after.clone().map(|uses| (key_of(&object), uses)));
                if before == after {
                    Vec::new()
                } else {
                    before.into_iter().chain(after).collect()
                }
            }
            (Ok(watcher::Event::Delete(object)), Some(users)) => {
                users.remove(&key_of(&object)).into_iter().collect()
            }
            // The upgrade controller logs the failures of its own watch on this kind.
            _ => continue,
        };
        for ((namespace, name), _) in changed {
            context
                .wakeups
                .publish(&Topic::of::<InfrastructureProvider>(
                    &namespace,
                    &name,
                    Change::Users,
                ));
        }
    }
}

/// Publishes [`Change::Map`], for ever.
pub async fn track_maps(context: &Context) {
    let api = Api::<DynamicObject>::all_with(
        context.client.clone(),
        &ApiResource::erase::<InfrastructureProvider>(&()),
    );
    let mut events = watcher(api, wakeups::paged()).default_backoff().boxed();
    let mut digests = HashMap::new();
    while let Some(event) = events.next().await {
        let (mut provider, is_gone) = match event {
            Ok(watcher::Event::Apply(provider) | watcher::Event::InitApply(provider)) => {
                (provider, false)
            }
            Ok(watcher::Event::Delete(provider)) => (provider, true),
            // The provider controller logs the failures of its own watch on this kind.
            _ => continue,
        };
        let key = (
            provider.namespace().unwrap_or_default(),
            provider.name_any(),
        );
        let entries = provider
            .data
            .pointer_mut("/status/templates")
            .and_then(Value::as_array_mut);
        for entry in entries
            .into_iter()
            .flatten()
            .filter_map(Value::as_object_mut)
        {
            entry.remove("usedBy");
        }
        let digest = (!is_gone).then(|| short_digest(&provider.data));
        if digests.remove(&key) != digest {
            context
                .wakeups
                .publish(&Topic::of::<InfrastructureProvider>(
                    &key.0,
                    &key.1,
                    Change::Map,
                ));
        }
        digests.extend(digest.map(|digest| (key, digest)));
    }
}
