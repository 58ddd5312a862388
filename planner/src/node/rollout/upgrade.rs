//! In-place upgrades: passes the manager's order to a node's agent, and says on the Node how far that has got.
//!
//! The drain is asked for and granted like any other, so slots know only whether the upgrade is over.

use jiff::Timestamp;
use refit_crds::{
    node::{
        NodePhase,
        upgrade::{Assignment, Order, Phase, Progress, State},
    },
    version::Version,
};
use serde::Deserialize;

use super::{Member, brief, slots};

/// The agent's answer to the order that it has.
fn progress<'a>(member: &Member<'a>) -> Option<&'a Progress> {
    let id = &member.config.spec.upgrade.as_ref()?.id;
    member
        .status()?
        .upgrade
        .as_ref()
        .filter(|progress| progress.id == *id)
}

pub(super) fn failure<'a>(member: &Member<'a>) -> Option<&'a String> {
    progress(member)
        .filter(|progress| progress.phase == Phase::Failed)
        .map(|progress| &progress.message)
}

/// What about its upgrade keeps a node that was granted a disruption out of service.
pub(super) fn unfinished(member: &Member) -> Option<&'static str> {
    let (sent, reported) = (
        member.config.spec.upgrade.as_ref(),
        member.status()?.upgrade.as_ref(),
    );
    // Any answer counts, not only one to the present order: a half-upgraded node waits for the agent's next word.
    match reported?.phase {
        Phase::Running | Phase::Failed => Some("its upgrade has not finished"),
        Phase::Done
            if progress(member).is_some()
                && !sent?.order.version.is_reported_as(&member.node.kubelet) =>
        {
            Some("the kubelet has not reported the new version")
        }
        Phase::Done | Phase::Refused => None,
    }
}

pub(super) fn assign(member: &mut Member, now: Timestamp) {
    let (spec, wanted) = (
        &member.config.spec,
        member
            .order
            .and_then(|order| Order::deserialize(order).ok()),
    );
    // Half an upgrade is worse than either version.
    let is_under_way = spec.grant.is_some()
        && member.trouble().is_none()
        && progress(member).is_some_and(|progress| progress.phase == Phase::Running);
    if !is_under_way && spec.upgrade.as_ref().map(|sent| &sent.order) != wanted.as_ref() {
        let id = format!(
            "{}-{}",
            now.as_second(),
            member.config.metadata.generation.unwrap_or_default()
        );
        member.edit_spec(|spec| spec.upgrade = wanted.map(|order| Assignment { id, order }));
    }
}

/// What the Node should say.
pub(super) fn state(member: &Member) -> Option<State> {
    let Some(written) = member.order else {
        return State::read(&member.node.annotations).filter(|state| state.phase == Phase::Done);
    };
    let version = Version::deserialize(&written["version"]).ok()?;
    let (phase, message) = match Order::deserialize(written) {
        Ok(order) => describe(member, &order),
        Err(error) => (
            Phase::Refused,
            format!("its NodeUpgrade is not an order: {error}"),
        ),
    };
    Some(State {
        version,
        phase,
        message: brief(&message),
    })
}

fn describe(member: &Member, order: &Order) -> (Phase, String) {
    let spec = &member.config.spec;
    let answer = progress(member).filter(|_| {
        spec.upgrade
            .as_ref()
            .is_some_and(|sent| sent.order == *order)
    });
    match (
        answer.map(|answer| (answer.phase, &answer.message)),
        member.trouble(),
    ) {
        (Some((phase @ (Phase::Refused | Phase::Failed), message)), _) => {
            return (phase, message.clone());
        }
        (_, Some(cause)) if member.phase == NodePhase::Failed => {
            let phase = if spec.grant.is_some() {
                Phase::Failed
            } else {
                Phase::Refused
            };
            return (phase, format!("an item fails on the node: {cause}"));
        }
        (Some((Phase::Done, _)), _)
            if spec.slot.is_none() && slots::unfinished(member).is_none() =>
        {
            return (Phase::Done, String::new());
        }
        _ => {}
    }
    let doing = member
        .status()
        .filter(|status| member.phase == NodePhase::Applying && !status.message.is_empty());
    let message = match (&member.waiting, doing, answer.map(|answer| answer.phase)) {
        (Some(waiting), ..) => format!("{}: {}", waiting.reason, waiting.message),
        (_, Some(status), _) => status.message.clone(),
        (.., None) => "the agent is checking the node and fetching the programs".into(),
        (.., Some(Phase::Done)) => slots::unfinished(member)
            .unwrap_or("the node is returning to service")
            .into(),
        _ => "the node is being upgraded".into(),
    };
    (Phase::Running, message)
}
