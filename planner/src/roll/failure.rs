//! The findings that a roll gives when it goes wrong.

use refit_crds::{
    finding::Finding,
    roll::Roll,
    wording::{Text, text},
};

use super::clock;
use crate::{
    admit::Policy,
    cluster::{Group, Input, Machine},
    findings::{Code, duration},
    wait::{Reason, Wait},
};

/// What a wait has come to, once it has lasted too long.
pub enum Stall {
    /// A new node does not come up.
    OfImage(Finding),
    /// Something else does not move: a drain, Cluster API, or anything while nothing can be seen.
    Other(Finding),
}

pub fn stall(input: Input, policy: &Policy, roll: &Roll, wait: &Wait) -> Option<Stall> {
    let watch =
        text!("Read the conditions of the Machine and its group. The upgrade goes on by itself.");
    let (code, limit, is_of_image, remedy) = match wait.reason {
        Reason::NodeNotConfigured => (
            Code::HandoffOverdue,
            policy.handoff,
            true,
            text!(
                "Read `kubectl get nci,nc` in the cluster and mend the cause. The upgrade goes on by itself."
            ),
        ),
        Reason::NodeNotJoined => (
            Code::MachineStalled,
            policy.stall,
            true,
            text!(
                "Read the machine's console. If the image is at fault, map a good one; otherwise delete the Machine."
            ),
        ),
        Reason::MachineNotAvailable | Reason::UpgradingInPlace => {
            (Code::MachineStalled, policy.stall, true, watch)
        }
        Reason::MachineDeleting => (
            Code::MachineStalled,
            policy.stall,
            false,
            text!("Remove what blocks the drain. Refit forces nothing, and goes on by itself."),
        ),
        _ => (Code::MachineStalled, policy.stall, false, watch),
    };
    let is_readable = input.snapshot.is_readable();
    let mut since = wait.since?;
    if is_readable && is_of_image {
        since = since.max(clock::readable_since(input, roll));
    }
    if input.spec.suspend || input.now.duration_since(since) < limit {
        return None;
    }
    let message = text!(
        "stalled for {duration}: {message}",
        duration = duration(since, input.now),
        message = wait.message
    );
    if let Some(cause) = input.snapshot.outage() {
        let message = text!(
            "the cluster cannot be read, so no node can be judged: {cause}",
            cause = Text::quote(cause)
        );
        let remedy =
            text!("Restore its API server, or the way to it. The upgrade goes on by itself.");
        let cluster = &input.spec.cluster_name;
        return Some(Stall::Other(
            Code::WorkloadUnreachable.blocker(cluster, message, remedy),
        ));
    }
    let finding = code.blocker(&wait.subject, message, remedy);
    Some(match is_readable && is_of_image {
        true => Stall::OfImage(finding),
        false => Stall::Other(finding),
    })
}

pub fn overdue(
    input: Input,
    policy: &Policy,
    group: &Group,
    roll: &Roll,
    wait: &Wait,
) -> Option<Finding> {
    let since = clock::start(input, policy, group, roll);
    if group.paused || input.now.duration_since(since) < policy.deadline {
        return None;
    }
    let (name, cluster) = (&group.name, input.cluster_arguments());
    let allowed = duration(since, since + policy.deadline);
    let message = text!(
        "the step of {name} is not done after {allowed}: {message}",
        name,
        allowed,
        message = wait.message
    );
    let remedy = text!("Mend the cause, then run `refit retry {cluster}`.", cluster);
    Some(Code::StepOverdue.blocker(name, message, remedy))
}

/// The first of these Machines whose kubelet is not the version that it was given.
pub fn wrong_kubelet<'a>(
    input: Input,
    group: &Group,
    mut machines: impl Iterator<Item = &'a Machine>,
) -> Option<Finding> {
    let machine = machines.find(|machine| machine.has_wrong_kubelet())?;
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
        .map(|image| text!(", from template {image},", image))
        .unwrap_or_default();
    let message = text!(
        "Machine {name}{origin} runs kubelet {kubelet} instead of {wanted}",
        name,
        origin,
        kubelet,
        wanted
    );
    let remedy = match group.running().is_some_and(|roll| roll.adopted) {
        true => text!(
            "Point {group} at a machine template whose image holds {wanted}, or undo the change.",
            group = group.name,
            wanted
        ),
        false if group.running().is_some_and(|roll| roll.to.image.is_empty()) => text!(
            "Mend what picks or installs the node's version, then delete the Machine. To go back, run `refit abort {cluster}`.",
            cluster = input.cluster_arguments()
        ),
        false => text!(
            "Map {wanted} to an image that holds it, under another name.",
            wanted
        ),
    };
    Some(Code::WrongKubelet.blocker(name, message, remedy))
}
