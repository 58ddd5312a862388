//! A whole cluster at one moment.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use refit_crds::{
    capi::ObjectRef, finding::Finding, history::History, logbook::Logbook, names,
    provider::InfrastructureProvider, release::Offer, roll::Revision, spare::SpareVM,
    upgrade::UpgradeSpec, version::Minor, wording::phrase,
};
use serde_json::Value;

use super::{
    backup::{BackupRequest, BackupResult},
    fence::Fence,
    group::{Group, Rollout},
    hooks::Hooks,
    machine::Machine,
    machine_keys::MachineKeys,
    observed::Observed,
    releases::Releases,
    topology::Topology,
    workload::{Node, Workload},
};
use crate::image::Field;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Source {
    /// Manifests, which have no Machines and no word from the platform.
    #[default]
    Files,
    Live,
}

/// Cluster API's own connection to the cluster, through which it learns of Nodes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Connection {
    #[default]
    NotReported,
    Lost,
    Since(Timestamp),
}

/// What the control plane tells kubeadm.
#[derive(Clone, Debug, Default)]
pub struct Kubeadm {
    /// Whether etcd runs on the control plane nodes, at the version that their kubeadm picks.
    pub picks_etcd: bool,
    pub has_external_etcd: bool,
    /// The URLs of an external etcd.
    pub etcd_endpoints: Vec<String>,
    /// The JoinConfiguration.
    pub join: Value,
    /// The feature gates that the user has stated.
    pub feature_gates: Value,
    pub keys: MachineKeys,
}

/// A Machine, or a MachineSet, that belongs to no group.
#[derive(Clone, Debug, PartialEq)]
pub struct Stray {
    pub kind: &'static str,
    pub name: String,
    /// The minors that it runs, or would create nodes of.
    pub minors: Vec<Minor>,
}

#[derive(Clone, Debug)]
pub struct Snapshot {
    pub source: Source,
    pub uid: Option<String>,
    pub paused: bool,
    pub connection: Connection,
    pub control_plane: Group,
    pub workers: Vec<Group>,
    /// Why Refit cannot roll some group. While there is any, no step starts.
    pub unsupported: Vec<Finding>,
    pub strays: Vec<Stray>,
    pub kubeadm: Kubeadm,
    /// Whether RKE2 or k3s is told to take its programs from the image.
    pub is_air_gapped: bool,
    pub topology: Option<Topology>,
    pub history: Option<History>,
    /// The Cluster's, or else its copy in status.
    pub logbook: Logbook,
    pub is_logbook_stored: bool,
    /// How the manager's last backup of the cluster came out.
    pub backup: Option<(BackupRequest, BackupResult)>,
    /// What installs its add-ons. Read where some add-on is to be moved.
    pub releases: Releases,
    pub fence: Fence,
    /// The machine templates that groups and the spec name, Refit's copies, and those in Git that nothing has used.
    pub templates: BTreeMap<ObjectRef, Value>,
    /// Machine templates that MachineSets, other clusters or their ClusterUpgrades refer to.
    pub referenced: BTreeSet<ObjectRef>,
    /// The provider, or why it cannot be used.
    pub provider: Result<InfrastructureProvider, Finding>,
    /// What the cluster's release channel has given it.
    pub offer: Option<Offer>,
    pub spares: Vec<SpareVM>,
    /// The inside of the cluster.
    pub workload: Observed<Workload>,
    /// The workers' KubeadmConfigTemplates by name. Read where the handoff is involved.
    pub bootstrap: Observed<BTreeMap<String, Value>>,
    /// Read for an upgrade in place.
    pub hooks: Observed<Hooks>,
}

impl Snapshot {
    pub fn is_live(&self) -> bool {
        self.source == Source::Live
    }

    pub fn groups(&self) -> impl Iterator<Item = &Group> + Clone {
        std::iter::once(&self.control_plane).chain(&self.workers)
    }

    pub fn groups_mut(&mut self) -> impl Iterator<Item = &mut Group> {
        std::iter::once(&mut self.control_plane).chain(&mut self.workers)
    }

    pub fn machines(&self) -> impl Iterator<Item = (&Group, &Machine)> {
        let groups = self.groups();
        groups.flat_map(|group| group.machines.iter().map(move |machine| (group, machine)))
    }

    /// The Machines whose Nodes have been read.
    pub fn nodes(&self) -> impl Iterator<Item = (&Group, &Machine, &Node)> {
        let machines = self.machines();
        machines.filter_map(|(group, machine)| Some((group, machine, machine.node.as_ref()?)))
    }

    pub fn is_rolling(&self) -> bool {
        self.groups().any(|group| group.running().is_some())
    }

    /// Why what is said of the nodes cannot be trusted just now, if that is known.
    pub fn outage(&self) -> Option<&str> {
        match (&self.workload, self.connection) {
            (Observed::Failed(cause), _) => Some(cause),
            (_, Connection::Lost) => Some(phrase("Cluster API has lost its connection")),
            _ => None,
        }
    }

    pub fn is_readable(&self) -> bool {
        self.workload.get().is_some() && self.outage().is_none()
    }

    pub fn is_on_hosts(&self) -> bool {
        let provider = self.provider.as_ref();
        provider.is_ok_and(|provider| provider.spec.is_hosts())
    }

    /// Whether Cluster API refuses the group new Machines, until it has the control plane's minor.
    pub fn is_kept_from_growing(&self, group: &Group) -> bool {
        group.version.minor() != self.control_plane.version.minor() && !group.skips_skew_check()
    }

    /// Adds the inside of the cluster, and what it shows of each control plane Machine.
    pub fn take_in(&mut self, workload: Workload) {
        for machine in &mut self.control_plane.machines {
            let member = machine.condition("EtcdMemberHealthy");
            let has_etcd =
                self.kubeadm.has_external_etcd || member.is_some_and(|it| it.status == "True");
            let has_pods = machine
                .node_name
                .as_ref()
                .is_some_and(|node| workload.has_ready_pods(node));
            machine.has_ready_components = has_etcd && has_pods;
        }
        self.workload = Observed::Read(workload);
    }

    /// Gives each Machine its Node.
    pub fn attach(&mut self, mut nodes: BTreeMap<String, Node>) {
        for machine in self.groups_mut().flat_map(|group| &mut group.machines) {
            machine.node = machine
                .node_name
                .as_ref()
                .and_then(|name| nodes.remove(name));
        }
    }

    pub fn bootstrap_of(&self, group: &Group) -> Option<&Value> {
        self.bootstrap.get()?.get(&group.bootstrap.as_ref()?.name)
    }

    pub fn field<'a>(&'a self, reference: &'a ObjectRef) -> Option<Field<'a>> {
        let template = self.templates.get(reference)?;
        let provider = self.provider.as_ref().ok()?;
        Some(Field::new(reference, template, &provider.spec))
    }

    /// Whether the cluster's topology owns the group's object.
    pub fn is_in_topology(&self, group: &Group) -> bool {
        let topology = self.topology.as_ref();
        topology.is_some_and(|topology| topology.place(group).is_some())
    }

    /// Whether Refit made that machine template.
    pub fn is_copy(&self, reference: &ObjectRef) -> bool {
        let template = self.templates.get(reference);
        template.is_some_and(|it| it["metadata"]["labels"][names::COPY_LABEL] == reference.name)
    }

    /// The machine template that the spec names as the group's base. A class or a pool has its own.
    pub fn base_of(&self, spec: &UpgradeSpec, group: &Group) -> Option<ObjectRef> {
        let name = spec.group(&group.name)?.machine_template.as_ref()?;
        let has_copies = !self.is_in_topology(group)
            && matches!(group.rollout, Rollout::Paced | Rollout::OnDelete);
        has_copies.then(|| group.template.sibling(name))
    }

    /// The VM template from which the group creates nodes, by its name in the map if Refit set it.
    pub fn image_of(&self, group: &Group) -> Option<String> {
        let aim = group.roll.as_ref().map(|roll| &roll.to);
        let recorded =
            aim.filter(|to| to.machine_template == group.template.name && !to.image.is_empty());
        match recorded {
            Some(to) => Some(to.image.clone()),
            None => self.field(&group.template)?.read(),
        }
    }

    /// What the group creates nodes from.
    pub fn revision_of(&self, group: &Group) -> Revision {
        Revision {
            version: group.version.clone(),
            machine_template: group.template.name.clone(),
            image: self.image_of(group).unwrap_or_default(),
        }
    }
}
