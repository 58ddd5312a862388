//! Reads a class of either API version, and applies its inline patches as Cluster API would.

use std::collections::BTreeMap;

use refit_crds::{
    capi::{ObjectRef, group_of},
    parse::parse,
};
use serde_json::{Value, json};

use super::go_template;
use crate::image::pointer;

#[derive(Clone, Debug, Default)]
pub struct Class {
    /// The user's class, also where the cluster is on Refit's copy of it.
    pub object: Value,
    /// Those of its templates that were read.
    pub templates: BTreeMap<ObjectRef, Value>,
    /// Refit's copy, as it is stored.
    pub copy: Option<Value>,
}

/// The part of a topology in which a group is listed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Section {
    ControlPlane,
    Deployments,
    Pools,
}

/// One group of a topology.
#[derive(Clone, Copy)]
pub struct Member<'a> {
    /// The Cluster's metadata.
    pub cluster: &'a Value,
    pub topology: &'a Value,
    pub section: Section,
    pub entry: &'a Value,
}

pub struct Rendered {
    pub object: Value,
    /// The places of the patches that Refit could not apply. An empty one stands for any.
    pub doubts: Vec<String>,
}

pub(super) fn items(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

/// The namespace, if one is stated, and the name of a topology's class.
pub fn class_of(topology: &Value) -> (Option<&str>, &str) {
    let (reference, name) = (&topology["classRef"], topology["class"].as_str());
    let namespace = reference["namespace"]
        .as_str()
        .or(topology["classNamespace"].as_str());
    (
        namespace,
        reference["name"].as_str().or(name).unwrap_or_default(),
    )
}

impl Section {
    pub const WORKERS: [Self; 2] = [Self::Deployments, Self::Pools];

    /// Its name among the built-in variables.
    fn noun(self) -> &'static str {
        match self {
            Self::ControlPlane => "controlPlane",
            Self::Deployments => "machineDeployment",
            Self::Pools => "machinePool",
        }
    }

    /// Where a topology, or a class's spec, has it.
    pub fn pointer(self) -> String {
        match self {
            Self::ControlPlane => "/controlPlane".into(),
            workers => format!("/workers/{}s", workers.noun()),
        }
    }

    pub fn entries(self, spec: &Value) -> &[Value] {
        let listed = spec.pointer(&self.pointer()).and_then(Value::as_array);
        listed.map_or(&[], Vec::as_slice)
    }
}

impl Member<'_> {
    /// The `matchResources` that select it.
    pub(super) fn selection(self) -> Value {
        match self.section {
            Section::ControlPlane => json!({"controlPlane": true}),
            workers => {
                json!({format!("{}Class", workers.noun()): {"names": [self.entry["class"]]}})
            }
        }
    }

    fn is_selected_by(self, resources: &Value) -> bool {
        if self.section == Section::ControlPlane {
            return resources["controlPlane"] == true;
        }
        let class = self.entry["class"].as_str().unwrap_or_default();
        let names = &resources[format!("{}Class", self.section.noun())]["names"];
        items(names).filter_map(Value::as_str).any(|name| {
            name == class
                || name
                    .strip_prefix('*')
                    .is_some_and(|end| class.ends_with(end))
                || name
                    .strip_suffix('*')
                    .is_some_and(|start| class.starts_with(start))
        })
    }
}

/// Where a part of a class names its template, in either API version.
pub(super) fn stated_reference<'a>(part: &'a Value, key: &str) -> &'a Value {
    let holder = match key {
        "" => part,
        key => part.get(key).unwrap_or(&part["template"][key]),
    };
    holder.get("templateRef").unwrap_or(&holder["ref"])
}

fn fill_defaults(value: &mut Value, schema: &Value) {
    if value.is_null() {
        *value = schema["default"].clone();
    }
    let Value::Object(fields) = value else {
        return;
    };
    for (key, inner) in schema["properties"].as_object().into_iter().flatten() {
        fill_defaults(fields.entry(key).or_insert(Value::Null), inner);
    }
    fields.retain(|_, field| !field.is_null());
}

impl Class {
    /// The templates from which groups get their machines.
    pub fn machine_templates(&self) -> Vec<ObjectRef> {
        let spec = &self.object["spec"];
        let workers = Section::WORKERS.iter().flat_map(|it| it.entries(spec));
        let workers = workers.map(|part| stated_reference(part, "infrastructure"));
        let control_plane = stated_reference(&spec["controlPlane"], "machineInfrastructure");
        let mut all: Vec<_> = workers
            .chain([control_plane])
            .filter_map(|it| parse(it).ok())
            .collect();
        all.sort();
        all.dedup();
        all
    }

    /// What the class says of the member's kind of group.
    pub(super) fn part(&self, member: Member) -> &Value {
        let spec = &self.object["spec"];
        if member.section == Section::ControlPlane {
            return &spec["controlPlane"];
        }
        let mut parts = member.section.entries(spec).iter();
        parts
            .find(|part| part["class"] == member.entry["class"])
            .unwrap_or(&Value::Null)
    }

    pub(super) fn machine_reference(&self, member: Member) -> &Value {
        match member.section {
            Section::ControlPlane => stated_reference(self.part(member), "machineInfrastructure"),
            _ => stated_reference(self.part(member), "infrastructure"),
        }
    }

    /// The template of the control plane's own object, or of a worker's bootstrap data.
    pub(super) fn bootstrap_reference(&self, member: Member) -> &Value {
        match member.section {
            Section::ControlPlane => stated_reference(self.part(member), ""),
            _ => stated_reference(self.part(member), "bootstrap"),
        }
    }

    /// All that the member's patches can read, with the cluster at that version.
    pub(super) fn variables(&self, member: Member, version: &str) -> Value {
        let mut all = json!({});
        let overrides = items(&member.entry["variables"]["overrides"]);
        for variable in items(&member.topology["variables"]).chain(overrides) {
            all[variable["name"].as_str().unwrap_or_default()] = variable["value"].clone();
        }
        for defined in items(&self.object["spec"]["variables"]) {
            let value = &mut all[defined["name"].as_str().unwrap_or_default()];
            fill_defaults(value, &defined["schema"]["openAPIV3Schema"]);
        }
        let (cluster, entry) = (member.cluster, member.entry);
        let topology = json!({"version": version, "class": self.object["metadata"]["name"]});
        all["builtin"] = json!({
            "cluster": {"name": cluster["name"], "namespace": cluster["namespace"], "topology": topology},
            member.section.noun(): {
                "version": version, "class": entry["class"], "topologyName": entry["name"], "replicas": entry["replicas"],
            },
        });
        all
    }

    /// The member's patches of a kind of template that are, or may be, turned on. Each comes with whether it is.
    pub(super) fn patches(
        &self,
        member: Member,
        reference: &ObjectRef,
        variables: &Value,
    ) -> Vec<(&Value, bool)> {
        let selects = |definition: &&Value| {
            let selector = &definition["selector"];
            let group = group_of(selector["apiVersion"].as_str().unwrap_or_default());
            selector["kind"] == reference.kind
                && group == reference.api_group
                && member.is_selected_by(&selector["matchResources"])
        };
        let mut found = Vec::new();
        for patch in items(&self.object["spec"]["patches"]) {
            let mut definitions = items(&patch["definitions"]).filter(selects).peekable();
            if definitions.peek().is_none() {
                continue;
            }
            let condition = patch["enabledIf"].as_str().unwrap_or("true");
            let is_on = go_template::render(condition, variables).map(|it| it.trim() == "true");
            let operations = definitions.flat_map(|definition| items(&definition["jsonPatches"]));
            found.extend(
                operations
                    .filter(|_| is_on != Some(false))
                    .map(|it| (it, is_on.is_some())),
            );
        }
        found
    }

    pub(super) fn render(
        &self,
        member: Member,
        reference: &ObjectRef,
        variables: &Value,
    ) -> Option<Rendered> {
        let mut object = json!({"spec": self.templates.get(reference)?["spec"]});
        let mut doubts = Vec::new();
        if items(&self.object["spec"]["patches"]).any(|patch| patch["external"].is_object()) {
            doubts.push(String::new());
        }
        for (operation, is_certain) in self.patches(member, reference, variables) {
            if !is_certain || apply(&mut object, operation, variables).is_none() {
                doubts.push(operation["path"].as_str().unwrap_or_default().into());
            }
        }
        Some(Rendered { object, doubts })
    }
}

pub(super) fn value_of(operation: &Value, variables: &Value) -> Option<Value> {
    let source = &operation["valueFrom"];
    if let Some(name) = source["variable"].as_str() {
        return variables
            .pointer(&pointer(name))
            .filter(|it| !it.is_null())
            .cloned();
    }
    match source["template"].as_str() {
        Some(template) => serde_saphyr::from_str(&go_template::render(template, variables)?).ok(),
        None => Some(operation["value"].clone()),
    }
}

fn apply(object: &mut Value, operation: &Value, variables: &Value) -> Option<()> {
    let value = value_of(operation, variables)?;
    let patch: json_patch::Patch =
        parse(&json!([{"op": operation["op"], "path": operation["path"], "value": value}])).ok()?;
    json_patch::patch(object, &patch).ok()?;
    object["spec"].is_object().then_some(())
}
