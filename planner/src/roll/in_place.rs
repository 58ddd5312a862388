//! How far the one node has got that is being upgraded in place.

use refit_crds::{
    finding::Finding,
    names::UPGRADING_ANNOTATION,
    node::upgrade::{Phase, State},
    roll::Roll,
    wording::{Text, text},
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
        _ if machine.node.is_none() => text!("it cannot be read just now"),
        Some(State {
            phase: Phase::Done, ..
        }) => text!("it is done"),
        Some(state) => Text::quote(state.message),
        None => text!("the node controller has not answered"),
    };
    let message = text!(
        "Node {node} is being upgraded in place: {doing}",
        node = machine.node_name.as_ref()?,
        doing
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
            text!("cannot take {version}, and is untouched", version),
        ),
        Phase::Failed => (
            Code::InPlaceFailed,
            text!("failed to take {version}, and stays drained", version),
        ),
        Phase::Running | Phase::Done => return None,
    };
    let message = text!(
        "Node {node} {outcome}: {message}",
        node = machine.node_name.as_ref()?,
        outcome,
        message
    );
    let remedy = text!(
        "Mend the cause, and the agent tries again. To replace the node instead, annotate its Machine with \
                  cluster.x-k8s.io/delete-machine and delete it."
    );
    Some(code.blocker(&machine.name, message, remedy))
}
