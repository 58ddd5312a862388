//! The writes of a canary's trial.

use refit_crds::{names, upgrade::Gate};
use serde_json::{Value, json};

use super::action::Action;
use crate::{
    cluster::{GateObject, Machine},
    roll::canary::Trial,
};

const JOB_RETENTION_SECONDS: u32 = 86_400;

pub fn run(trial: Trial) -> Vec<Action> {
    let Trial { machine, jobs, .. } = trial;
    // The time of this condition is the start of the trial.
    let begin = machine.gate().is_none().then(|| Action::SetGate {
        machine: machine.name.clone(),
        open: false,
        reason: "OnTrial",
        message: "it is the group's canary".into(),
    });
    let jobs = jobs
        .into_iter()
        .map(|(gate, object)| start_job(gate, object, machine));
    begin.into_iter().chain(jobs).collect()
}

fn start_job(gate: &Gate, object: GateObject, machine: &Machine) -> Action {
    let mut spec = json!(gate.job);
    // The soak may outlast a short time to live, and a Job that is gone would run again.
    spec["ttlSecondsAfterFinished"] = json!(JOB_RETENTION_SECONDS);
    if let Some(pod) = spec
        .pointer_mut("/template/spec")
        .and_then(Value::as_object_mut)
    {
        pod.entry("nodeName").or_insert(json!(machine.node_name));
        pod.entry("restartPolicy").or_insert("Never".into());
    }
    let labels = json!({"app.kubernetes.io/managed-by": names::MANAGER});
    let metadata = json!({"name": object.name, "labels": labels});
    let job = json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": metadata, "spec": spec});
    Action::StartJob { object, job }
}
