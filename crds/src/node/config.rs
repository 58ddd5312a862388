//! NodeConfig: the protocol between the node controller and one node's agent.
//!
//! There is one per Node, of the Node's name and owned by it. The controller writes the spec and
//! `status.waiting`. The agent watches its own NodeConfig, writes the rest of the status, and needs
//! no other right.
//!
//! 1. The controller creates the object. `spec.revision` is empty until there is something to apply.
//! 2. Whenever the status lacks the agent's `publicKey` or `bootId`, the agent writes them, even
//!    with an empty revision. Nothing is sent to a node whose agent has not done so.
//! 3. The controller writes `config`, `revision` and `items`. Secret values travel in `sealed`, which
//!    only the holder of the private key can open (`refit_planner::node::seal`).
//! 4. The agent sets `observedRevision` with every phase that it reports for that revision. A quick
//!    change may go straight to `Applied`, and a status that is unchanged is not written again.
//! 5. If the change disrupts the node, the agent first checks all that it can, then reports
//!    `NeedsDisruption` with a `request`, and does nothing disruptive until [`NodeConfig::granted`].
//!    It asks this of the object that its own status write returned, or of a later one.
//! 6. The controller takes a slot, drains if the kind calls for it, and copies the request to `spec.grant`.
//! 7. The agent keeps `request` as it is, across restarts and the reboot, until it reports `Applied`
//!    or `Failed`, which clear it. It reports neither while a reboot that it ordered is still to come.
//! 8. Once the revision is `Applied`, the Node is Ready, and both report the same boot id (a new one
//!    after a `Reboot` grant), the controller withdraws the grant and uncordons.
//!
//! After `Failed` a node keeps its slot, and no other node is disrupted, until it reports `Applied`,
//! for that revision or a later one. The same revision may need a disruption again, to repair drift or
//! renew certificates; the agent then starts over at step 5.
//!
//! With `spec.upgrade`, an agent that has applied the revision goes on to upgrade the node. It asks for a `Drain` as
//! in step 5 and answers in `status.upgrade`. A failed upgrade leaves the phase `Applied`, and keeps its request.

use std::collections::BTreeMap;

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Config, Leftover, ServerKeys, upgrade};
use crate::condition::{Condition, Health, State};

/// What one node should have.
#[derive(CustomResource, JsonSchema, Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[kube(
    group = "node.shturval.tech",
    version = "v1beta2",
    kind = "NodeConfig",
    doc = "The merged NodeConfigItems of one Node, and how far its agent has got. Only Refit writes it.",
    status = "NodeConfigStatus",
    shortname = "nc",
    category = "refit",
    derive = "PartialEq",
    printcolumn(name = "Revision", type_ = "string", json_path = ".spec.revision"),
    printcolumn(
        name = "Applied",
        type_ = "string",
        json_path = ".status.appliedRevision"
    ),
    printcolumn(name = "Phase", type_ = "string", json_path = ".status.phase"),
    printcolumn(
        name = "Waiting",
        type_ = "string",
        json_path = ".status.waiting.message"
    ),
    printcolumn(
        name = "Status",
        type_ = "string",
        json_path = ".status.conditions[?(@.type=='Ready')].message",
        priority = 1
    ),
    printcolumn(
        name = "Age",
        type_ = "date",
        json_path = ".metadata.creationTimestamp"
    )
)]
#[serde(rename_all = "camelCase")]
pub struct NodeConfigSpec {
    /// The Node's UID. A Node recreated under its name gets a new NodeConfig.
    #[serde(rename = "nodeUID")]
    pub node_uid: String,
    /// The labels by which items select the node: the Node's, without those that it gave itself after it registered.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub labels: Option<BTreeMap<String, String>>,
    /// A digest of the configuration, secret values included. Empty while there is nothing to apply.
    #[serde(default)]
    pub revision: String,
    /// When this revision was sent.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sent: Option<Time>,
    /// Whether the Node was not Ready then, so that its state says nothing about the revision.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub sent_while_down: bool,
    /// The merged configuration, in an item's own field names, with secret values redacted.
    #[serde(default)]
    #[schemars(schema_with = "crate::settings_schema")]
    pub config: Config,
    /// The secret values, encrypted for this node alone.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sealed: Option<Sealed>,
    /// The items that match the node, strongest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub items: Vec<Contribution>,
    /// The digests of those items that the node had already applied under an earlier revision.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub unchanged: Vec<String>,
    /// Present while the node holds a disruption slot.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub slot: Option<Slot>,
    /// The agent's request, once it may go ahead.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub grant: Option<Request>,
    /// Present from when a drain ran out of time until the node no longer needs one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stalled_drain: Option<StalledDrain>,
    /// Present while the node has an order to upgrade in place.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub upgrade: Option<upgrade::Assignment>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Sealed {
    /// The agent's public key for which this was made.
    pub recipient: String,
    /// The sender's one-time public key, in base64.
    pub sender: String,
    /// The ciphertext, in base64.
    pub data: String,
}

/// What one item adds to a node's configuration.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Contribution {
    /// The item's name.
    pub name: String,
    /// A digest of those settings and their values.
    pub digest: String,
    /// The settings on which the item won, such as `files[/etc/motd]` and `kubelet.maxPods`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub settings: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Slot {
    /// Differs from one slot to the next.
    pub id: String,
    /// When the node took the slot.
    pub since: Time,
    /// When its drain began.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub draining: Option<Time>,
    /// When it was last given a grant.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub granted: Option<Time>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct StalledDrain {
    /// When the drain is tried again.
    pub retry: Time,
    /// What kept the node from emptying.
    pub message: String,
}

/// What a change does to a node. Each kind allows those before it.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
pub enum Disruption {
    /// Control plane pods restart. The node takes its turn and is not drained.
    Restart,
    /// The node must be empty.
    Drain,
    /// The node must be empty, and will reboot.
    Reboot,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Request {
    /// The revision that needs the disruption.
    pub revision: String,
    /// Restart (of control plane pods), Drain or Reboot.
    pub kind: Disruption,
    /// The host's boot id when the agent asked.
    pub boot_id: String,
    /// What needs it, for people.
    #[serde(default)]
    pub reason: String,
}

/// What the agent has done.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct NodeConfigStatus {
    /// The generation that this status describes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
    /// Ready, with Reconciling or Stalled while true.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub conditions: Vec<Condition>,
    /// The agent's X25519 public key, in base64. The private key never leaves the host.
    #[serde(default)]
    pub public_key: String,
    /// The host's current boot id.
    #[serde(default)]
    pub boot_id: String,
    /// The revision that phase, message and errors are about.
    #[serde(default)]
    pub observed_revision: String,
    /// The last revision that was applied and verified.
    #[serde(default)]
    pub applied_revision: String,
    /// Pending, Applying, NeedsDisruption, Rebooting, Applied or Failed.
    #[serde(default)]
    pub phase: NodePhase,
    /// What the agent does or waits for on the host.
    #[serde(default)]
    pub message: String,
    /// The disruption that the agent needs or is carrying out.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub request: Option<Request>,
    /// Why the revision failed.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub errors: Vec<SettingError>,
    /// When the agent last renewed the node's Kubernetes certificates.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub certificates_renewed: Option<Time>,
    /// What items put on the node and no item asks for any more: up to 100, with what gives access first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub left_behind: Vec<Leftover>,
    /// Present while the operating system asks for a reboot, with the packages that it names.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reboot_required: Option<String>,
    /// When the API server's certificate expires.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub certificates_expire: Option<Time>,
    /// The keys with which the node's API server encrypts what it stores.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub encryption: Option<ServerKeys>,
    /// How far the upgrade in place has got. While it is Running or Failed the node keeps its slot.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub upgrade: Option<upgrade::Progress>,
    /// Why the controller holds the node back. Only the controller writes this.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub waiting: Option<Waiting>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum NodePhase {
    #[default]
    Pending,
    Applying,
    NeedsDisruption,
    Rebooting,
    Applied,
    Failed,
}

/// A failure. The controller finds the items behind it from the section and the key.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct SettingError {
    /// The section's field name, such as `files`. Empty if no one section is at fault.
    #[serde(default)]
    pub section: String,
    /// The entry's path or name, or the sysctl's key. Empty if no one entry is at fault.
    #[serde(default)]
    pub key: String,
    /// The cause. It never holds a secret value.
    pub message: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Waiting {
    /// A stable name for the kind of wait.
    pub reason: String,
    /// The cause.
    pub message: String,
}

impl NodeConfig {
    /// Whether the agent may carry out `request` now.
    pub fn granted(&self, request: &Request) -> bool {
        self.spec
            .grant
            .as_ref()
            .is_some_and(|grant| grant.covers(request) && grant.revision == self.spec.revision)
    }

    /// The agent's phase for the revision in the spec.
    pub fn phase(&self) -> NodePhase {
        let current = |status: &&NodeConfigStatus| status.observed_revision == self.spec.revision;
        let status = self
            .status
            .as_ref()
            .filter(|_| !self.spec.revision.is_empty())
            .filter(current);
        status.map_or(NodePhase::Pending, |status| status.phase)
    }
}

impl Request {
    pub fn covers(&self, other: &Self) -> bool {
        self.revision == other.revision && self.boot_id == other.boot_id && self.kind >= other.kind
    }
}

impl NodeConfigStatus {
    /// Sets the conditions and `observedGeneration` from the other fields. The agent calls it before a write.
    pub fn summarize(&mut self, previous: &[Condition], generation: Option<i64>, now: Timestamp) {
        let state = match self.phase {
            NodePhase::Applied => State::Ready,
            NodePhase::Failed => State::Stalled,
            _ => State::Reconciling,
        };
        let message = self
            .errors
            .first()
            .map_or(&self.message, |error| &error.message);
        self.conditions = Health::new(state, format!("{:?}", self.phase), message)
            .conditions(previous, generation, now);
        self.observed_generation = generation;
    }
}
