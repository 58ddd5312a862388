//! Whether the control plane's steps will have a backup of etcd.

use refit_crds::{
    backup::BackupStore,
    finding::Finding,
    upgrade::Role,
    wording::{Text, text},
};

use crate::{
    cluster::Input,
    findings::Code,
    path::{PlannedStep, rollback},
};

pub fn store(input: Input<'_>) -> Option<&BackupStore> {
    input.provider()?.spec.backups.as_ref()
}

/// Why Refit has no way to the cluster's etcd.
pub fn why_out_of_reach(input: Input) -> Option<Text> {
    let control_plane = &input.snapshot.control_plane;
    let kind = &control_plane.object.kind;
    (!control_plane.is_kubeadm_control_plane()).then(|| {
        text!(
            "Refit takes snapshots only of a KubeadmControlPlane's etcd, and this is a {kind}",
            kind
        )
    })
}

pub fn check(input: Input, steps: &[PlannedStep]) -> Option<Finding> {
    let mut steps = steps
        .iter()
        .filter(|step| step.group.role == Role::ControlPlane);
    let name = &input.snapshot.control_plane.name;
    match (store(input), why_out_of_reach(input)) {
        (Some(_), None) => None,
        (Some(_), Some(cause)) => steps.next().map(|_| {
            let remedy = text!("Back it up with its own provider's tools, and accept this finding in spec.acceptedFindings.");
            Code::BackupUnavailable.blocker(name, cause, remedy)
        }),
        (None, out_of_reach) => {
            let is_lasting = |step: &&PlannedStep| {
                rollback::why_irreversible(input, Role::ControlPlane, &step.from, &step.to, step.in_place).is_some()
            };
            let to = &steps.find(is_lasting)?.to;
            let message = text!("the step of {name} to {to} cannot be undone, and Refit stores no backup of etcd before it", name, to);
            let remedy = match out_of_reach {
                None => text!("Set spec.backups in the provider, or take a snapshot yourself."),
                Some(_) => text!("Take a snapshot with the control plane's own tools."),
            };
            Some(Code::NoBackup.warning(name, message, remedy))
        }
    }
}
