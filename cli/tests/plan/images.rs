//! Templates that the files ask Refit to make.

use super::*;

fn import() -> Value {
    json!({"url": "https://images.example.com/node.ova", "sha256": "0".repeat(64)})
}

fn unmapped() -> Shop {
    let mut shop = Shop::new();
    shop.map(&[("v1.33.4", "ubuntu-kube-v1.33.4")]);
    shop
}

#[test]
fn a_node_image_counts_as_its_entry() {
    let mut shop = unmapped();
    let spec =
        json!({"providerRef": {"name": "east"}, "kubeVersion": "v1.34.3", "import": import()});
    shop.add("refit.dev/v1beta1", "NodeImage", "made", spec);
    assert_eq!(shop.plan().images()[0], "shop-cp v1.34.3 made");
}

#[test]
fn a_release_brings_the_image_for_the_providers_type() {
    for (type_, code) in [("capvs", 0), ("openstack", 3)] {
        let mut shop = unmapped();
        shop.upgrade["spec"]["channel"] = json!("stable");
        let spec = json!({
            "version": "1.0.0", "channels": ["stable"], "kubernetesVersions": ["v1.34.3"], "automaticVersion": "1.34",
            "images": [{"kubeVersion": "v1.34.3", "providerType": type_, "import": import()}],
        });
        shop.add("refit.dev/v1beta1", "PlatformRelease", "first", spec);
        let plan = shop.plan();
        assert_eq!(plan.code, code, "{}{}", plan.stdout, plan.stderr);
    }
}
