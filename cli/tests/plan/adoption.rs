//! Clusters that have no object of Refit's.

use serde_json::{Value, json};

use crate::{Shop, init, plan};

fn unadopted() -> Shop {
    Shop {
        provider: Value::Null,
        upgrade: Value::Null,
        ..Shop::new()
    }
}

#[test]
fn init_gives_a_flavor_to_a_group_with_another_image_and_starts_no_step() {
    let mut shop = unadopted();
    shop.give_workers("gpu-kube-v1.33.4");
    let site = json!({"server": "vcenter.example.com", "identityRef": {"kind": "Secret", "name": "login"}});
    shop.add(
        "infrastructure.cluster.x-k8s.io/v1beta1",
        "VSphereCluster",
        "shop",
        site,
    );
    [shop.provider, shop.upgrade] = init(&shop.text());

    let provider = json!({
        "type": "vsphere",
        "providerRef": {"name": "login"},
        "config": {"vcenterAddress": "vcenter.example.com"},
        "templates": [
            {"kubeVersion": "v1.33.4", "template": "ubuntu-kube-v1.33.4"},
            {"kubeVersion": "v1.33.4", "template": "gpu-kube-v1.33.4", "flavor": "shop-web"},
        ],
    });
    assert_eq!(shop.provider["spec"], provider);
    assert_eq!(
        shop.upgrade["spec"]["groups"],
        json!([{"name": "shop-web", "flavor": "shop-web"}])
    );
    let run = shop.plan();
    assert_eq!((run.code, run.steps()), (0, vec![]));
}

#[test]
fn init_suspends_a_cluster_whose_workers_are_behind() {
    let mut shop = unadopted();
    shop.give_workers("ubuntu-kube-v1.32.6");
    shop.worker()["version"] = json!("v1.32.6");
    let [provider, upgrade] = init(&shop.text());
    assert_eq!(upgrade["spec"]["suspend"], true);
    assert_eq!(
        provider["spec"]["templates"][1],
        json!({"kubeVersion": "v1.32.6", "template": "ubuntu-kube-v1.32.6"})
    );
}

#[test]
fn a_plan_names_the_missing_template_and_what_else_would_block() {
    let mut shop = unadopted();
    shop.join_with(json!({"node-labels": "node-role.kubernetes.io/web="}));
    let run = plan(shop.text(), &["--to=1.34"]);
    run.finds(
        "TemplateNotMapped",
        "Blocker",
        "`refit init shop -n default`",
    );
    run.finds("RefusedLabel", "Blocker", "node-role.kubernetes.io/web");
}

#[test]
fn a_fleets_plan_has_a_line_for_each_cluster_whatever_the_others_lack() {
    let mut shop = Shop::new();
    shop.add("cluster.x-k8s.io/v1beta2", "Cluster", "half", json!({}));
    let run = plan(shop.text(), &["-A", "--to=1.34"]);
    let fleet = run.json();
    let line = |it: &Value| {
        json!([
            it["cluster"],
            it["adopted"],
            it["to"],
            it["endOfSupport"].is_string()
        ])
    };
    let lines: Value = fleet["clusters"]
        .as_array()
        .unwrap()
        .iter()
        .map(line)
        .collect();
    assert_eq!(
        lines,
        json!([
            ["half", false, null, false],
            ["shop", true, "v1.34.3", true]
        ])
    );
    assert_eq!(run.code, 3);
}
