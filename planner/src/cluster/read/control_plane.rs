//! Reads a control plane of any kind that states a version.

use kube::ResourceExt;
use refit_crds::{
    capi::{KubeadmControlPlane, ObjectRef},
    finding::Finding,
    names,
    upgrade::Role,
    wording::{Text, phrase, text},
};
use serde_json::{Value, json};

use super::{
    fields::{record, replicas, rivals, typed},
    hosted,
};
use crate::{
    cluster::{
        fence::Fence,
        group::{Group, GroupKind, Layout, Rollout},
        machine_keys::MachineKeys,
        snapshot::Kubeadm,
    },
    findings::Code,
    image::pointer,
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
/// That of k3s and RKE2 before they followed the contract.
const EARLY_LAYOUT: Layout = Layout {
    template: "spec.infrastructureTemplate.name",
    ..LAYOUT
};
const EARLY_RKE2_LAYOUT: Layout = Layout {
    template: "spec.infrastructureRef.name",
    ..LAYOUT
};

/// Kinds that have the contract's fields, and that the hold would stall or harm.
const UNHOLDABLE: [(&str, &str); 2] = [
    (
        "K0sControlPlane",
        phrase(
            "by default upgrades its Machines in place, and never adds the one that Refit waits for",
        ),
    ),
    (
        "TalosControlPlane",
        phrase(
            "takes a member out of etcd before it deletes the Machine, so a hold would keep a dead one",
        ),
    ),
];

fn own_tools() -> Text {
    text!("Upgrade this cluster with its own provider's tools.")
}

pub fn read(cluster: &str, reference: &ObjectRef, object: &Value) -> Result<Group, Finding> {
    let is_kubeadm = reference.is::<KubeadmControlPlane>();
    if !is_kubeadm && object["spec"]["version"].is_null() {
        let kind = &reference.kind;
        let message = text!(
            "the control plane is a {kind}, which has no spec.version for Refit to change",
            kind
        );
        return Err(Code::Unsupported.blocker(cluster, message, own_tools()));
    }
    let place =
        |layout: &Layout| object.pointer(&pointer(layout.template.trim_end_matches(".name")));
    let layouts = [LAYOUT, V1BETA1_LAYOUT, EARLY_LAYOUT, EARLY_RKE2_LAYOUT];
    let Some(layout) = layouts.into_iter().find(|layout| place(layout).is_some()) else {
        return match is_kubeadm || why_unholdable(reference).is_some() {
            true => with_machines(reference, object, LAYOUT),
            false => with_machines(
                reference,
                &hosted::as_if_with_machines(object),
                hosted::LAYOUT,
            )
            .map(|group| hosted::finish(group, object)),
        };
    };
    let mut object = object.clone();
    object["spec"]["machineTemplate"] = json!({"infrastructureRef": place(&layout)});
    with_machines(reference, &object, layout)
}

fn with_machines(reference: &ObjectRef, object: &Value, layout: Layout) -> Result<Group, Finding> {
    // Every kind under the contract has the fields that this view reads.
    let object: KubeadmControlPlane = typed(object)?;
    let (name, spec) = (object.name_any(), &object.spec);
    let strategy = spec
        .rollout_strategy
        .as_ref()
        .unwrap_or(&spec.rollout.strategy);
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
        reported: None,
    })
}

fn why_unholdable(reference: &ObjectRef) -> Option<&'static str> {
    let found = UNHOLDABLE.iter().find(|(kind, _)| *kind == reference.kind);
    found.map(|(_, why)| *why)
}

pub fn refusal(group: &Group) -> Option<Finding> {
    let why = why_unholdable(&group.object)?;
    let message = text!(
        "the control plane is a {kind}, which {why}",
        kind = group.object.kind,
        why = Text::quote(why)
    );
    Some(Code::Unsupported.blocker(&group.name, message, own_tools()))
}

pub fn is_air_gapped(object: &Value) -> bool {
    let spec = &object["spec"];
    [spec, &spec["kThreesConfigSpec"]]
        .iter()
        .any(|config| config["agentConfig"]["airGapped"] == true)
}

pub fn kubeadm(object: &Value, is_hosted: bool) -> Kubeadm {
    let config = &object["spec"]["kubeadmConfigSpec"];
    let etcd = &config["clusterConfiguration"]["etcd"];
    let join = config.get("joinConfiguration");
    Kubeadm {
        picks_etcd: !is_hosted && etcd["external"].is_null() && etcd["local"]["imageTag"].is_null(),
        has_external_etcd: !etcd["external"].is_null(),
        etcd_endpoints: serde_json::from_value(etcd["external"]["endpoints"].clone())
            .unwrap_or_default(),
        join: join.unwrap_or(&config["initConfiguration"]).clone(),
        feature_gates: config["clusterConfiguration"]["featureGates"].clone(),
        keys: MachineKeys::of(config),
    }
}
