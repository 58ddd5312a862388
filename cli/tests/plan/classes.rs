//! Topologies, planned from their class.

use serde_json::{Value, json};

use crate::Shop;

const INFRASTRUCTURE: &str = "infrastructure.cluster.x-k8s.io/v1beta1";

/// The shop as a topology whose class sets the image of all its machines from `source`.
fn topology(source: Value, variables: Value) -> Shop {
    let mut shop = Shop {
        control_plane: Value::Null,
        workers: Value::Null,
        ..Shop::new()
    };
    let plane = (
        "controlplane.cluster.x-k8s.io/v1beta2",
        "KubeadmControlPlaneTemplate",
    );
    let bootstrap = (
        "bootstrap.cluster.x-k8s.io/v1beta2",
        "KubeadmConfigTemplate",
    );
    let machines = (INFRASTRUCTURE, "VSphereMachineTemplate");
    for (api_version, kind) in [plane, bootstrap] {
        shop.add(api_version, kind, "shop", json!({"template": {"spec": {}}}));
    }
    let reference = |(api_version, kind)| json!({"templateRef": {"apiVersion": api_version, "kind": kind, "name": "shop"}});
    let mut class = json!({
        "controlPlane": reference(plane),
        "workers": {"machineDeployments": [{"class": "plain", "bootstrap": reference(bootstrap), "infrastructure": reference(machines)}]},
    });
    class["controlPlane"]["machineInfrastructure"] = reference(machines);
    if !source.is_null() {
        let resources = json!({"controlPlane": true, "machineDeploymentClass": {"names": ["*"]}});
        class["patches"] = json!([{"name": "image", "definitions": [{
            "selector": {"apiVersion": INFRASTRUCTURE, "kind": machines.1, "matchResources": resources},
            "jsonPatches": [{"op": "replace", "path": "/spec/template/spec/template", "valueFrom": source}],
        }]}]);
    }
    shop.add(
        "cluster.x-k8s.io/v1beta2",
        "ClusterClass",
        "standard",
        class,
    );
    shop.cluster["spec"] = json!({"topology": {
        "classRef": {"name": "standard"},
        "version": "v1.33.4",
        "variables": variables,
        "controlPlane": {"replicas": 3},
        "workers": {"machineDeployments": [{"class": "plain", "name": "web", "replicas": 2}]},
    }});
    shop
}

const MAPPED: [&str; 2] = [
    "shop-control-plane v1.34.3 ubuntu-kube-v1.34.3",
    "web v1.34.3 ubuntu-kube-v1.34.3",
];

#[test]
fn the_variable_that_reaches_the_image_is_found_under_any_name() {
    let image = "ubuntu-kube-v1.33.4";
    for (source, value) in [
        (json!({"variable": "os"}), json!(image)),
        (json!({"variable": "os.name"}), json!({"name": image})),
        (
            json!({"template": "{{ .os.name | quote }}"}),
            json!({"name": image}),
        ),
    ] {
        let run = topology(source, json!([{"name": "os", "value": value}])).plan();
        assert_eq!(
            (run.code, run.images()),
            (0, MAPPED.map(String::from).into()),
            "{}",
            run.stdout
        );
    }
}

#[test]
fn a_class_that_derives_the_image_takes_none_from_the_map() {
    let source = json!({"template": "node-{{ .builtin.cluster.topology.version }}"});
    let run = topology(source, json!([])).plan();
    assert_eq!(
        run.images(),
        ["shop-control-plane v1.34.3 -", "web v1.34.3 -"]
    );
}

#[test]
fn a_class_with_a_fixed_image_takes_the_maps() {
    let run = topology(Value::Null, json!([])).plan();
    assert_eq!(
        (run.code, run.images()),
        (0, MAPPED.map(String::from).into())
    );
}

#[test]
fn a_class_that_is_not_among_the_files_is_asked_for() {
    let mut shop = topology(Value::Null, json!([]));
    shop.others.pop();
    let run = shop.plan();
    let said = run.stdout + &run.stderr;
    assert!(
        run.code != 0 && said.contains("ClusterClass") && said.contains("standard"),
        "{said}"
    );
}

#[test]
fn a_topologys_pool_follows_its_deployments() {
    let mut shop = topology(Value::Null, json!([]));
    let reference =
        json!({"apiVersion": INFRASTRUCTURE, "kind": "AzureMachinePoolTemplate", "name": "pool"});
    let workers = &mut shop.others.last_mut().unwrap()["spec"]["workers"];
    let bootstrap = workers["machineDeployments"][0]["bootstrap"].clone();
    workers["machinePools"] = json!([{"class": "pool", "bootstrap": bootstrap, "infrastructure": {"templateRef": reference}}]);
    let spec = json!({"template": {"spec": {"template": {"vmSize": "large"}}}});
    shop.add(INFRASTRUCTURE, "AzureMachinePoolTemplate", "pool", spec);
    shop.cluster["spec"]["topology"]["workers"]["machinePools"] =
        json!([{"class": "pool", "name": "work", "replicas": 5}]);
    let run = shop.plan();
    assert_eq!((run.code, &*run.images()[2]), (0, "work v1.34.3 -"));
    run.finds("UnguardedRollout", "Warning", "work");
}
