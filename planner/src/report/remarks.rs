//! What there is to say of a cluster beside its steps.

use kube::ResourceExt;
use refit_crds::{capi::ObjectRef, finding::Finding, names, wording::text};

use crate::{
    admit::{deletion, readiness},
    cluster::{Group, Input, Rollout},
    findings::{Code, as_warning},
    ownership::is_unclaimed_in_git,
    roll::can_go_back_for_free,
    wait::Wait,
};

/// With no step left: Machines that do not yet match their group. Mere scaling does not count.
pub fn stragglers(input: Input) -> Option<Wait> {
    let control_plane = &input.snapshot.control_plane;
    let mut machines = control_plane.machines.iter();
    if machines.all(|machine| machine.kubelet.is_none())
        && let Some(wait) = readiness::unsettled(control_plane)
    {
        return Some(wait);
    }
    let is_behind = |group: &&Group| {
        let mut versions = group
            .machines
            .iter()
            .map(|machine| machine.version.as_ref());
        let is_rolled = group.rollout == Rollout::Paced && group.to_be_replaced().next().is_some();
        is_rolled || versions.any(|version| version != Some(&group.version))
    };
    let group = input.snapshot.groups().find(is_behind)?;
    Some(Wait::paused(group).unwrap_or_else(|| Wait::rolling(group)))
}

/// Worker groups that Cluster API keeps from growing until their turn.
pub fn held_scale_ups(input: Input) -> Vec<Finding> {
    let minor = input.snapshot.control_plane.version.minor();
    let is_held = |group: &&Group| {
        let is_short = group.reported.is_none() && group.machines.len() < group.replicas as usize;
        input.snapshot.is_kept_from_growing(group) && is_short
    };
    let explain = |group: &Group| {
        let (name, replicas, count) = (&group.name, group.replicas, group.machines.len());
        let message = text!(
            "{name} has {count} of {replicas} Machines: Cluster API adds none until the group is on {minor} like the \
             control plane",
            name,
            count,
            replicas,
            minor
        );
        let remedy = text!(
            "None is needed: the group fills up in its own step. List it first to bring that forward."
        );
        Code::ScaleUpHeld.info(name, message, remedy)
    };
    input
        .snapshot
        .workers
        .iter()
        .filter(is_held)
        .map(explain)
        .collect()
}

/// Why a deleted ClusterUpgrade is still there. It is a blocker if it will not go without help.
pub fn deletion_held(input: Input, is_blocked: bool) -> Option<Finding> {
    let Input {
        upgrade, snapshot, ..
    } = input;
    let mut groups = snapshot.groups().filter(|_| input.is_being_deleted());
    let group = groups.find(|group| deletion::depends_on_hold(snapshot, group))?;
    let roll = group.running();
    let goes_back = roll
        .is_some_and(|roll| roll.given_up.is_some() || can_go_back_for_free(input, group, roll));
    let course = match goes_back {
        true => text!("has been taken back"),
        false => {
            text!(
                "has ended: it cannot be taken back, and without the hold its old nodes would go unchecked"
            )
        }
    };
    let message = text!(
        "the ClusterUpgrade is being deleted, and stays until the step of {group} {course}",
        group = group.name,
        course
    );
    let remedy = text!(
        "Mend what holds up the step. To let go at the risk of those nodes, run \
         `kubectl annotate clusterupgrade {name} -n {namespace} {annotation}=true`.",
        name = upgrade.name_any(),
        namespace = upgrade.namespace().unwrap_or_default(),
        annotation = names::LIFT_HOLDS_ANNOTATION
    );
    let finding = Code::DeletionHeld.blocker(&group.name, message, remedy);
    let is_stuck = !goes_back && (is_blocked || input.spec.suspend);
    Some(if snapshot.paused || group.paused || is_stuck {
        finding
    } else {
        as_warning(finding)
    })
}

pub fn given_up(input: Input) -> Option<Finding> {
    let (given_up, cluster) = (input.upgrade.given_up()?, &input.spec.cluster_name);
    let how = if given_up.is_rollback() {
        text!("a rollback")
    } else {
        text!("an abort")
    };
    let version = &given_up.version;
    let mut message = text!(
        "{version} was given up by {how}, so the cluster takes no upgrade, patch or image",
        version,
        how
    );
    let mut workers = input.snapshot.workers.iter();
    let behind =
        workers.find(|group| !given_up.is_rollback() && input.snapshot.is_kept_from_growing(group));
    if let Some(group) = behind.filter(|_| !input.snapshot.is_rolling()) {
        let minor = input.snapshot.control_plane.version.minor();
        let stuck = text!(
            ". {group} can add no node until it is on {minor} like the control plane",
            group = group.name,
            minor
        );
        message = message.followed_by(stuck);
    }
    let remedy = text!(
        "To ask again, run `refit upgrade {cluster} --to {version}`. In Git, change spec.version or raise spec.retry.",
        cluster = input.cluster_arguments(),
        version
    );
    Some(Code::TargetGivenUp.warning(cluster, message, remedy))
}

/// Machine templates that Git has added for a group whose reference Refit owns.
pub fn unused_in_git(input: Input<'_>) -> impl Iterator<Item = Finding> {
    let snapshot = input.snapshot;
    let is_used = move |reference: &ObjectRef| {
        let is_its = |group: &Group| {
            let recorded = group
                .roll
                .iter()
                .flat_map(|roll| roll.base.iter().chain([&roll.from.machine_template]));
            recorded
                .chain([&group.template.name])
                .any(|name| *name == reference.name)
                || snapshot.base_of(input.spec, group).as_ref() == Some(reference)
        };
        snapshot.referenced.contains(reference) || snapshot.groups().any(is_its)
    };
    let templates = snapshot
        .templates
        .iter()
        .filter(move |(reference, object)| {
            is_unclaimed_in_git(object, &input.spec.cluster_name) && !is_used(reference)
        });
    templates.map(|(ObjectRef { kind, name, .. }, _)| {
        let message = text!("{kind} {name} is in Git, and no group uses it: Refit owns the groups' infrastructureRef", kind, name);
        let remedy = text!("To roll a group to it, set machineTemplate: {name} for that group in spec.groups.", name);
        Code::MachineTemplateUnused.warning(name, message, remedy)
    })
}
