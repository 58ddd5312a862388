//! Which pods must leave a node, and what to say while they have not.

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::core::v1::{Pod, Toleration};
use kube::ResourceExt;
use refit_crds::node::{Waiting, handoff};

const MIRROR: &str = "kubernetes.io/config.mirror";
const CAPI_DRAIN: &str = "cluster.x-k8s.io/drain";
const NAMED: usize = 5;
const CORDON: &str = "node.kubernetes.io/unschedulable";
/// How long the scheduler may take to learn of a cordon, with room for clocks that differ.
const CORDON_LAG: SignedDuration = SignedDuration::from_secs(10);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Treatment {
    /// It may stay through the disruption.
    Leave,
    /// It is on its way out, or asks to be left to finish.
    Await,
    Evict,
}

/// Whether the pod came onto the node in spite of the cordon. Evicting it would only bring the next one.
fn is_successor(pod: &Pod, drain_start: Timestamp) -> bool {
    let Some(created) = &pod.metadata.creation_timestamp else {
        return false;
    };
    let tolerates_cordon = |toleration: &Toleration| {
        let key = toleration.key.as_deref().unwrap_or_default();
        let effect = toleration.effect.as_deref().unwrap_or_default();
        ["", CORDON].contains(&key) && ["", "NoSchedule"].contains(&effect)
    };
    let mut tolerations = pod
        .spec
        .iter()
        .flat_map(|spec| spec.tolerations.iter().flatten());
    // A pod that names its node gets past the cordon with no toleration.
    let lag = if tolerations.any(tolerates_cordon) {
        SignedDuration::ZERO
    } else {
        CORDON_LAG
    };
    created.0 >= drain_start + lag
}

pub fn treatment(pod: &Pod, drain_start: Timestamp) -> Treatment {
    let labelled =
        |key: &str, value: &str| pod.labels().get(key).is_some_and(|found| found == value);
    let phase = pod
        .status
        .as_ref()
        .and_then(|status| status.phase.as_deref());
    let daemon = pod
        .owner_references()
        .iter()
        .any(|owner| owner.controller == Some(true) && owner.kind == "DaemonSet");
    if daemon
        || is_successor(pod, drain_start)
        || pod.annotations().contains_key(MIRROR)
        || matches!(phase, Some("Succeeded" | "Failed"))
        || labelled(CAPI_DRAIN, "skip")
        || labelled(handoff::DRAIN, "skip")
    {
        Treatment::Leave
    } else if pod.metadata.deletion_timestamp.is_some() || labelled(CAPI_DRAIN, "wait-completed") {
        Treatment::Await
    } else {
        Treatment::Evict
    }
}

/// A pod that was still on the node during a pass.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Remaining {
    /// `namespace/name`.
    pub pod: String,
    /// The API server's words, which name the budget, if it refused the eviction.
    pub refusal: Option<String>,
}

/// What one pass over a node's pods found.
#[derive(Clone, Debug, PartialEq)]
pub enum Progress {
    Empty,
    Waiting(Waiting),
}

pub fn progress(remaining: &[Remaining]) -> Progress {
    let refused = remaining
        .iter()
        .filter_map(|left| Some(format!("pod {}: {}", left.pod, left.refusal.as_ref()?)));
    let refused: Vec<_> = refused.collect();
    let (reason, lead, mut parts) = match (remaining, &refused[..]) {
        ([], _) => return Progress::Empty,
        (_, []) => (
            "Draining",
            "waiting for pods to end:",
            remaining.iter().map(|left| left.pod.clone()).collect(),
        ),
        _ => ("EvictionRefused", "cannot evict", refused),
    };
    parts.sort();
    let more = if parts.len() > NAMED {
        format!("; and {} more", parts.len() - NAMED)
    } else {
        String::new()
    };
    parts.truncate(NAMED);
    Progress::Waiting(Waiting {
        reason: reason.into(),
        message: format!("{lead} {}{more}", parts.join("; ")),
    })
}
