//! `refit backup` and `refit-agent restore-etcd`, on a control plane that kubeadm made.

use std::fs;

use anyhow::Result;
use refit_tests::{
    qemu::{self, Image, until},
    rig::{Management, secret},
};
use serde_json::json;

use crate::{
    control_plane::{kubeconfig, kubectl},
    node::{LIMIT, Node, in_guest},
};

/// The manager takes it through the API server's and the kubelet's port-forward.
#[tokio::main]
async fn back_up_and_fetch(node: &Node) -> Result<Vec<u8>> {
    let management = Management::start().await?;
    management.install_cluster_api_crds().await?;
    let local = json!({"local": {"dataDir": "/var/lib/etcd"}});
    management
        .describe_cluster("default", local, "guest")
        .await?;
    let [certificate, key] =
        ["crt", "key"].map(|it| node.run(&format!("cat /etc/kubernetes/pki/etcd/ca.{it}")));
    for (name, keys) in [
        (
            "prod-etcd",
            json!({"tls.crt": certificate?, "tls.key": key?}),
        ),
        (
            "prod-kubeconfig",
            json!({"value": fs::read_to_string(kubeconfig(node)?)?}),
        ),
    ] {
        management.apply(&secret("default", name, keys)).await?;
    }
    let (s3, key) = (
        management.start_s3(false).await?,
        management.age_key("key")?,
    );
    management
        .set_store("dc1", s3.store(&key), json!({}))
        .await?;
    management.start_manager()?;
    management.refit(&["backup", "prod"]).await?.success()?;
    let [identity, file] =
        [key.file, management.folder().join("prod.db")].map(|it| it.display().to_string());
    management
        .refit(&["backup", "fetch", "prod", "-i", &identity, "--file", &file])
        .await?
        .success()?;
    let snapshot = fs::read(file)?;
    management.finish().map(|()| snapshot)
}

#[test]
fn a_restored_cluster_has_what_the_snapshot_had_at_a_later_revision() {
    in_guest(Image::ControlPlane, |node| {
        // As etcd's own image does, the member's gets etcdutl.
        node.attach("tools", &qemu::etcdutl()?)?;
        let image = node.run("sed -n 's/^ *image: //p' /etc/kubernetes/manifests/etcd.yaml")?;
        node.import_image(&image, "/opt/control-plane:/bin", "/mnt/tools/etcdutl")?;

        kubectl(node, "create configmap before")?;
        node.write("/root/snapshot.db", back_up_and_fetch(node)?)?;
        kubectl(node, "delete configmap before")?;
        let last_seen = kubectl(
            node,
            "create configmap after -o jsonpath={.metadata.resourceVersion}",
        )?;

        node.run(
            "refit-agent restore-etcd --snapshot snapshot.db --member guest=https://10.0.2.15:2380",
        )?;
        until("the API server", LIMIT, || {
            Ok(kubectl(node, "get --raw /readyz").is_ok())
        })?;
        let found = kubectl(
            node,
            "get configmap before after --ignore-not-found -o name",
        )?;
        assert_eq!(found.trim(), "configmap/before");
        let revision = kubectl(
            node,
            "create configmap new -o jsonpath={.metadata.resourceVersion}",
        )?;
        assert!(revision.parse::<u64>()? > last_seen.parse()?);
        node.run("test -s /var/lib/etcd/member-before-*/snap/db")?;
        Ok(())
    });
}
