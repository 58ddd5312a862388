//! The status of a ClusterUpgrade.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::ApprovedStep;
use crate::{
    condition::Condition,
    finding::Finding,
    history::History,
    logbook::{Kind, Logbook, State},
    notice::{Delivery, Notices},
    record::Record,
    release::FollowedRelease,
    roll::Roll,
    version::{Minor, Version},
};

/// The condition that says whether every group could add a node now.
pub const NEXT_NODE_READY: &str = "NextNodeReady";
/// The condition that says whether the handoff works. It is present while Refit has marks to undo.
pub const NODE_AGENT_READY: &str = "NodeAgentReady";

/// How far the upgrade has got.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct UpgradeStatus {
    /// The generation that this status describes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
    /// Ready, with Reconciling or Stalled while true; NextNodeReady; and NodeAgentReady with spec.nodeAgent.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub conditions: Vec<Condition>,
    /// A one-word summary. Refit never reads it back.
    #[serde(default)]
    pub phase: Phase,
    /// The lowest version among the control plane's Machines.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub current_version: Option<Version>,
    /// The exact version that spec.version means.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub target_version: Option<Version>,
    /// With spec.channel, the release that the cluster has been given.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub release: Option<FollowedRelease>,
    /// The percentage of the whole path's node replacements that are done.
    #[serde(default)]
    pub progress: u32,
    /// The whole path, in order.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub steps: Vec<Step>,
    /// With tasks, add-ons or backups: all that is running and to come, in order, the steps included.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub checklist: Vec<ChecklistItem>,
    /// What the upgrade waits for.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub waiting: Option<Wait>,
    /// While work is under way, when the manager will have reported again. Once that has passed, nothing is acting.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub report_due: Option<Time>,
    /// Each group as it stands.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub groups: Vec<GroupStatus>,
    /// Blockers, warnings and notes, with remedies.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub findings: Vec<Finding>,
    /// Which kind of group is rolling.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stage: Option<Stage>,
    /// About how long the replacements that are left will take, waits for windows and approvals aside.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub estimated_seconds: Option<u32>,
    /// The minors for which the provider has a usable template.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub supported_versions: Vec<Minor>,
    /// Those that this cluster can reach, by an upgrade or a rollback.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub available_versions: Vec<Minor>,
    /// The minor that Automatic means.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub automatic_version: Option<Minor>,
    /// Each control plane node and its components.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub control_plane: Vec<ControlPlaneNode>,
    /// How many nodes are at the target.
    #[serde(default)]
    pub nodes: NodeCounts,
    /// With spec.nodeAgent, the latest nodes of the running steps.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub new_nodes: Vec<NewNode>,
    /// The steps that need approval.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub unapproved: Option<Unapproved>,
    /// The changes of NodeConfigItems that nodes wait with, while any of them lacks approval.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub node_changes_to_approve: Vec<String>,
    /// A copy of the Cluster's refit.dev/history annotation, in case a tool replaces the Cluster.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub history: Option<History>,
    /// The same for its refit.dev/record annotation.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub record: Option<Record>,
    /// The same for its refit.dev/logbook annotation.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub logbook: Option<Logbook>,
    /// What the provider's receivers are told.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub notices: Option<Notices>,
    /// How far each receiver has got, by a digest of its Secret's name.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub deliveries: BTreeMap<String, Delivery>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Phase {
    #[default]
    Pending,
    Upgrading,
    Blocked,
    Suspended,
    Paused,
    UpToDate,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Role {
    ControlPlane,
    Worker,
}

/// One roll of one group.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Step {
    /// The group's name.
    pub group: String,
    /// The group's role.
    pub role: Role,
    /// Its version before the step.
    pub from: Version,
    /// Its version after the step; the same for a template refresh.
    pub to: Version,
    /// The VM template of the new nodes. Empty if the group keeps its own.
    pub template: String,
    /// Whether the step keeps the nodes.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub in_place: bool,
    /// How many nodes the step replaces.
    pub machines: u32,
    /// How many new nodes have passed their check.
    #[serde(default)]
    pub replaced: u32,
    /// Whether the step has started or finished.
    #[serde(default)]
    pub state: StepState,
    /// The opening of the maintenance window that the step has to wait for.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub not_before: Option<Time>,
    /// The approval that it still lacks.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub approval: Option<ApprovalLevel>,
    /// About how long what is left of it will take.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub estimated_seconds: Option<u32>,
    /// Why no rollback can undo it, if that is so.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub irreversible: Option<String>,
}

/// Who has asked for an approval: the provider, the ClusterUpgrade for its whole plan, or for the step's group.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum ApprovalLevel {
    Platform,
    Cluster,
    Group,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum StepState {
    #[default]
    Pending,
    Running,
    Done,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Wait {
    /// A stable name for the kind of wait.
    pub reason: String,
    /// The Machine, group or provider waited for.
    pub subject: String,
    /// The cause.
    pub message: String,
    /// When the wait began, if that is known.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub since: Option<Time>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct GroupStatus {
    /// The group's name.
    pub name: String,
    /// The group's role.
    pub role: Role,
    /// The version in the group's spec.
    pub version: Version,
    /// The VM template from which it creates nodes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub template: Option<String>,
    /// How many Machines it should have.
    pub replicas: u32,
    /// How many are available with the group's version and template.
    pub up_to_date: u32,
    /// The template that the group would take once approved; without templates, the version.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub outdated_by: Option<String>,
    /// The later patch that comes with it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub available_patch: Option<Version>,
    /// Whether a node created now would join and run. A finding gives the cause.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub next_node: Option<NextNode>,
    /// The template that has failed in its last step. The provider marks it for other clusters.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub failed_template: Option<FailedTemplate>,
    /// A copy of the group's refit.dev/roll annotation, in case a tool replaces the whole group.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub roll: Option<Roll>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct FailedTemplate {
    /// The VM template.
    pub template: String,
    /// The version that it was to hold.
    pub kube_version: Version,
    /// The code of the finding.
    pub code: String,
    /// When it failed.
    pub since: Time,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum NextNode {
    Joins,
    Fails,
    Unknown,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Stage {
    ControlPlaneUpdating,
    NodesUpdating,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ControlPlaneNode {
    /// The Node's name, or the Machine's while it has no Node.
    pub name: String,
    /// Whether its components run at the target version.
    pub phase: NodePhase,
    /// What has failed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub description: Option<String>,
    /// The version of each component, by its pod's image.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub components: BTreeMap<String, String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum NodePhase {
    UpToDate,
    Updating,
    Failed,
    Unknown,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct NodeCounts {
    /// How many nodes the groups should have.
    pub desired_count: u32,
    /// How many of them run a kubelet of the target version.
    pub up_to_date_count: u32,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Unapproved {
    /// What spec.approvedPlan has to be.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub plan: Vec<ApprovedStep>,
    /// What spec.approvedGroupSteps lacks.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub groups: Vec<ApprovedStep>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct NewNode {
    /// The Node's name.
    pub name: String,
    /// Held until the agent has configured it, and Released once it may replace an old node.
    pub state: NewNodeState,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum NewNodeState {
    Held,
    Configured,
    Released,
}

/// One line of the checklist.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ChecklistItem {
    /// What it is.
    pub kind: Kind,
    /// The task, the add-on or the step's group; "etcd" for a backup.
    pub name: String,
    /// What it does, or when.
    pub detail: String,
    /// Whether it has begun.
    pub state: State,
    /// The approval that a move still lacks.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub approval: Option<ApprovalLevel>,
}
