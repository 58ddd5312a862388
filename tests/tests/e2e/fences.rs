//! What Git may and may not do to the groups of the cluster `shop` once Refit has upgraded it.

use anyhow::Result;
use refit_tests::rig::{LIMIT, Management, items, text};
use serde_json::{Value, json};

use crate::{
    shop::{group_at, old_contract, play_machine, shop, template_of},
    support::{aim_shop, finding, ready_reason},
};

const FLUX: &str = "kustomize-controller";

/// The objects are those in Git: provider, ClusterUpgrade, Cluster, control plane, workers, template.
async fn upgraded() -> Result<(Management, Vec<Value>)> {
    let (management, mut git) = shop(&["v1beta1"], old_contract()).await?;
    // No Machine then has to be played for it.
    git[4]["spec"]["replicas"] = json!(0);
    management.apply_as("git", &git[4]).await?;
    aim_shop(&management, "1.34").await?;
    let control_plane = group_at(&management, "KubeadmControlPlane", "shop-cp", "v1.34.3").await?;
    play_machine(&management, "v1.34.3", template_of(&control_plane)).await?;
    ready_reason(&management, "ClusterUpgrade", "shop", "UpToDate").await?;
    Ok((management, git))
}

async fn refusal(management: &Management, object: &Value) -> String {
    format!("{:#}", management.apply_as(FLUX, object).await.unwrap_err())
}

#[tokio::test]
async fn an_old_version_or_machine_template_is_refused_for_a_group_and_for_a_new_one() -> Result<()>
{
    let (management, git) = upgraded().await?;
    for (group, path) in [
        (&git[3], "/spec/version and"),
        (&git[4], "/spec/template/spec/version and"),
    ] {
        let said = refusal(&management, group).await;
        assert!(
            said.contains("would lower it to v1.33.4")
                && said.contains(path)
                && said.contains("spec.ignore"),
            "{said}"
        );
    }
    let mut half = git[4].clone();
    half["spec"]["template"]["spec"]["version"] = json!("v1.34.3");
    let said = refusal(&management, &half).await;
    assert!(
        said.contains("replaced the machine template shop of shop-web"),
        "{said}"
    );

    let mut added = git[4].clone();
    added["metadata"]["name"] = json!("shop-batch");
    let said = refusal(&management, &added).await;
    assert!(
        said.contains("has been upgraded to v1.34.3, and this group would start on v1.33.4"),
        "{said}"
    );
    added["spec"]["template"]["spec"]["version"] = json!("v1.34.3");
    let said = refusal(&management, &added).await;
    assert!(
        said.contains("machine template shop has an image that cluster shop has left behind"),
        "{said}"
    );
    added["spec"]["template"]["spec"]["infrastructureRef"]["name"] = json!("shop-new");
    management.apply_as(FLUX, &added).await?;

    management.delete("ClusterUpgrade", "shop").await?;
    let is_gone = async || Ok(management.find("ClusterUpgrade", "shop").await?.is_none());
    management.wait_until("it to go", LIMIT, is_gone).await?;
    management.apply_as(FLUX, &git[4]).await?;
    management.finish()
}

#[tokio::test]
async fn a_machine_template_from_git_is_named_as_unused_until_it_is_the_groups_base() -> Result<()>
{
    let (management, git) = upgraded().await?;
    let mark = json!({"kustomize.toolkit.fluxcd.io/name": "fleet"});
    let mut large = git[5].clone();
    large["metadata"] = json!({"name": "shop-large", "labels": mark});
    large["spec"]["template"]["spec"]["numCPUs"] = json!(16);
    management.apply_as(FLUX, &large).await?;
    management
        .patch(
            "MachineDeployment",
            "shop-web",
            json!({"metadata": {"labels": mark}}),
        )
        .await?;
    let is_named = async || {
        let upgrade = management.get("ClusterUpgrade", "shop").await?;
        Ok(finding(&upgrade, "MachineTemplateUnused")["subject"] == "shop-large")
    };
    management
        .wait_until("the finding", LIMIT, is_named)
        .await?;

    let groups = json!([{"name": "shop-web", "machineTemplate": "shop-large"}]);
    management
        .patch(
            "ClusterUpgrade",
            "shop",
            json!({"spec": {"groups": groups}}),
        )
        .await?;
    let done = ready_reason(&management, "ClusterUpgrade", "shop", "UpToDate").await?;
    assert!(finding(&done, "MachineTemplateUnused").is_null());
    let group = management.get("MachineDeployment", "shop-web").await?;
    let copy = text(&group, "/spec/template/spec/infrastructureRef/name");
    let machine =
        management.get("VSphereMachineTemplate", copy).await?["spec"]["template"]["spec"].take();
    assert_eq!(
        (&machine["numCPUs"], text(&machine, "/template")),
        (&json!(16), "ubuntu-kube-v1.34.3")
    );
    management.finish()
}

#[tokio::test]
async fn a_blocked_target_is_stored_only_by_force_and_an_abort_lasts_until_it_is_asked_again()
-> Result<()> {
    let (management, mut git) = shop(&["v1beta1"], old_contract()).await?;
    let spec = async || anyhow::Ok(management.get("ClusterUpgrade", "shop").await?["spec"].take());
    let dry = management
        .refit(&["upgrade", "shop", "--to=1.34", "--dry-run", "-o", "json"])
        .await?
        .json()?;
    let blocked = management.refit(&["upgrade", "shop", "--to=1.36"]).await?;
    assert_eq!((items(&dry, "/steps").len(), blocked.code), (2, Some(3)));
    assert_eq!(spec().await?["version"], "1.33");
    management
        .refit(&["upgrade", "shop", "--to=1.36", "--force"])
        .await?;
    assert_eq!(spec().await?["version"], "1.36");

    git[1]["spec"]["version"] = json!("1.34");
    management.apply_as(FLUX, &git[1]).await?;
    group_at(&management, "KubeadmControlPlane", "shop-cp", "v1.34.3").await?;
    management.refit(&["abort", "shop"]).await?.success()?;
    group_at(&management, "KubeadmControlPlane", "shop-cp", "v1.33.4").await?;
    management.apply_as(FLUX, &git[1]).await?;
    assert_eq!(spec().await?["givenUp"]["version"], "1.34");

    git[1]["spec"]["retry"] = json!(1);
    management.apply_as(FLUX, &git[1]).await?;
    management
        .wait_until("the record to go", LIMIT, async || {
            Ok(spec().await?["givenUp"].is_null())
        })
        .await?;
    management.finish()
}
