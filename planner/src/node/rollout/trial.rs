//! How far each change may spread: to one node, and then through each pool in batches that double.
//!
//! A change is one item's digest: the settings on which it wins on some node, with their values. A pool may have as
//! many nodes busy with a change as have finished it. A failure on any node stops it.

use std::collections::BTreeMap;

use refit_crds::node::{Contribution, NodePhase, Stop, Waiting};

use super::{
    blame,
    exemption::{exemption, is_replaced, waiting},
    member::Member,
    model::Cluster,
};

pub(super) const TRIAL: &str = "Trial";
pub(super) const TRIAL_FAILED: &str = "TrialFailed";

/// How many nodes of one pool have finished a change, and how many are busy with it.
#[derive(Clone, Copy, Default)]
struct Batch {
    done: usize,
    busy: usize,
}

#[derive(Default)]
struct Spread {
    /// A node that is busy with the change. Until it is proven, there is only one.
    tried_on: Option<String>,
    pools: BTreeMap<String, Batch>,
}

/// Where each change stands, by digest.
#[derive(Default)]
pub(super) struct Trials {
    spreads: BTreeMap<String, Spread>,
    pub stopped: BTreeMap<String, Stop>,
}

fn sent<'m, 'a>(
    members: &'m [Member<'a>],
) -> impl Iterator<Item = (&'m Member<'a>, &'a Contribution)> {
    members.iter().flat_map(|member| {
        let items = member.config.spec.items.iter();
        items.map(move |item| (member, item))
    })
}

/// The node was Ready when it got the change, and is not any more, though nobody has taken it out.
fn has_fallen(member: &Member, digest: &str) -> bool {
    let (node, spec) = (member.node, &member.config.spec);
    let is_taken_out = spec.slot.is_some() || node.unschedulable || is_replaced(node);
    let was_up = !spec.sent_while_down && !node.is_new();
    !node.ready && was_up && !is_taken_out && !member.had_before(digest)
}

pub(super) fn is_stuck(member: &Member) -> bool {
    member.config.spec.slot.is_some() && member.trouble().is_some()
}

impl Trials {
    pub fn of(cluster: &Cluster, members: &[Member]) -> Self {
        let mut trials = Self::default();
        let (done, undone): (Vec<_>, Vec<_>) = sent(members).partition(|(member, item)| {
            member.has_applied(&item.digest) && !has_fallen(member, &item.digest)
        });
        for (member, item) in done {
            trials.batch(&item.digest, member).done += 1;
        }
        for (member, item) in undone {
            let is_exempt = |request| exemption(member, request).is_some();
            if let Some(message) = trials.harm(member, item) {
                let (digest, node) = (item.digest.clone(), member.name.to_owned());
                let stop = Stop {
                    digest,
                    node,
                    message,
                };
                trials.stopped.entry(item.digest.clone()).or_insert(stop);
            } else if member.trouble().is_none() && !member.need().is_some_and(is_exempt) {
                trials.start(member, &item.digest);
            }
        }
        trials.recall_stops(cluster, members);
        // Once every running node has a change, a failure has nothing left to stop.
        let stopped = std::mem::take(&mut trials.stopped).into_iter();
        trials.stopped = stopped
            .filter(|(digest, _)| !trials.is_proven(digest) || is_spreading(members, digest))
            .collect();
        trials
    }

    /// What the change did to the node, if it may have done anything.
    fn harm(&self, member: &Member, item: &Contribution) -> Option<String> {
        if has_fallen(member, &item.digest) {
            return Some("the node is no longer Ready".into());
        }
        let trouble = member.trouble()?;
        // On its first node, any change that is new there may be the cause, whichever section failed.
        let is_suspect = !self.is_proven(&item.digest)
            || match member.phase {
                NodePhase::Failed => blame::failure(member, &item.name).is_some(),
                _ => !member.config.spec.sent_while_down,
            };
        is_suspect.then_some(trouble)
    }

    /// The change may have been the end of its node. Any edit of the item starts afresh.
    fn recall_stops(&mut self, cluster: &Cluster, members: &[Member]) {
        for item in cluster.items.values().flatten() {
            let status = item.status.iter();
            let current = status.filter(|it| it.observed_generation == item.metadata.generation);
            for stop in current.flat_map(|status| &status.stopped) {
                let is_retried = members
                    .iter()
                    .any(|member| member.name == stop.node && member.has(&stop.digest));
                if !is_retried {
                    let known = self.stopped.entry(stop.digest.clone());
                    known.or_insert_with(|| stop.clone());
                }
            }
        }
    }

    fn batch(&mut self, digest: &str, member: &Member) -> &mut Batch {
        let spread = self.spreads.entry(digest.into()).or_default();
        spread.pools.entry(member.pool.clone()).or_default()
    }

    /// Records that the node is busy with the change. One that is new or down takes no place in a batch.
    pub fn start(&mut self, member: &Member, digest: &str) {
        let is_down = !member.node.ready && member.config.spec.slot.is_none();
        if !member.node.is_new() && !is_down {
            self.batch(digest, member).busy += 1;
        }
        let spread = self.spreads.entry(digest.into()).or_default();
        spread.tried_on.get_or_insert_with(|| member.name.into());
    }

    fn is_proven(&self, digest: &str) -> bool {
        let spread = self.spreads.get(digest);
        spread.is_some_and(|spread| spread.pools.values().any(|batch| batch.done > 0))
    }

    /// The changes on the node that have worked nowhere yet.
    pub fn unproven<'a>(&self, member: &Member<'a>) -> Vec<&'a str> {
        let items = member.config.spec.items.iter();
        let digests = items.map(|item| item.digest.as_str());
        digests.filter(|digest| !self.is_proven(digest)).collect()
    }

    /// A new node is kept only from a change that has worked nowhere.
    pub fn failure(&self, member: &Member, item: &Contribution) -> Option<Waiting> {
        let Stop { node, message, .. } = self.stopped.get(&item.digest)?;
        if member.node.is_new() && self.is_proven(&item.digest) {
            return None;
        }
        let name = &item.name;
        waiting(
            TRIAL_FAILED,
            format!("{name} is stopped, after {node}: {message}"),
        )
    }

    fn lack_of_room(&self, member: &Member, item: &Contribution) -> Option<Waiting> {
        let (spread, name) = (self.spreads.get(&item.digest)?, &item.name);
        if !self.is_proven(&item.digest) {
            let node = spread.tried_on.as_ref()?;
            return waiting(TRIAL, format!("{name} is being tried on {node} first"));
        }
        let Batch { done, busy } = *spread.pools.get(&member.pool)?;
        (busy >= done.max(1)).then_some(())?;
        waiting(
            TRIAL,
            format!("{name} is spreading through {} in batches", member.pool),
        )
    }

    /// Why the node is not to get what it should have just yet.
    pub fn objection(&self, member: &Member) -> Option<Waiting> {
        let items = member.wanted.items.iter();
        let mut new = items.filter(|item| !member.has(&item.digest));
        if let Some(failure) = new.clone().find_map(|item| self.failure(member, item)) {
            return Some(failure);
        }
        // An upgrade waits for a new node, and the trial may be waiting for that upgrade's slot.
        // And what is sent to a stuck node may be what frees it.
        if member.node.is_new() || is_stuck(member) {
            return None;
        }
        new.find_map(|item| self.lack_of_room(member, item))
    }
}

fn is_spreading(members: &[Member], digest: &str) -> bool {
    let mut running = members.iter().filter(|member| !member.node.is_new());
    running.any(|it| it.lacks(digest) && it.wanted.items.iter().any(|item| item.digest == digest))
}
