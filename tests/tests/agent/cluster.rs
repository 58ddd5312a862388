//! `run` against a real API server, with the test in the controller's part.

use anyhow::Result;
use refit_agent::run::{Options, run};
use refit_planner::node::{seal::seal, secrets::hide};
use refit_tests::rig::Management;
use tokio::task::JoinHandle;

use super::*;

const OPTIONS: Options = Options {
    drift_interval: Duration::from_millis(300),
    retry: Duration::from_millis(100),
};

pub fn start(api: &Management, node: &str, host: &FakeHost) -> JoinHandle<Result<()>> {
    let (client, node, process) = (api.client(), node.to_owned(), host.process());
    tokio::spawn(async move { run(client, &node, &process, OPTIONS).await })
}

pub async fn status_with(
    api: &Management,
    node: &str,
    holds: impl Fn(&Value) -> bool,
) -> Result<Value> {
    let probe =
        async || Ok(Some(api.get("NodeConfig", node).await?["status"].take()).filter(&holds));
    api.wait_for(
        &format!("the status of {node}"),
        Duration::from_secs(60),
        probe,
    )
    .await
}

pub async fn phase(api: &Management, node: &str, phase: &str) -> Result<Value> {
    let revision = api.get("NodeConfig", node).await?["spec"]["revision"].take();
    status_with(api, node, |status| {
        status["phase"] == phase && status["observedRevision"] == revision
    })
    .await
}

/// Creates the NodeConfig if need be, and sends `wanted` sealed for the agent's key.
pub async fn send(api: &Management, node: &str, wanted: &Wanted) -> Result<()> {
    let object = |spec| json!({"apiVersion": "node.shturval.tech/v1beta2", "kind": "NodeConfig", "metadata": {"name": node}, "spec": spec});
    if api.find("NodeConfig", node).await?.is_none() {
        api.apply(&object(json!({"nodeUID": "1"}))).await?;
    }
    let status = status_with(api, node, |status| {
        status["publicKey"]
            .as_str()
            .is_some_and(|key| !key.is_empty())
    })
    .await?;
    let (config, hidden) = hide(&wanted.config);
    let sealed = seal(
        &hidden,
        &wanted.revision,
        status["publicKey"].as_str().unwrap(),
    );
    api.apply(&object(
        json!({"nodeUID": "1", "revision": wanted.revision, "config": config, "sealed": sealed}),
    ))
    .await
    .map(drop)
}

/// Lets the agent on `host` check for drift twice more. Its item must look up a package.
async fn more_passes(host: &FakeHost) {
    let seen = host.history().len();
    while host.history().len() < seen + 3 {
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
}

#[tokio::test]
async fn n3_an_agent_that_restarts_before_its_reboot_finishes_nothing_and_reboots_once()
-> Result<()> {
    let (api, host) = (Management::start().await?, FakeHost::new(Family::Debian));
    host.set_faults(|faults| faults.shutdown_delay = Duration::from_secs(60));
    let (first, old_boot) = (start(&api, "a", &host), host.boot_id());
    send(
        &api,
        "a",
        &item(
            json!({"kernelarguments": [{"param": "GRUB_CMDLINE_LINUX", "value": "hugepages=4"}]}),
        ),
    )
    .await?;
    let request = phase(&api, "a", "NeedsDisruption").await?["request"].take();
    assert_eq!(
        (&request["kind"], &request["bootId"]),
        (&json!("Reboot"), &json!(old_boot))
    );
    assert!(!text(&host, "/etc/default/grub").contains("hugepages"));

    api.patch("NodeConfig", "a", json!({"spec": {"grant": request}}))
        .await?;
    let orders = || {
        host.history()
            .iter()
            .filter(|line| *line == "systemctl reboot")
            .count()
    };
    api.wait_until("the order to reboot", Duration::from_secs(60), async || {
        Ok(orders() > 0)
    })
    .await?;
    first.abort();
    // Only the second agent can put this right, which shows that it has made its pass.
    api.patch_status("NodeConfig", "a", json!({"message": "stale"}))
        .await?;
    let second = start(&api, "a", &host);
    let status = status_with(&api, "a", |status| status["message"] != "stale").await?;
    assert_eq!(
        (
            &status["phase"],
            &status["request"],
            &status["appliedRevision"]
        ),
        (&json!("Rebooting"), &request, &json!(""))
    );

    host.advance(Duration::from_secs(60));
    second.await??;
    let third = start(&api, "a", &host);
    let status = phase(&api, "a", "Applied").await?;
    assert_eq!(
        (&status["bootId"], &status["request"]),
        (&json!(host.boot_id()), &Value::Null)
    );
    assert_eq!((host.reboots(), orders()), (1, 1));
    third.abort();
    api.finish()
}

#[tokio::test]
async fn agents_report_waits_and_failures_repair_drift_and_write_nothing_once_settled() -> Result<()>
{
    let api = Management::start().await?;
    let hosts: Vec<_> = (0..10)
        .map(|number| (format!("n{number}"), FakeHost::new(FAMILIES[number % 2])))
        .collect();
    let agents: Vec<_> = hosts
        .iter()
        .map(|(node, host)| start(&api, node, host))
        .collect();
    let spec = json!({"packages": [{"name": "jq"}], "files": [{"path": "/opt/x/y", "contentFrom": {"name": "s", "key": "k"}}]});
    let wanted = load(spec, json!({"k": "the-secret-value"}))?;
    let [(_, locked), (_, blocked), ..] = &hosts[..] else {
        unreachable!()
    };
    locked.set_faults(|faults| faults.package_lock = DAY);
    blocked.write("/opt/x", "in the way");
    for (node, _) in &hosts {
        send(&api, node, &wanted).await?;
    }
    status_with(&api, "n0", |status| {
        status["phase"] == "Applying" && status["message"].to_string().contains("lock")
    })
    .await?;
    let errors = phase(&api, "n1", "Failed").await?["errors"].take();
    assert_eq!(
        (&errors[0]["section"], &errors[0]["key"]),
        (&json!("files"), &json!("/opt/x/y"))
    );
    locked.advance(DAY);
    blocked.sh("rm -f /opt/x");
    for (node, host) in &hosts {
        assert_eq!(phase(&api, node, "Applied").await?["errors"], Value::Null);
        assert_eq!(text(host, "/opt/x/y"), "the-secret-value");
    }
    assert!(
        !json!(api.list("NodeConfig").await?)
            .to_string()
            .contains("the-secret-value")
    );

    more_passes(locked).await;
    let api_writes = || {
        anyhow::Ok(
            api.writes()?
                .iter()
                .filter(|write| write.resource.starts_with("nodeconfigs"))
                .count(),
        )
    };
    let before = (api_writes()?, locked.writes());
    blocked.write("/opt/x/y", "drifted");
    api.wait_until("the repair", Duration::from_secs(60), async || {
        Ok(text(blocked, "/opt/x/y") != "drifted")
    })
    .await?;
    more_passes(locked).await;
    assert_eq!((api_writes()?, locked.writes()), before);
    agents.iter().for_each(JoinHandle::abort);
    api.finish()
}
