//! A running cluster's objects, as Cluster API and an earlier manager would have left them.

use anyhow::{Context, Result};
use kube::{
    Api,
    api::{ApiResource, DynamicObject, GroupVersionKind, Patch, PatchParams, PostParams},
};
use refit_crds::names::{self, capi};
use refit_tests::rig::{Management, Shape, image_for, text};
use serde_json::{Value, json};

use super::platform::{Plugin, provider_id};

pub const PER_NAMESPACE: usize = 10;
const CONTROL_PLANE: u32 = 3;
const WORKERS: u32 = 7;

pub fn shape(index: usize, provider: &str) -> Shape {
    Shape {
        namespace: format!("team-{}", index / PER_NAMESPACE),
        name: format!("c{index}"),
        provider: provider.into(),
        ..Shape::sized(CONTROL_PLANE, &[("a", WORKERS)])
    }
}

fn is_true(type_: &str) -> Value {
    json!({"type": type_, "status": "True", "reason": type_, "message": "", "lastTransitionTime": "2026-01-01T00:00:00Z"})
}

fn node_info() -> Value {
    json!({
        "kubeletVersion": Shape::demo().version, "kubeProxyVersion": "", "containerRuntimeVersion": "containerd://2.1.4",
        "kernelVersion": "6.12.0", "architecture": "amd64", "operatingSystem": "linux", "osImage": "Debian",
        "bootID": "", "machineID": "", "systemUUID": "",
    })
}

pub fn nodes(cluster: &str) -> Vec<Value> {
    let node = |number| {
        let name = format!("{cluster}-{number}");
        json!({
            "apiVersion": "v1", "kind": "Node",
            "metadata": {"name": name, "uid": name, "resourceVersion": "1"},
            "spec": {"providerID": provider_id(&name)},
            "status": {"nodeInfo": node_info(), "conditions": [is_true("Ready")]},
        })
    };
    (0..CONTROL_PLANE + WORKERS).map(node).collect()
}

/// Creates objects with their status, in one cluster.
struct Loader<'a> {
    api: &'a Management,
    shape: &'a Shape,
}

pub async fn load(
    api: &Management,
    shape: &Shape,
    plugin: &Plugin,
    kubeconfig: &Value,
) -> Result<()> {
    let (loader, name) = (Loader { api, shape }, &shape.name);
    let mut manifests = shape.manifests(plugin, 1);
    for kind in ["RefitCluster", "ClusterUpgrade"] {
        manifests.object(kind, name)["spec"]["providerRef"]["namespace"] = json!("default");
    }
    let mut take = |kind, name: &str| manifests.object(kind, name).clone();
    let (plane_name, workers_name) = (format!("{name}-cp"), format!("{name}-workers"));

    let mut cluster = take("Cluster", name);
    cluster["status"] = json!({"initialization": {"infrastructureProvisioned": true, "controlPlaneInitialized": true}});
    let cluster = loader.create(cluster, None).await?;
    let mut plane = take("KubeadmControlPlane", &plane_name);
    plane["status"] = json!({"initialization": {"controlPlaneInitialized": true}, "conditions": [is_true("Available")]});
    let plane = loader.create(plane, Some(&cluster)).await?;
    let secret = json!({
        "apiVersion": "v1", "kind": "Secret", "metadata": {"name": format!("{name}-kubeconfig")},
        "stringData": {"value": kubeconfig.to_string()},
    });
    for object in [
        secret,
        take("RefitCluster", name),
        take("RefitMachineTemplate", &plane_name),
        take("RefitMachineTemplate", &workers_name),
        take("KubeadmConfigTemplate", &workers_name),
    ] {
        loader.create(object, Some(&cluster)).await?;
    }

    let deployment = take("MachineDeployment", &format!("{name}-a"));
    let mut set = deployment.clone();
    set["kind"] = json!("MachineSet");
    let deployment = loader.create(deployment, Some(&cluster)).await?;
    let set = loader.create(set, Some(&deployment)).await?;
    for number in 0..CONTROL_PLANE + WORKERS {
        let (owner, template, labels) = match number < CONTROL_PLANE {
            true => (&plane, &plane_name, json!({capi::CONTROL_PLANE: ""})),
            false => (&set, &workers_name, json!({"pool": "a"})),
        };
        let metadata = json!({"name": format!("{name}-{number}"), "labels": labels, "annotations": {capi::CLONED_FROM: template}});
        loader.create_machine(metadata, owner).await?;
    }
    let upgrade = take("ClusterUpgrade", name);
    loader.create(upgrade, None).await.map(drop)
}

impl Loader<'_> {
    async fn create_machine(&self, metadata: Value, owner: &Value) -> Result<()> {
        let (name, version) = (text(&metadata, "/name"), &self.shape.version);
        let conditions = ["Available", "Ready", "NodeReady", "NodeHealthy"].map(is_true);
        let mut machine = json!({
            "apiVersion": "cluster.x-k8s.io/v1beta2", "kind": "Machine", "metadata": metadata,
            "spec": {
                "clusterName": self.shape.name, "version": version, "providerID": provider_id(name),
                "bootstrap": {"dataSecretName": name},
                "infrastructureRef": {"apiGroup": "infrastructure.cluster.x-k8s.io", "kind": "RefitMachine", "name": name},
            },
            "status": {"nodeRef": {"name": name}, "nodeInfo": node_info(), "conditions": conditions},
        });
        machine["metadata"]["finalizers"] = json!(["machine.cluster.x-k8s.io"]);
        machine["metadata"]["annotations"][names::PROVEN_ANNOTATION] = json!(version);
        let machine = self.create(machine, Some(owner)).await?;
        let mut vm = json!({
            "apiVersion": "infrastructure.cluster.x-k8s.io/v1beta1", "kind": "RefitMachine", "metadata": metadata,
            "spec": {"template": image_for(version), "providerID": provider_id(name)},
        });
        vm["metadata"]["finalizers"] = json!([names::FINALIZER]);
        vm["metadata"]["annotations"][names::PROVIDER_ANNOTATION] =
            json!(format!("default/{}", self.shape.provider));
        self.create(vm, Some(&machine)).await.map(drop)
    }

    async fn create(&self, mut object: Value, owner: Option<&Value>) -> Result<Value> {
        let metadata = &mut object["metadata"];
        metadata["labels"][capi::CLUSTER_NAME] = json!(self.shape.name);
        if let Some(owner) = owner {
            metadata["ownerReferences"] = json!([{
                "apiVersion": owner["apiVersion"], "kind": owner["kind"], "controller": true,
                "name": owner["metadata"]["name"], "uid": owner["metadata"]["uid"],
            }]);
        }
        let api_version = text(&object, "/apiVersion");
        let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
        let kind = GroupVersionKind::gvk(group, version, text(&object, "/kind"));
        let api = Api::<DynamicObject>::namespaced_with(
            self.api.client(),
            &self.shape.namespace,
            &ApiResource::from_gvk(&kind),
        );
        let name = text(&object, "/metadata/name");
        let stored = api
            .create(
                &PostParams::default(),
                &serde_json::from_value(object.clone())?,
            )
            .await
            .with_context(|| format!("creating {} {name}", kind.kind))?;
        if object["status"].is_object() {
            let status = Patch::Merge(json!({"status": object["status"]}));
            api.patch_status(name, &PatchParams::default(), &status)
                .await?;
        }
        Ok(json!(stored))
    }
}
