//! Git holds the groups, and Refit starts the steps.

use anyhow::Result;
use refit_tests::rig::{LIMIT, Rig, image_for, items, text};
use serde_json::{Value, json};

use crate::{
    repository::{BAD_IMAGE, PROD, Repository, V33, V34, V35},
    support::{finding, ready_reason, standing_machines},
};

async fn wait_for_finding(rig: &Rig, code: &str) -> Result<Value> {
    let found = async || {
        let upgrade = rig.get("ClusterUpgrade", PROD).await?;
        Ok(Some(finding(&upgrade, code).clone()).filter(Value::is_object))
    };
    rig.wait_for(code, LIMIT, found).await
}

#[tokio::test]
async fn commits_upgrade_resize_mend_roll_back_and_prune_a_cluster() -> Result<()> {
    let rig = Rig::shared().await?;
    let mut git = Repository::new(&rig).await?;
    git.create(&git.kustomization("flux.yaml")?).await?;

    git.upgrade()["version"] = json!("1.34");
    git.commit_manifests("Upgrade").await?;
    git.arrives_at(V34).await?;

    // As users do who have not heard of the base: a new template with Git's old image, and the reference.
    git.add_template("prod-large", 6, V33);
    let workers = git.manifests.object("MachineDeployment", "prod-a");
    workers["spec"]["template"]["spec"]["infrastructureRef"]["name"] = json!("prod-large");
    git.commit_manifests("Resize the workers").await?;
    assert_eq!(
        wait_for_finding(&rig, "MachineTemplateUnused").await?["subject"],
        "prod-large"
    );
    git.has_made(&[V33, V33, V34, V34]).await?;
    git.upgrade()["groups"] = json!([{"name": "prod-a", "machineTemplate": "prod-large"}]);
    git.commit_manifests("Name the workers' base").await?;
    git.arrives_at(V34).await?;
    assert_eq!(git.stated_cpus().await?, [6]);
    assert!(
        finding(
            &rig.get("ClusterUpgrade", PROD).await?,
            "MachineTemplateUnused"
        )
        .is_null()
    );

    let old = standing_machines(&rig).await?;
    git.map_bad_image(V35).await?;
    git.upgrade()["version"] = json!("1.35");
    git.commit_manifests("Upgrade to a bad image").await?;
    git.stops_with(&old).await?;
    git.map(V35, &image_for(V35));
    git.commit_manifests("Mend the map").await?;
    git.arrives_at(V35).await?;

    git.upgrade()["version"] = json!("1.34");
    git.upgrade()["rollback"] = json!({"from": "1.35", "skipKubeadmSkewCheck": true});
    git.commit_manifests("Roll back").await?;
    git.arrives_at(V34).await?;
    assert_eq!(git.stated_cpus().await?, [6]);

    git.prune().await?;
    git.has_made(&[V33, V33, V34, V34, V34, BAD_IMAGE, V35, V35, V34, V34])
        .await?;
    rig.finish()
}

#[tokio::test]
async fn flux_can_neither_put_back_nor_add_what_the_cluster_has_left_behind() -> Result<()> {
    let rig = Rig::shared().await?;
    let mut git = Repository::new(&rig).await?;
    let example = git.kustomization("flux.yaml")?;
    let mut careless = example.clone();
    careless["spec"]["ignore"] = json!([]);
    git.create(&careless).await?;

    git.upgrade()["version"] = json!("1.34");
    git.commit_manifests("Upgrade").await?;
    let has_started =
        async || Ok(rig.get("KubeadmControlPlane", "prod-cp").await?["spec"]["version"] == V34);
    rig.wait_until("the first step", LIMIT, has_started).await?;
    git.reconcile(PROD).await?;
    let refusal = git.fails_with("versions.refit.dev").await?;
    for path in &items(&example, "/spec/ignore/0/paths")[..2] {
        assert!(refusal.contains(text(path, "")), "{refusal}");
    }
    // Flux tries again and again meanwhile.
    ready_reason(&rig, "ClusterUpgrade", PROD, "UpToDate").await?;
    rig.apply(&example).await?;
    git.arrives_at(V34).await?;

    let mut added = git.manifests.object("MachineDeployment", "prod-a").clone();
    added["metadata"]["name"] = json!("prod-b");
    added["spec"]["selector"]["matchLabels"]["pool"] = json!("b");
    added["spec"]["template"]["metadata"]["labels"]["pool"] = json!("b");
    git.manifests.0.push(added);
    git.commit_manifests("Add a group like the first").await?;
    assert!(git.fails_with("prod-b").await?.contains(V34));
    git.manifests.object("MachineDeployment", "prod-b")["spec"]["template"]["spec"]["version"] =
        json!(V34);
    git.commit_manifests("Give it the cluster's version")
        .await?;
    git.fails_with("prod-workers").await?;
    assert!(rig.find("MachineDeployment", "prod-b").await?.is_none());

    git.add_template("prod-b", 2, V34);
    let added = git.manifests.object("MachineDeployment", "prod-b");
    added["spec"]["template"]["spec"]["infrastructureRef"]["name"] = json!("prod-b");
    git.commit_manifests("Give it the cluster's image").await?;
    git.arrives_at(V34).await?;
    git.has_made(&[V33, V33, V34, V34, V34]).await?;
    rig.finish()
}

#[tokio::test]
async fn a_mending_commit_is_taken_at_once_and_a_rollback_outlasts_gits_target() -> Result<()> {
    let rig = Rig::shared().await?;
    let mut git = Repository::new(&rig).await?;
    git.upgrade()["approval"] = json!("Manual");
    git.create(&git.kustomization("flux.yaml")?).await?;

    // A plan that waits is in progress, so Flux's health check would go on for the example's four hours.
    git.upgrade()["version"] = json!("1.35");
    git.commit_manifests("Upgrade too far").await?;
    ready_reason(&rig, "ClusterUpgrade", PROD, "AwaitingApproval").await?;
    git.upgrade()["version"] = json!("1.36");
    git.commit_manifests("Aim at what is not mapped").await?;
    ready_reason(&rig, "ClusterUpgrade", PROD, "TemplateNotMapped").await?;
    git.upgrade()["version"] = json!("1.34");
    git.commit_manifests("Mend the target").await?;
    ready_reason(&rig, "ClusterUpgrade", PROD, "AwaitingApproval").await?;
    rig.refit(&["approve", PROD]).await?.success()?;
    git.arrives_at(V34).await?;

    rig.refit(&["rollback", PROD, "--skip-kubeadm-skew-check"])
        .await?
        .success()?;
    wait_for_finding(&rig, "TargetGivenUp").await?;
    let is_back = async || Ok(git.kubelets().await? == [V33, V33]);
    git.reconcile(PROD).await?;
    rig.wait_until("the rollback", LIMIT, is_back).await?;
    git.arrives_at(V33).await?;
    assert_eq!(
        rig.get("ClusterUpgrade", PROD).await?["spec"]["version"],
        "1.34"
    );

    git.upgrade()["retry"] = json!(1);
    git.commit_manifests("Ask again").await?;
    let asked = async || Ok(rig.get("ClusterUpgrade", PROD).await?["spec"]["retry"] == 1);
    rig.wait_until("the commit", LIMIT, asked).await?;
    ready_reason(&rig, "ClusterUpgrade", PROD, "AwaitingApproval").await?;
    git.has_made(&[V33, V33, V34, V34, V33, V33]).await?;
    rig.finish()
}
