//! ClusterUpgrade: the version that a cluster should run, and how far it has got.

mod control;
mod gates;
mod status;
mod tasks;

use std::collections::BTreeMap;

pub use control::*;
pub use gates::*;
use kube::{CustomResource, KubeSchema, ResourceExt};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
pub use status::*;
pub use tasks::*;

use crate::{
    add_on::AddOn, logbook::TaskTime, names, provider::ProviderRef, release::Offer, version::Target,
};

/// The version that a cluster should run, and how to get there.
#[derive(CustomResource, KubeSchema, Clone, Debug, PartialEq, Serialize, Deserialize)]
#[kube(
    group = "refit.dev",
    version = "v1beta1",
    kind = "ClusterUpgrade",
    doc = "The Kubernetes version that one Cluster API cluster should run.",
    namespaced,
    status = "UpgradeStatus",
    selectable = ".spec.clusterName",
    selectable = ".spec.channel",
    selectable = ".status.phase",
    category = "refit",
    printcolumn(name = "Cluster", type_ = "string", json_path = ".spec.clusterName"),
    printcolumn(
        name = "Version",
        type_ = "string",
        json_path = ".status.currentVersion"
    ),
    printcolumn(name = "Target", type_ = "string", json_path = ".spec.version"),
    printcolumn(name = "Phase", type_ = "string", json_path = ".status.phase"),
    printcolumn(name = "Progress", type_ = "integer", json_path = ".status.progress"),
    printcolumn(
        name = "Status",
        type_ = "string",
        json_path = ".status.conditions[?(@.type=='Ready')].message"
    ),
    printcolumn(
        name = "Age",
        type_ = "date",
        json_path = ".metadata.creationTimestamp"
    ),
    printcolumn(
        name = "Next node",
        type_ = "string",
        json_path = ".status.conditions[?(@.type=='NextNodeReady')].status",
        priority = 1
    ),
    printcolumn(
        name = "Channel",
        type_ = "string",
        json_path = ".spec.channel",
        priority = 1
    ),
    printcolumn(
        name = "Release",
        type_ = "string",
        json_path = ".status.release.name",
        priority = 1
    ),
    printcolumn(
        name = "In",
        type_ = "string",
        json_path = ".metadata.namespace",
        priority = 1
    ),
    printcolumn(
        name = "Report due",
        type_ = "string",
        json_path = ".status.reportDue",
        priority = 1
    )
)]
#[serde(rename_all = "camelCase")]
pub struct UpgradeSpec {
    /// The Cluster, in this namespace.
    #[schemars(
        length(min = 1, max = 63),
        pattern(r"^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$")
    )]
    #[x_kube(validation = Rule::new("self == oldSelf").message("cannot change"))]
    pub cluster_name: String,
    /// The InfrastructureProvider whose map gives the templates.
    pub provider_ref: ProviderRef,
    /// A minor ("1.35", in quotes), an exact version (v1.35.1), or Automatic.
    pub version: Target,
    /// The release channel to follow. Its PlatformReleases then give each minor's patch, and what Automatic means.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 63), pattern(r"^[a-z0-9]([-a-z0-9]*[a-z0-9])?$"))]
    pub channel: Option<String>,
    /// For a ClusterClass cluster, the variable that names the VM template, as NAME or NAME.FIELD. By default
    /// Refit finds it in the class.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 256))]
    pub image_variable: Option<String>,
    /// How many VMs may be cloned ahead of their steps, powered off. Default 0.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(range(max = 100))]
    pub spares: Option<u32>,
    /// RollingUpdate replaces nodes, and InPlace keeps them. The default is InPlace on bare hosts, else RollingUpdate.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub strategy: Option<Strategy>,
    /// FewestReplacements moves workers only where version skew forces it, and at the end.
    /// EveryMinor moves them after each control plane step.
    #[serde(default)]
    pub worker_path: WorkerPath,
    /// Whether a new patch or image in the map waits for approval (Manual) or rolls (Automatic).
    #[serde(default)]
    pub template_refresh: TemplateRefresh,
    /// While true, no step starts and no further old node is released.
    #[serde(default)]
    pub suspend: bool,
    /// The order and settings of groups. The control plane goes first; unlisted groups follow by name.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 200))]
    #[x_kube(validation = Rule::new("self.all(a, self.exists_one(b, a.name == b.name))").message("a group can be listed only once"))]
    pub groups: Vec<GroupSpec>,
    /// By group, the template of its minor that it may take. `refit approve` writes this.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub approved_templates: BTreeMap<String, String>,
    /// By group, a template that it takes in place of the map's, for one version.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(extend("maxProperties" = 200))]
    pub pinned_templates: BTreeMap<String, Pin>,
    /// How long a Machine may take to join or leave before the upgrade reports Stalled. Default 900.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = 604_800))]
    pub stall_after_seconds: Option<u32>,
    /// Blockers of the preflight checks that the user takes on, each for one target version.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 500))]
    pub accepted_findings: Vec<AcceptedFinding>,
    /// If given, even empty, each new node is handed to the node agent before an old one goes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub node_agent: Option<NodeAgent>,
    /// What a worker group's first new node must pass before any old one goes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub canary: Option<Canary>,
    /// How long a step may take. Once set, no old node is released after it. Without it, a step is
    /// reported after an hour, plus its canary's time and 30 minutes a node.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = 31_536_000))]
    pub step_deadline_seconds: Option<u32>,
    /// Whether a failed step stays where it is (Halt), or is taken back while every old node stands (Revert).
    #[serde(default)]
    pub on_failure: OnFailure,
    /// Raise it to have a failed image, gate, task or add-on tried again. `refit retry` does.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub retry: Option<u32>,
    /// When steps may run. Empty means at any time.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 32))]
    pub windows: Vec<Window>,
    /// With Manual, no step starts until approvedPlan lists all that are left.
    #[serde(default)]
    pub approval: Approval,
    /// The approved plan. `refit approve` writes this.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub approved_plan: Vec<ApprovedStep>,
    /// The approved steps of groups that need an approval of their own. `refit approve --group` writes this.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub approved_group_steps: Vec<ApprovedStep>,
    /// How many worker groups may roll at once. Default 1.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = 200))]
    pub max_concurrent_groups: Option<u32>,
    /// Allows `version` to be one minor lower. `refit rollback` writes this.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rollback: Option<Rollback>,
    /// Keeps the cluster from the target until someone asks again. `refit abort` and `refit rollback` write this.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub given_up: Option<GivenUpTarget>,
    /// Who starts each step. With Git, Refit checks, guards and holds, and starts none. Default Refit.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub steps_by: Option<StepsBy>,
    /// Jobs that run in the cluster before and after the upgrade, and each of its steps.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 16))]
    #[x_kube(validation = Rule::new("self.all(a, self.exists_one(b, a.name == b.name))").message("tasks need different names"))]
    pub tasks: Vec<Task>,
    /// The Helm releases that Refit moves, and their version for each minor.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 32))]
    #[x_kube(validation = Rule::new("self.all(a, self.exists_one(b, a.name == b.name))").message("add-ons need different names"))]
    pub add_ons: Vec<AddOn>,
}

impl ClusterUpgrade {
    /// What the cluster has been given in the channel that it follows now. One that cannot be read is given again.
    pub fn offer(&self) -> Option<Offer> {
        let text = self.annotations().get(names::RELEASE_ANNOTATION)?;
        let offer: Offer = serde_json::from_str(text).ok()?;
        (Some(&offer.channel) == self.spec.channel.as_ref()).then_some(offer)
    }

    /// `spec.givenUp`, unless someone has asked again since.
    pub fn given_up(&self) -> Option<&GivenUpTarget> {
        self.spec.given_up.as_ref().filter(|given_up| {
            given_up.version == self.spec.version
                && given_up.retry >= self.spec.retry
                && given_up.release == self.offer().map(|offer| offer.release)
        })
    }

    /// Its own add-ons, completed by its release's, and then the release's others.
    pub fn add_ons(&self) -> Vec<AddOn> {
        let mut all = self.spec.add_ons.clone();
        for offered in self.offer().into_iter().flat_map(|offer| offer.add_ons) {
            match all.iter_mut().find(|own| own.name == offered.name) {
                Some(own) => own.complete_with(offered),
                None => all.push(offered),
            }
        }
        all
    }

    /// The arguments that name its cluster in a command.
    pub fn cluster_arguments(&self) -> String {
        match &self.metadata.namespace {
            Some(namespace) => format!("{} -n {namespace}", self.spec.cluster_name),
            None => self.spec.cluster_name.clone(),
        }
    }

    /// By group, the template that it takes in place of the map's.
    pub fn pins(&self) -> BTreeMap<&String, &Pin> {
        let former = self.given_up().into_iter().flat_map(|it| &it.templates);
        self.spec.pinned_templates.iter().chain(former).collect()
    }
}

impl UpgradeSpec {
    pub fn new(cluster_name: &str, provider_ref: ProviderRef, version: Target) -> Self {
        Self {
            cluster_name: cluster_name.into(),
            provider_ref,
            version,
            channel: None,
            image_variable: None,
            spares: None,
            strategy: None,
            worker_path: WorkerPath::default(),
            template_refresh: TemplateRefresh::default(),
            suspend: false,
            groups: Vec::new(),
            approved_templates: BTreeMap::new(),
            pinned_templates: BTreeMap::new(),
            stall_after_seconds: None,
            accepted_findings: Vec::new(),
            node_agent: None,
            canary: None,
            step_deadline_seconds: None,
            on_failure: OnFailure::default(),
            retry: None,
            windows: Vec::new(),
            approval: Approval::default(),
            approved_plan: Vec::new(),
            approved_group_steps: Vec::new(),
            max_concurrent_groups: None,
            rollback: None,
            given_up: None,
            steps_by: None,
            tasks: Vec::new(),
            add_ons: Vec::new(),
        }
    }

    pub fn group(&self, name: &str) -> Option<&GroupSpec> {
        self.groups.iter().find(|listed| listed.name == name)
    }

    /// A worker group's own canary, or else the cluster's.
    pub fn canary_of(&self, group: &str, role: Role) -> Option<&Canary> {
        let own = self.group(group).and_then(|listed| listed.canary.as_ref());
        own.or(self.canary.as_ref())
            .filter(|_| role == Role::Worker)
    }

    pub fn tasks_at(&self, time: TaskTime) -> impl Iterator<Item = &Task> {
        self.tasks.iter().filter(move |task| task.at == time)
    }

    pub fn is_in_place(&self, on_hosts: bool) -> bool {
        self.strategy
            .map_or(on_hosts, |strategy| strategy == Strategy::InPlace)
    }

    pub fn steps_come_from_git(&self) -> bool {
        self.steps_by == Some(StepsBy::Git)
    }

    pub fn flavor_of(&self, group: &str) -> Option<&str> {
        self.group(group)?.flavor.as_deref()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum StepsBy {
    Refit,
    Git,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Strategy {
    RollingUpdate,
    InPlace,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum WorkerPath {
    #[default]
    FewestReplacements,
    EveryMinor,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum TemplateRefresh {
    #[default]
    Manual,
    Automatic,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct GroupSpec {
    /// The name of a MachineDeployment, a MachinePool or the control plane; with a ClusterClass, a worker's name in the topology.
    #[schemars(length(min = 1, max = 63))]
    pub name: String,
    /// The group takes only map entries of this flavor.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 63))]
    pub flavor: Option<String>,
    /// The machine template that Refit copies, with the group's image, for each step. A change of it rolls the group.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(
        length(min = 1, max = 253),
        pattern(r"^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$")
    )]
    pub machine_template: Option<String>,
    /// The group's own windows, in place of the cluster's.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 32))]
    pub windows: Vec<Window>,
    /// With Manual, each step of the group waits until approvedGroupSteps lists it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub approval: Option<Approval>,
    /// The group's own canary, in place of the cluster's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub canary: Option<Canary>,
}
