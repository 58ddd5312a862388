//! What the scenarios share.

use std::collections::BTreeSet;

use anyhow::Result;
use refit_tests::rig::{LIMIT, Management, Objects, Rig, condition, image_for, items, text};
use serde_json::{Value, json};

/// Waits until the object's `Ready` condition has that reason for its present generation.
pub async fn ready_reason(
    management: &Management,
    kind: &str,
    name: &str,
    reason: &str,
) -> Result<Value> {
    let probe = async || {
        let object = management.get(kind, name).await?;
        let ready = condition(&object, "Ready");
        Ok((ready["reason"] == reason
            && ready["observedGeneration"] == object["metadata"]["generation"])
            .then_some(object))
    };
    management
        .wait_for(&format!("{kind} {name} to report {reason}"), LIMIT, probe)
        .await
}

pub fn ready_message(object: &Value) -> &str {
    text(condition(object, "Ready"), "/message")
}

pub fn finding<'a>(object: &'a Value, code: &str) -> &'a Value {
    items(object, "/status/findings")
        .iter()
        .find(|finding| finding["code"] == code)
        .unwrap_or(&Value::Null)
}

/// As Cluster API counts it: unlike `is_true`, also just after an edit of the spec, such as a new readiness gate.
pub fn counts_as_available(machine: &Value) -> bool {
    condition(machine, "Available")["status"] == "True"
}

/// The Machines that nobody has asked to delete.
pub async fn standing_machines(objects: &Objects) -> Result<BTreeSet<String>> {
    let machines = objects.list("Machine").await?;
    let standing = machines
        .iter()
        .filter(|machine| machine["metadata"]["deletionTimestamp"].is_null());
    Ok(standing
        .map(|machine| text(machine, "/metadata/name").into())
        .collect())
}

pub async fn event_reasons(objects: &Objects) -> Result<Vec<String>> {
    Ok(objects
        .list("Event")
        .await?
        .iter()
        .map(|event| text(event, "/reason").into())
        .collect())
}

pub fn object(api_version: &str, kind: &str, namespace: &str, name: &str, spec: Value) -> Value {
    json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name, "namespace": namespace}, "spec": spec})
}

pub fn namespace(name: &str, labels: Value) -> Value {
    json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name, "labels": labels}})
}

pub fn owned_by(owner: &Value) -> Value {
    let metadata = &owner["metadata"];
    json!([{"apiVersion": owner["apiVersion"], "kind": owner["kind"], "name": metadata["name"], "uid": metadata["uid"]}])
}

pub async fn aim(rig: &Rig, version: &str) -> Result<()> {
    set_spec(rig, json!({"version": version})).await
}

pub async fn aim_shop(management: &Management, version: &str) -> Result<()> {
    management
        .patch(
            "ClusterUpgrade",
            "shop",
            json!({"spec": {"version": version}}),
        )
        .await
        .map(drop)
}

/// Maps v1.34.3 to these images, by flavor.
pub async fn map_next_minor(rig: &Rig, images: &[(&str, Option<&str>)]) -> Result<()> {
    let next = images.iter().map(
        |(image, flavor)| json!({"kubeVersion": "v1.34.3", "template": image, "flavor": flavor}),
    );
    let entries: Vec<_> = next
        .chain([json!({"kubeVersion": "v1.33.4", "template": image_for("v1.33.4")})])
        .collect();
    rig.patch(
        "InfrastructureProvider",
        "dc1",
        json!({"spec": {"templates": entries}}),
    )
    .await
    .map(drop)
}

/// Waits until the upgrade is done, and expects that many Nodes, all of that version.
pub async fn arrives_at(rig: &Rig, version: &str, nodes: usize) -> Result<()> {
    ready_reason(rig, "ClusterUpgrade", "prod", "UpToDate").await?;
    let listed = rig.workload().list("Node").await?;
    let kubelets: Vec<_> = listed
        .iter()
        .map(|node| text(node, "/status/nodeInfo/kubeletVersion"))
        .collect();
    assert_eq!(kubelets, vec![version; nodes]);
    Ok(())
}

pub async fn set_spec(rig: &Rig, spec: Value) -> Result<()> {
    rig.patch("ClusterUpgrade", "prod", json!({"spec": spec}))
        .await
        .map(drop)
}

pub fn item(name: &str, spec: Value) -> Value {
    json!({"apiVersion": "node.shturval.tech/v1beta2", "kind": "NodeConfigItem", "metadata": {"name": name}, "spec": spec})
}
