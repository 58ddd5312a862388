//! Reads a control plane, of any kind that has the contract's version and machine template.

use kube::ResourceExt;
use refit_crds::{
    capi::{ControlPlaneMachines, KubeadmControlPlane, ObjectRef},
    finding::Finding,
    names,
    upgrade::Role,
};
use serde_json::Value;

use super::fields::{record, replicas, rivals, typed};
use crate::{
    cluster::{
        fence::Fence,
        group::{Group, GroupKind, Layout, Rollout},
        machine_keys::MachineKeys,
        snapshot::Kubeadm,
    },
    findings::Code,
    ownership::git_tool,
};

pub const LAYOUT: Layout = Layout {
    version: "spec.version",
    template: "spec.machineTemplate.spec.infrastructureRef.name",
};
const V1BETA1_LAYOUT: Layout = Layout {
    template: "spec.machineTemplate.infrastructureRef.name",
    ..LAYOUT
};

/// Kinds that have the contract's fields, and that the hold would stall or harm.
const UNHOLDABLE: [(&str, &str); 2] = [
    (
        "K0sControlPlane",
        "by default upgrades its Machines in place, and never adds the one that Refit waits for",
    ),
    (
        "TalosControlPlane",
        "takes a member out of etcd before it deletes the Machine, so a hold would keep a dead one",
    ),
];
const OWN_TOOLS: &str = "Upgrade this cluster with its own provider's tools.";

pub fn read(cluster: &str, reference: &ObjectRef, object: &Value) -> Result<Group, Finding> {
    let mut needed = ["version", "machineTemplate"].into_iter();
    let lacking = needed.find(|field| object["spec"][field].is_null());
    if let Some(field) = lacking.filter(|_| !reference.is::<KubeadmControlPlane>()) {
        let kind = &reference.kind;
        let message =
            format!("the control plane is a {kind}, which has no spec.{field} for Refit to change");
        return Err(Code::Unsupported.blocker(cluster, message, OWN_TOOLS));
    }
    // Every kind under the contract has the fields that this view reads.
    let object: KubeadmControlPlane = typed(object)?;
    let (name, spec) = (object.name_any(), &object.spec);
    let strategy = spec
        .rollout_strategy
        .as_ref()
        .unwrap_or(&spec.rollout.strategy);
    let layout = match spec.machine_template {
        ControlPlaneMachines::V1Beta2 { .. } => LAYOUT,
        ControlPlaneMachines::V1Beta1(_) => V1BETA1_LAYOUT,
    };
    let paused_by = object.annotations().get(names::capi::PAUSED);
    Ok(Group {
        replicas: replicas(&name, spec.replicas)?,
        name,
        object: reference.clone(),
        kind: GroupKind::ControlPlane,
        layout,
        role: Role::ControlPlane,
        resource_version: object.resource_version(),
        version: spec.version.clone(),
        template: spec.machine_template.infrastructure_ref().clone(),
        paused: paused_by.is_some_and(|by| by != names::MANAGER),
        lags: false,
        rollout: match why_unholdable(reference) {
            Some(_) => Rollout::ByProvider,
            None => Rollout::Paced,
        },
        pace: strategy.rolling_update.clone(),
        readiness_gates: Vec::new(),
        bootstrap: None,
        skipped_checks: Vec::new(),
        roll: record(&object.metadata, names::ROLL_ANNOTATION)?,
        fence: Fence::of(object.annotations()),
        is_in_git: git_tool(&object.metadata).is_some(),
        rivals: rivals(&object.metadata, layout),
        conditions: object.status.conditions,
        sets: Vec::new(),
        machines: Vec::new(),
    })
}

fn why_unholdable(reference: &ObjectRef) -> Option<&'static str> {
    let found = UNHOLDABLE.iter().find(|(kind, _)| *kind == reference.kind);
    found.map(|(_, why)| *why)
}

pub fn refusal(group: &Group) -> Option<Finding> {
    let why = why_unholdable(&group.object)?;
    let message = format!("the control plane is a {}, which {why}", group.object.kind);
    Some(Code::Unsupported.blocker(&group.name, message, OWN_TOOLS))
}

pub fn kubeadm(object: &Value) -> Kubeadm {
    let config = &object["spec"]["kubeadmConfigSpec"];
    let etcd = &config["clusterConfiguration"]["etcd"];
    let join = config.get("joinConfiguration");
    Kubeadm {
        picks_etcd: etcd["external"].is_null() && etcd["local"]["imageTag"].is_null(),
        has_external_etcd: !etcd["external"].is_null(),
        join: join.unwrap_or(&config["initConfiguration"]).clone(),
        feature_gates: config["clusterConfiguration"]["featureGates"].clone(),
        keys: MachineKeys::of(config),
    }
}
