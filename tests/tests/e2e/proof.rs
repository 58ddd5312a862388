//! Bad templates under real Cluster API: a proof stops each before any node is touched.

mod vm;

use std::collections::BTreeSet;

use anyhow::Result;
use refit_mocks::guest::Cgroups;
use refit_tests::rig::{Kubelet, LIMIT, Rig, Shape, image_for, items, text};
use serde_json::{Value, json};

use crate::support::{arrives_at, finding, ready_message, ready_reason, standing_machines};

async fn start() -> Result<(Rig, Shape)> {
    let rig = Rig::shared().await?;
    rig.enable_proofs()?;
    Ok((rig, Shape::sized(1, &[("a", 1)])))
}

/// The images of the proof VMs and of the other VMs, since the start.
async fn images_booted(rig: &Rig) -> Result<(Vec<String>, Vec<String>)> {
    let (proofs, nodes): (Vec<_>, Vec<_>) = rig
        .vms_seen()
        .await?
        .into_iter()
        .partition(|vm| vm.name.contains("-proof-"));
    let [mut proofs, nodes] =
        [proofs, nodes].map(|vms| vms.into_iter().map(|vm| vm.image).collect::<Vec<_>>());
    proofs.sort();
    Ok((proofs, nodes))
}

async fn no_proof_vm_is_left(rig: &Rig) -> Result<()> {
    let gone = async || {
        Ok(rig
            .vms()
            .await?
            .iter()
            .all(|vm| !vm.name.contains("-proof-")))
    };
    rig.wait_until("the proof VMs to go", LIMIT, gone).await
}

/// The upgrade is blocked with that code, no old node is lost, and no new one was made.
async fn stops_untouched(rig: &Rig, old: &BTreeSet<String>, code: &str) -> Result<Value> {
    let blocked = ready_reason(rig, "ClusterUpgrade", "prod", code).await?;
    no_proof_vm_is_left(rig).await?;
    assert_eq!(rig.refit(&["plan", "prod"]).await?.code, Some(3));
    assert_eq!(
        old.difference(&standing_machines(rig).await?).count(),
        0,
        "old nodes lost"
    );
    assert_eq!(images_booted(rig).await?.1.len(), old.len());
    Ok(blocked)
}

async fn finishes_on(rig: &Rig, version: &str) -> Result<()> {
    arrives_at(rig, version, 2).await?;
    no_proof_vm_is_left(rig).await
}

#[tokio::test]
async fn a_mislabelled_template_costs_no_node_even_if_the_manager_dies_during_its_proof()
-> Result<()> {
    let ((rig, shape), image) = (start().await?, image_for("v1.34.3"));
    // Silent at first, so that the proof is still running when the manager is killed.
    rig.add_image(&image, Some("v1.34.3"), Kubelet::NeverJoins)
        .await?;
    rig.create_cluster(&shape).await?;
    let old = standing_machines(&rig).await?;
    assert_eq!(images_booted(&rig).await?.0, [""; 0]);
    rig.refit(&["upgrade", "prod", "--to", "1.34"])
        .await?
        .success()?;
    ready_reason(&rig, "ClusterUpgrade", "prod", "WaitingForProof").await?;
    rig.wait_until("the proof's VM", LIMIT, async || {
        Ok(!images_booted(&rig).await?.0.is_empty())
    })
    .await?;
    rig.kill_manager()?;
    rig.guests.set_image(&image, Kubelet::version("v1.33.4"));
    rig.start_manager()?;
    let blocked = stops_untouched(&rig, &old, "TemplateWrongVersion").await?;
    assert!(ready_message(&blocked).ends_with("a VM booted from it has kubelet v1.33.4"));

    // A good image under the same name voids the proof, with no change to the map.
    rig.platform.remove_template(&image).await?;
    rig.add_image(&image, Some("v1.34.3"), Kubelet::version("v1.34.3"))
        .await?;
    finishes_on(&rig, "v1.34.3").await?;
    assert_eq!(images_booted(&rig).await?.0, [image.clone(), image]);
    assert_eq!(rig.list("TemplateProof").await?.len(), 1);
    rig.finish()
}

#[tokio::test]
async fn a_cgroup_v1_template_for_1_35_stops_the_path_before_its_first_step() -> Result<()> {
    let ((rig, shape), [between, bad]) = (start().await?, ["v1.34.3", "v1.35.1"].map(image_for));
    rig.guests.set_cgroups(&bad, Cgroups::V1);
    rig.create_cluster(&shape).await?;
    let old = standing_machines(&rig).await?;
    let worker = rig.select("Machine", "pool=a").await?.remove(0);
    let info = json!({"nodeInfo": {"containerRuntimeVersion": "containerd://1.7.24", "kernelVersion": "6.1.0"}});
    rig.workload()
        .patch_status("Node", text(&worker, "/status/nodeRef/name"), info)
        .await?;
    rig.refit(&["upgrade", "prod", "--to", "1.35"])
        .await?
        .success()?;
    let blocked = stops_untouched(&rig, &old, "CgroupV1").await?;
    assert_eq!(finding(&blocked, "CgroupV1")["subject"], bad);
    let running = finding(&blocked, "RuntimeTooOld");
    assert_eq!(
        (text(running, "/subject"), text(running, "/severity")),
        ("prod-a", "Warning")
    );

    let good = rig
        .add_image("rebuilt", None, Kubelet::version("v1.35.1"))
        .await?;
    let mut entries = items(
        &rig.get("InfrastructureProvider", "dc1").await?,
        "/spec/templates",
    )
    .to_vec();
    entries[2]["template"] = json!(good);
    rig.patch(
        "InfrastructureProvider",
        "dc1",
        json!({"spec": {"templates": entries}}),
    )
    .await?;
    finishes_on(&rig, "v1.35.1").await?;
    assert_eq!(images_booted(&rig).await?.0, [between, bad, good]);
    let shown = rig.refit(&["templates"]).await?.success()?;
    assert!(
        shown.contains("kubelet v1.35.1, kubeadm v1.35.1, cgroup v1, runtime containerd://2.1.5"),
        "{shown}"
    );
    rig.finish()
}
