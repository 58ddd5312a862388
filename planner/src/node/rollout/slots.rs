//! Who may be disrupted, and the steps from taking a slot to giving it back.
//!
//! Out: slot, mark for the manager, its answer, cordon, drain, grant. Back: grant, cordon and mark, slot.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use refit_crds::node::{Disruption, NodePhase, Request, Slot, Waiting, handoff};

use super::{
    emptying,
    exemption::{exemption, is_replaced, waiting},
    member::{Member, unfinished},
    model::{Cluster, Limits},
    policy, quorum,
    trial::Trials,
};

pub(super) const OVERDUE: &str = "Overdue";
pub(super) const HALTED: &str = "Halted";

/// The slots in use.
struct Budget<'a> {
    cluster: &'a Cluster,
    limits: &'a Limits,
    free: usize,
    /// By pool, the nodes that are out, being replaced or not Ready.
    unavailable: BTreeMap<String, BTreeSet<&'a str>>,
    control_plane_busy: bool,
    /// The changes that some holder is the first to try.
    on_trial: Vec<&'a str>,
    halt: Option<Waiting>,
}

impl<'a> Budget<'a> {
    fn take(&mut self, member: &Member<'a>, trials: &Trials) {
        // A node that is being replaced has been counted already.
        if !member.node.is_new() && !is_replaced(member.node) {
            self.free = self.free.saturating_sub(1);
        }
        if !member.node.is_new() {
            self.count_as_unavailable(member);
        }
        self.control_plane_busy |= member.node.is_control_plane();
        self.on_trial.extend(trials.unproven(member));
    }

    fn count_as_unavailable(&mut self, member: &Member<'a>) {
        let pool = self.unavailable.entry(member.pool.clone()).or_default();
        pool.insert(member.name);
    }

    fn is_pool_short(&self, member: &Member) -> bool {
        let own = self.limits.pools.get(&member.pool).copied();
        let limit = own.unwrap_or(self.limits.max_unavailable);
        let is_upgrade = member
            .need()
            .is_some_and(|it| policy::is_for_upgrade(member, it));
        // Taking out a node that is down costs nothing, and may be what mends it.
        let costs = member.node.ready && !is_upgrade;
        let others = self.unavailable.get(&member.pool).into_iter().flatten();
        costs && others.filter(|name| **name != member.name).count() >= limit
    }

    /// Why no further disruption may begin, even on a node that is being drained.
    fn stop(&self, member: &Member, trials: &Trials) -> Option<Waiting> {
        let items = member.config.spec.items.iter();
        let mut unapplied = items.filter(|item| member.lacks(&item.digest));
        let failed = unapplied.find_map(|item| trials.failure(member, item));
        let halt = || {
            self.halt
                .clone()
                .filter(|_| !member.node.is_new() || member.node.is_control_plane())
        };
        failed
            .or_else(halt)
            .or_else(|| quorum::fault(self.cluster, member))
    }

    /// These do not name the holder, or each turn would rewrite every waiting node.
    fn shortage(&self, member: &Member, trials: &Trials) -> Option<Waiting> {
        let (new, control_plane) = (member.node.is_new(), member.node.is_control_plane());
        let replacing = || {
            self.cluster
                .nodes
                .values()
                .any(|node| node.is_control_plane() && is_replaced(node))
        };
        if control_plane && (self.control_plane_busy || (!new && replacing())) {
            waiting("ControlPlaneBusy", "control plane nodes go one at a time")
        } else if !new && self.free == 0 {
            waiting(
                "NoSlot",
                "every disruption slot is in use, by other nodes or by an upgrade",
            )
        } else if !new && self.is_pool_short(member) {
            let pool = &member.pool;
            waiting(
                "PoolUnavailable",
                format!("as many nodes of {pool} are out or not Ready as may be"),
            )
        } else if !new
            && trials
                .unproven(member)
                .iter()
                .any(|digest| self.on_trial.contains(digest))
        {
            waiting("NoSlot", "another node is trying the change first")
        } else {
            None
        }
    }
}

pub(super) fn advance<'a>(
    cluster: &'a Cluster,
    members: &mut [Member<'a>],
    trials: &Trials,
    limits: &'a Limits,
    now: Timestamp,
) {
    let replaced = cluster
        .nodes
        .values()
        .filter(|node| is_replaced(node))
        .count();
    // A marked Node whose NodeConfig was deleted is still out.
    let orphans = cluster.nodes.iter().filter(|(name, node)| {
        node.mark(handoff::DISRUPTED).is_some()
            && cluster
                .configs
                .get(*name)
                .is_none_or(|it| it.spec.slot.is_none())
    });
    let orphans: Vec<_> = orphans.map(|(_, node)| node).collect();
    let halt = members
        .iter()
        .filter(|member| member.was_granted())
        .find_map(|member| {
            waiting(
                HALTED,
                format!(
                    "no disruption starts until {} recovers: {}",
                    member.name,
                    member.trouble()?
                ),
            )
        });
    let mut budget = Budget {
        cluster,
        limits,
        unavailable: BTreeMap::new(),
        free: limits.slots.saturating_sub(replaced + orphans.len()),
        control_plane_busy: orphans.iter().any(|node| node.is_control_plane()),
        on_trial: Vec::new(),
        halt,
    };
    for member in members.iter().filter(|member| !member.node.is_new()) {
        let node = member.node;
        if !node.ready || is_replaced(node) || node.mark(handoff::DISRUPTED).is_some() {
            budget.count_as_unavailable(member);
        }
    }
    let mut order: Vec<_> = members.iter_mut().collect();
    // Other nodes wait for a trial, so it goes before the rest of the queue.
    order.sort_by_cached_key(|member| {
        (
            !member.is_committed(),
            member.config.spec.slot.is_none(),
            trials.unproven(member).is_empty(),
        )
    });
    for member in order {
        if let Some(cause) = member.overdue.clone() {
            member.waiting = waiting(OVERDUE, cause);
        }
        if member.config.spec.stalled_drain.is_some() && member.phase == NodePhase::Applied {
            member.edit_spec(|spec| spec.stalled_drain = None);
        }
        match (
            &member.config.spec.slot,
            member.node.mark(handoff::DISRUPTED),
        ) {
            (Some(slot), _) => {
                hold(member, slot, &budget, trials, now);
                budget.take(member, trials);
            }
            (None, Some(id)) => {
                let slot = Slot {
                    id: id.into(),
                    since: Time(now),
                    draining: None,
                    granted: Some(Time(now)),
                };
                member.edit_spec(|spec| spec.slot = Some(slot));
            }
            (None, None) => admit(member, &mut budget, trials, now),
        }
    }
}

fn admit<'a>(member: &mut Member<'a>, budget: &mut Budget<'a>, trials: &Trials, now: Timestamp) {
    // With a new revision on its way, the request is out of date.
    let Some(request) = member.need().filter(|_| member.write.is_none()) else {
        return;
    };
    let refusal = exemption(member, request)
        .or_else(|| policy::hold(member, request))
        .or_else(|| budget.stop(member, trials));
    match refusal.or_else(|| budget.shortage(member, trials)) {
        None => {
            let id = format!(
                "{}-{}",
                now.as_second(),
                member.config.metadata.generation.unwrap_or_default()
            );
            member.edit_spec(|spec| {
                spec.slot = Some(Slot {
                    id,
                    since: Time(now),
                    draining: None,
                    granted: None,
                })
            });
            budget.take(member, trials);
        }
        refusal => member.waiting = refusal,
    }
}

fn hold(member: &mut Member, slot: &Slot, budget: &Budget, trials: &Trials, now: Timestamp) {
    if member.write.is_some() {
        return;
    }
    // The manager has been told that this slot is over, so a further request needs a new one.
    if slot.granted.is_some()
        && member.config.spec.grant.is_none()
        && member.node.mark(handoff::DISRUPTED).is_none()
    {
        return release(member);
    }
    let Some(request) = member.need() else {
        let over = match slot.granted {
            Some(_) => unfinished(member).is_none(),
            None => matches!(member.phase, NodePhase::Applied | NodePhase::Failed),
        };
        return if over {
            release(member)
        } else {
            member.marks.disrupted = Some(slot.id.clone())
        };
    };
    let refusal = exemption(member, request)
        .or_else(|| policy::hold(member, request))
        .or_else(|| {
            budget
                .stop(member, trials)
                .filter(|_| !member.was_granted())
        })
        .or_else(|| {
            budget
                .shortage(member, trials)
                .filter(|_| !member.is_committed())
        });
    if refusal.is_none() {
        return prepare(member, slot, request, budget, now);
    }
    member.waiting = refusal;
    if !member.was_granted() {
        release(member);
    }
}

fn prepare(member: &mut Member, slot: &Slot, request: &Request, budget: &Budget, now: Timestamp) {
    let node = member.node;
    member.marks.disrupted = Some(slot.id.clone());
    if node.mark(handoff::DISRUPTED) != Some(&slot.id) {
        return;
    }
    if node
        .mark(handoff::GUARDED)
        .is_some_and(|answer| answer != slot.id)
    {
        member.waiting = waiting(
            policy::AWAITING_MANAGER,
            "the manager has not yet shielded the Machine from remediation",
        );
        return;
    }
    // A new node runs no work, and the pods of a lone node have nowhere to go.
    let Budget {
        cluster, limits, ..
    } = budget;
    let must_empty = request.kind >= Disruption::Drain && !node.is_new() && cluster.nodes.len() > 1;
    if must_empty && !emptying::advance(member, slot, cluster, limits) {
        return;
    }
    let slot = Slot {
        granted: Some(Time(now)),
        ..slot.clone()
    };
    member.edit_spec(|spec| (spec.slot, spec.grant) = (Some(slot), Some(request.clone())));
}

fn release(member: &mut Member) {
    let (node, grant) = (member.node, member.config.spec.grant.as_ref());
    if grant.is_some_and(|grant| grant.kind >= Disruption::Drain)
        && node.mark(handoff::APPROVED).is_some()
    {
        member.marks.approval_used = true;
    } else if grant.is_some() {
        member.edit_spec(|spec| spec.grant = None);
    } else if node
        .mark(handoff::DISRUPTED)
        .or(node.mark(handoff::CORDONED))
        .is_some()
    {
        member.marks.release = true;
    } else {
        member.edit_spec(|spec| spec.slot = None);
    }
}
