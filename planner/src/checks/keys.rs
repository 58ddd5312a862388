//! A new control plane machine serves requests before its agent runs, so it must start with the keys of the others.

use refit_crds::{
    finding::Finding,
    node::{Fingerprints, handoff::ENCRYPTION_KEYS},
    upgrade::Role,
    wording::text,
};

use crate::{
    cluster::Input,
    encryption::{can_read, losing_a_key},
    findings::Code,
    path::PlannedStep,
};

pub fn check(input: Input, steps: &[PlannedStep]) -> Option<Finding> {
    let replaces = |step: &&PlannedStep| step.group.role == Role::ControlPlane && !step.in_place;
    let group = steps.iter().find(replaces)?.group;
    let new = input.snapshot.kubeadm.keys.known()?;
    let node = group.machines.iter().find_map(|machine| {
        let text = machine.node.as_ref()?.mark(ENCRYPTION_KEYS)?;
        let running: Fingerprints = serde_json::from_str(text).ok()?;
        let agrees = can_read(&running, new) && losing_a_key(&running, new).is_empty();
        machine.node_name.as_ref().filter(|_| !agrees)
    })?;
    let message = text!(
        "an item gave the API server of {node} other encryption keys than a new machine of {group} would start with",
        node,
        group = group.name
    );
    let remedy = text!(
        "Put the item's EncryptionConfiguration among the KubeadmControlPlane's files, and name it in the flag encryption-provider-config."
    );
    Some(Code::EncryptionKeysMissing.blocker(&group.name, message, remedy))
}
