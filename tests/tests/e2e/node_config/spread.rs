//! Ten real agents on fake hosts: what a change would do to them, and how far a bad one gets.

use anyhow::Result;
use refit_agent::run::{Options, run};
use refit_mocks::host::{FakeHost, Family};
use refit_tests::rig::{is_true, text};
use serde_json::{Value, json};
use tokio::task::JoinSet;

use super::{Workload, item};

const MISSING: &str = "example.com/pause:typo";

#[tokio::test]
async fn a_change_that_breaks_new_pods_is_previewed_and_reaches_one_node_of_ten() -> Result<()> {
    let (cluster, mut agents) = (Workload::start().await?, JoinSet::new());
    let hosts: Vec<_> = (0..10).map(|_| FakeHost::new(Family::Debian)).collect();
    for (index, host) in hosts.iter().enumerate() {
        let name = format!("n{index}");
        host.set_faults(|faults| faults.missing_images.push(MISSING.into()));
        let metadata =
            json!({"name": name, "labels": {"pool": if index < 8 { "web" } else { "db" }}});
        cluster
            .apply(&json!({"apiVersion": "v1", "kind": "Node", "metadata": metadata}))
            .await?;
        let ready = json!({"conditions": [{"type": "Ready", "status": "True"}]});
        cluster.patch_status("Node", &name, ready).await?;
        let (client, process) = (cluster.client(), host.process());
        agents.spawn(async move { run(client, &name, &process, Options::default()).await });
    }
    let pause = |image| item("pause", json!({"runtimecfg": {"pauseimage": image}}));
    cluster.apply(&pause("example.com/pause:4")).await?;
    cluster
        .until("NodeConfigItem", "pause", |it| {
            it["status"]["applied"] == 10
        })
        .await?;

    let boot = json!({"nodeconfigselector": {"pool": "db"}, "kernelarguments": [{"param": "GRUB_TIMEOUT", "value": "1"}]});
    let file = cluster.folder().join("items.json");
    let list = json!({"kind": "List", "items": [pause(MISSING), item("boot", boot)]});
    std::fs::write(&file, list.to_string())?;
    let diff = [
        "node-config",
        "diff",
        "-f",
        &file.to_string_lossy(),
        "-o",
        "json",
    ];
    let preview = cluster.refit(&diff).await?.json()?;
    let summary = |node: &Value| json!([node["node"], node["forecast"], node["restarts"]]);
    assert_eq!(
        summary(&preview["nodes"][1]),
        json!(["n9", "Reboot", ["containerd"]])
    );
    assert_eq!(
        summary(&preview["nodes"][2]),
        json!(["n0", "NoReboot", ["containerd"]])
    );
    assert_eq!(
        preview["nodes"][9]["settings"],
        json!([{"setting": "runtimecfg.pauseimage", "before": "example.com/pause:4", "after": MISSING}])
    );

    cluster.apply(&pause(MISSING)).await?;
    let all_know = |it: &Value| {
        is_true(it, "Stalled") && it["status"]["waiting"][8]["reason"] == "TrialFailed"
    };
    let stalled = cluster.until("NodeConfigItem", "pause", all_know).await?;
    let cause = text(&stalled, "/status/failed/0/message");
    assert!(cause.contains("can no longer start a pod"), "{cause}");
    let restarts: Vec<_> = hosts.iter().map(|host| host.starts("containerd")).collect();
    assert_eq!(restarts, [3, 1, 1, 1, 1, 1, 1, 1, 1, 1]);
    assert!(
        !hosts[0]
            .read("/etc/containerd/config.toml")
            .unwrap()
            .contains(MISSING)
    );
    agents.shutdown().await;
    cluster.finish()
}
