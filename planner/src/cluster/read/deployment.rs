//! Reads a MachineDeployment and its MachineSets.

use kube::ResourceExt;
use refit_crds::{
    capi::{self, MachineDeployment, ObjectRef},
    finding::Finding,
    names,
    upgrade::Role,
    wording::text,
};
use serde_json::Value;

use super::fields::{record, replicas, rivals, typed};
use crate::{
    cluster::{
        fence::Fence,
        group::{Floor, Group, GroupKind, Layout, MachineSet, Rollout},
        snapshot::{Snapshot, Stray},
    },
    findings::Code,
    ownership::git_tool,
};

pub const LAYOUT: Layout = Layout {
    version: "spec.template.spec.version",
    template: "spec.template.spec.infrastructureRef.name",
};

pub fn read(object: &Value) -> Result<Group, Finding> {
    let object: MachineDeployment = typed(object)?;
    let (name, spec) = (object.name_any(), &object.spec);
    let machine = &spec.template.spec;
    let strategy = spec.strategy.as_ref().unwrap_or(&spec.rollout.strategy);
    let Some(version) = machine.version.clone() else {
        let message = text!("{name} states no version", name);
        return Err(Code::Malformed.blocker(
            &name,
            message,
            text!("Set spec.template.spec.version."),
        ));
    };
    let skipped = object.annotations().get(names::capi::SKIP_PREFLIGHT);
    let skipped = skipped.into_iter().flat_map(|list| list.split(','));
    let keys = [names::capi::TOPOLOGY_NAME, names::capi::TOPOLOGY_POOL_NAME];
    let in_topology = keys.iter().find_map(|key| object.labels().get(*key));
    // Cluster API starts an autoscaled group at its minimum.
    let minimum = object.annotations().get(names::capi::AUTOSCALER_MIN);
    let stated = spec.replicas.or_else(|| minimum?.parse().ok());
    Ok(Group {
        name: in_topology.unwrap_or(&name).clone(),
        object: ObjectRef::to::<MachineDeployment>(&name),
        kind: GroupKind::Deployment,
        layout: LAYOUT,
        role: Role::Worker,
        resource_version: object.resource_version(),
        version,
        template: machine.infrastructure_ref.clone(),
        replicas: replicas(&name, stated)?,
        paused: spec.paused || capi::has_pause_annotation(&object),
        lags: false,
        rollout: match strategy.type_.as_deref() {
            Some("OnDelete") => Rollout::OnDelete,
            _ => Rollout::Paced,
        },
        pace: strategy.rolling_update.clone(),
        readiness_gates: machine.readiness_gates.clone(),
        bootstrap: machine.bootstrap.config_ref.clone(),
        skipped_checks: skipped.map(|check| check.trim().into()).collect(),
        roll: record(&object.metadata, names::ROLL_ANNOTATION)?,
        fence: Fence::of(object.annotations()),
        is_in_git: git_tool(&object.metadata).is_some(),
        rivals: rivals(&object.metadata, LAYOUT),
        conditions: object.status.conditions,
        sets: Vec::new(),
        machines: Vec::new(),
        reported: None,
    })
}

/// The MachineDeployment that a MachineSet belongs to.
pub fn owner(set: &capi::MachineSet) -> Option<ObjectRef> {
    let labelled = set.labels().get(names::capi::DEPLOYMENT_NAME);
    let name = capi::owner(&set.metadata, "MachineDeployment").or(labelled.map(String::as_str))?;
    Some(ObjectRef::to::<MachineDeployment>(name))
}

pub fn add_set(snapshot: &mut Snapshot, set: &capi::MachineSet) {
    if set.metadata.deletion_timestamp.is_some() {
        return;
    }
    let Some(owner) = owner(set) else {
        let version = set.spec.template.spec.version.iter();
        return snapshot.strays.push(Stray {
            kind: "MachineSet",
            name: set.name_any(),
            minors: version.map(|version| version.minor()).collect(),
        });
    };
    let Some(group) = snapshot
        .workers
        .iter_mut()
        .find(|group| group.object == owner)
    else {
        return;
    };
    let floor = set.annotations().get(names::FLOOR_ANNOTATION);
    let ceiling = set.annotations().get(names::CEILING_ANNOTATION);
    group.sets.push(MachineSet {
        name: set.name_any(),
        replicas: set.spec.replicas.unwrap_or(1),
        floor: floor.map(|text| text.parse().map_or(Floor::Desired, Floor::Machines)),
        ceiling: ceiling.and_then(|text| text.parse().ok()),
    });
}
