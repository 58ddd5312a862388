//! The rig's own promises.

use std::{
    env, fs,
    net::TcpStream,
    process::Command,
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use refit_tests::{process::Process, rig::Management};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::json;

#[tokio::test]
async fn the_management_cluster_validates_refits_kinds_and_records_writes() -> Result<()> {
    let management = Management::start().await?;
    let provider = |spec| {
        let (api_version, metadata) = ("cluster.shturval.tech/v1beta1", json!({"name": "dc1"}));
        json!({"apiVersion": api_version, "kind": "InfrastructureProvider", "metadata": metadata, "spec": spec})
    };
    management
        .apply(&provider(json!({"type": "external"})))
        .await?;
    let refusal = management
        .apply(&provider(json!({"type": "external", "typo": 1})))
        .await
        .unwrap_err();
    assert!(format!("{refusal:#}").contains("typo"), "{refusal:#}");

    let writes = management.writes()?;
    let first = writes
        .iter()
        .find(|write| write.resource == "infrastructureproviders")
        .unwrap();
    assert_eq!(
        (&*first.user, &*first.name, first.code, first.is_by_refit()),
        ("admin", "dc1", 201, false)
    );

    let timeout = management
        .wait_until("nothing", Duration::ZERO, async || Ok(false))
        .await
        .unwrap_err()
        .to_string();
    let folder = management.folder().to_owned();
    assert!(
        timeout.contains("InfrastructureProvider default/dc1"),
        "{timeout}"
    );
    assert!(timeout.contains(folder.to_str().unwrap()), "{timeout}");
    management.finish()?;
    assert!(!folder.exists());
    Ok(())
}

/// Runs itself again as the process that is killed.
#[tokio::test]
async fn servers_end_with_a_test_that_is_killed() -> Result<()> {
    const REPORT_TO: &str = "REFIT_RIG_REPORT_TO";
    if let Some(report) = env::var_os(REPORT_TO) {
        let management = Management::start().await?;
        fs::write(
            report,
            format!(
                "{} {}",
                management.endpoint(),
                management.folder().display()
            ),
        )?;
        return std::future::pending().await;
    }
    let scratch = tempfile::tempdir()?;
    let report = scratch.path().join("report");
    let mut command = Command::new(env::current_exe()?);
    command
        .args(["--exact", "rig::servers_end_with_a_test_that_is_killed"])
        .env(REPORT_TO, &report);
    let mut victim = Process::spawn(&mut command, &scratch.path().join("log"))?;
    eventually("the server to start", || {
        victim.ensure_running()?;
        Ok(fs::metadata(&report).is_ok_and(|file| file.len() > 0))
    })
    .await?;
    let report = fs::read_to_string(report)?;
    let (endpoint, folder) = report.split_once(' ').unwrap();
    TcpStream::connect(endpoint)?;

    kill_process(
        Pid::from_raw(victim.id().try_into()?).unwrap(),
        Signal::KILL,
    )?;
    eventually("the server to end", || {
        Ok(TcpStream::connect(endpoint).is_err())
    })
    .await?;
    assert!(fs::metadata(format!("{folder}/etcd.log"))?.len() > 0);
    Ok(fs::remove_dir_all(folder)?)
}

async fn eventually(what: &str, mut probe: impl FnMut() -> Result<bool>) -> Result<()> {
    let deadline = Instant::now() + Duration::from_secs(300);
    while !probe()? {
        ensure!(Instant::now() < deadline, "gave up waiting for {what}");
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
    Ok(())
}
