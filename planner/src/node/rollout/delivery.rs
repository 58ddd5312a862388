//! Sends each node the merge of its items, as far as the [`Trials`] allow.

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use refit_crds::node::{NodeConfigSpec, NodePhase};

use super::{
    exemption::is_replaced,
    member::Member,
    model::{Cluster, Write},
    policy,
    trial::{Trials, is_stuck},
};

pub(super) const NO_AGENT: &str = "NoAgent";

pub(super) fn send(cluster: &Cluster, members: &mut [Member], now: Timestamp) -> Trials {
    let mut trials = Trials::of(cluster, members);
    let unreadable = cluster.items.values().find_map(|item| item.as_ref().err());
    let mut order: Vec<_> = members.iter_mut().collect();
    order.sort_by_cached_key(|member| unfitness(member));
    for member in order {
        let key = member.status().map_or("", |status| &status.public_key);
        if key.is_empty() {
            member.wait(NO_AGENT, "no agent has reported from the node");
        } else if member.node.lacks_labels() {
            member.wait(
                "LabelsPending",
                "Cluster API has not set the node's labels yet",
            );
        } else if let Some(error) = unreadable {
            member.wait("Malformed", error.to_string());
        } else if let Some(blocker) = member.wanted.blocker().cloned() {
            member.wait(&blocker.code, blocker.message);
        } else if is_current(member, key) || is_mid_disruption(member) {
            continue;
        } else if let Some(objection) = trials.objection(member) {
            member.waiting = Some(objection);
        } else {
            let items = member.wanted.items.iter();
            for item in items.filter(|item| !member.has(&item.digest)) {
                trials.start(member, &item.digest);
            }
            member.write = Some(delivery(member, now));
        }
    }
    trials
}

/// The best node for a trial is healthy and idle, may be disrupted, and is not a control plane.
fn unfitness(member: &Member) -> [bool; 7] {
    let node = member.node;
    [
        !is_stuck(member),
        // Where a change failed, its correction is tried.
        member.phase != NodePhase::Failed || !corrects(member),
        !node.ready,
        member.phase != NodePhase::Applied,
        node.awaits_approval() || is_replaced(node),
        node.is_control_plane(),
        policy::is_shut(member),
    ]
}

/// Whether something that has never worked on the node is no longer wanted there.
fn corrects(member: &Member) -> bool {
    let wanted = |digest: &str| member.wanted.items.iter().any(|item| item.digest == digest);
    member
        .config
        .spec
        .items
        .iter()
        .any(|item| !member.has_applied(&item.digest) && !wanted(&item.digest))
}

fn is_current(member: &Member, key: &str) -> bool {
    let (spec, wanted) = (&member.config.spec, &member.wanted);
    spec.revision == wanted.revision
        && spec.items == wanted.items
        && spec.config == wanted.config
        && spec.sealed.as_ref().map(|sealed| &*sealed.recipient)
            == (!wanted.hidden.is_empty()).then_some(key)
}

/// A grant is for one revision, so the next waits until that has ended one way or another.
fn is_mid_disruption(member: &Member) -> bool {
    let spec = &member.config.spec;
    spec.grant
        .as_ref()
        .is_some_and(|grant| grant.revision == spec.revision)
        && spec.revision != member.wanted.revision
        && member.trouble().is_none()
}

fn delivery(member: &Member, now: Timestamp) -> Write {
    let (old, wanted) = (&member.config.spec, &member.wanted);
    let is_same = old.revision == wanted.revision;
    let digests = wanted.items.iter().map(|item| item.digest.clone());
    let spec = NodeConfigSpec {
        node_uid: old.node_uid.clone(),
        labels: old.labels.clone(),
        revision: wanted.revision.clone(),
        sent_while_down: if is_same {
            old.sent_while_down
        } else {
            !member.node.ready || member.node.is_new()
        },
        sent: if is_same {
            old.sent.clone()
        } else {
            Some(Time(now))
        },
        config: wanted.config.clone(),
        sealed: None,
        items: wanted.items.clone(),
        unchanged: digests
            .filter(|digest| member.has_applied(digest))
            .collect(),
        slot: old.slot.clone(),
        grant: old.grant.clone(),
        upgrade: old.upgrade.clone(),
        stalled_drain: old.stalled_drain.clone().filter(|_| is_same),
    };
    Write::Spec {
        spec: Box::new(spec),
        seal: (!wanted.hidden.is_empty()).then(|| wanted.clone()),
    }
}
