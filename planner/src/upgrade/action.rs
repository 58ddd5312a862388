//! The writes that the planner can ask for.

use k8s_openapi::{api::core::v1::Taint, apimachinery::pkg::util::intstr::IntOrString};
use refit_crds::{
    capi::ObjectRef,
    history::History,
    names,
    node::upgrade::NodeUpgradeSpec,
    roll::{Pace, Revision, Roll},
    spare::{SpareSpec, SpareVM},
    upgrade::Role,
};
use serde_json::{Value, json};

use super::{
    GateObject, Group, GroupKind,
    snapshot::{SKEW_CHECK, is_our_gate},
};

#[derive(Clone, Debug, PartialEq)]
pub enum Action {
    /// `object` has a spec, labels, annotations and an owner; the caller knows the API version.
    CreateTemplate {
        reference: ObjectRef,
        object: Value,
    },
    DeleteTemplate(ObjectRef),
    /// Gives a MachinePool's infrastructure this spec. It has no template to copy.
    PatchPool {
        reference: ObjectRef,
        resource_version: Value,
        spec: Value,
    },
    /// A JSON merge patch of a Cluster with a topology, with the reason and message of each Event that tells of it.
    PatchTopology {
        patch: Value,
        events: Vec<(&'static str, String)>,
    },
    CreateSpare(Box<SpareSpec>),
    /// Fails if the spare has been claimed since it was read.
    DeleteSpare {
        name: String,
        resource_version: Option<String>,
    },
    /// Sets the condition behind a worker's readiness gate.
    MarkChecked {
        machine: String,
        passed: bool,
        reason: &'static str,
        message: String,
    },
    /// Removes that condition, so that an upgraded worker is checked anew.
    Uncheck {
        machine: String,
    },
    /// Makes a Machine and its InfraMachine say what their node now runs, as the in-place hooks would.
    Restate {
        machine: String,
        infrastructure: ObjectRef,
        revision: Revision,
    },
    /// Places or lifts the hold on a Machine.
    Hold {
        machine: String,
        held: bool,
    },
    /// Fails unless the API server refuses to delete this held Machine.
    ProveHold {
        machine: String,
    },
    /// Removes a control plane Machine of an abandoned template, which Cluster API would wait on for ever.
    DeleteMachine {
        machine: String,
    },
    Patch(Box<GroupPatch>),
    /// Sets or removes an annotation of a Machine.
    Annotate {
        machine: String,
        key: &'static str,
        value: Option<String>,
    },
    /// Removes the certificate expiry that Cluster API has cached on a KubeadmConfig.
    ForgetExpiry {
        config: String,
    },
    /// A JSON merge patch of a KubeadmConfigTemplate.
    PatchBootstrap {
        template: String,
        patch: Value,
    },
    /// Stores the history on the Cluster.
    Record(History),
    /// Sets or removes an annotation of a Node, in the workload cluster like those below.
    MarkNode {
        node: String,
        key: &'static str,
        value: Option<String>,
    },
    /// Writes or deletes a Node's NodeUpgrade.
    OrderUpgrade {
        node: String,
        order: Option<NodeUpgradeSpec>,
    },
    TaintNode {
        node: String,
        resource_version: Option<String>,
        taints: Vec<Taint>,
    },
    StartJob {
        object: GateObject,
        job: Value,
    },
}

impl Action {
    pub(super) fn delete_spare(spare: &SpareVM) -> Self {
        let (name, resource_version) = (
            spare.metadata.name.clone(),
            spare.metadata.resource_version.clone(),
        );
        Self::DeleteSpare {
            name: name.unwrap_or_default(),
            resource_version,
        }
    }
}

/// One write to a group. It never holds `spec.replicas`.
#[derive(Clone, Debug, PartialEq)]
pub struct GroupPatch {
    pub group: String,
    pub kind: GroupKind,
    /// The patch fails if the group has changed since it was read.
    pub resource_version: Option<String>,
    pub roll: Option<Roll>,
    /// The version and the machine template, which change together or not at all.
    pub revision: Option<Revision>,
    pub readiness_gates: Option<Vec<Value>>,
    pub max_unavailable: Option<IntOrString>,
    /// The whole of `rollingUpdate`.
    pub pace: Option<Pace>,
    pub paused: Option<bool>,
    /// The checks that Cluster API is to skip from now on.
    pub skipped_checks: Option<Vec<String>>,
    /// The reason and message of the Event that tells of it.
    pub event: Option<(&'static str, String)>,
}

impl GroupPatch {
    /// Writes the record, and keeps a worker group's readiness gate for as long as the roll is held
    /// or the handoff is on.
    pub(super) fn recording(group: &Group, roll: Option<Roll>) -> Self {
        let held = group.role == Role::Worker && roll.as_ref().is_some_and(|roll| roll.held);
        let gated = !group.is_pool() && (group.keeps_gate || held);
        let skips = |roll: &Option<Roll>| roll.as_ref().is_some_and(|roll| roll.skips_skew_check);
        let users_own = group
            .skipped_checks
            .iter()
            .filter(|check| *check != SKEW_CHECK)
            .cloned();
        let skipped_checks = users_own.chain(skips(&roll).then(|| SKEW_CHECK.into()));
        let skipped_checks = (skips(&roll) != skips(&group.roll)).then(|| skipped_checks.collect());
        let others = group
            .readiness_gates
            .iter()
            .filter(|gate| !is_our_gate(gate))
            .cloned();
        let gates = others.chain(gated.then(|| json!({"conditionType": names::NODE_CHECKED})));
        Self {
            group: group.name.clone(),
            kind: group.kind.clone(),
            resource_version: group.resource_version.clone(),
            roll,
            revision: None,
            readiness_gates: (gated != group.has_gate()).then(|| gates.collect()),
            max_unavailable: None,
            pace: None,
            paused: None,
            skipped_checks,
            event: None,
        }
    }

    /// As a JSON merge patch.
    pub fn to_json(&self) -> Value {
        let record = self.roll.as_ref().map(|roll| json!(roll).to_string());
        let mut patch = json!({"metadata": {"resourceVersion": self.resource_version, "annotations": {names::ROLL_ANNOTATION: record}}});
        if let Some(Revision {
            version,
            machine_template,
            ..
        }) = &self.revision
        {
            let reference = json!({"name": machine_template});
            patch["spec"] = match self.kind {
                GroupKind::ControlPlane { flat: true, .. } => {
                    json!({"version": version, "machineTemplate": {"infrastructureRef": reference}})
                }
                GroupKind::ControlPlane { .. } => {
                    json!({"version": version, "machineTemplate": {"spec": {"infrastructureRef": reference}}})
                }
                _ => {
                    json!({"template": {"spec": {"version": version, "infrastructureRef": reference}}})
                }
            };
        }
        if let Some(gates) = &self.readiness_gates {
            patch["spec"]["template"]["spec"]["readinessGates"] =
                json!((!gates.is_empty()).then_some(gates));
        }
        if let Some(checks) = &self.skipped_checks {
            patch["metadata"]["annotations"][names::capi::SKIP_PREFLIGHT] =
                json!((!checks.is_empty()).then(|| checks.join(",")));
        }
        if let Some(value) = &self.max_unavailable {
            patch["spec"]["rollout"]["strategy"]["rollingUpdate"]["maxUnavailable"] = json!(value);
        }
        if let Some(Pace {
            max_surge,
            max_unavailable,
        }) = &self.pace
        {
            patch["spec"]["rollout"]["strategy"]["rollingUpdate"] =
                json!({"maxSurge": max_surge, "maxUnavailable": max_unavailable});
        }
        if let Some(paused) = self.paused {
            patch["metadata"]["annotations"][names::capi::PAUSED] =
                json!(paused.then_some(names::MANAGER));
        }
        patch
    }
}

impl From<GroupPatch> for Action {
    fn from(patch: GroupPatch) -> Self {
        Self::Patch(Box::new(patch))
    }
}
