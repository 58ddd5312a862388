//! The upgrade controller and the commands, on the cluster `shop`.

use anyhow::Result;
use refit_tests::rig::{LIMIT, Management, items, text};
use serde_json::json;

use crate::{
    shop::{INFRASTRUCTURE, group_at, old_contract, play_machine, shop, template_of},
    support::{finding, ready_message, ready_reason},
};

async fn rotates_in(management: &Management, api_version: &str) -> Result<()> {
    management
        .refit(&["upgrade", "shop", "--to", "1.34"])
        .await?
        .success()?;
    let control_plane = group_at(management, "KubeadmControlPlane", "shop-cp", "v1.34.3").await?;
    let mut expected = management.get("VSphereMachineTemplate", "shop").await?["spec"].take();
    expected["template"]["spec"]["template"] = json!("ubuntu-kube-v1.34.3");
    assert_eq!(
        management
            .get("VSphereMachineTemplate", template_of(&control_plane))
            .await?["spec"],
        expected
    );
    let writes = management.writes()?;
    let copy = writes
        .iter()
        .find(|write| write.is_by_refit() && write.resource == "vspheremachinetemplates")
        .unwrap();
    assert_eq!(
        copy.body["apiVersion"],
        format!("{INFRASTRUCTURE}/{api_version}")
    );
    Ok(())
}

#[tokio::test]
async fn a_v1beta1_template_is_rotated_and_deleting_the_upgrade_lifts_every_hold() -> Result<()> {
    let (management, objects) = shop(&["v1beta1"], old_contract()).await?;
    management
        .patch("Cluster", "shop", json!({"spec": {"paused": true}}))
        .await?;
    management
        .patch(
            "ClusterUpgrade",
            "shop",
            json!({"spec": {"version": "1.34"}}),
        )
        .await?;
    ready_reason(&management, "ClusterUpgrade", "shop", "ClusterPaused").await?;
    management.refit(&["pause", "shop"]).await?.success()?;
    management
        .patch("Cluster", "shop", json!({"spec": {"paused": false}}))
        .await?;
    ready_reason(&management, "ClusterUpgrade", "shop", "Suspended").await?;
    assert_eq!(management.list("VSphereMachineTemplate").await?.len(), 1);
    assert_eq!(
        items(
            &management.refit(&["plan", "-o", "json"]).await?.json()?,
            "/steps"
        )
        .len(),
        2
    );

    management
        .delete("ValidatingAdmissionPolicyBinding", "hold.refit.dev")
        .await?;
    management.await_policies().await?;
    management.refit(&["resume", "shop"]).await?.success()?;
    ready_reason(&management, "ClusterUpgrade", "shop", "HoldUnavailable").await?;
    assert_eq!(
        management.get("KubeadmControlPlane", "shop-cp").await?["spec"]["version"],
        "v1.33.4"
    );
    management
        .apply_yaml(
            &management
                .refit(&["crds", "--with-policies"])
                .await?
                .success()?,
        )
        .await?;
    group_at(&management, "KubeadmControlPlane", "shop-cp", "v1.34.3").await?;
    rotates_in(&management, "v1beta1").await?;

    let mut second = objects[1].clone();
    second["metadata"]["name"] = json!("another");
    management.apply(&second).await?;
    ready_reason(&management, "ClusterUpgrade", "another", "DuplicateUpgrade").await?;
    management.delete("ClusterUpgrade", "another").await?;
    let refusal = management.delete("Machine", "cp-0").await.unwrap_err();
    assert!(
        refusal.to_string().contains("Refit keeps this Machine"),
        "{refusal}"
    );
    management.delete("ClusterUpgrade", "shop").await?;
    management
        .wait_until("it to go", LIMIT, async || {
            Ok(management.find("ClusterUpgrade", "shop").await?.is_none())
        })
        .await?;
    assert_eq!(
        management.get("KubeadmControlPlane", "shop-cp").await?["spec"]["version"],
        "v1.33.4"
    );
    management.delete("Machine", "cp-0").await?;
    management.finish()
}

#[tokio::test]
async fn u10_a_v1beta2_template_is_rotated_until_another_manager_has_put_it_back_three_times()
-> Result<()> {
    let contract = json!({"cluster.x-k8s.io/v1beta1": "v1beta1", "cluster.x-k8s.io/v1beta2": "v1beta2_v1beta1"});
    let (management, objects) = shop(&["v1beta1", "v1beta2"], contract).await?;
    // With it, the write would be refused.
    management
        .delete("ValidatingAdmissionPolicyBinding", "versions.refit.dev")
        .await?;
    management.await_policies().await?;
    rotates_in(&management, "v1beta2").await?;
    let control_plane = management.get("KubeadmControlPlane", "shop-cp").await?;
    play_machine(&management, "v1.34.3", template_of(&control_plane)).await?;
    for _ in 0..3 {
        group_at(&management, "MachineDeployment", "shop-web", "v1.34.3").await?;
        management
            .apply_as("kustomize-controller", &objects[4])
            .await?;
    }
    let stopped = ready_reason(&management, "ClusterUpgrade", "shop", "FieldConflict").await?;
    for field in ["version", "infrastructureRef.name"] {
        assert!(
            ready_message(&stopped).contains(&format!(
                "kustomize-controller owns spec.template.spec.{field}"
            )),
            "{stopped}"
        );
    }
    assert_eq!(
        management.get("MachineDeployment", "shop-web").await?["spec"]["template"]["spec"]["version"],
        "v1.33.4"
    );
    for command in ["pause", "resume"] {
        management.refit(&[command, "shop"]).await?.success()?;
    }
    group_at(&management, "MachineDeployment", "shop-web", "v1.34.3").await?;
    management.finish()
}

#[tokio::test]
async fn a_refresh_waits_for_approval_and_a_malformed_object_stops_no_other() -> Result<()> {
    let (management, objects) = shop(&["v1beta1"], old_contract()).await?;
    let mut broken = objects[1].clone();
    broken["metadata"]["name"] = json!("broken");
    broken["spec"]["clusterName"] = json!("broken");
    broken["spec"]["version"] = json!(1.3);
    assert!(
        management.apply(&broken).await.is_err(),
        "the CRD takes no number"
    );
    broken["spec"]["version"] = json!("v1.34.0-01");
    management.apply(&broken).await?;
    assert!(
        ready_message(&ready_reason(&management, "ClusterUpgrade", "broken", "Malformed").await?)
            .contains("spec.version")
    );

    let map = json!({"spec": {"templates": [{"kubeVersion": "v1.33.4", "template": "patched"}]}});
    management
        .patch("InfrastructureProvider", "east", map)
        .await?;
    let outdated = async || {
        Ok(!finding(
            &management.get("ClusterUpgrade", "shop").await?,
            "TemplateOutdated",
        )
        .is_null())
    };
    management
        .wait_until("the groups to be outdated", LIMIT, outdated)
        .await?;
    assert!(
        management
            .refit(&["status"])
            .await?
            .success()?
            .contains("UpToDate")
    );
    assert_eq!(
        management
            .refit(&["approve", "shop", "--group", "nobody"])
            .await?
            .code,
        Some(1)
    );
    management
        .refit(&["approve", "shop", "--group", "shop-web"])
        .await?
        .success()?;
    ready_reason(&management, "ClusterUpgrade", "shop", "Rolling").await?;
    let status = management
        .refit(&["status", "shop", "-o", "json"])
        .await?
        .json()?;
    let steps: Vec<_> = items(&status, "/steps")
        .iter()
        .map(|step| [text(step, "/group"), text(step, "/template")])
        .collect();
    assert_eq!(steps, [["shop-web", "patched"]]);
    let used = async || {
        Ok(management
            .refit(&["templates"])
            .await?
            .success()?
            .contains("default/shop/shop-web"))
    };
    management
        .wait_until("the map to name its user", LIMIT, used)
        .await?;
    management.finish()
}
