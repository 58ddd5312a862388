//! The parts of an upgrade that meet real components: an API server, etcd, and Kubernetes' own patching.

use std::{fs, process::Command};

use anyhow::Result;
use refit_agent::upgrade::snapshot;
use refit_tests::{
    cache,
    process::{Process as Server, free_port},
    rig::{Management, kubernetes_program},
};

use super::*;
use crate::cluster::{phase, send, start, status_with};

#[tokio::test]
async fn an_agent_refuses_then_asks_for_a_drain_fails_retries_and_finishes() -> Result<()> {
    let (api, items) = (Management::start().await?, items());
    let host = control_plane(Family::Debian, &items).await;
    let agent = start(&api, "a", &host);
    send(&api, "a", &items).await?;
    let assign = async |id: &str, version| {
        let assignment = json!({"id": id, "order": order(&host, version, true)});
        api.patch("NodeConfig", "a", json!({"spec": {"upgrade": assignment}}))
            .await
    };
    let answer = async |phase: &str| {
        status_with(&api, "a", |status| status["upgrade"]["phase"] == phase).await
    };

    assign("1", "v1.35.1").await?;
    let status = answer("Refused").await?;
    assert_eq!(
        (&status["phase"], &status["request"]),
        (&json!("Applied"), &Value::Null)
    );

    assign("2", NEW).await?;
    let request = phase(&api, "a", "NeedsDisruption").await?["request"].take();
    assert_eq!(
        (&request["kind"], versions(&host)),
        (&json!("Drain"), vec![OLD.to_owned(); 4])
    );
    host.set_faults(|faults| faults.fatal_settings = vec![("kube-scheduler".into(), NEW.into())]);
    api.patch("NodeConfig", "a", json!({"spec": {"grant": request}}))
        .await?;
    assert_eq!(answer("Failed").await?["request"], request);

    host.set_faults(|faults| faults.fatal_settings.clear());
    let status = answer("Done").await?;
    assert_eq!(
        [
            &status["phase"],
            &status["upgrade"]["id"],
            &status["request"]
        ],
        [&json!("Applied"), &json!("2"), &Value::Null]
    );
    assert_upgraded(&host);

    api.patch(
        "NodeConfig",
        "a",
        json!({"spec": {"upgrade": null, "grant": null}}),
    )
    .await?;
    status_with(&api, "a", |status| status["upgrade"].is_null()).await?;
    agent.abort();
    api.finish()
}

#[tokio::test]
async fn a_provider_takes_sources_of_one_kind_each() -> Result<()> {
    let api = Management::start().await?;
    let provider = |sources: Value| {
        let (metadata, spec) = (
            json!({"name": "p", "namespace": "default"}),
            json!({"type": "external", "sources": sources}),
        );
        json!({"apiVersion": "cluster.shturval.tech/v1beta1", "kind": "InfrastructureProvider", "metadata": metadata, "spec": spec})
    };
    let binaries = json!(FakeHost::source_of(NEW).binaries);
    let sources =
        json!([{"kubeVersion": OLD, "packages": {}}, {"kubeVersion": NEW, "binaries": binaries}]);
    api.apply(&provider(sources.clone())).await?;
    assert_eq!(
        api.get("InfrastructureProvider", "p").await?["spec"]["sources"],
        sources
    );
    let error = api
        .apply(&provider(json!([{"kubeVersion": NEW}])))
        .await
        .unwrap_err();
    assert!(
        format!("{error:#}").contains("either binaries or packages"),
        "{error:#}"
    );
    api.finish()
}

/// kubectl and kubeadm patch with the same libraries.
#[tokio::test]
async fn kubernetes_own_patching_leaves_the_items_nothing_to_change() -> Result<()> {
    let items = items();
    let host = control_plane(Family::Debian, &items).await;
    host.set_faults(|faults| faults.fatal_settings = vec![("kubelet".into(), NEW.into())]);
    assert!(matches!(
        advance(&host, &order(&host, NEW, true), &items, true).await,
        Upgrade::Failed(_)
    ));

    let file = tempfile::Builder::new().suffix(".json").tempfile()?;
    let mut manifest = text(
        &FakeHost::control_plane(Family::Debian).at_version(NEW),
        API_MANIFEST,
    );
    for kind in ["json", "strategic"] {
        let patch = text(
            &host,
            &format!("/var/lib/refit-agent/upgrade/patches/kube-apiserver~refit+{kind}.json"),
        );
        fs::write(&file, manifest)?;
        let mut kubectl = Command::new(kubernetes_program("kubectl")?);
        kubectl.args([
            "patch",
            "--local",
            "--kubeconfig=/dev/null",
            "-o",
            "json",
            "--type",
            kind,
            "-p",
            &patch,
        ]);
        manifest = cache::run(kubectl.arg("-f").arg(file.path()))?;
    }
    host.write(API_MANIFEST, &manifest);
    assert_eq!(
        apply::preview(&host.process(), &items.config).await?,
        (String::new(), Vec::new())
    );
    assert!(
        manifest.contains("--secure-port=6443") && manifest.contains("k8s-certs"),
        "{manifest}"
    );
    Ok(())
}

/// The scripts write one file, in the test's folder.
#[tokio::test]
async fn etcd_gives_a_whole_snapshot_and_a_cut_one_is_told_apart() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let path = |name: &str| folder.path().join(name).display().to_string();
    let identity = rcgen::generate_simple_self_signed(["127.0.0.1".into()])?;
    let (certificate, key) = (
        path("healthcheck-client.crt"),
        path("healthcheck-client.key"),
    );
    fs::write(path("ca.crt"), identity.cert.pem())?;
    fs::write(&certificate, identity.cert.pem())?;
    fs::write(&key, identity.signing_key.serialize_pem())?;
    let (port, peer) = (free_port()?, format!("http://127.0.0.1:{}", free_port()?));
    let url = format!("https://127.0.0.1:{port}");
    let mut etcd = Command::new(kubernetes_program("etcd")?);
    etcd.args([
        "--data-dir",
        &path("data"),
        "--listen-peer-urls",
        &peer,
        "--initial-advertise-peer-urls",
        &peer,
    ]);
    etcd.args([
        "--initial-cluster",
        &format!("default={peer}"),
        "--listen-client-urls",
        &url,
    ]);
    etcd.args([
        "--advertise-client-urls",
        &url,
        "--client-cert-auth",
        "--trusted-ca-file",
        &path("ca.crt"),
    ]);
    let mut etcd = Server::spawn(
        etcd.args(["--cert-file", &certificate, "--key-file", &key]),
        path("log").as_ref(),
    )?;
    etcd.wait_for_port(port, Duration::from_secs(60)).await?;

    let (file, sh) = (path("it's.db"), |script: String| {
        cache::run(Command::new("sh").args(["-c", &script]))
    });
    sh(snapshot::save_script(&url, &path(""), &file))?;
    assert!(
        snapshot::is_whole(&sh(snapshot::digests_script(&file))?),
        "{}",
        etcd.log()
    );
    let whole = fs::read(&file)?;
    // The magic number of a bbolt database.
    assert_eq!(whole[16..20], 0xED0C_DAED_u32.to_le_bytes());
    for length in [0, whole.len() - 32] {
        fs::write(&file, &whole[..length])?;
        assert!(!snapshot::is_whole(&sh(snapshot::digests_script(&file))?));
    }
    Ok(())
}
