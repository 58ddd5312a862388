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
    provider::{InfrastructureProvider, TemplateFailure},
    upgrade::{ClusterUpgrade, StepState},
};
use refit_planner::{
    digest::short_digest,
    inventory::{Experience, User},
};
use serde_json::{Value, json};

use super::memory::{Memory, Users};
use crate::runtime::{
    context::Context,
    wakeups::{self, Change, Key, Topic},
};

fn uses(object: &DynamicObject) -> Option<(Key, Vec<User>)> {
    let upgrade: ClusterUpgrade = parse(&json!(object)).ok()?;
    let (spec, namespace, status) = (
        &upgrade.spec,
        upgrade.namespace()?,
        upgrade.status.as_ref()?,
    );
    // These need not be in the map.
    let of_release = upgrade
        .offer()
        .into_iter()
        .flat_map(|offer| offer.templates);
    let of_groups = upgrade.pins().into_values().map(|pin| pin.template.clone());
    let pinned: Vec<_> = of_release.map(|it| it.template).chain(of_groups).collect();
    let user = |group: &String, template: &String, ahead, experience| User {
        name: format!("{namespace}/{}/{group}", spec.cluster_name),
        pinned: pinned.contains(template),
        template: template.clone(),
        ahead,
        experience,
    };
    let mut users = Vec::new();
    for group in &status.groups {
        if let Some(template) = &group.template {
            let experience = if group.up_to_date > 0 {
                Experience::Works
            } else {
                Experience::None
            };
            users.push(user(&group.name, template, false, experience));
        }
        if let Some(failed) = group.failed_template.clone() {
            let failure = TemplateFailure {
                namespace: namespace.clone(),
                cluster: spec.cluster_name.clone(),
                code: failed.code,
                since: failed.since,
            };
            let experience = Experience::Failed(failed.kube_version, failure);
            users.push(user(&group.name, &failed.template, false, experience));
        }
    }
    let coming = status
        .steps
        .iter()
        .filter(|step| step.state != StepState::Done);
    users.extend(coming.map(|step| user(&step.group, &step.template, true, Experience::None)));
    let provider = &spec.provider_ref;
    Some((
        (
            provider.namespace_or(&namespace).into(),
            provider.name.clone(),
        ),
        users,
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

/// The provider as its users see it.
fn map_digest(provider: &DynamicObject) -> String {
    let mut data = provider.data.clone();
    let entries = data.pointer_mut("/status/templates");
    let entries = entries.and_then(Value::as_array_mut).into_iter().flatten();
    for entry in entries.filter_map(Value::as_object_mut) {
        entry.remove("usedBy");
        entry.remove("usedElsewhere");
    }
    short_digest(&data)
}

/// The provider as a machine that has its VM sees it.
fn connection_digest(provider: &DynamicObject) -> String {
    let spec = provider.data["spec"].as_object();
    let mut spec = spec.cloned().unwrap_or_default();
    spec.retain(|key, _| !["templates", "sources", "automaticVersion"].contains(&key.as_str()));
    let metadata = &provider.metadata;
    short_digest(&json!([metadata.uid, metadata.deletion_timestamp, spec]))
}

/// Publishes [`Change::Map`] and [`Change::Connection`], for ever.
pub async fn track_maps(context: &Context) {
    let api = Api::<DynamicObject>::all_with(
        context.client.clone(),
        &ApiResource::erase::<InfrastructureProvider>(&()),
    );
    let mut events = watcher(api, wakeups::paged()).default_backoff().boxed();
    let mut digests = HashMap::new();
    while let Some(event) = events.next().await {
        let (provider, is_gone) = match event {
            Ok(watcher::Event::Apply(provider) | watcher::Event::InitApply(provider)) => {
                (provider, false)
            }
            Ok(watcher::Event::Delete(provider)) => (provider, true),
            // The provider controller logs the failures of its own watch on this kind.
            _ => continue,
        };
        let namespace = provider.namespace().unwrap_or_default();
        for (change, digest) in [
            (Change::Map, map_digest(&provider)),
            (Change::Connection, connection_digest(&provider)),
        ] {
            let topic =
                Topic::of::<InfrastructureProvider>(&namespace, &provider.name_any(), change);
            let digest = (!is_gone).then_some(digest);
            if digests.remove(&topic) != digest {
                context.wakeups.publish(&topic);
            }
            digests.extend(digest.map(|digest| (topic, digest)));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_new_template_concerns_a_providers_users_and_not_its_machines() {
        let digests = |spec| {
            let provider = serde_json::from_value(json!({"metadata": {}, "spec": spec})).unwrap();
            (map_digest(&provider), connection_digest(&provider))
        };
        let before = digests(json!({"config": {"url": "a"}}));
        let mapped = digests(json!({"config": {"url": "a"}, "templates": [{"template": "t"}]}));
        let moved = digests(json!({"config": {"url": "b"}}));
        assert_ne!(before.0, mapped.0);
        assert_eq!(before.1, mapped.1);
        assert_ne!(before.1, moved.1);
    }
}
