//! `refit-agent restore-etcd`, on a control plane that kubeadm made.

use refit_agent::upgrade::snapshot;
use refit_tests::qemu::{self, Image, until};

use crate::{
    control_plane::kubectl,
    node::{LIMIT, in_guest},
};

#[test]
fn a_restored_cluster_has_what_the_snapshot_had_at_a_later_revision() {
    in_guest(Image::ControlPlane, |node| {
        // As etcd's own image does, the member's gets etcdutl.
        node.attach("tools", &qemu::etcdutl()?)?;
        let image = node.run("sed -n 's/^ *image: //p' /etc/kubernetes/manifests/etcd.yaml")?;
        node.import_image(&image, "/opt/control-plane:/bin", "/mnt/tools/etcdutl")?;

        kubectl(node, "create configmap before")?;
        let (url, pki) = ("https://127.0.0.1:2379", "/etc/kubernetes/pki/etcd");
        node.run(&snapshot::save_script(url, pki, "/root/snapshot.db"))?;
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
