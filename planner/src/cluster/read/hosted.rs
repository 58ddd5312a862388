//! Reads a hosted or managed control plane, such as Kamaji's or EKS. It has a version, and no Machines.

use refit_crds::version::Target;
use serde_json::{Value, json};

use crate::cluster::{
    group::{Group, GroupKind, Layout, Rollout},
    reported::Reported,
    topology::list,
};

pub const LAYOUT: Layout = Layout {
    version: "spec.version",
    template: "",
};

/// Their services take a minor, and pick the patch.
const BY_MINOR: [&str; 1] = ["AWSManagedControlPlane"];

fn is_minor(version: &Value) -> bool {
    let stated = version.as_str().and_then(|text| text.parse().ok());
    matches!(stated, Some(Target::Minor(_)))
}

/// The object with the fields that other control planes have.
pub fn as_if_with_machines(object: &Value) -> Value {
    let version = &object["spec"]["version"];
    let version = match version.as_str().filter(|_| is_minor(version)) {
        Some(minor) => json!(format!("{minor}.0")),
        None => version.clone(),
    };
    let template = json!({"infrastructureRef": {"kind": "", "name": ""}});
    let spec = json!({"version": version, "replicas": 0, "machineTemplate": template});
    let status = json!({"conditions": list(&object["status"]["conditions"])});
    json!({"kind": object["kind"], "metadata": object["metadata"], "spec": spec, "status": status})
}

pub fn finish(mut group: Group, object: &Value) -> Group {
    let status = &object["status"];
    let states_minor = is_minor(&object["spec"]["version"]);
    // Its webhook may have cut the patch off what Refit wrote.
    if let Some(roll) = group.roll.as_ref().filter(|_| states_minor)
        && roll.to.version.minor() == group.version.minor()
    {
        group.version = roll.to.version.clone();
    }
    let is_down = group.conditions.iter().any(|condition| {
        ["Available", "Ready"].contains(&condition.type_.as_str()) && condition.status == "False"
    });
    let versions = match list(&status["versions"]) {
        [] => std::slice::from_ref(status),
        all => all,
    };
    let versions = versions.iter().filter_map(|it| it["version"].as_str());
    let reported = Reported {
        versions: versions.map(Into::into).collect(),
        is_ready: !is_down && status["ready"] != false,
        by_minor: states_minor || BY_MINOR.contains(&group.object.kind.as_str()),
    };
    Group {
        kind: GroupKind::Hosted,
        rollout: Rollout::Hosted,
        reported: Some(reported),
        ..group
    }
}
