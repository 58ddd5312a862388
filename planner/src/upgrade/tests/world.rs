//! A cluster that rolls as Cluster API does, with a platform and its images.

use std::collections::{BTreeMap, BTreeSet};

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::apimachinery::pkg::{apis::meta::v1::Time, util::intstr::IntOrString};
use refit_crds::{
    capi::{AnyCondition, ObjectRef},
    finding::Finding,
    names,
    provider::{InfrastructureProvider, ProviderSpec, Template, TemplateEntry},
    spare::SpareVM,
    upgrade::{ClusterUpgrade, Phase, Role, UpgradeSpec, UpgradeStatus},
    version::Version,
};
use serde_json::json;

use crate::{
    inventory::{self, Listing},
    upgrade::{
        Action, Group, GroupKind, GroupPatch, Machine, Node, Plan, Snapshot, gate_objects, plan,
    },
};

/// What a KubeadmControlPlane waits for. It does not ask whether a Node is Ready.
const PODS_HEALTHY: &str = "APIServerPodHealthy";

fn has_pods(machine: &Machine) -> bool {
    machine
        .condition(PODS_HEALTHY)
        .is_some_and(|pods| pods.status == "True")
}

pub fn v(text: &str) -> Version {
    text.parse().unwrap()
}

pub struct World {
    pub upgrade: ClusterUpgrade,
    pub snapshot: Snapshot,
    pub now: Timestamp,
    /// The platform's images, with the kubelet that each really holds. `None` never joins.
    pub images: BTreeMap<String, Option<String>>,
    /// Images whose Nodes register and never work: a worker is not Ready, and a control plane has no pods.
    pub sick: BTreeSet<String>,
    /// Images, and single Machines, whose Nodes are not Ready although their static pods run.
    pub unready: BTreeSet<String>,
    /// Machines whose drain a disruption budget blocks.
    pub undrainable: BTreeSet<String>,
    /// The group, version and image of every Machine made since the start.
    pub created: Vec<(String, Version, String)>,
    pub applied: Vec<Action>,
    /// The workload cluster's Deployments and Jobs, by name.
    pub objects: BTreeMap<String, serde_json::Value>,
    serial: u32,
}

pub fn template_ref(name: &str) -> ObjectRef {
    ObjectRef {
        api_group: names::capi::INFRASTRUCTURE_GROUP.into(),
        kind: "RefitMachineTemplate".into(),
        name: name.into(),
    }
}

fn kubeadm(name: &str) -> GroupKind {
    let (api_group, kind) = (
        "controlplane.cluster.x-k8s.io".into(),
        "KubeadmControlPlane".into(),
    );
    GroupKind::ControlPlane {
        reference: ObjectRef {
            api_group,
            kind,
            name: name.into(),
        },
        flat: false,
    }
}

pub fn set_condition(
    machine: &mut Machine,
    kind: &str,
    holds: bool,
    message: &str,
    now: Timestamp,
) {
    let status = if holds { "True" } else { "False" }.into();
    let unchanged = machine
        .turned(kind)
        .filter(|_| machine.condition(kind).unwrap().status == status);
    machine
        .conditions
        .retain(|condition| condition.type_ != kind);
    machine.conditions.push(AnyCondition {
        type_: kind.into(),
        status,
        message: message.into(),
        last_transition_time: Some(Time(unchanged.unwrap_or(now))),
        ..AnyCondition::default()
    });
}

pub fn set(annotations: &mut BTreeMap<String, String>, key: &str, value: Option<String>) {
    annotations.remove(key);
    annotations.extend(value.map(|value| (key.into(), value)));
}

impl World {
    /// A control plane of 3 and workers a and b of 2 on v1.33.4, with three minors mapped.
    pub fn prod() -> Self {
        let mut world = Self::new(&[
            ("cp", 3, "v1.33.4"),
            ("b", 2, "v1.33.4"),
            ("a", 2, "v1.33.4"),
        ]);
        ["v1.33.4", "v1.34.3", "v1.35.1"]
            .iter()
            .for_each(|version| world.map(version, &format!("kube-{version}")));
        world
    }

    /// The first group is the control plane. Groups of one role and version share a machine template.
    pub fn new(groups: &[(&str, u32, &str)]) -> Self {
        let mut all = groups
            .iter()
            .enumerate()
            .map(|(index, (name, replicas, version))| Group {
                name: (*name).into(),
                object_name: (*name).into(),
                kind: if index == 0 {
                    kubeadm(name)
                } else {
                    GroupKind::Deployment
                },
                role: if index == 0 {
                    Role::ControlPlane
                } else {
                    Role::Worker
                },
                resource_version: None,
                version: v(version),
                template: template_ref(&format!(
                    "{}-{version}",
                    if index == 0 { "masters" } else { "workers" }
                )),
                replicas: *replicas,
                paused: false,
                on_delete: false,
                max_surge: 1,
                max_unavailable: None,
                pace: Default::default(),
                readiness_gates: Vec::new(),
                keeps_gate: false,
                bootstrap: None,
                skipped_checks: Vec::new(),
                roll: None,
                rivals: Vec::new(),
                conditions: Vec::new(),
                machines: Vec::new(),
            });
        let snapshot = Snapshot {
            inspection: None,
            workload: Ok(Default::default()),
            bootstrap: BTreeMap::new(),
            history: None,
            etcd_follows_kubeadm: false,
            control_plane_join: json!({}),
            hooks: None,
            offer: None,
            topology: None,
            spares: Vec::new(),
            live: true,
            cluster_uid: Some("uid".into()),
            paused: false,
            control_plane: all.next().unwrap(),
            workers: all.collect(),
            pools: Vec::new(),
            templates: BTreeMap::new(),
            referenced: BTreeSet::new(),
            provider: Ok(InfrastructureProvider::new("dc1", ProviderSpec::default())),
            findings: Vec::new(),
        };
        let mut upgrade = ClusterUpgrade::new(
            "prod",
            UpgradeSpec::new("prod", Default::default(), groups[0].2.parse().unwrap()),
        );
        upgrade.metadata.generation = Some(1);
        let (images, undrainable) = Default::default();
        let mut world = Self {
            upgrade,
            snapshot,
            now: Timestamp::UNIX_EPOCH,
            images,
            sick: BTreeSet::new(),
            unready: BTreeSet::new(),
            undrainable,
            created: vec![],
            applied: vec![],
            objects: BTreeMap::new(),
            serial: 0,
        };
        for (name, replicas, version) in groups {
            let (reference, image) = (
                world.group(name).template.clone(),
                format!("kube-{version}"),
            );
            let object = json!({"metadata": {"name": reference.name}, "spec": {"template": {"spec": {"template": image, "numCPUs": 4}}}});
            world.snapshot.templates.insert(reference, object);
            world.images.insert(image, Some((*version).into()));
            (0..*replicas).for_each(|_| world.create_machine(name));
            world.boot(name);
        }
        world.created.clear();
        world
    }

    pub fn group(&mut self, name: &str) -> &mut Group {
        let mut groups =
            std::iter::once(&mut self.snapshot.control_plane).chain(&mut self.snapshot.workers);
        groups.find(|group| group.name == name).unwrap()
    }

    pub fn group_names(&self) -> Vec<String> {
        self.snapshot
            .groups()
            .map(|group| group.name.clone())
            .collect()
    }

    pub fn machine_names(&self) -> BTreeSet<String> {
        self.snapshot
            .groups()
            .flat_map(Group::standing)
            .map(|machine| machine.name.clone())
            .collect()
    }

    pub fn edit(&mut self, change: impl FnOnce(&mut UpgradeSpec)) {
        change(&mut self.upgrade.spec);
        *self.upgrade.metadata.generation.as_mut().unwrap() += 1;
    }

    pub fn aim(&mut self, target: &str) {
        self.edit(|spec| spec.version = target.parse().unwrap());
    }

    /// Changes the map, and has the provider's status follow.
    pub fn edit_map(&mut self, change: impl FnOnce(&mut Vec<TemplateEntry>)) {
        let listed = self.images.keys().map(|name| Template {
            id: name.clone(),
            name: name.clone(),
            ..Template::default()
        });
        let provider = self.snapshot.provider.as_mut().unwrap();
        change(&mut provider.spec.templates);
        provider.status = Some(inventory::status(
            provider,
            &Listing::Listed(listed.collect()),
            &[],
            |_| true,
            self.now,
        ));
    }

    /// Adds an image that holds what it should, and an entry for it.
    pub fn map_flavor(&mut self, version: &str, image: &str, flavor: Option<&str>) {
        self.images
            .entry(image.into())
            .or_insert(Some(v(version).to_string()));
        let entry = TemplateEntry {
            kube_version: v(version),
            template: image.into(),
            flavor: flavor.map(Into::into),
            template_net_interface: None,
        };
        self.edit_map(|entries| entries.push(entry));
    }

    pub fn map(&mut self, version: &str, image: &str) {
        self.map_flavor(version, image, None);
    }

    pub fn unmap(&mut self, version: &str) {
        self.edit_map(|entries| entries.retain(|entry| entry.kube_version != v(version)));
    }

    pub fn remap(&mut self, version: &str, image: &str) {
        self.unmap(version);
        self.map(version, image);
    }

    pub fn plan(&self) -> Plan {
        let mut snapshot = self.snapshot.clone();
        snapshot.offer = crate::release::offer_of(&self.upgrade);
        snapshot.provider = snapshot
            .provider
            .map(|it| crate::upgrade::pin::overlay(&self.upgrade.spec, it));
        let handoff = self.upgrade.spec.node_agent.is_some();
        for group in std::iter::once(&mut snapshot.control_plane).chain(&mut snapshot.workers) {
            group.keeps_gate = handoff && group.role == Role::Worker;
            group
                .machines
                .iter_mut()
                .for_each(|machine| machine.needs_handoff = handoff);
        }
        let wanted = gate_objects(&self.upgrade, &snapshot);
        match &mut snapshot.workload {
            Ok(workload) => workload.gate_objects.extend(
                wanted
                    .into_iter()
                    .map(|it| (it.clone(), self.objects.get(&it.name).cloned())),
            ),
            Err(_) => snapshot.attach(BTreeMap::new()),
        }
        plan(&self.upgrade, &snapshot, self.now)
    }

    pub fn status(&self) -> UpgradeStatus {
        self.plan().status
    }

    /// Each step as "group version template".
    pub fn steps(&self) -> Vec<String> {
        self.status()
            .steps
            .iter()
            .map(|step| format!("{} {} {}", step.group, step.to, step.template))
            .collect()
    }

    pub fn finding(&self, code: &str) -> Finding {
        let findings = self.status().findings;
        findings
            .iter()
            .find(|finding| finding.code == code)
            .unwrap_or_else(|| panic!("no {code} in {findings:#?}"))
            .clone()
    }

    /// The patches that changed a group's version or template.
    pub fn rotations(&self) -> Vec<&GroupPatch> {
        let patches = self.applied.iter().filter_map(|action| {
            if let Action::Patch(patch) = action {
                Some(&**patch)
            } else {
                None
            }
        });
        patches.filter(|patch| patch.revision.is_some()).collect()
    }

    /// One pass of the manager, which is killed after `limit` writes.
    pub fn reconcile_until_killed(&mut self, limit: usize) {
        let Plan {
            actions, status, ..
        } = self.plan();
        if actions.len() <= limit {
            self.upgrade.status = Some(status);
        }
        actions
            .into_iter()
            .take(limit)
            .for_each(|action| self.apply(action));
    }

    pub fn reconcile(&mut self) {
        self.reconcile_until_killed(usize::MAX);
    }

    pub fn machine(&mut self, name: &str) -> &mut Machine {
        let groups =
            std::iter::once(&mut self.snapshot.control_plane).chain(&mut self.snapshot.workers);
        groups
            .flat_map(|group| &mut group.machines)
            .find(|machine| machine.name == name)
            .unwrap()
    }

    /// Nodes are named after their Machines.
    pub fn node(&mut self, name: &str) -> &mut Node {
        self.machine(name).node.as_mut().unwrap()
    }

    pub fn apply(&mut self, action: Action) {
        self.applied.push(action.clone());
        let now = self.now;
        match action {
            Action::CreateTemplate { reference, object } => {
                drop(self.snapshot.templates.insert(reference, object))
            }
            Action::DeleteTemplate(reference) => drop(self.snapshot.templates.remove(&reference)),
            Action::MarkChecked {
                machine, passed, ..
            } => set_condition(self.machine(&machine), names::NODE_CHECKED, passed, "", now),
            Action::Uncheck { machine } => self
                .machine(&machine)
                .conditions
                .retain(|it| it.type_ != names::NODE_CHECKED),
            Action::Restate {
                machine, revision, ..
            } => {
                let machine = self.machine(&machine);
                (machine.version, machine.template) =
                    (Some(revision.version), Some(revision.machine_template));
            }
            Action::Hold { machine, held } => self.machine(&machine).held = held,
            Action::ProveHold { machine } => assert!(self.machine(&machine).held),
            Action::DeleteMachine { machine } => {
                assert!(!self.machine(&machine).held);
                self.machine(&machine).deleting = Some(now);
            }
            Action::Record(history) => self.snapshot.history = Some(history),
            Action::Annotate {
                machine,
                key,
                value,
            } => set(&mut self.machine(&machine).annotations, key, value),
            Action::MarkNode { node, key, value } => {
                set(&mut self.node(&node).annotations, key, value)
            }
            Action::OrderUpgrade { node, order } => self.node(&node).order = order,
            Action::TaintNode { node, taints, .. } => self.node(&node).taints = taints,
            Action::StartJob { object, job } => drop(self.objects.insert(object.name, job)),
            Action::CreateSpare(spec) => {
                self.serial += 1;
                self.snapshot
                    .spares
                    .push(SpareVM::new(&format!("spare-{}", self.serial), *spec));
            }
            Action::DeleteSpare { name, .. } => self
                .snapshot
                .spares
                .retain(|it| it.metadata.name.as_ref() != Some(&name)),
            Action::PatchPool { .. } | Action::PatchTopology { .. } => {
                panic!("this model has no pool or topology")
            }
            Action::ForgetExpiry { .. } | Action::PatchBootstrap { .. } => {}
            Action::Patch(patch) => {
                let group = self.group(&patch.group);
                group.roll = patch.roll;
                group.skipped_checks = patch.skipped_checks.unwrap_or(group.skipped_checks.clone());
                if let Some(revision) = patch.revision {
                    (group.version, group.template.name) =
                        (revision.version, revision.machine_template);
                }
                group.readiness_gates = patch
                    .readiness_gates
                    .unwrap_or(group.readiness_gates.clone());
                group.pace = patch.pace.unwrap_or(group.pace.clone());
                if let Some(budget) = patch.max_unavailable {
                    group.max_unavailable = (budget != IntOrString::Int(0)).then_some(budget);
                }
            }
        }
    }

    pub fn image_in(&self, template: &str) -> Option<String> {
        Some(
            self.snapshot.templates.get(&template_ref(template))?["spec"]["template"]["spec"]["template"]
                .as_str()?
                .into(),
        )
    }

    fn create_machine(&mut self, name: &str) {
        let Group {
            version, template, ..
        } = self.group(name).clone();
        let Some(image) = self.image_in(&template.name) else {
            return;
        };
        if let Some(index) = self
            .snapshot
            .spares
            .iter()
            .position(|spare| spare.spec.machine.template == image)
        {
            self.snapshot.spares.remove(index);
        }
        self.created.push((name.into(), version.clone(), image));
        self.serial += 1;
        let (machine_name, created) = (format!("{name}-{}", self.serial), Some(self.now));
        let machine = Machine {
            name: machine_name,
            version: Some(version),
            template: Some(template.name),
            created,
            infrastructure: Some(template_ref("machine")),
            ..Machine::default()
        };
        self.group(name).machines.push(machine);
    }

    /// Drains finish, guests join, and readiness is summed up.
    pub fn boot(&mut self, name: &str) {
        let mut group = self.group(name).clone();
        let gated = group.has_gate();
        group.machines.retain(|machine| {
            machine.deleting.is_none() || self.undrainable.contains(&machine.name)
        });
        for machine in &mut group.machines {
            let image = self.image_in(machine.template.as_ref().unwrap());
            let has_pods = image
                .as_ref()
                .is_none_or(|image| !self.sick.contains(image));
            let is_unready = image
                .iter()
                .chain([&machine.name])
                .any(|name| self.unready.contains(name));
            let works = has_pods && !is_unready;
            machine.kubelet = machine
                .kubelet
                .take()
                .or_else(|| self.images.get(&image?)?.clone());
            if machine.kubelet.is_some() && machine.node.is_none() {
                machine.node_name = Some(machine.name.clone());
                machine.node = Some(Node {
                    created: Some(self.now),
                    ..Node::default()
                });
            }
            if machine.kubelet.is_some() {
                let is_ready = if group.role == Role::Worker {
                    works
                } else {
                    !is_unready
                };
                set_condition(machine, "NodeReady", is_ready, "", self.now);
                set_condition(machine, PODS_HEALTHY, has_pods, "", self.now);
            }
            set_condition(
                machine,
                "Available",
                machine.kubelet.is_some() && works && (!gated || machine.checked() == Some(true)),
                "",
                self.now,
            );
            if machine.deleting.is_some() {
                set_condition(
                    machine,
                    "Deleting",
                    true,
                    "Drain not completed yet:\n* Pod db/db-0: cannot evict, budget db",
                    self.now,
                );
            }
        }
        *self.group(name) = group;
    }

    /// One move of Cluster API and the guests on a group.
    pub fn roll(&mut self, name: &str) {
        self.now += SignedDuration::from_secs(1);
        self.boot(name);
        let (group, control_plane) = (self.group(name).clone(), &self.snapshot.control_plane);
        let (replicas, count) = (group.replicas as usize, group.machines.len());
        let (current, old): (Vec<_>, Vec<_>) = group
            .standing()
            .partition(|machine| group.is_current(machine));
        let has_room = count < replicas + group.max_surge as usize;
        let surplus = current.last().filter(|_| current.len() > replicas);
        let (grow, victim) = match group.role {
            _ if group.paused => (false, None),
            Role::ControlPlane
                if group
                    .machines
                    .iter()
                    .any(|it| it.deleting.is_some() || !has_pods(it)) =>
            {
                (false, None)
            }
            Role::ControlPlane if count < replicas || (has_room && !old.is_empty()) => (true, None),
            Role::ControlPlane => (
                false,
                old.first().or(surplus).filter(|machine| !machine.held),
            ),
            Role::Worker => {
                let in_skew = group.version.minor() == control_plane.version.minor()
                    || group.skips_skew_check();
                let may_join = in_skew && control_plane.is_done();
                let budget = if let Some(IntOrString::Int(budget)) = group.max_unavailable {
                    budget as usize
                } else {
                    0
                };
                let spare = group
                    .standing()
                    .filter(|machine| machine.is_available())
                    .count()
                    + budget
                    > replicas;
                let victim = old
                    .iter()
                    .find(|machine| !machine.is_available())
                    .or(old.first().filter(|_| spare))
                    .or(surplus);
                (may_join && has_room && current.len() < replicas, victim)
            }
        };
        if let Some(victim) = victim {
            self.machine(&victim.name).deleting = Some(self.now);
        }
        if grow {
            self.create_machine(name);
        }
    }

    /// As after `clusterctl move`, before Cluster API has looked at the Machines again.
    pub fn lose_status(&mut self) {
        self.upgrade.status = None;
        for name in self.machine_names() {
            let machine = self.machine(&name);
            (machine.kubelet, machine.node_name, machine.node) = (None, None, None);
            machine.conditions.clear();
        }
    }

    /// As a person can, hold or no hold.
    pub fn delete_by_hand(&mut self, machine: &str) {
        self.machine(machine).deleting = Some(self.now);
    }

    pub fn roll_all(&mut self) {
        self.group_names().iter().for_each(|name| self.roll(name));
    }

    pub fn tick(&mut self) {
        self.reconcile();
        self.roll_all();
    }

    pub fn run_until(&mut self, reached: impl Fn(&Self) -> bool) {
        for _ in 0..1000 {
            if reached(self) {
                return;
            }
            self.tick();
        }
        panic!("never reached: {:#?}", self.status());
    }

    /// Runs long enough for whatever can happen to happen.
    pub fn idle(&mut self) {
        (0..100).for_each(|_| self.tick());
    }

    pub fn finish(&mut self) {
        self.run_until(|world| {
            let Plan {
                actions, status, ..
            } = world.plan();
            status.phase == Phase::UpToDate && actions.is_empty()
        });
    }
}
