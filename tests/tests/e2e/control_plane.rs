//! A control plane keeps a working member, under real Cluster API.

use anyhow::Result;
use refit_tests::rig::{Kubelet, LIMIT, Rig, Shape, image_for, is_true, text};
use serde_json::json;

use crate::support::{
    aim, arrives_at, event_reasons, map_next_minor, ready_reason, standing_machines,
};

#[tokio::test]
async fn a_node_that_is_never_ready_costs_no_old_member() -> Result<()> {
    let rig = Rig::shared().await?;
    rig.create_cluster(&Shape::sized(1, &[])).await?;
    let old = standing_machines(&rig).await?;
    rig.add_image("no-network", Some("v1.34.3"), Kubelet::version("v1.34.3"))
        .await?;
    rig.guests.deny_network("no-network");
    map_next_minor(&rig, &[("no-network", None)]).await?;
    aim(&rig, "1.34").await?;

    let refused = async || {
        let has_pods = rig
            .list("Machine")
            .await?
            .iter()
            .filter(|it| is_true(it, "APIServerPodHealthy"))
            .count()
            == 2;
        let was_refused = event_reasons(&rig)
            .await?
            .contains(&"FailedScaleDown".into());
        assert!(
            standing_machines(&rig).await?.is_superset(&old),
            "the old member is gone"
        );
        Ok(has_pods && was_refused)
    };
    rig.wait_until("a refused scale-down", LIMIT, refused)
        .await?;
    ready_reason(&rig, "ClusterUpgrade", "prod", "MachineNotAvailable").await?;
    let kept = rig.get("Machine", old.first().unwrap()).await?;
    assert!(
        kept["metadata"]["annotations"]["refit.dev/hold"].is_string(),
        "{kept}"
    );

    rig.guests.keep_starting("no-network", false);
    arrives_at(&rig, "v1.34.3", 1).await?;
    assert_eq!(
        rig.list("Machine").await?[0]["metadata"]["annotations"]["refit.dev/proven"],
        "v1.34.3"
    );
    rig.finish()
}

/// Asks the workload cluster, since a Machine's `Available` follows only some time later.
async fn has_working_member(rig: &Rig, version: &str) -> Result<bool> {
    let nodes = rig.workload().list("Node").await?;
    let Some(node) = nodes
        .iter()
        .find(|it| text(it, "/status/nodeInfo/kubeletVersion") == version)
    else {
        return Ok(false);
    };
    let name = text(node, "/metadata/name");
    for component in [
        "kube-apiserver",
        "kube-controller-manager",
        "kube-scheduler",
    ] {
        let path = format!("kube-system/{component}-{name}");
        let pod = rig.workload().find("Pod", &path).await?;
        if !pod.is_some_and(|pod| is_true(&pod, "Ready")) {
            return Ok(false);
        }
    }
    Ok(is_true(node, "Ready"))
}

#[tokio::test]
async fn the_last_member_stays_until_its_replacement_is_proven_even_with_a_wrong_kubelet()
-> Result<()> {
    let rig = Rig::shared().await?;
    rig.create_cluster(&Shape::sized(1, &[])).await?;
    let old = standing_machines(&rig).await?.pop_first().unwrap();
    rig.add_image("mislabelled", Some("v1.34.3"), Kubelet::version("v1.33.4"))
        .await?;
    map_next_minor(&rig, &[("mislabelled", None)]).await?;
    aim(&rig, "1.34").await?;
    ready_reason(&rig, "ClusterUpgrade", "prod", "WrongKubelet").await?;
    rig.patch(
        "Machine",
        &old,
        json!({"metadata": {"annotations": {"cluster.x-k8s.io/delete-machine": ""}}}),
    )
    .await?;
    rig.delete("Machine", &old).await?;
    rig.wait_until("the old member to go", LIMIT, async || {
        Ok(rig.find("Machine", &old).await?.is_none())
    })
    .await?;
    let wrong = standing_machines(&rig).await?.pop_first().unwrap();

    map_next_minor(&rig, &[(&image_for("v1.34.3"), None)]).await?;
    let replaced = async || {
        let gone = !standing_machines(&rig).await?.contains(&wrong);
        let has_heir = has_working_member(&rig, "v1.34.3").await?;
        assert!(!gone || has_heir, "the cluster has no control plane");
        Ok(gone)
    };
    rig.wait_until("the wrong member to be replaced", LIMIT, replaced)
        .await?;
    arrives_at(&rig, "v1.34.3", 1).await?;
    assert_eq!(rig.vms_seen().await?.len(), 3);
    rig.finish()
}
