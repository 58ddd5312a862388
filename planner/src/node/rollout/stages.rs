//! Takes all API servers through the stages of an item's encryption configuration together.
//!
//! Each stage is a revision of its own, so it is tried, granted and verified like any other change.

use std::sync::Arc;

use base64::{Engine, engine::general_purpose::STANDARD};
use refit_crds::node::{Fingerprints, Stage, Staging, Waiting};
use serde_json::json;

use super::{binding::Binding, exemption::waiting, member::Member, model::Cluster};
use crate::{
    digest::short_digest,
    encryption::{Keyring, can_read, losing_a_key, write_alike},
    node::merge::Merged,
};

pub(super) const ENCRYPTION_HELD: &str = "EncryptionHeld";
const SETTING: &str = "kubeapi.encryption";

/// Puts the stage into what each node should have.
pub(super) fn assign(cluster: &Cluster, members: &mut [Member]) {
    if members.iter().all(|member| owner(&member.wanted).is_none()) {
        return;
    }
    let (stage, wait) = decide(cluster, members);
    for member in members {
        let Some(index) = owner(&member.wanted) else {
            continue;
        };
        let mut staged = Merged::clone(&member.wanted);
        if member.node.is_control_plane() {
            member.staging = wait
                .clone()
                .map(|it| (staged.items[index].name.clone(), it));
            set_stage(&mut staged, index, stage);
        } else {
            // It may be a control plane node that kubeadm has yet to label.
            set_stage(&mut staged, index, Stage::Read);
        }
        member.wanted = Arc::new(staged);
    }
}

/// The place of the item that sets the encryption.
fn owner(merged: &Merged) -> Option<usize> {
    let name = &merged.settings.get(SETTING)?.item;
    merged.items.iter().position(|item| item.name == *name)
}

fn set_stage(merged: &mut Merged, owner: usize, stage: Stage) {
    let item = &mut merged.items[owner];
    let digest = item.digest.clone();
    item.digest = format!("{digest}-{stage:?}");
    merged.revision = short_digest(&json!([merged.revision, digest, stage]));
    let api = merged.config.kubeapi.as_mut();
    if let Some(encryption) = api.and_then(|api| api.encryption.as_mut()) {
        encryption.staging = Some(Staging { digest, stage });
    }
}

fn wanted_keys(member: &Member) -> Option<Fingerprints> {
    let text = member.wanted.revealed().ok()?.kubeapi?.encryption?.config?;
    Some(Keyring::parse(&STANDARD.decode(text.expose()).ok()?)?.fingerprints())
}

/// The stage that the node was last sent, if that was of what it should have now.
fn sent_stage(member: &Member) -> Option<Stage> {
    let api = member.config.spec.config.kubeapi.as_ref()?;
    let staging = api.encryption.as_ref()?.staging.as_ref()?;
    let item = &member.wanted.items[owner(&member.wanted)?];
    (staging.digest == item.digest).then_some(staging.stage)
}

fn has_finished(member: &Member, stage: Stage) -> bool {
    sent_stage(member) == Some(stage)
        && member.has_applied_revision()
        && member.config.spec.slot.is_none()
}

/// The stage for all servers, and what keeps them from the next.
fn decide(cluster: &Cluster, members: &[Member]) -> (Stage, Option<Waiting>) {
    let servers: Vec<_> = members
        .iter()
        .filter(|it| it.node.is_control_plane())
        .collect();
    let keys: Vec<_> = servers.iter().map(|server| wanted_keys(server)).collect();
    let common = keys
        .first()
        .filter(|first| keys.iter().all(|other| other == *first));
    let Some(Some(wanted)) = common else {
        let message = "no new key is written with until every control plane node has the same encryption configuration";
        return (Stage::Read, waiting(ENCRYPTION_HELD, message));
    };
    let sent = servers.iter().filter_map(|server| sent_stage(server));
    let reached = sent.max().unwrap_or(Stage::Read);
    let next = match reached {
        Stage::Read => Stage::Write,
        Stage::Write => Stage::Retire,
        Stage::Retire => return (reached, None),
    };
    let nodes = cluster
        .nodes
        .values()
        .filter(|node| node.is_control_plane());
    let finished = servers
        .iter()
        .filter(|server| has_finished(server, reached));
    if finished.count() < nodes.count() {
        let message = format!("the other API servers have yet to finish the stage {reached:?}");
        return (reached, waiting("EncryptionStage", message));
    }
    match danger_to_new_machines(&servers, wanted, next) {
        Some(message) => (reached, waiting(ENCRYPTION_HELD, message)),
        None => (next, None),
    }
}

/// A machine can be replaced at any time, and its API server runs before its agent does.
fn danger_to_new_machines(
    servers: &[&Member],
    wanted: &Fingerprints,
    next: Stage,
) -> Option<&'static str> {
    let mut bindings = servers.iter().map(|server| &server.binding);
    let binding = bindings.find(|binding| !matches!(binding, Binding::None))?;
    let machine = binding.policy().and_then(|it| it.machine_keys.as_ref());
    let mut present = servers.iter().map(|server| {
        let keys = server
            .status()
            .and_then(|status| status.encryption.as_ref());
        keys.map(|keys| &keys.fingerprints)
    });
    if next == Stage::Write {
        let is_in_use = present.any(|keys| keys.is_some_and(|keys| write_alike(keys, wanted)));
        let is_safe = is_in_use || machine.is_some_and(|keys| can_read(keys, wanted));
        return (!is_safe).then_some(
            "a new control plane machine would start without the new key; put the configuration among the KubeadmControlPlane's files",
        );
    }
    let drops = present.any(|keys| keys.is_none_or(|keys| !losing_a_key(keys, wanted).is_empty()));
    let is_safe = !drops || machine.is_some_and(|keys| write_alike(keys, wanted));
    (!is_safe).then_some(
        "a new control plane machine would still write with an old key; put the new one first in the KubeadmControlPlane's configuration",
    )
}
