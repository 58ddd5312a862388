//! The making of templates on vcsim while the manager is killed. The test plays a build's guest.

use std::fs;

use anyhow::{Context, Result};
use refit_mocks::{guest::Probe, platform::Platform};
use refit_tests::{
    images::{ImageServer, Midway, ova, sha256},
    rig::{LIMIT, ProofSite, items, text},
    vcsim::Fault,
};
use serde_json::{Value, json};

use super::{gone, node_image};
use crate::support::{ready_message, ready_reason};

/// No VM, no lien, and these templates.
async fn holds_only(site: &ProofSite, names: &[&str]) -> Result<()> {
    assert!(site.vcsim.vms().await?.is_empty());
    assert_eq!(
        Vec::from_iter(site.vcsim.templates().await?.into_iter().map(|it| it.name)),
        names
    );
    for (kind, name) in [("InfrastructureProvider", "dc1"), ("Secret", "dc1-login")] {
        assert!(
            items(
                &site.management.get(kind, name).await?,
                "/metadata/finalizers"
            )
            .is_empty()
        );
    }
    Ok(())
}

#[tokio::test]
async fn an_import_survives_kills_and_a_failed_one_leaves_nothing() -> Result<()> {
    let (site, server) = (
        ProofSite::start(&["base"], json!({})).await?,
        ImageServer::start().await?,
    );
    let (ProofSite { management, vcsim }, import) = (&site, server.publish("node.ova", ova()));
    let wrong = json!({"import": {"url": import["url"], "sha256": "0".repeat(64)}});
    management.apply(&node_image("a", "v1.35.1", wrong)).await?;
    let failed = ready_reason(management, "NodeImage", "a", "Failed").await?;
    assert!(
        ready_message(&failed).contains(text(&import, "/sha256")),
        "{failed}"
    );
    holds_only(&site, &["base"]).await?;

    // Killed in the upload, and then with the last call's reply lost.
    server.set(Midway::Stalls);
    management
        .patch("NodeImage", "a", json!({"spec": {"import": import}}))
        .await?;
    let is_halfway = async || {
        Ok(
            management.get("NodeImage", "a").await?["status"]["attempt"]["bytesRead"]
                == ova().len() / 2,
        )
    };
    management
        .wait_until("half of the image", LIMIT, is_halfway)
        .await?;
    assert_eq!(vcsim.vms().await?.len(), 1);
    vcsim.inject("MarkAsTemplate", 1, Fault::LostReply).await?;
    server.set(Midway::GoesOn);
    management.restart_manager()?;
    ready_reason(management, "NodeImage", "a", "Ready").await?;
    holds_only(&site, &["a", "base"]).await?;
    assert_eq!(server.downloads(), 3);
    let another = management
        .patch(
            "NodeImage",
            "a",
            json!({"spec": {"import": {"sha256": "1".repeat(64)}}}),
        )
        .await;
    assert!(
        format!("{another:?}").contains("make a new NodeImage"),
        "{another:?}"
    );

    let rival = node_image(
        "b",
        "v1.35.2",
        json!({"import": import, "templateName": "base"}),
    );
    management.apply(&rival).await?;
    assert!(
        ready_message(&ready_reason(management, "NodeImage", "b", "Failed").await?)
            .contains("another template")
    );
    management.delete("NodeImage", "b").await?;

    // Deleted in the upload, while the manager is down.
    server.set(Midway::Stalls);
    management
        .apply(&node_image("c", "v1.35.2", json!({"import": import})))
        .await?;
    management
        .wait_until("the upload", LIMIT, async || {
            Ok(!vcsim.vms().await?.is_empty())
        })
        .await?;
    management.kill_manager()?;
    management.delete("NodeImage", "c").await?;
    management.start_manager()?;
    gone(management, "c").await?;
    holds_only(&site, &["a", "base"]).await?;

    let file = management.folder().join("node.ova");
    fs::write(&file, ova())?;
    let upload = async |sha256: &str| {
        let words = [
            "image",
            "import",
            file.to_str().unwrap(),
            "--kube-version",
            "v1.35.2",
            "--sha256",
            sha256,
        ];
        management.refit(&words).await
    };
    let refused = upload(&"0".repeat(64)).await?;
    assert!(
        refused.code == Some(1) && refused.stderr.contains("the image's SHA-256 is"),
        "{refused:?}"
    );
    holds_only(&site, &["a", "base"]).await?;
    upload(&sha256(&ova())).await?.success()?;
    holds_only(&site, &["a", "base", "kube-v1.35.2"]).await?;

    let retention = json!({"spec": {"retention": {"keep": 0, "minAgeDays": 0}}});
    management
        .patch("InfrastructureProvider", "dc1", retention)
        .await?;
    ready_reason(management, "NodeImage", "a", "Retired").await?;
    holds_only(&site, &["base", "kube-v1.35.2"]).await?;
    site.management.finish()
}

/// Waits for the build's VM. Gives its name, and where and how it reports.
async fn guest(site: &ProofSite) -> Result<(String, Probe)> {
    let has_booted = async || {
        Ok(site.management.get("NodeImage", "a").await?["status"]["attempt"]["booted"] == true)
    };
    site.management
        .wait_until("the build's VM", LIMIT, has_booted)
        .await?;
    let vm = site.vcsim.vms().await?.pop().context("no VM")?;
    let config: Value = serde_saphyr::from_str(&vm.user_data.unwrap_or_default())?;
    let file = |name| {
        let mut files = items(&config, "/write_files").iter();
        files
            .find(|it| text(it, "/path").ends_with(name))
            .map(|it| text(it, "/content").to_owned())
            .unwrap()
    };
    Ok((
        vm.name,
        Probe {
            url: file("/url"),
            token: file("/token"),
        },
    ))
}

#[tokio::test]
async fn a_build_counts_only_with_a_good_report_and_survives_kills() -> Result<()> {
    let site = ProofSite::start(&["base"], json!({})).await?;
    let ProofSite { management, vcsim } = &site;
    let attempt = async |command: &str| {
        let spec = json!({"build": {"base": "base", "commands": [command]}});
        management.apply(&node_image("a", "v1.35.1", spec)).await?;
        ready_reason(management, "NodeImage", "a", "Building").await?;
        guest(&site).await
    };
    let fails = async |words: &str| {
        let failed = ready_reason(management, "NodeImage", "a", "Failed").await?;
        assert!(ready_message(&failed).contains(words), "{failed}");
        holds_only(&site, &["base"]).await
    };
    let (_, first) = attempt("false").await?;
    first.post("100\nE: no mirror").await?;
    fails("status 100:\nE: no mirror").await?;
    vcsim.power_off(&attempt("poweroff").await?.0).await?;
    fails("stopped before it reported").await?;

    let (vm, probe) = attempt("true").await?;
    assert_eq!(first.post("0\n").await?, 403);
    let fetch = refit_mocks::http_client()
        .build()?
        .get(&probe.url)
        .bearer_auth(&probe.token);
    let rest = fetch
        .header("range", "bytes=1-")
        .send()
        .await?
        .bytes()
        .await?;
    assert!(rest[..] == fs::read(management.bin().join("refit-agent"))?[1..]);
    for _ in 0..2 {
        management.restart_manager()?;
        let is_heard = async || Ok(probe.post("0\n").await.ok() == Some(204));
        management
            .wait_until("the report to be taken", LIMIT, is_heard)
            .await?;
    }
    vcsim
        .inject("CreateSnapshot_Task", 1, Fault::LostReply)
        .await?;
    vcsim.power_off(&vm).await?;
    ready_reason(management, "NodeImage", "a", "Ready").await?;
    holds_only(&site, &["a", "base"]).await?;
    assert!(!management.manager_log().contains(&probe.token));

    vcsim.remove_template("a").await?;
    management.restart_manager()?;
    ready_reason(management, "NodeImage", "a", "Missing").await?;
    assert_eq!(vcsim.calls("CloneVM_Task").await?.count, 3);
    site.management.finish()
}
