//! Upgrades in place, through real Cluster API's hooks and the real agent.

use std::time::Duration;

use anyhow::Result;
use jiff::Timestamp;
use refit_mocks::host::FakeHost;
use refit_tests::rig::{LIMIT, Options, Rig, Shape, image_for, items, text};
use serde_json::{Value, json};

use crate::support::{
    arrives_at, finding, map_next_minor, ready_message, ready_reason, set_spec, standing_machines,
};

const TARGET: &str = "v1.34.3";

async fn set_source(rig: &Rig, mut entry: Value) -> Result<()> {
    entry["kubeVersion"] = json!(TARGET);
    rig.patch(
        "InfrastructureProvider",
        "dc1",
        json!({"spec": {"sources": [entry]}}),
    )
    .await
    .map(drop)
}

/// The cluster with its agents, whose hosts can fetch the target.
async fn start(shape: &Shape, in_place: bool) -> Result<(Rig, Vec<FakeHost>)> {
    let rig = Rig::on_with(
        "vsphere",
        Options {
            in_place,
            shared: !in_place,
            ..Options::default()
        },
    )
    .await?;
    rig.enable_hooks()?;
    rig.create_cluster(shape).await?;
    rig.hand_off(shape).await?;
    set_source(&rig, json!(FakeHost::source_of(TARGET))).await?;
    let nodes = rig.workload().list("Node").await?;
    let hosts = nodes
        .iter()
        .map(|node| rig.guests.host(text(node, "/metadata/name")))
        .collect::<Result<Vec<_>>>()?;
    hosts.iter().for_each(|host| host.serve_version(TARGET));
    Ok((rig, hosts))
}

/// Every Machine is one that was there at the start, and Cluster API finds it up to date.
async fn kept_every_node(rig: &Rig, shape: &Shape, nodes: usize, since: Timestamp) -> Result<()> {
    arrives_at(rig, TARGET, nodes).await?;
    rig.wait_available(shape).await?;
    assert!(
        rig.list("Machine")
            .await?
            .iter()
            .all(|machine| machine["spec"]["version"] == TARGET)
    );
    let created = rig
        .writes()?
        .into_iter()
        .filter(|write| write.resource == "machines" && write.code == 201 && write.at > since);
    assert_eq!(
        (
            created.count(),
            rig.vms_seen().await?.len(),
            standing_machines(rig).await?.len()
        ),
        (0, nodes, nodes)
    );
    for (kind, name) in [
        ("KubeadmControlPlane", "prod-cp"),
        ("MachineDeployment", "prod-a"),
    ] {
        let group = rig.get(kind, name).await?;
        assert_eq!(
            group["spec"]["rollout"]["strategy"]["rollingUpdate"]["maxSurge"],
            1
        );
        assert!(group["metadata"]["annotations"]["cluster.x-k8s.io/paused"].is_null());
    }
    Ok(())
}

#[tokio::test]
async fn three_control_planes_and_their_workers_keep_their_vms_and_move_their_templates()
-> Result<()> {
    let shape = Shape::sized(3, &[("a", 2)]);
    let (rig, hosts) = start(&shape, true).await?;
    let since = Timestamp::now();
    set_spec(&rig, json!({"version": "1.34", "strategy": "InPlace"})).await?;
    let upgraded = || {
        hosts
            .iter()
            .filter(|host| host.kubelet_version().as_deref() == Some(TARGET))
            .count()
    };
    for count in [1, 4] {
        let cordoned = async || {
            let nodes = rig.workload().list("Node").await?;
            assert!(
                nodes
                    .iter()
                    .filter(|node| node["spec"]["unschedulable"] == true)
                    .count()
                    <= 1
            );
            Ok(upgraded() >= count)
        };
        rig.wait_until("the next node", LIMIT, cordoned).await?;
        rig.restart_manager()?;
    }
    kept_every_node(&rig, &shape, 5, since).await?;
    let applies = hosts.iter().filter(|host| {
        host.history()
            .iter()
            .any(|line| line.contains("upgrade apply"))
    });
    assert_eq!(applies.count(), 1);
    assert!(
        rig.list("RefitMachine")
            .await?
            .iter()
            .all(|machine| machine["spec"]["template"] == image_for(TARGET))
    );
    rig.finish()
}

#[tokio::test]
async fn a_single_control_plane_is_kept_through_its_outage_and_a_wrong_checksum_touches_no_node()
-> Result<()> {
    let shape = Shape::sized(1, &[("a", 1)]);
    let (rig, hosts) = start(&shape, true).await?;
    let since = Timestamp::now();
    map_next_minor(&rig, &[]).await?;
    let mut wrong = json!(FakeHost::source_of(TARGET));
    wrong["binaries"]["sha256"]["kubelet"] = json!("0".repeat(64));
    set_source(&rig, wrong).await?;
    set_spec(&rig, json!({"version": "1.34", "strategy": "InPlace"})).await?;
    let refused = ready_reason(&rig, "ClusterUpgrade", "prod", "InPlaceRefused").await?;
    assert!(
        ready_message(&refused).contains("wrong checksum"),
        "{refused}"
    );
    assert!(
        hosts
            .iter()
            .all(|host| host.read("/usr/bin/kubeadm").as_deref() == Some("kubeadm v1.33.4"))
    );
    assert!(
        rig.workload()
            .list("Node")
            .await?
            .iter()
            .all(|node| node["spec"]["unschedulable"] != true)
    );

    set_source(&rig, json!(FakeHost::source_of(TARGET))).await?;
    let applied = async || {
        Ok(hosts
            .iter()
            .flat_map(FakeHost::history)
            .any(|line| line.contains("upgrade apply")))
    };
    rig.wait_until("kubeadm to replace the API server", LIMIT, applied)
        .await?;
    rig.interrupt_workload(Duration::from_secs(10)).await?;
    kept_every_node(&rig, &shape, 2, since).await?;
    let upgrade = rig.get("ClusterUpgrade", "prod").await?;
    assert!(
        items(&upgrade, "/status/groups")
            .iter()
            .all(|group| group["nextNode"] == "Fails")
    );
    assert!(
        text(finding(&upgrade, "NextNodeUnfit"), "/message")
            .ends_with("holds v1.33.4, not v1.34.3")
    );
    rig.finish()
}

#[tokio::test]
async fn hooks_that_are_switched_off_block_with_a_remedy() -> Result<()> {
    let (rig, _) = start(&Shape::sized(1, &[("a", 1)]), false).await?;
    set_spec(&rig, json!({"version": "1.34", "strategy": "InPlace"})).await?;
    let blocked = ready_reason(&rig, "ClusterUpgrade", "prod", "InPlaceUnavailable").await?;
    assert!(
        text(finding(&blocked, "InPlaceUnavailable"), "/remedy")
            .contains("EXP_IN_PLACE_UPDATES=true")
    );
    assert_eq!(rig.refit(&["plan", "prod"]).await?.code, Some(3));
    assert_eq!(
        rig.get("KubeadmControlPlane", "prod-cp").await?["spec"]["version"],
        "v1.33.4"
    );
    rig.finish()
}
