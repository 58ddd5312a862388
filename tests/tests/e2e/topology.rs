//! A ClusterClass cluster, under real Cluster API.

use anyhow::Result;
use refit_tests::rig::{Kubelet, LIMIT, Manifests, Rig, Shape, image_for, items, text};
use serde_json::{Value, json};

use crate::support::{
    aim, arrives_at, finding, map_next_minor, ready_reason, set_spec, standing_machines,
};

async fn class_cluster() -> Result<Rig> {
    let rig = Rig::shared().await?;
    rig.create_cluster_with(&Shape::sized(1, &[]), Manifests::build_from_class)
        .await?;
    let full = async || {
        Ok(rig.get("ClusterUpgrade", "prod").await?["status"]["nodes"]["upToDateCount"] == 4)
    };
    rig.wait_until("the workers", LIMIT, full).await?;
    Ok(rig)
}

async fn map(rig: &Rig, middle: &str) -> Result<()> {
    let entry = |version, image: &str| json!({"kubeVersion": version, "template": image});
    let entries = ["v1.33.4", "v1.35.1"].map(|version| entry(version, &image_for(version)));
    let entries: Vec<_> = entries
        .into_iter()
        .chain([entry("v1.34.3", middle)])
        .collect();
    rig.patch(
        "InfrastructureProvider",
        "dc1",
        json!({"spec": {"templates": entries}}),
    )
    .await
    .map(drop)
}

#[tokio::test]
async fn a_cluster_class_cluster_goes_up_two_minors_past_a_wrong_image() -> Result<()> {
    let rig = class_cluster().await?;
    let stated = rig.get("Cluster", "prod").await?["spec"]["topology"].take();
    let old = standing_machines(&rig).await?;
    map(
        &rig,
        &rig.add_image("mislabelled", Some("v1.34.3"), Kubelet::version("v1.33.4"))
            .await?,
    )
    .await?;
    aim(&rig, "1.35").await?;
    ready_reason(&rig, "ClusterUpgrade", "prod", "WrongKubelet").await?;
    assert!(standing_machines(&rig).await?.is_superset(&old));

    map(&rig, &image_for("v1.34.3")).await?;
    arrives_at(&rig, "v1.35.1", 4).await?;
    let images: Vec<_> = rig
        .vms_seen()
        .await?
        .into_iter()
        .skip(4)
        .map(|vm| vm.image)
        .collect();
    let each_node = |version| vec![image_for(version); 4];
    assert_eq!(
        images,
        [
            vec!["mislabelled".into()],
            each_node("v1.34.3"),
            each_node("v1.35.1")
        ]
        .concat()
    );
    let history = rig
        .refit(&["history", "prod", "-o", "json"])
        .await?
        .json()?;
    let workers = items(&history, "/steps")
        .iter()
        .filter(|step| step["role"] == "Worker");
    assert_eq!(
        Vec::from_iter(workers.map(|step| text(step, "/group"))),
        ["batch", "web", "batch", "web"]
    );

    let owned = [
        "kubeadmcontrolplanes",
        "machinedeployments",
        "refitmachinetemplates",
        "kubeadmconfigtemplates",
    ];
    assert!(
        rig.refit_writes()?
            .iter()
            .all(|write| !owned.contains(&write.resource.as_str()))
    );
    let mut topology = rig.get("Cluster", "prod").await?["spec"]["topology"].take();
    assert_eq!(text(&topology, "/variables/0/value"), image_for("v1.35.1"));
    for group in topology["workers"]["machineDeployments"]
        .as_array_mut()
        .unwrap()
    {
        group.as_object_mut().unwrap().remove("variables");
    }
    assert_eq!(
        topology["workers"], stated["workers"],
        "all that Refit borrowed is back"
    );
    let refused = rig.refit(&["rollback", "prod", "-o", "json"]).await?;
    assert_eq!(
        (refused.code, text(&refused.json()?, "/findings/0/code")),
        (Some(3), "RollbackUnsafe")
    );
    rig.finish()
}

#[tokio::test]
async fn workers_that_wait_for_their_step_stay_held_after_the_upgrade_is_deleted() -> Result<()> {
    let rig = class_cluster().await?;
    let good = image_for("v1.34.3");
    let mut workers = standing_machines(&rig).await?;
    workers.retain(|name| name.contains("-batch-"));
    rig.add_image("mislabelled", Some("v1.34.3"), Kubelet::version("v1.33.4"))
        .await?;
    map_next_minor(&rig, &[(&good, None), ("mislabelled", Some("gpu"))]).await?;
    set_spec(&rig, json!({"version": "1.34", "groups": [{"name": "batch", "flavor": "gpu", "approval": "Manual"}]}))
        .await?;
    ready_reason(&rig, "ClusterUpgrade", "prod", "AwaitingApproval").await?;

    rig.delete("ClusterUpgrade", "prod").await?;
    set_spec(
        &rig,
        json!({"groups": [{"name": "batch", "flavor": "gpu"}]}),
    )
    .await?;
    let held = ready_reason(&rig, "ClusterUpgrade", "prod", "DeletionHeld").await?;
    assert!(
        text(finding(&held, "WrongKubelet"), "/subject").contains("-batch-"),
        "{held}"
    );
    assert!(!workers.is_empty() && standing_machines(&rig).await?.is_superset(&workers));

    map_next_minor(&rig, &[(&good, None), (&good, Some("gpu"))]).await?;
    rig.wait_until("it to go", LIMIT, async || {
        Ok(rig.find("ClusterUpgrade", "prod").await?.is_none())
    })
    .await?;
    assert!(
        rig.list("Machine")
            .await?
            .iter()
            .all(|it| it["status"]["nodeInfo"]["kubeletVersion"] == "v1.34.3")
    );
    rig.finish()
}

#[tokio::test]
async fn an_unproven_step_of_a_topology_is_taken_back_and_keeps_its_old_machines() -> Result<()> {
    let rig = class_cluster().await?;
    let good = image_for("v1.34.3");
    rig.add_image("mislabelled", Some("v1.34.3"), Kubelet::version("v1.33.4"))
        .await?;
    map_next_minor(&rig, &[("mislabelled", None)]).await?;
    let old = standing_machines(&rig).await?;
    aim(&rig, "1.34").await?;
    ready_reason(&rig, "ClusterUpgrade", "prod", "WrongKubelet").await?;
    rig.refit(&["abort", "prod", "--watch"]).await?.success()?;
    assert_eq!(standing_machines(&rig).await?, old);
    let cluster = rig.get("Cluster", "prod").await?;
    assert_eq!(cluster["spec"]["topology"]["version"], "v1.33.4");
    assert!(
        !cluster["metadata"]["annotations"]
            .to_string()
            .contains("unsafe")
    );

    map_next_minor(&rig, &[(&good, None), ("mislabelled", Some("gpu"))]).await?;
    let groups = json!([{"name": "batch", "flavor": "gpu"}]);
    set_spec(
        &rig,
        json!({"retry": 1, "onFailure": "Revert", "groups": groups}),
    )
    .await?;
    let is_reverted = async || {
        let status = rig.get("ClusterUpgrade", "prod").await?["status"].take();
        let mut steps = items(&status, "/history/steps").iter();
        Ok(steps.any(|step| step["group"] == "batch" && step["outcome"] == "Reverted"))
    };
    rig.wait_until("the workers' step to be reverted", LIMIT, is_reverted)
        .await?;
    let workers = |all: std::collections::BTreeSet<String>| {
        Vec::from_iter(all.into_iter().filter(|name| name.contains("-batch-")))
    };
    assert_eq!(workers(standing_machines(&rig).await?), workers(old));

    map_next_minor(&rig, &[(&good, None), (&good, Some("gpu"))]).await?;
    arrives_at(&rig, "v1.34.3", 4).await?;
    rig.finish()
}

/// One worker, and a class that has these patches and no variable.
async fn cluster_without_variable(rig: &Rig, patches: Option<Value>) -> Result<()> {
    let edit = |manifests: &mut Manifests| {
        manifests.build_from_class();
        let class = &mut manifests.object("ClusterClass", "standard")["spec"];
        let class = class.as_object_mut().unwrap();
        class.retain(|key, _| key != "variables" && key != "patches");
        class.extend(patches.map(|patches| ("patches".into(), patches)));
        let topology = &mut manifests.object("Cluster", "prod")["spec"]["topology"];
        topology.as_object_mut().unwrap().remove("variables");
        topology["workers"]["machineDeployments"] =
            json!([{"class": "worker", "name": "web", "replicas": 1}]);
    };
    rig.create_cluster_with(&Shape::sized(1, &[]), edit).await?;
    let full = async || {
        Ok(rig.get("ClusterUpgrade", "prod").await?["status"]["nodes"]["upToDateCount"] == 2)
    };
    rig.wait_until("the worker", LIMIT, full).await
}

#[tokio::test]
async fn a_class_that_derives_its_image_needs_no_map_and_is_held() -> Result<()> {
    let rig = Rig::shared().await?;
    let next = image_for("v1.34.3");
    rig.add_image(&next, Some("v1.34.3"), Kubelet::version("v1.33.4"))
        .await?;
    let definition = |resources: Value, group: &str| {
        let image = image_for(&format!("{{{{ .builtin.{group}.version }}}}"));
        json!({
            "selector": {"apiVersion": "infrastructure.cluster.x-k8s.io/v1beta1", "kind": "RefitMachineTemplate", "matchResources": resources},
            "jsonPatches": [{"op": "replace", "path": "/spec/template/spec/template", "valueFrom": {"template": image}}],
        })
    };
    let definitions = [
        definition(json!({"controlPlane": true}), "controlPlane"),
        definition(
            json!({"machineDeploymentClass": {"names": ["worker"]}}),
            "machineDeployment",
        ),
    ];
    cluster_without_variable(
        &rig,
        Some(json!([{"name": "image", "definitions": definitions}])),
    )
    .await?;
    let old = standing_machines(&rig).await?;
    map_next_minor(&rig, &[]).await?;
    aim(&rig, "v1.34.3").await?;
    let blocked = ready_reason(&rig, "ClusterUpgrade", "prod", "WrongKubelet").await?;
    assert!(standing_machines(&rig).await?.is_superset(&old));

    rig.guests.set_image(&next, Kubelet::version("v1.34.3"));
    rig.delete(
        "Machine",
        text(finding(&blocked, "WrongKubelet"), "/subject"),
    )
    .await?;
    arrives_at(&rig, "v1.34.3", 2).await?;
    let topology = rig.get("Cluster", "prod").await?["spec"]["topology"].take();
    assert!(
        topology["variables"].is_null() && topology["classRef"]["name"] == "standard",
        "{topology}"
    );
    rig.finish()
}

#[tokio::test]
async fn a_class_whose_templates_fix_the_image_is_left_as_it_is() -> Result<()> {
    let rig = Rig::shared().await?;
    cluster_without_variable(&rig, None).await?;
    let class = rig.get("ClusterClass", "standard").await?["spec"].take();
    aim(&rig, "1.34").await?;
    arrives_at(&rig, "v1.34.3", 2).await?;
    let images = Vec::from_iter(rig.vms_seen().await?.into_iter().map(|vm| vm.image));
    assert_eq!(
        images,
        ["v1.33.4", "v1.33.4", "v1.34.3", "v1.34.3"].map(image_for)
    );
    assert_eq!(rig.get("ClusterClass", "standard").await?["spec"], class);
    let cluster = rig.get("Cluster", "prod").await?;
    assert!(text(&cluster, "/spec/topology/classRef/name").starts_with("refit-prod-"));
    rig.finish()
}
