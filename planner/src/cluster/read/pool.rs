//! Reads a MachinePool. The contract gives its version, but neither its image nor, without Machines,
//! its kubelets.

use refit_crds::{
    capi::{MachinePool, ObjectRef},
    finding::Finding,
    names,
};
use serde_json::Value;

use super::deployment;
use crate::{
    cluster::{
        group::{Group, GroupKind, Rollout},
        snapshot::Snapshot,
    },
    findings::Code,
};

pub fn add(snapshot: &mut Snapshot, object: &Value, machines: &[Value]) -> Result<(), Finding> {
    let name = object["metadata"]["name"].as_str().unwrap_or_default();
    let kind = &object["spec"]["template"]["spec"]["infrastructureRef"]["kind"];
    let mut image_fields = snapshot
        .provider
        .iter()
        .flat_map(|provider| &provider.spec.image_fields);
    let has_image_field = image_fields.any(|field| *kind == field.kind);
    let is_member = |machine: &Value| machine["metadata"]["labels"][names::capi::POOL_NAME] == name;
    let can_be_checked =
        !snapshot.is_live() || object["spec"]["replicas"] == 0 || machines.iter().any(is_member);
    if snapshot.topology.is_some() || !has_image_field || !can_be_checked {
        snapshot.unsupported.push(refusal(name));
        return Ok(());
    }
    // It has the fields of a MachineDeployment that are read.
    snapshot.workers.push(Group {
        object: ObjectRef::to::<MachinePool>(name),
        kind: GroupKind::Pool,
        rollout: Rollout::ByProvider,
        ..deployment::read(object)?
    });
    Ok(())
}

fn refusal(pool: &str) -> Finding {
    let message = format!(
        "MachinePool {pool} is part of a topology, has no Machines to check, or is of a kind whose image field is \
         not in the provider's spec.imageFields; Refit will not leave it behind"
    );
    let remedy = "Add its kind to spec.imageFields, or move its nodes to a MachineDeployment.";
    Code::Unsupported.blocker(pool, message, remedy)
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
