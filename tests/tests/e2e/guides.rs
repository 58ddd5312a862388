//! The manual's guides, run from their own text. Each test supplies the clusters and servers that its guides assume.

mod links;
mod page;
mod reader;
mod transcript;

use std::fs;

use anyhow::Result;
use refit_mocks::platform::Platform;
use refit_tests::{
    checkout,
    process::free_port,
    rig::{Management, S3_LOGIN, Shape, text},
    vcsim::Vcsim,
};

use crate::adoption::{reader as read_only_flag, upstream_shop};
use reader::Reader;

#[tokio::test]
async fn a_cluster_is_adopted_with_read_rights_until_refit_is_installed() -> Result<()> {
    let vcsim = Vcsim::start().await?;
    vcsim
        .add_template("ubuntu-kube-v1.33.4", Some("v1.33.4"))
        .await?;
    let management = upstream_shop(&vcsim).await?;
    let flag = read_only_flag(&management).await?;
    let mut reader = Reader::of(&management)?;
    let address = vcsim.access().config["vcenterAddress"].clone();
    reader.stand_in("vcenter.example.com", text(&address, ""));

    reader
        .export("KUBECONFIG", flag.trim_start_matches("--kubeconfig="))
        .await?;
    reader.follow_up_to("adopt.md", "Install Refit").await?;

    management.install_refit_crds().await?;
    management.start_manager()?;
    reader.export("KUBECONFIG", &management.kubeconfig).await?;
    reader.follow_from("adopt.md", "Install Refit").await?;
    reader.finish()?;
    management.finish()
}

#[tokio::test]
async fn a_backup_is_set_up_taken_and_fetched() -> Result<()> {
    let management = Management::start().await?;
    management.install_cluster_api_crds().await?;
    let etcd = management.start_secure_etcd(None).await?;
    management.describe_cluster_on("default", &etcd).await?;
    management.start_manager()?;
    let s3 = management.start_s3(false).await?;

    let mut reader = Reader::of(&management)?;
    reader.stand_in("https://s3.example.com", &s3.endpoint());
    reader.export("ACCESS_KEY", S3_LOGIN[0]).await?;
    reader.export("SECRET_KEY", S3_LOGIN[1]).await?;
    reader.follow("restore-etcd.md").await?;
    reader.finish()?;
    management.finish()
}

#[tokio::test]
async fn a_step_is_written_into_git() -> Result<()> {
    let mut reader = Reader::without_cluster()?;
    let folder = reader.folder().join("clusters/shop");
    fs::create_dir_all(&folder)?;
    let example = checkout().join("examples/upstream/vsphere.yaml");
    fs::copy(example, folder.join("cluster.yaml"))?;
    reader.prepare("git init --quiet && git add .").await?;
    reader.follow("gitops.md").await?;
    reader.finish()
}

#[tokio::test]
async fn the_example_plugin_is_started_and_passes() -> Result<()> {
    let address = format!("127.0.0.1:{}", free_port()?);
    let mut reader = Reader::without_cluster()?;
    reader.stand_in("127.0.0.1:8700", &address);
    reader.export("REFIT_PLUGIN_LISTEN", &address).await?;
    reader.export("REFIT", checkout()).await?;
    reader.follow("write-a-plugin.md").await?;
    reader.finish()
}

/// `make test-slow` runs this.
mod on_a_rig {
    use refit_tests::{
        images::{ImageServer, ova},
        rig::{Kubelet, Rig, image_for},
    };
    use serde_json::json;

    use super::*;

    #[tokio::test]
    async fn a_cluster_is_upgraded_mended_given_an_image_patched_and_configured() -> Result<()> {
        // A management cluster of its own, since the guides list every namespace.
        let rig = Rig::on("vsphere").await?;
        let prod = Shape {
            mapped: vec!["v1.33.4".into()],
            ..Shape::sized(1, &[("a", 2)])
        };
        rig.create_cluster(&prod).await?;
        let mut reader = Reader::of(&rig)?;

        add_image(&rig, &image_for("v1.34.3"), "v1.34.3", "v1.34.3").await?;
        reader.follow("upgrade.md").await?;
        mend_a_wrong_image(&rig, &mut reader).await?;
        supply_an_image(&rig, &mut reader).await?;
        patch_the_fleet(&rig, &mut reader).await?;
        configure_the_nodes(&rig, &prod, &mut reader).await?;
        reader.finish()?;
        rig.finish()
    }

    async fn add_image(rig: &Rig, name: &str, claims: &str, holds: &str) -> Result<()> {
        let kubelet = Kubelet::version(holds);
        rig.add_image(name, Some(claims), kubelet).await.map(drop)
    }

    async fn mend_a_wrong_image(rig: &Rig, reader: &mut Reader) -> Result<()> {
        let (wrong, good) = ("debian-12-kube-v1.35.1", "debian-12-kube-v1.35.1-b2");
        add_image(rig, wrong, "v1.35.1", "v1.34.3").await?;
        add_image(rig, good, "v1.35.1", "v1.35.1").await?;
        let entry = json!({"kubeVersion": "v1.35.1", "template": wrong});
        let mut provider = rig.get("InfrastructureProvider", "dc1").await?;
        let mut map = provider["spec"]["templates"].take();
        map.as_array_mut().expect("a map is a list").push(entry);
        let patch = json!({"spec": {"templates": map}});
        rig.patch("InfrastructureProvider", "dc1", patch).await?;
        reader.follow("stuck-upgrade.md").await
    }

    async fn supply_an_image(rig: &Rig, reader: &mut Reader) -> Result<()> {
        let import = ImageServer::start().await?.publish("node.ova", ova());
        let shown = "https://images.example.com/node-v1.35.2.ova";
        reader.stand_in(shown, text(&import, "/url"));
        reader.export("SHA256", text(&import, "/sha256")).await?;
        rig.guests
            .set_image("kube-v1.35.2", Kubelet::version("v1.35.2"));
        reader.follow("supply-an-image.md").await
    }

    async fn patch_the_fleet(rig: &Rig, reader: &mut Reader) -> Result<()> {
        let stage = Shape {
            name: "stage".into(),
            version: "v1.34.3".into(),
            mapped: Vec::new(),
            ..Shape::sized(1, &[])
        };
        rig.create_cluster_with(&stage, |manifests| {
            // The earlier guides have written its map.
            manifests.remove("InfrastructureProvider");
            manifests.object("ClusterUpgrade", "stage")["spec"]["version"] = json!("1.34");
        })
        .await?;
        add_image(rig, &image_for("v1.34.4"), "v1.34.4", "v1.34.4").await?;
        reader.follow("patch-day.md").await
    }

    async fn configure_the_nodes(rig: &Rig, prod: &Shape, reader: &mut Reader) -> Result<()> {
        let (page, second_step) = ("configure-nodes.md", "Write an item");
        reader.follow_up_to(page, second_step).await?;
        let upgrade = rig.get("ClusterUpgrade", "prod").await?;
        assert!(upgrade["spec"]["nodeAgent"]["image"].is_string());
        // The rig runs no pods, so it starts the node controller and the agents itself.
        rig.hand_off(prod).await?;
        reader.follow_from(page, second_step).await
    }
}
