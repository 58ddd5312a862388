//! What the upgrade waits for, and why.

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::ResourceExt;
use refit_crds::{
    capi::AnyCondition,
    finding::Finding,
    names,
    roll::Roll,
    upgrade::{Role, Wait},
};

use super::{
    Group, Input, Machine, elapsed,
    hold::{self, Verdict},
    path::{PlannedStep, max_skew},
};
use crate::findings::Code;

const DEFAULT_STALL_SECONDS: u32 = 900;
pub const DELETING: &str = "MachineDeleting";
const UNCONFIGURED: &str = "NodeNotConfigured";

pub fn wait(reason: &str, subject: &str, message: String, since: Option<Timestamp>) -> Wait {
    Wait {
        reason: reason.into(),
        subject: subject.into(),
        message,
        since: since.map(Time),
    }
}

/// Cluster API's own words, on one line.
fn detail(condition: Option<&AnyCondition>) -> String {
    let message = condition
        .map(AnyCondition::message_on_one_line)
        .unwrap_or_default();
    let text = message
        .split_whitespace()
        .take(100)
        .collect::<Vec<_>>()
        .join(" ");
    if text.is_empty() {
        text
    } else {
        format!(": {text}")
    }
}

/// A map that has just changed is not trusted until it has been held against the platform.
pub fn for_provider(input: Input) -> Option<Wait> {
    let provider = input.snapshot.provider.as_ref().ok()?;
    let observed = provider
        .status
        .as_ref()
        .and_then(|status| status.observed_generation);
    let name = provider.name_any();
    (observed != provider.metadata.generation).then(|| {
        wait(
            "WaitingForProvider",
            &name,
            format!("provider {name} has not been checked yet"),
            None,
        )
    })
}

/// Whether groups may be patched at all.
pub fn may_patch(input: Input) -> bool {
    !input.spec.suspend && for_provider(input).is_none()
}

pub fn starting(group: &Group) -> Wait {
    wait(
        "Rolling",
        &group.name,
        format!("Cluster API is rolling the Machines of {}", group.name),
        None,
    )
}

fn paused(group: &Group) -> Option<Wait> {
    group.paused.then(|| {
        wait(
            "GroupPaused",
            &group.name,
            format!("{} is paused in Cluster API", group.name),
            None,
        )
    })
}

fn leaving(machine: &Machine) -> Wait {
    let message = format!(
        "Machine {} is being deleted{}",
        machine.name,
        detail(machine.condition("Deleting"))
    );
    wait(DELETING, &machine.name, message, machine.deleting)
}

/// Why a Machine is not yet a working node.
fn arriving(machine: &Machine) -> Option<Wait> {
    let name = &machine.name;
    if machine.kubelet.is_none() {
        let cause = ["BootstrapConfigReady", "InfrastructureReady"]
            .iter()
            .filter_map(|kind| machine.condition(kind))
            .find(|condition| condition.status != "True");
        return Some(wait(
            "NodeNotJoined",
            name,
            format!("Machine {name} has no Node yet{}", detail(cause)),
            machine.created,
        ));
    }
    let turned = |kind| machine.turned(kind);
    let message = format!(
        "Machine {name} is not available{}",
        detail(machine.condition("Ready"))
    );
    (!machine.is_available()).then(|| {
        wait(
            "MachineNotAvailable",
            name,
            message,
            turned("Available").max(turned(names::NODE_CHECKED)),
        )
    })
}

/// Its deadline runs only while the Node can be read.
fn unconfigured(machine: &Machine) -> Option<Wait> {
    let (node, cause) = (machine.node_name.as_ref()?, machine.unconfigured()?);
    let since = machine.node.as_ref().and_then(|node| node.created);
    Some(wait(
        UNCONFIGURED,
        &machine.name,
        format!("Node {node} is held until it is configured: {cause}"),
        since,
    ))
}

/// What holds up a roll that is not done. `closure` is why Refit releases no old node.
pub fn for_roll(group: &Group, roll: &Roll, closure: Option<Wait>) -> Wait {
    let mut current: Vec<_> = group
        .standing()
        .filter(|machine| group.is_current(machine))
        .collect();
    current.sort_by_key(|machine| (machine.created, &machine.name));
    let failed = current
        .iter()
        .find(|machine| hold::check(group, machine) == Verdict::WrongKubelet)
        .map(|machine| {
            wait(
                "WrongKubelet",
                &machine.name,
                format!(
                    "Machine {} runs the wrong kubelet, so no old node is released",
                    machine.name
                ),
                None,
            )
        });
    let arrival = || {
        current.iter().find_map(|machine| {
            // The time that a node waits for Refit's own mark is not the node's delay.
            let is_up = machine.kubelet.is_some() && !machine.has_unready_node();
            let unmarked = group.role == Role::Worker && is_up && machine.checked() != Some(true);
            arriving(machine).map(|wait| Wait {
                since: wait.since.filter(|_| !unmarked),
                ..wait
            })
        })
    };
    let cause = paused(group).or(failed).or_else(|| {
        group
            .machines
            .iter()
            .find(|machine| machine.deleting.is_some())
            .map(leaving)
    });
    let unjoined = || {
        current
            .iter()
            .filter(|machine| machine.kubelet.is_none())
            .find_map(|machine| arriving(machine))
    };
    let handoff = || {
        current
            .iter()
            .filter(|it| hold::is_new(group, it))
            .find_map(|machine| unconfigured(machine))
    };
    cause
        .or_else(unjoined)
        .or_else(handoff)
        .or(closure)
        .or_else(arrival)
        .unwrap_or_else(|| {
            if group.on_delete {
                let message = format!(
                    "{} has the OnDelete strategy: delete its old Machines to have them replaced",
                    group.name
                );
                return wait("WaitingForDeletion", &group.name, message, None);
            }
            let scaling = group.conditions.iter().find(|condition| {
                condition.type_.starts_with("Scaling") && condition.status == "True"
            });
            let message = format!("{}{}", starting(group).message, detail(scaling));
            wait(
                "Rolling",
                &group.name,
                message,
                current.is_empty().then_some(roll.started.0),
            )
        })
}

/// Why the next step cannot start yet. A worker group need not be at full strength for its turn:
/// Cluster API lets it add no Machine until it has the control plane's minor.
pub fn before_start(input: Input, step: &PlannedStep) -> Option<Wait> {
    let control_plane = &input.snapshot.control_plane;
    // A control plane that was put back must be patched again before Cluster API acts on that.
    let restoring = step.group.role == Role::ControlPlane && control_plane.is_reverted();
    paused(step.group)
        .or_else(|| unsettled(control_plane).filter(|_| !restoring))
        .or_else(|| out_of_skew(input, step))
        .or_else(|| input.snapshot.topology.as_ref()?.lag())
}

fn unsettled(group: &Group) -> Option<Wait> {
    let machine = group.machines.iter().find_map(|machine| {
        if machine.deleting.is_some() {
            Some(leaving(machine))
        } else {
            arriving(machine)
        }
    });
    let current = group
        .standing()
        .filter(|machine| group.is_current(machine))
        .count();
    let counted =
        (current != group.replicas as usize || current != group.machines.len()).then(|| {
            format!(
                "{current} of its {} Machines are current, and it wants {}",
                group.machines.len(),
                group.replicas
            )
        });
    let cause = machine.map(|wait| wait.message).or(counted)?;
    Some(wait(
        "ControlPlaneNotSettled",
        &group.name,
        format!("{} is not settled: {cause}", group.name),
        None,
    ))
}

/// A Machine that the step would put outside the version skew policy.
pub fn out_of_skew(input: Input, step: &PlannedStep) -> Option<Wait> {
    let to = step.to.minor();
    let offender = input.snapshot.groups().find_map(|group| {
        let fits = |minor: refit_crds::version::Minor| match (step.group.role, group.role) {
            (Role::ControlPlane, Role::ControlPlane) => {
                minor == to
                    || minor
                        == if step.goes_back() {
                            to.next()
                        } else {
                            to.previous()
                        }
            }
            (Role::ControlPlane, Role::Worker) => {
                to.minor <= minor.minor + max_skew(minor) && (minor <= to || !step.goes_back())
            }
            (Role::Worker, Role::ControlPlane) => minor >= to,
            (Role::Worker, Role::Worker) => true,
        };
        // A node that failed its check is what a correction is there to remove.
        let counted = group
            .machines
            .iter()
            .filter(|machine| !hold::is_unproven(group, machine));
        counted
            .into_iter()
            .find_map(|machine| Some((machine, machine.minors().find(|minor| !fits(*minor))?)))
    });
    offender.map(|(machine, minor)| {
        let message = format!(
            "Machine {} is on {minor}, too far from {to} for {} to go there",
            machine.name, step.group.name
        );
        wait("VersionSkew", &machine.name, message, None)
    })
}

/// With no step left: Machines that do not yet match their group. Mere scaling does not count.
pub fn for_stragglers(input: Input) -> Option<Wait> {
    let control_plane = &input.snapshot.control_plane;
    if control_plane
        .machines
        .iter()
        .all(|machine| machine.kubelet.is_none())
    {
        return unsettled(control_plane);
    }
    let behind = |group: &&Group| {
        group
            .machines
            .iter()
            .any(|machine| machine.version.as_ref() != Some(&group.version))
    };
    input.snapshot.groups().find(behind).map(starting)
}

/// How long a Machine may take to join, to leave or to recover.
pub fn stall_limit(input: Input) -> SignedDuration {
    SignedDuration::from_secs(
        input
            .spec
            .stall_after_seconds
            .unwrap_or(DEFAULT_STALL_SECONDS)
            .into(),
    )
}

pub fn stalled(input: Input, wait: &Wait) -> Option<Finding> {
    let (code, limit) = match &input.spec.node_agent {
        Some(agent) if wait.reason == UNCONFIGURED => {
            let seconds = agent.deadline_seconds.unwrap_or(DEFAULT_STALL_SECONDS);
            (
                Code::HandoffOverdue,
                SignedDuration::from_secs(seconds.into()),
            )
        }
        _ => (Code::MachineStalled, stall_limit(input)),
    };
    let since = wait.since.as_ref()?.0;
    let remedy = match wait.reason.as_str() {
        UNCONFIGURED => {
            "Read `kubectl get nci,nc` in the cluster and mend the cause. The upgrade goes on by itself."
        }
        DELETING => "Remove what blocks the drain. Refit forces nothing, and goes on by itself.",
        "NodeNotJoined" => {
            "Read the VM's console. If the image is at fault, map a good one; otherwise delete the Machine."
        }
        _ => "Read the conditions of the Machine and its group. The upgrade goes on by itself.",
    };
    let message = format!(
        "stalled for {}: {}",
        elapsed(since, input.now),
        wait.message
    );
    (!input.spec.suspend && input.now.duration_since(since) >= limit)
        .then(|| code.blocker(&wait.subject, message, remedy))
}

/// The first of the `relevant` Machines whose kubelet is not the version that it was given.
pub fn wrong_kubelet(
    input: Input,
    group: &Group,
    relevant: impl Fn(&Machine) -> bool,
) -> Option<Finding> {
    let machine = group
        .standing()
        .find(|machine| machine.has_wrong_kubelet() && relevant(machine))?;
    let (name, kubelet, wanted) = (
        &machine.name,
        machine.kubelet.as_ref()?,
        machine.version.as_ref()?,
    );
    let image = input
        .snapshot
        .image_of(group)
        .filter(|_| group.is_current(machine));
    let origin = image
        .map(|image| format!(", from template {image},"))
        .unwrap_or_default();
    let message = format!("Machine {name}{origin} runs kubelet {kubelet} instead of {wanted}");
    Some(Code::WrongKubelet.blocker(
        name,
        message,
        format!("Map {wanted} to an image that holds it, under another name."),
    ))
}

/// Worker groups that Cluster API keeps from growing until their turn.
pub fn held_scale_ups(input: Input) -> Vec<Finding> {
    let minor = input.snapshot.control_plane.version.minor();
    let held = |group: &&Group| {
        group.version.minor() != minor
            && !group.skips_skew_check()
            && group.machines.len() < group.replicas as usize
    };
    let explain = |group: &Group| {
        let Group {
            name,
            replicas,
            machines,
            ..
        } = group;
        let message = format!(
            "{name} has {} of {replicas} Machines: Cluster API adds none until the group is on {minor} like the control plane",
            machines.len()
        );
        Code::ScaleUpHeld.info(
            name,
            message,
            "None is needed: the group fills up in its own step. List it first to bring that forward.",
        )
    };
    input
        .snapshot
        .workers
        .iter()
        .filter(held)
        .map(explain)
        .collect()
}
