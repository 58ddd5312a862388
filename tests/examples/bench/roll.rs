//! What one roll costs the manager, by the number of workers.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use refit_tests::rig::{Rig, Shape, text};
use serde_json::json;

use crate::{
    measure::{MAX_GROWTH, cpu_seconds, requests_by_refit},
    table::Table,
};

const LIMIT: Duration = Duration::from_secs(3600);
const TARGET: &str = "v1.34.3";

#[derive(clap::Args)]
#[group(id = "roll")]
pub struct Options {
    /// The larger group. The smaller is a tenth of it
    #[arg(long, default_value_t = 200, value_parser = clap::value_parser!(u32).range(10..))]
    workers: u32,
    /// The share of a group that is replaced at once, in percent
    #[arg(long, default_value_t = 10)]
    max_surge: u8,
}

struct Cost {
    cpu_seconds: f64,
    requests: f64,
}

pub async fn run(options: &Options, table: &mut Table) -> Result<()> {
    let (few, many) = (options.workers / 10, options.workers);
    let small = measure(few, options.max_surge).await?;
    let large = measure(many, options.max_surge).await?;
    for (what, small, large) in [
        ("CPU seconds", small.cpu_seconds, large.cpu_seconds),
        ("API requests", small.requests, large.requests),
    ] {
        table.note(&format!("The manager's {what} for {few} workers"), small);
        table.note(&format!("  for {many}"), large);
        table.at_most("  growth", large / small, MAX_GROWTH);
    }
    Ok(())
}

async fn measure(workers: u32, max_surge: u8) -> Result<Cost> {
    let rig = Rig::on("ovirt").await?;
    rig.kill_manager()?;
    let manager = rig.spawn_manager("measured-manager", &[])?;
    // The control plane is there already, so that only the workers roll.
    let shape = Shape::sized(1, &[("a", workers)]);
    rig.create_cluster_with(&shape, |manifests| {
        manifests.object("KubeadmControlPlane", "prod-cp")["spec"]["version"] = json!(TARGET);
        let template = manifests.object("RefitMachineTemplate", "prod-cp");
        template["spec"]["template"]["spec"]["template"] = json!(rig.image(TARGET));
        let group = &mut manifests.object("MachineDeployment", "prod-a")["spec"];
        let pace = json!({"maxSurge": format!("{max_surge}%"), "maxUnavailable": 0});
        group["rollout"] = json!({"strategy": {"type": "RollingUpdate", "rollingUpdate": pace}});
        // Cluster API would not make workers that are behind their control plane.
        manifests.object("MachineDeployment", "prod-a")["metadata"]["annotations"] =
            json!({"machineset.cluster.x-k8s.io/skip-preflight-checks": "All"});
        let upgrade = &mut manifests.object("ClusterUpgrade", "prod")["spec"];
        upgrade["version"] = json!(TARGET);
        upgrade["suspend"] = json!(true);
    })
    .await?;
    let unskip = json!({"metadata": {"annotations": {"machineset.cluster.x-k8s.io/skip-preflight-checks": null}}});
    rig.patch("MachineDeployment", "prod-a", unskip).await?;

    let started = Instant::now();
    let before = (cpu_seconds(&manager)?, requests_by_refit(&rig).await?);
    let follow = rig.spawn_refit(&["upgrade", "prod", "--to", TARGET, "--watch"])?;
    rig.refit(&["resume", "prod"]).await?.success()?;
    follow.finish(LIMIT).await?.success()?;
    let cost = Cost {
        cpu_seconds: cpu_seconds(&manager)? - before.0,
        requests: requests_by_refit(&rig).await? - before.1,
    };
    eprintln!("{workers} workers took {:.0?}", started.elapsed());

    let nodes = rig.workload().list("Node").await?;
    let is_new = |node| text(node, "/status/nodeInfo/kubeletVersion") == TARGET;
    ensure!(
        nodes.len() == workers as usize + 1 && nodes.iter().all(is_new),
        "the roll is not done"
    );
    drop(manager);
    rig.finish()?;
    Ok(cost)
}
