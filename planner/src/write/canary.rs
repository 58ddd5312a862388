//! The writes of a canary's trial.

use refit_crds::roll::Roll;

use super::{action::Action, job};
use crate::{
    cluster::{Group, Input},
    roll::canary::Trial,
};

pub fn run(input: Input, group: &Group, roll: &Roll, trial: Trial) -> Vec<Action> {
    let Trial { machine, jobs, .. } = trial;
    // The time of this condition is the start of the trial.
    let begin = machine.gate().is_none().then(|| Action::SetGate {
        machine: machine.name.clone(),
        open: false,
        reason: "OnTrial",
        message: "it is the group's canary".into(),
    });
    let environment = job::environment(
        input.upgrade,
        Some(&group.name),
        &roll.from.version,
        &roll.to.version,
    );
    let node = machine.node_name.as_deref();
    let jobs = jobs.into_iter().filter_map(|(gate, object)| {
        Some(job::start(object, gate.job.as_ref()?, node, &environment))
    });
    begin.into_iter().chain(jobs).collect()
}
