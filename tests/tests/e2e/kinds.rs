//! Control planes of other kinds, and MachinePools. No such provider runs here: the test plays their part.

use anyhow::Result;
use refit_tests::rig::{LIMIT, Management, text};
use serde_json::json;

use crate::{
    shop::{INFRASTRUCTURE, group_at, old_contract, play_machine, shop, upstream_crd},
    support::{aim_shop, finding, object, ready_reason},
};

const OTHER: &str = "OtherControlPlane";

/// Makes a control plane of that kind the cluster's. It has a version and nothing else.
async fn shop_with_other_control_plane() -> Result<Management> {
    let (management, _) = shop(&["v1beta1"], old_contract()).await?;
    let (group, kind) = ("controlplane.cluster.x-k8s.io", OTHER);
    let crd = upstream_crd(kind, &["v1beta1"], old_contract())
        .to_string()
        .replace(INFRASTRUCTURE, group);
    management
        .apply_crds(&[serde_json::from_str(&crd)?])
        .await?;
    management
        .apply(&object(
            &format!("{group}/v1beta1"),
            kind,
            "default",
            "other",
            json!({"version": "v1.33.4"}),
        ))
        .await?;
    management
        .patch(
            "Cluster",
            "shop",
            json!({"spec": {"controlPlaneRef": {"kind": kind, "name": "other"}}}),
        )
        .await?;
    Ok(management)
}

#[tokio::test]
async fn a_hosted_control_plane_gets_the_version_alone_and_workers_wait_for_its_status()
-> Result<()> {
    let management = shop_with_other_control_plane().await?;
    management.delete("Machine", "cp-0").await?;
    let report = async |version| {
        let status = json!({"status": {"version": version, "ready": true}});
        management.patch(OTHER, "other", status).await
    };
    report("v1.33.4").await?;
    aim_shop(&management, "1.34").await?;
    let rolled = group_at(&management, OTHER, "other", "v1.34.3").await?;
    assert_eq!(rolled["spec"], json!({"version": "v1.34.3"}));
    let waits = async || {
        let upgrade = management.get("ClusterUpgrade", "shop").await?;
        Ok(upgrade["status"].to_string().contains("reports v1.33.4"))
    };
    management.wait_until("the wait", LIMIT, waits).await?;
    let workers = management.get("MachineDeployment", "shop-web").await?;
    assert_eq!(text(&workers, "/spec/template/spec/version"), "v1.33.4");

    report("v1.34.3").await?;
    group_at(&management, "MachineDeployment", "shop-web", "v1.34.3").await?;
    management.finish()
}

#[tokio::test]
async fn a_control_plane_of_another_kind_is_rolled_if_it_has_a_machine_template() -> Result<()> {
    let (management, kind) = (shop_with_other_control_plane().await?, OTHER);
    let api_version = format!("{INFRASTRUCTURE}/v1beta1");
    let reference =
        json!({"apiVersion": api_version, "kind": "VSphereMachineTemplate", "name": "shop"});
    management
        .patch(
            kind,
            "other",
            json!({"spec": {"machineTemplate": {"infrastructureRef": reference}}}),
        )
        .await?;
    aim_shop(&management, "1.34").await?;
    let rolled = group_at(&management, kind, "other", "v1.34.3").await?;
    let template = text(&rolled, "/spec/machineTemplate/infrastructureRef/name");
    let copy = management.get("VSphereMachineTemplate", template).await?;
    assert_eq!(
        text(&copy, "/spec/template/spec/template"),
        "ubuntu-kube-v1.34.3"
    );
    assert!(
        management.delete("Machine", "cp-0").await.is_err(),
        "its old Machine is held"
    );
    play_machine(&management, "v1.34.3", template).await?;
    group_at(&management, "MachineDeployment", "shop-web", "v1.34.3").await?;
    management.finish()
}

#[tokio::test]
async fn a_machine_pool_blocks_until_its_image_field_is_known_and_is_then_rolled() -> Result<()> {
    let (management, objects) = shop(&["v1beta1"], old_contract()).await?;
    management.delete("MachineDeployment", "shop-web").await?;
    let kind = "OtherMachinePool";
    management
        .apply_crds(&[upstream_crd(kind, &["v1beta1"], old_contract())])
        .await?;
    let spec = json!({"image": "ubuntu-kube-v1.33.4"});
    management
        .apply(&object(
            &format!("{INFRASTRUCTURE}/v1beta1"),
            kind,
            "default",
            "pool",
            spec,
        ))
        .await?;
    let mut machine = objects[4]["spec"]["template"]["spec"].clone();
    machine["infrastructureRef"] =
        json!({"apiGroup": INFRASTRUCTURE, "kind": kind, "name": "pool"});
    let spec = json!({"clusterName": "shop", "replicas": 1, "template": {"spec": machine}});
    let labels =
        json!({"cluster.x-k8s.io/cluster-name": "shop", "cluster.x-k8s.io/pool-name": "pool"});
    for (kind, spec) in [("MachinePool", spec), ("Machine", machine)] {
        let mut one = object("cluster.x-k8s.io/v1beta2", kind, "default", "pool", spec);
        one["metadata"]["labels"] = labels.clone();
        management.apply(&one).await?;
    }
    aim_shop(&management, "1.34").await?;
    ready_reason(&management, "ClusterUpgrade", "shop", "Unsupported").await?;

    let fields = json!([{"kind": kind, "path": "spec.image"}]);
    management
        .patch(
            "InfrastructureProvider",
            "east",
            json!({"spec": {"imageFields": fields}}),
        )
        .await?;
    let control_plane = group_at(&management, "KubeadmControlPlane", "shop-cp", "v1.34.3").await?;
    let warned = async || {
        Ok(finding(
            &management.get("ClusterUpgrade", "shop").await?,
            "UnguardedRollout",
        )["subject"]
            == "pool")
    };
    management.wait_until("the warning", LIMIT, warned).await?;
    play_machine(
        &management,
        "v1.34.3",
        crate::shop::template_of(&control_plane),
    )
    .await?;
    let pool = group_at(&management, "MachinePool", "pool", "v1.34.3").await?;
    assert!(pool["spec"]["template"]["spec"]["readinessGates"].is_null());
    assert_eq!(
        management.get(kind, "pool").await?["spec"]["image"],
        "ubuntu-kube-v1.34.3"
    );
    ready_reason(&management, "ClusterUpgrade", "shop", "Rolling").await?;

    management
        .patch("Machine", "pool", json!({"spec": {"version": "v1.34.3"}}))
        .await?;
    management
        .patch_status(
            "Machine",
            "pool",
            management.get("Machine", "cp-0").await?["status"].take(),
        )
        .await?;
    ready_reason(&management, "ClusterUpgrade", "shop", "UpToDate").await?;
    management.finish()
}
