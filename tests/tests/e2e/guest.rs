//! The simulated guest, on which every scenario's verdict rests.

use anyhow::Result;
use k8s_openapi::api::core::v1::Pod;
use kube::{Api, api::EvictParams};
use refit_tests::rig::{Kubelet, LIMIT, Rig, Shape, condition, image_for, is_true, items, text};
use serde_json::json;

#[tokio::test]
async fn a_guest_follows_its_image_runs_pods_and_falls_silent_with_its_vm() -> Result<()> {
    let (rig, shape) = (Rig::shared().await?, Shape::sized(1, &[("a", 1)]));
    let workload = rig.workload();
    let broken = rig
        .add_image(&image_for("broken"), Some("v1.33.4"), Kubelet::NeverJoins)
        .await?;
    rig.apply_cluster(&shape, |manifests| {
        manifests.remove("ClusterUpgrade");
        let machine = &mut manifests.object("RefitMachineTemplate", "prod-workers")["spec"]["template"]["spec"];
        machine["template"] = json!(broken);
    })
    .await?;

    let worker = async || {
        Ok(rig
            .vms()
            .await?
            .into_iter()
            .find(|vm| vm.image == broken && vm.running))
    };
    let vm = rig.wait_for("the worker's VM", LIMIT, worker).await?;
    // The guests get several chances to boot it.
    tokio::time::sleep(std::time::Duration::from_secs(1)).await;
    let nodes = workload.list("Node").await?;
    assert_eq!(nodes.len(), 1);
    assert_eq!(
        text(&items(&nodes[0], "/spec/taints")[0], "/key"),
        "node-role.kubernetes.io/control-plane"
    );

    // Neither the Machine's version nor the image's claim.
    rig.guests.set_image(&broken, Kubelet::version("v1.32.9"));
    let node = rig
        .wait_for("the worker's Node", LIMIT, async || {
            workload.find("Node", &vm.hostname).await
        })
        .await?;
    assert_eq!(text(&node, "/status/nodeInfo/kubeletVersion"), "v1.32.9");
    let registration = workload
        .writes()?
        .into_iter()
        .rfind(|write| write.resource == "nodes" && write.verb == "create");
    assert_eq!(registration.unwrap().user, "guest");
    let labelled = || {
        Ok(rig
            .refit_writes()?
            .iter()
            .any(|write| write.resource == "nodes" && write.name == vm.hostname))
    };
    rig.wait_until("Refit to set its provider ID", LIMIT, async || labelled())
        .await?;

    workload
        .apply_yaml(&format!(
            "
apiVersion: v1
kind: Pod
metadata: {{name: web, labels: {{app: web}}}}
spec: {{nodeName: {}, containers: [{{name: web, image: web}}]}}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {{name: web}}
spec: {{minAvailable: 0, selector: {{matchLabels: {{app: web}}}}}}",
            vm.hostname
        ))
        .await?;
    let allowed = async || {
        Ok(is_true(
            &workload.get("PodDisruptionBudget", "web").await?,
            "DisruptionAllowed",
        ))
    };
    rig.wait_until("the budget to count the pod as healthy", LIMIT, allowed)
        .await?;
    Api::<Pod>::namespaced(workload.client(), "default")
        .evict("web", &EvictParams::default())
        .await?;
    rig.wait_until("the pod to end", LIMIT, async || {
        Ok(workload.find("Pod", "web").await?.is_none())
    })
    .await?;

    rig.platform.delete_vm(&vm.name).await?;
    let silent = async || {
        Ok(condition(&workload.get("Node", &vm.hostname).await?, "Ready")["status"] == "Unknown")
    };
    rig.wait_until("the Node to fall silent", LIMIT, silent)
        .await?;
    assert_eq!(rig.vms_seen().await?.len(), 2);
    rig.finish()
}

#[tokio::test]
async fn guests_join_the_cluster_that_their_bootstrap_data_names() -> Result<()> {
    let rig = Rig::on("vsphere").await?;
    let shapes = ["blue", "green"].map(|namespace| Shape {
        namespace: namespace.into(),
        ..Shape::sized(1, &[("a", 1)])
    });
    for shape in &shapes {
        rig.apply_cluster(shape, |_| {}).await?;
    }
    for shape in &shapes {
        rig.wait_available(shape).await?;
        assert_eq!(rig.workload_of(shape)?.list("Node").await?.len(), 2);
    }
    assert!(rig.terminate_manager().await?.success());
    rig.finish()
}
