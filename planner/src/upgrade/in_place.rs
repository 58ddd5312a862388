//! Steps that keep the nodes. Cluster API picks each Machine and calls [`super::hooks`]; Refit orders its node's agent
//! to upgrade. The hooks always replace a control plane of fewer than three, so there Refit pauses the control plane
//! and restates its Machines itself.

use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use refit_crds::{
    finding::Finding,
    names::{UPGRADING_ANNOTATION, capi::UPDATE_IN_PROGRESS},
    node::upgrade::{NodeUpgradeSpec, Order, Phase, State},
    roll::{InPlace, Pace, Roll},
    upgrade::{Role, Wait},
};
use serde_json::{Value, json};

use super::{Action, Group, GroupPatch, Hooks, Input, Machine, PlannedStep, wait::wait};
use crate::{
    choice::{Want, choose_source},
    findings::Code,
};

/// The least with which a KubeadmControlPlane may have a surge of 0.
const SMALLEST_WITHOUT_SURGE: u32 = 3;

fn is_direct(group: &Group) -> bool {
    group.role == Role::ControlPlane && group.replicas < SMALLEST_WITHOUT_SURGE
}

pub fn record(group: &Group) -> InPlace {
    InPlace {
        direct: is_direct(group),
        pace: group.pace.clone(),
    }
}

/// With any surge, Cluster API makes one new Machine before it updates the others.
pub fn pace(group: &Group) -> Pace {
    let max_unavailable = (group.role == Role::Worker).then_some(IntOrString::Int(1));
    Pace {
        max_surge: Some(IntOrString::Int(0)),
        max_unavailable,
    }
}

/// Adds to the patch that ends a roll what gives the group its own settings again.
pub fn give_back(roll: &Roll, patch: GroupPatch) -> GroupPatch {
    match &roll.in_place {
        Some(InPlace { direct: true, .. }) => GroupPatch {
            paused: Some(false),
            ..patch
        },
        Some(InPlace { pace, .. }) => GroupPatch {
            pace: Some(pace.clone()),
            ..patch
        },
        None => patch,
    }
}

/// What keeps these steps from being made in place.
pub fn obstacles(input: Input, steps: &[PlannedStep]) -> Vec<Finding> {
    let steps: Vec<_> = steps.iter().filter(|step| step.in_place).collect();
    let (cluster, mut findings) = (&input.spec.cluster_name, Vec::new());
    let unavailable = |subject: &str, message: String, remedy: &str| {
        Code::InPlaceUnavailable.blocker(subject, message, remedy)
    };
    if !steps.is_empty() && input.spec.node_agent.is_none() {
        findings.push(unavailable(
            cluster,
            "the node agent makes an upgrade in place".into(),
            "Set spec.nodeAgent.",
        ));
    }
    for PlannedStep {
        group, from, to, ..
    } in &steps
    {
        let cause = match to.minor() {
            _ if input.snapshot.topology.is_some() => {
                "belongs to a ClusterClass, and Refit only replaces its nodes"
            }
            _ if group.role == Role::ControlPlane && !group.is_kubeadm_control_plane() => {
                "is no KubeadmControlPlane"
            }
            _ if group.is_pool() => "is a MachinePool, which has no in-place hooks",
            minor if minor < from.minor() => "cannot go back in place",
            minor if minor > from.minor().next() && group.replicas > 0 => {
                "cannot skip a minor in place"
            }
            _ if group.on_delete => {
                "has the OnDelete strategy, with which Cluster API updates nothing in place"
            }
            _ => continue,
        };
        let remedy = "Set spec.strategy to RollingUpdate, which replaces its nodes.";
        findings.push(unavailable(
            &group.name,
            format!("{} {cause}", group.name),
            remedy,
        ));
    }
    match input.snapshot.hooks.as_ref().filter(|_| steps.iter().any(|step| !is_direct(step.group))) {
        Some(Hooks::Off { cause, remedy }) => findings.push(unavailable("hooks", cause.clone(), remedy)),
        Some(Hooks::GateUnknown(why)) => findings.push(Code::NotChecked.warning(
            "hooks",
            format!("whether Cluster API has the feature gate InPlaceUpdates was not checked: {why}"),
            "Turn it on in the core and control plane managers. Without it the step stalls, and replaces nothing.",
        )),
        Some(Hooks::On) | None => {}
    }
    findings
}

/// The Machine whose node has been told to upgrade.
fn ordered(group: &Group) -> Option<&Machine> {
    group
        .standing()
        .find(|machine| machine.annotations.contains_key(UPGRADING_ANNOTATION))
}

fn state(machine: &Machine, roll: &Roll) -> Option<State> {
    State::of(&machine.node.as_ref()?.annotations, &roll.to.version)
}

fn annotate(machine: &Machine, value: Option<String>) -> Action {
    Action::Annotate {
        machine: machine.name.clone(),
        key: UPGRADING_ANNOTATION,
        value,
    }
}

pub fn unmark(machine: &Machine) -> Option<Action> {
    machine
        .annotations
        .contains_key(UPGRADING_ANNOTATION)
        .then(|| annotate(machine, None))
}

/// Sees the one ordered node through, or orders the next unless the roll is `closed`.
pub fn advance(input: Input, group: &Group, roll: &Roll, closed: bool) -> Vec<Action> {
    let Some(InPlace { direct, .. }) = roll.in_place else {
        return Vec::new();
    };
    let version = &roll.to.version;
    let restate = |machine: &Machine| {
        let infrastructure = machine
            .infrastructure
            .clone()
            .filter(|_| direct && !group.is_current(machine))?;
        Some(Action::Restate {
            machine: machine.name.clone(),
            infrastructure,
            revision: roll.to.clone(),
        })
    };
    if let Some(machine) = ordered(group) {
        if !(state(machine, roll).is_some_and(|state| state.phase == Phase::Done)
            && machine.runs(version))
        {
            return order(input, group, roll, machine).into_iter().collect();
        }
        let withdraw = machine
            .node_name
            .clone()
            .map(|node| Action::OrderUpgrade { node, order: None });
        return [restate(machine), withdraw, unmark(machine)]
            .into_iter()
            .flatten()
            .collect();
    }
    let is_due = |machine: &&Machine| match direct {
        true => !group.is_current(machine),
        false => machine.annotations.contains_key(UPDATE_IN_PROGRESS) && group.is_current(machine),
    };
    let Some(machine) = group
        .standing()
        .filter(is_due)
        .min_by_key(|machine| &machine.name)
    else {
        return Vec::new();
    };
    if machine.runs(version) {
        return restate(machine).into_iter().collect();
    }
    let Some(order) = order(input, group, roll, machine).filter(|_| !closed) else {
        return Vec::new();
    };
    let uncheck = (group.role == Role::Worker).then(|| Action::Uncheck {
        machine: machine.name.clone(),
    });
    uncheck
        .into_iter()
        .chain([annotate(machine, Some(format!("{:.0}", input.now))), order])
        .collect()
}

/// The write that gives the Node its order, unless it has just that one.
fn order(input: Input, group: &Group, roll: &Roll, machine: &Machine) -> Option<Action> {
    let (snapshot, version) = (input.snapshot, &roll.to.version);
    let source = snapshot
        .provider
        .as_ref()
        .ok()?
        .spec
        .source(version)?
        .clone();
    let is_ahead = |other: &Machine| other.name != machine.name && other.runs(version);
    let first = group.role == Role::ControlPlane && !group.machines.iter().any(is_ahead);
    let template = group
        .bootstrap
        .as_ref()
        .and_then(|reference| snapshot.bootstrap.get(&reference.name));
    let join = match group.role {
        Role::ControlPlane => &snapshot.control_plane_join,
        Role::Worker => template.map_or(
            &Value::Null,
            |it| &it["spec"]["template"]["spec"]["joinConfiguration"],
        ),
    };
    let ignored = join["nodeRegistration"]["ignorePreflightErrors"]
        .as_array()
        .into_iter()
        .flatten();
    let order = Order {
        patches: join["patches"]["directory"].as_str().map(Into::into),
        ignore_preflight_errors: ignored
            .filter_map(|name| Some(name.as_str()?.into()))
            .collect(),
        ..Order::new(version.clone(), source, first)
    };
    let (name, node) = (machine.node_name.clone()?, machine.node.as_ref()?);
    let order = Some(NodeUpgradeSpec {
        node_uid: node.uid.clone(),
        order: json!(order),
    });
    (node.order != order).then_some(Action::OrderUpgrade { node: name, order })
}

pub fn wait_for(group: &Group, roll: &Roll) -> Option<Wait> {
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
    let since = machine
        .annotations
        .get(UPGRADING_ANNOTATION)
        .and_then(|time| time.parse().ok());
    Some(wait("UpgradingInPlace", &machine.name, message, since))
}

pub fn failure(input: Input, group: &Group, roll: &Roll) -> Option<Finding> {
    roll.in_place.as_ref()?;
    let (version, provider) = (&roll.to.version, input.snapshot.provider.as_ref().ok()?);
    if group.standing().any(|machine| !machine.runs(version))
        && let Err(missing) = choose_source(provider, Want::Exact(version))
    {
        return Some(missing);
    }
    let machine = ordered(group)?;
    let (State { phase, message, .. }, node) = (state(machine, roll)?, machine.node_name.as_ref()?);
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
    let remedy = "Mend the cause, and the agent tries again. To replace the node instead, annotate its Machine with \
                  cluster.x-k8s.io/delete-machine and delete it.";
    Some(code.blocker(
        &machine.name,
        format!("Node {node} {outcome}: {message}"),
        remedy,
    ))
}
