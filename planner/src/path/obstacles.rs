//! What in the cluster's make-up rules a path out. None of it can be accepted.

use refit_crds::{
    finding::Finding,
    upgrade::Role,
    wording::{Text, text},
};

use super::{skew, step::PlannedStep};
use crate::{
    cluster::{Hooks, Input, Rollout, Stray},
    findings::{Code, as_warning},
};

const STRAYS_NAMED: usize = 5;

pub fn of(input: Input, steps: &[PlannedStep]) -> Vec<Finding> {
    let mut findings = in_place(input, steps);
    findings.extend(input.snapshot.unsupported.iter().cloned());
    findings.extend(unknown_groups(input));
    findings.extend(strays(input, steps));
    if steps.is_empty() {
        return findings.into_iter().map(as_warning).collect();
    }
    findings
}

fn unknown_groups(input: Input<'_>) -> impl Iterator<Item = Finding> {
    let is_known = move |name: &str| input.snapshot.groups().any(|group| group.name == name);
    let unknown = input
        .spec
        .groups
        .iter()
        .filter(move |listed| !is_known(&listed.name));
    unknown.map(|listed| {
        let message = text!(
            "spec.groups lists {listed}, which is not a group of the cluster",
            listed = listed.name
        );
        let remedy = text!("Correct the name, or remove it from the list.");
        let finding = Code::UnknownGroup.blocker(&listed.name, message, remedy);
        // A misspelt name would give the real group the wrong flavor.
        if listed.flavor.is_some() {
            finding
        } else {
            as_warning(finding)
        }
    })
}

/// Refit moves no stray, so the path must leave each within the version skew policy.
fn strays(input: Input, steps: &[PlannedStep]) -> Option<Finding> {
    let breaks = |stray: &Stray| {
        let mut minors = stray.minors.iter();
        minors.find_map(|minor| {
            steps
                .iter()
                .find(|step| !skew::allows(step, Role::Worker, *minor))
        })
    };
    let mut strays: Vec<_> = input.snapshot.strays.iter().collect();
    strays.sort_by_key(|stray| (breaks(stray).is_none(), stray.kind, &stray.name));
    let first = strays.first()?;

    let describe = |stray: &&Stray| match stray.minors.iter().min() {
        Some(minor) => format!("{} {} ({minor})", stray.kind, stray.name),
        None => format!("{} {}", stray.kind, stray.name),
    };
    let named: Vec<_> = strays.iter().take(STRAYS_NAMED).map(describe).collect();
    let (count, named) = (strays.len(), named.join(", "));
    let message = text!(
        "Refit does not upgrade what is outside every group, and counts {count}: {named}",
        count,
        named
    );
    let remedy = text!("Replace them yourself, or move their nodes to a MachineDeployment.");
    Some(match breaks(first) {
        None => Code::StrayMachines.warning(&first.name, message, remedy),
        Some(step) => {
            let (name, to) = (&first.name, step.to.minor());
            let message = text!(
                "{message}. A control plane of {to} would put {name} outside the version skew policy",
                message,
                to,
                name
            );
            Code::StrayMachines.blocker(name, message, remedy)
        }
    })
}

fn why_not_in_place(input: Input, step: &PlannedStep) -> Option<Text> {
    let PlannedStep {
        group, from, to, ..
    } = step;
    let skips_a_minor = to.minor() > from.minor().next() && group.replicas > 0;
    Some(match group.rollout {
        _ if input.snapshot.topology.is_some() => {
            text!("belongs to a ClusterClass, and Refit only replaces its nodes")
        }
        _ if group.role == Role::ControlPlane && !group.is_kubeadm_control_plane() => {
            text!("is no KubeadmControlPlane")
        }
        Rollout::Hosted => text!("has no nodes"),
        Rollout::ByProvider => text!("is a MachinePool, which has no in-place hooks"),
        _ if step.goes_back() => text!("cannot go back in place"),
        _ if skips_a_minor => text!("cannot skip a minor in place"),
        Rollout::OnDelete => {
            text!("has the OnDelete strategy, with which Cluster API updates nothing in place")
        }
        Rollout::Paced => return None,
    })
}

fn in_place(input: Input, steps: &[PlannedStep]) -> Vec<Finding> {
    let steps: Vec<_> = steps.iter().filter(|step| step.in_place).collect();
    let code = Code::InPlaceUnavailable;
    let mut findings = Vec::new();
    if !steps.is_empty() && !input.has_handoff() {
        let message = text!("the node agent makes an upgrade in place");
        findings.push(code.blocker(
            &input.spec.cluster_name,
            message,
            text!("Set spec.nodeAgent."),
        ));
    }
    for step in &steps {
        let name = &step.group.name;
        let remedy = text!("Set spec.strategy to RollingUpdate, which replaces its nodes.");
        let cause = why_not_in_place(input, step);
        findings.extend(cause.map(|cause| {
            code.blocker(name, text!("{group} {cause}", group = name, cause), remedy)
        }));
    }
    let needs_hooks = steps.iter().any(|step| step.group.can_use_hooks());
    match input.snapshot.hooks.get().filter(|_| needs_hooks) {
        Some(Hooks::Off { cause, remedy }) => findings.push(code.blocker("hooks", cause.clone(), remedy.clone())),
        Some(Hooks::GateUnknown(why)) => findings.push(Code::NotChecked.warning(
            "hooks",
            text!("whether Cluster API has the feature gate InPlaceUpdates was not checked: {why}", why = Text::quote(why)),
            text!("Turn it on in the core and control plane managers. Without it the step stalls, and replaces nothing."))),
        Some(Hooks::On) | None => {}
    }
    findings
}
