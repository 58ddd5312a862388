//! What a tenant's machines may ask of the platform, and what they hear from it.

use anyhow::Result;
use refit_tests::rig::LIMIT;
use serde_json::{Value, json};
use wiremock::{Mock, MockServer, ResponseTemplate, matchers::any};

use crate::{
    site::Site,
    support::{namespace, object, ready_message, ready_reason},
};

#[tokio::test]
async fn a_tenants_vm_goes_only_where_the_provider_allows_and_a_platforms_error_is_cut_short()
-> Result<()> {
    let site = Site::start().await?;
    let management = &site.management;
    let set_provider = async |spec: Value| {
        management
            .patch("InfrastructureProvider", "dc1", json!({"spec": spec}))
            .await
    };
    management
        .apply(&namespace("blue", json!({"tenant": "yes"})))
        .await?;
    site.add_cluster("blue").await?;
    set_provider(json!({"allowedOptions": null})).await?;
    ready_reason(
        management,
        "RefitCluster",
        "blue/prod",
        "PlacementNotAllowed",
    )
    .await?;

    let elsewhere = json!({"options": {"folder": "green"}});
    for (name, machine, option) in [
        ("m0", &elsewhere, "folder"),
        (
            "m1",
            &json!({"networks": [{"name": "VM Network"}]}),
            "network",
        ),
        ("east-0", &json!({}), "datastore"),
    ] {
        site.add_machine("blue", name, machine.clone()).await?;
        let refused = site
            .reports(&format!("blue/{name}"), "PlacementNotAllowed")
            .await?;
        assert!(
            ready_message(&refused).ends_with(&format!("allowedOptions.{option}")),
            "{refused}"
        );
    }
    let spare = json!({"clusterName": "prod", "group": "a", "machine": elsewhere});
    management
        .apply(&object(
            "refit.dev/v1beta1",
            "SpareVM",
            "blue",
            "spare",
            spare,
        ))
        .await?;
    ready_reason(management, "SpareVM", "blue/spare", "PlacementNotAllowed").await?;
    assert_eq!(site.vm_count().await?, 0);
    set_provider(json!({"allowedOptions": {"network": ["VM Network"]}})).await?;
    site.reports("blue/m1", "Running").await?;
    assert_eq!(site.vm_count().await?, 1);

    // The cluster has no ClusterUpgrade, and the map does not name the image that it runs.
    set_provider(json!({"templates": []})).await?;
    ready_reason(management, "InfrastructureProvider", "dc1", "Listed").await?;
    let shown = management.refit(&["templates", "--all"]).await?.success()?;
    let row = shown
        .lines()
        .find(|line| line.contains("Not mapped") && line.contains("v1.33.4"));
    assert!(
        row.is_some_and(|row| row.contains("blue/prod/m1")),
        "{shown}"
    );

    let plugin = MockServer::builder().start().await;
    let error = json!({"kind": "TaskFailed", "message": "a long story ".repeat(4000)});
    let reply = ResponseTemplate::new(500).insert_header("refit-protocol", "1");
    Mock::given(any())
        .respond_with(reply.set_body_json(error))
        .mount(&plugin)
        .await;
    management
        .patch(
            "Secret",
            "dc1-login",
            json!({"stringData": {"token": "plugin-token"}}),
        )
        .await?;
    set_provider(json!({"type": "plugin", "config": {"url": plugin.uri()}})).await?;
    ready_reason(management, "InfrastructureProvider", "dc1", "TaskFailed").await?;
    site.reports("blue/m0", "TaskFailed").await?;
    let is_told = async || {
        Ok(json!(management.list("Event").await?)
            .to_string()
            .contains("a long story"))
    };
    management.wait_until("its Event", LIMIT, is_told).await?;
    let mut everything = management.manager_log();
    for kind in ["InfrastructureProvider", "RefitMachine", "Event"] {
        everything += &json!(management.list(kind).await?).to_string();
    }
    assert!(!everything.contains(&"a long story ".repeat(80)));
    site.management.finish()
}
