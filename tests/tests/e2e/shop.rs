//! The example cluster `shop` on a real API server, with the test in the part of Cluster API and of the upstream
//! vSphere provider.

use anyhow::Result;
use refit_tests::{
    checkout,
    rig::{LIMIT, Management, text},
};
use serde_json::{Value, json};

use crate::support::{object, ready_reason};

pub const INFRASTRUCTURE: &str = "infrastructure.cluster.x-k8s.io";

pub fn upstream_crd(kind: &str, versions: &[&str], contract: Value) -> Value {
    schemaless_crd(INFRASTRUCTURE, kind, versions, contract)
}

pub fn schemaless_crd(group: &str, kind: &str, versions: &[&str], labels: Value) -> Value {
    let plural = format!("{}s", kind.to_lowercase());
    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    let versions: Vec<_> = versions
        .iter()
        .map(|name| json!({"name": name, "served": true, "storage": *name == "v1beta1", "schema": schema}))
        .collect();
    json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("{plural}.{group}"), "labels": labels},
        "spec": {"group": group, "scope": "Namespaced", "names": {"kind": kind, "plural": plural}, "versions": versions},
    })
}

/// The example cluster at its running version, with one control plane Machine and no workers.
pub async fn shop(versions: &[&str], contract: Value) -> Result<(Management, Vec<Value>)> {
    let (management, objects) = empty_shop(versions, contract).await?;
    management.start_manager()?;
    for object in &objects {
        management.apply_as("git", object).await?;
    }
    play_machine(&management, "v1.33.4", "shop").await?;
    ready_reason(&management, "ClusterUpgrade", "shop", "UpToDate").await?;
    Ok((management, objects))
}

pub fn old_contract() -> Value {
    json!({"cluster.x-k8s.io/v1beta1": "v1beta1"})
}

/// The CRDs, and the objects still to apply: provider, ClusterUpgrade, Cluster, control plane, workers, template.
pub async fn empty_shop(versions: &[&str], contract: Value) -> Result<(Management, Vec<Value>)> {
    let management = Management::start().await?;
    management.install_cluster_api_crds().await?;
    management
        .apply_crds(
            &["VSphereMachineTemplate", "VSphereMachine"]
                .map(|kind| upstream_crd(kind, versions, contract.clone())),
        )
        .await?;
    let example = std::fs::read_to_string(checkout().join("examples/upstream/vsphere.yaml"))?;
    let objects: Vec<Value> =
        serde_saphyr::from_multiple(&example.replace("\"1.35\"", "\"1.33\""))?;
    Ok((management, objects))
}

/// Makes the one control plane Machine a healthy one of that version and template.
pub async fn play_machine(management: &Management, version: &str, template: &str) -> Result<()> {
    let labels =
        json!({"cluster.x-k8s.io/cluster-name": "shop", "cluster.x-k8s.io/control-plane": ""});
    let mut vm = object(
        &format!("{INFRASTRUCTURE}/v1beta1"),
        "VSphereMachine",
        "default",
        "cp-0",
        json!({}),
    );
    vm["metadata"]["annotations"] = json!({"cluster.x-k8s.io/cloned-from-name": template});
    let reference = json!({"apiGroup": INFRASTRUCTURE, "kind": "VSphereMachine", "name": "cp-0"});
    let spec = json!({"clusterName": "shop", "version": version, "bootstrap": {"dataSecretName": "x"}, "infrastructureRef": reference});
    for mut one in [
        vm,
        object(
            "cluster.x-k8s.io/v1beta2",
            "Machine",
            "default",
            "cp-0",
            spec,
        ),
    ] {
        one["metadata"]["labels"] = labels.clone();
        management.apply(&one).await?;
    }
    let mut info = json!({"kubeletVersion": version});
    for field in [
        "architecture",
        "bootID",
        "containerRuntimeVersion",
        "kernelVersion",
        "kubeProxyVersion",
        "machineID",
        "operatingSystem",
        "osImage",
        "systemUUID",
    ] {
        info[field] = json!("");
    }
    let available = json!({"type": "Available", "status": "True", "reason": "Available", "message": "", "lastTransitionTime": "2026-01-01T00:00:00Z"});
    management
        .patch_status(
            "Machine",
            "cp-0",
            json!({"nodeRef": {"name": "cp-0"}, "nodeInfo": info, "conditions": [available]}),
        )
        .await
        .map(drop)
}

pub async fn group_at(
    management: &Management,
    kind: &str,
    name: &str,
    version: &str,
) -> Result<Value> {
    let probe = async || {
        Ok(Some(management.get(kind, name).await?).filter(|group| {
            group["spec"]
                .to_string()
                .contains(&format!("\"{version}\""))
        }))
    };
    management
        .wait_for(&format!("{name} to be on {version}"), LIMIT, probe)
        .await
}

pub fn template_of(control_plane: &Value) -> &str {
    text(
        control_plane,
        "/spec/machineTemplate/spec/infrastructureRef/name",
    )
}
