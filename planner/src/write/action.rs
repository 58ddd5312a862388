//! The writes that the planner can ask for.

use k8s_openapi::api::core::v1::Taint;
use refit_crds::{
    capi::ObjectRef, history::History, logbook::Logbook, node::upgrade::NodeUpgradeSpec,
    roll::Revision, spare::SpareSpec,
};
use serde_json::Value;

use super::{kubeadm, patch::GroupPatch};
use crate::cluster::{BackupRequest, Fence, Floor, GateObject, Hold, Machine, releases::Located};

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
    /// A JSON merge patch of a Cluster with a topology, with the reason and message of each Event
    /// that tells of it.
    PatchTopology {
        patch: Value,
        events: Vec<(&'static str, String)>,
    },
    /// Creates or updates Refit's copy of a ClusterClass.
    ApplyClass(Value),
    Patch(Box<GroupPatch>),
    /// Sets the sizes between which the admission policy keeps a MachineSet.
    Bound {
        set: String,
        floor: Option<Floor>,
        ceiling: Option<u32>,
    },
    CreateSpare(Box<SpareSpec>),
    /// Fails if the spare has been claimed since it was read.
    DeleteSpare {
        name: String,
        resource_version: Option<String>,
    },
    /// Sets the condition behind a worker's readiness gate.
    SetGate {
        machine: String,
        open: bool,
        reason: &'static str,
        message: String,
    },
    /// Removes that condition, so that an upgraded worker is checked anew.
    ResetGate {
        machine: String,
    },
    /// Makes a Machine and its InfraMachine say what their node now runs, as the in-place hooks would.
    Restate {
        machine: String,
        infrastructure: ObjectRef,
        revision: Revision,
    },
    Hold {
        machine: String,
        hold: Hold,
    },
    /// Fails unless the API server refuses to delete this held Machine.
    ProveHold {
        machine: String,
    },
    /// Removes a control plane Machine of an abandoned template, which Cluster API would wait on for ever.
    DeleteMachine {
        machine: String,
    },
    /// Sets or removes an annotation of a Machine.
    Annotate {
        machine: String,
        key: &'static str,
        value: Option<String>,
    },
    /// A JSON merge patch of a Machine's KubeadmConfig.
    PatchConfig {
        config: String,
        patch: Value,
    },
    /// A JSON merge patch of a KubeadmConfigTemplate.
    PatchBootstrap {
        template: String,
        patch: Value,
    },
    /// Stores the history on the Cluster.
    Record(History),
    /// Stores the logbook on the Cluster, with the reason and message of each Event that tells of the change.
    Log {
        book: Box<Logbook>,
        events: Vec<(&'static str, String)>,
    },
    /// Has that backup taken, unless it is under way, or has only just failed.
    BackUp(BackupRequest),
    /// A JSON merge patch of what installs an add-on.
    PatchRelease {
        object: Located,
        patch: Value,
    },
    /// Sets what a new group of the Cluster may not be.
    FenceCluster(Fence),
    /// Removes `spec.givenUp` from the ClusterUpgrade, unless that has changed since it was read.
    EndGivenUp,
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
    /// Edits the ClusterConfiguration from which kubeadm joins and upgrades nodes.
    EditKubeadm(kubeadm::Edit),
}

impl Action {
    pub(super) fn annotate(machine: &Machine, key: &'static str, value: Option<&str>) -> Self {
        Self::Annotate {
            machine: machine.name.clone(),
            key,
            value: value.map(Into::into),
        }
    }
}

impl From<GroupPatch> for Action {
    fn from(patch: GroupPatch) -> Self {
        Self::Patch(Box::new(patch))
    }
}
