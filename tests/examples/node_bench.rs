//! How soon an item's change reaches a fleet, what the fleet writes once settled, and the agent's memory.

use std::{
    fs,
    process::Command,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use clap::Parser;
use futures::{StreamExt, TryStreamExt, stream};
use jiff::Timestamp;
use refit_mocks::host::{FakeHost, Family};
use refit_tests::{
    checkout,
    process::Process,
    qemu::{Guest, Image},
    rig::{Management, Write, is_true},
};
use serde_json::{Value, json};
use tokio::time::sleep;

const CONTROLLER: &str = "system:serviceaccount:refit-system:refit-node-controller";
const LIMIT: Duration = Duration::from_secs(600);
const MAX_SECONDS: f64 = 1.0;
const MAX_MEBIBYTES: f64 = 15.0;

#[derive(Parser)]
struct Arguments {
    #[arg(long, default_value_t = 500, value_parser = clap::value_parser!(u16).range(1..))]
    nodes: u16,
    /// How many changes to time
    #[arg(long, default_value_t = 5, value_parser = clap::value_parser!(u8).range(1..))]
    rounds: u8,
    /// How long to count writes. Agents check for drift every 60 seconds
    #[arg(long, default_value_t = 70)]
    quiet_seconds: u64,
}

#[tokio::main]
async fn main() -> Result<()> {
    let Arguments {
        nodes,
        rounds,
        quiet_seconds,
    } = Arguments::parse();
    let api = Management::start().await?;
    api.apply_yaml(&fs::read_to_string(
        checkout().join("deploy/node/access.yaml"),
    )?)
    .await?;
    let mut refit = api.refit_command();
    refit.arg("node-controller").env(
        "KUBECONFIG",
        api.kubeconfig_for(CONTROLLER, "system:serviceaccounts")?,
    );
    let controller = Process::spawn(&mut refit, &api.folder().join("node-controller.log"))?;

    let base = json!({
        "users": [{"username": "ops", "group": "ops", "sshkeys": ["ssh-ed25519 AAAA"]}],
        "kernelmodules": [{"name": "br_netfilter", "autoload": true}],
        "sysctl": {"param": {"net.bridge.bridge-nf-call-iptables": "1", "vm.overcommit_memory": "1"}},
        "systemdunits": [{"name": "containerd", "active": true, "enabled": true}],
        "swap": {},
    });
    api.apply(&item("base", json!({}), base)).await?;
    let joining = stream::iter(0..nodes).map(|number| simulate(&api, format!("n{number}")));
    let hosts: Vec<_> = joining.buffered(16).try_collect().await?;
    applied(&api, "base", hosts.len()).await?;

    let (mut to_all, mut to_one) = (Vec::new(), Vec::new());
    let (start, busy_before) = (Instant::now(), cpu_seconds()?);
    for round in 0..rounds {
        to_all.extend(change(&api, "all", json!({}), &hosts, round).await?);
    }
    let (elapsed, busy) = (start.elapsed(), cpu_seconds()?);
    for round in 0..rounds {
        to_one.extend(
            change(
                &api,
                "one",
                json!({"kubernetes.io/hostname": "n0"}),
                &hosts[..1],
                round,
            )
            .await?,
        );
    }

    let guest = start_guest(&api).await?;
    applied(&api, "all", hosts.len() + 1).await?;
    sleep(Duration::from_secs(5)).await;
    let writes = || {
        let to_api = api
            .writes()?
            .iter()
            .filter(|write| write.user == CONTROLLER || is_by_agent(write))
            .count();
        anyhow::Ok(to_api + hosts.iter().map(FakeHost::writes).sum::<usize>())
    };
    let settled = writes()?;
    sleep(Duration::from_secs(quiet_seconds)).await;
    let quiet_writes = writes()? - settled;
    let (resident, heap) = (mebibytes(&guest, "VmRSS")?, mebibytes(&guest, "RssAnon")?);
    drop(controller);
    api.finish()?;

    let build = if cfg!(debug_assertions) {
        "development"
    } else {
        "release"
    };
    println!("\n{nodes} simulated nodes, {rounds} changes, {build} build\n");
    let mut missed = Vec::new();
    let mut row = |name: &str, figure: String, target: Option<(String, bool)>| {
        let (target, met) = target.unwrap_or((String::new(), true));
        println!(
            "{name:<48}{figure:>8}  {target}{}",
            if met { "" } else { "  MISSED" }
        );
        missed.extend((!met).then(|| name.to_owned()));
    };
    let mut seconds = |name: &str, samples: &mut [f64], percent: usize, limit: Option<f64>| {
        samples.sort_by(f64::total_cmp);
        let figure = samples[(samples.len() * percent).div_ceil(100) - 1];
        row(
            name,
            format!("{figure:.3}"),
            limit.map(|limit| (format!("< {limit}"), figure < limit)),
        );
    };
    seconds(
        "Seconds for a change to all nodes, p99",
        &mut to_all,
        99,
        Some(MAX_SECONDS),
    );
    seconds("  median", &mut to_all, 50, None);
    seconds(
        "Seconds for a change to one of them, slowest",
        &mut to_one,
        100,
        None,
    );
    let none = Some(("0".into(), quiet_writes == 0));
    row(
        &format!("Writes in {quiet_seconds} quiet seconds"),
        quiet_writes.to_string(),
        none,
    );
    let small = Some((format!("<= {MAX_MEBIBYTES}"), resident <= MAX_MEBIBYTES));
    row("The agent's resident MiB", format!("{resident:.1}"), small);
    row("  not backed by a file", format!("{heap:.1}"), None);
    println!(
        "\nCPU seconds per change to all nodes, of {:.1} elapsed:",
        elapsed.as_secs_f64() / f64::from(rounds)
    );
    for ((name, after), (_, before)) in busy.iter().zip(busy_before) {
        println!("{:>8.2}  {name}", (after - before) / f64::from(rounds));
    }
    ensure!(
        missed.is_empty(),
        "missed the target for: {}",
        missed.join("; ")
    );
    Ok(())
}

fn item(name: &str, selector: Value, mut spec: Value) -> Value {
    spec["nodeconfigselector"] = selector;
    json!({"apiVersion": "node.shturval.tech/v1beta2", "kind": "NodeConfigItem", "metadata": {"name": name}, "spec": spec})
}

fn is_by_agent(write: &Write) -> bool {
    write.user.starts_with("system:node:")
}

async fn register(api: &Management, name: &str, boot_id: String) -> Result<()> {
    let metadata = json!({"name": name, "labels": {"kubernetes.io/hostname": name}});
    api.apply(&json!({"apiVersion": "v1", "kind": "Node", "metadata": metadata}))
        .await?;
    let status = json!({"conditions": [{"type": "Ready", "status": "True"}], "nodeInfo": {"bootID": boot_id}});
    api.patch_status("Node", name, status).await.map(drop)
}

/// Each agent has its own connections, and its kubelet's identity.
async fn simulate(api: &Management, name: String) -> Result<FakeHost> {
    let host = FakeHost::new(Family::Debian);
    register(api, &name, host.boot_id()).await?;
    let (client, process) = (
        api.client_for(&format!("system:node:{name}"), "system:nodes")
            .await?,
        host.process(),
    );
    tokio::spawn(async move {
        refit_agent::run::run(client, &name, &process, Default::default()).await
    });
    Ok(host)
}

async fn applied(api: &Management, name: &str, count: usize) -> Result<()> {
    api.wait_until(
        &format!("{name} to be applied on {count} nodes"),
        LIMIT,
        async || {
            let item = api.get("NodeConfigItem", name).await?;
            let is_current = item["status"]["observedGeneration"] == item["metadata"]["generation"];
            Ok(is_current && is_true(&item, "Ready") && item["status"]["applied"] == count)
        },
    )
    .await
}

/// For each node, the seconds from sending the change until the API server has answered its agent's last report.
async fn change(
    api: &Management,
    name: &str,
    selector: Value,
    hosts: &[FakeHost],
    round: u8,
) -> Result<Vec<f64>> {
    let (path, content) = (format!("/etc/bench-{name}"), format!("round {round}\n"));
    let start = Timestamp::now();
    api.apply(&item(
        name,
        selector,
        json!({"files": [{"path": path, "content": content}]}),
    ))
    .await?;
    applied(api, name, hosts.len()).await?;
    ensure!(
        hosts
            .iter()
            .all(|host| host.read(&path).as_ref() == Some(&content)),
        "a host lacks the change"
    );
    let reports = async || {
        let reports = api
            .writes()?
            .into_iter()
            .filter(|it| is_by_agent(it) && it.at > start && it.code == 200);
        let last: std::collections::BTreeMap<_, _> = reports.map(|it| (it.name, it.at)).collect();
        let seconds = last
            .values()
            .map(|at| at.duration_since(start).as_secs_f64());
        Ok((last.len() == hosts.len()).then(|| seconds.collect()))
    };
    api.wait_for("the audit log", LIMIT, reports).await
}

/// The real binary, as the systemd unit of deploy/node.
async fn start_guest(api: &Management) -> Result<Guest> {
    let guest = Guest::start(Image::Booted)?;
    guest.install_agent()?;
    guest.expose(api.port)?;
    register(api, "guest", guest.boot_id()?).await?;
    guest.run("mkdir -p /etc/kubernetes")?;
    guest.write(
        "/etc/kubernetes/kubelet.conf",
        fs::read(api.kubeconfig_for("system:node:guest", "system:nodes")?)?,
    )?;
    let unit = fs::read(checkout().join("deploy/node/refit-agent.service"))?;
    guest.write("/etc/systemd/system/refit-agent.service", unit)?;
    guest.run("systemctl start refit-agent")?;
    Ok(guest)
}

fn mebibytes(guest: &Guest, field: &str) -> Result<f64> {
    let line = guest.run(&format!(
        "grep ^{field}: /proc/$(systemctl show -p MainPID --value refit-agent)/status"
    ))?;
    Ok(line
        .split_whitespace()
        .nth(1)
        .context("the line has no figure")?
        .parse::<f64>()?
        / 1024.0)
}

/// What this process, which holds the agents, and the servers that it started have used so far.
fn cpu_seconds() -> Result<Vec<(String, f64)>> {
    let own = std::process::id().to_string();
    let mut ps = Command::new("ps");
    let listed =
        refit_tests::cache::run(ps.args(["-o", "pid=,comm=", "--pid", &own, "--ppid", &own]))?;
    let mut used = Vec::new();
    for (id, name) in listed
        .lines()
        .filter_map(|line| line.trim().split_once(' '))
    {
        if !["sh", "ps"].contains(&name) {
            // utime and stime of proc_pid_stat(5), in hundredths.
            let stat = fs::read_to_string(format!("/proc/{id}/stat"))?;
            let ticks: Result<f64, _> = stat
                .split(' ')
                .skip(13)
                .take(2)
                .map(str::parse::<f64>)
                .sum();
            used.push((name.into(), ticks? / 100.0));
        }
    }
    Ok(used)
}
