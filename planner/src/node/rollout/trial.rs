//! Sends each change to one node first, and to the rest once it has worked there.
//!
//! A change is one item's digest: the settings on which it wins on some node, with their values.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use refit_crds::node::{NodeConfigSpec, NodePhase, Stop, Waiting};

use super::{
    exemption::{exemption, is_replaced},
    member::Member,
    model::{Cluster, Write},
};

pub(super) const TRIAL: &str = "Trial";
pub(super) const TRIAL_FAILED: &str = "TrialFailed";
pub(super) const NO_AGENT: &str = "NoAgent";

/// Where each change stands, by digest.
#[derive(Default)]
pub(super) struct Trials {
    proven: BTreeSet<String>,
    /// The node that tries it.
    running: BTreeMap<String, String>,
    pub stopped: BTreeMap<String, Stop>,
}

impl Trials {
    fn of(cluster: &Cluster, members: &[Member]) -> Self {
        let mut trials = Self::default();
        let sent = || {
            members.iter().flat_map(|member| {
                member
                    .config
                    .spec
                    .items
                    .iter()
                    .map(move |item| (member, item))
            })
        };
        for (member, item) in sent() {
            if !trials.proven.contains(&item.digest) && member.has_applied(&item.digest) {
                trials.proven.insert(item.digest.clone());
            }
        }
        for (member, item) in sent().filter(|(_, item)| !trials.proven.contains(&item.digest)) {
            let (digest, node) = (item.digest.clone(), member.name.to_owned());
            // Whichever section failed, any change that is new there may be the cause.
            if let Some(message) = member.trouble() {
                trials.stopped.entry(digest.clone()).or_insert(Stop {
                    digest,
                    node,
                    message,
                });
            } else if member
                .need()
                .is_none_or(|request| exemption(member, request).is_none())
            {
                trials.running.entry(digest).or_insert(node);
            }
        }
        // The change may have been the end of its first node. Any edit of the item starts afresh.
        for item in cluster.items.values().flatten() {
            let status = item
                .status
                .iter()
                .filter(|status| status.observed_generation == item.metadata.generation);
            for stop in status.flat_map(|status| &status.stopped) {
                let retried = members
                    .iter()
                    .any(|member| member.name == stop.node && member.has(&stop.digest));
                if !retried && !trials.proven.contains(&stop.digest) {
                    trials
                        .stopped
                        .entry(stop.digest.clone())
                        .or_insert_with(|| stop.clone());
                }
            }
        }
        trials
    }

    /// The changes on the node that have worked nowhere yet.
    pub fn unproven<'a>(&self, member: &Member<'a>) -> Vec<&'a str> {
        let digests = member
            .config
            .spec
            .items
            .iter()
            .map(|item| item.digest.as_str());
        digests
            .filter(|digest| !self.proven.contains(*digest))
            .collect()
    }

    pub fn failure(&self, item: &str, digest: &str) -> Option<Waiting> {
        let Stop { node, message, .. } = self.stopped.get(digest)?;
        Some(Waiting {
            reason: TRIAL_FAILED.into(),
            message: format!("{item} is stopped, after {node}: {message}"),
        })
    }

    fn objection(&self, member: &Member) -> Option<Waiting> {
        let new = || {
            member
                .wanted
                .items
                .iter()
                .filter(|item| !member.has(&item.digest))
        };
        new()
            .find_map(|item| self.failure(&item.name, &item.digest))
            .or_else(|| {
                // An upgrade waits for a new node, and the trial may be waiting for that upgrade's slot.
                // And what is sent to a stuck node may be what frees it.
                let may_wait = !member.node.is_new() && !is_stuck(member);
                let (item, node) = new()
                    .filter(|_| may_wait)
                    .find_map(|it| Some((it, self.running.get(&it.digest)?)))?;
                Some(Waiting {
                    reason: TRIAL.into(),
                    message: format!("{} is being tried on {node} first", item.name),
                })
            })
    }
}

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
            for item in member
                .wanted
                .items
                .iter()
                .filter(|item| !trials.proven.contains(&item.digest))
            {
                trials
                    .running
                    .entry(item.digest.clone())
                    .or_insert_with(|| member.name.into());
            }
            member.write = Some(delivery(member, now));
        }
    }
    trials
}

/// The best node for a trial is healthy and idle, may be disrupted, and is not a control plane.
fn unfitness(member: &Member) -> [bool; 6] {
    let node = member.node;
    [
        !is_stuck(member),
        // Where a change failed, its correction is tried.
        member.phase != NodePhase::Failed || !corrects(member),
        !node.ready,
        member.phase != NodePhase::Applied,
        node.awaits_approval() || is_replaced(node),
        node.is_control_plane(),
    ]
}

fn is_stuck(member: &Member) -> bool {
    member.config.spec.slot.is_some() && member.trouble().is_some()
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
    let digests = wanted.items.iter().map(|item| item.digest.clone());
    let spec = NodeConfigSpec {
        node_uid: old.node_uid.clone(),
        labels: old.labels.clone(),
        revision: wanted.revision.clone(),
        sent: if old.revision == wanted.revision {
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
    };
    Write::Spec {
        spec: Box::new(spec),
        seal: (!wanted.hidden.is_empty()).then(|| wanted.clone()),
    }
}
