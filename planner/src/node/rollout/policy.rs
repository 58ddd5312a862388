//! The cluster's pause, windows and approval, which bind a node's disruptions as they bind an upgrade.

use refit_crds::node::{Disruption, Request, Waiting, upgrade::Phase};
use serde_json::json;

use super::{
    binding::Binding,
    exemption::waiting,
    member::{Member, progress},
};
use crate::{admit::window, digest::short_digest};

pub(super) const AWAITING_MANAGER: &str = "AwaitingManager";

/// Why the cluster's policy does not let the node be disrupted now.
pub(super) fn hold(member: &Member, request: &Request) -> Option<Waiting> {
    // It runs no work, and an upgrade or a scale-up waits for it.
    if member.node.is_new() {
        return None;
    }
    let policy = match &member.binding {
        Binding::None => return None,
        Binding::Unknown => {
            let message = "the manager has not said when the node may be disrupted";
            return waiting(AWAITING_MANAGER, message);
        }
        Binding::Policy(policy) => policy,
    };
    if let Some(cause) = &policy.paused {
        return waiting("Paused", cause);
    }
    if is_for_upgrade(member, request) {
        return None;
    }
    let approved = policy.approved.as_deref().unwrap_or_default();
    if changes(member).iter().any(|id| !approved.contains(id)) {
        let message = "the change needs approval; the cluster's ClusterUpgrade says how to give it";
        return waiting("AwaitingApproval", message);
    }
    match window::state(&policy.windows, member.now) {
        // A node that is out already is better brought back than left until the next window.
        window::State::Closed { until } if !member.was_granted() => {
            let opens = until.map(|until| format!(", which opens at {until:.0}"));
            let opens = opens.unwrap_or_default();
            waiting(
                "OutsideWindow",
                format!("it waits for its maintenance window{opens}"),
            )
        }
        _ => None,
    }
}

/// Whether a change that needed a disruption would have to wait on this node, as far as can be told beforehand.
pub(super) fn is_shut(member: &Member) -> bool {
    let policy = member.binding.policy();
    policy.is_some_and(|it| it.paused.is_some() || !window::is_open(&it.windows, member.now))
}

/// The drain of an upgrade in place, which the manager has admitted, and paces, by itself.
pub(super) fn is_for_upgrade(member: &Member, request: &Request) -> bool {
    request.kind == Disruption::Drain
        && member.has_applied_revision()
        && progress(member).is_some_and(|progress| progress.phase == Phase::Running)
}

/// The ids that have to be approved for the node's request. Empty if it needs no approval.
///
/// A change to an item has the same id on all its nodes. What a node needs by itself, such as a renewal, has an id
/// that is spent with the reboot or the renewal.
pub(super) fn changes(member: &Member) -> Vec<String> {
    let asks = member
        .binding
        .policy()
        .is_some_and(|it| it.approved.is_some());
    let needs_approval =
        |it: &&Request| asks && !member.node.is_new() && !is_for_upgrade(member, it);
    let Some((request, status)) = member.need().filter(needs_approval).zip(member.status()) else {
        return Vec::new();
    };
    let items = member.config.spec.items.iter();
    let edited = items.filter(|item| !item.settings.is_empty() && member.lacks(&item.digest));
    // One approval is good for all stages of a change.
    let ids: Vec<_> = edited
        .filter_map(|item| Some(format!("{}@{}", item.name, item.digest.split('-').next()?)))
        .collect();
    if !ids.is_empty() {
        return ids;
    }
    let occasion = json!([member.node.uid, request, status.certificates_renewed]);
    vec![format!("{}@{}", member.name, short_digest(&occasion))]
}
