//! Checks an item as the API server would, by walking the CRD's own schema.
//!
//! Messages never quote a value, which may be secret.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::LazyLock,
};

use kube::{CustomResourceExt, Resource};
use regex::Regex;
use serde_json::{Value, json};

use super::{NodeConfigItem, rules};
use crate::parse::{Malformed, parse_own};

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{field}: {problem}")]
pub struct Invalid {
    /// Such as `spec.files[0].mode`.
    pub field: String,
    pub problem: String,
}

/// Reads a manifest that no API server has checked.
pub fn read_item(object: &Value) -> Result<NodeConfigItem, Malformed> {
    let problems = validate(object);
    if problems.is_empty() {
        let mut object = object.clone();
        drop_nulls(&mut object["spec"]);
        return parse_own(&object);
    }
    Err(Malformed {
        subject: format!(
            "NodeConfigItem {}",
            object["metadata"]["name"]
                .as_str()
                .unwrap_or("without a name")
        ),
        problem: problems
            .iter()
            .map(Invalid::to_string)
            .collect::<Vec<_>>()
            .join("; "),
    })
}

fn drop_nulls(value: &mut Value) {
    match value {
        Value::Object(fields) => {
            fields.retain(|_, value| !value.is_null());
            fields.values_mut().for_each(drop_nulls);
        }
        Value::Array(entries) => entries.iter_mut().for_each(drop_nulls),
        _ => {}
    }
}

/// Everything for which strict validation would refuse the manifest of a NodeConfigItem.
pub fn validate(object: &Value) -> Vec<Invalid> {
    let mut walk = Walk::default();
    walk.check(&SCHEMA, object, "");
    walk.problems
}

static SCHEMA: LazyLock<Value> = LazyLock::new(|| {
    let definition = json!(NodeConfigItem::crd());
    json!({
        "type": "object",
        "required": ["apiVersion", "metadata", "spec"],
        "properties": {
            "apiVersion": {"enum": [NodeConfigItem::api_version(&())]},
            "kind": {"enum": [NodeConfigItem::kind(&())]},
            "metadata": {
                "type": "object",
                "required": ["name"],
                "properties": {"name": rules::text(rules::OBJECT_NAME, 253)},
                "x-kubernetes-preserve-unknown-fields": true,
            },
            "spec": definition["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"],
            "status": {"x-kubernetes-preserve-unknown-fields": true},
        },
    })
});

#[derive(Default)]
struct Walk {
    problems: Vec<Invalid>,
    patterns: BTreeMap<String, Regex>,
}

impl Walk {
    fn refuse(&mut self, field: &str, problem: impl Into<String>) {
        self.problems.push(Invalid {
            field: field.trim_start_matches('.').into(),
            problem: problem.into(),
        });
    }

    fn check(&mut self, schema: &Value, value: &Value, field: &str) {
        let (fits, wanted) = match schema["type"].as_str() {
            Some("object") => (value.is_object(), "a map"),
            Some("array") => (value.is_array(), "a list"),
            Some("string") => (value.is_string(), "text (put it in quotes)"),
            Some("integer") => (value.is_i64(), "a whole number"),
            Some("boolean") => (value.is_boolean(), "true or false"),
            _ if schema["x-kubernetes-int-or-string"] == true => (
                value.is_i64() || value.is_string(),
                "text or a whole number",
            ),
            _ => (true, ""),
        };
        if !fits {
            return self.refuse(field, format!("must be {wanted}"));
        }
        if let Some(allowed) = schema["enum"]
            .as_array()
            .filter(|allowed| !allowed.contains(value))
        {
            let names: Vec<_> = allowed.iter().filter_map(Value::as_str).collect();
            return self.refuse(field, format!("must be one of: {}", names.join(", ")));
        }
        match value {
            Value::Object(_) => self.check_fields(schema, value, field),
            Value::Array(entries) => self.check_entries(schema, entries, field),
            Value::String(text) => self.check_text(schema, text, field),
            Value::Number(number) => {
                self.check_size(
                    schema,
                    ["minimum", "maximum"],
                    number.as_f64().unwrap_or_default(),
                    field,
                    "be",
                );
            }
            Value::Bool(_) | Value::Null => {}
        }
        for rule in schema["x-kubernetes-validations"]
            .as_array()
            .into_iter()
            .flatten()
        {
            let twin = rules::CHECKS
                .iter()
                .find(|check| rule["message"] == check.message);
            let twin = twin.expect("the schema's rules all come from that list");
            if !twin.holds(value) {
                self.refuse(field, twin.message);
            }
        }
    }

    fn check_fields(&mut self, schema: &Value, object: &Value, field: &str) {
        for name in schema["required"]
            .as_array()
            .into_iter()
            .flatten()
            .filter_map(Value::as_str)
        {
            if object[name].is_null() {
                self.refuse(&format!("{field}.{name}"), "is required");
            }
        }
        let Some(fields) = object.as_object() else {
            return;
        };
        self.check_size(
            schema,
            ["minProperties", "maxProperties"],
            fields.len() as f64,
            field,
            "have a size of",
        );
        for (name, value) in fields {
            let field = format!("{field}.{}", name.escape_debug());
            match (
                schema["properties"].get(name),
                schema.get("additionalProperties"),
            ) {
                (Some(_), _) if value.is_null() => {}
                // The API server would drop a null from a map, and so widen a selector. Here it is refused.
                (Some(schema), _) | (None, Some(schema)) => self.check(schema, value, &field),
                (None, None) if schema["x-kubernetes-preserve-unknown-fields"] == true => {}
                (None, None) => self.refuse(&field, "is not a known field"),
            }
        }
    }

    fn check_entries(&mut self, schema: &Value, entries: &[Value], field: &str) {
        let Some(entry_schema) = schema.get("items") else {
            return;
        };
        self.check_size(
            schema,
            ["minItems", "maxItems"],
            entries.len() as f64,
            field,
            "have a length of",
        );
        let mut seen = BTreeSet::new();
        for (index, entry) in entries.iter().enumerate() {
            let field = format!("{field}[{index}]");
            self.check(entry_schema, entry, &field);
            if let Some(key) = schema["x-kubernetes-list-map-keys"][0].as_str()
                && entry[key].as_str().is_some_and(|name| !seen.insert(name))
            {
                self.refuse(&field, format!("repeats the {key} of an earlier entry"));
            }
        }
    }

    fn check_text(&mut self, schema: &Value, text: &str, field: &str) {
        self.check_size(
            schema,
            ["minLength", "maxLength"],
            text.chars().count() as f64,
            field,
            "have a length of",
        );
        let Some(pattern) = schema["pattern"].as_str() else {
            return;
        };
        let compile = || Regex::new(pattern).expect("the pattern is a constant");
        if !self
            .patterns
            .entry(pattern.into())
            .or_insert_with(compile)
            .is_match(text)
        {
            let problem = match pattern {
                rules::PATH => {
                    "must be an absolute path with no control character and no empty, . or .. part"
                        .into()
                }
                rules::LINE => "must be one line with no control character".into(),
                rules::BASE64 => "must be base64, on one line".into(),
                _ => format!("must match {pattern}"),
            };
            self.refuse(field, problem);
        }
    }

    fn check_size(
        &mut self,
        schema: &Value,
        [least, most]: [&str; 2],
        size: f64,
        field: &str,
        verb: &str,
    ) {
        if let Some(least) = schema[least].as_f64().filter(|least| size < *least) {
            self.refuse(field, format!("must {verb} at least {least}"));
        }
        if let Some(most) = schema[most].as_f64().filter(|most| size > *most) {
            self.refuse(field, format!("must {verb} at most {most}"));
        }
    }
}
