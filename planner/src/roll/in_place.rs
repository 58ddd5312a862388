//! How far the one node has got that is being upgraded in place.

use refit_crds::{
    finding::Finding,
    names::UPGRADING_ANNOTATION,
    node::upgrade::{Phase, State},
    roll::Roll,
};

use crate::{
    choice::{Want, choose_source},
    cluster::{Group, Input, Machine},
    findings::Code,
    wait::{Reason, Wait},
};

/// The Machine whose node has been told to upgrade.
pub fn ordered(group: &Group) -> Option<&Machine> {
    group
        .members()
        .find(|machine| machine.annotations.contains_key(UPGRADING_ANNOTATION))
}

/// What its agent says.
pub fn state(machine: &Machine, roll: &Roll) -> Option<State> {
    State::of(&machine.node.as_ref()?.annotations, &roll.to.version)
}

pub fn wait(group: &Group, roll: &Roll) -> Option<Wait> {
    let machine = ordered(group)?;
    let doing = match state(machine, roll) {
        _ if machine.node.is_none() => "it cannot be read just now".into(),
        Some(State {
            phase: Phase::Done, ..
        }) => "it is done".into(),
        Some(state) => state.message,
        None => "the node controller has not answered".into(),
    };
    let message = format!(
        "Node {} is being upgraded in place: {doing}",
        machine.node_name.as_ref()?
    );
    let since = machine.annotations[UPGRADING_ANNOTATION].parse().ok();
    Some(Wait::new(Reason::UpgradingInPlace, &machine.name, message).since(since))
}

pub fn failure(input: Input, group: &Group, roll: &Roll) -> Option<Finding> {
    roll.in_place.as_ref()?;
    let version = &roll.to.version;
    if group.members().any(|machine| !machine.runs(version))
        && let Err(missing) = choose_source(input.provider()?, Want::Exact(version))
    {
        return Some(missing);
    }
    let machine = ordered(group)?;
    let State { phase, message, .. } = state(machine, roll)?;
    let (code, outcome) = match phase {
        Phase::Refused => (
            Code::InPlaceRefused,
            format!("cannot take {version}, and is untouched"),
        ),
        Phase::Failed => (
            Code::InPlaceFailed,
            format!("failed to take {version}, and stays drained"),
        ),
        Phase::Running | Phase::Done => return None,
    };
    let message = format!("Node {} {outcome}: {message}", machine.node_name.as_ref()?);
    let remedy = "Mend the cause, and the agent tries again. To replace the node instead, annotate its Machine with \
                  cluster.x-k8s.io/delete-machine and delete it.";
    Some(code.blocker(&machine.name, message, remedy))
}
