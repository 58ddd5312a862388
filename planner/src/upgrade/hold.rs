//! The hold: no old node goes before its replacement has been checked.
//!
//! Workers are held by a readiness gate, on which a MachineDeployment paces itself. A
//! KubeadmControlPlane ignores gates, so its old Machines carry an annotation for which an admission
//! policy refuses deletion. Both stay closed while Refit is down.

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use refit_crds::{roll::Roll, upgrade::Role};

use super::{Action, Group, GroupPatch, Machine, Snapshot, handoff, in_place, stock, topology};

/// Where a new node stands by itself. What concerns the whole roll, such as a canary, closes the hold instead.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    Passed,
    Pending,
    WrongKubelet,
}

pub fn check(machine: &Machine) -> Verdict {
    match &machine.kubelet {
        None => Verdict::Pending,
        Some(_) if machine.is_updating() => Verdict::Pending,
        Some(_) if machine.has_wrong_kubelet() => Verdict::WrongKubelet,
        Some(_) if machine.unconfigured().is_some() => Verdict::Pending,
        Some(_) => Verdict::Passed,
    }
}

pub fn is_unproven(group: &Group, machine: &Machine) -> bool {
    is_new(group, machine) && check(machine) != Verdict::Passed
}

fn is_abandoned(roll: &Roll, machine: &Machine) -> bool {
    machine.template.as_ref().is_some_and(|template| roll.abandoned.contains(template))
}

/// Whether the Machine came after the running roll began, and so has to prove itself.
pub fn is_new(group: &Group, machine: &Machine) -> bool {
    group.running().is_some_and(|roll| {
        let made_from = |name: &String| machine.template.as_ref() == Some(name);
        let is_original =
            made_from(&roll.from.machine_template) && machine.version.as_ref() == Some(&roll.from.version);
        !is_original
            && (group.is_current(machine) || made_from(&roll.to.machine_template) || is_abandoned(roll, machine))
    })
}

/// Whether a new node has come far enough that an old one may be gone.
pub fn is_committed(group: &Group) -> bool {
    let mut passed = group.machines.iter().filter(|it| is_new(group, it) && check(it) == Verdict::Passed);
    match group.role {
        Role::Worker => passed.any(|machine| machine.checked() == Some(true)),
        Role::ControlPlane => {
            let is_kept = |machine: &Machine| machine.held || group.is_current(machine);
            passed.next().is_some() && !(rests_on_old_control_plane(group) && old(group).all(is_kept))
        }
    }
}

fn old(group: &Group) -> impl Iterator<Item = &Machine> {
    group.standing().filter(|machine| !is_new(group, machine))
}

/// Every old Machine stands, and no new one works. The hold opens on a new Node's kubelet, minutes before its pods
/// are up, since Cluster API itself waits for those.
pub fn rests_on_old_control_plane(group: &Group) -> bool {
    group.role == Role::ControlPlane
        && old(group).count() >= group.replicas as usize
        && !group.machines.iter().any(|machine| is_new(group, machine) && machine.is_available())
}

/// What must be there before a group is patched. In place, no Machine at all may be deleted.
pub fn place(group: &Group, in_place: bool) -> Vec<Action> {
    let mut actions = Vec::new();
    if group.is_pool() {
        return actions;
    }
    let proven: Vec<_> = group.standing().filter(|machine| !is_unproven(group, machine)).collect();
    if group.role == Role::Worker {
        // The gate spreads to existing Machines, and would make them unavailable.
        actions.extend(proven.iter().copied().filter(|machine| !is_new(group, machine)).filter_map(exempt));
    }
    if group.role == Role::ControlPlane || in_place {
        actions.extend(proven.iter().filter_map(|machine| set_hold(machine, true)));
        actions.extend(proven.first().map(|machine| Action::ProveHold { machine: machine.name.clone() }));
    }
    actions
}

/// Keeps the hold of a running roll in step with its Machines. While `closed`, nothing is released,
/// and while `suspended` not even a rejected Machine is removed.
pub fn maintain(group: &Group, roll: &Roll, closed: bool, suspended: bool) -> Vec<Action> {
    match group.role {
        Role::Worker if group.is_pool() => Vec::new(),
        Role::Worker => maintain_gate(group, roll, closed),
        Role::ControlPlane if roll.in_place.is_some() => Vec::new(),
        Role::ControlPlane => maintain_annotations(group, roll, closed, suspended),
    }
}

fn maintain_gate(group: &Group, roll: &Roll, closed: bool) -> Vec<Action> {
    let verdict = |machine: &Machine| match (is_new(group, machine), check(machine), machine.checked()) {
        (false, ..) => exempt(machine),
        (true, Verdict::Passed, None | Some(false)) if !closed && group.is_current(machine) => {
            (!machine.has_unready_node()).then(|| mark(machine, true, "Checked"))
        }
        (true, Verdict::WrongKubelet, None) => Some(mark(machine, false, "WrongKubelet")),
        _ => None,
    };
    let mut actions: Vec<_> = group.standing().filter_map(verdict).collect();
    if roll.max_unavailable.is_some() && is_committed(group) && !closed {
        actions.push(give_back_budget(group, roll.clone()).into());
    }
    actions
}

fn maintain_annotations(group: &Group, roll: &Roll, closed: bool, suspended: bool) -> Vec<Action> {
    let quiet = group.machines.iter().all(|machine| machine.deleting.is_none());
    let count = group.machines.len() as u32;
    let unproven = |machine: &&Machine| is_unproven(group, machine);
    let is_reject = |machine: &&Machine| {
        let surplus_and_sick = count > group.replicas && !machine.is_available();
        is_new(group, machine)
            && is_abandoned(roll, machine)
            && !group.is_current(machine)
            && (unproven(machine) || surplus_and_sick)
    };
    let reject = group.standing().find(is_reject);
    // Only with its surge in place is a deletion the KubeadmControlPlane's next move.
    let surged = count >= group.replicas + group.max_surge;
    let open =
        !closed && quiet && surged && reject.is_none() && !group.machines.iter().any(|machine| unproven(&machine));
    let hold = |machine: &Machine| {
        set_hold(machine, !open && !group.is_current(machine) && !unproven(&machine) && !is_reject(&machine))
    };
    let removal =
        reject.filter(|_| quiet && !suspended).map(|machine| Action::DeleteMachine { machine: machine.name.clone() });
    // The mark keeps the verdict for when the Node cannot be read.
    let handed_over = group.standing().filter(|machine| {
        machine.needs_handoff && is_new(group, machine) && !unproven(machine) && machine.checked().is_none()
    });
    let marks = handed_over.map(|machine| mark(machine, true, "Checked"));
    marks.chain(group.standing().filter_map(hold)).chain(removal).collect()
}

/// Between rolls, a worker's gate follows its Node's startup taint, so that rollouts which others start
/// wait for the agent too.
pub fn rest(group: &Group) -> Vec<Action> {
    if !group.keeps_gate {
        return lift(group, None);
    }
    let joined = group.standing().filter(|machine| machine.kubelet.is_some());
    if !group.has_gate() {
        return joined.filter_map(exempt).chain([GroupPatch::recording(group, group.roll.clone()).into()]).collect();
    }
    let released = joined.filter(|machine| machine.node.as_ref().is_some_and(|node| !node.is_starting()));
    released.filter(|machine| machine.checked() != Some(true)).map(|machine| mark(machine, true, "Released")).collect()
}

/// Ends a roll, and removes whatever hold is on the group. `done` says when and how it reached its aim.
pub fn lift(group: &Group, done: Option<(Timestamp, String)>) -> Vec<Action> {
    let mut actions: Vec<_> = group.machines.iter().filter_map(|machine| set_hold(machine, false)).collect();
    actions.extend(group.machines.iter().filter_map(in_place::unmark));
    if let Some(roll) = group.running() {
        let (ended, event) = done.map(|(now, message)| (Time(now), ("StepDone", message))).unzip();
        let over = Roll { held: false, abandoned: Vec::new(), ended, skips_skew_check: false, ..roll.clone() };
        actions.push(in_place::give_back(roll, GroupPatch { event, ..give_back_budget(group, over) }).into());
    } else if group.has_gate() {
        actions.push(GroupPatch::recording(group, group.roll.clone()).into());
    }
    actions
}

/// Lifts every hold that Refit placed on the cluster, ends the handoff and removes the spares.
pub fn lift_all(snapshot: &Snapshot) -> Vec<Action> {
    let lifts = snapshot.groups().flat_map(|group| lift(&Group { keeps_gate: false, ..group.clone() }, None));
    let all = lifts.chain(handoff::undo(snapshot)).chain(stock::remove_all(snapshot));
    topology::release(snapshot, all.collect())
}

/// The value that keeps a worker group from losing a node ahead of its first check.
pub const NO_BUDGET: IntOrString = IntOrString::Int(0);

/// Restores the user's maxUnavailable, unless they have set another meanwhile.
fn give_back_budget(group: &Group, mut roll: Roll) -> GroupPatch {
    let max_unavailable = roll.max_unavailable.take().filter(|_| group.max_unavailable.is_none() && !group.on_delete);
    GroupPatch { max_unavailable, ..GroupPatch::recording(group, Some(roll)) }
}

fn exempt(machine: &Machine) -> Option<Action> {
    (machine.checked() != Some(true)).then(|| mark(machine, true, "PredatesRoll"))
}

fn mark(machine: &Machine, passed: bool, reason: &'static str) -> Action {
    let message = machine.kubelet.as_ref().map(|kubelet| format!("the kubelet is {kubelet}")).unwrap_or_default();
    Action::MarkChecked { machine: machine.name.clone(), passed, reason, message }
}

fn set_hold(machine: &Machine, held: bool) -> Option<Action> {
    (machine.held != held).then(|| Action::Hold { machine: machine.name.clone(), held })
}
