//! Templates that Refit finds, makes and retires, under real Cluster API.

mod joining;
mod making;

use anyhow::Result;
use refit_tests::{
    images::{ImageServer, sample_for},
    rig::{Kubelet, LIMIT, Management, Rig, Shape, image_for, items, text},
};
use serde_json::{Value, json};

use crate::support::{aim, arrives_at, finding, object, ready_message, ready_reason};

fn node_image(name: &str, version: &str, mut spec: Value) -> Value {
    (spec["providerRef"], spec["kubeVersion"]) = (json!({"name": "dc1"}), json!(version));
    object("refit.dev/v1beta1", "NodeImage", "default", name, spec)
}

async fn gone(management: &Management, name: &str) -> Result<()> {
    let is_gone = async || Ok(management.find("NodeImage", name).await?.is_none());
    management
        .wait_until("the NodeImage to go", LIMIT, is_gone)
        .await
}

/// The rig has a management cluster of its own, since pruning reads every namespace.
async fn start(platform: &str) -> Result<(Rig, ImageServer, Value)> {
    let (rig, server) = (Rig::on(platform).await?, ImageServer::start().await?);
    let import = server.publish("image", sample_for(platform));
    rig.create_cluster(&Shape {
        mapped: vec!["v1.33.4".into()],
        ..Shape::sized(1, &[])
    })
    .await?;
    Ok((rig, server, import))
}

async fn is_imported_rolled_out_and_pruned(platform: &str) -> Result<()> {
    let (rig, _server, import) = start(platform).await?;
    aim(&rig, "1.34").await?;
    ready_reason(&rig, "ClusterUpgrade", "prod", "TemplateNotMapped").await?;
    let add = async |version: &str| {
        rig.guests
            .set_image(&format!("kube-{version}"), Kubelet::version(version));
        let [url, sha256] = ["/url", "/sha256"].map(|it| text(&import, it));
        rig.refit(&[
            "image",
            "import",
            url,
            "--sha256",
            sha256,
            "--kube-version",
            version,
        ])
        .await?
        .success()
    };
    let upgraded_to = async |version: &str| {
        let has_arrived = async || {
            Ok(rig.get("ClusterUpgrade", "prod").await?["status"]["currentVersion"] == version)
        };
        rig.wait_until(version, LIMIT, has_arrived).await?;
        arrives_at(&rig, version, 1).await
    };
    add("v1.34.3").await?;
    upgraded_to("v1.34.3").await?;
    assert_eq!(rig.vms().await?[0].image, "kube-v1.34.3");

    let stock = async || {
        let listed = rig.refit(&["image", "list", "-o", "json"]).await?.json()?;
        let made = items(&listed, "")
            .iter()
            .filter(|it| it["nodeImage"].is_string());
        anyhow::Ok(Vec::from_iter(made.cloned()))
    };
    let in_use = stock().await?.remove(0);
    assert!(
        items(&in_use, "/neededBy").contains(&json!("default/prod/prod-cp")),
        "{in_use}"
    );
    assert!(in_use["createdAt"].is_string(), "{in_use}");

    // After the next step only a rollback needs it, and after another nothing does.
    add("v1.34.4").await?;
    aim(&rig, "v1.34.4").await?;
    upgraded_to("v1.34.4").await?;
    assert_eq!(
        stock().await?[0]["neededBy"],
        json!(["a rollback of default/prod"])
    );
    assert!(
        rig.refit(&["image", "prune", "--yes"])
            .await?
            .success()?
            .contains("still needed")
    );
    add("v1.34.5").await?;
    aim(&rig, "v1.34.5").await?;
    upgraded_to("v1.34.5").await?;
    let unconfirmed = rig.refit(&["image", "prune"]).await?;
    assert!(
        unconfirmed.code == Some(1) && unconfirmed.stdout.contains("kube-v1.34.3"),
        "{unconfirmed:?}"
    );
    assert_eq!(stock().await?.len(), 3);
    rig.refit(&["image", "prune", "--yes"]).await?.success()?;
    assert!(rig.platform.remove_template("kube-v1.34.3").await.is_err());
    assert_eq!(
        Vec::from_iter(stock().await?.iter().map(|it| text(it, "/name"))),
        ["kube-v1.34.4", "kube-v1.34.5"]
    );

    rig.delete("NodeImage", "kube-v1.34.5").await?;
    let held = ready_reason(&rig, "NodeImage", "kube-v1.34.5", "StillNeeded").await?;
    assert!(
        ready_message(&held).contains("default/prod/prod-cp"),
        "{held}"
    );
    rig.patch("NodeImage", "kube-v1.34.5", json!({"spec": {"keep": true}}))
        .await?;
    gone(&rig, "kube-v1.34.5").await?;
    rig.platform.remove_template("kube-v1.34.5").await?;
    rig.finish()
}

#[tokio::test]
async fn an_image_is_imported_rolled_out_and_pruned_on_vsphere() -> Result<()> {
    is_imported_rolled_out_and_pruned("vsphere").await
}

/// `make test-platforms` runs this.
mod elsewhere {
    #[tokio::test]
    async fn an_image_is_imported_rolled_out_and_pruned_on_openstack() -> anyhow::Result<()> {
        super::is_imported_rolled_out_and_pruned("openstack").await
    }
}

#[tokio::test]
async fn a_discovered_template_is_proved_like_any_other() -> Result<()> {
    let rig = Rig::shared().await?;
    rig.enable_proofs()?;
    let liar = rig
        .add_image(&image_for("v1.34.3"), None, Kubelet::version("v1.33.4"))
        .await?;
    rig.create_cluster(&Shape {
        mapped: vec!["v1.33.4".into()],
        ..Shape::sized(1, &[])
    })
    .await?;
    aim(&rig, "1.34").await?;
    let blocked = ready_reason(&rig, "ClusterUpgrade", "prod", "TemplateNotMapped").await?;
    let remedy = text(finding(&blocked, "TemplateNotMapped"), "/remedy");
    assert!(
        remedy.contains(&format!("- {{kubeVersion: v1.34.3, template: \"{liar}\"}}")),
        "{remedy}"
    );

    rig.patch(
        "InfrastructureProvider",
        "dc1",
        json!({"spec": {"discovery": {"namePattern": "*-kube-v*"}}}),
    )
    .await?;
    ready_reason(&rig, "ClusterUpgrade", "prod", "TemplateWrongVersion").await?;
    assert_eq!(rig.list("Machine").await?.len(), 1);
    let shown = rig.refit(&["templates"]).await?.stdout;
    assert!(shown.contains("WrongVersion (by Discovery)"), "{shown}");
    rig.finish()
}

#[tokio::test]
async fn a_release_brings_its_image_and_halts_at_a_wrong_checksum() -> Result<()> {
    let (rig, server, import) = start("vsphere").await?;
    rig.patch(
        "ClusterUpgrade",
        "prod",
        json!({"spec": {"channel": "stable", "version": "Automatic"}}),
    )
    .await?;
    let release = |version: &str, import: &Value| {
        let spec = json!({
            "version": version, "channels": ["stable"], "approval": "Manual",
            "kubernetesVersions": ["v1.33.4", "v1.34.3"], "automaticVersion": "1.34",
            "images": [
                {"kubeVersion": "v1.34.3", "providerType": "vsphere", "import": import},
                {"kubeVersion": "v1.34.3", "providerType": "openstack", "build": {"base": "debian-13"}},
            ],
        });
        json!({"apiVersion": "refit.dev/v1beta1", "kind": "PlatformRelease", "metadata": {"name": version}, "spec": spec})
    };
    rig.apply(&release(
        "1.0.0",
        &json!({"url": import["url"], "sha256": "0".repeat(64)}),
    ))
    .await?;
    ready_reason(&rig, "PlatformRelease", "1.0.0", "AwaitingApproval").await?;
    assert!(rig.list("NodeImage").await?.is_empty());
    rig.refit(&["approve", "--release", "1.0.0"])
        .await?
        .success()?;
    let halted = ready_reason(&rig, "PlatformRelease", "1.0.0", "ImageFailed").await?;
    assert!(
        ready_message(&halted).contains("the image's SHA-256 is"),
        "{halted}"
    );
    assert!(rig.get("ClusterUpgrade", "prod").await?["status"]["release"].is_null());

    server.set(refit_tests::images::Midway::Stalls);
    rig.apply(&release("1.0.1", &import)).await?;
    rig.refit(&["approve", "--release", "1.0.1"])
        .await?
        .success()?;
    ready_reason(&rig, "PlatformRelease", "1.0.1", "MakingImages").await?;
    for image in rig.list("NodeImage").await? {
        rig.guests
            .set_image(text(&image, "/metadata/name"), Kubelet::version("v1.34.3"));
    }
    server.set(refit_tests::images::Midway::GoesOn);
    rig.restart_manager()?;
    ready_reason(&rig, "PlatformRelease", "1.0.1", "Complete").await?;
    arrives_at(&rig, "v1.34.3", 1).await?;
    let provider = rig.get("InfrastructureProvider", "dc1").await?;
    assert_eq!(items(&provider, "/status/templates").len(), 1);
    rig.finish()
}
