//! Canaries, approval and going back, under real Cluster API.

use anyhow::Result;
use refit_tests::rig::{Kubelet, LIMIT, Rig, Shape, image_for, items, text};
use serde_json::{Value, json};

use crate::support::{
    arrives_at, counts_as_available, finding, map_next_minor, ready_reason, set_spec,
    standing_machines,
};

/// Plays the Job controller: each gate's Job fails on a node of the `bad` image, and succeeds elsewhere.
async fn finish_jobs(rig: &Rig, bad: &str) -> Result<()> {
    let workload = rig.workload();
    for job in workload
        .list("Job")
        .await?
        .iter()
        .filter(|job| items(job, "/status/conditions").is_empty())
    {
        let node = workload
            .get("Node", text(job, "/spec/template/spec/nodeName"))
            .await?;
        let now = format!("{:.0}", jiff::Timestamp::now());
        let holds = |kinds: [&str; 2], reason| {
            kinds.map(|kind| json!({"type": kind, "status": "True", "reason": reason}))
        };
        let status = match text(&node, "/status/nodeInfo/osImage") == bad {
            true => {
                json!({"startTime": now, "conditions": holds(["FailureTarget", "Failed"], "BackoffLimitExceeded")})
            }
            false => json!({
                "startTime": now,
                "completionTime": now,
                "conditions": holds(["SuccessCriteriaMet", "Complete"], "CompletionsReached"),
            }),
        };
        workload
            .patch_status("Job", text(job, "/metadata/name"), status)
            .await?;
    }
    Ok(())
}

async fn outcomes(rig: &Rig) -> Result<Vec<String>> {
    let history = rig
        .refit(&["history", "prod", "-o", "json"])
        .await?
        .json()?;
    let describe = |step: &Value| {
        ["/group", "/to", "/outcome"]
            .map(|field| text(step, field))
            .join(" ")
    };
    Ok(items(&history, "/steps").iter().map(describe).collect())
}

#[tokio::test]
async fn an_image_that_passes_its_proof_and_fails_the_health_gate_is_reverted() -> Result<()> {
    let (rig, good) = (Rig::shared().await?, image_for("v1.34.3"));
    rig.enable_proofs()?;
    rig.create_cluster_with(&Shape::sized(1, &[("a", 2)]), |manifests| {
        let rolling =
            json!({"type": "RollingUpdate", "rollingUpdate": {"maxSurge": 1, "maxUnavailable": 1}});
        manifests.object("MachineDeployment", "prod-a")["spec"]["rollout"] =
            json!({"strategy": rolling});
    })
    .await?;
    let bad = rig
        .add_image(
            "no-gpu-driver",
            Some("v1.34.3"),
            Kubelet::version("v1.34.3"),
        )
        .await?;
    map_next_minor(&rig, &[(&good, None), (&bad, Some("gpu"))]).await?;
    let workers = async || anyhow::Ok(rig.select("Machine", "pool=a").await?);
    let old = workers().await?;
    let job = json!({"template": {"spec": {"containers": [{"name": "check", "image": "images.test/check"}]}}});
    let canary =
        json!({"soakSeconds": 2, "gates": [{"name": "gpu", "namespace": "default", "job": job}]});
    let groups = json!([{"name": "prod-a", "flavor": "gpu"}]);
    set_spec(
        &rig,
        json!({"version": "1.34", "groups": groups, "canary": canary, "onFailure": "Revert"}),
    )
    .await?;

    let reverted = async || {
        finish_jobs(&rig, &bad).await?;
        let (now, upgrade) = (workers().await?, rig.get("ClusterUpgrade", "prod").await?);
        let serves = |old: &&Value| {
            let same = now
                .iter()
                .find(|it| it["metadata"]["uid"] == old["metadata"]["uid"]);
            same.is_some_and(|it| {
                it["metadata"]["deletionTimestamp"].is_null() && counts_as_available(it)
            })
        };
        assert_eq!(
            old.iter().filter(serves).count(),
            2,
            "an old worker left service"
        );
        Ok(now.len() == 2
            && !finding(&upgrade, "ImageFailed").is_null()
            && upgrade["status"]["stage"].is_null())
    };
    rig.wait_until("the revert", LIMIT, reverted).await?;
    let group = rig.get("MachineDeployment", "prod-a").await?["spec"].take();
    assert_eq!(text(&group, "/template/spec/version"), "v1.33.4");
    assert_eq!(
        text(&group, "/template/spec/infrastructureRef/name"),
        "prod-workers"
    );
    assert_eq!(
        group["rollout"]["strategy"]["rollingUpdate"]["maxUnavailable"],
        1
    );
    let proofs = rig.get("InfrastructureProvider", "dc1").await?;
    assert!(
        items(&proofs, "/status/proofs")
            .iter()
            .all(|proof| proof["state"] == "Proved"),
        "{proofs}"
    );

    rig.restart_manager()?;
    map_next_minor(&rig, &[(&good, None), (&good, Some("gpu"))]).await?;
    let done = async || {
        finish_jobs(&rig, &bad).await?;
        Ok(rig.get("ClusterUpgrade", "prod").await?["status"]["phase"] == "UpToDate")
    };
    rig.wait_until("the upgrade with a good image", LIMIT, done)
        .await?;
    arrives_at(&rig, "v1.34.3", 3).await?;
    let tries = rig
        .vms_seen()
        .await?
        .into_iter()
        .filter(|vm| vm.image == bad && !vm.name.contains("-proof-"));
    assert_eq!(tries.count(), 1);
    assert_eq!(
        outcomes(&rig).await?,
        [
            "prod-cp v1.34.3 Upgraded",
            "prod-a v1.34.3 Reverted",
            "prod-a v1.34.3 Upgraded"
        ]
    );
    rig.finish()
}

#[tokio::test]
async fn an_approved_upgrade_is_mirrored_remembered_and_rolled_back() -> Result<()> {
    let rig = Rig::shared().await?;
    rig.create_cluster(&Shape::sized(1, &[("a", 1)])).await?;
    let old = standing_machines(&rig).await?;
    let groups = json!([{"name": "prod-a", "approval": "Manual"}]);
    set_spec(
        &rig,
        json!({"version": "1.34", "approval": "Manual", "groups": groups}),
    )
    .await?;
    ready_reason(&rig, "ClusterUpgrade", "prod", "AwaitingApproval").await?;
    assert_eq!(standing_machines(&rig).await?, old);
    rig.refit(&["approve", "prod"]).await?.success()?;
    let asks = async || {
        Ok(rig.get("ClusterUpgrade", "prod").await?["status"]["waiting"]["subject"] == "prod-a")
    };
    rig.wait_until("the group to ask", LIMIT, asks).await?;
    assert_eq!(standing_machines(&rig).await?.intersection(&old).count(), 1);
    rig.refit(&["approve", "prod", "--group", "prod-a"])
        .await?
        .success()?;
    arrives_at(&rig, "v1.34.3", 2).await?;

    let mirrored = async || {
        let mirror = rig
            .workload()
            .get("ConfigMap", "kube-system/refit-upgrade")
            .await?;
        let status: Value = serde_saphyr::from_str(text(&mirror, "/data/status"))?;
        Ok(
            (status["phase"] == "UpToDate" && status["currentVersion"] == "v1.34.3")
                .then_some(status),
        )
    };
    let status = rig.wait_for("the mirror", LIMIT, mirrored).await?;
    assert_eq!(
        status["nodes"],
        json!({"desiredCount": 2, "upToDateCount": 2})
    );
    assert_eq!(
        status["controlPlane"][0]["components"]["kube-apiserver"],
        "v1.34.3"
    );
    assert_eq!(status["availableVersions"], json!(["1.33", "1.34", "1.35"]));

    let mut upgrade = rig.get("ClusterUpgrade", "prod").await?;
    rig.delete("ClusterUpgrade", "prod").await?;
    rig.wait_until("it to go", LIMIT, async || {
        Ok(rig.find("ClusterUpgrade", "prod").await?.is_none())
    })
    .await?;
    (upgrade["metadata"], upgrade["status"]) = (json!({"name": "prod"}), Value::Null);
    rig.apply(&upgrade).await?;
    ready_reason(&rig, "ClusterUpgrade", "prod", "UpToDate").await?;

    for (arguments, code) in [
        (&["--to", "1.32"][..], "RollbackUnsafe"),
        (&[], "ConsentNeeded"),
    ] {
        let refused = rig
            .refit(&[&["rollback", "prod", "-o", "json"], arguments].concat())
            .await?;
        assert_eq!(
            (refused.code, text(&refused.json()?, "/findings/0/code")),
            (Some(3), code)
        );
    }
    rig.refit(&["rollback", "prod", "--skip-kubeadm-skew-check", "--watch"])
        .await?
        .success()?;
    arrives_at(&rig, "v1.33.4", 2).await?;
    let marks = rig.get("MachineDeployment", "prod-a").await?["metadata"]["annotations"].take();
    assert!(
        marks["machineset.cluster.x-k8s.io/skip-preflight-checks"].is_null(),
        "{marks}"
    );
    let expected = [
        "prod-cp v1.34.3 Upgraded",
        "prod-a v1.34.3 Upgraded",
        "prod-a v1.33.4 RolledBack",
        "prod-cp v1.33.4 RolledBack",
    ];
    assert_eq!(outcomes(&rig).await?, expected);
    rig.finish()
}
