use std::fs;

use anyhow::Result;
use kube::{
    Api,
    api::{ApiResource, DynamicObject, Patch, PatchParams},
};
use refit_crds::{
    node::{NodeConfigItem, read_item, validate},
    parse::parse,
};
use refit_tests::{
    checkout, fixture,
    rig::{Management, text},
};
use serde_json::{Value, json};

use super::item;

#[tokio::test]
#[ignore = "needs REFIT_FIXTURES"]
async fn the_published_manifests_apply_unchanged() -> Result<()> {
    let api = Management::start().await?;
    let mut count = 0;
    for entry in fs::read_dir(fixture("node-config-items"))? {
        let path = entry?.path();
        if path
            .extension()
            .is_some_and(|extension| extension == "yaml")
        {
            let manifest: Value = serde_saphyr::from_str(&fs::read_to_string(path)?)?;
            let stored = api.apply(&manifest).await?;
            assert_eq!(read_item(&stored)?.spec, read_item(&manifest)?.spec);
            count += 1;
        }
    }
    assert_eq!(count, 19);
    api.finish()
}

/// The API server's verdict, after checking that the Rust validation gives the same.
async fn accepts(api: &Management, manifest: &Value) -> bool {
    let items =
        Api::<DynamicObject>::all_with(api.client(), &ApiResource::erase::<NodeConfigItem>(&()));
    let params = PatchParams::apply("test").validation_strict().dry_run();
    let verdict = items
        .patch(
            text(manifest, "/metadata/name"),
            &params,
            &Patch::Apply(manifest),
        )
        .await;
    let problems = validate(manifest);
    assert_eq!(
        verdict.is_ok(),
        problems.is_empty(),
        "{manifest}\n{:?}\n{problems:?}",
        verdict.as_ref().err()
    );
    if let Ok(stored) = verdict {
        parse::<NodeConfigItem>(&json!(stored)).expect("what the CRD accepts can be read");
    }
    problems.is_empty()
}

#[tokio::test]
async fn bad_values_are_refused_with_and_without_an_api_server() -> Result<()> {
    let api = Management::start().await?;
    let from = json!({"name": "a", "key": "b"});
    let bad = [
        json!({"sysctls": {}}),
        json!({"nodeconfigselector": {"a b": "c"}}),
        json!({"sysctl": {"param": {"kernel.panic": 10}}}),
        json!({"sysctl": {"param": {"net/../../etc": "1"}}}),
        json!({"sysctl": {"param": {"kernel.panic": "1\nkernel.sysrq=1"}}}),
        json!({"files": [{"path": "etc/motd"}]}),
        json!({"files": [{"path": "/etc/../root"}]}),
        json!({"files": [{"path": "/etc/.."}]}),
        json!({"files": [{"path": "/"}]}),
        json!({"files": [{"path": "/a\n"}]}),
        json!({"files": [{"path": "/a"}, {"path": "/a"}]}),
        json!({"files": [{"path": "/a", "mode": "0999"}]}),
        json!({"files": [{"path": "/a", "type": "directory", "content": "a"}]}),
        json!({"files": [{"path": "/a", "content": "a", "contentFrom": from}]}),
        json!({"packages": [{"name": "-o"}]}),
        json!({"packages": [{"name": "jq-"}]}),
        json!({"packages": [{"name": "jq; true"}]}),
        json!({"packages": [{"name": "jq", "state": "latest"}]}),
        json!({"packages": [{"name": "kubelet", "state": "absent"}]}),
        json!({"repositories": [{"name": "a"}]}),
        json!({"repositories": [{"name": "a", "address": "https://me:password@example.com"}]}),
        json!({"certificates": [{"name": "../a", "url": "example.com"}]}),
        json!({"certificates": [{"name": "a", "url": "http://example.com"}]}),
        json!({"certificates": [{"name": "a"}]}),
        json!({"kubecerts": {"rotationperiod": 6}}),
        json!({"kubecerts": {"rotationperiod": 366}}),
        json!({"kernelarguments": [{"param": "A=B"}]}),
        json!({"kernelmodules": [{"name": "zram", "blacklist": true, "autoload": true}]}),
        json!({"systemdunits": [{"name": "kubelet.service", "active": false}]}),
        json!({"systemdunits": [{"name": "containerd", "enabled": false}]}),
        json!({"ntp": {"timezone": "../../etc/shadow"}}),
        json!({"users": [{"username": "a"}]}),
        json!({"users": [{"username": "root", "state": "absent"}]}),
        json!({"runtimecfg": {"registries": [{"name": "a"}]}}),
        json!({"kubeapi": {"oidc": {"clientid": "a"}}}),
        json!({"kubelet": {"absent": ["maxPod"]}}),
        json!({"kubelet": {"absent": ["featureGates"]}}),
        json!({"kubelet": {"evictionHard": {"memory": "1Gi"}}}),
        json!({"kubelet": {"evictionHard": {"memory.available": "101%"}}}),
        json!({"certificates": [{"name": "a", "url": "example.com", "fingerprint": "ab:cd"}]}),
        json!({"kernelarguments": [{"param": "GRUB_TIMEOUT", "arguments": [{"name": "a"}]}]}),
        json!({"kernelarguments": [{"param": "GRUB_CMDLINE_LINUX", "value": "a", "arguments": [{"name": "a"}]}]}),
        json!({"kernelarguments": [{"param": "GRUB_CMDLINE_LINUX", "arguments": [{"name": "a", "value": "b c"}]}]}),
        json!({"users": [{"username": "a", "group": "a", "homedir": "/a:b"}]}),
        json!({"kubelet": {"address": "256.0.0.1"}}),
        json!({"kubelet": {"syncFrequency": "30"}}),
        json!({"kubelet": {"featureGates": {"A=true,B": true}}}),
        json!({"kubeapi": {"oidc": {"issuerurl": "http://example.com", "clientid": "a"}}}),
        json!({"kubeapi": {"audit": {"policy": "kind: Policy"}}}),
        json!({"kubeapi": {"encryption": {}}}),
        json!({"runtimecfg": {"configSections": [{"path": "a]\n[b"}]}}),
        json!({"runtimecfg": {"registries": [{"name": "..", "host": "a"}]}}),
        json!({"runtimecfg": {"registries": [{"name": "a", "host": "a", "license": "a", "licenseFrom": from}]}}),
    ];
    for spec in bad {
        assert!(!accepts(&api, &item("bad", spec.clone())).await, "{spec}");
    }
    api.finish()
}

fn pointers(value: &Value, at: String, all: &mut Vec<String>) {
    let children: Vec<(String, &Value)> = match value {
        Value::Object(fields) => fields
            .iter()
            .map(|(name, value)| (name.replace('/', "~1"), value))
            .collect(),
        Value::Array(entries) => entries
            .iter()
            .enumerate()
            .map(|(index, it)| (index.to_string(), it))
            .collect(),
        _ => Vec::new(),
    };
    children
        .into_iter()
        .for_each(|(name, value)| pointers(value, format!("{at}/{name}"), all));
    all.push(at);
}

#[tokio::test]
async fn the_rust_validation_agrees_with_the_crd_on_every_field() -> Result<()> {
    let api = Management::start().await?;
    let example = fs::read_to_string(checkout().join("examples/node-config/every-field.yaml"))?;
    let example: Value = serde_saphyr::from_str(&example)?;
    assert!(accepts(&api, &example).await);
    let odd = json!([
        "",
        "a",
        "é",
        "a\nb",
        "/a/..",
        "'$(a)\"",
        "1 s",
        -1,
        400,
        5_000_000_000_u64,
        1.5,
        false,
        [],
        {}
    ]);
    let mut verdicts = [0, 0];
    for (section, value) in example["spec"].as_object().unwrap() {
        let spec = json!({section: value});
        let mut places = Vec::new();
        pointers(value, format!("/{section}"), &mut places);
        for place in places {
            for replacement in odd.as_array().unwrap() {
                let mut spec = spec.clone();
                *spec.pointer_mut(&place).unwrap() = replacement.clone();
                verdicts[usize::from(accepts(&api, &item("odd", spec)).await)] += 1;
            }
        }
    }
    println!("refused and accepted: {verdicts:?}");
    assert!(verdicts.iter().all(|count| *count > 100), "{verdicts:?}");
    api.finish()
}
