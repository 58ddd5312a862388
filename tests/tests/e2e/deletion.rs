//! Deleting a ClusterUpgrade, a provider or a whole namespace costs no node and leaves no VM.

use anyhow::Result;
use refit_tests::rig::{
    Kubelet, LIMIT, Management, Manifests, Rig, Shape, image_for, is_true, items, key, text,
};
use serde_json::json;

use crate::{
    site::Site,
    support::{
        aim, finding, map_next_minor, namespace, ready_message, ready_reason, standing_machines,
    },
};

async fn is_gone(management: &Management, kind: &str, name: &str) -> Result<()> {
    let gone = async || Ok(management.find(kind, name).await?.is_none());
    management
        .wait_until(&format!("{kind} {name} to go"), LIMIT / 4, gone)
        .await
}

#[tokio::test]
async fn a_step_that_is_not_proven_is_taken_back_or_stays_held() -> Result<()> {
    let (rig, mut manifest) = (Rig::shared().await?, json!(null));
    rig.create_cluster_with(&Shape::sized(1, &[("a", 2)]), |manifests| {
        let upgrade = manifests.object("ClusterUpgrade", "prod");
        upgrade["spec"]["groups"] = json!([{"name": "prod-a", "flavor": "gpu"}]);
        manifest = upgrade.clone();
    })
    .await?;
    let mut workers = standing_machines(&rig).await?;
    workers.retain(|name| name.starts_with("prod-a"));
    rig.add_image("mislabelled", Some("v1.34.3"), Kubelet::version("v1.33.4"))
        .await?;
    map_next_minor(
        &rig,
        &[(&image_for("v1.34.3"), None), ("mislabelled", Some("gpu"))],
    )
    .await?;
    aim(&rig, "1.34").await?;
    ready_reason(&rig, "ClusterUpgrade", "prod", "WrongKubelet").await?;

    rig.delete("ClusterUpgrade", "prod").await?;
    is_gone(&rig, "ClusterUpgrade", "prod").await?;
    let group = rig.get("MachineDeployment", "prod-a").await?["spec"]["template"]["spec"].take();
    assert_eq!(
        [
            text(&group, "/version"),
            text(&group, "/infrastructureRef/name")
        ],
        ["v1.33.4", "prod-workers"]
    );
    assert!(items(&group, "/readinessGates").is_empty());
    assert_eq!(rig.select("Machine", "pool=a").await?.len(), 2);
    assert!(standing_machines(&rig).await?.is_superset(&workers));

    // Without its old template the group cannot go back.
    manifest["spec"]["version"] = json!("1.34");
    rig.apply(&manifest).await?;
    ready_reason(&rig, "ClusterUpgrade", "prod", "WrongKubelet").await?;
    rig.delete("RefitMachineTemplate", "prod-workers").await?;
    rig.delete("ClusterUpgrade", "prod").await?;
    let held = ready_reason(&rig, "ClusterUpgrade", "prod", "DeletionHeld").await?;
    let remedy = text(finding(&held, "DeletionHeld"), "/remedy");
    let command = format!(
        "kubectl annotate clusterupgrade prod -n {} refit.dev/lift-holds=true",
        rig.namespace("default")
    );
    assert!(remedy.contains(&command), "{remedy}");
    assert!(standing_machines(&rig).await?.is_superset(&workers));
    assert_eq!(
        items(
            &rig.get("MachineDeployment", "prod-a").await?,
            "/spec/template/spec/readinessGates"
        )
        .len(),
        1
    );

    rig.patch(
        "ClusterUpgrade",
        "prod",
        json!({"metadata": {"annotations": {"refit.dev/lift-holds": "true"}}}),
    )
    .await?;
    is_gone(&rig, "ClusterUpgrade", "prod").await?;
    assert!(
        items(
            &rig.get("MachineDeployment", "prod-a").await?,
            "/spec/template/spec/readinessGates"
        )
        .is_empty()
    );
    rig.finish()
}

/// A cluster that is in the middle of a step: its control plane is held, and it has a spare.
async fn held_cluster(rig: &Rig) -> Result<Manifests> {
    let (shape, mut applied) = (Shape::sized(1, &[("a", 1)]), None);
    rig.add_image(&image_for("v1.34.3"), Some("v1.34.3"), Kubelet::NeverJoins)
        .await?;
    rig.create_cluster_with(&shape, |manifests| applied = Some(manifests.clone()))
        .await?;
    rig.patch(
        "ClusterUpgrade",
        "prod",
        json!({"spec": {"version": "1.34", "spares": 2}}),
    )
    .await?;
    ready_reason(rig, "ClusterUpgrade", "prod", "NodeNotJoined").await?;
    let has_spare = async || {
        Ok(rig
            .list("SpareVM")
            .await?
            .iter()
            .any(|spare| is_true(spare, "Ready")))
    };
    rig.wait_until("a spare", LIMIT, has_spare).await?;
    Ok(applied.unwrap())
}

#[tokio::test]
async fn a_namespace_that_is_deleted_in_the_middle_of_a_step_goes_and_leaves_no_vm() -> Result<()> {
    let rig = Rig::shared().await?;
    held_cluster(&rig).await?;
    rig.delete("Namespace", rig.namespace("default")).await?;
    is_gone(&rig, "Namespace", rig.namespace("default")).await?;
    assert_eq!(rig.vms().await?.len(), 0);
    rig.finish()
}

#[tokio::test]
async fn files_that_are_pruned_in_the_middle_of_a_step_go_and_leave_no_vm() -> Result<()> {
    let rig = Rig::shared().await?;
    let Manifests(objects) = held_cluster(&rig).await?;
    for object in &objects {
        rig.delete(text(object, "/kind"), &key(object)).await?;
    }
    for object in &objects {
        is_gone(&rig, text(object, "/kind"), &key(object)).await?;
    }
    assert_eq!(rig.vms().await?.len(), 0);
    rig.finish()
}

#[tokio::test]
async fn a_provider_and_its_login_outlast_the_vms_of_other_namespaces_and_make_no_new_ones()
-> Result<()> {
    let site = Site::start().await?;
    let management = &site.management;
    management
        .apply(&namespace("blue", json!({"tenant": "yes"})))
        .await?;
    site.add_cluster("blue").await?;
    site.add_machine("blue", "m0", json!({})).await?;
    site.reports("blue/m0", "Running").await?;

    // A login that the provider has left is free to go, and the new one is kept.
    let mut login = management.get("Secret", "dc1-login").await?;
    login["metadata"] = json!({"name": "second-login"});
    management.apply(&login).await?;
    management.delete("Secret", "dc1-login").await?;
    assert!(
        management.find("Secret", "dc1-login").await?.is_some(),
        "the login went before its VM"
    );
    management
        .patch(
            "InfrastructureProvider",
            "dc1",
            json!({"spec": {"providerRef": {"name": "second-login"}}}),
        )
        .await?;
    is_gone(management, "Secret", "dc1-login").await?;
    let is_kept = async || {
        Ok(!items(
            &management.get("Secret", "second-login").await?,
            "/metadata/finalizers",
        )
        .is_empty())
    };
    management
        .wait_until("the new login to be kept", LIMIT, is_kept)
        .await?;

    management.kill_manager()?;
    management.delete("Secret", "second-login").await?;
    management.delete("InfrastructureProvider", "dc1").await?;
    management.start_manager()?;
    let waiting = ready_reason(management, "InfrastructureProvider", "dc1", "Deleting").await?;
    assert!(
        ready_message(&waiting).contains("a RefitMachine in another namespace"),
        "{waiting}"
    );
    site.add_machine("blue", "m1", json!({})).await?;
    site.reports("blue/m1", "ProviderDeleted").await?;

    site.remove("blue/m0").await?;
    is_gone(management, "InfrastructureProvider", "dc1").await?;
    is_gone(management, "Secret", "second-login").await?;
    site.remove("blue/m1").await?;
    assert_eq!(site.vm_count().await?, 0);
    site.management.finish()
}
