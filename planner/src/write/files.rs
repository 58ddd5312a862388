//! The next step as changes to manifests, for a cluster whose steps are commits.

use jiff::Timestamp;
use refit_crds::{capi::ObjectRef, names, upgrade::ClusterUpgrade};
use serde_json::{Value, json};

use crate::{
    cluster::{
        GroupKind, Input, Snapshot,
        releases::{Located, Owner},
    },
    copy,
    path::{
        self, NewTemplate, PlannedStep,
        add_ons::{self, PlannedMove},
    },
};

const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

#[derive(Clone, Debug, PartialEq)]
pub enum Change {
    /// A new machine template, which [`copy_of`] makes from the source.
    Copy {
        source: ObjectRef,
        name: String,
        spec: Value,
    },
    /// Gives what installs an add-on this version, in the field of that dotted path.
    Move {
        object: Located,
        field: &'static str,
        version: String,
    },
    /// Gives an object's fields, named by dotted paths, these values.
    Set {
        object: ObjectRef,
        fields: Vec<(&'static str, Value)>,
    },
}

/// The changes of the path's first step or move, that of the group last, or why files cannot state it.
pub fn next_step(
    upgrade: &ClusterUpgrade,
    snapshot: &Snapshot,
    now: Timestamp,
) -> Result<Vec<Change>, String> {
    let input = Input::new(upgrade, snapshot, now);
    let path = path::walk(input, None);
    if let Some(planned) = add_ons::moves(input, &path.steps).due() {
        return of_move(planned).map(|change| vec![change]);
    }
    let Some(step) = path.steps.first() else {
        return Ok(Vec::new());
    };
    let group = step.group;
    if snapshot.is_in_topology(group) {
        return Err(
            "the cluster is built from a ClusterClass, and only Refit can make its steps".into(),
        );
    }
    if step.in_place {
        let name = &group.name;
        return Err(format!(
            "{name} is upgraded in place, and only Refit can start such a step"
        ));
    }
    let source = snapshot.base_of(input.spec, group);
    let source = source.unwrap_or_else(|| group.template.clone());
    let mut fields = vec![(group.layout.version, json!(step.to))];
    let template = match step.template.clone() {
        NewTemplate::Blocked => return Err(why_unknown(snapshot, step, &source)),
        NewTemplate::Kept => None,
        NewTemplate::Copy(spec) if group.kind == GroupKind::Pool => Some(Change::Set {
            object: source,
            fields: vec![("spec", spec)],
        }),
        NewTemplate::Copy(spec) => {
            // Never the name of one of the manager's own copies, which it may delete.
            let name = copy::name(
                &input.spec.cluster_name,
                group,
                &step.to,
                &json!({"git": spec}),
            );
            fields.push((group.layout.template, json!(name)));
            Some(Change::Copy { source, name, spec })
        }
    };
    let object = group.object.clone();
    let revision = Change::Set { object, fields };
    Ok(template.into_iter().chain([revision]).collect())
}

fn of_move(planned: &PlannedMove) -> Result<Change, String> {
    let release = planned.release;
    if let Owner::Person(cause) = &release.owner {
        let (title, change) = (release.object.title(), String::from(planned.change()));
        return Err(format!(
            "{title} {cause}, so Refit leaves that to you: {change}"
        ));
    }
    let (object, field) = release.lever.clone();
    let version = planned.to.clone();
    Ok(Change::Move {
        object,
        field,
        version,
    })
}

fn why_unknown(snapshot: &Snapshot, step: &PlannedStep, source: &ObjectRef) -> String {
    let ObjectRef { kind, name, .. } = source;
    match snapshot.templates.contains_key(source) {
        false => format!("{kind} {name} is not among the files: add its folder with -f"),
        true => format!(
            "{kind} takes an id, and files do not tell that of {}: put the id in the map",
            step.image.name
        ),
    }
}

/// The source under another name and with another spec. A source that was exported from a cluster loses what the
/// cluster added, above all the label by which the manager would delete the template as its own.
pub fn copy_of(source: &Value, name: &str, spec: &Value) -> Value {
    let mut metadata = json!({"name": name});
    if let Some(namespace) = source["metadata"].get("namespace") {
        metadata["namespace"] = namespace.clone();
    }
    for (field, unwanted) in [("labels", names::COPY_LABEL), ("annotations", LAST_APPLIED)] {
        let Some(mut keys) = source["metadata"].get(field).cloned() else {
            continue;
        };
        let removed = keys.as_object_mut().and_then(|keys| keys.remove(unwanted));
        if removed.is_none() || keys != json!({}) {
            metadata[field] = keys;
        }
    }
    json!({"apiVersion": source["apiVersion"], "kind": source["kind"], "metadata": metadata, "spec": spec})
}
