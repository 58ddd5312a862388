//! A cluster of real guests, upgraded by one minor.

use anyhow::{Result, ensure};
use refit_mocks::platform::Platform;
use refit_tests::rig::{
    Manifests, Objects, is_true, items,
    real::{FROM, RealRig, TO, isolated},
    text,
};
use serde_json::json;

/// Every Machine is available at `version`, and its Node is Ready with that kubelet and has had the item.
async fn settled(rig: &RealRig, workload: &Objects, version: &str) -> Result<()> {
    let machines = rig.list("Machine").await?;
    let is_ready =
        |machine| is_true(machine, "Available") && text(machine, "/spec/version") == version;
    ensure!(
        machines.len() == 2 && machines.iter().all(is_ready),
        "Machines"
    );
    let nodes = workload.list("Node").await?;
    ensure!(nodes.len() == 2, "there are {} Nodes", nodes.len());
    for node in &nodes {
        let (name, kubelet) = (
            text(node, "/metadata/name"),
            text(node, "/status/nodeInfo/kubeletVersion"),
        );
        ensure!(
            is_true(node, "Ready") && kubelet == version,
            "{name} is not Ready with kubelet {version}"
        );
        ensure!(
            machines
                .iter()
                .any(|machine| text(machine, "/status/nodeRef/name") == name),
            "{name} has no Machine"
        );
        ensure!(node["spec"]["unschedulable"] != true, "{name} is cordoned");
    }
    let item = workload.get("NodeConfigItem", "tuning").await?;
    ensure!(
        item["status"]["applied"] == 2,
        "the item: {}",
        item["status"]["waiting"]
    );
    Ok(())
}

/// Creates the cluster, upgrades it and checks the outcome. Returns the VMs' names before and after.
async fn create_and_upgrade(rig: &RealRig, manifests: Manifests) -> Result<[Vec<String>; 2]> {
    let item = json!({
        "apiVersion": "node.shturval.tech/v1beta2",
        "kind": "NodeConfigItem",
        "metadata": {"name": "tuning"},
        "spec": {
            "nodeconfigselector": {},
            "sysctl": {"param": {"vm.max_map_count": "262144"}},
            "files": [{"path": "/etc/motd", "content": "Managed by Refit"}],
        },
    });
    let workload = rig.create_cluster(manifests, &item).await?;
    rig.until("the cluster", async || settled(rig, &workload, FROM).await)
        .await?;
    let note = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "note"}, "data": {"from": FROM}});
    let note = workload.apply(&note).await?;
    let before = rig.plugin.vms().await?;

    rig.refit(&["upgrade", &rig.shape.name, "--to", TO])
        .await?
        .success()?;
    rig.until("the upgrade", async || {
        let upgrade = rig.get("ClusterUpgrade", &rig.shape.key()).await?;
        ensure!(
            is_true(&upgrade, "Ready") && upgrade["status"]["currentVersion"] == TO,
            "{}",
            upgrade["status"]["phase"]
        );
        settled(rig, &workload, TO).await
    })
    .await?;

    let versions: serde_json::Value =
        serde_json::from_str(&rig.kubectl(&["version", "-o", "json"]).await?)?;
    assert_eq!(versions["serverVersion"]["gitVersion"], TO);
    let kept = workload.get("ConfigMap", "note").await?;
    assert_eq!(
        (&kept["metadata"]["uid"], &kept["data"]),
        (&note["metadata"]["uid"], &note["data"])
    );
    let after = rig.plugin.vms().await?;
    for vm in &after {
        let seen = rig
            .ssh(
                &vm.addresses[0],
                "kubelet --version; cat /proc/sys/vm/max_map_count /etc/motd",
            )
            .await?;
        assert_eq!(seen, format!("Kubernetes {TO}\n262144\nManaged by Refit"));
    }
    Ok([before, after].map(|vms| vms.into_iter().map(|vm| vm.name).collect()))
}

#[test]
fn a_real_cluster_is_upgraded_by_replacement() -> Result<()> {
    isolated(async || {
        let rig = RealRig::start().await?;
        let [before, after] = create_and_upgrade(&rig, rig.manifests()).await?;
        assert!(
            after.len() == 2 && after.iter().all(|name| !before.contains(name)),
            "{before:?} {after:?}"
        );
        rig.finish()
    })
}

#[test]
fn a_real_cluster_on_hosts_is_upgraded_in_place() -> Result<()> {
    isolated(async || {
        let rig = RealRig::start().await?;
        let [before, after] = create_and_upgrade(&rig, rig.manifests_on_hosts().await?).await?;
        assert_eq!(before, after);
        let created = rig
            .writes()?
            .into_iter()
            .filter(|write| write.resource == "machines" && write.code == 201);
        assert_eq!(created.count(), 2);
        let provider = rig.get("InfrastructureProvider", "dc1").await?;
        assert!(
            text(&provider, "/status/findings/0/message")
                .starts_with("host down: it is unreachable"),
            "{provider}"
        );
        let address = |name: &str| {
            items(&provider, "/spec/config/hosts")
                .iter()
                .find(|it| it["name"] == name)
                .unwrap()["address"]
                .as_str()
                .unwrap()
        };
        rig.ssh(
            address("cp"),
            &format!("test -s /var/lib/refit-agent/etcd-before-{TO}.db"),
        )
        .await?;

        rig.patch(
            "MachineDeployment",
            "prod-a",
            json!({"spec": {"replicas": 0}}),
        )
        .await?;
        rig.until("the worker's host to be released", async || {
            ensure!(
                rig.list("RefitMachine").await?.len() == 1,
                "its machine is still there"
            );
            Ok(())
        })
        .await?;
        let is_clean = "test ! -e /var/lib/refit-host/claim && test ! -e /etc/kubernetes/kubelet.conf && ! pgrep -x kubelet";
        rig.ssh(address("workers"), is_clean).await?;
        rig.finish()
    })
}

#[test]
fn templates_are_prepared_for_two_minors() -> Result<()> {
    for (template, version) in refit_tests::rig::real::templates()?.iter().zip([FROM, TO]) {
        let record: serde_json::Value = serde_json::from_slice(&std::fs::read(template.record())?)?;
        assert_eq!(record["kubeVersion"], version);
    }
    Ok(())
}
