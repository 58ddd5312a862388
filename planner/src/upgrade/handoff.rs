//! The manager's side of the handoff to the node agent. `refit_crds::node::handoff` has the contract.

use k8s_openapi::api::core::v1::Taint;
use refit_crds::{
    capi::KubeadmConfigTemplate,
    finding::Finding,
    names,
    node::handoff::{
        CERTIFICATES_RENEWED, CONFIGURED, DISRUPTED, GUARDED, REPLACING, STARTUP_TAINT,
    },
    upgrade::{ClusterUpgrade, NODE_AGENT_READY, Role, Wait},
};
use serde_json::{Value, json};

use super::{Action, Group, Input, Machine, Node, Snapshot, hold, wait::wait};
use crate::findings::Code;

const CONTROL_PLANE_TAINT: &str = "node-role.kubernetes.io/control-plane";
const TAINTS: &str = "/spec/template/spec/joinConfiguration/nodeRegistration/taints";

/// Whether the handoff is on, or may have left marks to undo.
pub fn is_involved(upgrade: &ClusterUpgrade, snapshot: &Snapshot) -> bool {
    let conditions = upgrade.status.iter().flat_map(|status| &status.conditions);
    upgrade.spec.node_agent.is_some()
        || conditions
            .into_iter()
            .any(|condition| condition.type_ == NODE_AGENT_READY)
        || snapshot
            .groups()
            .any(|group| group.has_gate() && group.running().is_none())
}

fn nodes(snapshot: &Snapshot) -> impl Iterator<Item = (&Group, &Machine, &Node)> {
    let machines = snapshot
        .groups()
        .flat_map(|group| group.machines.iter().map(move |machine| (group, machine)));
    machines.filter_map(|(group, machine)| Some((group, machine, machine.node.as_ref()?)))
}

fn mark(machine: &Machine, key: &'static str, value: Option<&str>) -> Option<Action> {
    let node = machine.node_name.clone()?;
    (machine.node.as_ref()?.mark(key) != value).then(|| Action::MarkNode {
        node,
        key,
        value: value.map(Into::into),
    })
}

fn annotate(machine: &Machine, key: &'static str, value: Option<&str>) -> Action {
    Action::Annotate {
        machine: machine.name.clone(),
        key,
        value: value.map(Into::into),
    }
}

/// The writes that go before `releases`, the roll's own. Their order keeps both sides from spending one slot.
pub fn marks(input: Input, releases: &[Action]) -> Vec<Action> {
    let snapshot = input.snapshot;
    if input.spec.node_agent.is_none() {
        return undo(snapshot);
    }
    let upgrade = input.upgrade.metadata.name.as_deref().unwrap_or_default();
    let replaced: Vec<_> = snapshot
        .groups()
        .flat_map(|group| leaving(group, releases))
        .collect();
    let mut actions: Vec<_> = nodes(snapshot)
        .filter_map(|(_, machine, _)| {
            mark(
                machine,
                REPLACING,
                replaced.contains(&&machine.name).then_some(upgrade),
            )
        })
        .collect();
    for (group, machine, node) in
        nodes(snapshot).filter(|(_, machine, _)| machine.deleting.is_none())
    {
        actions.extend(shield(machine, node.mark(DISRUPTED).is_some()));
        actions.extend(mark(
            machine,
            GUARDED,
            node.mark(DISRUPTED).or(node.mark(GUARDED)).or(Some("")),
        ));
        actions.extend(late_taint(group, machine, node));
        actions.extend(renewal(machine, node));
    }
    actions.extend(
        snapshot
            .bootstrap
            .values()
            .filter(|_| snapshot.topology.is_none())
            .filter_map(|template| {
                set_taint(
                    template,
                    other_cluster(template, &input.spec.cluster_name).is_none(),
                )
            }),
    );
    actions
}

/// Takes back all that [`marks`] wrote.
pub fn undo(snapshot: &Snapshot) -> Vec<Action> {
    let templates = snapshot
        .bootstrap
        .values()
        .filter_map(|template| set_taint(template, false));
    let shields = snapshot
        .groups()
        .flat_map(|group| &group.machines)
        .filter_map(|machine| shield(machine, false));
    let marks = nodes(snapshot)
        .flat_map(|(_, machine, _)| [REPLACING, GUARDED].map(|key| mark(machine, key, None)));
    templates.chain(shields).chain(marks.flatten()).collect()
}

/// The Machines that the roll is taking out, and one for the next if Cluster API is free to pick it.
fn leaving<'a>(group: &'a Group, releases: &[Action]) -> Vec<&'a String> {
    if group.running().is_none_or(|roll| roll.in_place.is_some()) {
        return Vec::new();
    }
    let serving = |machine: &&Machine| !hold::is_unproven(group, machine);
    let old = || {
        group
            .standing()
            .filter(serving)
            .filter(|machine| !group.is_current(machine))
    };
    let released = match group.role {
        Role::ControlPlane => old().any(|machine| {
            let hold = |held| {
                releases.contains(&Action::Hold {
                    machine: machine.name.clone(),
                    held,
                })
            };
            hold(false) || (!machine.held && !hold(true))
        }),
        Role::Worker => {
            let passes = |name: &String| {
                releases
                    .iter()
                    .any(|it| matches!(it, Action::MarkChecked { machine, passed: true, .. } if machine == name))
            };
            let passed = group
                .standing()
                .filter(|machine| machine.checked() == Some(true) || passes(&machine.name));
            passed.count() as u32 + group.budget() > group.replicas
        }
    };
    let next = old()
        .min_by_key(|machine| (machine.created, &machine.name))
        .filter(|_| released);
    let deleting = group
        .machines
        .iter()
        .filter(serving)
        .filter(|machine| machine.deleting.is_some());
    deleting.chain(next).map(|machine| &machine.name).collect()
}

/// Keeps health checks from replacing a Machine that is down on purpose. A user's own annotation stays.
fn shield(machine: &Machine, wanted: bool) -> Option<Action> {
    let key = names::capi::SKIP_REMEDIATION;
    match machine.annotations.get(key) {
        None if wanted => Some(annotate(machine, key, Some(names::MANAGER))),
        Some(value) if !wanted && value == names::MANAGER => Some(annotate(machine, key, None)),
        _ => None,
    }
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
    let due = group.role == Role::ControlPlane
        && hold::is_new(group, machine)
        && machine.unconfigured().is_some();
    (due && node.has_taint(CONTROL_PLANE_TAINT) && !node.is_starting()).then_some(
        Action::TaintNode {
            node: machine.node_name.clone()?,
            resource_version: node.resource_version.clone(),
            taints: node
                .taints
                .iter()
                .cloned()
                .chain([startup_taint()])
                .collect(),
        },
    )
}

/// Cluster API caches a control plane's certificate expiry, and would replace the Machine by the old date.
fn renewal(machine: &Machine, node: &Node) -> Vec<Action> {
    let told = machine
        .annotations
        .get(names::RENEWAL_ANNOTATION)
        .map(String::as_str);
    match (node.mark(CERTIFICATES_RENEWED), &machine.bootstrap) {
        (Some(renewed), Some(config)) if told != Some(renewed) => vec![
            Action::ForgetExpiry {
                config: config.clone(),
            },
            annotate(machine, names::RENEWAL_ANNOTATION, Some(renewed)),
        ],
        _ => Vec::new(),
    }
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
    if if wanted {
        is_tainted(template)
    } else {
        !is_ours
    } {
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
    let cause = |group: &Group| {
        let Some(reference) = group
            .bootstrap
            .as_ref()
            .filter(|it| it.is::<KubeadmConfigTemplate>())
        else {
            return Some("it is not bootstrapped from a KubeadmConfigTemplate".to_owned());
        };
        let template = input
            .snapshot
            .bootstrap
            .get(&reference.name)
            .filter(|template| !is_tainted(template))?;
        if input.snapshot.topology.is_some() {
            return Some("its KubeadmConfigTemplate belongs to the ClusterClass".into());
        }
        let other = other_cluster(template, &input.spec.cluster_name)?;
        Some(format!(
            "it shares KubeadmConfigTemplate {} with cluster {other}",
            reference.name
        ))
    };
    let explain = |group: &Group| {
        let message = format!(
            "Refit cannot give new nodes of {} the startup taint: {}",
            group.name,
            cause(group)?
        );
        let remedy = format!("Have its nodes register with the taint {STARTUP_TAINT}:NoSchedule.");
        Some(Code::StartupTaintMissing.warning(&group.name, message, remedy))
    };
    input
        .snapshot
        .workers
        .iter()
        .filter(|_| input.spec.node_agent.is_some())
        .filter_map(explain)
        .collect()
}

/// Why a new node could not be handed over now.
pub fn not_ready(input: Input) -> Option<Wait> {
    input.spec.node_agent.as_ref()?;
    let cluster = &input.spec.cluster_name;
    let seen = nodes(input.snapshot).any(|(.., node)| node.mark(CONFIGURED).is_some());
    let (reason, message) = match input
        .snapshot
        .workload
        .as_ref()
        .map(|workload| &workload.install_fault)
    {
        Err(cause) => (
            "WorkloadUnreachable",
            format!("the Nodes of {cluster} cannot be read: {cause}"),
        ),
        Ok(Some(cause)) if !seen => (
            "InstallFailed",
            format!("the node agent cannot be installed: {cause}"),
        ),
        Ok(_) if !seen => (
            "NoNodeController",
            format!("the node controller has not yet seen a Node of {cluster}"),
        ),
        Ok(_) => return None,
    };
    Some(wait(reason, cluster, message, None))
}

/// A serving node that the node controller has taken out. The upgrade takes no other meanwhile.
pub fn disruption(input: Input) -> Option<Wait> {
    input.spec.node_agent.as_ref()?;
    let (_, machine, _) = nodes(input.snapshot).find(|(group, machine, node)| {
        node.mark(DISRUPTED).is_some()
            && machine.deleting.is_none()
            && !hold::is_unproven(group, machine)
    })?;
    let node = machine.node_name.as_ref()?;
    Some(wait(
        "NodeDisrupted",
        node,
        format!("Node {node} is out of service for a change of its configuration"),
        None,
    ))
}
