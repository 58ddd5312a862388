//! New nodes are handed to the real agent, under real Cluster API and the real node controller.

use anyhow::Result;
use refit_crds::node::handoff::{CONFIGURED, GUARDED, STARTUP_TAINT};
use refit_tests::rig::{LIMIT, Rig, Shape, condition, image_for, is_true, items, text};
use serde_json::{Value, json};

use crate::support::{
    arrives_at, counts_as_available, finding, item, ready_message, ready_reason, set_spec,
    standing_machines,
};

fn is_tainted(node: &Value) -> bool {
    items(node, "/spec/taints")
        .iter()
        .any(|taint| taint["key"] == STARTUP_TAINT)
}

/// Since when each Machine has been available.
async fn availability(rig: &Rig) -> Result<Vec<Value>> {
    let machines = rig.list("Machine").await?;
    assert!(machines.iter().all(counts_as_available));
    Ok(machines
        .iter()
        .map(|machine| condition(machine, "Available")["lastTransitionTime"].clone())
        .collect())
}

/// Waits until the deadline of a new node of `group` has passed, and returns its Node.
async fn overdue_in(rig: &Rig, group: &str) -> Result<Value> {
    let overdue = async || {
        let upgrade = rig.get("ClusterUpgrade", "prod").await?;
        Ok(text(finding(&upgrade, "HandoffOverdue"), "/subject")
            .starts_with(group)
            .then_some(upgrade))
    };
    let upgrade = rig
        .wait_for(
            &format!("the handoff in {group} to be overdue"),
            LIMIT,
            overdue,
        )
        .await?;
    let machine = rig
        .get(
            "Machine",
            text(finding(&upgrade, "HandoffOverdue"), "/subject"),
        )
        .await?;
    let names_cause =
        async || Ok(ready_message(&rig.get("ClusterUpgrade", "prod").await?).contains("/opt/x"));
    rig.wait_until("the cause to be named", LIMIT, names_cause)
        .await?;
    rig.workload()
        .get("Node", text(&machine, "/status/nodeRef/name"))
        .await
}

#[tokio::test]
async fn no_old_node_goes_until_its_replacement_is_configured() -> Result<()> {
    let (rig, shape) = (Rig::shared().await?, Shape::sized(1, &[("a", 1)]));
    rig.create_cluster(&shape).await?;
    let (old, available) = (standing_machines(&rig).await?, availability(&rig).await?);
    // A condition's time is in whole seconds.
    tokio::time::sleep(std::time::Duration::from_secs(1)).await;
    rig.hand_off(&shape).await?;
    let gated = async || {
        Ok(!items(
            &rig.select("Machine", "pool=a").await?[0],
            "/spec/readinessGates",
        )
        .is_empty())
    };
    rig.wait_until("the gate to reach the running worker", LIMIT, gated)
        .await?;
    let workload = rig.workload();
    let installed: Vec<_> = workload.list("NodeConfigItem").await?;
    let installed: Vec<_> = installed
        .iter()
        .map(|item| text(item, "/metadata/name"))
        .collect();
    assert_eq!(
        installed,
        ["controlplane-init-config", "generic-init-config"]
    );
    let spec =
        json!({"nodeconfigselector": {}, "files": [{"path": "/opt/x/y", "content": "ready"}]});
    workload.apply(&item("site", spec)).await?;
    rig.wait_until("the item", LIMIT, async || {
        Ok(workload.get("NodeConfigItem", "site").await?["status"]["applied"] == 2)
    })
    .await?;
    assert_eq!(
        availability(&rig).await?,
        available,
        "turning the handoff on disturbed a Machine"
    );

    rig.guests
        .add_file(&image_for("v1.34.3"), "/opt/x", "in the way");
    set_spec(
        &rig,
        json!({"version": "1.34", "nodeAgent": {"deadlineSeconds": 6}}),
    )
    .await?;
    for (group, old_left) in [("prod-cp", 2), ("prod-a", 1)] {
        let node = overdue_in(&rig, group).await?;
        assert!(is_tainted(&node), "{node}");
        assert_eq!(
            standing_machines(&rig).await?.intersection(&old).count(),
            old_left
        );
        let name = text(&node, "/metadata/name");
        let status = rig.get("ClusterUpgrade", "prod").await?["status"].take();
        assert_eq!(status["newNodes"], json!([{"name": name, "state": "Held"}]));
        rig.guests.host(name)?.sh("rm -f /opt/x");
    }
    arrives_at(&rig, "v1.34.3", 2).await?;
    for node in workload.list("Node").await? {
        assert!(
            !is_tainted(&node) && node["metadata"]["annotations"][CONFIGURED] == "true",
            "{node}"
        );
        let host = rig.guests.host(text(&node, "/metadata/name"))?;
        assert_eq!(host.read("/opt/x/y").as_deref(), Some("ready"));
        assert_eq!(
            host.read("/proc/sys/net/ipv4/ip_forward").as_deref(),
            Some("1\n")
        );
    }

    set_spec(&rig, json!({"nodeAgent": null})).await?;
    let off = async || {
        Ok(condition(&rig.get("ClusterUpgrade", "prod").await?, "NodeAgentReady").is_null())
    };
    rig.wait_until("the handoff to end", LIMIT, off).await?;
    assert!(
        !rig.get("KubeadmConfigTemplate", "prod-workers")
            .await?
            .to_string()
            .contains(STARTUP_TAINT)
    );
    assert!(
        items(
            &rig.get("MachineDeployment", "prod-a").await?,
            "/spec/template/spec/readinessGates"
        )
        .is_empty()
    );
    assert!(
        workload
            .list("Node")
            .await?
            .iter()
            .all(|node| node["metadata"]["annotations"][GUARDED].is_null())
    );
    rig.finish()
}

#[tokio::test]
async fn a_reboot_waits_out_a_pause_is_safe_from_remediation_and_a_scale_up_is_handed_over()
-> Result<()> {
    let (rig, shape) = (Rig::shared().await?, Shape::sized(1, &[("a", 1)]));
    rig.create_cluster(&shape).await?;
    rig.hand_off(&shape).await?;
    let (workload, worker) = (
        rig.workload(),
        rig.select("Machine", "pool=a").await?.remove(0),
    );
    let (machine, node) = (
        text(&worker, "/metadata/name"),
        text(&worker, "/status/nodeRef/name"),
    );
    let host = rig.guests.host(node)?;
    host.set_faults(|faults| faults.shutdown_delay = std::time::Duration::from_secs(86_400));
    let pause = async |paused| {
        rig.patch("Cluster", "prod", json!({"spec": {"paused": paused}}))
            .await
    };
    set_spec(&rig, json!({"approval": "Manual"})).await?;
    pause(true).await?;
    let arguments = json!([{"param": "GRUB_CMDLINE_LINUX", "value": "hugepages=4"}]);
    workload
        .apply(&item(
            "pages",
            json!({"nodeconfigselector": {}, "kernelarguments": arguments}),
        ))
        .await?;
    let is_held = async || {
        let config = workload.get("NodeConfig", node).await?;
        Ok(config["status"]["waiting"]["reason"] == "Paused" && config["spec"]["slot"].is_null())
    };
    rig.wait_until("the pause to hold the reboot", LIMIT, is_held)
        .await?;
    assert!(!host.history().contains(&"systemctl reboot".into()));
    assert!(workload.get("Node", node).await?["spec"]["unschedulable"].is_null());
    pause(false).await?;
    let is_asking = async || {
        let upgrade = rig.get("ClusterUpgrade", "prod").await?;
        Ok(upgrade["status"]["nodeChangesToApprove"].is_array())
    };
    rig.wait_until("the request for approval", LIMIT, is_asking)
        .await?;
    assert!(!host.history().contains(&"systemctl reboot".into()));
    rig.refit(&["approve", "prod", "--node-changes"])
        .await?
        .success()?;

    let going_down = async || Ok(host.history().contains(&"systemctl reboot".into()));
    rig.wait_until("the order to reboot", LIMIT, going_down)
        .await?;
    let shielded = async || {
        let machine = rig.get("Machine", machine).await?;
        anyhow::Ok(
            machine["metadata"]["annotations"]["cluster.x-k8s.io/skip-remediation"].is_string(),
        )
    };
    assert!(shielded().await?);
    // The node that is out is the cluster's whole budget, so the upgrade waits.
    set_spec(&rig, json!({"version": "1.34", "approval": "Automatic"})).await?;
    ready_reason(&rig, "ClusterUpgrade", "prod", "NodeDisrupted").await?;
    set_spec(&rig, json!({"version": "v1.33.4"})).await?;
    ready_reason(&rig, "ClusterUpgrade", "prod", "UpToDate").await?;
    host.reset();
    rig.wait_until("the shield to go", LIMIT, async || Ok(!shielded().await?))
        .await?;

    rig.patch(
        "MachineDeployment",
        "prod-a",
        json!({"spec": {"replicas": 2}}),
    )
    .await?;
    let available = async || {
        let workers = rig.select("Machine", "pool=a").await?;
        Ok(workers
            .into_iter()
            .find(|it| it["metadata"]["name"] != machine && is_true(it, "Available")))
    };
    let added = rig.wait_for("the second worker", LIMIT, available).await?;
    let host = rig.guests.host(text(&added, "/status/nodeRef/name"))?;
    assert!(
        host.read("/proc/cmdline")
            .is_some_and(|line| line.contains("hugepages=4"))
    );
    assert_eq!(host.reboots(), 1);
    rig.finish()
}
