//! Git holds a ClusterClass and a Cluster of it.

use anyhow::Result;
use refit_tests::rig::{LIMIT, Rig, image_for};
use serde_json::{Value, json};

use crate::{
    repository::{BAD_IMAGE, PROD, Repository, V33, V34, V35},
    support::standing_machines,
};

fn topology<'a>(git: &'a mut Repository) -> &'a mut Value {
    &mut git.manifests.object("Cluster", PROD)["spec"]["topology"]
}

async fn class_cluster(rig: &Rig) -> Result<Repository<'_>> {
    let mut git = Repository::new(rig).await?;
    git.manifests.build_from_class();
    let stated = topology(&mut git);
    stated["version"] = json!("${refit_prod_version:=v1.33.4}");
    stated["variables"][0]["value"] = json!("${refit_prod_image:=debian-12-kube-v1.33.4}");
    stated["workers"]["machineDeployments"] =
        json!([{"class": "worker", "name": "web", "replicas": 1}]);
    git.create(&git.kustomization("flux-cluster-class.yaml")?)
        .await?;
    Ok(git)
}

async fn commit_group(rig: &Rig, git: &mut Repository<'_>, name: &str) -> Result<()> {
    topology(git)["workers"]["machineDeployments"] =
        json!([{"class": "worker", "name": name, "replicas": 1}]);
    git.commit_manifests("Replace the workers' group").await?;
    let is_only_group = async || {
        let groups = rig.list("MachineDeployment").await?;
        let label = "topology.cluster.x-k8s.io/deployment-name";
        Ok(matches!(&groups[..], [group] if group["metadata"]["labels"][label] == name))
    };
    rig.wait_until("the new group", LIMIT, is_only_group).await
}

#[tokio::test]
async fn commits_upgrade_resize_mend_and_prune_a_cluster() -> Result<()> {
    let rig = Rig::shared().await?;
    let mut git = class_cluster(&rig).await?;

    git.upgrade()["version"] = json!("1.34");
    git.commit_manifests("Upgrade").await?;
    git.arrives_at(V34).await?;

    // Flux waits for a class before it applies anything else, so the template needs an earlier commit.
    git.add_template("prod-large", 6, V33);
    git.commit_manifests("Add a larger template").await?;
    git.wait_ready(PROD).await?;
    let class = &mut git.manifests.object("ClusterClass", "standard")["spec"];
    class["workers"]["machineDeployments"][0]["infrastructure"]["templateRef"]["name"] =
        json!("prod-large");
    git.commit_manifests("Resize the workers").await?;
    let is_resized =
        async || Ok(git.stated_cpus().await? == [6] && rig.list("Machine").await?.len() == 2);
    rig.wait_until("the larger worker", LIMIT, is_resized)
        .await?;
    git.arrives_at(V34).await?;

    let old = standing_machines(&rig).await?;
    git.map_bad_image(V35).await?;
    git.upgrade()["version"] = json!("1.35");
    git.commit_manifests("Upgrade to a bad image").await?;
    git.stops_with(&old).await?;
    git.map(V35, &image_for(V35));
    git.commit_manifests("Mend the map").await?;
    git.arrives_at(V35).await?;

    // Git still says v1.33.4, and the variable once had the bad image.
    commit_group(&rig, &mut git, "batch").await?;
    git.arrives_at(V35).await?;
    let writes = rig.refit_writes()?.into_iter();
    let to_variables = writes.filter(|write| write.name == "refit-topology-prod");
    assert_eq!(
        to_variables.count(),
        4,
        "one for each image of the control plane"
    );

    git.prune().await?;
    assert!(
        rig.find("ConfigMap", "refit-topology-prod")
            .await?
            .is_none()
    );
    git.has_made(&[V33, V33, V34, V34, V34, BAD_IMAGE, V35, V35, V35])
        .await?;
    rig.finish()
}

#[tokio::test]
async fn flux_follows_a_topology_back_after_an_abort() -> Result<()> {
    let rig = Rig::shared().await?;
    let mut git = class_cluster(&rig).await?;
    let old = standing_machines(&rig).await?;
    git.map_bad_image(V34).await?;
    git.upgrade()["version"] = json!("1.34");
    git.commit_manifests("Upgrade to a bad image").await?;
    git.stops_with(&old).await?;

    rig.refit(&["abort", PROD]).await?.success()?;
    git.arrives_at(V33).await?;
    assert_eq!(standing_machines(&rig).await?, old);
    git.has_made(&[V33, V33, BAD_IMAGE]).await?;
    rig.finish()
}
