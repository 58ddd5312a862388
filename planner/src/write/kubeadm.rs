//! The parts of kubeadm's configuration that a KubeadmControlPlane keeps in step only while it is
//! replacing Machines itself.

use std::ops::Range;

use refit_crds::{roll::Roll, version::Version};
use serde_json::{Value, json};

use crate::cluster::Kubeadm;

/// Cluster API turns this feature gate on for these minors, unless the user has stated it
/// (`DefaultFeatureGates` in its control plane provider). Later kubeadms do not know it.
pub const LOCAL_MODE: &str = "ControlPlaneKubeletLocalMode";
const LOCAL_MODE_MINORS: Range<u64> = 31..36;

/// What a step does to [`LOCAL_MODE`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum GateChange {
    Add,
    Remove,
}

impl GateChange {
    pub(super) fn of(kubeadm: &Kubeadm, roll: &Roll) -> Option<Self> {
        let has_gate = |version: &Version| LOCAL_MODE_MINORS.contains(&version.minor().minor);
        match (has_gate(&roll.from.version), has_gate(&roll.to.version)) {
            _ if !kubeadm.feature_gates[LOCAL_MODE].is_null() => None,
            (false, true) => Some(Self::Add),
            (true, false) => Some(Self::Remove),
            (true, true) | (false, false) => None,
        }
    }

    /// As a JSON merge patch of a KubeadmConfig.
    pub(super) fn config_patch(self) -> Value {
        let gates = json!({LOCAL_MODE: (self == Self::Add).then_some(true)});
        json!({"spec": {"clusterConfiguration": {"featureGates": gates}}})
    }
}

/// A change to the ClusterConfiguration in the ConfigMap `kube-system/kubeadm-config`.
#[derive(Clone, Debug, PartialEq)]
pub enum Edit {
    /// A node refuses to join a cluster whose stated version is ahead of its kubeadm.
    Version(Version),
    Gate(GateChange),
}

impl Edit {
    pub fn apply(&self, configuration: &mut Value) {
        match self {
            Self::Version(version) => configuration["kubernetesVersion"] = json!(version),
            Self::Gate(GateChange::Add) => configuration["featureGates"][LOCAL_MODE] = json!(true),
            Self::Gate(GateChange::Remove) => remove_local_mode(configuration),
        }
    }
}

pub(super) fn remove_local_mode(configuration: &mut Value) {
    let Some(fields) = configuration.as_object_mut() else {
        return;
    };
    fields.retain(|field, value| match value.as_object_mut() {
        Some(gates) if field == "featureGates" => {
            gates.remove(LOCAL_MODE);
            !gates.is_empty()
        }
        _ => true,
    });
}
