//! What a failed wait shows.

use anyhow::{Error, Result, anyhow};
use serde_json::Value;

use super::objects::{Objects, items, key, text};

pub const MANAGEMENT_KINDS: [&str; 12] = [
    "NodeImage",
    "PlatformRelease",
    "SpareVM",
    "InfrastructureProvider",
    "TemplateProof",
    "ClusterUpgrade",
    "Cluster",
    "RefitCluster",
    "KubeadmControlPlane",
    "MachineDeployment",
    "Machine",
    "RefitMachine",
];

const FIELDS: [&str; 10] = [
    "/metadata/deletionTimestamp",
    "/spec/version",
    "/spec/template/spec/version",
    "/spec/template",
    "/spec/providerID",
    "/spec/unschedulable",
    "/status/phase",
    "/status/nodeInfo/kubeletVersion",
    "/status/waiting/subject",
    "/status/waiting/message",
];

/// Conditions whose False is the ordinary state.
const QUIET_WHEN_FALSE: [&str; 10] = [
    "Paused",
    "Deleting",
    "RollingOut",
    "Remediating",
    "ScalingUp",
    "ScalingDown",
    "Updating",
    "MemoryPressure",
    "DiskPressure",
    "PIDPressure",
];

pub fn attach(error: Error, dump: &str) -> Error {
    anyhow!("{error:#}\n\n{dump}")
}

pub async fn objects(api: &Objects, kinds: &[&str]) -> String {
    let mut dump = String::new();
    for kind in kinds {
        dump += &of_kind(api, kind)
            .await
            .unwrap_or_else(|error| format!("{kind}: {error:#}\n"));
    }
    dump
}

async fn of_kind(api: &Objects, kind: &str) -> Result<String> {
    let objects = if api.serves(kind).await? {
        api.list(kind).await?
    } else {
        Vec::new()
    };
    Ok(objects
        .iter()
        .map(|object| describe(kind, object))
        .collect())
}

fn describe(kind: &str, object: &Value) -> String {
    let mut description = format!("{kind} {}", key(object));
    for pointer in FIELDS {
        if let Some(value) = object.pointer(pointer).filter(|value| !value.is_object()) {
            description += &format!(
                " {}={value}",
                pointer.rsplit('/').next().unwrap_or_default()
            );
        }
    }
    for condition in items(object, "/status/conditions") {
        let [kind, status, reason, message] =
            ["/type", "/status", "/reason", "/message"].map(|at| text(condition, at));
        let ordinary = if QUIET_WHEN_FALSE.contains(&kind) {
            "False"
        } else {
            "True"
        };
        // Summary conditions come first, and quote the others.
        let repeats = !message.is_empty() && description.contains(message);
        if !repeats && (status != ordinary || matches!(kind, "Stalled" | "Reconciling")) {
            description += &format!(
                "\n    {kind}={status} {reason}: {}",
                message.replace('\n', " ")
            );
        }
    }
    for finding in items(object, "/status/findings") {
        description += &format!(
            "\n    {}: {}",
            text(finding, "/code"),
            text(finding, "/message")
        );
    }
    description + "\n"
}
