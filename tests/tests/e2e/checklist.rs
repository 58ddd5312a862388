//! Tasks, backups and add-ons around the steps, under real Cluster API. `make test-flux` has a whole path with Helm.

use std::{fs, io::Write};

use anyhow::Result;
use base64::{Engine, prelude::BASE64_STANDARD};
use flate2::{Compression, write::GzEncoder};
use refit_tests::rig::{Rig, Shape, add_on_provider_crds, secret, task, text};
use serde_json::{Value, json};

use crate::support::{
    aim, finding, object, ready_message, ready_reason, set_spec, standing_machines,
};

const ADD_ONS: &str = "addons.cluster.x-k8s.io/v1alpha1";

async fn reports(rig: &Rig, reason: &str, words: &str) -> Result<Value> {
    let probe = async || {
        let upgrade = ready_reason(rig, "ClusterUpgrade", "prod", reason).await?;
        Ok(ready_message(&upgrade).contains(words).then_some(upgrade))
    };
    rig.wait_for(words, refit_tests::rig::LIMIT, probe).await
}

#[tokio::test]
async fn a_failed_task_and_a_dead_store_halt_the_path_and_an_abort_runs_the_last_task() -> Result<()>
{
    let (rig, mut shape) = (Rig::shared().await?, Shape::sized(1, &[]));
    shape.stacked_etcd = true;
    rig.create_cluster(&shape).await?;
    rig.start_job_controller()?;
    let (key, folder) = (rig.age_key("key")?, rig.folder().join("store"));
    let store =
        json!({"url": format!("file://{}", folder.display()), "recipients": [key.recipient]});
    rig.set_store("dc1", store, json!({})).await?;
    let tasks = [
        task("silence", "BeforeUpgrade"),
        task("wake", "AfterUpgrade"),
    ];
    let old = standing_machines(&rig).await?;
    set_spec(&rig, json!({"tasks": tasks, "version": "1.34"})).await?;

    let (pod, told) = rig.task_pod().await?;
    assert_eq!(
        told[2..],
        ["GROUP=", "FROM=v1.33.4", "TO=v1.34.3", "AT=BeforeUpgrade"]
    );
    rig.end_task(&pod, 1, "calling the pager\nthe pager answered 503")
        .await?;
    reports(&rig, "TaskFailed", "the pager answered 503").await?;
    rig.refit(&["retry", "prod"]).await?.success()?;
    rig.end_task(&rig.task_pod().await?.0, 0, "").await?;

    reports(&rig, "BackupFailed", "cannot be used").await?;
    rig.refit(&["abort", "prod"]).await?.success()?;
    let (pod, told) = rig.task_pod().await?;
    assert_eq!(told[5..], ["AT=AfterUpgrade", "OUTCOME=Aborted"]);
    rig.end_task(&pod, 0, "").await?;
    reports(&rig, "UpToDate", "was given up").await?;
    assert_eq!(standing_machines(&rig).await?, old);
    let history = rig.refit(&["history", "prod"]).await?.success()?;
    assert!(
        history.contains("AfterUpgrade v1.33.4 to v1.34.3"),
        "{history}"
    );

    // The way to a stacked etcd is the API server's port-forward.
    fs::create_dir(&folder)?;
    rig.refit(&["backup", "prod"]).await?.success()?;
    let [identity, file] =
        [key.file, rig.folder().join("prod.db")].map(|it| it.display().to_string());
    rig.refit(&["backup", "fetch", "prod", "-i", &identity, "--file", &file])
        .await?
        .success()?;
    let restored = rig.start_secure_etcd(Some(file.as_ref())).await?;
    let node = &rig.workload().list("Node").await?[0];
    assert!(
        restored
            .get(&format!(
                "/workload/minions/{}",
                text(node, "/metadata/name")
            ))
            .await?
            .is_some()
    );
    rig.finish()
}

/// As the proxy's controller does for a release that Helm has brought to that version.
async fn play_proxy(rig: &Rig, clusters: &[&str], version: &str) -> Result<()> {
    let matching: Vec<_> = clusters.iter().map(|name| json!({"name": name})).collect();
    rig.patch_status(
        "HelmChartProxy",
        "cni",
        json!({"matchingClusters": matching}),
    )
    .await?;
    let spec = json!({
        "clusterRef": {"name": "prod"}, "chartName": "cilium", "repoURL": "https://charts.invalid",
        "releaseName": "cilium", "namespace": "kube-system", "version": version,
    });
    let mut release = object(ADD_ONS, "HelmReleaseProxy", "default", "cilium-prod", spec);
    release["metadata"]["labels"] = json!({
        "cluster.x-k8s.io/cluster-name": "prod",
        "helmreleaseproxy.addons.cluster.x-k8s.io/helmchartproxy-name": "cni",
    });
    let generation = rig.apply(&release).await?["metadata"]["generation"].take();
    let ready = json!({"type": "HelmReleaseReady", "status": "True", "reason": "Ready", "message": "ready", "lastTransitionTime": "2026-01-01T00:00:00Z"});
    let status = json!({"observedGeneration": generation, "conditions": [ready]});
    rig.patch_status("HelmReleaseProxy", "cilium-prod", status)
        .await
        .map(drop)
}

fn helm_secret(chart: Value) -> Result<Value> {
    let mut packed = GzEncoder::new(Vec::new(), Compression::fast());
    packed.write_all(
        json!({"chart": {"metadata": chart}, "manifest": ""})
            .to_string()
            .as_bytes(),
    )?;
    let keys = json!({"release": BASE64_STANDARD.encode(packed.finish()?)});
    let mut stored = secret("default", "sh.helm.release.v1.portal.v1", keys);
    stored["type"] = json!("helm.sh/release.v1");
    stored["metadata"]["labels"] = json!({"owner": "helm", "status": "deployed", "name": "portal"});
    Ok(stored)
}

#[tokio::test]
async fn live_add_ons_are_recognised_and_a_proxy_moves_only_while_it_serves_one_cluster()
-> Result<()> {
    let rig = Rig::shared().await?;
    rig.apply_crds(&add_on_provider_crds()?).await?;
    rig.create_cluster(&Shape::sized(1, &[])).await?;
    let spec = json!({"clusterSelector": {}, "chartName": "cilium", "repoURL": "https://charts.invalid", "version": "1.18.2"});
    rig.apply(&object(ADD_ONS, "HelmChartProxy", "default", "cni", spec))
        .await?;
    play_proxy(&rig, &["prod", "other"], "1.18.2").await?;
    rig.workload().add_deployment("scaler", 0).await?;
    let image = "mirror.invalid:5000/k8s/autoscaling/cluster-autoscaler:v1.33.0";
    let pod = json!({"spec": {"template": {"spec": {"containers": [{"name": "scaler", "image": image}]}}}});
    rig.workload().patch("Deployment", "scaler", pod).await?;
    let chart = json!({"name": "portal", "version": "2.0.0", "kubeVersion": "< 1.35.0-0"});
    rig.workload().apply(&helm_secret(chart)?).await?;

    aim(&rig, "1.35").await?;
    let blocked = reports(&rig, "ChartExcludesVersion", "excludes v1.35.1").await?;
    assert!(text(finding(&blocked, "AddOnOutOfRange"), "/remedy").contains("move it to 1.19"));
    assert!(
        text(finding(&blocked, "AddOnFollowsMinor"), "/message")
            .contains("Deployment default/scaler")
    );
    let plan = rig.refit(&["plan", "prod", "--all"]).await?.stdout;
    assert!(plan.contains("AddOnOutOfRange (cilium)"), "{plan}");

    let add_on = json!({"name": "cilium", "helmChartProxy": {"name": "cni"}, "versions": {"1.33": "1.19.1"}});
    set_spec(&rig, json!({"version": "1.33", "addOns": [add_on]})).await?;
    reports(&rig, "WaitingForAddOn", "serves other clusters too").await?;
    assert_eq!(
        rig.get("HelmChartProxy", "cni").await?["spec"]["version"],
        "1.18.2"
    );
    play_proxy(&rig, &["prod"], "1.18.2").await?;
    reports(&rig, "MovingAddOn", "does not run it yet").await?;
    assert_eq!(
        rig.get("HelmChartProxy", "cni").await?["spec"]["version"],
        "1.19.1"
    );
    play_proxy(&rig, &["prod"], "1.19.1").await?;
    reports(&rig, "UpToDate", "").await?;
    rig.finish()
}
