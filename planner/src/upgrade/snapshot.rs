//! A cluster as the planner sees it.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use refit_crds::{
    capi::{AnyCondition, KubeadmControlPlane, ObjectRef},
    finding::Finding,
    history::History,
    infrastructure::RefitMachineTemplate,
    names,
    node::handoff,
    provider::InfrastructureProvider,
    release::Offer,
    roll::{Pace, Roll},
    spare::SpareVM,
    upgrade::Role,
    version::{Minor, Version},
};
use serde_json::Value;

use super::{Hooks, Inspection, Node, Workload, hold, topology::Topology};
use crate::image::Field;

/// The check by which Cluster API keeps workers of another minor from joining.
pub const SKEW_CHECK: &str = "KubeadmVersionSkew";

#[derive(Clone, Debug)]
pub struct Snapshot {
    /// False for manifests, which have no Machines and no word from the platform.
    pub live: bool,
    pub cluster_uid: Option<String>,
    pub paused: bool,
    pub control_plane: Group,
    pub workers: Vec<Group>,
    /// The MachinePools that Refit cannot roll.
    pub pools: Vec<String>,
    /// The machine templates that groups name, and Refit's copies.
    pub templates: BTreeMap<ObjectRef, Value>,
    /// Machine templates that MachineSets or other clusters refer to.
    pub referenced: BTreeSet<ObjectRef>,
    /// The provider, or why it cannot be used.
    pub provider: Result<InfrastructureProvider, Finding>,
    /// What was noticed while reading.
    pub findings: Vec<Finding>,
    pub inspection: Option<Arc<Inspection>>,
    /// The inside of the cluster, or why it was not read.
    pub workload: Result<Workload, String>,
    /// The workers' KubeadmConfigTemplates by name, where the handoff is involved.
    pub bootstrap: BTreeMap<String, Value>,
    pub history: Option<History>,
    /// Whether etcd runs on the control plane nodes, at the version that their kubeadm picks.
    pub etcd_follows_kubeadm: bool,
    /// The kubeadm JoinConfiguration of the control plane.
    pub control_plane_join: Value,
    /// Read only for an upgrade in place.
    pub hooks: Option<Hooks>,
    /// What the cluster's release channel has given it.
    pub offer: Option<Offer>,
    pub topology: Option<Topology>,
    /// Read before the Machines, so that a spare that is claimed meanwhile is not made again.
    pub spares: Vec<SpareVM>,
}

impl Snapshot {
    pub fn groups(&self) -> impl Iterator<Item = &Group> {
        std::iter::once(&self.control_plane).chain(&self.workers)
    }

    pub fn is_on_hosts(&self) -> bool {
        self.provider
            .as_ref()
            .is_ok_and(|provider| provider.spec.is_hosts())
    }

    /// Gives each Machine its Node.
    pub fn attach(&mut self, mut nodes: BTreeMap<String, Node>) {
        let groups = std::iter::once(&mut self.control_plane).chain(&mut self.workers);
        for machine in groups.flat_map(|group| &mut group.machines) {
            machine.node = machine
                .node_name
                .as_ref()
                .and_then(|name| nodes.remove(name));
        }
    }

    pub fn field<'a>(&'a self, reference: &'a ObjectRef) -> Option<Field<'a>> {
        Some(Field::new(
            reference,
            self.templates.get(reference)?,
            &self.provider.as_ref().ok()?.spec,
        ))
    }

    /// The VM template from which the group creates nodes, by its name in the map if Refit set it.
    pub fn image_of(&self, group: &Group) -> Option<String> {
        let ours = group
            .roll
            .as_ref()
            .filter(|roll| roll.to.machine_template == group.template.name);
        ours.map(|roll| roll.to.image.clone())
            .filter(|image| !image.is_empty())
            .or_else(|| self.field(&group.template)?.read())
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum GroupKind {
    ControlPlane {
        reference: ObjectRef,
        /// Whether it has its infrastructureRef where the contract v1beta1 does.
        flat: bool,
    },
    Deployment,
    Pool,
}

/// A control plane, a MachineDeployment or a MachinePool.
#[derive(Clone, Debug)]
pub struct Group {
    /// With a topology, a worker group's name in it.
    pub name: String,
    pub object_name: String,
    pub kind: GroupKind,
    pub role: Role,
    pub resource_version: Option<String>,
    pub version: Version,
    pub template: ObjectRef,
    pub replicas: u32,
    pub paused: bool,
    /// Cluster API replaces a Machine only after someone deletes it.
    pub on_delete: bool,
    pub max_surge: u32,
    /// As written, and only if it lets a Machine go before its replacement is available.
    pub max_unavailable: Option<IntOrString>,
    /// Both as written.
    pub pace: Pace,
    pub readiness_gates: Vec<Value>,
    /// Refit's gate stays between rolls, for the handoff.
    pub keeps_gate: bool,
    pub bootstrap: Option<ObjectRef>,
    /// The preflight checks that Cluster API is told to skip.
    pub skipped_checks: Vec<String>,
    pub roll: Option<Roll>,
    /// Other field managers, each with the field of Refit's that it owns.
    pub rivals: Vec<(String, String)>,
    pub conditions: Vec<AnyCondition>,
    pub machines: Vec<Machine>,
}

impl Group {
    /// The roll that Refit is seeing through.
    pub fn running(&self) -> Option<&Roll> {
        self.roll.as_ref().filter(|roll| roll.held)
    }

    pub fn is_pool(&self) -> bool {
        self.kind == GroupKind::Pool
    }

    pub fn is_kubeadm_control_plane(&self) -> bool {
        matches!(&self.kind, GroupKind::ControlPlane { reference, .. } if reference.is::<KubeadmControlPlane>())
    }

    pub fn has_refit_machines(&self) -> bool {
        self.template.is::<RefitMachineTemplate>()
    }

    /// Whether someone has undone the last roll's patch.
    pub fn is_reverted(&self) -> bool {
        self.roll.as_ref().is_some_and(|Roll { from, to, .. }| {
            let version_back = self.version != to.version
                && (self.version < to.version || self.version == from.version);
            version_back
                || (self.template.name != to.machine_template
                    && self.template.name == from.machine_template)
        })
    }

    /// How many Machines Cluster API may take out ahead of their replacements.
    pub fn budget(&self) -> u32 {
        self.max_unavailable
            .as_ref()
            .map_or(0, |value| hundredths(value, self.replicas) / 100)
    }

    pub fn skips_skew_check(&self) -> bool {
        self.skipped_checks
            .iter()
            .any(|check| check == SKEW_CHECK || check == "All")
    }

    pub fn has_gate(&self) -> bool {
        self.readiness_gates.iter().any(is_our_gate)
    }

    /// Whether the Machine was made from the group's present spec. Like Cluster API, this takes a
    /// Machine of unknown origin as current.
    pub fn is_current(&self, machine: &Machine) -> bool {
        machine.version.as_ref() == Some(&self.version)
            && machine
                .template
                .as_ref()
                .is_none_or(|template| *template == self.template.name)
    }

    pub fn standing(&self) -> impl Iterator<Item = &Machine> {
        self.machines
            .iter()
            .filter(|machine| machine.deleting.is_none())
    }

    /// Machines that are current, available, run the right kubelet, and have passed their check if they are new.
    pub fn up_to_date(&self) -> u32 {
        let good = |machine: &&Machine| {
            self.is_current(machine) && machine.has_right_kubelet() && machine.is_available()
        };
        self.standing()
            .filter(good)
            .filter(|machine| !hold::is_unproven(self, machine))
            .count() as u32
    }

    /// Decided from Machines alone: the group's own counters lag behind its generation.
    pub fn is_done(&self) -> bool {
        self.up_to_date() == self.replicas && self.machines.len() == self.replicas as usize
    }
}

/// A count or a percentage of `replicas`, in hundredths of a Machine.
pub fn hundredths(value: &IntOrString, replicas: u32) -> u32 {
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

#[derive(Clone, Debug, Default)]
pub struct Machine {
    pub name: String,
    pub version: Option<Version>,
    /// The name of the machine template that it was made from.
    pub template: Option<String>,
    /// What its Node reports, once it has one.
    pub kubelet: Option<String>,
    pub created: Option<Timestamp>,
    pub deleting: Option<Timestamp>,
    pub held: bool,
    pub conditions: Vec<AnyCondition>,
    pub annotations: BTreeMap<String, String>,
    /// The name of its KubeadmConfig.
    pub bootstrap: Option<String>,
    pub infrastructure: Option<ObjectRef>,
    pub zone: Option<String>,
    pub node_name: Option<String>,
    /// Read only where the handoff is involved.
    pub node: Option<Node>,
    pub needs_handoff: bool,
}

impl Machine {
    /// Its Node's name, or its own until it has a Node.
    pub fn shown_name(&self) -> &str {
        self.node_name.as_ref().unwrap_or(&self.name)
    }

    pub fn condition(&self, kind: &str) -> Option<&AnyCondition> {
        self.conditions
            .iter()
            .find(|condition| condition.type_ == kind)
    }

    /// When the condition last changed its status.
    pub fn turned(&self, kind: &str) -> Option<Timestamp> {
        Some(self.condition(kind)?.last_transition_time.as_ref()?.0)
    }

    /// Why the node agent has not released its node, where it has to.
    pub fn unconfigured(&self) -> Option<&str> {
        if !self.needs_handoff || self.has_passed() {
            return None;
        }
        self.node
            .as_ref()
            .map_or(Some("its Node cannot be read"), |node| {
                handoff::configured(&node.annotations).err()
            })
    }

    pub fn is_available(&self) -> bool {
        self.condition("Available")
            .is_some_and(|condition| condition.status == "True")
    }

    /// A Node registers with its kubelet's version well before it works, if it ever does.
    pub(super) fn has_unready_node(&self) -> bool {
        self.condition("NodeReady")
            .is_some_and(|ready| ready.status != "True")
    }

    pub(super) fn has_ready_node(&self) -> bool {
        self.condition("NodeReady")
            .is_some_and(|ready| ready.status == "True")
    }

    /// Whether it serves just now, whatever its kubelet. A control plane Machine is available only with healthy
    /// static pods and a healthy etcd member.
    pub(super) fn works(&self) -> bool {
        self.is_available() && !self.has_unready_node()
    }

    /// Whether Refit has recorded that it worked at its present version.
    pub(super) fn is_proven(&self) -> bool {
        let recorded = self.annotations.get(names::PROVEN_ANNOTATION);
        self.version
            .as_ref()
            .zip(recorded)
            .is_some_and(|(version, recorded)| version.is_reported_as(recorded))
    }

    /// Whether Refit has let it count against an old Machine.
    pub(super) fn has_passed(&self) -> bool {
        self.checked() == Some(true) || (self.is_proven() && !self.is_updating())
    }

    /// Refit's verdict, if it has written one.
    pub fn checked(&self) -> Option<bool> {
        self.condition(names::NODE_CHECKED)
            .map(|condition| condition.status == "True")
    }

    pub fn has_right_kubelet(&self) -> bool {
        self.kubelet.as_ref().is_some_and(|kubelet| {
            self.version
                .as_ref()
                .is_none_or(|version| version.is_reported_as(kubelet))
        })
    }

    pub fn has_wrong_kubelet(&self) -> bool {
        self.kubelet.is_some() && !self.has_right_kubelet() && !self.is_updating()
    }

    /// Whether it is being upgraded in place, so that its spec and its kubelet may differ.
    pub fn is_updating(&self) -> bool {
        [names::UPGRADING_ANNOTATION, names::capi::UPDATE_IN_PROGRESS]
            .iter()
            .any(|key| self.annotations.contains_key(*key))
    }

    pub fn runs(&self, version: &Version) -> bool {
        self.kubelet
            .as_ref()
            .is_some_and(|kubelet| version.is_reported_as(kubelet))
    }

    /// The minors that it was asked to run and that it does run.
    pub fn minors(&self) -> impl Iterator<Item = Minor> {
        let kubelet = self
            .kubelet
            .as_ref()
            .and_then(|text| text.parse::<Version>().ok());
        self.version
            .clone()
            .into_iter()
            .chain(kubelet)
            .map(|version| version.minor())
    }
}
