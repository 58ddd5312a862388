//! The life of a proof's VM, with the test in the part of its guest.

use anyhow::{Context, Result};
use refit_mocks::{guest::Probe, platform::Platform};
use refit_tests::rig::{LIMIT, ProofSite, items, text};
use serde_json::{Value, json};

use crate::support::{object, ready_reason};

const REPORT: &str =
    "kubelet=v1.35.1\nkubeadm=v1.35.1\ncgroup=cgroup2fs\nruntime=cri-o://1.35.0\nkernel=6.12.9";

async fn probe_of(site: &ProofSite, proof: &str) -> Result<Probe> {
    Probe::parse(&site.booted(proof).await?.user_data.unwrap_or_default())
        .context("the VM has no probe")
}

async fn set(site: &ProofSite, proof: Value) -> Result<()> {
    site.management
        .patch(
            "InfrastructureProvider",
            "dc1",
            json!({"spec": {"proof": proof}}),
        )
        .await
        .map(drop)
}

#[tokio::test]
async fn a_proof_takes_one_report_and_leaves_no_vm_however_it_ends() -> Result<()> {
    let site = ProofSite::start(
        &["good", "garbled", "silent", "orphan"],
        json!({"policy": "Required"}),
    )
    .await?;
    let ProofSite { management, vcsim } = &site;

    let proof = site.request("good").await?;
    let probe = probe_of(&site, &proof).await?;
    assert_eq!(
        Probe {
            url: probe.url.clone(),
            token: "0".repeat(64)
        }
        .post(REPORT)
        .await?,
        403
    );
    assert_eq!(probe.post(&"x".repeat(5000)).await?, 413);
    assert_eq!(probe.post(REPORT).await?, 204);
    assert_eq!(probe.post(&REPORT.replace("1.35.1", "1.35.2")).await?, 403);
    let record = site.result(&proof).await?;
    let host = json!({"kubelet": "v1.35.1", "kubeadm": "v1.35.1", "cgroup": 2, "runtime": "cri-o://1.35.0", "kernel": "6.12.9"});
    assert_eq!(record["host"], host);
    assert!(record["image"]["revision"].is_string());
    let written = format!(
        "{}{}",
        json!(management.list("TemplateProof").await?),
        management.manager_log()
    );
    assert!(!written.contains(&probe.token));

    let proof = site.request("garbled").await?;
    probe_of(&site, &proof)
        .await?
        .post(&REPORT.replace("6.12.9", "\u{1b}[2J"))
        .await?;
    assert!(
        text(&site.result(&proof).await?, "/message")
            .starts_with("its report cannot be read: its kernel")
    );

    // Only an image that has no result gets another try when the settings change.
    set(&site, json!({"timeoutSeconds": 3})).await?;
    management
        .wait_until("the failed proof to go", LIMIT, async || {
            Ok(management.list("TemplateProof").await?.len() == 1)
        })
        .await?;
    let proof = site.request("silent").await?;
    let record = site.result(&proof).await?;
    assert_eq!(record["state"], "Failed");
    assert_eq!(
        record["message"],
        format!("its VM ran for 3 s and sent no report to {}", probe.url)
    );
    management.restart_manager()?;

    set(
        &site,
        json!({"timeoutSeconds": 600, "machine": {"options": {"datastore": "no-such-store"}}}),
    )
    .await?;
    let record = site.result(&site.request("orphan").await?).await?;
    assert!(
        record["state"] == "NotBooted" && text(&record, "/message").contains("no-such-store"),
        "{record}"
    );
    assert_eq!(
        (
            vcsim.vms().await?.len(),
            vcsim.calls("CloneVM_Task").await?.count
        ),
        (0, 3)
    );

    // The provider and its login are deleted while the manager is down and a VM with a static address runs.
    let pool =
        json!({"apiGroup": "ipam.cluster.x-k8s.io", "kind": "InClusterIPPool", "name": "nodes"});
    set(
        &site,
        json!({"machine": {"options": null, "networks": [{"addressesFromPools": [pool]}]}}),
    )
    .await?;
    management
        .wait_until("the refused proof to go", LIMIT, async || {
            Ok(management.list("TemplateProof").await?.len() == 1)
        })
        .await?;
    let proof = site.request("orphan").await?;
    ready_reason(management, "TemplateProof", &proof, "WaitingForAddress").await?;
    let claim = format!("{proof}-0-0");
    let spec =
        json!({"claimRef": {"name": claim}, "poolRef": pool, "address": "192.0.2.7", "prefix": 24});
    management
        .apply(&object(
            "ipam.cluster.x-k8s.io/v1beta2",
            "IPAddress",
            "default",
            "seven",
            spec,
        ))
        .await?;
    management
        .patch_status(
            "IPAddressClaim",
            &claim,
            json!({"addressRef": {"name": "seven"}}),
        )
        .await?;
    assert_eq!(site.booted(&proof).await?.addresses, ["192.0.2.7"]);
    management.kill_manager()?;
    management.delete("Secret", "dc1-login").await?;
    management.delete("InfrastructureProvider", "dc1").await?;
    assert_eq!(
        items(
            &management.get("Secret", "dc1-login").await?,
            "/metadata/finalizers"
        )
        .len(),
        1
    );
    management.start_manager()?;
    management
        .wait_until("the proof to go", LIMIT, async || {
            Ok(management.find("TemplateProof", &proof).await?.is_none())
        })
        .await?;
    for (kind, name) in [
        ("InfrastructureProvider", "dc1"),
        ("Secret", "dc1-login"),
        ("IPAddressClaim", &claim),
    ] {
        assert_eq!(management.find(kind, name).await?, None);
    }
    assert!(vcsim.vms().await?.is_empty());

    let refused = management
        .refit(&[
            "manager",
            "--proof-url",
            "refit:8780",
            "--proof-listen",
            "127.0.0.1:0",
        ])
        .await?;
    assert!(
        refused.code == Some(1) && refused.stderr.contains("the proof URL must be like"),
        "{refused:?}"
    );
    site.management.finish()
}
