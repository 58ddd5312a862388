//! The steps that a command shows are those that then run.

use anyhow::Result;
use refit_mocks::host::FakeHost;
use refit_tests::rig::{Kubelet, Options, Rig, Shape, image_for, items, text};
use serde_json::{Value, json};

use super::{
    Group, NEW, OLD, Old, PATIENCE, WRONG, add_wrong_image, cluster_at_rest, cluster_with_workers,
    hold_workers, rollout, settles,
};
use crate::support::{aim, map_next_minor, ready_reason, set_spec};

const SLOW: &str = "slow";
const ROLLBACK: [&str; 3] = ["rollback", "prod", "--skip-kubeadm-skew-check"];

async fn steps_of(rig: &Rig, command: &[&str]) -> Result<Vec<Value>> {
    let output = rig.refit(&[command, &["-o", "json"]].concat()).await?;
    Ok(items(&output.json()?, "/steps").into())
}

fn describe(step: &Value) -> String {
    ["/group", "/to", "/template"]
        .map(|field| text(step, field))
        .join(" ")
}

/// A command's steps, and how long the history was when it printed them.
struct Shown {
    steps: Vec<Value>,
    ended_before: usize,
}

impl Shown {
    async fn by(rig: &Rig, command: &[&str]) -> Result<Self> {
        Ok(Self {
            steps: steps_of(rig, command).await?,
            ended_before: steps_of(rig, &["history", "prod"]).await?.len(),
        })
    }

    async fn has_run(mut self, rig: &Rig) -> Result<()> {
        let mut history = steps_of(rig, &["history", "prod"]).await?;
        let (reverted, ran): (Vec<_>, Vec<_>) = history
            .drain(self.ended_before..)
            .partition(|step| step["outcome"] == "Reverted");
        // Taking a step back replaces no node, so a plan may show it or not.
        self.steps.retain(|step| {
            let undoes =
                |past: &Value| past["group"] == step["group"] && past["from"] == step["to"];
            !reverted.iter().any(undoes)
        });
        assert!(!ran.is_empty(), "no step ran");
        assert_eq!(
            Vec::from_iter(self.steps.iter().map(describe)),
            Vec::from_iter(ran.iter().map(describe)),
            "the steps shown are on the left"
        );
        Ok(())
    }
}

/// The workers' step to 1.34 has a proven node, and a budget keeps the old one from draining.
async fn cluster_in_a_step() -> Result<Rig> {
    let shape = Shape::sized(1, &[("a", 1)]);
    let rig = cluster_at_rest(&shape).await?;
    rig.start_scheduler(&shape)?;
    rig.workload().add_deployment("web", 1).await?;
    let serves = async || Ok(rig.serving_nodes(&shape, "web").await?.len() == 1);
    rig.wait_until("the pod", PATIENCE, serves).await?;

    // The preflight would refuse the budget, so the new worker waits for it.
    let old = Old::of(&rig, Group::Workers).await?;
    rig.add_image(SLOW, Some(NEW), Kubelet::version(NEW))
        .await?;
    rig.guests.keep_starting(SLOW, true);
    let pin = json!({"prod-a": {"kubeVersion": NEW, "template": SLOW}});
    set_spec(&rig, json!({"version": "1.34", "pinnedTemplates": pin})).await?;
    let surged = async || Ok(Group::Workers.standing(&rig).await?.len() == 2);
    old.stand_until("the workers' step", surged).await?;
    rig.workload().set_budget("web", 1).await?;
    rig.guests.keep_starting(SLOW, false);
    let drains = async || Ok(Group::Workers.standing(&rig).await?.is_disjoint(&old.names));
    rig.wait_until("the old worker's drain", PATIENCE, drains)
        .await?;
    Ok(rig)
}

#[tokio::test]
async fn a_plan_in_the_middle_of_a_step_is_what_then_runs() -> Result<()> {
    let rig = cluster_in_a_step().await?;
    let shown = Shown::by(&rig, &["plan", "prod", "--to", "1.35"]).await?;
    aim(&rig, "1.35").await?;
    rig.workload().set_budget("web", 0).await?;
    settles(&rig, "v1.35.1", 2).await?;
    shown.has_run(&rig).await?;
    rig.finish()
}

#[tokio::test]
async fn a_dry_run_of_a_rollback_in_the_middle_of_a_step_is_what_then_runs() -> Result<()> {
    let rig = cluster_in_a_step().await?;
    let shown = Shown::by(&rig, &[&ROLLBACK[..], &["--dry-run"]].concat()).await?;
    rig.refit(&ROLLBACK).await?.success()?;
    rig.workload().set_budget("web", 0).await?;
    settles(&rig, OLD, 2).await?;
    shown.has_run(&rig).await?;
    rig.finish()
}

#[tokio::test]
async fn a_dry_run_of_a_rollback_while_blocked_is_what_then_runs() -> Result<()> {
    let rig = cluster_with_workers(1, rollout(1, "0%")).await?;
    hold_workers(&rig).await?;
    // A rollback asks for an image of the former version in each flavor.
    let provider = rig.get("InfrastructureProvider", "dc1").await?;
    let mut map = items(&provider, "/spec/templates").to_vec();
    map.push(json!({"kubeVersion": OLD, "template": image_for(OLD), "flavor": "gpu"}));
    let entries = map.len();
    let map = json!({"spec": {"templates": map}});
    rig.patch("InfrastructureProvider", "dc1", map).await?;
    let checked = async || {
        let provider = rig.get("InfrastructureProvider", "dc1").await?;
        Ok(items(&provider, "/status/templates").len() == entries)
    };
    rig.wait_until("the map to be checked", PATIENCE, checked)
        .await?;
    let shown = Shown::by(&rig, &[&ROLLBACK[..], &["--dry-run"]].concat()).await?;
    rig.refit(&ROLLBACK).await?.success()?;
    settles(&rig, OLD, 2).await?;
    shown.has_run(&rig).await?;
    rig.finish()
}

#[tokio::test]
async fn a_plan_while_blocked_with_a_corrected_map_is_what_then_runs() -> Result<()> {
    let (rig, good) = (cluster_at_rest(&Shape::sized(1, &[])).await?, "rebuilt");
    let old = Old::of(&rig, Group::ControlPlane).await?;
    add_wrong_image(&rig, WRONG, NEW).await?;
    rig.add_image(good, Some(NEW), Kubelet::version(NEW))
        .await?;
    // Under a flavor that no group has, the provider checks the good image before the manager stops.
    map_next_minor(&rig, &[(WRONG, None), (good, Some("spare"))]).await?;
    aim(&rig, "1.34").await?;
    old.stand_until_blocked("WrongKubelet").await?;

    rig.kill_manager()?;
    map_next_minor(&rig, &[(good, None)]).await?;
    let shown = Shown::by(&rig, &["plan", "prod"]).await?;
    rig.start_manager()?;
    settles(&rig, NEW, 1).await?;
    shown.has_run(&rig).await?;
    rig.finish()
}

#[tokio::test]
async fn a_plan_in_place_creates_no_node() -> Result<()> {
    let options = Options {
        in_place: true,
        ..Options::default()
    };
    let (rig, shape) = (
        Rig::on_with("vsphere", options).await?,
        Shape::sized(1, &[("a", 1)]),
    );
    rig.enable_hooks()?;
    rig.create_cluster(&shape).await?;
    rig.hand_off(&shape).await?;
    let mut source = json!(FakeHost::source_of(NEW));
    source["kubeVersion"] = json!(NEW);
    let sources = json!({"spec": {"sources": [source]}});
    rig.patch("InfrastructureProvider", "dc1", sources).await?;
    let spec = json!({"version": "1.34", "strategy": "InPlace", "approval": "Manual"});
    set_spec(&rig, spec).await?;
    ready_reason(&rig, "ClusterUpgrade", "prod", "AwaitingApproval").await?;

    let plan = rig.refit(&["plan", "prod"]).await?.success()?;
    assert!(plan.contains("Nodes to create: 0."), "{plan}");
    rig.finish()
}
