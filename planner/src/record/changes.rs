//! What has changed in the ClusterUpgrade since the last look, and who changed it.

use std::collections::BTreeMap;

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use refit_crds::{
    names,
    record::{Action, Change, Record},
    upgrade::ClusterUpgrade,
};
use serde_json::{Value, json};

use super::signature::{self, Signature};
use crate::digest::short_digest;

/// The fields by which someone asks for nodes to be replaced.
const REQUESTS: &[&str] = &[
    "version",
    "channel",
    "rollback",
    "givenUp",
    "retry",
    "pinnedTemplates",
    names::RELEASE_ANNOTATION,
];
/// These hold Jobs and a login's settings.
const MAY_HOLD_SECRETS: &[&str] = &["canary", "groups", "nodeAgent", "tasks"];
const LISTED_ITEMS: usize = 50;

pub fn add(record: &mut Record, upgrade: &ClusterUpgrade, is_verified: bool, now: Timestamp) {
    let object = json!(upgrade);
    let release = upgrade.offer().map(|offer| json!(offer.release));
    let mut fields = signature::signed_fields(&object);
    fields.extend(release.iter().map(|name| (names::RELEASE_ANNOTATION, name)));

    let digests = fields
        .iter()
        .map(|(name, value)| ((*name).into(), short_digest(value)));
    let digests: BTreeMap<String, String> = digests.collect();
    if digests == record.fields {
        return;
    }
    let signatures = signature::of(&object);
    let is_first_look = record.fields.is_empty();
    let changed = digests
        .keys()
        .filter(|it| record.fields.get(*it) != digests.get(*it));
    let removed = record.fields.keys().filter(|it| !digests.contains_key(*it));
    for field in changed.chain(removed) {
        let value = fields.get(field.as_str());
        let action = value.map_or(Action::Removed, |_| action_of(field));
        if is_first_look && action == Action::Changed {
            continue;
        }
        let author = author(&signatures, field, upgrade)
            .filter(|it| is_verified && !record.signatures.contains(&digest(it, upgrade)));
        record.changes.push(Change {
            at: Time(now),
            action,
            field: field.clone(),
            value: value.map(|it| describe(field, it)).unwrap_or_default(),
            user: author.map(|it| format!("{:.256}", it.user)),
            unverified_tool: tool(upgrade, field).filter(|_| author.is_none()),
        });
    }
    record.fields = digests;
    record.signatures = signatures.iter().map(|it| digest(it, upgrade)).collect();
}

/// One user's lines for two creations are alike.
fn digest(signature: &Signature, upgrade: &ClusterUpgrade) -> String {
    short_digest(&json!([signature.to_string(), upgrade.metadata.uid]))
}

fn action_of(field: &str) -> Action {
    if REQUESTS.contains(&field) {
        Action::Asked
    } else if field.starts_with("approved") || field.starts_with(names::APPROVAL_PREFIX) {
        Action::Approved
    } else if field == "acceptedFindings" {
        Action::Accepted
    } else {
        Action::Changed
    }
}

/// The last write of the field, unless a write since then was not signed and may have changed it again.
fn author<'a>(
    signatures: &'a [Signature],
    field: &str,
    upgrade: &ClusterUpgrade,
) -> Option<&'a Signature> {
    // A release comes from the manager, also to an object that has just been created.
    let covers = |it: &&Signature| it.covers(field) && field != names::RELEASE_ANNOTATION;
    let last = signatures.iter().rfind(covers)?;
    let is_signed = |generation| signatures.iter().any(|it| it.generation == generation);
    let mut since = last.generation..=upgrade.metadata.generation?;
    since.all(is_signed).then_some(last)
}

/// The field manager that last wrote the field. Any client can claim any name.
fn tool(upgrade: &ClusterUpgrade, field: &str) -> Option<String> {
    let key = format!("f:{field}");
    let entries = upgrade.metadata.managed_fields.iter().flatten();
    let owners = entries.filter(|entry| {
        let mut owned = entry.fields_v1.iter().map(|fields| &fields.0);
        owned.any(|it| {
            it["f:spec"][&key].is_object() || it["f:metadata"]["f:annotations"][&key].is_object()
        })
    });
    let latest = owners.max_by_key(|entry| entry.time.as_ref().map(|time| time.0));
    latest?.manager.clone()
}

fn describe(field: &str, value: &Value) -> Vec<String> {
    let items: Vec<_> = match value {
        _ if MAY_HOLD_SECRETS.contains(&field) => Vec::new(),
        Value::Array(items) => items.iter().map(describe_item).collect(),
        Value::Object(entries) => entries
            .iter()
            .map(|(key, value)| format!("{key}: {}", plain(value)))
            .collect(),
        scalar => vec![plain(scalar)],
    };
    let more = items.len().saturating_sub(LISTED_ITEMS);
    let listed = items.iter().take(LISTED_ITEMS);
    let rest = (more > 0).then(|| format!("and {more} more"));
    listed
        .map(|item| format!("{item:.200}"))
        .chain(rest)
        .collect()
}

fn describe_item(item: &Value) -> String {
    let words = |keys: [&str; 3]| keys.map(|key| item[key].as_str());
    match (
        words(["group", "from", "to"]),
        words(["code", "subject", "version"]),
    ) {
        ([Some(group), Some(from), Some(to)], _) => {
            format!("{group} from {from} to {to} {}", plain(&item["template"]))
        }
        (_, [Some(code), Some(subject), Some(version)]) => {
            format!("{code} for {version}: {subject}")
        }
        _ => plain(item),
    }
}

fn plain(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), Into::into)
}
