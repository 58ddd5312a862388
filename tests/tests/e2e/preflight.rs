//! Upgrades that the preflight checks stop, under real Cluster API.

mod reading;
mod rules;
mod server;

use std::{collections::BTreeSet, io::Write, sync::Arc};

use anyhow::Result;
use base64::{Engine, prelude::BASE64_STANDARD};
use flate2::{Compression, write::GzEncoder};
use refit_mocks::{fake::Service, yandex::FakeYandex};
use refit_tests::rig::{LIMIT, Options, Rig, Shape, text};
use serde_json::{Value, json};

use crate::support::{finding, object, ready_reason, standing_machines};

/// Asks for 1.34, and sees it stop with every old node standing. Returns those nodes and the finding's message.
async fn stops_with_none_lost(
    rig: &Rig,
    code: &str,
    subject: &str,
) -> Result<(BTreeSet<String>, String)> {
    let old = standing_machines(rig).await?;
    rig.patch(
        "ClusterUpgrade",
        "prod",
        json!({"spec": {"version": "1.34"}}),
    )
    .await?;
    let upgrade = ready_reason(rig, "ClusterUpgrade", "prod", code).await?;
    assert_eq!(finding(&upgrade, code)["subject"], subject);
    let plan = rig.refit(&["plan", "prod", "-o", "json"]).await?;
    assert_eq!(
        (plan.code, &plan.json()?["findings"][0]),
        (Some(3), finding(&upgrade, code))
    );
    assert_eq!(standing_machines(rig).await?, old);
    assert_eq!(
        rig.get("KubeadmControlPlane", "prod-cp").await?["spec"]["version"],
        "v1.33.4"
    );
    Ok((old, text(finding(&upgrade, code), "/message").into()))
}

async fn replaces_them_all(rig: Rig, old: &BTreeSet<String>) -> Result<()> {
    let done = async || {
        let machines = rig.list("Machine").await?;
        let upgraded = machines
            .iter()
            .filter(|machine| machine["status"]["nodeInfo"]["kubeletVersion"] == "v1.34.3");
        Ok(upgraded.count() == old.len() && machines.len() == old.len())
    };
    rig.wait_until("the upgrade", LIMIT, done).await?;
    rig.finish()
}

/// A deployed release, as Helm stores it.
fn helm_release(name: &str, manifest: &str) -> Result<Value> {
    let mut packed = GzEncoder::new(Vec::new(), Compression::fast());
    packed.write_all(
        json!({"name": name, "config": {"password": "hunter2"}, "manifest": manifest})
            .to_string()
            .as_bytes(),
    )?;
    let labels = json!({"owner": "helm", "name": name, "status": "deployed"});
    Ok(json!({
        "apiVersion": "v1",
        "kind": "Secret",
        "type": "helm.sh/release.v1",
        "metadata": {"name": format!("sh.helm.release.v1.{name}.v1"), "namespace": "default", "labels": labels},
        "stringData": {"release": BASE64_STANDARD.encode(packed.finish()?)},
    }))
}

#[tokio::test]
async fn a_removed_flag_costs_no_node() -> Result<()> {
    let rig = Rig::shared().await?;
    let arguments = |flag: &str| {
        let registration = json!({"kubeletExtraArgs": [{"name": flag, "value": "1"}]});
        json!({"spec": {"template": {"spec": {"joinConfiguration": {"nodeRegistration": registration}}}}})
    };
    rig.create_cluster(&Shape::sized(1, &[("a", 1)])).await?;
    rig.patch(
        "KubeadmConfigTemplate",
        "prod-workers",
        arguments("register-schedulable"),
    )
    .await?;
    let (old, _) =
        stops_with_none_lost(&rig, "RemovedFlag", "prod-workers/--register-schedulable").await?;
    rig.patch("KubeadmConfigTemplate", "prod-workers", arguments("v"))
        .await?;
    replaces_them_all(rig, &old).await
}

#[tokio::test]
async fn a_removed_api_in_use_costs_no_node() -> Result<()> {
    let rig = Rig::shared().await?;
    rig.create_cluster(&Shape::sized(1, &[])).await?;
    let release = |version| {
        let policy = format!(
            "apiVersion: admissionregistration.k8s.io/{version}\nkind: ValidatingAdmissionPolicy\n"
        );
        helm_release(
            "guard",
            &format!("---\n{policy}metadata: {{name: no-root}}\n"),
        )
    };
    rig.workload().apply(&release("v1beta1")?).await?;
    let (old, message) = stops_with_none_lost(&rig, "RemovedApi", "helm/default/guard").await?;
    assert!(
        message.starts_with("Helm release default/guard holds ValidatingAdmissionPolicy no-root"),
        "{message}"
    );
    rig.workload().apply(&release("v1")?).await?;
    replaces_them_all(rig, &old).await
}

#[tokio::test]
async fn an_impossible_budget_costs_no_node() -> Result<()> {
    let rig = Rig::shared().await?;
    rig.create_cluster(&Shape::sized(1, &[])).await?;
    let (workload, machine) = (rig.workload(), rig.list("Machine").await?.remove(0));
    let spec = json!({"nodeName": machine["status"]["nodeRef"]["name"], "containers": [{"name": "db", "image": "db"}]});
    workload.apply(&json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "db-0", "labels": {"app": "db"}}, "spec": spec})).await?;
    let keep = |pods: u32| {
        let spec = json!({"minAvailable": pods, "selector": {"matchLabels": {"app": "db"}}});
        object(
            "policy/v1",
            "PodDisruptionBudget",
            "default",
            "keep-db",
            spec,
        )
    };
    workload.apply(&keep(1)).await?;
    let runs = async || Ok(workload.get("Pod", "db-0").await?["status"]["phase"] == "Running");
    rig.wait_until("the pod", LIMIT, runs).await?;
    let (old, message) = stops_with_none_lost(&rig, "BudgetBlocksDrain", "default/keep-db").await?;
    assert!(
        message.contains(text(&machine, "/metadata/name")) && message.ends_with("db-0"),
        "{message}"
    );
    workload.apply(&keep(0)).await?;
    replaces_them_all(rig, &old).await
}

#[tokio::test]
async fn a_full_quota_costs_no_node() -> Result<()> {
    let platform = Arc::new(FakeYandex::start().await?);
    let rig = Rig::start(
        platform.clone(),
        Options {
            shared: true,
            ..Options::default()
        },
    )
    .await?;
    rig.create_cluster(&Shape::sized(1, &[])).await?;
    platform.state().switches().max_vms = Some(1);
    let (old, _) = stops_with_none_lost(&rig, "NoRoomForSurge", "prod-cp").await?;
    platform.state().switches().max_vms = Some(2);
    replaces_them_all(rig, &old).await
}
