//! Manifests that users have, or copy from the examples, apply to a real API server.

use std::fs;

use anyhow::Result;
use refit_tests::{
    checkout,
    rig::{LIMIT, Management, items, text},
};
use serde_json::{Value, json};

use crate::support::{namespace, object, ready_message, ready_reason};

/// Fills in variables as clusterctl does.
fn substitute(template: &str) -> String {
    let mut pieces = template.split("${");
    let start = pieces.next().unwrap().to_owned();
    pieces.fold(start, |done, piece| {
        let (variable, rest) = piece.split_once('}').unwrap();
        let value = match variable.split_once(":=") {
            Some((_, default)) => default,
            None if variable == "KUBERNETES_VERSION" => "v1.34.3",
            None if variable.ends_with("_COUNT") => "3",
            None if variable.ends_with("_HOST") => "192.0.2.10",
            None => "sample",
        };
        done + value + rest
    })
}

#[tokio::test]
async fn every_platforms_examples_apply_and_plan() -> Result<()> {
    // No manager runs here, so nothing acts on the hosts that the examples name.
    let management = Management::start().await?;
    management.install_cluster_api_crds().await?;
    for platform in ["vsphere", "openstack", "ovirt", "yandex", "cloud-director"] {
        management.apply(&namespace(platform, json!({}))).await?;
        for file in ["provider.yaml", "cluster-template.yaml"] {
            let template =
                fs::read_to_string(checkout().join("examples").join(platform).join(file))?;
            // Images name their cards differently, and kube-vip finds the right one by itself.
            assert!(!template.contains("vip_interface"), "{platform}");
            for mut object in serde_saphyr::from_multiple::<Value>(&substitute(&template))? {
                object["metadata"]["namespace"] = json!(platform);
                management.apply(&object).await?;
            }
        }
        let plan = management
            .refit(&["plan", "-n", platform, "-o", "json"])
            .await?
            .json()?;
        assert_eq!(plan["from"], "v1.34.3", "{platform}: {plan}");
    }
    management.finish()
}

#[tokio::test]
async fn a_published_provider_applies_and_what_is_ignored_is_named() -> Result<()> {
    let management = Management::start().await?;
    management.install_cluster_api_crds().await?;
    management.start_manager()?;
    let spec = json!({
        "type": "capvs",
        "subtype": "vsphere",
        "allowEditCSI": true,
        "ipAddressPoolName": "nodes",
        "providerRef": {"apiVersion": "infrastructure.cluster.x-k8s.io/v1beta1", "kind": "VSphereClusterIdentity", "name": "vc"},
        "config": {"vcenterAddress": "127.0.0.1:1", "datacenter": "DC0", "insecure": "false"},
        "templates": [{"kubeVersion": "1.34.3", "template": "kube", "templateNetInterface": "ens192"}],
    });
    let mut provider = object(
        "cluster.shturval.tech/v1beta1",
        "InfrastructureProvider",
        "default",
        "dc1",
        spec,
    );
    management.apply(&provider).await?;
    let stored = ready_reason(&management, "InfrastructureProvider", "dc1", "Unverified").await?;
    assert_eq!(text(&stored, "/status/templates/0/state"), "Unverified");
    let ignored = [
        "subtype",
        "allowEditCSI",
        "ipAddressPoolName",
        "templates[].templateNetInterface",
        "config.insecure",
    ];
    assert_eq!(items(&stored, "/status/ignoredKeys"), ignored);

    provider["spec"]["providerRef"] = json!({"name": "theirs", "namespace": "kube-system"});
    management.apply(&provider).await?;
    assert!(
        ready_message(
            &ready_reason(
                &management,
                "InfrastructureProvider",
                "dc1",
                "InvalidConfig"
            )
            .await?
        )
        .contains("own namespace")
    );

    let api_version = "infrastructure.cluster.x-k8s.io/v1beta1";
    let template = |image: &str| {
        object(
            api_version,
            "RefitMachineTemplate",
            "default",
            "t",
            json!({"template": {"spec": {"template": image}}}),
        )
    };
    let mut edits = 0;
    let refused = async || {
        edits += 1;
        Ok(management
            .apply(&template(&format!("image-{edits}")))
            .await
            .err())
    };
    let refusal = management
        .wait_for("the policy to refuse an edit", LIMIT, refused)
        .await?;
    assert!(format!("{refusal:#}").contains("immutable"), "{refusal:#}");
    management.finish()
}
