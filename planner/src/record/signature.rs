//! The annotation `refit.dev/writers`. Each line signs one write of a ClusterUpgrade, and the admission policy
//! `writers.refit.dev` refuses a write that adds any line but its own.

use std::{collections::BTreeMap, fmt};

use refit_crds::names;
use serde_json::Value;

/// The manager may be busy or down for this many writes, and still learn who made them.
const KEPT_LINES: usize = 10;
/// The creation has no UID yet, and sets every field.
const NO_UID: &str = "-";
const EVERY_FIELD: &str = "*";

#[derive(Clone, Debug, PartialEq)]
pub struct Signature {
    /// The generation that the write made.
    pub generation: i64,
    uid: String,
    fields: Vec<String>,
    pub user: String,
}

impl fmt::Display for Signature {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (generation, fields) = (self.generation, self.fields.join(","));
        write!(f, "{generation} {} {fields} {}", self.uid, self.user)
    }
}

impl Signature {
    pub fn of_creation(user: &str) -> Self {
        Self {
            generation: 1,
            uid: NO_UID.into(),
            fields: vec![EVERY_FIELD.into()],
            user: user.into(),
        }
    }

    fn parse(line: &str) -> Option<Self> {
        let mut words = line.splitn(4, ' ');
        Some(Self {
            generation: words.next()?.parse().ok()?,
            uid: words.next()?.into(),
            fields: words.next()?.split(',').map(Into::into).collect(),
            user: words.next()?.into(),
        })
    }

    pub fn covers(&self, field: &str) -> bool {
        self.fields
            .iter()
            .any(|it| it == field || it == EVERY_FIELD)
    }
}

/// The fields of the spec, and the annotations that approve.
pub fn signed_fields(object: &Value) -> BTreeMap<&str, &Value> {
    let entries = |pointer| object.pointer(pointer).and_then(Value::as_object);
    let annotations = entries("/metadata/annotations").into_iter().flatten();
    let approvals = annotations.filter(|(key, _)| key.starts_with(names::APPROVAL_PREFIX));
    let all = entries("/spec").into_iter().flatten().chain(approvals);
    all.map(|(key, value)| (key.as_str(), value)).collect()
}

fn lines(object: &Value) -> impl Iterator<Item = &str> {
    let text = object["metadata"]["annotations"][names::WRITERS_ANNOTATION].as_str();
    let lines = text.unwrap_or_default().split('\n');
    lines.filter(|line| !line.is_empty())
}

/// Those of this very object, oldest first. A copy keeps the lines of the original, which count for nothing.
pub fn of(object: &Value) -> Vec<Signature> {
    let is_own = |it: &Signature| it.uid == NO_UID || object["metadata"]["uid"] == it.uid;
    let parsed = lines(object).filter_map(Signature::parse);
    let mut own: Vec<_> = parsed.filter(is_own).collect();
    own.sort_by_key(|signature| signature.generation);
    own
}

/// The annotation for the write that turns `before` into `after`, if that changes anything that is signed.
pub fn sign(before: &Value, after: &Value, user: &str) -> Option<String> {
    let (old, new) = (signed_fields(before), signed_fields(after));
    let changed = new.keys().filter(|key| old.get(*key) != new.get(*key));
    let removed = old.keys().filter(|key| !new.contains_key(*key));
    let signature = Signature {
        generation: after["metadata"]["generation"].as_i64()?,
        uid: after["metadata"]["uid"].as_str()?.into(),
        fields: changed.chain(removed).map(|key| (*key).into()).collect(),
        user: user.into(),
    };
    let mut lines: Vec<_> = lines(before).map(String::from).collect();
    lines.push(signature.to_string());
    lines.drain(..lines.len().saturating_sub(KEPT_LINES));
    (!signature.fields.is_empty()).then(|| lines.join("\n"))
}
