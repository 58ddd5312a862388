//! Other providers, control planes and distributions.

use serde_json::{Value, json};

use crate::Shop;

impl Shop {
    pub fn give_workers(&mut self, image: &str) {
        let mut template = self.template.clone();
        template["metadata"]["name"] = json!("workers");
        template["spec"]["template"]["spec"]["template"] = json!(image);
        self.others.push(template);
        self.worker()["infrastructureRef"]["name"] = json!("workers");
    }

    fn runs(version: &str, target: &str) -> Self {
        let mut shop = Self::new();
        shop.control_plane["spec"]["version"] = json!(version);
        shop.worker()["version"] = json!(version);
        shop.upgrade["spec"]["version"] = json!(target);
        shop.map(&[]);
        shop
    }
}

#[test]
fn providers_that_find_the_image_by_the_version_need_no_map() {
    for (kind, machine) in [
        ("AWSMachineTemplate", json!({"instanceType": "large"})),
        ("AzureMachineTemplate", json!({"vmSize": "large"})),
        ("GCPMachineTemplate", json!({"instanceType": "large"})),
        (
            "NutanixMachineTemplate",
            json!({"imageLookup": {"baseOS": "rocky"}}),
        ),
    ] {
        let mut shop = Shop::on(kind, machine);
        shop.plan().finds("PatchAssumed", "Warning", "1.34");
        shop.upgrade["spec"]["version"] = json!("v1.34.3");
        assert_eq!(
            shop.plan().images(),
            ["shop-cp v1.34.3 -", "shop-web v1.34.3 -"]
        );
    }
}

#[test]
fn a_template_that_names_its_image_needs_the_map_on_those_providers_too() {
    for machine in [
        json!({"ami": {"id": "ami-1"}}),
        json!({"imageLookupFormat": "fixed-name"}),
    ] {
        let run = Shop::on("AWSMachineTemplate", machine).plan();
        run.finds("TemplateNotMapped", "Blocker", "1.34");
    }
}

#[test]
fn a_checksum_that_is_stated_must_come_with_the_new_image() {
    let image = json!({"url": "https://example.com/old.raw", "checksum": "0123abcd"});
    let mut shop = Shop::on("Metal3MachineTemplate", json!({"image": image}));
    shop.map(&[("v1.34.3", "https://example.com/new.raw")]);
    shop.plan().finds("EntryIncomplete", "Blocker", "checksum");
    shop.provider["spec"]["templates"][0]["fields"] =
        json!({"spec.template.spec.image.checksum": "4567abcd"});
    assert_eq!(shop.plan().code, 0);
}

#[test]
fn a_hosted_control_plane_takes_no_image() {
    let mut shop = Shop::new();
    shop.cluster["spec"]["controlPlaneRef"]["kind"] = json!("KamajiControlPlane");
    shop.control_plane["kind"] = json!("KamajiControlPlane");
    shop.control_plane["spec"] = json!({"version": "1.33.4", "replicas": 2});
    assert_eq!(shop.plan().json()["steps"][0]["estimatedSeconds"], 300);
    assert_eq!(
        shop.plan().images(),
        ["shop-cp v1.34.3 -", "shop-web v1.34.3 ubuntu-kube-v1.34.3"]
    );
}

#[test]
fn a_distributions_revision_is_ordered_by_number_and_never_dropped() {
    let mut shop = Shop::runs("v1.33.4+rke2r2", "1.33");
    shop.upgrade["spec"]["templateRefresh"] = json!("Automatic");
    shop.map(&[
        ("v1.33.4+rke2r2", "b"),
        ("v1.33.4+rke2r10", "c"),
        ("v1.33.4+rke2r9", "a"),
    ]);
    assert_eq!(shop.plan().images()[0], "shop-cp v1.33.4+rke2r10 c");
    shop.upgrade["spec"]["version"] = json!("v1.33.4+rke2r9");
    assert_eq!(shop.plan().images()[0], "shop-cp v1.33.4+rke2r9 a");

    let mut shop = Shop::runs("v1.33.4+k3s1", "v1.34.3+k3s2");
    assert_eq!(shop.plan().images()[1], "shop-web v1.34.3+k3s2 -");
    shop.upgrade["spec"]["version"] = json!("1.34");
    shop.map(&[("v1.34.3", "plain")]);
    shop.plan()
        .finds("SuffixMismatch", "Blocker", "v1.34.3+k3s1");
}

#[test]
fn a_group_with_a_special_image_does_not_get_the_plain_one_unasked() {
    for image in [
        "ubuntu-gpu-kube-v1.33.4",
        "ubuntu-arm64-kube-v1.33.4",
        "windows-kube-v1.33.4",
    ] {
        let mut shop = Shop::new();
        shop.give_workers(image);
        shop.plan().finds("FlavorNeeded", "Blocker", image);

        let entry = json!({"kubeVersion": "v1.34.3", "template": "special", "flavor": "own"});
        shop.provider["spec"]["templates"]
            .as_array_mut()
            .unwrap()
            .push(entry);
        shop.upgrade["spec"]["groups"] = json!([{"name": "shop-web", "flavor": "own"}]);
        let run = shop.plan();
        assert_eq!(
            (run.code, &*run.images()[1]),
            (0, "shop-web v1.34.3 special")
        );
    }
}

#[test]
fn an_autoscaled_group_counts_its_minimum() {
    let mut shop = Shop::new();
    let bound = |end| format!("cluster.x-k8s.io/cluster-api-autoscaler-node-group-{end}-size");
    shop.workers["spec"]["replicas"] = Value::Null;
    shop.workers["metadata"]["annotations"] = json!({bound("min"): "7", bound("max"): "9"});
    assert_eq!(shop.plan().json()["steps"][1]["machines"], 7);
}

#[test]
fn a_provider_of_another_namespace_is_refused_with_the_lines_that_admit_the_cluster() {
    let mut shop = Shop::new();
    shop.provider["metadata"]["namespace"] = json!("platform");
    shop.upgrade["spec"]["providerRef"]["namespace"] = json!("platform");
    shop.plan().finds(
        "NamespaceNotAllowed",
        "Blocker",
        r#"kubernetes.io/metadata.name, operator: In, values: ["default"]"#,
    );
}

#[test]
fn a_budget_for_one_node_does_not_block() {
    for (label, severity) in [("example.com/node", "Info"), ("example.com/app", "Blocker")] {
        let mut shop = Shop::new();
        let selector = json!({"matchLabels": {label: "one"}});
        let pods = json!({"replicas": 1, "selector": selector, "template": {"metadata": {"labels": {label: "one"}}}});
        shop.add("apps/v1", "Deployment", "disks", pods);
        let budget = json!({"maxUnavailable": 0, "selector": selector});
        shop.add("policy/v1", "PodDisruptionBudget", "disks", budget);
        shop.plan().finds("BudgetBlocksDrain", severity, "disks");
    }
}
