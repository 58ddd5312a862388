//! An item as its editor has it: in the form or as YAML, with secret values left out.

use kube::{Resource, ResourceExt};
use refit_crds::{
    manifests::{self, RepeatedKeys},
    names::{CHANGED_BY_ANNOTATION, CREATED_BY_ANNOTATION},
    node::{ItemSpec, NodeConfigItem, read_item, validate},
};
use refit_planner::node::secrets;
use serde_json::{Value, json};

use super::fields::Fields;
use crate::{
    change,
    problem::{Problem, Result},
    words::say,
};

/// kubectl's copy of the item holds its secret values.
const UNSHOWN: [&str; 3] = [
    "kubectl.kubernetes.io/last-applied-configuration",
    CREATED_BY_ANNOTATION,
    CHANGED_BY_ANNOTATION,
];
const ROWS_LIMIT: usize = 10_000;

pub enum Draft {
    Form {
        name: String,
        /// Labels and annotations, which only the YAML shows.
        metadata: Value,
        fields: Fields,
    },
    Yaml(String),
}

fn manifest(metadata: Value, spec: Value) -> Value {
    let (api_version, kind) = (NodeConfigItem::api_version(&()), NodeConfigItem::kind(&()));
    json!({"apiVersion": api_version, "kind": kind, "metadata": metadata, "spec": spec})
}

/// The parts of an item that the editor changes, secret values included.
pub fn editable(item: &NodeConfigItem) -> Value {
    let mut annotations = item.annotations().clone();
    annotations.retain(|key, _| !UNSHOWN.contains(&key.as_str()));
    manifest(
        json!({"name": item.name_any(), "labels": item.labels(), "annotations": annotations}),
        json!(item.spec),
    )
}

/// The same, fit to be shown.
pub fn shown(item: &NodeConfigItem) -> Value {
    let mut shown = editable(item);
    shown["spec"] = json!(ItemSpec {
        config: secrets::hide(&item.spec.config).0,
        ..item.spec.clone()
    });
    shown["metadata"]
        .as_object_mut()
        .into_iter()
        .for_each(|fields| fields.retain(|_, value| *value != json!({})));
    shown
}

impl Draft {
    pub fn form_of(manifest: &Value) -> Self {
        let name = manifest["metadata"]["name"]
            .as_str()
            .unwrap_or_default()
            .into();
        Self::Form {
            name,
            metadata: manifest["metadata"].clone(),
            fields: Fields::of(&manifest["spec"]),
        }
    }

    pub fn posted(fields: Fields) -> Result<Self> {
        if fields.count_rows() > ROWS_LIMIT {
            return Err(Problem::invalid(say(
                "The form has too many rows. Edit the item as YAML.",
            )));
        }
        Ok(match fields.0.get("yaml") {
            Some(text) => Self::Yaml(text.clone()),
            None => {
                let metadata = serde_json::from_str(fields.text("metadata")).unwrap_or_default();
                Self::Form {
                    name: fields.text("name").trim().into(),
                    metadata,
                    fields,
                }
            }
        })
    }

    pub fn manifest(&self) -> Result<Value> {
        match self {
            Self::Form {
                name,
                metadata,
                fields,
            } => {
                let mut metadata = metadata.as_object().cloned().unwrap_or_default();
                metadata.insert("name".into(), json!(name));
                Ok(manifest(
                    metadata.into(),
                    fields.spec().map_err(Problem::invalid)?,
                ))
            }
            Self::Yaml(text) => {
                let mut objects = Vec::new();
                let keep = |object, _| objects.push(object);
                manifests::parse(text.as_bytes(), RepeatedKeys::Refuse, keep)
                    .map_err(Problem::invalid)?;
                let only = objects.pop().filter(|_| objects.is_empty());
                only.ok_or_else(|| Problem::invalid(say("Give exactly one NodeConfigItem.")))
            }
        }
    }

    /// The same item in the other kind of editor. What the form could not hold stays YAML.
    pub fn switched(&self) -> Result<Self> {
        let manifest = self.manifest()?;
        if let Self::Form { .. } = self {
            return Ok(Self::Yaml(change::yaml(&manifest)));
        }
        let form = Self::form_of(&manifest);
        match validate(&manifest).first() {
            Some(fault) if form.manifest().ok() != Some(manifest) => Err(Problem::invalid(fault)),
            _ => Ok(form),
        }
    }

    /// The item that would be stored, checked against the schema.
    pub fn item(&self, stored: Option<&NodeConfigItem>) -> Result<NodeConfigItem> {
        let mut manifest = self.manifest()?;
        if let Some(spec) = manifest.get_mut("spec") {
            secrets::restore(spec, &json!(stored.map(|item| &item.spec)))
                .map_err(Problem::invalid)?;
        }
        let mut item = read_item(&manifest)
            .map_err(|error| Problem::invalid(error.problem.replace("; ", "\n")))?;
        if stored.is_some_and(|stored| stored.name_any() != item.name_any()) {
            return Err(Problem::invalid(say(
                "An item cannot be renamed. Create a new one.",
            )));
        }
        (item.metadata.uid, item.metadata.deletion_timestamp) =
            (stored.and_then(ResourceExt::uid), None);
        Ok(item)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const ITEM: &str = "apiVersion: node.shturval.tech/v1beta2\nkind: NodeConfigItem\nmetadata: {name: a}\nspec:\n  swap: {}\n";

    #[test]
    fn yaml_as_people_paste_it_gives_the_same_item_or_a_cause() {
        let item = |text: String| Draft::Yaml(text).item(None).map_err(|problem| problem.text);
        let clean = item(ITEM.into()).unwrap();
        let list = json!({"kind": "List", "items": [clean]}).to_string();
        for text in [
            ITEM.replace('\n', "\r\n"),
            format!("\u{feff}{ITEM}"),
            format!("---\n---\n{ITEM}---\n"),
            list,
        ] {
            assert_eq!(item(text).as_ref(), Ok(&clean));
        }
        for (text, cause) in [
            (format!("{ITEM}---\n{ITEM}"), "exactly one"),
            (ITEM.replace("swap", "swop"), "spec.swop"),
        ] {
            assert!(item(text.clone()).unwrap_err().contains(cause), "{cause}");
            assert!(
                Draft::Yaml(text).switched().is_err(),
                "the form would lose part of it"
            );
        }
    }
}
