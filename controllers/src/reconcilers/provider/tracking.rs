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
            entry.remove("usedElsewhere");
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
