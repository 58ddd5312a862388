//! The manager's writes for the handoff to the node agent. `refit_crds::node::handoff` has the contract.

use k8s_openapi::api::core::v1::Taint;
use refit_crds::{
    capi::KubeadmConfigTemplate,
    finding::Finding,
    names,
    node::handoff::{CERTIFICATES_RENEWED, DISRUPTED, GUARDED, POLICY, REPLACING, STARTUP_TAINT},
    upgrade::Role,
    wording::{Text, text},
};
use serde_json::{Value, json};

use super::{action::Action, disruptions};
use crate::{
    cluster::{Group, Hold, Input, Machine, Node, Snapshot},
    findings::Code,
};

const CONTROL_PLANE_TAINT: &str = "node-role.kubernetes.io/control-plane";
const TAINTS: &str = "/spec/template/spec/joinConfiguration/nodeRegistration/taints";

fn mark(machine: &Machine, key: &'static str, value: Option<&str>) -> Option<Action> {
    let node = machine.node_name.clone()?;
    let is_needed = machine.node.as_ref()?.mark(key) != value;
    is_needed.then(|| Action::MarkNode {
        node,
        key,
        value: value.map(Into::into),
    })
}

fn bootstrap_templates(snapshot: &Snapshot) -> impl Iterator<Item = &Value> {
    snapshot
        .bootstrap
        .get()
        .into_iter()
        .flat_map(|templates| templates.values())
}

/// The writes that go before `releases`, the roll's own. Their order keeps both sides from spending
/// one slot.
pub fn marks(input: Input, releases: &[Action]) -> Vec<Action> {
    let snapshot = input.snapshot;
    if !input.has_handoff() {
        return undo(snapshot);
    }
    let upgrade = input.upgrade.metadata.name.as_deref().unwrap_or_default();
    let replaced: Vec<_> = snapshot
        .groups()
        .flat_map(|group| leaving(group, releases))
        .collect();
    let mut actions = policies(input);
    for (_, machine, _) in snapshot.nodes() {
        let is_replaced = replaced.contains(&&machine.name);
        actions.extend(mark(machine, REPLACING, is_replaced.then_some(upgrade)));
    }
    for (group, machine, node) in snapshot
        .nodes()
        .filter(|(_, machine, _)| machine.deleting.is_none())
    {
        let guarded = node
            .mark(DISRUPTED)
            .or(node.mark(GUARDED))
            .unwrap_or_default();
        actions.extend(mark(machine, GUARDED, Some(guarded)));
        actions.extend(late_taint(group, machine, node));
        actions.extend(renewal(machine, node));
    }
    for template in bootstrap_templates(snapshot).filter(|_| snapshot.topology.is_none()) {
        let is_shared = other_cluster(template, &input.spec.cluster_name).is_some();
        actions.extend(set_taint(template, !is_shared));
    }
    actions
}

fn policies(input: Input) -> Vec<Action> {
    let each = input.snapshot.nodes().filter_map(|(group, machine, _)| {
        let policy = disruptions::policy(input, group, machine);
        mark(machine, POLICY, Some(&json!(policy).to_string()))
    });
    each.collect()
}

/// The only writes for a paused Cluster: its nodes learn of the pause, and a new one is not held up by it.
/// Cluster API remediates nothing meanwhile, so that node needs no shield.
pub fn while_paused(input: Input) -> Vec<Action> {
    if !input.has_handoff() || !input.snapshot.paused {
        return Vec::new();
    }
    let new = input
        .snapshot
        .nodes()
        .filter(|(.., node)| node.is_starting());
    let answers =
        new.filter_map(|(_, machine, node)| mark(machine, GUARDED, Some(node.mark(DISRUPTED)?)));
    policies(input).into_iter().chain(answers).collect()
}

/// Takes back all that [`marks`] wrote.
pub fn undo(snapshot: &Snapshot) -> Vec<Action> {
    let taints = bootstrap_templates(snapshot).filter_map(|template| set_taint(template, false));
    let marks = snapshot.nodes().flat_map(|(_, machine, _)| {
        [REPLACING, GUARDED, POLICY].map(|key| mark(machine, key, None))
    });
    taints.chain(marks.flatten()).collect()
}

/// The Machines that the roll is taking out, and one for the next if Cluster API is free to pick it.
fn leaving<'a>(group: &'a Group, releases: &[Action]) -> Vec<&'a String> {
    if group.running().is_none_or(|roll| roll.in_place.is_some()) {
        return Vec::new();
    }
    let old = group.outdated().filter(|machine| group.relies_on(machine));
    let is_one_released = match group.role {
        Role::ControlPlane => old
            .clone()
            .any(|machine| hold_after(machine, releases) == Hold::Free),
        Role::Worker => {
            let passed = group
                .members()
                .filter(|machine| is_gate_open_after(machine, releases));
            passed.count() as u32 + group.budget() > group.replicas
        }
    };
    let next = old.min_by_key(|machine| (machine.created, &machine.name));
    let deleting = group
        .machines
        .iter()
        .filter(|machine| machine.deleting.is_some() && group.relies_on(machine));
    deleting
        .chain(next.filter(|_| is_one_released))
        .map(|machine| &machine.name)
        .collect()
}

fn hold_after(machine: &Machine, actions: &[Action]) -> Hold {
    let written = actions.iter().find_map(|action| match action {
        Action::Hold {
            machine: name,
            hold,
        } if *name == machine.name => Some(*hold),
        _ => None,
    });
    written.unwrap_or(machine.hold)
}

fn is_gate_open_after(machine: &Machine, actions: &[Action]) -> bool {
    let written = actions.iter().find_map(|action| match action {
        Action::SetGate {
            machine: name,
            open,
            ..
        } if *name == machine.name => Some(*open),
        _ => None,
    });
    written.or(machine.gate()) == Some(true)
}

fn startup_taint() -> Taint {
    Taint {
        key: STARTUP_TAINT.into(),
        effect: "NoSchedule".into(),
        ..Taint::default()
    }
}

/// A taint in the KubeadmControlPlane would roll it. Its nodes get theirs once they are seen, which is
/// safe behind kubeadm's own taint.
fn late_taint(group: &Group, machine: &Machine, node: &Node) -> Option<Action> {
    let is_due = group.role == Role::ControlPlane
        && !group.relies_on(machine)
        && machine.unconfigured().is_some();
    if !is_due || !node.has_taint(CONTROL_PLANE_TAINT) || node.is_starting() {
        return None;
    }
    Some(Action::TaintNode {
        node: machine.node_name.clone()?,
        resource_version: node.resource_version.clone(),
        taints: node
            .taints
            .iter()
            .cloned()
            .chain([startup_taint()])
            .collect(),
    })
}

/// Cluster API caches a control plane's certificate expiry, and would replace the Machine by the old date.
fn renewal(machine: &Machine, node: &Node) -> Vec<Action> {
    let told = machine
        .annotations
        .get(names::RENEWAL_ANNOTATION)
        .map(String::as_str);
    let renewed = node
        .mark(CERTIFICATES_RENEWED)
        .filter(|renewed| told != Some(renewed));
    let Some((renewed, config)) = renewed.zip(machine.bootstrap.clone()) else {
        return Vec::new();
    };
    let patch = json!({"metadata": {"annotations": {names::capi::CERTIFICATES_EXPIRY: null}}});
    vec![
        Action::PatchConfig { config, patch },
        Action::annotate(machine, names::RENEWAL_ANNOTATION, Some(renewed)),
    ]
}

fn taints(template: &Value) -> &[Value] {
    template
        .pointer(TAINTS)
        .and_then(Value::as_array)
        .map_or(&[], Vec::as_slice)
}

fn is_tainted(template: &Value) -> bool {
    taints(template)
        .iter()
        .any(|taint| taint["key"] == STARTUP_TAINT)
}

/// Cluster API makes each Cluster that uses a template one of its owners.
fn other_cluster<'a>(template: &'a Value, cluster: &str) -> Option<&'a str> {
    let mut owners = template["metadata"]["ownerReferences"].as_array()?.iter();
    owners.find(|owner| owner["kind"] == "Cluster" && owner["name"] != cluster)?["name"].as_str()
}

/// Cluster API never compares a template's content, so this rolls nothing.
fn set_taint(template: &Value, wanted: bool) -> Option<Action> {
    let metadata = &template["metadata"];
    let is_ours = metadata["annotations"][names::TAINT_ANNOTATION].is_string();
    let is_needed = if wanted {
        !is_tainted(template)
    } else {
        is_ours
    };
    if !is_needed {
        return None;
    }
    let others = taints(template)
        .iter()
        .filter(|taint| taint["key"] != STARTUP_TAINT)
        .cloned();
    let taints: Vec<_> = others
        .chain(wanted.then(|| json!(startup_taint())))
        .collect();
    let patch = json!({
        "metadata": {
            "resourceVersion": metadata["resourceVersion"],
            "annotations": {names::TAINT_ANNOTATION: wanted.then_some("added")},
        },
        "spec": {"template": {"spec": {"joinConfiguration": {"nodeRegistration": {"taints": taints}}}}},
    });
    Some(Action::PatchBootstrap {
        template: metadata["name"].as_str()?.into(),
        patch,
    })
}

/// Worker groups whose new nodes would take work before they are configured.
pub fn untainted_groups(input: Input) -> Vec<Finding> {
    let explain = |group: &Group| {
        let cause = why_untainted(input, group)?;
        let message = text!(
            "Refit cannot give new nodes of {group} the startup taint: {cause}",
            group = group.name,
            cause
        );
        let remedy = text!(
            "Have its nodes register with the taint {startup_taint}:NoSchedule.",
            startup_taint = STARTUP_TAINT
        );
        Some(Code::StartupTaintMissing.warning(&group.name, message, remedy))
    };
    let workers = input
        .snapshot
        .workers
        .iter()
        .filter(|_| input.has_handoff());
    workers.filter_map(explain).collect()
}

fn why_untainted(input: Input, group: &Group) -> Option<Text> {
    let Some(reference) = group
        .bootstrap
        .as_ref()
        .filter(|it| it.is::<KubeadmConfigTemplate>())
    else {
        return Some(text!("it is not bootstrapped from a KubeadmConfigTemplate"));
    };
    let template = input
        .snapshot
        .bootstrap_of(group)
        .filter(|template| !is_tainted(template))?;
    if input.snapshot.topology.is_some() {
        return Some(text!(
            "its KubeadmConfigTemplate belongs to the ClusterClass"
        ));
    }
    let other = other_cluster(template, &input.spec.cluster_name)?;
    Some(text!(
        "it shares KubeadmConfigTemplate {reference} with cluster {other}",
        reference = reference.name,
        other
    ))
}
