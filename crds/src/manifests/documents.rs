//! The objects in YAML or JSON text, with the lines on which they stand.

use std::{collections::BTreeMap, fmt};

use serde::{Deserialize, Deserializer, de};
use serde_json::Value;
use serde_saphyr::{DuplicateKeyPolicy, Error, Spanned};

/// What aliases may add to one document, in keys and values.
const REPLAY_LIMIT: usize = 100_000;
/// A List of all that fits in a file has to pass.
const NODE_LIMIT: usize = 8 << 20;

#[derive(Debug, thiserror::Error)]
pub enum ParseError {
    #[error("{0}")]
    Malformed(String),
    #[error("refused, as it nests too deeply or its aliases expand too far: {0}")]
    PastLimit(String),
    #[error("the key {key} is repeated at line {line}")]
    RepeatedKey { key: String, line: u64 },
}

/// The parser ends some messages with advice on its own options, and then the place.
fn without_advice(message: &str) -> String {
    let Some((start, place)) = message.split_once(" in Options") else {
        return message.into();
    };
    let cause = start.split(['.', ',']).next().unwrap_or_default();
    format!("{cause}{place}")
}

impl From<Error> for ParseError {
    fn from(mut error: Error) -> Self {
        while let Error::AliasError { error: inner, .. } = error {
            error = *inner;
        }
        match error {
            Error::Budget { .. }
            | Error::AliasReplayLimitExceeded { .. }
            | Error::AliasReplayStackDepthExceeded { .. } => Self::PastLimit(error.to_string()),
            Error::DuplicateMappingKey { key, location } => Self::RepeatedKey {
                key: key.unwrap_or_default(),
                line: location.line(),
            },
            _ => Self::Malformed(without_advice(&error.to_string())),
        }
    }
}

#[derive(Clone, Copy)]
pub enum RepeatedKeys {
    Refuse,
    /// As Helm and kubectl do.
    LastWins,
}

/// Where an object's `apiVersion` and its annotations are.
#[derive(Debug, Default)]
pub struct Lines {
    keys: BTreeMap<String, u64>,
    items: Vec<Lines>,
}

impl Lines {
    pub fn of(&self, key: &str) -> u64 {
        self.keys.get(key).copied().unwrap_or(1)
    }
}

/// Calls `each` with every document, or with the items of one that is a list. One is in memory at a time.
pub fn parse(
    bytes: &[u8],
    keys: RepeatedKeys,
    mut each: impl FnMut(Value, Lines),
) -> Result<(), ParseError> {
    let options = serde_saphyr::options! {
        // A snippet of the file in an error could show a Secret.
        with_snippet: false,
        strict_booleans: true,
        duplicate_keys: match keys {
            RepeatedKeys::Refuse => DuplicateKeyPolicy::Error,
            RepeatedKeys::LastWins => DuplicateKeyPolicy::LastWins,
        },
        alias_limits: serde_saphyr::alias_limits! { max_total_replayed_events: REPLAY_LIMIT },
        budget: serde_saphyr::budget! {
            max_nodes: NODE_LIMIT,
            max_events: 2 * NODE_LIMIT,
            enforce_alias_anchor_ratio: false,
        },
    };
    // The parser's limits hold for one document, and a file can have many.
    let mut allowance = 10 * bytes.len() + (1 << 20);
    for document in serde_saphyr::read_with_options(&mut &bytes[..], options) {
        let Located(value, lines) = document?;
        let too_far = || ParseError::PastLimit("more than ten times the size of the text".into());
        allowance = allowance.checked_sub(weight(&value)).ok_or_else(too_far)?;
        unpack(value, lines, &mut each);
    }
    Ok(())
}

/// About its length as text.
fn weight(value: &Value) -> usize {
    2 + match value {
        Value::String(text) => text.len(),
        Value::Array(items) => items.iter().map(weight).sum(),
        Value::Object(fields) => fields
            .iter()
            .map(|(key, value)| key.len() + weight(value))
            .sum(),
        _ => 0,
    }
}

fn unpack(mut document: Value, lines: Lines, each: &mut impl FnMut(Value, Lines)) {
    let of_items = document["kind"]
        .as_str()
        .and_then(|kind| kind.strip_suffix("List"))
        .map(str::to_owned);
    let (api_version, line) = (document["apiVersion"].clone(), lines.of("apiVersion"));
    let is_list = of_items.is_some() && document["items"].is_array();
    match if is_list {
        document["items"].take()
    } else {
        document
    } {
        Value::Array(items) => {
            for (mut item, mut lines) in items.into_iter().zip(lines.items) {
                // The API server leaves these out of the items of a typed list.
                if let (Some(fields), Some(kind)) = (
                    item.as_object_mut(),
                    of_items.as_ref().filter(|kind| !kind.is_empty()),
                ) {
                    fields.entry("kind").or_insert_with(|| kind.as_str().into());
                    fields
                        .entry("apiVersion")
                        .or_insert_with(|| api_version.clone());
                    lines.keys.entry("apiVersion".into()).or_insert(line);
                }
                unpack(item, lines, each);
            }
        }
        object => each(object, lines),
    }
}

struct Located(Value, Lines);

impl<'de> Deserialize<'de> for Located {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        input.deserialize_any(Locator)
    }
}

struct Locator;

macro_rules! scalars {
    ($($visit:ident: $type:ty),*) => {
        $(fn $visit<E>(self, value: $type) -> Result<Located, E> {
            Ok(Located(value.into(), Lines::default()))
        })*
    };
}

impl<'de> de::Visitor<'de> for Locator {
    type Value = Located;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a YAML value")
    }

    scalars!(visit_bool: bool, visit_i64: i64, visit_u64: u64, visit_f64: f64, visit_str: &str);

    fn visit_unit<E>(self) -> Result<Located, E> {
        Ok(Located(Value::Null, Lines::default()))
    }

    fn visit_none<E: de::Error>(self) -> Result<Located, E> {
        self.visit_unit()
    }

    fn visit_seq<A: de::SeqAccess<'de>>(self, mut input: A) -> Result<Located, A::Error> {
        let (mut values, mut lines) = (Vec::new(), Lines::default());
        while let Some(Located(value, item)) = input.next_element()? {
            values.push(value);
            lines.items.push(item);
        }
        Ok(Located(values.into(), lines))
    }

    fn visit_map<A: de::MapAccess<'de>>(self, mut input: A) -> Result<Located, A::Error> {
        let (mut fields, mut lines) = (serde_json::Map::new(), Lines::default());
        while let Some(key) = input.next_key::<String>()? {
            let value = if key == "apiVersion" || key.contains('/') {
                let spanned: Spanned<Value> = input.next_value()?;
                lines.keys.insert(key.clone(), spanned.referenced.line());
                spanned.value
            } else if ["items", "metadata", "annotations"].contains(&key.as_str()) {
                let Located(value, inner) = input.next_value()?;
                lines.keys.extend(
                    inner
                        .keys
                        .into_iter()
                        .filter(|(key, _)| key != "apiVersion"),
                );
                if key == "items" {
                    lines.items = inner.items;
                }
                value
            } else {
                input.next_value()?
            };
            fields.insert(key, value);
        }
        Ok(Located(fields.into(), lines))
    }
}
