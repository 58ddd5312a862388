//! The marks on a Node through which people, the manager and the node controller tell each other things.
//!
//! The node controller cannot reach the management cluster, so the manager reads and writes these.
//! Each has one writer. The admission policy `node-marks.refit.dev` keeps kubelets, and whoever may only write a
//! Node's status, from all of them.

use std::collections::BTreeMap;

use crate::wording::phrase;

/// Where the node controller and the agents run, and where the Secrets that items name are.
pub const NAMESPACE: &str = "refit-system";

/// A new node registers with this taint (NoSchedule). The node controller removes it after the first verified apply.
pub const STARTUP_TAINT: &str = "startup-taint.cluster-autoscaler.kubernetes.io/refit";

/// Label, by people. Unless it is "false", the node is not drained or rebooted without [`APPROVED`].
pub const PROTECTED: &str = "node.refit.dev/protected";
/// Annotation, by people: allows a protected node one disruption. The node controller removes it afterwards.
pub const APPROVED: &str = "node.refit.dev/approved";

/// Label on a pod: with the value "skip", the node controller's drain leaves it.
pub const DRAIN: &str = "node.refit.dev/drain";

/// Annotation, by the node controller: it cordoned this node, and so may uncordon it.
pub const CORDONED: &str = "node.refit.dev/cordoned";

/// Annotation, by the node controller: "true" for good from the first verified apply, set in the write that
/// removes the taint. Until then it says why not. Read it with [`configured`].
pub const CONFIGURED: &str = "node.refit.dev/configured";

/// Annotation, by the node controller: present while the node holds a disruption slot, with a value that
/// differs from one slot to the next.
///
/// While a Node has it, the manager keeps `cluster.x-k8s.io/skip-remediation` on its Machine, and an
/// upgrade takes no further node out.
pub const DISRUPTED: &str = "node.refit.dev/disrupted";

/// Annotation, by the manager, on each Node whose Machine it looks after: empty at first, and set to the value
/// of [`DISRUPTED`] once the Machine is safe from remediation.
///
/// A Node that has it is not cordoned or granted anything until the two are equal. The manager writes any
/// [`REPLACING`] marks before it answers, so both sides never spend the same slot. Without the annotation
/// the node controller goes ahead alone.
pub const GUARDED: &str = "node.refit.dev/guarded";

/// Annotation, by the manager, on an old Node that an upgrade is replacing or will replace next. The value
/// names the upgrade, for people.
///
/// Each such Node uses up a slot, and on a control plane the one turn, and is itself never disrupted.
/// A node that still has [`STARTUP_TAINT`] runs no work, so it may reboot regardless: the upgrade waits for it.
pub const REPLACING: &str = "node.refit.dev/replacing";

/// Annotation, by the node controller: when the node's Kubernetes certificates were last renewed, in RFC 3339.
/// When it changes, the manager drops the expiry date that Cluster API has cached.
pub const CERTIFICATES_RENEWED: &str = "node.refit.dev/certificates-renewed";

/// Annotation, by the node controller: when the node's Kubernetes certificates expire, in RFC 3339.
pub const CERTIFICATES_EXPIRE: &str = "node.refit.dev/certificates-expire";

/// Annotation, by the node controller: the [`super::Fingerprints`] of the encryption keys that an item gave the node's
/// API server, as JSON. The manager replaces no control plane machine with one that would lack them.
pub const ENCRYPTION_KEYS: &str = "node.refit.dev/encryption-keys";

/// Annotation, by the manager: the node's [`super::DisruptionPolicy`].
///
/// The manager writes it before it answers in [`GUARDED`], and the node controller starts nothing without that answer.
/// So a policy that is out of date, because the manager is down, lets nothing through.
pub const POLICY: &str = "node.refit.dev/policy";

/// Annotation, by the node controller, while a node whose changes need approval waits for a disruption: the ids of
/// those changes, with commas between them.
pub const CHANGES: &str = "node.refit.dev/changes";

/// Annotation on the ClusterUpgrade, by people: the ids of the [`CHANGES`] that may go ahead, with commas between them.
pub const APPROVE_CHANGES: &str = "refit.dev/approve-node-changes";

/// Label, by people: the node's pool, in place of its group.
pub const POOL: &str = "node.refit.dev/pool";

/// Whether the Node with these annotations has had its configuration, or else why not.
pub fn configured(annotations: &BTreeMap<String, String>) -> Result<(), &str> {
    match annotations.get(CONFIGURED).map(String::as_str) {
        Some("true") => Ok(()),
        Some(cause) => Err(cause),
        None => Err(phrase("the node controller has not seen the node")),
    }
}
