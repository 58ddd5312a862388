//! A node group of any kind. Its reader says here how it behaves, so that only `write/` has to ask
//! which kind it is.

use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use refit_crds::{
    capi::{AnyCondition, KubeadmControlPlane, ObjectRef},
    infrastructure::RefitMachineTemplate,
    names,
    roll::{Pace, Revision, Roll},
    upgrade::Role,
    version::Version,
};
use serde_json::Value;

use super::{fence::Fence, machine::Machine, reported::Reported};

/// The check by which Cluster API keeps workers of another minor from joining.
pub const SKEW_CHECK: &str = "KubeadmVersionSkew";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum GroupKind {
    ControlPlane,
    Hosted,
    Deployment,
    Pool,
}

/// Where a kind of object states its version and its machine template's name, as dotted paths.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Layout {
    pub version: &'static str,
    /// Empty for a kind that has none.
    pub template: &'static str,
}

/// How outdated Machines come to be replaced.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rollout {
    /// By Cluster API, at a pace that Refit can hold.
    Paced,
    /// Only after someone deletes one.
    OnDelete,
    /// By the infrastructure provider, from one object that is edited. Refit cannot hold it, cannot
    /// go back to the former object, and cannot tell which image a Machine has.
    ByProvider,
    /// There are none: a hosted or managed control plane upgrades itself.
    Hosted,
}

/// How far the admission policy lets a MachineSet shrink.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Floor {
    /// To the replicas of its MachineDeployment, whatever those are at the time.
    Desired,
    Machines(u32),
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct MachineSet {
    pub name: String,
    pub replicas: u32,
    pub floor: Option<Floor>,
    /// How far the admission policy lets it grow.
    pub ceiling: Option<u32>,
}

#[derive(Clone, Debug)]
pub struct Group {
    /// With a topology, a worker group's name in it.
    pub name: String,
    pub object: ObjectRef,
    pub kind: GroupKind,
    pub layout: Layout,
    pub role: Role,
    pub resource_version: Option<String>,
    pub version: Version,
    pub template: ObjectRef,
    pub replicas: u32,
    pub paused: bool,
    /// Its object does not yet say what the cluster's topology does.
    pub lags: bool,
    pub rollout: Rollout,
    /// `maxSurge` and `maxUnavailable`, as written.
    pub pace: Pace,
    pub readiness_gates: Vec<Value>,
    pub bootstrap: Option<ObjectRef>,
    /// The preflight checks that Cluster API is told to skip.
    pub skipped_checks: Vec<String>,
    /// The record of its last roll.
    pub roll: Option<Roll>,
    pub fence: Fence,
    /// Whether a GitOps tool applies its object.
    pub is_in_git: bool,
    /// Other field managers, each with the field of Refit's that it owns.
    pub rivals: Vec<(String, String)>,
    pub conditions: Vec<AnyCondition>,
    /// The oldest first.
    pub sets: Vec<MachineSet>,
    pub machines: Vec<Machine>,
    /// All that there is to go by, where Cluster API keeps no Machines for it.
    pub reported: Option<Reported>,
}

impl Group {
    /// The roll that is under way.
    pub fn running(&self) -> Option<&Roll> {
        self.roll.as_ref().filter(|roll| roll.held)
    }

    /// The group as it will be once it has this record, and the revision that the record aims at.
    pub fn under(&self, roll: Roll) -> Self {
        Self {
            version: roll.to.version.clone(),
            template: self.template.sibling(&roll.to.machine_template),
            roll: Some(roll),
            ..self.clone()
        }
    }

    pub fn is(&self, other: &Self) -> bool {
        self.object == other.object
    }

    pub fn is_kubeadm_control_plane(&self) -> bool {
        self.object.is::<KubeadmControlPlane>()
    }

    pub fn has_refit_machines(&self) -> bool {
        self.template.is::<RefitMachineTemplate>()
    }

    /// Whether Cluster API's in-place hooks would keep its Machines. A KubeadmControlPlane of fewer
    /// than three must have a surge, and so replaces one.
    pub fn can_use_hooks(&self) -> bool {
        self.role == Role::Worker || self.replicas >= 3
    }

    pub fn states(&self, revision: &Revision) -> bool {
        self.version == revision.version && self.template.name == revision.machine_template
    }

    /// Whether someone has undone the patch of Refit's last roll.
    pub fn is_put_back(&self) -> bool {
        let Some(Roll { from, to, .. }) = self.roll.as_ref().filter(|roll| !roll.adopted) else {
            return false;
        };
        let template = &self.template.name;
        let has_old_version = self.version != to.version && self.version == from.version;
        let has_old_template =
            *template != to.machine_template && *template == from.machine_template;
        self.version < to.version || has_old_version || has_old_template
    }

    /// How many Machines Cluster API may add ahead.
    pub fn surge(&self) -> u32 {
        let stated = self.pace.max_surge.as_ref();
        stated.map_or(1, |value| {
            hundredths(value, self.replicas.max(1)).div_ceil(100)
        })
    }

    /// How many Machines Cluster API may take out ahead of their replacements.
    pub fn budget(&self) -> u32 {
        let stated = self.pace.max_unavailable.as_ref();
        stated.map_or(0, |value| hundredths(value, self.replicas) / 100)
    }

    pub fn skips_skew_check(&self) -> bool {
        let mut skipped = self.skipped_checks.iter();
        skipped.any(|check| check == SKEW_CHECK || check == "All")
    }

    pub fn has_gate(&self) -> bool {
        self.readiness_gates.iter().any(is_our_gate)
    }

    /// Whether the Machine has the group's version and machine template. Like Cluster API, this
    /// takes a Machine of unknown origin as having the template.
    pub fn has_revision(&self, machine: &Machine) -> bool {
        let template = machine.template.as_ref();
        machine.version.as_ref() == Some(&self.version)
            && template.is_none_or(|template| *template == self.template.name)
    }

    /// Whether Cluster API will keep the Machine.
    pub fn is_current(&self, machine: &Machine) -> bool {
        // In place, its word lags behind each update, and a paused control plane gives none.
        let in_place = self.running().is_some_and(|roll| roll.in_place.is_some());
        self.has_revision(machine) && (in_place || !machine.is_called_outdated())
    }

    /// The Machines that are not being deleted.
    pub fn members(&self) -> impl Iterator<Item = &Machine> + Clone {
        let machines = self.machines.iter();
        machines.filter(|machine| machine.deleting.is_none())
    }

    /// The outdated members, unless Cluster API says that it will keep them.
    pub fn to_be_replaced(&self) -> impl Iterator<Item = &Machine> {
        self.outdated()
            .filter(|machine| !machine.is_called_up_to_date())
    }

    /// The members that are not current.
    pub fn outdated(&self) -> impl Iterator<Item = &Machine> + Clone {
        self.members().filter(|machine| !self.is_current(machine))
    }
}

/// A count or a percentage of `replicas`, in hundredths of a Machine.
fn hundredths(value: &IntOrString, replicas: u32) -> u32 {
    match value {
        IntOrString::Int(count) => count.unsigned_abs().saturating_mul(100),
        IntOrString::String(text) => match text.strip_suffix('%') {
            Some(percent) => percent.parse().unwrap_or(0u32).saturating_mul(replicas),
            None => text.parse().unwrap_or(0u32).saturating_mul(100),
        },
    }
}

pub fn is_our_gate(gate: &Value) -> bool {
    gate["conditionType"] == names::NODE_CHECKED
}
