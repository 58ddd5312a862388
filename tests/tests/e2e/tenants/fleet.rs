//! Patches and releases, as the platform offers them and its tenants take them.

use std::fs;

use anyhow::Result;
use refit_tests::rig::{LIMIT, items, text};
use serde_json::{Value, json};

use super::{APPROVER, BLUE, Estate, GREEN, PLATFORM, SHOP, VAULT, change, user};
use crate::{
    shop::group_at,
    support::{ready_message, ready_reason},
};

const FIRST: &str = "ubuntu-kube-v1.33.4";
const PATCH: &str = "ubuntu-kube-v1.33.5";

#[tokio::test]
async fn patches_wait_plans_tell_all_and_only_a_bad_image_halts_a_release() -> Result<()> {
    let estate = Estate::start(&[]).await?;
    a_patch_waits_and_can_be_rolled_back(&estate).await?;
    the_platform_demands_approval_and_the_plan_says_so(&estate).await?;
    a_tenants_plan_has_what_only_the_manager_can_read(&estate).await?;
    images_spread_in_waves(&estate).await?;
    estate.0.finish()
}

async fn set_spec(estate: &Estate, group: &str, cluster: &str, spec: Value) -> Result<Value> {
    let tenant = estate.seen_by(group).await?;
    tenant
        .patch("ClusterUpgrade", cluster, json!({"spec": spec}))
        .await
}

/// Waits until the status is of the present spec, and has this value.
async fn shows(estate: &Estate, cluster: &str, pointer: &str, value: &str) -> Result<Value> {
    let probe = async || {
        let mut upgrade = estate.get("ClusterUpgrade", cluster).await?;
        let status = upgrade["status"].take();
        let is_fresh = status["observedGeneration"] == upgrade["metadata"]["generation"];
        Ok((is_fresh && text(&status, pointer) == value).then_some(status))
    };
    estate
        .wait_for(
            &format!("{pointer} of {cluster} to be {value}"),
            LIMIT,
            probe,
        )
        .await
}

/// Plays the control plane's step to that template, and waits for the workers to follow.
async fn arrive(estate: &Estate, cluster: &str, template: &str, kubelet: &str) -> Result<()> {
    shows(estate, cluster, "/groups/0/template", template).await?;
    estate.play_machine(cluster, "cp-0", kubelet).await?;
    shows(estate, cluster, "/groups/1/template", template).await?;
    shows(estate, cluster, "/phase", "UpToDate").await.map(drop)
}

/// The management cluster stands in for the workload cluster.
async fn connect(estate: &Estate, namespace: &str, cluster: &str) -> Result<()> {
    let metadata = json!({"name": format!("{cluster}-kubeconfig"), "namespace": namespace});
    let data = json!({"value": fs::read_to_string(&estate.kubeconfig)?});
    let secret =
        json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": data});
    estate.apply(&secret).await.map(drop)
}

async fn a_patch_waits_and_can_be_rolled_back(estate: &Estate) -> Result<()> {
    let map = [("v1.33.4", FIRST), ("v1.33.5", PATCH), ("v1.34.3", "next")];
    let map = map.map(|(version, template)| json!({"kubeVersion": version, "template": template}));
    estate.set_provider(json!({"templates": map})).await?;
    for cluster in [SHOP, VAULT] {
        shows(estate, cluster, "/groups/0/availablePatch", "v1.33.5").await?;
        // The cluster is Pending until the provider has checked its new map.
        let status = shows(estate, cluster, "/phase", "UpToDate").await?;
        assert_eq!(text(&status, "/groups/0/template"), FIRST, "{status}");
        assert!(items(&status, "/steps").is_empty(), "{status}");
    }
    assert_eq!(
        estate.run(BLUE, "approve shop -n blue").await?.code,
        Some(1)
    );
    estate
        .run(APPROVER, "approve shop -n blue")
        .await?
        .success()?;
    arrive(estate, SHOP, PATCH, "v1.33.5").await?;
    shows(estate, VAULT, "/groups/0/template", FIRST).await?;

    estate.run(BLUE, "rollback shop -n blue").await?.success()?;
    arrive(estate, SHOP, FIRST, "v1.33.4").await?;
    let report = estate.report_with(|_| true).await?;
    assert_eq!(change(&report, "givenUp")["user"], user(BLUE), "{report}");
    Ok(())
}

async fn the_platform_demands_approval_and_the_plan_says_so(estate: &Estate) -> Result<()> {
    estate
        .set_provider(json!({"requireApproval": true}))
        .await?;
    let tomorrow = jiff::Timestamp::now() + jiff::SignedDuration::from_hours(48);
    let window =
        json!({"days": [tomorrow.strftime("%a").to_string()], "start": "01:00", "end": "02:00"});
    let before = set_spec(estate, BLUE, SHOP, json!({"windows": [window]})).await?;
    let plan = estate
        .run(BLUE, "upgrade shop -n blue --to 1.34 --dry-run -o json")
        .await?
        .json()?;
    let step = &plan["steps"][0];
    assert_eq!(step["approval"], "Platform", "{plan}");
    assert!(
        step["notBefore"].is_string() && step["estimatedSeconds"].is_u64(),
        "{plan}"
    );
    assert!(text(step, "/irreversible").contains("etcd"), "{plan}");
    assert_eq!(
        estate
            .run(BLUE, "upgrade shop -n blue --to 1.36")
            .await?
            .code,
        Some(3)
    );
    assert_eq!(
        estate.get("ClusterUpgrade", SHOP).await?["spec"],
        before["spec"]
    );

    let hurry = json!({"windows": null, "approval": "Automatic", "templateRefresh": "Automatic"});
    set_spec(estate, BLUE, SHOP, hurry).await?;
    estate
        .run(BLUE, "upgrade shop -n blue --to 1.34")
        .await?
        .success()?;
    estate.reports(SHOP, "AwaitingApproval").await?;
    estate
        .run(APPROVER, "approve shop -n blue")
        .await?
        .success()?;
    group_at(estate, "KubeadmControlPlane", "blue/shop-cp", "v1.34.3").await?;
    // A control plane's way back ends only once kubeadm's configuration has been looked at.
    connect(estate, "blue", "shop").await?;
    estate.run(BLUE, "abort shop -n blue").await?.success()?;
    group_at(estate, "KubeadmControlPlane", "blue/shop-cp", "v1.33.4").await?;
    let status = shows(estate, SHOP, "/phase", "UpToDate").await?;
    estate.delete("Secret", "blue/shop-kubeconfig").await?;
    assert_eq!(
        items(&status, "/notices/latest").last().unwrap()["event"],
        "Reverted",
        "{status}"
    );
    set_spec(
        estate,
        BLUE,
        SHOP,
        json!({"templateRefresh": "Manual", "version": "1.33"}),
    )
    .await?;
    estate
        .set_provider(json!({"requireApproval": null}))
        .await
        .map(drop)
}

async fn a_tenants_plan_has_what_only_the_manager_can_read(estate: &Estate) -> Result<()> {
    connect(estate, "green", "vault").await?;
    let resize = async |replicas: u32| {
        estate
            .patch(
                "MachineDeployment",
                "green/vault-web",
                json!({"spec": {"replicas": replicas}}),
            )
            .await
    };
    resize(1).await?;
    let gate = json!({"name": "web", "namespace": "default", "workload": {"kind": "Deployment", "name": "misspelt"}});
    set_spec(
        estate,
        GREEN,
        VAULT,
        json!({"version": "1.34", "canary": {"gates": [gate]}}),
    )
    .await?;
    shows(estate, VAULT, "/phase", "Blocked").await?;
    let plan = estate.run(GREEN, "plan vault -n green").await?;
    assert!(
        plan.code == Some(3) && plan.stdout.contains("GateWorkloadMissing"),
        "{plan:?}"
    );

    let pin = json!({"vault-cp": {"kubeVersion": "v1.34.3", "template": "an-image-of-my-own"}});
    set_spec(estate, GREEN, VAULT, json!({"pinnedTemplates": pin})).await?;
    estate.reports(VAULT, "TemplateMissing").await?;
    set_spec(
        estate,
        GREEN,
        VAULT,
        json!({"version": "1.33", "canary": null, "pinnedTemplates": null}),
    )
    .await?;
    estate.delete("Secret", "green/vault-kubeconfig").await?;
    resize(0).await.map(drop)
}

async fn release(estate: &Estate, version: &str, image: &str) -> Result<()> {
    let spec = json!({
        "version": version,
        "channels": ["stable"],
        "kubernetesVersions": ["v1.33.4"],
        "automaticVersion": "1.33",
        "templates": [{"kubeVersion": "v1.33.4", "template": image}],
        "waves": [{"name": "canary", "selector": {"matchLabels": {"ring": "canary"}}}],
    });
    let release = json!({"apiVersion": "refit.dev/v1beta1", "kind": "PlatformRelease", "metadata": {"name": image}, "spec": spec});
    estate
        .seen_by(PLATFORM)
        .await?
        .apply(&release)
        .await
        .map(drop)
}

async fn images_spread_in_waves(estate: &Estate) -> Result<()> {
    let typo = json!([{"name": "vault-wbe", "flavor": "gpu"}]);
    let first = json!({"metadata": {"labels": {"ring": "canary"}}, "spec": {"channel": "stable", "groups": typo}});
    estate
        .seen_by(GREEN)
        .await?
        .patch("ClusterUpgrade", VAULT, first)
        .await?;
    set_spec(estate, BLUE, SHOP, json!({"channel": "stable"})).await?;
    release(estate, "1.0.0", "june").await?;
    // Green's typo is its own trouble, so blue's wave comes.
    arrive(estate, SHOP, "june", "v1.33.4").await?;
    estate.reports(VAULT, "UnknownGroup").await?;
    set_spec(estate, GREEN, VAULT, json!({"groups": null})).await?;
    arrive(estate, VAULT, "june", "v1.33.4").await?;
    ready_reason(estate, "PlatformRelease", "june", "Complete").await?;

    release(estate, "1.0.1", "july").await?;
    shows(estate, VAULT, "/groups/0/template", "july").await?;
    estate.play_machine(VAULT, "cp-1", "v1.32.0").await?;
    let halted = ready_reason(estate, "PlatformRelease", "july", "WaveFailed").await?;
    assert!(ready_message(&halted).contains(VAULT), "{halted}");
    let status = shows(estate, SHOP, "/groups/0/template", "june").await?;
    assert!(!status.to_string().contains("vault"), "{status}");
    assert!(
        estate
            .seen_by(BLUE)
            .await?
            .get("PlatformRelease", "july")
            .await
            .is_err()
    );
    Ok(())
}
