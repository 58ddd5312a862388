//! A canary's gate that names nothing would fail its step, but only after the soak. So would a task, at its time.

use refit_crds::{
    finding::Finding,
    upgrade::{Gate, Task, UpgradeSpec},
    wording::text,
};

use crate::{
    cluster::{GateObject, Input},
    findings::Code,
    path::PlannedStep,
};

/// What has to exist for the gate: its workload, or its Job's namespace.
fn needed_by(gate: &Gate) -> GateObject {
    match &gate.workload {
        Some(workload) => GateObject {
            group: "apps",
            kind: format!("{:?}", workload.kind),
            namespace: gate.namespace.clone(),
            name: workload.name.clone(),
        },
        None => namespace(&gate.namespace),
    }
}

fn namespace(name: &str) -> GateObject {
    GateObject {
        group: "",
        kind: "Namespace".into(),
        namespace: String::new(),
        name: name.into(),
    }
}

/// What to look for in the workload cluster.
pub fn needed(spec: &UpgradeSpec) -> impl Iterator<Item = GateObject> {
    let canaries = spec
        .groups
        .iter()
        .flat_map(|group| &group.canary)
        .chain(&spec.canary);
    let of_gates = canaries.flat_map(|canary| &canary.gates).map(needed_by);
    of_gates.chain(spec.tasks.iter().map(|task| namespace(task.namespace())))
}

pub(crate) fn check(input: Input, missing: &[GateObject], steps: &[PlannedStep]) -> Vec<Finding> {
    let on_trial = steps
        .iter()
        .filter(|step| step.group.replicas > 0 && !step.is_way_back(input));
    let canaries =
        on_trial.filter_map(|step| input.spec.canary_of(&step.group.name, step.group.role));
    let explain = |gate: &Gate| {
        let GateObject { kind, name, .. } = missing.iter().find(|it| **it == needed_by(gate))?;
        let place = gate
            .workload
            .as_ref()
            .map(|_| text!(" in namespace {namespace}", namespace = gate.namespace));
        let message = text!(
            "gate {gate} needs {kind} {name}{place}, which does not exist",
            gate = gate.name,
            kind,
            name,
            place = place.unwrap_or_default()
        );
        let remedy = text!(
            "Correct the gate, or create it. If it comes later, accept this finding in spec.acceptedFindings."
        );
        Some(Code::GateWorkloadMissing.blocker(&gate.name, message, remedy))
    };
    let of_gates = canaries
        .flat_map(|canary| &canary.gates)
        .filter_map(explain);
    let tasks = input.spec.tasks.iter();
    let homeless = tasks.filter(|task| missing.contains(&namespace(task.namespace())));
    of_gates.chain(homeless.map(no_namespace)).collect()
}

fn no_namespace(task: &Task) -> Finding {
    let message = text!(
        "task {task} needs Namespace {namespace}, which does not exist",
        task = task.name,
        namespace = task.namespace()
    );
    let remedy = text!(
        "Correct the task, or create it. If it comes later, accept this finding in spec.acceptedFindings."
    );
    Code::GateWorkloadMissing.blocker(&task.name, message, remedy)
}
