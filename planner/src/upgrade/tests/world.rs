//! A model of a cluster: its objects, the manager, Cluster API's controllers with the admission
//! policies, and a platform with its images. The controllers follow Cluster API 1.14.

mod checklist;
mod control_plane;
mod deployment;
mod guests;
mod in_place;
mod manager;
mod operator;
mod pool;
mod topology;

use std::collections::{BTreeMap, BTreeSet};

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::apimachinery::pkg::{apis::meta::v1::Time, util::intstr::IntOrString};
use refit_crds::{
    capi::{AnyCondition, KubeadmControlPlane, MachineDeployment, ObjectRef},
    finding::Finding,
    names,
    provider::{InfrastructureProvider, ProviderSpec, Template, TemplateEntry},
    roll::Pace,
    upgrade::{ClusterUpgrade, Phase, Role, UpgradeSpec, UpgradeStatus},
    version::Version,
};
use serde_json::{Value, json};

pub use self::checklist::variable;
use crate::{
    cluster::{
        Group, GroupKind, Machine, Node, Observed, Rollout, Snapshot, Source,
        read::{control_plane as control_planes, deployment as deployments},
    },
    inventory::{self, Listing},
    write::{Action, GroupPatch},
};

pub fn v(text: &str) -> Version {
    text.parse().unwrap()
}

/// All that Cluster API compares to tell whether a Machine is outdated.
#[derive(Clone, Debug, PartialEq)]
pub struct Blueprint {
    pub version: Version,
    pub template: String,
    /// Raised by any other change that calls for a rollout, such as `rollout.after`.
    pub edition: u32,
}

/// What the platform and Cluster API know of a Machine, and the planner does not.
#[derive(Clone, Debug)]
pub struct Vm {
    pub blueprint: Blueprint,
    pub image: String,
    /// What its kubelet says once it has booted.
    pub kubelet: Option<String>,
    /// Whether its KubeadmConfig has the feature gate ControlPlaneKubeletLocalMode.
    pub has_local_mode: bool,
}

#[derive(Clone)]
pub struct World {
    pub upgrade: ClusterUpgrade,
    /// The objects as they are stored.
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
    /// The Machines that a rollout, or Refit, has deleted.
    pub rolled_away: Vec<String>,
    pub applied: Vec<Action>,
    /// The workload cluster's Deployments and Jobs, by name.
    pub objects: BTreeMap<String, Value>,
    /// kubeadm's ClusterConfiguration in the workload cluster.
    pub kubeadm_config: Value,
    pub around: checklist::Surroundings,
    pub vms: BTreeMap<String, Vm>,
    set_blueprints: BTreeMap<String, Blueprint>,
    editions: BTreeMap<String, u32>,
    /// The pace of each group in its ClusterClass.
    class_paces: BTreeMap<String, Pace>,
    is_control_plane_paused: bool,
    pub has_image_by_hand: bool,
    serial: u32,
}

pub fn template_ref(name: &str) -> ObjectRef {
    ObjectRef {
        api_group: names::capi::INFRASTRUCTURE_GROUP.into(),
        kind: "RefitMachineTemplate".into(),
        name: name.into(),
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
        reason: format!("{}{kind}", if holds { "" } else { "Not" }),
        status,
        message: message.into(),
        last_transition_time: Some(Time(unchanged.unwrap_or(now))),
    });
}

pub fn set(annotations: &mut BTreeMap<String, String>, key: &str, value: Option<String>) {
    annotations.remove(key);
    annotations.extend(value.map(|value| (key.into(), value)));
}

/// A count, or a percentage such as "50%".
pub fn amount(text: &str) -> Option<IntOrString> {
    Some(
        text.parse()
            .map_or(IntOrString::String(text.into()), IntOrString::Int),
    )
}

fn new_group(role: Role, (name, replicas, version): &(&str, u32, &str)) -> Group {
    let (object, kind, layout, stem) = match role {
        Role::ControlPlane => (
            ObjectRef::to::<KubeadmControlPlane>(name),
            GroupKind::ControlPlane,
            control_planes::LAYOUT,
            "masters",
        ),
        Role::Worker => (
            ObjectRef::to::<MachineDeployment>(name),
            GroupKind::Deployment,
            deployments::LAYOUT,
            "workers",
        ),
    };
    Group {
        name: (*name).into(),
        object,
        kind,
        layout,
        role,
        resource_version: None,
        version: v(version),
        template: template_ref(&format!("{stem}-{version}")),
        replicas: *replicas,
        paused: false,
        lags: false,
        rollout: Rollout::Paced,
        pace: Pace::default(),
        readiness_gates: Vec::new(),
        bootstrap: None,
        skipped_checks: Vec::new(),
        roll: None,
        fence: Default::default(),
        is_in_git: false,
        rivals: Vec::new(),
        conditions: Vec::new(),
        sets: Vec::new(),
        machines: Vec::new(),
        reported: None,
    }
}

impl World {
    /// A control plane of 3 and workers a and b of 2 on v1.33.4, with three minors mapped.
    pub fn prod() -> Self {
        let mut world = Self::new(&[
            ("cp", 3, "v1.33.4"),
            ("b", 2, "v1.33.4"),
            ("a", 2, "v1.33.4"),
        ]);
        for version in ["v1.33.4", "v1.34.3", "v1.35.1"] {
            world.map(version, &format!("kube-{version}"));
        }
        world
    }

    /// The first group is the control plane. Groups of one role and version share a machine
    /// template. The manager has seen the cluster once.
    pub fn new(groups: &[(&str, u32, &str)]) -> Self {
        let snapshot = Snapshot {
            source: Source::Live,
            uid: Some("uid".into()),
            paused: false,
            connection: Default::default(),
            control_plane: new_group(Role::ControlPlane, &groups[0]),
            workers: groups[1..]
                .iter()
                .map(|group| new_group(Role::Worker, group))
                .collect(),
            unsupported: Vec::new(),
            strays: Vec::new(),
            kubeadm: Default::default(),
            is_air_gapped: false,
            topology: None,
            history: None,
            logbook: Default::default(),
            is_logbook_stored: true,
            backup: None,
            releases: Default::default(),
            fence: Default::default(),
            templates: BTreeMap::new(),
            referenced: BTreeSet::new(),
            provider: Ok(InfrastructureProvider::new("dc1", ProviderSpec::default())),
            offer: None,
            spares: Vec::new(),
            workload: Observed::Read(Default::default()),
            bootstrap: Observed::NotRead,
            hooks: Observed::NotRead,
        };
        let spec = UpgradeSpec::new("prod", Default::default(), groups[0].2.parse().unwrap());
        let mut world = Self {
            upgrade: ClusterUpgrade::new("prod", spec),
            snapshot,
            now: Timestamp::UNIX_EPOCH - SignedDuration::from_secs(1),
            images: BTreeMap::new(),
            sick: BTreeSet::new(),
            unready: BTreeSet::new(),
            undrainable: BTreeSet::new(),
            created: Vec::new(),
            rolled_away: Vec::new(),
            applied: Vec::new(),
            objects: BTreeMap::new(),
            kubeadm_config: json!({}),
            around: Default::default(),
            vms: BTreeMap::new(),
            set_blueprints: BTreeMap::new(),
            editions: BTreeMap::new(),
            class_paces: BTreeMap::new(),
            is_control_plane_paused: false,
            has_image_by_hand: false,
            serial: 0,
        };
        world.upgrade.metadata.generation = Some(1);
        world.upgrade.metadata.namespace = Some("blue".into());
        for (name, replicas, version) in groups {
            let (template, image) = (
                world.group(name).template.name.clone(),
                format!("kube-{version}"),
            );
            world.images.insert(image.clone(), Some((*version).into()));
            world.add_template(&template, &image);
            world.populate(name, *replicas);
        }
        world.state_kubeadm_config();
        world.now = Timestamp::UNIX_EPOCH;
        world.put_up_guards();
        world.created.clear();
        world
    }

    fn populate(&mut self, name: &str, replicas: u32) {
        let set = (self.group(name).role == Role::Worker).then(|| self.current_set(name));
        self.group(name)
            .sets
            .iter_mut()
            .for_each(|set| set.replicas = replicas);
        let blueprint = self.blueprint(name);
        (0..replicas).for_each(|_| self.create_machine(name, &blueprint, set.clone()));
        self.boot(name);
    }

    pub fn add_template(&mut self, name: &str, image: &str) {
        let spec = json!({"template": {"spec": {"template": image, "numCPUs": 4}}});
        let object = json!({"metadata": {"name": name}, "spec": spec});
        self.snapshot.templates.insert(template_ref(name), object);
    }

    pub fn image_in(&self, template: &str) -> Option<String> {
        let object = self.snapshot.templates.get(&template_ref(template))?;
        Some(
            object["spec"]["template"]["spec"]["template"]
                .as_str()?
                .into(),
        )
    }

    pub fn group(&mut self, name: &str) -> &mut Group {
        self.snapshot
            .groups_mut()
            .find(|group| group.name == name)
            .unwrap()
    }

    pub fn group_names(&self) -> Vec<String> {
        self.snapshot
            .groups()
            .map(|group| group.name.clone())
            .collect()
    }

    pub fn machine(&mut self, name: &str) -> &mut Machine {
        let mut machines = self
            .snapshot
            .groups_mut()
            .flat_map(|group| &mut group.machines);
        machines.find(|machine| machine.name == name).unwrap()
    }

    /// Nodes are named after their Machines.
    pub fn node(&mut self, name: &str) -> &mut Node {
        self.machine(name).node.as_mut().unwrap()
    }

    pub fn machine_names(&self) -> BTreeSet<String> {
        let machines = self.snapshot.groups().flat_map(Group::members);
        machines.map(|machine| machine.name.clone()).collect()
    }

    pub fn blueprint(&self, name: &str) -> Blueprint {
        let group = self
            .snapshot
            .groups()
            .find(|group| group.name == name)
            .unwrap();
        Blueprint {
            version: group.version.clone(),
            template: group.template.name.clone(),
            edition: self.editions.get(name).copied().unwrap_or_default(),
        }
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
        let describe = |name: &String| Template {
            id: name.clone(),
            name: name.clone(),
            ..Template::default()
        };
        let listing = Listing::Listed(self.images.keys().map(describe).collect());
        let provider = self.snapshot.provider.as_mut().unwrap();
        change(&mut provider.spec.templates);
        provider.status = Some(inventory::status(
            provider,
            &listing,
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
        let entry = TemplateEntry::new(v(version), image.into(), flavor.map(Into::into));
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

    /// As a person does, with a machine template of their own or the topology's variable.
    pub fn point_at(&mut self, group: &str, image: &str) {
        self.has_image_by_hand = true;
        if self.snapshot.topology.is_some() {
            return self.override_image(group, image);
        }
        let template = format!("own-{image}");
        self.add_template(&template, image);
        self.group(group).template.name = template;
    }

    /// As `rollout.after` does.
    pub fn ask_for_rollout(&mut self, group: &str) {
        *self.editions.entry(group.into()).or_default() += 1;
    }

    /// As a person can, hold or no hold.
    pub fn delete_by_hand(&mut self, machine: &str) {
        let now = self.now;
        self.machine(machine).deleting.get_or_insert(now);
    }

    pub fn status(&self) -> UpgradeStatus {
        self.plan().status
    }

    /// Each step as "group version template".
    pub fn steps(&self) -> Vec<String> {
        let steps = self.status().steps.into_iter();
        steps
            .map(|step| format!("{} {} {}", step.group, step.to, step.template))
            .collect()
    }

    pub fn finding(&self, code: &str) -> Finding {
        let findings = self.status().findings;
        let found = findings.iter().find(|finding| finding.code == code);
        found
            .unwrap_or_else(|| panic!("no {code} in {findings:#?}"))
            .clone()
    }

    /// The patches that changed a group's version or template.
    pub fn rotations(&self) -> Vec<&GroupPatch> {
        let patches = self.applied.iter().filter_map(|action| match action {
            Action::Patch(patch) => Some(&**patch),
            _ => None,
        });
        patches.filter(|patch| patch.revision.is_some()).collect()
    }

    /// One move of Cluster API and the guests on a group.
    pub fn roll(&mut self, name: &str) {
        self.now += SignedDuration::from_secs(1);
        self.apply_topology(name);
        self.boot(name);
        let group = self.group(name);
        match group.kind {
            _ if group.paused => {}
            _ if group.running().is_some_and(|roll| roll.in_place.is_some()) => {
                self.update_in_place(name)
            }
            GroupKind::ControlPlane => self.roll_control_plane(),
            GroupKind::Hosted => {}
            GroupKind::Deployment => self.roll_deployment(name),
            GroupKind::Pool => self.roll_pool(name),
        }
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

    pub fn is_settled(&self) -> bool {
        let plan = self.plan();
        plan.status.phase == Phase::UpToDate && plan.actions.is_empty()
    }

    pub fn finish(&mut self) {
        self.run_until(Self::is_settled);
    }
}
