//! The schema of an item's spec, reduced to what a form needs.

use std::sync::LazyLock;

use kube::CustomResourceExt;
use refit_crds::node::NodeConfigItem;
use serde_json::{Value, json};

use super::help;
use crate::words::say;

/// The spec's fields in the order of the form, with their titles.
pub const PARTS: [(&str, &str); 19] = [
    ("priority", say("Priority")),
    ("nodeconfigselector", say("Node selector")),
    ("ntp", say("NTP")),
    ("runtimecfg", say("Container runtime")),
    ("sysctl", say("sysctl")),
    ("repositories", say("Package repositories")),
    ("packages", say("Packages")),
    ("files", say("Files and directories")),
    ("kubecerts", say("Certificate renewal")),
    ("certificates", say("Trusted certificates")),
    ("kernelarguments", say("Boot loader")),
    ("kernelmodules", say("Kernel modules")),
    ("systemdunits", say("systemd units")),
    ("kubelet", say("Kubelet")),
    ("users", say("Users")),
    ("kubeapi", say("API server")),
    ("swap", say("Swap")),
    ("proxy", say("HTTP proxy")),
    ("reboot", say("Reboots")),
];
/// Text that may be longer than this is a document, with lines.
const LINE_LIMIT: u64 = 16_384;

pub static SPEC: LazyLock<Shape> = LazyLock::new(|| {
    let definition = json!(NodeConfigItem::crd());
    let mut fields = record(
        &definition["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"],
    );
    fields.sort_by_key(|field| PARTS.iter().position(|(name, _)| *name == field.name));
    Shape::Record(fields)
});

pub enum Shape {
    Leaf(Leaf),
    Record(Vec<Field>),
    /// What the user adds and removes.
    Rows(Rows, Box<Shape>),
}

pub enum Leaf {
    Line,
    Document,
    /// A whole number if it reads as one, else text.
    Number,
    /// JSON if it reads as that, else text.
    Any,
    Choice(Vec<Value>),
}

#[derive(Clone, Copy, PartialEq)]
pub enum Rows {
    AtMostOne,
    List,
    /// Each row is a record of `key` and `value`.
    Map,
}

pub struct Field {
    pub name: String,
    pub help: String,
    pub required: bool,
    pub default: Value,
    pub shape: Shape,
}

fn record(schema: &Value) -> Vec<Field> {
    let field = |(name, own): (&String, &Value)| Field {
        name: name.clone(),
        help: help::for_form(own["description"].as_str().unwrap_or_default()),
        required: schema["required"]
            .as_array()
            .is_some_and(|names| names.contains(&json!(name))),
        default: own["default"].clone(),
        shape: match Shape::of(own) {
            record @ Shape::Record(_) => Shape::Rows(Rows::AtMostOne, record.into()),
            shape => shape,
        },
    };
    let mut fields: Vec<_> = schema["properties"]
        .as_object()
        .into_iter()
        .flatten()
        .map(field)
        .collect();
    fields.sort_by_key(|field| {
        (
            matches!(field.shape, Shape::Rows(..)),
            field.name != "name",
            !field.required,
        )
    });
    fields
}

impl Shape {
    fn of(schema: &Value) -> Self {
        let part = |name: &str, shape| Field {
            name: name.into(),
            help: String::new(),
            required: false,
            default: Value::Null,
            shape,
        };
        Self::Leaf(
            match (
                schema["type"].as_str(),
                schema["enum"].as_array(),
                schema.get("additionalProperties"),
            ) {
                (Some("object"), _, Some(values)) => {
                    let pair = vec![
                        part("key", Self::Leaf(Leaf::Line)),
                        part("value", Self::of(values)),
                    ];
                    return Self::Rows(Rows::Map, Self::Record(pair).into());
                }
                (Some("object"), ..) => return Self::Record(record(schema)),
                (Some("array"), ..) => {
                    return Self::Rows(Rows::List, Self::of(&schema["items"]).into());
                }
                (_, Some(allowed), _) => {
                    Leaf::Choice(allowed.iter().filter(|it| !it.is_null()).cloned().collect())
                }
                (Some("boolean"), ..) => Leaf::Choice(vec![json!(true), json!(false)]),
                (Some("string"), ..) if schema["maxLength"].as_u64() > Some(LINE_LIMIT) => {
                    Leaf::Document
                }
                (Some("string"), ..) => Leaf::Line,
                _ if schema["x-kubernetes-preserve-unknown-fields"] == true => Leaf::Any,
                _ => Leaf::Number,
            },
        )
    }

    #[cfg(test)]
    pub fn helps(&self) -> Vec<&str> {
        match self {
            Self::Leaf(_) => Vec::new(),
            Self::Rows(_, row) => row.helps(),
            Self::Record(fields) => {
                let helps = fields
                    .iter()
                    .flat_map(|field| field.shape.helps().into_iter().chain([&*field.help]));
                helps.filter(|help| !help.is_empty()).collect()
            }
        }
    }
}
