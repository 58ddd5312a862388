//! Typed views of untyped objects, with errors that name the field.

use serde::{Serialize, de::DeserializeOwned};
use serde_json::Value;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{subject}: {problem}")]
pub struct Malformed {
    /// The object's kind and name.
    pub subject: String,
    pub problem: String,
}

impl Malformed {
    fn new(object: &Value, problem: String) -> Self {
        let kind = object["kind"].as_str().unwrap_or("object");
        let name = object["metadata"]["name"]
            .as_str()
            .unwrap_or("without a name");
        Self {
            subject: format!("{kind} {name}"),
            problem,
        }
    }
}

/// Reads `object` as a `T`.
pub fn parse<T: DeserializeOwned>(object: &Value) -> Result<T, Malformed> {
    serde_path_to_error::deserialize(object)
        .map_err(|error| Malformed::new(object, error.to_string()))
}

/// Reads one of Refit's own kinds. A status that cannot be read is left out, since it can be rebuilt.
pub fn parse_own<T: DeserializeOwned>(object: &Value) -> Result<T, Malformed> {
    parse(object).or_else(|_| {
        let mut bare = object.clone();
        bare.as_object_mut()
            .and_then(|fields| fields.remove("status"));
        parse(&bare)
    })
}

/// Reads one of Refit's own kinds from a file, refusing unknown fields of its spec as `kubectl apply` does.
pub fn parse_strictly<T: DeserializeOwned + Serialize>(object: &Value) -> Result<T, Malformed> {
    let parsed = parse_own(object)?;
    match dropped(&object["spec"], &serde_json::json!(parsed)["spec"]) {
        Some(path) => Err(Malformed::new(
            object,
            format!("spec{path} is not a known field"),
        )),
        None => Ok(parsed),
    }
}

/// The path of a value in `given` that did not survive parsing.
fn dropped(given: &Value, kept: &Value) -> Option<String> {
    match given {
        Value::Object(fields) => fields
            .iter()
            .find_map(|(key, value)| Some(format!(".{key}{}", dropped(value, &kept[key])?))),
        Value::Array(items) => items
            .iter()
            .enumerate()
            .find_map(|(at, item)| Some(format!("[{at}]{}", dropped(item, &kept[at])?))),
        scalar => (!scalar.is_null() && kept.is_null()).then(String::new),
    }
}
