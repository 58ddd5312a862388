//! The trial of a worker group's first new node. Until it passes no old node goes, so going back is free.

use std::collections::BTreeSet;

use jiff::SignedDuration;
use refit_crds::{
    finding::Finding,
    names,
    roll::Roll,
    upgrade::{Canary, ClusterUpgrade, Gate, Role, UpgradeSpec, Wait},
};
use serde_json::{Value, json};

use super::{
    Action, GateObject, Group, Input, Machine, Snapshot, failure,
    hold::{self, Verdict},
    wait::wait,
};
use crate::{digest::short_digest, findings::Code};

pub const DEFAULT_TIMEOUT_SECONDS: u32 = 600;
/// The reason of a canary's `NodeChecked` condition, whose time is the start of the trial.
const ON_TRIAL: &str = "OnTrial";
const JOB_RETENTION_SECONDS: u32 = 86_400;

pub struct Trial {
    pub actions: Vec<Action>,
    pub wait: Wait,
    pub failure: Option<Finding>,
}

enum State {
    Passed,
    NotStarted,
    Waiting(String),
    Failed(String),
}

pub fn settings<'a>(spec: &'a UpgradeSpec, group: &Group) -> Option<&'a Canary> {
    let own = spec
        .group(&group.name)
        .and_then(|listed| listed.canary.as_ref());
    own.or(spec.canary.as_ref())
        .filter(|_| group.role == Role::Worker)
}

/// The node on trial: the first of the present template, until one has passed.
fn subject<'a>(spec: &'a UpgradeSpec, group: &'a Group) -> Option<(&'a Canary, &'a Machine)> {
    // The gates may be failing for the very reason that the group goes back.
    let canary =
        settings(spec, group).filter(|_| group.running().is_some_and(|roll| !roll.goes_back()))?;
    let new = || {
        group
            .standing()
            .filter(|machine| group.is_current(machine) && hold::is_new(group, machine))
    };
    if new().any(Machine::has_passed) {
        return None;
    }
    let candidates = new().filter(|machine| hold::check(group, machine) == Verdict::Passed);
    Some((
        canary,
        candidates
            .min_by_key(|machine| (machine.checked().is_none(), machine.created, &machine.name))?,
    ))
}

fn object_of(spec: &UpgradeSpec, gate: &Gate, machine: &Machine) -> GateObject {
    let (group, kind, name) = match &gate.workload {
        Some(workload) => (
            "apps",
            format!("{:?}", workload.kind),
            workload.name.clone(),
        ),
        None => {
            let attempt = short_digest(&json!([machine.name, gate, spec.retry]));
            (
                "batch",
                "Job".into(),
                format!("refit-{}-{}", gate.name, &attempt[..10]),
            )
        }
    };
    GateObject {
        group,
        kind,
        namespace: gate.namespace.clone(),
        name,
    }
}

/// What has to be read from the workload cluster for the trials under way.
pub fn gate_objects(upgrade: &ClusterUpgrade, snapshot: &Snapshot) -> BTreeSet<GateObject> {
    let subjects = snapshot
        .workers
        .iter()
        .filter_map(|group| subject(&upgrade.spec, group));
    subjects
        .flat_map(|(canary, machine)| {
            canary
                .gates
                .iter()
                .map(|gate| object_of(&upgrade.spec, gate, machine))
        })
        .collect()
}

/// `None` if nothing is on trial, or the node has passed.
pub fn trial(input: Input, group: &Group, roll: &Roll) -> Option<Trial> {
    let (canary, machine) = subject(input.spec, group)?;
    let name = &machine.name;
    let waiting = |reason, what: String| wait(reason, name, format!("canary {name} {what}"), None);
    let Some(began) = machine.turned(names::NODE_CHECKED) else {
        let message = "it is the group's canary".into();
        let begin = Action::MarkChecked {
            machine: name.clone(),
            passed: false,
            reason: ON_TRIAL,
            message,
        };
        return Some(Trial {
            actions: vec![begin],
            wait: waiting("Soaking", "begins its trial".into()),
            failure: None,
        });
    };

    let (mut actions, mut pending, mut failed) = (Vec::new(), None, None);
    for gate in &canary.gates {
        let object = object_of(input.spec, gate, machine);
        let about = |cause: &str| {
            format!(
                "gate {}: {} {}/{} {cause}",
                gate.name, object.kind, object.namespace, object.name
            )
        };
        match state(input.snapshot, gate, &object) {
            State::Passed => {}
            State::Failed(cause) => failed = failed.or(Some(about(&cause))),
            State::Waiting(cause) => pending = pending.or(Some(about(&cause))),
            State::NotStarted => {
                pending = pending.or(Some(about("is starting")));
                actions.extend((!input.spec.suspend).then(|| start_job(gate, object, machine)));
            }
        }
    }
    let soak = SignedDuration::from_secs(canary.soak_seconds.into());
    let soaked_at = began.max(machine.turned("NodeReady").unwrap_or(began)) + soak;
    let wait = match failed.as_ref().or(pending.as_ref()) {
        _ if machine.has_unready_node() => waiting("Soaking", "is not Ready".into()),
        _ if failed.is_none() && input.now < soaked_at => {
            waiting("Soaking", format!("soaks until {soaked_at:.0}"))
        }
        Some(cause) => waiting("HealthGate", format!("has not passed {cause}")),
        None => return None,
    };
    let timeout = SignedDuration::from_secs(
        canary
            .timeout_seconds
            .unwrap_or(DEFAULT_TIMEOUT_SECONDS)
            .into(),
    );
    let deadline = began.max(failure::clock_start(input, group, roll)) + soak + timeout;
    // Silence says nothing against the image.
    let overdue = input.now >= deadline && input.snapshot.workload.is_ok();
    let remedy = format!(
        "Map another image, or mend the cause and run `refit retry {}`.",
        input.spec.cluster_name
    );
    let failure = (failed.is_some() || overdue)
        .then(|| Code::CanaryFailed.blocker(name, &wait.message, remedy));
    Some(Trial {
        actions,
        wait,
        failure,
    })
}

fn state(snapshot: &Snapshot, gate: &Gate, object: &GateObject) -> State {
    match snapshot
        .workload
        .as_ref()
        .map(|workload| workload.gate_objects.get(object))
    {
        Err(cause) => State::Waiting(format!("cannot be read: {cause}")),
        Ok(None) => State::Waiting("has not been read".into()),
        Ok(Some(None)) if gate.job.is_some() => State::NotStarted,
        Ok(Some(None)) => State::Waiting("does not exist".into()),
        Ok(Some(Some(job))) if gate.job.is_some() => job_state(job),
        Ok(Some(Some(workload))) => workload_state(workload, &object.kind),
    }
}

fn job_state(job: &Value) -> State {
    let conditions = job["status"]["conditions"].as_array().into_iter().flatten();
    let holding = |kind: &str| {
        conditions
            .clone()
            .find(|it| it["type"] == kind && it["status"] == "True")
    };
    match (holding("Complete"), holding("Failed")) {
        (Some(_), _) => State::Passed,
        (_, Some(failed)) => State::Failed(format!(
            "failed ({})",
            failed["reason"].as_str().unwrap_or("no reason")
        )),
        _ => State::Waiting("has not finished".into()),
    }
}

fn workload_state(workload: &Value, kind: &str) -> State {
    let count = |pointer| {
        workload
            .pointer(pointer)
            .and_then(Value::as_u64)
            .unwrap_or_default()
    };
    let (available, wanted) = match kind {
        "DaemonSet" => (
            count("/status/numberAvailable"),
            count("/status/desiredNumberScheduled"),
        ),
        _ => (count("/status/availableReplicas"), count("/spec/replicas")),
    };
    if count("/status/observedGeneration") < count("/metadata/generation") {
        State::Waiting("has changed and not yet reported".into())
    } else if available < wanted {
        State::Waiting(format!("has {available} of {wanted} pods available"))
    } else {
        State::Passed
    }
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
    let metadata =
        json!({"name": object.name, "labels": {"app.kubernetes.io/managed-by": names::MANAGER}});
    let job = json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": metadata, "spec": spec});
    Action::StartJob { object, job }
}
