//! NodeConfigItem: settings for the nodes that a selector matches.

use std::collections::BTreeMap;

use kube::{CustomResource, KubeSchema};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    Certificate, File, KernelArgument, KernelModule, KubeApi, KubeCerts, Kubelet, Ntp, Package,
    Proxy, Reboot, Repository, Runtime, Swap, Sysctl, SystemdUnit, User, rules,
};
use crate::{condition::Condition, finding::Finding};

/// Published manifests carry this. Deleting an item reverts nothing, so the controller just removes it.
pub const ITEM_FINALIZER: &str = "node.shturval.tech/finalizer";

/// Settings for the nodes that the selector matches.
#[derive(CustomResource, KubeSchema, Clone, Debug, PartialEq, Serialize, Deserialize)]
#[kube(
    group = "node.shturval.tech",
    version = "v1beta2",
    kind = "NodeConfigItem",
    doc = "Settings for the nodes that a selector matches. Deleting it reverts nothing.",
    status = "ItemStatus",
    shortname = "nci",
    category = "refit",
    derive = "PartialEq",
    printcolumn(name = "Priority", type_ = "integer", json_path = ".spec.priority"),
    printcolumn(name = "Applied", type_ = "integer", json_path = ".status.applied"),
    printcolumn(name = "Planned", type_ = "integer", json_path = ".status.planned"),
    printcolumn(
        name = "Status",
        type_ = "string",
        json_path = ".status.conditions[?(@.type=='Ready')].message"
    ),
    printcolumn(
        name = "Selector",
        type_ = "string",
        json_path = ".spec.nodeconfigselector",
        priority = 1
    ),
    printcolumn(
        name = "Age",
        type_ = "date",
        json_path = ".metadata.creationTimestamp"
    )
)]
pub struct ItemSpec {
    /// Labels that a Node must all have, with these values. Empty selects every node.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(extend("maxProperties" = 64, "additionalProperties" = rules::text(rules::LABEL_VALUE, 63)))]
    #[x_kube(validation = rules::LABEL_KEYS.rule())]
    pub nodeconfigselector: BTreeMap<String, String>,
    /// Where items disagree on a setting the higher priority wins, then the first name.
    #[serde(default = "default_priority")]
    #[schemars(range(min = -1_000_000_000, max = 1_000_000_000))]
    pub priority: i32,
    #[serde(flatten)]
    pub config: Config,
}

fn default_priority() -> i32 {
    100
}

/// The sections of an item, or of the merge of several. What is absent is left as the host has it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Config {
    /// Time servers and the time zone.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ntp: Option<Ntp>,
    /// containerd.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub runtimecfg: Option<Runtime>,
    /// Kernel parameters.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sysctl: Option<Sysctl>,
    /// Package repositories.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 256), transform = rules::keyed_by("name"))]
    pub repositories: Vec<Repository>,
    /// Packages to install or remove.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 256), transform = rules::keyed_by("name"))]
    pub packages: Vec<Package>,
    /// Files and directories.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 256), transform = rules::keyed_by("path"))]
    pub files: Vec<File>,
    /// Renewal of a control plane node's Kubernetes certificates.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub kubecerts: Option<KubeCerts>,
    /// Certificate authorities that the host trusts.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 256), transform = rules::keyed_by("name"))]
    pub certificates: Vec<Certificate>,
    /// Kernel arguments, and variables of /etc/default/grub. A change reboots the node.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 256), transform = rules::keyed_by("param"))]
    pub kernelarguments: Vec<KernelArgument>,
    /// Kernel modules.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 256), transform = rules::keyed_by("name"))]
    pub kernelmodules: Vec<KernelModule>,
    /// systemd units.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 256), transform = rules::keyed_by("name"))]
    pub systemdunits: Vec<SystemdUnit>,
    /// The kubelet.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub kubelet: Option<Kubelet>,
    /// Local users.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 256), transform = rules::keyed_by("username"))]
    pub users: Vec<User>,
    /// The API server of a control plane node.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub kubeapi: Option<KubeApi>,
    /// `swap: {}` turns swap off.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub swap: Option<Swap>,
    /// The HTTP proxy for containerd, packages and downloads.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub proxy: Option<Proxy>,
    /// Reboots that the operating system asks for.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reboot: Option<Reboot>,
}

/// How far the item has spread.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ItemStatus {
    /// The generation that this status describes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
    /// Ready, with Reconciling or Stalled while true.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub conditions: Vec<Condition>,
    /// How many nodes the selector matches.
    #[serde(default)]
    pub planned: u32,
    /// How many of them have applied and verified the item as it now stands.
    #[serde(default)]
    pub applied: u32,
    /// The first 20 nodes on which the item failed.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub failed: Vec<NodeNote>,
    /// The first 20 nodes that wait, and for what.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub waiting: Vec<NodeNote>,
    /// Ties with other items, and what keeps the item from being sent.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub findings: Vec<Finding>,
    /// Changes that failed on their first node. They stay stopped if that node is deleted.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub stopped: Vec<Stop>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Stop {
    /// The digest of the item's settings, as in a NodeConfig.
    pub digest: String,
    /// The node on which they failed.
    pub node: String,
    /// The cause.
    pub message: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct NodeNote {
    /// The Node's name.
    pub node: String,
    /// A stable name for the cause.
    pub reason: String,
    /// The cause.
    pub message: String,
}
