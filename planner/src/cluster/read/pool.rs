//! Reads a MachinePool. The contract gives its version, but not its image.

use refit_crds::{
    capi::{MachinePool, ObjectRef},
    finding::Finding,
    names,
    wording::text,
};
use serde_json::Value;

use super::deployment;
use crate::{
    cluster::{
        group::{Group, GroupKind, Rollout},
        reported::Reported,
        snapshot::Snapshot,
        topology::list,
    },
    findings::Code,
    image,
};

pub fn add(snapshot: &mut Snapshot, object: &Value, machines: &[Value]) -> Result<(), Finding> {
    let name = object["metadata"]["name"].as_str().unwrap_or_default();
    // It has the fields of a MachineDeployment that are read.
    let mut group = Group {
        object: ObjectRef::to::<MachinePool>(name),
        kind: GroupKind::Pool,
        rollout: Rollout::ByProvider,
        ..deployment::read(object)?
    };
    let is_member = |machine: &Value| machine["metadata"]["labels"][names::capi::POOL_NAME] == name;
    if snapshot.is_live() && group.replicas > 0 && !machines.iter().any(is_member) {
        group.reported = Some(kubelets(object, group.replicas));
    }
    match refusal(snapshot, &group) {
        Some(refusal) => snapshot.unsupported.push(refusal),
        None => snapshot.workers.push(group),
    }
    Ok(())
}

/// Cluster API counts the kubelets of a pool's Nodes from v1.14 on.
fn kubelets(object: &Value, replicas: u32) -> Reported {
    let counted = list(&object["status"]["versions"]);
    let nodes = counted.iter().filter_map(|it| it["replicas"].as_u64());
    let versions = counted.iter().filter_map(|it| it["version"].as_str());
    Reported {
        versions: versions.map(Into::into).collect(),
        is_ready: nodes.sum::<u64>() >= replicas.into(),
        by_minor: is_managed(object),
    }
}

/// The cloud's service picks the patch of a managed pool.
fn is_managed(object: &Value) -> bool {
    object["spec"]["template"]["spec"]["infrastructureRef"]["kind"] == "AWSManagedMachinePool"
}

/// Refit will not leave a pool behind.
fn refusal(snapshot: &Snapshot, group: &Group) -> Option<Finding> {
    let (name, kind) = (&group.object.name, &group.template.kind);
    let provider = &snapshot.provider.as_ref().ok()?.spec;
    if !image::is_known(&group.template, provider) && !provider.version_only {
        let message = text!(
            "MachinePool {name} has a {kind}, whose image field Refit does not know",
            name,
            kind
        );
        let remedy = text!(
            "Add its kind to the provider's spec.imageFields, or set spec.versionOnly there."
        );
        return Some(Code::Unsupported.blocker(name, message, remedy));
    }
    let is_silent = group.reported.as_ref()?.versions.is_empty();
    (is_silent && group.running().is_none()).then(|| {
        let message = text!("MachinePool {name} has no Machines and reports no kubelets, so the end of its step could not be told", name);
        let remedy = text!("Use Cluster API v1.14 or later, or turn on Machines for pools in its provider.");
        Code::Unsupported.blocker(name, message, remedy)
    })
}

/// Cluster API copies the version of a pool's Machine from its kubelet, so the two always agree. A
/// Machine that came after the roll began is held to the version that the pool asked for.
pub fn expect_versions(group: &mut Group) {
    let Some(roll) = group.roll.as_ref().filter(|roll| roll.held) else {
        return;
    };
    for machine in &mut group.machines {
        if machine.created > Some(roll.started.0) {
            machine.version = Some(roll.to.version.clone());
        }
    }
}
