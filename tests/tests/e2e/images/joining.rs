//! `refit image import` ends only when the next command can use the template. The test plays the manager.

use std::time::Duration;

use anyhow::Result;
use refit_tests::rig::{LIMIT, Management};
use serde_json::{Value, json};

use crate::support::object;

/// Several of the command's polls.
const A_WHILE: Duration = Duration::from_secs(1);

async fn set_map(management: &Management, entry: &Value) -> Result<()> {
    let status = json!({"templates": [entry]});
    management
        .patch_status("InfrastructureProvider", "dc1", status)
        .await
        .map(drop)
}

#[tokio::test]
async fn an_import_waits_for_the_map_and_says_if_another_template_wins() -> Result<()> {
    let management = Management::start().await?;
    let (api, spec) = ("cluster.shturval.tech/v1beta1", json!({"type": "vsphere"}));
    let provider = object(api, "InfrastructureProvider", "default", "dc1", spec);
    management.apply(&provider).await?;
    let command = format!(
        "image import http://127.0.0.1/node.ova --name new --kube-version v1.35.2 --sha256 {}",
        "0".repeat(64)
    );
    let words = Vec::from_iter(command.split(' '));
    let mut import = management.spawn_refit(&words)?;
    let ordered = async || management.find("NodeImage", "new").await;
    management.wait_for("the NodeImage", LIMIT, ordered).await?;

    management
        .patch_status("NodeImage", "new", json!({"phase": "Ready"}))
        .await?;
    tokio::time::sleep(A_WHILE).await;
    assert!(import.output()?.is_none(), "the map has no entry yet");

    // The spec may have named the template before it was made.
    let mut entry = json!({"kubeVersion": "v1.35.2", "template": "new", "state": "Missing"});
    set_map(&management, &entry).await?;
    tokio::time::sleep(A_WHILE).await;
    assert!(import.output()?.is_none(), "no listing has had it yet");

    (entry["state"], entry["found"]) = (json!("Usable"), json!({"id": "1", "name": "new"}));
    set_map(&management, &entry).await?;
    assert_eq!(
        import.finish(LIMIT).await?.success()?.trim(),
        "Template new is ready, and joins the map of dc1 for v1.35.2."
    );

    entry["losesTo"] = json!("stated");
    set_map(&management, &entry).await?;
    assert_eq!(
        management.refit(&words).await?.success()?.trim(),
        "Template new is ready, but the map of dc1 chooses stated for v1.35.2. \
         To use it, name it for that version in the provider's spec.templates."
    );
    management.finish()
}
