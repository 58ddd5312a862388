//! The demo's upgrade by Refit, beside a script that checks nothing and never hesitates.

use std::{
    collections::BTreeMap,
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use refit_tests::{
    rig::{self, Pace, Rig, Shape, Write, is_true, text},
    vcsim::Vcsim,
};
use serde_json::{Value, json};

use crate::{measure::median, table::Table};

const MAX_RATIO: f64 = 1.05;
const MAX_RATIO_WITH_SPARES: f64 = 0.27;
const MAX_WRITE_RATIO: f64 = 2.0;
const SLOW_CLONE: Duration = Duration::from_secs(60);
const VMS: usize = 10;
const STEP_LIMIT: Duration = Duration::from_secs(600);
/// For the last status updates and the clean-up of unused template copies.
const SETTLING: Duration = Duration::from_secs(15);
const STEPS: [(&str, &str); 4] = [
    ("prod-cp", "v1.34.3"),
    ("prod-cp", "v1.35.1"),
    ("prod-a", "v1.35.1"),
    ("prod-b", "v1.35.1"),
];

#[derive(clap::Args)]
#[group(id = "upgrade")]
pub struct Options {
    /// Pairs of upgrades. Times are their medians, and counts their highest
    // Cluster API's own timers move a single upgrade by as much as the target allows.
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u8).range(1..))]
    rounds: u8,
    /// The same for the upgrade with spares
    #[arg(long, default_value_t = 1, value_parser = clap::value_parser!(u8).range(1..))]
    spares_rounds: u8,
    /// How long to count writes once an upgrade has settled
    #[arg(long, default_value_t = 90, value_name = "SECONDS")]
    upgrade_quiet: u64,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Clones {
    Instant,
    /// Refit gets a spare for every new node.
    Slow,
}

struct Run {
    seconds: f64,
    vms: usize,
    writes: Vec<Write>,
    quiet_writes: Vec<Write>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Upgrader {
    Script,
    Refit,
}

pub async fn run(options: &Options, clones: Clones, table: &mut Table) -> Result<()> {
    let (mut script, mut refit) = (Vec::new(), Vec::new());
    let rounds = match clones {
        Clones::Instant => options.rounds,
        Clones::Slow => options.spares_rounds,
    };
    for _ in 0..rounds {
        script.push(measure(Upgrader::Script, clones, options).await?);
        refit.push(measure(Upgrader::Refit, clones, options).await?);
    }
    report(&script, &refit, clones, table);
    Ok(())
}

async fn measure(upgrader: Upgrader, clones: Clones, options: &Options) -> Result<Run> {
    let stock = rig::Options {
        pace: Pace::Stock,
        ..rig::Options::default()
    };
    let (vcsim, shape) = (Arc::new(Vcsim::start().await?), Shape::demo());
    let rig = Rig::start(vcsim.clone(), stock).await?;
    rig.create_cluster_with(&shape, |manifests| {
        if upgrader == Upgrader::Script {
            manifests.remove("ClusterUpgrade");
        } else if clones == Clones::Slow {
            manifests.object("ClusterUpgrade", "prod")["spec"]["spares"] = json!(VMS);
        }
    })
    .await?;
    if clones == Clones::Slow {
        vcsim.set_clone_delay(SLOW_CLONE).await?;
    }
    tokio::time::sleep(SETTLING).await;

    let (vms_before, writes_before) = (rig.vms_seen().await?.len(), rig.refit_writes()?);
    let start = Instant::now();
    match upgrader {
        Upgrader::Script => script(&rig, &shape).await?,
        Upgrader::Refit => drop(
            rig.refit(&["upgrade", "prod", "--to", "1.35", "--watch"])
                .await?
                .success()?,
        ),
    }
    let seconds = start.elapsed().as_secs_f64();
    eprintln!("{upgrader:?}: upgraded in {seconds:.1} s");
    for (group, version) in &STEPS[1..] {
        ensure!(
            has_finished(&rig, &shape, group, version).await?,
            "{group} is not done\n\n{}",
            rig.dump().await
        );
    }

    tokio::time::sleep(SETTLING).await;
    let writes_settled = rig.refit_writes()?;
    if upgrader == Upgrader::Refit {
        tokio::time::sleep(Duration::from_secs(options.upgrade_quiet)).await;
    }
    let run = Run {
        seconds,
        vms: rig.vms_seen().await?.len() - vms_before,
        writes: writes_settled[writes_before.len()..].to_vec(),
        quiet_writes: rig.refit_writes()?.split_off(writes_settled.len()),
    };
    rig.finish()?;
    Ok(run)
}

async fn script(rig: &Rig, shape: &Shape) -> Result<()> {
    for (group, version) in STEPS {
        let (kind, field, source) = match group {
            "prod-cp" => ("KubeadmControlPlane", "machineTemplate", "prod-cp"),
            _ => ("MachineDeployment", "template", "prod-workers"),
        };
        let name = format!("{group}-{}", version.replace('.', "-"));
        let mut copy = rig.get("RefitMachineTemplate", source).await?;
        copy["metadata"] = json!({"name": name});
        copy["spec"]["template"]["spec"]["template"] = json!(rig.image(version));
        rig.apply(&copy).await?;

        let mut spec = json!({field: {"spec": {"infrastructureRef": {"name": name}}}});
        let versioned = if kind == "MachineDeployment" {
            &mut spec[field]["spec"]
        } else {
            &mut spec
        };
        versioned["version"] = json!(version);
        rig.patch(kind, group, json!({"spec": spec})).await?;
        let finished = async || has_finished(rig, shape, group, version).await;
        rig.wait_until(&format!("{group} to reach {version}"), STEP_LIMIT, finished)
            .await?;
    }
    Ok(())
}

async fn has_finished(rig: &Rig, shape: &Shape, group: &str, version: &str) -> Result<bool> {
    let (label, replicas) = match shape
        .workers
        .iter()
        .find(|(pool, _)| format!("{}-{pool}", shape.name) == group)
    {
        Some((_, replicas)) => ("deployment-name", *replicas),
        None => ("control-plane-name", shape.control_plane),
    };
    let machines = rig
        .select("Machine", &format!("cluster.x-k8s.io/{label}={group}"))
        .await?;
    let is_new = |machine: &Value| {
        text(machine, "/status/nodeInfo/kubeletVersion") == version && is_true(machine, "Available")
    };
    Ok(machines.len() == replicas as usize && machines.iter().all(is_new))
}

fn report(script: &[Run], refit: &[Run], clones: Clones, table: &mut Table) {
    let seconds = |runs: &[Run]| median(&Vec::from_iter(runs.iter().map(|run| run.seconds)));
    let highest = |runs: &[Run], count: fn(&Run) -> usize| {
        runs.iter().map(count).max().unwrap_or_default() as f64
    };
    let max_ratio = match clones {
        Clones::Instant => MAX_RATIO,
        Clones::Slow => MAX_RATIO_WITH_SPARES,
    };
    table.note("Seconds", seconds(refit));
    table.note("  the script's", seconds(script));
    table.at_most("  ratio", seconds(refit) / seconds(script), max_ratio);
    table.at_most("VMs created", highest(refit, |run| run.vms), VMS as f64);
    if clones == Clones::Instant {
        let [ours, theirs] = [refit, script].map(|runs| highest(runs, |run| run.writes.len()));
        table.note("The manager's writes", ours);
        table.note("  when the script upgrades", theirs);
        table.at_most("  ratio", ours / theirs, MAX_WRITE_RATIO);
    }
    let settled = highest(refit, |run| run.quiet_writes.len());
    table.at_most("Its writes once settled", settled, 0.0);
    tally("Writes in Refit's first upgrade", refit[0].writes.iter());
    tally(
        "Writes once settled",
        refit.iter().flat_map(|run| &run.quiet_writes),
    );
}

fn tally<'a>(title: &str, writes: impl Iterator<Item = &'a Write>) {
    let mut counts = BTreeMap::<_, u32>::new();
    for write in writes {
        *counts.entry((&write.resource, &write.verb)).or_default() += 1;
    }
    if !counts.is_empty() {
        eprintln!("\n{title}:");
    }
    for ((resource, verb), count) in counts {
        eprintln!("{count:>6}  {verb} {resource}");
    }
}
