//! Why a node is left undisturbed, whatever slots are free.

use refit_crds::node::{Disruption, Request, StalledDrain, Waiting, handoff};

use super::member::Member;
use crate::node::view::NodeView;

pub(super) const DRAIN_STALLED: &str = "DrainStalled";

pub(super) fn is_replaced(node: &NodeView) -> bool {
    node.mark(handoff::REPLACING).is_some()
}

pub(super) fn waiting(reason: &str, message: impl Into<String>) -> Option<Waiting> {
    Some(Waiting {
        reason: reason.into(),
        message: message.into(),
    })
}

pub(super) fn stalled(drain: &StalledDrain) -> Option<Waiting> {
    let StalledDrain { retry, message } = drain;
    waiting(
        DRAIN_STALLED,
        format!("{message}; it is tried again from {:.0}", retry.0),
    )
}

/// Why this node in particular is not to be disrupted, whatever slots are free.
pub(super) fn exemption(member: &Member, request: &Request) -> Option<Waiting> {
    if request.kind >= Disruption::Drain && member.node.awaits_approval() {
        let (name, approved) = (member.name, handoff::APPROVED);
        return waiting(
            "Protected",
            format!("the node is protected; run: kubectl annotate node {name} {approved}=true"),
        );
    }
    if let Some(drain) = &member.config.spec.stalled_drain
        && request.kind >= Disruption::Drain
        && member.now < drain.retry.0
    {
        return stalled(drain);
    }
    let upgrade = member
        .node
        .mark(handoff::REPLACING)
        .filter(|_| !member.was_granted())?;
    waiting(
        "Replacing",
        format!("upgrade {upgrade} is replacing the node"),
    )
}
