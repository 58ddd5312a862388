//! Add-ons under Flux's own helm-controller, with tasks and backups around the steps.

use anyhow::Result;
use refit_tests::rig::{Flux, LIMIT, Rig, Shape, is_true, items, task, text};
use serde_json::{Value, json};

use crate::support::{arrives_at, ready_message, ready_reason, set_spec};

const AGENT: &str = r#"
apiVersion: apps/v1
kind: Deployment
metadata: {name: agent}
spec:
  selector:
    matchLabels: {app: agent}
  template:
    metadata:
      labels: {app: agent}
    spec:
      containers: [{name: agent, image: "mirror.invalid/cilium/cilium:v{{ .Chart.Version }}"}]
"#;
const BROKEN: &str = r#"{{ if not .Values.mended }}{{ fail "a value is missing" }}{{ end }}"#;

/// A cluster with Cilium's name on a small chart, which Flux installs from the management cluster.
async fn start<'a>(rig: &'a Rig, shape: &Shape) -> Result<Flux<'a>> {
    rig.create_cluster(shape).await?;
    rig.start_scheduler(shape)?;
    let flux = Flux::start(rig).await?;
    let versions = [("1.18.2", AGENT), ("1.19.1", AGENT), ("1.19.2", BROKEN)];
    flux.start_helm("cilium", &versions).await?;
    let source = json!({"kind": "HelmRepository", "name": "charts"});
    rig.apply(&json!({
        "apiVersion": "helm.toolkit.fluxcd.io/v2",
        "kind": "HelmRelease",
        "metadata": {"name": "cilium"},
        "spec": {
            "interval": "1h",
            "chart": {"spec": {"chart": "cilium", "version": "1.18.2", "sourceRef": source}},
            "kubeConfig": {"secretRef": {"name": "prod-kubeconfig"}},
            "releaseName": "cilium",
            "targetNamespace": "default",
            "storageNamespace": "default",
            // Refit then has to look at the pods itself.
            "upgrade": {"disableWait": true},
        },
    }))
    .await?;
    let is_installed = async || Ok(is_true(&rig.get("HelmRelease", "cilium").await?, "Ready"));
    rig.wait_until("the chart to be installed", LIMIT, is_installed)
        .await?;
    Ok(flux)
}

fn add_ons(minor: &str, version: &str) -> Value {
    json!([{"name": "cilium", "helmRelease": {"name": "cilium"}, "versions": {minor: version}}])
}

async fn kill_at(rig: &Rig, what: &str, reached: impl AsyncFnMut() -> Result<bool>) -> Result<()> {
    rig.wait_until(what, LIMIT, reached).await?;
    rig.restart_manager()
}

async fn run_task(rig: &Rig, told: &[&str]) -> Result<()> {
    let (pod, variables) = rig.task_pod().await?;
    rig.restart_manager()?;
    assert_eq!(variables[2..], *told);
    rig.end_task(&pod, 0, "").await
}

#[tokio::test]
async fn one_version_runs_the_whole_checklist_in_order_and_once_though_the_manager_is_killed()
-> Result<()> {
    let (rig, mut shape) = (Rig::shared().await?, Shape::sized(1, &[("a", 1)]));
    shape.stacked_etcd = true;
    let _flux = start(&rig, &shape).await?;
    rig.start_job_controller()?;
    let (s3, key) = (rig.start_s3(false).await?, rig.age_key("key")?);
    rig.set_store("dc1", s3.store(&key), json!({})).await?;
    let place = format!("dc1/{}/prod", rig.namespace("default"));
    let has_backups = async |count| {
        Ok(s3
            .files(&place)
            .await?
            .iter()
            .filter(|it| it.ends_with(".json"))
            .count()
            == count)
    };

    let unmoved = rig
        .refit(&["plan", "prod", "--to", "1.35", "--all"])
        .await?
        .success()?;
    assert!(
        unmoved
            .contains("cilium v1.18.2 (Deployment default/agent) is not tested on Kubernetes 1.34"),
        "{unmoved}"
    );
    let tasks = [
        task("silence", "BeforeUpgrade"),
        task("smoke", "AfterStep"),
        task("wake", "AfterUpgrade"),
    ];
    set_spec(
        &rig,
        json!({"tasks": tasks, "addOns": add_ons("1.34", "1.19.1")}),
    )
    .await?;
    let plan = rig
        .refit(&["plan", "prod", "--to", "1.35", "-o", "json"])
        .await?
        .json()?;
    let planned: Vec<_> = items(&plan, "/checklist")
        .iter()
        .map(|it| text(it, "/name"))
        .collect();
    let order = "silence cilium etcd prod-cp smoke etcd prod-cp smoke prod-a smoke wake";
    assert_eq!(planned.join(" "), order);
    assert!(!plan.to_string().contains("AddOnOutOfRange"), "{plan}");

    set_spec(&rig, json!({"version": "1.35"})).await?;
    run_task(
        &rig,
        &["GROUP=", "FROM=v1.33.4", "TO=v1.35.1", "AT=BeforeUpgrade"],
    )
    .await?;
    let is_stated = async || {
        Ok(rig.get("HelmRelease", "cilium").await?["spec"]["chart"]["spec"]["version"] == "1.19.1")
    };
    kill_at(&rig, "the move", is_stated).await?;
    kill_at(&rig, "the first backup", async || has_backups(1).await).await?;
    let after = |group, from, to| [group, from, to, "AT=AfterStep", "OUTCOME=Succeeded"];
    run_task(&rig, &after("GROUP=prod-cp", "FROM=v1.33.4", "TO=v1.34.3")).await?;
    kill_at(&rig, "the second backup", async || has_backups(2).await).await?;
    run_task(&rig, &after("GROUP=prod-cp", "FROM=v1.34.3", "TO=v1.35.1")).await?;
    run_task(&rig, &after("GROUP=prod-a", "FROM=v1.33.4", "TO=v1.35.1")).await?;
    run_task(
        &rig,
        &[
            "GROUP=",
            "FROM=v1.33.4",
            "TO=v1.35.1",
            "AT=AfterUpgrade",
            "OUTCOME=Succeeded",
        ],
    )
    .await?;
    arrives_at(&rig, "v1.35.1", 2).await?;

    let history = rig
        .refit(&["history", "prod", "-o", "json"])
        .await?
        .json()?;
    let name = |entry| {
        if text(entry, "/kind") == "Backup" {
            "etcd"
        } else {
            text(entry, "/name")
        }
    };
    let done: Vec<_> = items(&history, "/logbook").iter().map(name).collect();
    assert_eq!(
        done.join(" "),
        "silence cilium etcd smoke etcd smoke smoke wake"
    );
    let (entries, steps) = (items(&history, "/logbook"), items(&history, "/steps"));
    for (before, step, after) in [(2, 0, 3), (4, 1, 5)] {
        assert!(text(&entries[before], "/ended") <= text(&steps[step], "/started"));
        assert!(text(&steps[step], "/ended") <= text(&entries[after], "/started"));
    }
    assert_eq!(rig.workload().list("Job").await?.len(), 5);
    assert_eq!(s3.files(&place).await?.len(), 4);
    assert_eq!(
        rig.get("HelmRelease", "cilium").await?["status"]["history"][0]["version"],
        2
    );
    rig.finish()
}

#[tokio::test]
async fn a_move_waits_for_git_or_fails_with_helms_cause_and_goes_on_once_mended() -> Result<()> {
    let rig = Rig::shared().await?;
    let _flux = start(&rig, &Shape::sized(1, &[("a", 1)])).await?;
    let in_git =
        |name: Value| json!({"metadata": {"labels": {"kustomize.toolkit.fluxcd.io/name": name}}});
    rig.patch("HelmRelease", "cilium", in_git("fleet".into()))
        .await?;
    set_spec(&rig, json!({"addOns": add_ons("1.33", "1.19.1")})).await?;
    let waiting = ready_reason(&rig, "ClusterUpgrade", "prod", "WaitingForGit").await?;
    assert!(ready_message(&waiting).contains("cilium to 1.19.1 and merge it"));
    rig.patch(
        "HelmRelease",
        "cilium",
        json!({"spec": {"chart": {"spec": {"version": "1.19.1"}}}}),
    )
    .await?;
    ready_reason(&rig, "ClusterUpgrade", "prod", "UpToDate").await?;
    let agent = rig.workload().get("Deployment", "agent").await?;
    assert!(text(&agent, "/spec/template/spec/containers/0/image").ends_with("v1.19.1"));
    assert_eq!(
        [
            &agent["status"]["updatedReplicas"],
            &agent["status"]["replicas"]
        ],
        [1, 1]
    );

    rig.patch("HelmRelease", "cilium", in_git(Value::Null))
        .await?;
    set_spec(&rig, json!({"addOns": add_ons("1.33", "1.19.2")})).await?;
    let failed = ready_reason(&rig, "ClusterUpgrade", "prod", "AddOnFailed").await?;
    assert!(
        ready_message(&failed).contains("a value is missing"),
        "{failed}"
    );
    rig.refit(&["retry", "prod"]).await?.success()?;
    let has_tried_again = async || {
        Ok(rig.get("HelmRelease", "cilium").await?["status"]["lastHandledResetAt"].is_string())
    };
    rig.wait_until("Flux to try again", LIMIT, has_tried_again)
        .await?;
    rig.patch(
        "HelmRelease",
        "cilium",
        json!({"spec": {"values": {"mended": true}}}),
    )
    .await?;
    ready_reason(&rig, "ClusterUpgrade", "prod", "UpToDate").await?;
    rig.finish()
}
