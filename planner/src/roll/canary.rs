//! The trial of a worker group's first new node. Until it passes no old node goes, so going back is free.

use std::collections::BTreeSet;

use refit_crds::{
    finding::Finding,
    names,
    roll::Roll,
    upgrade::{ClusterUpgrade, Gate, UpgradeSpec},
    wording::{Text, text},
};
use serde_json::json;

use super::clock;
use crate::{
    admit::{CanaryPolicy, Policy},
    cluster::{App, GateObject, Group, Input, JobState, Machine, Snapshot, Standing},
    digest::short_digest,
    findings::Code,
    wait::{Reason, Wait},
};

pub struct Trial<'a> {
    pub machine: &'a Machine,
    /// The gates whose Jobs do not exist yet.
    pub jobs: Vec<(&'a Gate, GateObject)>,
    pub wait: Wait,
    pub failure: Option<Finding>,
}

enum GateState {
    Passed,
    NotStarted,
    Waiting(Text),
    Failed(Text),
}

/// The node on trial: the first of the present template, until one has passed.
fn subject<'a>(policy: &Policy<'a>, group: &'a Group) -> Option<(CanaryPolicy<'a>, &'a Machine)> {
    let canary = policy.canary?;
    // The gates may be failing for the very reason that the group goes back.
    if group.running()?.goes_back() || group.has_proof() {
        return None;
    }
    let candidates = group
        .those(Standing::Candidate)
        .filter(|machine| machine.is_set_up());
    let first =
        candidates.min_by_key(|machine| (machine.gate().is_none(), machine.created, &machine.name));
    Some((canary, first?))
}

fn object_of(spec: &UpgradeSpec, gate: &Gate, machine: &Machine) -> GateObject {
    let Some(workload) = &gate.workload else {
        let attempt = short_digest(&json!([machine.name, gate, spec.retry]));
        let name = format!("refit-{}-{}", gate.name, &attempt[..10]);
        return GateObject::job(&gate.namespace, &name);
    };
    GateObject {
        group: "apps",
        kind: format!("{:?}", workload.kind),
        namespace: gate.namespace.clone(),
        name: workload.name.clone(),
    }
}

/// What has to be read from the workload cluster for the trials under way.
pub fn gate_objects(upgrade: &ClusterUpgrade, snapshot: &Snapshot) -> BTreeSet<GateObject> {
    let spec = &upgrade.spec;
    let mut objects = BTreeSet::new();
    for group in &snapshot.workers {
        if let Some((canary, machine)) = subject(&Policy::for_group(spec, group), group) {
            objects.extend(
                canary
                    .gates
                    .iter()
                    .map(|gate| object_of(spec, gate, machine)),
            );
        }
    }
    objects
}

/// `None` if nothing is on trial, or the node has passed.
pub fn trial<'a>(
    input: Input<'a>,
    policy: &Policy<'a>,
    group: &'a Group,
    roll: &Roll,
) -> Option<Trial<'a>> {
    let (canary, machine) = subject(policy, group)?;
    let name = &machine.name;
    let waiting =
        |reason, what: Text| Wait::new(reason, name, text!("canary {name} {what}", name, what));
    // The trial begins when Refit closes the Machine's gate.
    let Some(began) = machine.turned(names::NODE_CHECKED) else {
        let wait = waiting(Reason::Soaking, text!("begins its trial"));
        return Some(Trial {
            machine,
            jobs: Vec::new(),
            wait,
            failure: None,
        });
    };

    let (mut jobs, mut pending, mut failed) = (Vec::new(), None, None);
    for gate in canary.gates {
        let object = object_of(input.spec, gate, machine);
        let about = text!(
            "gate {gate}: {kind} {namespace}/{object}",
            gate = gate.name,
            kind = object.kind,
            namespace = object.namespace,
            object = object.name
        );
        match gate_state(input.snapshot, &object) {
            GateState::Passed => {}
            GateState::Failed(cause) => {
                failed = failed.or(Some(text!("{about} {cause}", about, cause)))
            }
            GateState::Waiting(cause) => {
                pending = pending.or(Some(text!("{about} {cause}", about, cause)))
            }
            GateState::NotStarted => {
                pending = pending.or(Some(text!("{about} is starting", about)));
                jobs.push((gate, object));
            }
        }
    }
    let ready_since = machine.turned("NodeReady").unwrap_or(began);
    let soaked_at = began.max(ready_since) + canary.soak;
    let wait = match failed.as_ref().or(pending.as_ref()) {
        _ if machine.has_unready_node() => waiting(Reason::Soaking, text!("is not Ready")),
        _ if failed.is_none() && input.now < soaked_at => waiting(
            Reason::Soaking,
            text!(
                "soaks until {soaked_at}",
                soaked_at = format!("{soaked_at:.0}")
            ),
        ),
        Some(cause) => waiting(Reason::HealthGate, text!("has not passed {cause}", cause)),
        None => return None,
    };
    let counts_from = began.max(clock::start(input, policy, group, roll));
    let is_overdue = input.now >= counts_from + canary.soak + canary.timeout;
    let failure = (failed.is_some() || is_overdue).then(|| {
        let remedy = text!(
            "Map another image, or mend the cause and run `refit retry {cluster}`.",
            cluster = input.cluster_arguments()
        );
        Code::CanaryFailed.blocker(name, wait.message.clone(), remedy)
    });
    Some(Trial {
        machine,
        jobs,
        wait,
        failure,
    })
}

fn gate_state(snapshot: &Snapshot, object: &GateObject) -> GateState {
    let workload = match snapshot.workload.as_result() {
        Ok(workload) => workload,
        Err(cause) => {
            return GateState::Waiting(text!(
                "cannot be read: {cause}",
                cause = Text::quote(cause)
            ));
        }
    };
    let unread = GateState::Waiting(text!("has not been read"));
    if object.is_job() {
        return workload.job(object).map_or(unread, |state| match state {
            JobState::Absent => GateState::NotStarted,
            JobState::Running(cause) => GateState::Waiting(cause),
            JobState::Complete => GateState::Passed,
            JobState::Failed(cause) => GateState::Failed(cause),
        });
    }
    match workload.gate_objects.get(object) {
        None => unread,
        Some(None) => GateState::Waiting(text!("does not exist")),
        Some(Some(found)) => {
            let cause = App::of(&object.kind, found).why_unavailable();
            cause.map_or(GateState::Passed, GateState::Waiting)
        }
    }
}
