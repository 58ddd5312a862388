use refit_crds::infrastructure::RefitMachineSpec;
use serde_json::json;

use super::*;

/// The option that is refused. `machine` may have a `domain` beside its spec.
fn refused(namespace: &str, spec: &Value, machine: Value) -> Option<String> {
    let provider = json!({"metadata": {"name": "dc1", "namespace": "platform"}, "spec": spec});
    let domain: Option<FailureDomain> = serde_json::from_value(machine["domain"].clone()).unwrap();
    let machine: RefitMachineSpec = serde_json::from_value(machine).unwrap();
    let wish = Wish {
        namespace,
        options: &machine.options,
        networks: &machine.networks,
        domain: domain.as_ref(),
    };
    let outcome = check(&serde_json::from_value(provider).unwrap(), wish);
    outcome.err().map(|finding| finding.subject)
}

#[test]
fn on_every_platform_a_network_or_a_zone_needs_the_providers_leave() {
    for (type_, network, zone) in [
        ("capvs", "network", "resourcePool"),
        ("openstack", "network", "zone"),
        ("ovirt", "vnicProfile", "ovirtCluster"),
        ("yandex", "subnetId", "zoneId"),
        ("capcd", "network", "ovdc"),
        ("plugin", "network", "zone"),
    ] {
        for (option, machine) in [
            (network, json!({"networks": [{}, {"name": "other"}]})),
            (network, json!({"options": {network: "other"}})),
            (zone, json!({"domain": {"name": "other"}})),
            (zone, json!({"options": {zone: "other"}})),
        ] {
            let verdict = |allowed: Value| {
                let spec = json!({"type": type_, "allowedOptions": allowed});
                refused("blue", &spec, machine.clone())
            };
            assert_eq!(verdict(json!({})).as_deref(), Some(option), "{type_}");
            assert_eq!(verdict(json!({option: ["a"]})).as_deref(), Some(option));
            assert_eq!(verdict(json!({option: ["a", "other"]})), None);
            assert_eq!(verdict(json!({option: ["*"]})), None);
        }
    }
}

#[test]
fn what_the_provider_states_binds_even_its_own_namespace() {
    let spec = json!({"type": "vsphere", "config": {"datastore": "ssd", "resourcePool": "a"}});
    let at_home = |machine| refused("platform", &spec, machine);
    let same = json!({"datastore": "ssd", "folder": "mine", "network": ""});
    assert_eq!(at_home(json!({"options": same})), None);
    for option in ["datastore", "datastoreURL", "storagePolicyName"] {
        let domain = json!({"name": "a", "options": {option: "other"}});
        assert_eq!(at_home(json!({"domain": domain})).as_deref(), Some(option));
    }
    let labelled = json!({"name": "room-1", "options": {"resourcePool": "a"}});
    assert_eq!(at_home(json!({"domain": labelled})), None);
}

#[test]
fn sizes_are_the_machines_own_but_a_plugins_options_are_not() {
    let machine = json!({"options": {"flavor": "large"}});
    let verdict = |type_| refused("blue", &json!({"type": type_}), machine.clone());
    assert_eq!(verdict("openstack"), None);
    assert_eq!(verdict("plugin").as_deref(), Some("flavor"));
}

#[test]
fn a_plugins_zone_is_bound_beside_an_option_of_that_name() {
    let spec = json!({"type": "plugin", "allowedOptions": {"zone": ["a"]}});
    let machine = json!({"options": {"zone": "a"}, "domain": {"name": "b"}});
    assert_eq!(refused("blue", &spec, machine).as_deref(), Some("zone"));
}

#[test]
fn lists_and_flags_bind_in_every_spelling() {
    let config = json!({"securityGroups": "nodes, ssh", "availabilityZones": ["a", "b"]});
    let spec = json!({"type": "openstack", "config": config});
    let allows = |options| refused("blue", &spec, json!({"options": options})).is_none();
    assert!(allows(json!({"securityGroups": ["nodes"]})));
    assert!(allows(json!({"securityGroups": "ssh,nodes"})));
    assert!(!allows(json!({"securityGroups": "nodes,open"})));
    assert!(!allows(json!({"securityGroups": []})));
    assert!(allows(json!({"disablePortSecurity": "False"})));
    assert!(!allows(json!({"disablePortSecurity": "TRUE"})));
    assert!(!allows(json!({"allowedAddressPairs": ["0.0.0.0/0"]})));
    assert_eq!(
        refused("blue", &spec, json!({"domain": {"name": "b"}})),
        None
    );
}
