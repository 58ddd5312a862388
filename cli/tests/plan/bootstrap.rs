//! What a new node would trip over, apart from its image.

use serde_json::{Value, json};

use crate::Shop;

impl Shop {
    fn configure_workers(&mut self, config: Value) {
        let spec = json!({"template": {"spec": config}});
        self.add(
            "bootstrap.cluster.x-k8s.io/v1beta1",
            "KubeadmConfigTemplate",
            "shop-web",
            spec,
        );
    }

    pub fn join_with(&mut self, flags: Value) {
        self.configure_workers(
            json!({"joinConfiguration": {"nodeRegistration": {"kubeletExtraArgs": flags}}}),
        );
    }
}

fn running(mut shop: Shop, command: &str) -> Shop {
    shop.configure_workers(json!({"preKubeadmCommands": [command]}));
    shop
}

#[test]
fn only_labels_that_a_kubelet_refuses_block() {
    for (label, code) in [
        ("a=b,node-role.kubernetes.io/web=", 3),
        ("team.k8s.io/owner=x", 3),
        (
            "node.kubernetes.io/pool=web,topology.kubernetes.io/zone=a,example.com/b=c",
            0,
        ),
    ] {
        let mut shop = Shop::new();
        shop.join_with(json!({"node-labels": label}));
        assert_eq!(shop.plan().code, code, "{label}");
    }
}

#[test]
fn the_running_version_in_a_command_blocks_where_nothing_else_brings_the_new_one() {
    let install = "install-kubernetes 1.33.4 --token hunter2";
    let field = "spec.template.spec.preKubeadmCommands[0]";
    let run = running(Shop::new(), install).plan();
    run.finds("VersionInBootstrap", "Warning", field);
    assert!(!run.stdout.contains("hunter2"));

    let mut same_image = running(Shop::new(), install);
    same_image.map(&[("v1.34.3", "ubuntu-kube-v1.33.4")]);
    same_image
        .plan()
        .finds("VersionInBootstrap", "Blocker", field);
    let download = "curl -O https://example.com/v1.33.4/bin/kubelet";
    running(Shop::new(), download)
        .plan()
        .finds("VersionInBootstrap", "Blocker", field);
    let looked_up = running(Shop::on("AWSMachineTemplate", json!({})), install);
    looked_up
        .plan()
        .finds("VersionInBootstrap", "Warning", field);
}

#[test]
fn addresses_and_comments_are_no_versions() {
    for command in [
        "ping 10.1.33.4",
        "# made for v1.33.4",
        "install tool-11.33.45",
    ] {
        assert_eq!(
            running(Shop::new(), command)
                .plan()
                .said("VersionInBootstrap"),
            ""
        );
    }
}

#[test]
fn a_package_source_that_has_closed_blocks() {
    let run = running(Shop::new(), "add-source apt.kubernetes.io").plan();
    run.finds("RetiredSource", "Blocker", "pkgs.k8s.io");
}

#[test]
fn a_components_file_of_a_removed_version_blocks() {
    let with = |version: &str| {
        let mut shop = Shop::new();
        let content = format!(
            "apiVersion: kubescheduler.config.k8s.io/{version}\nkind: KubeSchedulerConfiguration\n"
        );
        shop.control_plane["spec"]["kubeadmConfigSpec"] = json!({
            "files": [{"path": "/etc/scheduler.yaml", "content": content}],
            "clusterConfiguration": {"scheduler": {"extraArgs": [{"name": "config", "value": "/etc/scheduler.yaml"}]}},
        });
        shop.plan()
    };
    with("v1beta2").finds("RemovedConfig", "Blocker", "/etc/scheduler.yaml");
    assert_eq!(with("v1").code, 0);
}

#[test]
fn pinned_tags_of_etcd_and_the_dns_are_named() {
    let mut shop = Shop::new();
    let pins = json!({"etcd": {"local": {"imageTag": "3.5.16-0"}}, "dns": {"imageTag": "v1.11.1"}});
    shop.control_plane["spec"]["kubeadmConfigSpec"] = json!({"clusterConfiguration": pins});
    let run = shop.plan();
    run.finds(
        "TagPinned",
        "Warning",
        "etcd to 3.5.16-0 and CoreDNS to v1.11.1",
    );
    assert_eq!(run.said("DnsStays"), "");
}

#[test]
fn cluster_api_must_be_new_enough_for_the_very_patch() {
    for (installed, target, needed) in [
        ("v1.10.6", "v1.34.3", Some("v1.11.1")),
        ("v1.12.7", "v1.34.3", None),
        ("v1.12.7", "v1.34.8", Some("v1.12.8")),
        ("v1.13.1", "v1.34.9", Some("v1.13.2")),
        ("v1.13.2", "v1.34.8", None),
        ("v1.14.0", "v1.34.8", None),
    ] {
        let mut shop = Shop::new();
        shop.map(&[(target, "next")]);
        shop.others.push(json!({
            "apiVersion": "clusterctl.cluster.x-k8s.io/v1alpha3", "kind": "Provider",
            "metadata": {"name": "control-plane-kubeadm", "namespace": "capi-system"},
            "providerName": "kubeadm", "type": "ControlPlaneProvider", "version": installed,
        }));
        match needed {
            Some(needed) => shop.plan().finds("ClusterApiTooOld", "Blocker", needed),
            None => assert_eq!(shop.plan().code, 0, "{installed} {target}"),
        }
    }
}

#[test]
fn an_address_pool_needs_room_for_the_surge_beside_all_groups() {
    let with = |addresses: &str| {
        let mut shop = Shop::new();
        let pool = json!({"apiGroup": "ipam.cluster.x-k8s.io", "kind": "InClusterIPPool", "name": "nodes"});
        shop.template["spec"]["template"]["spec"]["network"]["devices"] =
            json!([{"addressesFromPools": [pool]}]);
        let spec = json!({"addresses": [addresses], "prefix": 24});
        shop.add(
            "ipam.cluster.x-k8s.io/v1alpha2",
            "InClusterIPPool",
            "nodes",
            spec,
        );
        shop.plan()
    };
    with("192.0.2.21-192.0.2.25").finds("NoRoomForSurge", "Blocker", "InClusterIPPool nodes");
    assert_eq!(with("192.0.2.21-192.0.2.26").code, 0);
}
