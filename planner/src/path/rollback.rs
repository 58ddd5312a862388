//! Whether a cluster may go back one minor.

use refit_crds::{
    finding::Finding,
    upgrade::Role,
    version::{Minor, Version},
    wording::text,
};

use super::history;
use crate::{
    cluster::{Group, Input, Rollout},
    findings::Code,
};

/// The minors with which kubeadm moved to a new etcd minor, and that etcd minor.
const NEW_ETCD: [(u64, &str); 4] = [(17, "3.4"), (22, "3.5"), (34, "3.6"), (37, "3.7")];

pub fn is_requested(input: Input, to: Minor) -> bool {
    input.rollback().is_some_and(|rollback| rollback.from > to)
}

pub fn of_topology(to: Minor) -> Finding {
    let message = text!("Cluster API does not lower a topology's version once nodes run it");
    Code::RollbackUnsafe.blocker(to, message, text!("Restore a backup into a new cluster."))
}

/// The etcd minor that a control plane gets with that minor, and cannot leave again.
pub fn new_etcd(input: Input, minor: Minor) -> Option<&'static str> {
    let (_, etcd) = NEW_ETCD.iter().find(|(with, _)| *with == minor.minor)?;
    input.snapshot.kubeadm.picks_etcd.then_some(etcd)
}

/// Why the cluster cannot go down to that minor, whoever asks.
pub fn refusal(input: Input, to: Minor) -> Option<Finding> {
    let (highest, from) = (
        history::highest(input),
        input.snapshot.control_plane.version.minor(),
    );
    let refuse = |message, remedy| Some(Code::RollbackUnsafe.blocker(to, message, remedy));
    if input.snapshot.topology.is_some() {
        return Some(of_topology(to));
    }
    if input.snapshot.control_plane.rollout == Rollout::Hosted && to < from {
        let message = text!("the provider of a hosted control plane does not lower its minor");
        return refuse(message, text!("Restore a backup into a new cluster."));
    }
    if to.major != highest.major || to < highest.max(from).previous() {
        let message = text!(
            "the control plane has run {highest}, and {to} is more than one minor below: it could not read what is \
             stored, and its API servers would be outside the version skew policy",
            highest,
            to
        );
        return refuse(message, text!("Restore a backup into a new cluster."));
    }
    let etcd = new_etcd(input, from).filter(|_| to < from)?;
    let message = text!(
        "{from} moved etcd to {etcd}, and the older etcd of {to} would refuse to join it",
        from,
        etcd,
        to
    );
    refuse(
        message,
        text!(
            "Pin clusterConfiguration.etcd.local.imageTag to the running etcd in the KubeadmControlPlane."
        ),
    )
}

/// Whether the group, at that minor, would join with a kubeadm older than the control plane.
fn is_skewed(input: Input, group: &Group, to: Minor) -> bool {
    group.role == Role::Worker && to < input.snapshot.control_plane.version.minor()
}

/// Whether Cluster API is to be told to let the group's Machines be created at that minor.
pub fn skips_check(input: Input, group: &Group, to: Minor) -> bool {
    let consent = input
        .rollback()
        .filter(|rollback| rollback.skip_kubeadm_skew_check);
    is_skewed(input, group, to) && consent.is_some_and(|rollback| rollback.from.previous() == to)
}

pub fn missing_consent(input: Input, group: &Group, to: Minor) -> Option<Finding> {
    (group.replicas > 0 && is_skewed(input, group, to) && !skips_check(input, group, to)).then(|| {
        let (name, cluster) = (&group.name, input.cluster_arguments());
        let message = text!("{name} goes back first, so its nodes join with a kubeadm older than the control plane. kubeadm does not \
             support that, and Cluster API's KubeadmVersionSkew check forbids it", name);
        let remedy =
            text!("To skip that check during the rollback: `refit rollback {cluster} --skip-kubeadm-skew-check`.", cluster);
        Code::ConsentNeeded.blocker(name, message, remedy)
    })
}

/// Why no rollback can undo such a
pub fn why_irreversible(
    input: Input,
    role: Role,
    from: &Version,
    to: &Version,
    in_place: bool,
) -> Option<String> {
    let rises_a_minor = to.minor() > from.minor();
    if in_place && rises_a_minor {
        return Some("a node that is upgraded in place cannot go back".into());
    }
    if role == Role::Worker || to <= from {
        return None;
    }
    if input.snapshot.topology.is_some() {
        return Some("a topology's version cannot be lowered once a new node is proven".into());
    }
    let etcd = new_etcd(input, to.minor()).filter(|_| rises_a_minor)?;
    Some(format!(
        "it moves etcd to {etcd}, which an older etcd cannot join"
    ))
}
