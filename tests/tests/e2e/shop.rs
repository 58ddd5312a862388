//! The example cluster `shop` on a real API server, with the test in the part of Cluster API and of the upstream
//! vSphere provider.

use anyhow::Result;
use k8s_openapi::api::core::v1::NodeSystemInfo;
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
    let machine = PlayedMachine {
        cluster: "default/shop",
        name: "cp-0",
        version,
        template,
        vm_spec: json!({}),
        kubelet: version,
    };
    machine.join(management).await
}

/// A control plane Machine with its VM. It takes the place of a Machine of the same name.
pub struct PlayedMachine<'a> {
    /// As `namespace/name`.
    pub cluster: &'a str,
    pub name: &'a str,
    pub version: &'a str,
    /// The machine template that its VM was cloned from.
    pub template: &'a str,
    pub vm_spec: Value,
    pub kubelet: &'a str,
}

impl PlayedMachine<'_> {
    pub async fn join(self, management: &Management) -> Result<()> {
        let (namespace, cluster) = self.cluster.split_once('/').unwrap();
        let name = self.name;
        let path = format!("{namespace}/{name}");
        // A new Machine has no node yet. The former one's kubelet would read as a wrong image.
        if management.find("Machine", &path).await?.is_some() {
            let no_node = json!({"phase": "Provisioning", "nodeRef": null, "nodeInfo": null, "conditions": null});
            management.patch_status("Machine", &path, no_node).await?;
        }

        let api_version = format!("{INFRASTRUCTURE}/v1beta1");
        let mut vm = object(
            &api_version,
            "VSphereMachine",
            namespace,
            name,
            self.vm_spec,
        );
        vm["metadata"]["annotations"] = json!({"cluster.x-k8s.io/cloned-from-name": self.template});
        let spec = json!({
            "clusterName": cluster,
            "version": self.version,
            "bootstrap": {"dataSecretName": "bootstrap"},
            "infrastructureRef": {"apiGroup": INFRASTRUCTURE, "kind": "VSphereMachine", "name": name},
        });
        let machine = object("cluster.x-k8s.io/v1beta2", "Machine", namespace, name, spec);
        for mut part in [vm, machine] {
            part["metadata"]["labels"] = json!({"cluster.x-k8s.io/cluster-name": cluster, "cluster.x-k8s.io/control-plane": ""});
            management.apply(&part).await?;
        }

        let mut info = json!(NodeSystemInfo::default());
        info["kubeletVersion"] = json!(self.kubelet);
        let available = json!({"type": "Available", "status": "True", "reason": "Available", "message": "", "lastTransitionTime": "2026-01-01T00:00:00Z"});
        let status = json!({"phase": "Running", "nodeRef": {"name": name}, "nodeInfo": info, "conditions": [available]});
        management.patch_status("Machine", &path, status).await?;
        Ok(())
    }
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
