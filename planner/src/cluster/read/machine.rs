//! Reads a Machine, and finds its group.

use kube::ResourceExt;
use refit_crds::{
    capi::{self, KubeadmConfig, MachineDeployment, MachinePool, MachineSet, ObjectRef},
    names,
};

use super::deployment;
use crate::cluster::{
    machine::{Hold, Machine},
    snapshot::{Snapshot, Stray},
};

pub fn add(snapshot: &mut Snapshot, object: capi::Machine, sets: &[MachineSet]) {
    let set = capi::owner(&object.metadata, "MachineSet");
    let set = set.and_then(|name| sets.iter().find(|set| set.name_any() == name));
    let owner = owner(snapshot, &object, set);
    let machine = read(object, set);
    match owner {
        Some(owner) => {
            // Without a group, it is of a pool that is refused, or of a group that is being deleted.
            let group = snapshot.groups_mut().find(|group| group.object == owner);
            group
                .into_iter()
                .for_each(|group| group.machines.push(machine.clone()));
        }
        None => snapshot.strays.push(Stray {
            kind: "Machine",
            minors: machine.minors().collect(),
            name: machine.name,
        }),
    }
}

fn owner(
    snapshot: &Snapshot,
    machine: &capi::Machine,
    set: Option<&MachineSet>,
) -> Option<ObjectRef> {
    let labels = machine.labels();
    if labels.contains_key(names::capi::CONTROL_PLANE) {
        return Some(snapshot.control_plane.object.clone());
    }
    if let Some(pool) = labels.get(names::capi::POOL_NAME) {
        return Some(ObjectRef::to::<MachinePool>(pool));
    }
    let labelled = labels.get(names::capi::DEPLOYMENT_NAME);
    let labelled = labelled.map(|name| ObjectRef::to::<MachineDeployment>(name));
    set.and_then(deployment::owner).or(labelled)
}

fn read(machine: capi::Machine, set: Option<&MachineSet>) -> Machine {
    let (name, annotations) = (machine.name_any(), machine.annotations().clone());
    let capi::Machine {
        metadata,
        spec,
        status,
    } = machine;
    let hold = if annotations.contains_key(names::HOLD_ANNOTATION) {
        Hold::Held
    } else if annotations.contains_key(names::GUARD_ANNOTATION) {
        Hold::Guarded
    } else {
        Hold::Free
    };
    let node_name = status.node_ref.map(|node| node.name);
    let kubelet = status.node_info.kubelet_version;
    let bootstrap = spec
        .bootstrap
        .config_ref
        .filter(ObjectRef::is::<KubeadmConfig>);
    Machine {
        name,
        version: spec.version,
        template: set.map(|set| set.spec.template.spec.infrastructure_ref.name.clone()),
        set: set.map(ResourceExt::name_any),
        kubelet: kubelet.filter(|version| node_name.is_some() && !version.is_empty()),
        created: metadata.creation_timestamp.map(|time| time.0),
        deleting: metadata.deletion_timestamp.map(|time| time.0),
        hold,
        conditions: status.conditions,
        annotations,
        bootstrap: bootstrap.map(|config| config.name),
        infrastructure: Some(spec.infrastructure_ref),
        zone: spec.failure_domain,
        node_name,
        node: None,
        needs_handoff: false,
        has_ready_components: false,
    }
}
