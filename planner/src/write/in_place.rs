//! A step that changes only the version, and keeps the nodes. Cluster API picks each Machine and calls
//! [`super::hooks`]; Refit orders its node's agent to upgrade. The hooks always replace a control plane
//! of fewer than three, so there Refit pauses the control plane and restates its Machines itself.

use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use refit_crds::{
    names::{UPGRADING_ANNOTATION, capi::UPDATE_IN_PROGRESS},
    node::upgrade::{NodeUpgradeSpec, Order, Phase},
    roll::{Pace, Roll},
    upgrade::Role,
};
use serde_json::{Value, json};

use super::{action::Action, backend::Backend, deployment, kubeadm, marks, patch::GroupPatch};
use crate::{
    cluster::{Group, Input, Machine},
    roll::{
        Grip, Release,
        in_place::{ordered, state},
    },
};

/// It wraps the backend that the group has otherwise.
pub struct InPlace(pub &'static dyn Backend);

impl Backend for InPlace {
    fn has_gate(&self) -> bool {
        self.0.has_gate()
    }

    fn guard(&self, input: Input, group: &Group) -> Vec<Action> {
        let unmarked = group.machines.iter().filter_map(marks::not_upgrading);
        unmarked.chain(self.0.guard(input, group)).collect()
    }

    /// No Machine at all may be deleted.
    fn place_hold(&self, group: &Group) -> Vec<Action> {
        let exempted = deployment::exempt_originals(group).filter(|_| self.has_gate());
        exempted.chain(marks::hold_all(group)).collect()
    }

    fn hold(&self, input: Input, group: &Group, roll: &Roll, grip: Grip) -> Vec<Action> {
        // Cluster API moves a Machine by shrinking its MachineSet.
        let mut actions: Vec<_> = group
            .sets
            .iter()
            .filter_map(|set| marks::bound(set, None, None))
            .collect();
        actions.extend(match self.has_gate() {
            true => deployment::gates(group, grip),
            false => marks::proofs_of_new(group),
        });
        actions.extend(match ordered(group) {
            Some(machine) => see_through(input, group, roll, machine),
            None => order_next(input, group, roll, grip),
        });
        actions
    }

    fn borrow(&self, group: &Group, patch: &mut GroupPatch) {
        if patch.revision.is_none() {
            return;
        }
        if patch.roll.as_ref().is_some_and(is_direct) {
            patch.paused = Some(true);
            return;
        }
        // With any surge, Cluster API makes one new Machine before it updates the others.
        patch.pace = Some(Pace {
            max_surge: Some(IntOrString::Int(0)),
            max_unavailable: (group.role == Role::Worker).then_some(IntOrString::Int(1)),
        });
    }

    fn give_back(&self, group: &Group, patch: &mut GroupPatch, is_over: bool) {
        let in_place = group.running().and_then(|roll| roll.in_place.as_ref());
        match in_place.filter(|_| is_over) {
            Some(in_place) if in_place.direct => patch.paused = Some(false),
            Some(in_place) => patch.pace = Some(in_place.pace.clone()),
            None => {}
        }
    }
}

fn is_direct(roll: &Roll) -> bool {
    roll.in_place
        .as_ref()
        .is_some_and(|in_place| in_place.direct)
}

fn see_through(input: Input, group: &Group, roll: &Roll, machine: &Machine) -> Vec<Action> {
    let has_reported = state(machine, roll).is_some_and(|state| state.phase == Phase::Done);
    if !(has_reported && machine.runs(&roll.to.version)) {
        return order(input, group, roll, machine).into_iter().collect();
    }
    let mut actions = restate(input, group, roll, machine);
    actions.extend(
        machine
            .node_name
            .clone()
            .map(|node| Action::OrderUpgrade { node, order: None }),
    );
    actions.extend(marks::not_upgrading(machine));
    actions
}

fn order_next(input: Input, group: &Group, roll: &Roll, grip: Grip) -> Vec<Action> {
    let is_due = |machine: &&Machine| match is_direct(roll) {
        true => !group.is_current(machine),
        false => group.is_current(machine) && machine.annotations.contains_key(UPDATE_IN_PROGRESS),
    };
    let Some(machine) = group
        .members()
        .filter(is_due)
        .min_by_key(|machine| &machine.name)
    else {
        return Vec::new();
    };
    if machine.runs(&roll.to.version) {
        return restate(input, group, roll, machine);
    }
    // The node before it has to be back in service.
    let is_back = |other: &Machine| {
        other.name == machine.name || other.is_updating() || group.relies_on(other)
    };
    let may_go = grip.release != Release::Nothing && group.members().all(is_back);
    let Some(order) = order(input, group, roll, machine).filter(|_| may_go) else {
        return Vec::new();
    };
    let mut actions = Vec::new();
    if is_direct(roll) {
        // A control plane that is not paused does this itself.
        let change = kubeadm::GateChange::of(&input.snapshot.kubeadm, roll);
        actions.extend(change.map(|change| Action::EditKubeadm(kubeadm::Edit::Gate(change))));
    }
    if group.role == Role::Worker {
        actions.push(Action::ResetGate {
            machine: machine.name.clone(),
        });
    }
    let now = format!("{:.0}", input.now);
    actions.extend([
        Action::annotate(machine, UPGRADING_ANNOTATION, Some(&now)),
        order,
    ]);
    actions
}

/// Without the hooks, Refit makes the Machine say what a new one would.
fn restate(input: Input, group: &Group, roll: &Roll, machine: &Machine) -> Vec<Action> {
    let is_due = is_direct(roll) && !group.is_current(machine);
    let Some(infrastructure) = machine.infrastructure.clone().filter(|_| is_due) else {
        return Vec::new();
    };
    let change = kubeadm::GateChange::of(&input.snapshot.kubeadm, roll);
    let config = machine.bootstrap.clone().zip(change);
    let config = config.map(|(config, change)| Action::PatchConfig {
        config,
        patch: change.config_patch(),
    });
    let restated = Action::Restate {
        machine: machine.name.clone(),
        infrastructure,
        revision: roll.to.clone(),
    };
    config.into_iter().chain([restated]).collect()
}

/// The write that gives the Node its order, unless it has just that one.
fn order(input: Input, group: &Group, roll: &Roll, machine: &Machine) -> Option<Action> {
    let (snapshot, version) = (input.snapshot, &roll.to.version);
    let source = input.provider()?.spec.source(version)?.clone();
    let is_ahead = |other: &Machine| other.name != machine.name && other.runs(version);
    let is_first = group.role == Role::ControlPlane && !group.machines.iter().any(is_ahead);
    let join = match (group.role, snapshot.bootstrap_of(group)) {
        (Role::ControlPlane, _) => &snapshot.kubeadm.join,
        (Role::Worker, Some(template)) => {
            &template["spec"]["template"]["spec"]["joinConfiguration"]
        }
        (Role::Worker, None) => &Value::Null,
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
        ..Order::new(version.clone(), source, is_first)
    };
    let (name, node) = (machine.node_name.clone()?, machine.node.as_ref()?);
    let order = Some(NodeUpgradeSpec {
        node_uid: node.uid.clone(),
        order: json!(order),
    });
    (node.order != order).then_some(Action::OrderUpgrade { node: name, order })
}
