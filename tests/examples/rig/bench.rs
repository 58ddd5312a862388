//! The demo's upgrade by Refit, beside a script that checks nothing and never hesitates.

use std::{
    collections::BTreeMap,
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use futures::future::OptionFuture;
use refit_tests::{
    rig::{Options, Pace, Rig, Shape, Write, is_true, text},
    vcsim::Vcsim,
};
use serde_json::{Value, json};

const MAX_RATIO: f64 = 1.05;
const MAX_RATIO_WITH_SPARES: f64 = 0.35;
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
pub struct Args {
    /// Pairs of runs. Times are their medians, and counts their highest
    #[arg(long, default_value_t = 1, value_parser = clap::value_parser!(u8).range(1..))]
    rounds: u8,
    /// How long to count writes once the upgrade has settled
    #[arg(long, default_value_t = 90)]
    quiet_seconds: u64,
    /// Turn Cluster API's rate limit off. The targets are set for stock settings
    #[arg(long)]
    fast: bool,
    /// Have each of vcsim's clones take this long, and give Refit a spare for every new node
    #[arg(long, value_name = "SECONDS")]
    slow_clones: Option<u64>,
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

pub async fn run(platform: &str, args: &Args) -> Result<()> {
    let (mut script, mut refit) = (Vec::new(), Vec::new());
    for _ in 0..args.rounds {
        script.push(measure(Upgrader::Script, platform, args).await?);
        refit.push(measure(Upgrader::Refit, platform, args).await?);
    }
    let pace = if args.fast {
        "without its rate limit"
    } else {
        "on stock settings"
    };
    println!(
        "\nv1.33.4 to v1.35.1 on {platform}, Cluster API {pace}, {} run(s) each\n",
        args.rounds
    );
    let max_ratio = if args.slow_clones.is_some() {
        MAX_RATIO_WITH_SPARES
    } else {
        MAX_RATIO
    };
    report(&script, &refit, args.quiet_seconds, max_ratio)
}

async fn measure(upgrader: Upgrader, platform: &str, args: &Args) -> Result<Run> {
    println!("{upgrader:?}: creating the cluster");
    let pace = if args.fast { Pace::Fast } else { Pace::Stock };
    let (options, shape) = (
        Options {
            pace,
            ..Options::default()
        },
        Shape::demo(),
    );
    ensure!(
        args.slow_clones.is_none() || platform == "vsphere",
        "--slow-clones needs the platform vsphere"
    );
    let vcsim = OptionFuture::from(args.slow_clones.map(|_| Vcsim::start()))
        .await
        .transpose()?
        .map(Arc::new);
    let rig = match &vcsim {
        Some(vcsim) => Rig::start(vcsim.clone(), options).await?,
        None => Rig::on_with(platform, options).await?,
    };
    rig.create_cluster_with(&shape, |manifests| {
        if upgrader == Upgrader::Script {
            manifests.remove("ClusterUpgrade");
        } else if vcsim.is_some() {
            manifests.object("ClusterUpgrade", "prod")["spec"]["spares"] = json!(VMS);
        }
    })
    .await?;
    if let Some((vcsim, seconds)) = vcsim.zip(args.slow_clones) {
        vcsim.set_clone_delay(Duration::from_secs(seconds)).await?;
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
    println!("{upgrader:?}: upgraded in {seconds:.1} s");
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
        tokio::time::sleep(Duration::from_secs(args.quiet_seconds)).await;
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

fn report(script: &[Run], refit: &[Run], quiet_seconds: u64, max_ratio: f64) -> Result<()> {
    let highest =
        |runs: &[Run], count: fn(&Run) -> usize| runs.iter().map(count).max().unwrap_or_default();
    let both = |count| [script, refit].map(|runs| highest(runs, count).to_string());
    let ratio = median_seconds(refit) / median_seconds(script);
    let quiet_writes = highest(refit, |run| run.quiet_writes.len());
    let only_refit = |figure: String| [String::new(), figure];

    let quiet = format!("Writes in {quiet_seconds} quiet seconds");
    let rows = [
        (
            "Seconds",
            [script, refit].map(|runs| format!("{:.1}", median_seconds(runs))),
            None,
        ),
        (
            "Times the script",
            only_refit(format!("{ratio:.3}")),
            Some((format!("<= {max_ratio}"), ratio <= max_ratio)),
        ),
        (
            "VMs created",
            both(|run| run.vms),
            Some((VMS.to_string(), refit.iter().all(|run| run.vms == VMS))),
        ),
        (
            "Writes by Refit's manager",
            both(|run| run.writes.len()),
            None,
        ),
        (
            &quiet,
            only_refit(quiet_writes.to_string()),
            Some(("0".into(), quiet_writes == 0)),
        ),
    ];
    println!("{:<30}{:>8}{:>8}  Target", "", "Script", "Refit");
    let mut missed = Vec::new();
    for (name, [script, refit], target) in rows {
        let (target, met) = target.unwrap_or((String::new(), true));
        println!(
            "{name:<30}{script:>8}{refit:>8}  {target}{}",
            if met { "" } else { "  MISSED" }
        );
        missed.extend((!met).then_some(name));
    }
    tally(
        "Writes in Refit's first upgrade",
        refit.iter().take(1).flat_map(|run| &run.writes),
    );
    tally(
        "Writes once settled",
        refit.iter().flat_map(|run| &run.quiet_writes),
    );
    ensure!(
        missed.is_empty(),
        "missed the target for: {}",
        missed.join("; ")
    );
    Ok(())
}

fn median_seconds(runs: &[Run]) -> f64 {
    let mut seconds: Vec<_> = runs.iter().map(|run| run.seconds).collect();
    seconds.sort_by(f64::total_cmp);
    seconds[(seconds.len() - 1) / 2].midpoint(seconds[seconds.len() / 2])
}

fn tally<'a>(title: &str, writes: impl Iterator<Item = &'a Write>) {
    let mut counts = BTreeMap::<_, u32>::new();
    for write in writes {
        *counts.entry((&write.resource, &write.verb)).or_default() += 1;
    }
    if !counts.is_empty() {
        println!("\n{title}:");
    }
    for ((resource, verb), count) in counts {
        println!("{count:>6}  {verb} {resource}");
    }
}
