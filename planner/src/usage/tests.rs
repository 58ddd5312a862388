use super::*;

fn provider() -> InfrastructureProvider {
    let inventory = json!([{"id": "vm-1", "name": "old"}, {"id": "vm-2", "name": "idle"}]);
    let spec =
        json!({"type": "vsphere", "templates": [{"kubeVersion": "v1.34.3", "template": "new"}]});
    let metadata = json!({"name": "dc1", "namespace": "platform"});
    parse(&json!({"metadata": metadata, "spec": spec, "status": {"inventory": inventory}})).unwrap()
}

/// One Machine of the group blue/prod/web, whose cluster has no ClusterUpgrade.
fn running(kind: &str, vm: Value) -> Fleet {
    let infrastructure = json!({"apiGroup": capi::INFRASTRUCTURE_GROUP, "kind": kind, "name": "m"});
    let machine = json!({
        "metadata": {"name": "m", "namespace": "blue", "labels": {capi::DEPLOYMENT_NAME: "web"}},
        "spec": {"clusterName": "prod", "infrastructureRef": infrastructure},
    });
    Fleet {
        referenced: [(reference(&machine, "/spec/infrastructureRef").unwrap(), vm)].into(),
        machines: vec![machine],
        ..Fleet::default()
    }
}

fn unmapped(fleet: &Fleet) -> Vec<String> {
    let usage = of(&provider(), fleet);
    let describe = |it: Template| {
        format!(
            "{}: {}",
            it.name,
            usage.users(&it.name, Some(&it)).join(", ")
        )
    };
    usage
        .unmapped(&provider())
        .into_iter()
        .map(describe)
        .collect()
}

#[test]
fn a_machine_uses_its_image_by_name_path_or_id() {
    for kind in ["RefitMachine", "VSphereMachine"] {
        for spelling in ["old", "/DC0/vm/images/old", "vm-1"] {
            let fleet = running(kind, json!({"spec": {"template": spelling}}));
            assert_eq!(unmapped(&fleet), ["old: blue/prod/web", "idle: "]);
            assert!(of(&provider(), &fleet).is_complete());
        }
    }
}

#[test]
fn an_image_that_the_platform_does_not_list_still_has_its_row() {
    let fleet = running("RefitMachine", json!({"spec": {"template": "hidden"}}));
    assert_eq!(unmapped(&fleet)[2], "hidden: blue/prod/web");
}

#[test]
fn another_providers_machine_counts_since_the_platform_may_be_the_same() {
    let annotations = json!({names::PROVIDER_ANNOTATION: "platform/dc2"});
    let vm = json!({"metadata": {"annotations": annotations}, "spec": {"template": "old"}});
    let shown = unmapped(&running("RefitMachine", vm));
    assert_eq!(shown[0], "old: blue/prod/web (through platform/dc2)");
}

#[test]
fn a_machine_of_an_unknown_kind_leaves_every_image_in_doubt() {
    let usage = of(
        &provider(),
        &running("OtherMachine", json!({"spec": {"image": "old"}})),
    );
    assert_eq!(Vec::from_iter(usage.unknown()), ["blue/prod/web"]);
    assert!(!usage.is_complete());
}
