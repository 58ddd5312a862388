//! Turns the planner's patches of groups into one patch of the Cluster.

use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use refit_crds::{
    capi::ObjectRef,
    names::{self, capi},
    upgrade::Role,
};
use serde_json::{Value, json};

use super::{Topology, list};
use crate::{
    image::Field,
    upgrade::{
        Action, Group, GroupPatch, PlannedStep, Snapshot, hold, path::NewTemplate,
        snapshot::is_our_gate,
    },
};

/// `steps` give the images of the workers that follow a control plane's step.
pub fn translate(snapshot: &Snapshot, steps: &[PlannedStep], actions: Vec<Action>) -> Vec<Action> {
    rewrite(snapshot, steps, actions, |_| {})
}

/// As [`translate`], and hands the waiting groups to Cluster API. They have their images already.
pub fn release(snapshot: &Snapshot, actions: Vec<Action>) -> Vec<Action> {
    rewrite(snapshot, &[], actions, |topology| {
        snapshot
            .workers
            .iter()
            .for_each(|group| topology.defer(group, false))
    })
}

fn rewrite(
    snapshot: &Snapshot,
    steps: &[PlannedStep],
    actions: Vec<Action>,
    finish: impl FnOnce(&mut Topology),
) -> Vec<Action> {
    let Some(before) = &snapshot.topology else {
        return actions;
    };
    let (mut topology, mut others, mut events, mut image) =
        (before.clone(), Vec::new(), Vec::new(), None);
    let owned = |name: &str| {
        snapshot
            .groups()
            .find(|group| group.name == name && before.place(group).is_some())
    };
    let mut copy = None;
    for action in actions {
        match action {
            Action::CreateTemplate { reference, object } => {
                image = spelling(snapshot, &reference, &object["spec"]);
                copy = Some(Action::CreateTemplate { reference, object });
            }
            Action::Patch(patch) => match owned(&patch.group) {
                Some(group) => {
                    copy = None;
                    events.extend(patch.event.clone());
                    topology.take(snapshot, steps, group, *patch, image.take());
                }
                // A MachineDeployment that was added beside the topology.
                None => others.extend(copy.take().into_iter().chain([Action::Patch(patch)])),
            },
            other => others.push(other),
        }
    }
    finish(&mut topology);
    if topology.spec != before.spec || topology.records != before.records {
        let annotations = json!({names::ROLLS_ANNOTATION: json!(topology.records).to_string()});
        let metadata =
            json!({"resourceVersion": topology.resource_version, "annotations": annotations});
        let patch = json!({"metadata": metadata, "spec": {"topology": topology.spec}});
        others.push(Action::PatchTopology { patch, events });
    }
    others
}

/// The image as a machine template with this spec names it, which is what the class's patch puts there.
fn spelling(snapshot: &Snapshot, reference: &ObjectRef, spec: &Value) -> Option<String> {
    Field::new(
        reference,
        &json!({"spec": spec}),
        &snapshot.provider.as_ref().ok()?.spec,
    )
    .read()
}

/// Sets a field, or removes it for an empty value: the schema refuses empty objects and lists.
fn set(parent: &mut Value, path: &[&str], value: Value) {
    let [key, rest @ ..] = path else {
        return *parent = value;
    };
    set(&mut parent[*key], rest, value);
    if let Some(fields) = parent
        .as_object_mut()
        .filter(|it| [Value::Null, json!({}), json!([])].contains(&it[*key]))
    {
        fields.remove(*key);
    }
}

fn set_variable(parent: &mut Value, path: &[&str], name: &str, value: &str) {
    let mut variables = list(path.iter().fold(&*parent, |value, key| &value[key])).to_vec();
    match variables
        .iter_mut()
        .find(|variable| variable["name"] == name)
    {
        Some(variable) => variable["value"] = value.into(),
        None => variables.push(json!({"name": name, "value": value})),
    }
    set(parent, path, variables.into());
}

impl Topology {
    fn entry(&mut self, group: &Group) -> Option<&mut Value> {
        match group.role {
            Role::ControlPlane => Some(&mut self.spec["controlPlane"]),
            Role::Worker => self
                .place(group)
                .and_then(|place| self.spec.pointer_mut(&place)),
        }
    }

    fn take(
        &mut self,
        snapshot: &Snapshot,
        steps: &[PlannedStep],
        group: &Group,
        patch: GroupPatch,
        image: Option<String>,
    ) {
        if let Some(revision) = patch.revision {
            if let Some(image) = &image {
                self.set_image(group, image);
            }
            self.records
                .entry(group.name.clone())
                .or_default()
                .image
                .clone_from(&image);
            self.defer(group, false);
            if group.role == Role::ControlPlane && revision.version != self.version {
                self.spec["version"] = json!(revision.version);
                // A group that is added later has no override.
                image.iter().for_each(|image| {
                    set_variable(&mut self.spec, &["variables"], &self.variable, image)
                });
                snapshot
                    .workers
                    .iter()
                    .for_each(|worker| self.defer(worker, true));
                // Cluster API passes nothing on to a group that waits for its version. So its image can be stated
                // now, and no moment pairs the new version with the old image, whoever ends the wait.
                for step in steps
                    .iter()
                    .filter(|step| step.group.role == Role::Worker && step.to == revision.version)
                {
                    if let NewTemplate::Copy(spec) = &step.template
                        && let Some(image) = spelling(snapshot, &step.group.template, spec)
                    {
                        self.set_image(step.group, &image);
                    }
                }
            }
        }
        if let Some(gates) = patch.readiness_gates {
            self.borrow(
                group,
                "readinessGates",
                gates.iter().any(is_our_gate).then(|| json!(gates)),
            );
        }
        let holds_budget = patch
            .roll
            .as_ref()
            .is_some_and(|roll| roll.max_unavailable.is_some());
        if patch.max_unavailable == Some(hold::NO_BUDGET) {
            let pace = json!({"maxSurge": group.pace.max_surge.clone().unwrap_or(IntOrString::Int(1)), "maxUnavailable": 0});
            let mut rollout = self
                .entry(group)
                .map(|entry| entry["rollout"].clone())
                .unwrap_or_default();
            rollout["strategy"] = json!({"type": "RollingUpdate", "rollingUpdate": pace});
            self.borrow(group, "rollout", Some(rollout));
        } else if !holds_budget {
            self.borrow(group, "rollout", None);
        }
        self.records.entry(group.name.clone()).or_default().roll = patch.roll;
    }

    fn set_image(&mut self, group: &Group, image: &str) {
        let name = self.variable.clone();
        if let Some(entry) = self.entry(group) {
            set_variable(entry, &["variables", "overrides"], &name, image);
        }
    }

    /// A user's own deferral stays.
    fn defer(&mut self, group: &Group, wanted: bool) {
        let path = ["metadata", "annotations", capi::DEFER_UPGRADE];
        let Some(entry) = self
            .place(group)
            .and_then(|place| self.spec.pointer_mut(&place))
        else {
            return;
        };
        match path.iter().fold(&*entry, |value, key| &value[key]).as_str() {
            None if wanted => set(entry, &path, names::MANAGER.into()),
            Some(names::MANAGER) if !wanted => set(entry, &path, Value::Null),
            _ => {}
        }
    }

    /// Overrides a field of a worker group, or with `None` gives it back as the user had it.
    fn borrow(&mut self, group: &Group, field: &str, value: Option<Value>) {
        let Some(entry) = self
            .place(group)
            .and_then(|place| self.spec.pointer_mut(&place))
        else {
            return;
        };
        let borrowed = &mut self.records.entry(group.name.clone()).or_default().borrowed;
        if value.is_some() {
            borrowed
                .entry(field.into())
                .or_insert_with(|| entry[field].clone());
        }
        if let Some(value) = value.or_else(|| borrowed.remove(field)) {
            set(entry, &[field], value);
        }
    }
}
