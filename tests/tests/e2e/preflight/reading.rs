//! What `refit plan` reads from a real API server that still serves what 1.37 removes.

use std::net::TcpListener;

use anyhow::Result;
use kube::{
    Api,
    api::{DynamicObject, Patch, PatchParams},
};
use refit_planner::checks::preflight::apis::resource;
use refit_tests::rig::{LIMIT, MASTERS, Management, items, text};
use serde_json::{Value, json};

use super::{helm_release, server::Server};

const SHOP: &str = include_str!("../../../../examples/upstream/vsphere.yaml");

async fn apply(server: &Server, manager: &str, object: &Value) -> Result<()> {
    let (client, resource) = (
        server.client.clone(),
        resource(text(object, "/apiVersion"), text(object, "/kind")),
    );
    let api: Api<DynamicObject> = match object["metadata"]["namespace"].as_str() {
        Some(namespace) => Api::namespaced_with(client, namespace, &resource),
        None => Api::all_with(client, &resource),
    };
    api.patch(
        text(object, "/metadata/name"),
        &PatchParams::apply(manager),
        &Patch::Apply(object),
    )
    .await?;
    Ok(())
}

/// Each finding about the workload cluster as one line, when it is reached with `kubeconfig`.
async fn findings(management: &Management, kubeconfig: &Value) -> Result<Vec<String>> {
    let data = json!({"value": kubeconfig.to_string()});
    management
        .apply(
            &json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "shop-kubeconfig"}, "stringData": data}),
        )
        .await?;
    let output = management.refit(&["plan", "shop", "-o", "json"]).await?;
    assert!(!format!("{output:?}").contains("hunter2"));
    let plan = output.json()?;
    let line = |finding: &Value| {
        ["/severity", "/code", "/subject", "/message"]
            .map(|field| text(finding, field))
            .join(" ")
    };
    let subjects = [
        "api-requests",
        "api-objects",
        "helm-releases",
        "budgets",
        "node-configs",
    ];
    let is_ours = |finding: &&Value| {
        text(finding, "/code").starts_with("Removed")
            || subjects.contains(&text(finding, "/subject"))
    };
    Ok(items(&plan, "/findings")
        .iter()
        .filter(is_ours)
        .map(line)
        .collect())
}

fn assert_begin(found: &[String], expected: &[&str]) {
    let matches = found.len() == expected.len()
        && found
            .iter()
            .zip(expected)
            .all(|(line, start)| line.starts_with(start));
    assert!(matches, "{found:#?}");
}

#[tokio::test]
async fn uses_are_found_with_their_writers_and_failures_are_named() -> Result<()> {
    let (management, server) = tokio::try_join!(Management::start(), Server::start())?;
    management.install_cluster_api_crds().await?;
    let shop = SHOP
        .replace("v1.33.4", "v1.36.1")
        .replace("v1.35.1", "v1.37.0")
        .replace("\"1.35\"", "\"1.37\"");
    for mut object in serde_saphyr::from_multiple::<Value>(&shop)? {
        if object["kind"] == "KubeadmControlPlane" {
            object["spec"]["kubeadmConfigSpec"] = json!({"format": "cloud-config"});
        }
        if object["kind"] != "VSphereMachineTemplate" {
            management.apply(&object).await?;
        }
    }
    let admin = server.kubeconfig(MASTERS, None)?;
    // This server has the kind only in versions that 1.36 deprecates.
    let unlisted = "Warning NotChecked api-objects could not check stored objects for removed APIs: ClusterTrustBundle";
    // The second plan would see the marks of the first.
    for _ in 0..2 {
        assert_begin(&findings(&management, &admin).await?, &[unlisted]);
    }

    let class = |version: &str| {
        let version = format!("storage.k8s.io/{version}");
        json!({"apiVersion": version, "kind": "VolumeAttributesClass", "metadata": {"name": "fast"}, "driverName": "csi", "parameters": {"iops": "9"}})
    };
    apply(&server, "storage-operator", &class("v1beta1")).await?;
    for number in 0..25 {
        apply(
            &server,
            "helm",
            &helm_release(&format!("app-{number}"), "kind: Secret\npassword: hunter2")?,
        )
        .await?;
    }
    apply(
        &server,
        "helm",
        &helm_release("on-page-two", &class("v1beta1").to_string())?,
    )
    .await?;
    apply(
        &server,
        "helm",
        &helm_release("torn", "apiVersion: batch/v1beta1\npassword: [hunter2")?,
    )
    .await?;
    let metadata = json!({"name": "kubelet-config", "namespace": "kube-system"});
    let data = json!({"kubelet": "featureGates: {SidecarContainers: true}"});
    apply(
        &server,
        "kubeadm",
        &json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data}),
    )
    .await?;
    let mut definition = management
        .get(
            "CustomResourceDefinition",
            "nodeconfigitems.node.shturval.tech",
        )
        .await?;
    definition["metadata"] = json!({"name": definition["metadata"]["name"]});
    apply(&server, "refit", &definition).await?;
    let spec = json!({"kubeapi": {"featureGates": {"BtreeWatchCache": true}}});
    let item = json!({"apiVersion": "node.shturval.tech/v1beta2", "kind": "NodeConfigItem", "metadata": {"name": "tune"}, "spec": spec});
    management
        .wait_until("the item", LIMIT, async || {
            Ok(apply(&server, "admin", &item).await.is_ok())
        })
        .await?;
    let mut expected = vec![
        "Blocker RemovedApi volumeattributesclasses.v1beta1.storage.k8s.io a client has asked",
        "Blocker RemovedApi helm/default/on-page-two Helm release",
        "Blocker RemovedApi VolumeAttributesClass/fast storage-operator wrote",
        "Blocker RemovedGate kubelet-config/SidecarContainers",
        "Blocker RemovedGate tune/BtreeWatchCache",
        unlisted,
        "Warning NotChecked helm-releases could not check Helm releases for removed APIs: release default/torn",
    ];
    assert_begin(&findings(&management, &admin).await?, &expected);
    apply(&server, "storage-operator", &class("v1")).await?;
    expected.remove(2);
    assert_begin(&findings(&management, &admin).await?, &expected);

    let silent = TcpListener::bind("127.0.0.1:0")?;
    let failures = [
        (server.kubeconfig("nobody", None)?, "forbidden"),
        (
            server.kubeconfig(MASTERS, Some(silent.local_addr()?.port()))?,
            "did not answer",
        ),
    ];
    for (kubeconfig, cause) in failures {
        let found = findings(&management, &kubeconfig).await?;
        assert_begin(&found, &["Warning NotChecked"; 5]);
        assert!(found.iter().all(|line| line.contains(cause)), "{found:#?}");
    }
    management.finish()
}
