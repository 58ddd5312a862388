//! The manager as a service: its election, probes, metrics, logs and shards.

use std::{fs, time::Duration};

use anyhow::Result;
use refit_tests::{
    cache, checkout,
    process::{Process, free_port},
    rig::{LIMIT, Management, text, tool},
};
use serde_json::{Value, json};

use crate::{
    shop::{old_contract, shop},
    support::{aim_shop, namespace, object, ready_reason},
};

async fn fetch(port: u16, path: &str) -> Option<String> {
    let reply = refit_mocks::http_client()
        .build()
        .unwrap()
        .get(format!("http://127.0.0.1:{port}{path}"))
        .send()
        .await
        .ok()?;
    reply.error_for_status().ok()?.text().await.ok()
}

async fn candidate(management: &Management, pod: &str) -> Result<(Process, u16)> {
    let spec = json!({"containers": [{"name": "manager", "image": "refit"}]});
    let mut own = object("v1", "Pod", "refit-system", pod, spec);
    own["metadata"]["labels"] = json!({"refit.dev/leader": "true"});
    management.apply(&own).await?;
    let port = free_port()?;
    let (name, listen) = (
        format!("--pod-name={pod}"),
        format!("--monitor-listen=127.0.0.1:{port}"),
    );
    let arguments = [
        "--leader-elect",
        "--lease-namespace=refit-system",
        "--log-format=json",
        &name,
        &listen,
    ];
    let process = management.spawn_manager(pod, &arguments)?;
    management
        .wait_for("it to be ready", LIMIT, async || {
            Ok(fetch(port, "/readyz").await)
        })
        .await?;
    Ok((process, port))
}

async fn sole_leader(management: &Management, pod: &str) -> Result<()> {
    let labelled = async || {
        let pods = management.select("Pod", "refit.dev/leader").await?;
        let lease = management
            .find("Lease", "refit-system/refit-manager")
            .await?
            .unwrap_or_default();
        Ok(pods.len() == 1
            && pods[0]["metadata"]["name"] == pod
            && text(&lease, "/spec/holderIdentity").starts_with(pod))
    };
    management
        .wait_until(&format!("{pod} to lead"), LIMIT, labelled)
        .await
}

#[tokio::test]
async fn a_leader_reports_its_objects_hands_over_when_stopped_and_ends_when_it_loses_the_lease()
-> Result<()> {
    let (management, _) = shop(&["v1beta1"], old_contract()).await?;
    management.kill_manager()?;
    let (mut first, port) = candidate(&management, "first").await?;
    sole_leader(&management, "first").await?;
    let (mut second, standby_port) = candidate(&management, "second").await?;
    sole_leader(&management, "first").await?;
    assert!(fetch(standby_port, "/healthz").await.is_some());
    assert!(
        fetch(standby_port, "/metrics")
            .await
            .unwrap()
            .contains("refit_leader 0")
    );

    management
        .apply_yaml(&fs::read_to_string(
            checkout().join("examples/fleet/release.yaml"),
        )?)
        .await?;
    ready_reason(
        &management,
        "PlatformRelease",
        "platform-2.1.0",
        "AwaitingApproval",
    )
    .await?;
    aim_shop(&management, "1.36").await?;
    ready_reason(&management, "ClusterUpgrade", "shop", "TemplateNotMapped").await?;
    let metrics = fetch(port, "/metrics").await.unwrap();
    let states: Vec<_> = metrics
        .lines()
        .filter(|line| line.starts_with("refit_upgrade_info"))
        .collect();
    assert!(
        matches!(states[..], [only] if only.contains(r#"phase="Blocked""#)),
        "{metrics}"
    );
    let saved = management.folder().join("metrics");
    fs::write(&saved, &metrics)?;
    assert!(
        tool("promtool")?
            .args(["check", "metrics"])
            .stdin(fs::File::open(saved)?)
            .status()?
            .success()
    );
    for file in ["alerts.yaml", "dashboard.json"] {
        let content = fs::read_to_string(checkout().join("deploy/chart/files").join(file))?;
        for name in content
            .split(|c: char| !c.is_alphanumeric() && c != '_')
            .filter(|it| it.starts_with("refit_"))
        {
            assert!(
                metrics.contains(&format!("\n{name}")),
                "{file} uses {name}, which the manager does not serve"
            );
        }
    }
    management.delete("ClusterUpgrade", "shop").await?;
    let forgotten = async || {
        Ok(!fetch(port, "/metrics")
            .await
            .unwrap()
            .contains("refit_upgrade_"))
    };
    management
        .wait_until("its series to go", LIMIT, forgotten)
        .await?;

    assert!(first.terminate(LIMIT).await?.success());
    let lease = management
        .get("Lease", "refit-system/refit-manager")
        .await?;
    assert!(
        !text(&lease, "/spec/holderIdentity").starts_with("first"),
        "{lease}"
    );
    let lines = first
        .log()
        .lines()
        .map(serde_json::from_str)
        .collect::<Result<Vec<Value>, _>>()?;
    assert!(
        lines
            .iter()
            .any(|line| line["reason"] == "TemplateNotMapped"
                && text(line, "/span/object.ref").contains("shop"))
    );
    sole_leader(&management, "second").await?;
    management
        .patch(
            "Lease",
            "refit-system/refit-manager",
            json!({"spec": {"holderIdentity": "another"}}),
        )
        .await?;
    assert_eq!(second.wait(LIMIT).await?.code(), Some(1));
    management.finish()
}

#[test]
fn the_alerts_fire_when_they_should() -> Result<()> {
    cache::run(
        tool("promtool")?
            .args(["check", "rules"])
            .arg(checkout().join("deploy/chart/files/alerts.yaml")),
    )?;
    cache::run(
        tool("promtool")?
            .args(["test", "rules"])
            .arg(checkout().join("tests/tools/alerts-test.yaml")),
    )
    .map(drop)
}

#[tokio::test]
async fn each_shard_serves_only_its_own_objects() -> Result<()> {
    let management = Management::start().await?;
    management.install_cluster_api_crds().await?;
    let spec = json!({"clusterName": "c", "providerRef": {"name": "p"}, "version": "1.34"});
    for name in ["nobodys", "blue", "green"] {
        management.apply(&namespace(name, json!({}))).await?;
        let mut upgrade = object(
            "refit.dev/v1beta1",
            "ClusterUpgrade",
            name,
            "c",
            spec.clone(),
        );
        upgrade["metadata"]["labels"] = json!({"cluster.x-k8s.io/watch-filter": name});
        management.apply(&upgrade).await?;
    }
    let shards = [
        management.spawn_manager("by-namespace", &["--namespace=blue"])?,
        management.spawn_manager("by-label", &["--watch-filter=green"])?,
    ];
    for name in ["blue/c", "green/c"] {
        ready_reason(&management, "ClusterUpgrade", name, "ClusterNotFound").await?;
    }
    tokio::time::sleep(Duration::from_secs(1)).await;
    assert_eq!(
        management.get("ClusterUpgrade", "nobodys/c").await?["status"]["observedGeneration"],
        -1
    );
    for (shard, other) in shards.iter().zip(["green", "blue"]) {
        assert!(!shard.log().contains(other), "{}", shard.log());
    }
    management.finish()
}

#[tokio::test]
async fn clusters_that_do_not_answer_delay_no_other() -> Result<()> {
    let (management, objects) = shop(&["v1beta1"], old_contract()).await?;
    management.kill_manager()?;
    let silent = tokio::net::TcpListener::bind("127.0.0.1:0").await?;
    let kubeconfig = json!({
        "clusters": [{"name": "c", "cluster": {"server": format!("http://{}", silent.local_addr()?)}}],
        "contexts": [{"name": "c", "context": {"cluster": "c"}}],
        "current-context": "c",
    });
    let secret = json!({
        "apiVersion": "v1",
        "kind": "Secret",
        "metadata": {"name": "shop-kubeconfig"},
        "stringData": {"value": kubeconfig.to_string()},
    });
    // More than the manager reconciles at once.
    let names: Vec<_> = (0..14).map(|index| format!("silent-{index}")).collect();
    for name in &names {
        management.apply(&namespace(name, json!({}))).await?;
        for mut object in objects[1..4].iter().chain([&secret]).cloned() {
            object["metadata"]["namespace"] = json!(name);
            management.apply(&object).await?;
        }
    }
    management.start_manager()?;
    let mut calls = Vec::new();
    while calls.len() < names.len() {
        calls.push(tokio::time::timeout(LIMIT, silent.accept()).await??);
    }
    aim_shop(&management, "1.36").await?;
    ready_reason(&management, "ClusterUpgrade", "shop", "TemplateNotMapped").await?;
    let upgrades = management.list("ClusterUpgrade").await?;
    let open = upgrades
        .iter()
        .filter(|upgrade| upgrade["status"]["observedGeneration"] == -1);
    assert_eq!(open.count(), names.len(), "their calls are all still open");
    management.finish()
}
