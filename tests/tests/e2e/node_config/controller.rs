use std::time::{Duration, Instant};

use anyhow::Result;
use futures::{StreamExt, TryStreamExt, stream};
use kube::{Api, api::DeleteParams};
use refit_crds::node::handoff::{CONFIGURED, DISRUPTED};
use refit_tests::rig::{condition, is_true, items, text};
use serde_json::{Value, json};

use super::{CONTROLLER, LIMIT, Workload, item};

fn motd(content: &str) -> Value {
    item(
        "motd",
        json!({"nodeconfigselector": {"pool": "web"}, "files": [{"path": "/etc/motd", "content": content}]}),
    )
}

/// Two configured nodes, and an item for which the agent of `a` has asked to reboot.
async fn with_a_reboot_pending(
    cluster: &Workload,
    prepare: impl AsyncFnOnce() -> Result<()>,
) -> Result<()> {
    for name in ["a", "b"] {
        cluster.join(name, json!({})).await?;
        cluster.report_applied(name, 0).await?;
        cluster
            .until("Node", name, |node| node["spec"]["taints"].is_null())
            .await?;
    }
    prepare().await?;
    cluster
        .apply(&item(
            "boot",
            json!({"kernelarguments": [{"param": "GRUB_TIMEOUT", "value": "1"}]}),
        ))
        .await?;
    ask_to_reboot(cluster, "a").await
}

async fn ask_to_reboot(cluster: &Workload, name: &str) -> Result<()> {
    let revision = cluster.revision(name, 1).await?;
    let request = json!({"revision": revision, "kind": "Reboot", "bootId": "first", "reason": "GRUB_TIMEOUT"});
    let status =
        json!({"phase": "NeedsDisruption", "observedRevision": revision, "request": request});
    cluster
        .patch_status("NodeConfig", name, status)
        .await
        .map(drop)
}

fn is_granted(config: &Value) -> bool {
    config["spec"]["grant"]["kind"] == "Reboot"
}

#[tokio::test]
async fn items_reach_their_nodes_are_counted_and_release_new_nodes() -> Result<()> {
    let cluster = Workload::start().await?;
    let mut published = motd("hello");
    published["metadata"]["finalizers"] = json!(["node.shturval.tech/finalizer"]);
    cluster.apply(&published).await?;
    for (name, pool) in [("a", "web"), ("b", "web"), ("c", "db")] {
        cluster.join(name, json!({"pool": pool})).await?;
    }
    cluster.report_applied("a", 1).await?;
    let node = cluster
        .until("Node", "a", |node| {
            node["metadata"]["annotations"][CONFIGURED] == "true"
        })
        .await?;
    assert!(node["spec"]["taints"].is_null(), "{node}");
    let config = cluster.get("NodeConfig", "a").await?;
    assert_eq!(config["spec"]["config"]["files"][0]["content"], "hello");
    assert_eq!(
        config["metadata"]["ownerReferences"][0]["uid"],
        node["metadata"]["uid"]
    );

    let errors = json!([{"section": "files", "key": "/etc/motd", "message": "the disk is full"}]);
    let failed = json!({"phase": "Failed", "observedRevision": cluster.revision("b", 1).await?, "errors": errors});
    cluster.patch_status("NodeConfig", "b", failed).await?;
    let stalled = cluster
        .until("NodeConfigItem", "motd", |item| is_true(item, "Stalled"))
        .await?;
    assert_eq!(
        [&stalled["status"]["applied"], &stalled["status"]["planned"]],
        [1, 2]
    );
    assert_eq!(
        stalled["status"]["failed"],
        json!([{"node": "b", "reason": "Failed", "message": "the disk is full"}])
    );
    let named =
        |node: &Value| node["metadata"]["annotations"][CONFIGURED] == "Failed: the disk is full";
    assert_eq!(
        items(&cluster.until("Node", "b", named).await?, "/spec/taints").len(),
        1
    );

    cluster.report_applied("b", 1).await?;
    cluster
        .until("NodeConfigItem", "motd", |item| {
            is_true(item, "Ready") && item["status"]["applied"] == 2
        })
        .await?;
    let rendered = cluster
        .refit(&["node-config", "render", "--node", "a", "-o", "json"])
        .await?
        .json()?;
    assert_eq!(rendered["spec"], config["spec"]["config"]);

    cluster.delete("NodeConfigItem", "motd").await?;
    cluster
        .wait_until("the item to go", LIMIT, async || {
            Ok(cluster.list("NodeConfigItem").await?.is_empty())
        })
        .await?;
    cluster.finish()
}

#[tokio::test]
async fn n4_a_disruption_budget_holds_the_drain_until_it_allows() -> Result<()> {
    let mut cluster = Workload::start().await?;
    cluster.start_controllers(&["disruption"])?;
    let protect = async || {
        for (name, node) in [("db-0", "a"), ("db-1", "b")] {
            let spec = json!({"nodeName": node, "containers": [{"name": "db", "image": "db"}]});
            let metadata = json!({"name": name, "labels": {"app": "db"}});
            cluster
                .apply(
                    &json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}),
                )
                .await?;
            let running =
                json!({"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]});
            cluster.patch_status("Pod", name, running).await?;
        }
        let spec = json!({"minAvailable": 2, "selector": {"matchLabels": {"app": "db"}}});
        let budget = json!({"apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "metadata": {"name": "quorum"}, "spec": spec});
        cluster.apply(&budget).await?;
        cluster
            .until("PodDisruptionBudget", "quorum", |it| {
                it["status"]["currentHealthy"] == 2
            })
            .await
            .map(drop)
    };
    with_a_reboot_pending(&cluster, protect).await?;

    let config = cluster
        .until("NodeConfig", "a", |it| {
            it["status"]["waiting"]["reason"] == "EvictionRefused"
        })
        .await?;
    let message = text(&config, "/status/waiting/message");
    assert!(
        message.contains("default/db-0") && message.contains("quorum"),
        "{message}"
    );
    cluster
        .until("NodeConfigItem", "boot", |item| {
            text(condition(item, "Ready"), "/message").contains("quorum")
        })
        .await?;
    cluster.restart_controller().await?;
    let refusals = || {
        Ok::<_, anyhow::Error>(
            cluster
                .writes()?
                .iter()
                .filter(|it| it.resource == "pods/eviction" && it.code == 429)
                .count(),
        )
    };
    let before = refusals()?;
    cluster
        .wait_until("another refusal", LIMIT, async || Ok(refusals()? > before))
        .await?;
    assert!(!is_granted(&cluster.get("NodeConfig", "a").await?));
    assert!(cluster.get("Pod", "db-0").await?["metadata"]["deletionTimestamp"].is_null());

    cluster
        .patch(
            "PodDisruptionBudget",
            "quorum",
            json!({"spec": {"minAvailable": 1}}),
        )
        .await?;
    cluster
        .until("Pod", "db-0", |pod| {
            pod["metadata"]["deletionTimestamp"].is_string()
        })
        .await?;
    let config = cluster
        .until("NodeConfig", "a", |it| {
            text(it, "/status/waiting/message").contains("to end")
        })
        .await?;
    assert!(!is_granted(&config), "the pod is still running");
    let pods = Api::<k8s_openapi::api::core::v1::Pod>::namespaced(cluster.client(), "default");
    pods.delete("db-0", &DeleteParams::default().grace_period(0))
        .await?;
    cluster.until("NodeConfig", "a", is_granted).await?;
    assert_eq!(
        cluster.get("Node", "a").await?["spec"]["unschedulable"],
        true
    );

    cluster.boot("a", "second").await?;
    cluster.report_applied("a", 1).await?;
    let node = cluster
        .until("Node", "a", |node| node["spec"]["unschedulable"].is_null())
        .await?;
    assert!(node["metadata"]["annotations"][DISRUPTED].is_null());
    cluster.revision("b", 1).await?;
    assert!(
        !cluster
            .writes()?
            .iter()
            .any(|it| it.user == CONTROLLER && it.resource == "pods")
    );
    cluster.finish()
}

#[tokio::test]
async fn a_pod_that_tolerates_the_cordon_is_evicted_once_and_a_standby_takes_over() -> Result<()> {
    let mut cluster = Workload::start().await?;
    let pod = |name: &str| {
        let spec = json!({"nodeName": "a", "tolerations": [{"operator": "Exists"}], "containers": [{"name": "app", "image": "app"}]});
        json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name, "finalizers": ["example.com/slow"]}, "spec": spec})
    };
    let start_pod = async || {
        cluster.apply(&pod("first")).await?;
        // A pod's age is in whole seconds.
        tokio::time::sleep(Duration::from_secs(1)).await;
        Ok(())
    };
    with_a_reboot_pending(&cluster, start_pod).await?;
    let is_evicted = |pod: &Value| pod["metadata"]["deletionTimestamp"].is_string();
    cluster.until("Pod", "first", is_evicted).await?;
    cluster.apply(&pod("successor")).await?;

    let standby = Workload::spawn(&cluster.api, "standby").await?;
    let says = |words: &str| Ok(standby.log().contains(words));
    cluster
        .wait_until("the standby", LIMIT, async || says("waiting to lead"))
        .await?;
    cluster
        .patch("Pod", "first", json!({"metadata": {"finalizers": null}}))
        .await?;
    assert!(!says("is running")?);
    let mut leader = std::mem::replace(&mut cluster.controller, standby);
    leader.terminate(LIMIT).await?;
    let pods = Api::<k8s_openapi::api::core::v1::Pod>::namespaced(cluster.client(), "default");
    pods.delete_opt("first", &DeleteParams::default().grace_period(0))
        .await?;
    cluster.until("NodeConfig", "a", is_granted).await?;
    assert!(!is_evicted(&cluster.get("Pod", "successor").await?));
    cluster.finish()
}

#[tokio::test]
async fn n1_the_slot_of_a_recreated_node_is_freed_with_an_event() -> Result<()> {
    let cluster = Workload::start().await?;
    with_a_reboot_pending(&cluster, async || Ok(())).await?;
    cluster.until("NodeConfig", "a", is_granted).await?;
    cluster.delete("Node", "a").await?;
    ask_to_reboot(&cluster, "b").await?;
    cluster.join("a", json!({})).await?;

    cluster.until("NodeConfig", "b", is_granted).await?;
    let spec = &cluster.get("NodeConfig", "a").await?["spec"];
    assert!(spec["slot"].is_null() && spec["grant"].is_null(), "{spec}");
    let freed =
        |event: &Value| event["reason"] == "SlotFreed" && event["involvedObject"]["name"] == "a";
    cluster
        .wait_until("the event", LIMIT, async || {
            Ok(cluster.list("Event").await?.iter().any(freed))
        })
        .await?;
    cluster.finish()
}

#[tokio::test]
async fn a_change_costs_one_write_a_node_and_a_settled_cluster_none() -> Result<()> {
    let count: usize = std::env::var("REFIT_NODES").map_or(Ok(40), |count| count.parse())?;
    let names: Vec<_> = (0..count).map(|index| format!("n{index:03}")).collect();
    let mut cluster = Workload::start().await?;
    let join = async |name: &String| {
        cluster.join(name, json!({"pool": "web"})).await?;
        cluster.report_applied(name, 0).await?;
        cluster
            .until("Node", name, |node| node["spec"]["taints"].is_null())
            .await
            .map(drop)
    };
    stream::iter(&names)
        .map(join)
        .buffer_unordered(32)
        .try_collect::<()>()
        .await?;
    let writes = |cluster: &Workload, resource: &str| {
        let made = cluster
            .writes()?
            .into_iter()
            .filter(|it| it.user == CONTROLLER && it.code < 300 && it.resource != "leases");
        anyhow::Ok(made.filter(|it| it.resource.starts_with(resource)).count())
    };
    let before = (writes(&cluster, "nodeconfigs")?, writes(&cluster, "nodes")?);

    cluster.apply(&motd("hello")).await?;
    let start = Instant::now();
    stream::iter(&names)
        .map(|name| cluster.report_applied(name, 1))
        .buffer_unordered(32)
        .try_collect::<()>()
        .await?;
    println!("applied on {count} nodes in {:?}", start.elapsed());
    cluster
        .until("NodeConfigItem", "motd", |item| {
            is_true(item, "Ready") && item["status"]["applied"] == count
        })
        .await?;
    assert_eq!(
        (writes(&cluster, "nodeconfigs")?, writes(&cluster, "nodes")?),
        (before.0 + count, before.1)
    );

    // Neither a restart nor a heartbeat is a reason to write. The new Node shows that the controller is up.
    cluster.restart_controller().await?;
    let settled = writes(&cluster, "")?;
    let heartbeat =
        json!([{"type": "Ready", "status": "True", "lastHeartbeatTime": "2030-01-01T00:00:00Z"}]);
    cluster
        .patch_status("Node", &names[0], json!({"conditions": heartbeat}))
        .await?;
    cluster
        .apply(&json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": "late"}}))
        .await?;
    cluster
        .until("Node", "late", |node| {
            node["metadata"]["annotations"][CONFIGURED].is_string()
        })
        .await?;
    tokio::time::sleep(Duration::from_secs(2)).await;
    assert_eq!(
        writes(&cluster, "")?,
        settled + 2,
        "only the new node's NodeConfig and annotation"
    );
    cluster.finish()
}
