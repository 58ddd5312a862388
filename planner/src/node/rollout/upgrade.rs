//! In-place upgrades: passes the manager's order to a node's agent, and says on the Node how far that has got.
//!
//! The drain is asked for and granted like any other, so slots know only whether the upgrade is over.

use jiff::Timestamp;
use refit_crds::{
    node::{
        NodePhase,
        upgrade::{Assignment, Order, Phase, State},
    },
    version::Version,
};
use serde::Deserialize;

use super::member::{Member, brief, progress, unfinished};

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
        (Some((Phase::Done, _)), _) if spec.slot.is_none() && unfinished(member).is_none() => {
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
        (.., Some(Phase::Done)) => unfinished(member)
            .unwrap_or("the node is returning to service")
            .into(),
        _ => "the node is being upgraded".into(),
    };
    (Phase::Running, message)
}
