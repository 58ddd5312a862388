//! A cluster that is built from a ClusterClass. Refit writes nothing that the topology owns, so the
//! other backends' patches of groups become one patch of the Cluster. Only a step that is taken back
//! needs a write to its group, since a topology never lowers one.

use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use refit_crds::{
    capi::ObjectRef,
    names::{self, capi},
    roll::Revision,
    upgrade::Role,
};
use serde_json::{Value, json};

use super::{
    action::Action,
    patch::GroupPatch,
    topology_undo,
    variables::{self, set},
};
use crate::{
    cluster::{
        Group, Rollout, Snapshot, is_our_gate,
        topology::{Former, Record, Topology},
    },
    image::Field,
    path::{NewTemplate, PlannedStep, class},
};

/// The topology while it is being changed.
struct Draft<'a> {
    snapshot: &'a Snapshot,
    /// They give the images of the workers that follow a control plane's step.
    steps: &'a [PlannedStep<'a>],
    topology: Topology,
    events: Vec<(&'static str, String)>,
}

pub fn translate(snapshot: &Snapshot, steps: &[PlannedStep], actions: Vec<Action>) -> Vec<Action> {
    let Some(mut draft) = Draft::of(snapshot, steps) else {
        return actions;
    };
    let others = draft.take_all(actions);
    let undoing = topology_undo::of_groups(snapshot, &draft.topology);
    let copy = class::copy_in_need(snapshot, steps).filter(|copy| !copy.is_stored);
    let copy = copy.map(|copy| Action::ApplyClass(copy.wanted.clone()));
    others
        .into_iter()
        .chain(copy)
        .chain(draft.into_action())
        .chain(undoing)
        .collect()
}

/// As [`translate`], and hands the waiting groups to Cluster API. They have their images already.
pub fn release(snapshot: &Snapshot, actions: Vec<Action>) -> Vec<Action> {
    let Some(mut draft) = Draft::of(snapshot, &[]) else {
        return actions;
    };
    let others = draft.take_all(actions);
    snapshot
        .workers
        .iter()
        .for_each(|group| draft.defer(group, false));
    others.into_iter().chain(draft.into_action()).collect()
}

impl<'a> Draft<'a> {
    fn of(snapshot: &'a Snapshot, steps: &'a [PlannedStep<'a>]) -> Option<Self> {
        let topology = snapshot.topology.clone()?;
        Some(Self {
            snapshot,
            steps,
            topology,
            events: Vec::new(),
        })
    }

    fn into_action(self) -> Option<Action> {
        let (before, after) = (self.snapshot.topology.as_ref()?, self.topology);
        // The waiver lasts for the one write that lowers the version.
        let is_lowered = after.version < before.version;
        if after.spec == before.spec
            && after.records == before.records
            && !before.skips_version_check
        {
            return None;
        }
        let mut annotations = json!({names::ROLLS_ANNOTATION: json!(after.records).to_string()});
        if is_lowered || before.skips_version_check {
            annotations[capi::SKIP_VERSION_CHECK] = json!(is_lowered.then_some(names::MANAGER));
        }
        let metadata = json!({"resourceVersion": after.cluster["resourceVersion"], "annotations": annotations});
        let patch = json!({"metadata": metadata, "spec": {"topology": after.spec}});
        Some(Action::PatchTopology {
            patch,
            events: self.events,
        })
    }

    /// Takes the patches of the topology's groups, and gives back the other actions.
    fn take_all(&mut self, actions: Vec<Action>) -> Vec<Action> {
        let mut others = Vec::new();
        // A copy comes before its group's patch. The class makes its own, with the same image.
        let mut copy = None;
        for action in actions {
            match action {
                Action::CreateTemplate { .. } | Action::PatchPool { .. } => copy = Some(action),
                Action::Patch(patch) => {
                    let copy = copy.take();
                    let mut groups = self.snapshot.groups();
                    let group = groups.find(|group| group.object == patch.object);
                    if let Some(group) = group.filter(|group| self.topology.place(group).is_some())
                    {
                        let image = match &copy {
                            Some(Action::CreateTemplate { reference, object }) => {
                                self.spelling(reference, &object["spec"])
                            }
                            Some(Action::PatchPool {
                                reference, spec, ..
                            }) => self.spelling(reference, spec),
                            _ => None,
                        };
                        self.take(group, *patch, image);
                    } else {
                        // A group that was added beside the topology.
                        others.extend(copy);
                        others.push(Action::Patch(patch));
                    }
                }
                other => others.push(other),
            }
        }
        others
    }

    /// The image as a machine template with this spec names it, which is what the class's patch puts there.
    fn spelling(&self, reference: &ObjectRef, spec: &Value) -> Option<String> {
        let provider = self.snapshot.provider.as_ref().ok()?;
        Field::new(reference, &json!({"spec": spec}), &provider.spec).read()
    }

    fn take(&mut self, group: &Group, patch: GroupPatch, image: Option<String>) {
        self.events.extend(patch.event);
        let is_taken_back = patch
            .roll
            .as_ref()
            .is_some_and(|roll| roll.given_up.is_some());
        match &patch.revision {
            Some(revision) if is_taken_back => self.take_back(group, revision),
            Some(revision) => self.state(group, revision, image),
            None if patch.roll.as_ref().is_none_or(|roll| roll.adopted) => {
                self.record(group).former = None
            }
            None => {}
        }
        if patch.revision.is_some() {
            variables::tidy(&mut self.topology, self.snapshot);
        }
        if let Some(gates) = patch.readiness_gates {
            let is_gated = gates.iter().any(is_our_gate);
            self.borrow(group, "readinessGates", is_gated.then(|| json!(gates)));
        }
        let has_borrowed_budget = patch
            .roll
            .as_ref()
            .is_some_and(|roll| roll.max_unavailable.is_some());
        if !has_borrowed_budget {
            self.borrow(group, "rollout", None);
        } else if let Some(mut pace) = patch.pace {
            pace.max_surge.get_or_insert(IntOrString::Int(1));
            let mut rollout = self
                .entry(group)
                .map(|entry| entry["rollout"].clone())
                .unwrap_or_default();
            rollout["strategy"] = json!({"type": "RollingUpdate", "rollingUpdate": pace});
            self.borrow(group, "rollout", Some(rollout));
        }
        self.record(group).roll = patch.roll;
    }

    fn take_back(&mut self, group: &Group, revision: &Revision) {
        let Some(Former { image, .. }) = self.topology.former(group).cloned() else {
            return;
        };
        // A step that has set no image has none to take back.
        if self.record(group).image.is_some() {
            self.give_image(group, revision, &image);
            self.record(group).image = Some(image.clone());
        }
        if revision.version == self.topology.version {
            return;
        }
        if group.role == Role::Worker {
            return self.defer(group, true);
        }
        self.set_version(revision);
        for worker in &self.snapshot.workers {
            // Its image for the abandoned version must go with the deferral.
            let actual = self.topology.actual.get(&worker.name);
            let image = actual.and_then(|actual| actual.image.clone());
            if let Some(image) = image.filter(|_| self.topology.stated_image(worker).is_some()) {
                self.set_image(worker, &image);
            }
            self.defer(worker, false);
        }
    }

    fn set_version(&mut self, revision: &Revision) {
        self.topology.version = revision.version.clone();
        self.topology.spec["version"] = json!(revision.version);
    }

    fn give_image(&mut self, group: &Group, revision: &Revision, image: &str) {
        self.set_image(group, image);
        if group.role == Role::ControlPlane {
            let workers_wait = revision.version != self.topology.version;
            variables::share_image(&mut self.topology, self.snapshot, image, workers_wait);
        }
    }

    fn state(&mut self, group: &Group, revision: &Revision, image: Option<String>) {
        if group.running().is_none() {
            let actual = self.topology.actual.get(&group.name);
            let former = actual
                .filter(|_| matches!(group.rollout, Rollout::Paced | Rollout::OnDelete))
                .map(|actual| Former {
                    machine_template: actual.template.name.clone(),
                    image: actual.image.clone().unwrap_or_default(),
                });
            self.record(group).former = former;
        }
        if let Some(image) = &image {
            self.give_image(group, revision, image);
        }
        self.record(group).image.clone_from(&image);
        self.defer(group, false);
        if group.role != Role::ControlPlane || revision.version == self.topology.version {
            return;
        }
        self.set_version(revision);
        self.snapshot
            .workers
            .iter()
            .for_each(|worker| self.defer(worker, true));
        // Cluster API passes nothing on to a group that waits for its version. So its image can be
        // stated now, and no moment pairs the new version with the old image, whoever ends the wait.
        for step in self.steps {
            if let NewTemplate::Copy(spec) = &step.template
                && step.group.role == Role::Worker
                && step.to == revision.version
                && let Some(image) = self.spelling(&step.group.template, spec)
            {
                self.set_image(step.group, &image);
            }
        }
    }

    fn record(&mut self, group: &Group) -> &mut Record {
        self.topology.records.entry(group.name.clone()).or_default()
    }

    fn entry(&mut self, group: &Group) -> Option<&mut Value> {
        variables::entry(&mut self.topology, group)
    }

    fn set_image(&mut self, group: &Group, image: &str) {
        variables::override_image(&mut self.topology, group, image);
    }

    /// A user's own deferral stays.
    fn defer(&mut self, group: &Group, wanted: bool) {
        let value = match self.topology.deferred_by(group) {
            None if wanted => names::MANAGER.into(),
            Some(names::MANAGER) if !wanted => Value::Null,
            _ => return,
        };
        if let Some(entry) = self.entry(group) {
            set(
                entry,
                &["metadata", "annotations", capi::DEFER_UPGRADE],
                value,
            );
        }
    }

    /// Overrides a field of a group, or with `None` gives it back as the user had it.
    fn borrow(&mut self, group: &Group, field: &str, value: Option<Value>) {
        let users = self
            .topology
            .entry(group)
            .map(|entry| entry[field].clone())
            .unwrap_or_default();
        let borrowed = &mut self.record(group).borrowed;
        if value.is_some() {
            borrowed.entry(field.into()).or_insert(users);
        }
        if let Some(value) = value.or_else(|| borrowed.remove(field))
            && let Some(entry) = self.entry(group)
        {
            set(entry, &[field], value);
        }
    }
}
