//! One write to a group. It never holds `spec.replicas`.

use refit_crds::{
    capi::ObjectRef,
    names,
    roll::{Pace, Revision, Roll},
};
use serde_json::{Value, json};

use crate::cluster::{Fence, Group, Layout, SKEW_CHECK, is_our_gate};

/// `None` leaves a field as it is.
#[derive(Clone, Debug, PartialEq)]
pub struct GroupPatch {
    pub object: ObjectRef,
    layout: Layout,
    /// The patch fails if the group has changed since it was read.
    resource_version: Option<String>,
    /// The record, which is always written.
    pub roll: Option<Roll>,
    /// The version and the machine template, which change together or not at all.
    pub revision: Option<Revision>,
    pub fence: Option<Fence>,
    pub readiness_gates: Option<Vec<Value>>,
    /// The whole of `rollingUpdate`.
    pub pace: Option<Pace>,
    pub paused: Option<bool>,
    /// The checks that Cluster API is to skip from now on.
    pub skipped_checks: Option<Vec<String>>,
    /// The reason and message of the Event that tells of it.
    pub event: Option<(&'static str, String)>,
}

impl GroupPatch {
    /// Writes the record, with the waiver that it states, and adds or removes Refit's readiness gate.
    pub(super) fn recording(group: &Group, roll: Option<Roll>, gated: bool) -> Self {
        let skips = |roll: &Option<Roll>| roll.as_ref().is_some_and(|roll| roll.skips_skew_check);
        let mut checks = group.skipped_checks.clone();
        checks.retain(|check| check != SKEW_CHECK);
        checks.extend(skips(&roll).then(|| SKEW_CHECK.into()));

        let mut gates = group.readiness_gates.clone();
        gates.retain(|gate| !is_our_gate(gate));
        gates.extend(gated.then(|| json!({"conditionType": names::NODE_CHECKED})));
        Self {
            object: group.object.clone(),
            layout: group.layout,
            resource_version: group.resource_version.clone(),
            skipped_checks: (skips(&roll) != skips(&group.roll)).then_some(checks),
            roll,
            revision: None,
            fence: None,
            readiness_gates: (gated != group.has_gate()).then_some(gates),
            pace: None,
            paused: None,
            event: None,
        }
    }

    /// The patch, unless the group has all of it already.
    pub(super) fn if_needed(self, group: &Group) -> Option<Self> {
        let nothing = Self::recording(group, group.roll.clone(), group.has_gate());
        (self != nothing).then_some(self)
    }

    /// As a JSON merge patch.
    pub fn to_json(&self) -> Value {
        let mut annotations = self.fence.as_ref().map_or(json!({}), Fence::annotations);
        annotations[names::ROLL_ANNOTATION] =
            json!(self.roll.as_ref().map(|roll| json!(roll).to_string()));
        if let Some(checks) = &self.skipped_checks {
            annotations[names::capi::SKIP_PREFLIGHT] =
                json!((!checks.is_empty()).then(|| checks.join(",")));
        }
        if let Some(paused) = self.paused {
            annotations[names::capi::PAUSED] = json!(paused.then_some(names::MANAGER));
        }
        let mut patch = json!({"metadata": {"resourceVersion": self.resource_version, "annotations": annotations}});
        let mut set = |path: &str, value: Value| {
            *path
                .split('.')
                .fold(&mut patch, |parent, key| &mut parent[key]) = value;
        };
        if let Some(revision) = &self.revision {
            set(self.layout.version, json!(revision.version));
            if !self.layout.template.is_empty() {
                set(self.layout.template, json!(revision.machine_template));
            }
        }
        if let Some(gates) = &self.readiness_gates {
            set(
                "spec.template.spec.readinessGates",
                json!((!gates.is_empty()).then_some(gates)),
            );
        }
        if let Some(Pace {
            max_surge,
            max_unavailable,
        }) = &self.pace
        {
            let pace = json!({"maxSurge": max_surge, "maxUnavailable": max_unavailable});
            set("spec.rollout.strategy.rollingUpdate", pace);
        }
        patch
    }
}
