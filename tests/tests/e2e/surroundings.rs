//! The promise holds whoever else touches the cluster: a health check, an autoscaler, a GitOps tool or a person.

mod at_rest;
mod edits;
mod failures;
mod plans;
mod remediation;
mod scaling;
mod workloads;

use std::{
    collections::BTreeSet,
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use refit_tests::rig::{Kubelet, Rig, Shape, condition, image_for, text};
use serde_json::{Value, json};

use crate::support::{aim, finding, map_next_minor, standing_machines};

const OLD: &str = "v1.33.4";
const NEW: &str = "v1.34.3";
/// The kubelet of a wrong image, which is neither of the above.
const STALE: &str = "v1.32.9";
const WRONG: &str = "mislabelled";
/// Long enough for any one wait here, since the clusters are small.
const PATIENCE: Duration = Duration::from_secs(240);
/// Unhindered, Cluster API takes about three seconds to delete an old Machine.
const REACTION: Duration = Duration::from_secs(8);

#[derive(Clone, Copy)]
enum Group {
    ControlPlane,
    Workers,
}

impl Group {
    fn name(self) -> &'static str {
        match self {
            Self::ControlPlane => "prod-cp",
            Self::Workers => "prod-a",
        }
    }

    async fn edit(self, rig: &Rig, spec: Value) -> Result<()> {
        let kind = match self {
            Self::ControlPlane => "KubeadmControlPlane",
            Self::Workers => "MachineDeployment",
        };
        let patch = json!({"spec": spec});
        rig.patch(kind, self.name(), patch).await.map(drop)
    }

    async fn scale(self, rig: &Rig, replicas: u32) -> Result<()> {
        self.edit(rig, json!({"replicas": replicas})).await
    }

    /// As a person does: with a machine template of their own, named after its image.
    async fn point_at(self, rig: &Rig, image: &str) -> Result<()> {
        let mut template = rig.get("RefitMachineTemplate", "prod-workers").await?;
        template["metadata"] = json!({"name": image});
        template["spec"]["template"]["spec"]["template"] = json!(image);
        rig.apply(&template).await?;
        let machine = json!({"spec": {"infrastructureRef": {"name": image}}});
        let spec = match self {
            Self::ControlPlane => json!({"machineTemplate": machine}),
            Self::Workers => json!({"template": machine}),
        };
        self.edit(rig, spec).await
    }

    async fn machines(self, rig: &Rig) -> Result<Vec<Value>> {
        let mut machines = rig.list("Machine").await?;
        machines.retain(|machine| text(machine, "/metadata/name").starts_with(self.name()));
        Ok(machines)
    }

    async fn standing(self, rig: &Rig) -> Result<BTreeSet<String>> {
        let mut names = standing_machines(rig).await?;
        names.retain(|name| name.starts_with(self.name()));
        Ok(names)
    }

    /// How many Machines stand with a Ready Node that runs the kubelet of their version.
    async fn working(self, rig: &Rig) -> Result<usize> {
        let machines = self.machines(rig).await?;
        Ok(machines.iter().filter(|machine| works(machine)).count())
    }
}

fn works(machine: &Value) -> bool {
    machine["metadata"]["deletionTimestamp"].is_null()
        && condition(machine, "NodeReady")["status"] == "True"
        && machine["status"]["nodeInfo"]["kubeletVersion"] == machine["spec"]["version"]
}

/// The Machines that a group had at one moment. Each wait fails as soon as too many of them go.
struct Old<'a> {
    rig: &'a Rig,
    names: BTreeSet<String>,
    may_lose: usize,
}

impl<'a> Old<'a> {
    async fn of(rig: &'a Rig, group: Group) -> Result<Self> {
        Ok(Self {
            rig,
            names: group.standing(rig).await?,
            may_lose: 0,
        })
    }

    async fn stand_until(
        &self,
        what: &str,
        mut probe: impl AsyncFnMut() -> Result<bool>,
    ) -> Result<()> {
        let guarded = async || {
            let is_done = probe().await?;
            let standing = standing_machines(self.rig).await?;
            let lost: Vec<_> = self.names.difference(&standing).collect();
            ensure!(lost.len() <= self.may_lose, "old Machines went: {lost:?}");
            Ok(is_done)
        };
        self.rig.wait_until(what, PATIENCE, guarded).await
    }

    async fn stand_until_blocked(&self, code: &str) -> Result<()> {
        let blocked = async || is_blocked_by(self.rig, "prod", code).await;
        self.stand_until(&format!("the blocker {code}"), blocked)
            .await
    }

    async fn outlast(&self, what: &str) -> Result<()> {
        let start = Instant::now();
        let reacted = async || Ok(start.elapsed() > REACTION);
        self.stand_until(&format!("the effect of {what}"), reacted)
            .await
    }
}

/// Asks `check` for as long as Cluster API and Refit take to react.
async fn stays_so(rig: &Rig, mut check: impl AsyncFnMut() -> Result<()>) -> Result<()> {
    let start = Instant::now();
    let reacted = async || check().await.map(|()| start.elapsed() > REACTION);
    rig.wait_until("any reaction", PATIENCE, reacted).await
}

async fn is_blocked_by(rig: &Rig, cluster: &str, code: &str) -> Result<bool> {
    let upgrade = rig.get("ClusterUpgrade", cluster).await?;
    Ok(finding(&upgrade, code)["severity"] == "Blocker")
}

async fn has_finding(rig: &Rig, code: &str) -> Result<bool> {
    Ok(!finding(&rig.get("ClusterUpgrade", "prod").await?, code).is_null())
}

async fn is_up_to_date(rig: &Rig) -> Result<bool> {
    Ok(rig.get("ClusterUpgrade", "prod").await?["status"]["phase"] == "UpToDate")
}

async fn vms_made_of(rig: &Rig, image: &str) -> Result<usize> {
    let vms = rig.vms_seen().await?;
    Ok(vms.iter().filter(|vm| vm.image == image).count())
}

async fn add_wrong_image(rig: &Rig, name: &str, claim: &str) -> Result<()> {
    let added = rig.add_image(name, Some(claim), Kubelet::version(STALE));
    added.await.map(drop)
}

/// Whether the cluster has just that many Machines, all working at `version`, and Refit has nothing left to do.
async fn has_settled(rig: &Rig, version: &str, count: usize) -> Result<bool> {
    let machines = rig.list("Machine").await?;
    let is_right = |machine| works(machine) && text(machine, "/spec/version") == version;
    Ok(machines.len() == count && machines.iter().all(is_right) && is_up_to_date(rig).await?)
}

async fn settles(rig: &Rig, version: &str, count: usize) -> Result<()> {
    let settled = async || has_settled(rig, version, count).await;
    rig.wait_until(&format!("{count} nodes of {version}"), PATIENCE, settled)
        .await
}

async fn cluster_at_rest(shape: &Shape) -> Result<Rig> {
    let rig = Rig::shared().await?;
    rig.create_cluster(shape).await?;
    let workers: u32 = shape.workers.iter().map(|(_, replicas)| replicas).sum();
    settles(&rig, OLD, (shape.control_plane + workers) as usize).await?;
    Ok(rig)
}

fn rollout(max_surge: u32, max_unavailable: &str) -> Value {
    let budget = json!({"maxSurge": max_surge, "maxUnavailable": max_unavailable});
    json!({"strategy": {"type": "RollingUpdate", "rollingUpdate": budget}})
}

/// A cluster with one control plane node, whose workers have a flavor so that they can get an image of their own.
async fn cluster_with_workers(replicas: u32, rollout: Value) -> Result<Rig> {
    let (rig, shape) = (Rig::shared().await?, Shape::sized(1, &[("a", replicas)]));
    rig.create_cluster_with(&shape, |manifests| {
        manifests.object("ClusterUpgrade", "prod")["spec"]["groups"] =
            json!([{"name": "prod-a", "flavor": "gpu"}]);
        manifests.object("MachineDeployment", "prod-a")["spec"]["rollout"] = rollout;
    })
    .await?;
    Ok(rig)
}

/// Starts an upgrade in which the control plane gets a good image, and the workers this one.
async fn upgrade_workers_to(rig: &Rig, image: &str) -> Result<()> {
    map_next_minor(rig, &[(&image_for(NEW), None), (image, Some("gpu"))]).await?;
    aim(rig, "1.34").await
}

/// Leaves the workers in their step, with one wrong node beside the old ones.
async fn hold_workers(rig: &Rig) -> Result<Old<'_>> {
    let old = Old::of(rig, Group::Workers).await?;
    add_wrong_image(rig, WRONG, NEW).await?;
    upgrade_workers_to(rig, WRONG).await?;
    old.stand_until_blocked("WrongKubelet").await?;
    Ok(old)
}
