//! How soon an item's change reaches all nodes, what they write once settled, and the agent's memory.

use std::{
    collections::BTreeMap,
    fs,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use futures::{StreamExt, TryStreamExt, stream};
use jiff::Timestamp;
use kube::{
    Api, Client, ResourceExt,
    api::{ApiResource, DynamicObject, Patch, PatchParams, PostParams},
};
use refit_crds::node::NodeConfig;
use refit_mocks::host::{FakeHost, Family};
use refit_tests::{
    checkout,
    process::Process,
    qemu::{Guest, Image},
    rig::{Management, NODE_CONTROLLER_USER as CONTROLLER, Write, is_true, text},
};
use serde_json::{Value, json};
use tokio::{task::JoinSet, time::sleep};

use crate::{measure::median, table::Table};

const LIMIT: Duration = Duration::from_secs(600);
const ROUNDS: u8 = 6;
const MAX_RATIO: f64 = 1.3;
const MAX_MEBIBYTES: f64 = 15.0;
/// How many nodes the bare client writes for at once.
const BARE_CONCURRENCY: usize = 32;

#[derive(clap::Args)]
#[group(id = "node-config")]
pub struct Options {
    /// How many nodes to simulate
    #[arg(long, default_value_t = 500, value_parser = clap::value_parser!(u16).range(1..))]
    nodes: u16,
    /// How long to count their writes. Agents check for drift every 60 seconds
    #[arg(long, default_value_t = 70, value_name = "SECONDS")]
    nodes_quiet: u64,
}

/// One change of an item, on its way to every node.
struct Change {
    /// From sending it until the API server has answered the last agent's report.
    seconds: f64,
    /// The NodeConfig writes that the API server took, by node and in order.
    writes: BTreeMap<String, Vec<Write>>,
}

pub async fn run(options: &Options, table: &mut Table) -> Result<()> {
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
    api.apply(&item("base", base)).await?;
    let (mut hosts, mut agents) = (Vec::new(), JoinSet::new());
    for number in 0..options.nodes {
        hosts.push(simulate(&api, format!("n{number}"), &mut agents).await?);
    }
    applied(&api, "base", hosts.len()).await?;
    let mut changes = Vec::new();
    for round in 0..ROUNDS {
        changes.push(change(&api, &hosts, round).await?);
    }

    let guest = start_guest(&api).await?;
    applied(&api, "all", hosts.len() + 1).await?;
    sleep(Duration::from_secs(5)).await;
    let writes = || {
        let to_api = api
            .writes()?
            .iter()
            .filter(|write| write.user == CONTROLLER || is_by_agent(write))
            // The leader renews its Lease whether or not there is work.
            .filter(|write| write.resource != "leases")
            .count();
        anyhow::Ok(to_api + hosts.iter().map(FakeHost::writes).sum::<usize>())
    };
    let settled = writes()?;
    sleep(Duration::from_secs(options.nodes_quiet)).await;
    let quiet_writes = writes()? - settled;
    let resident = mebibytes(&guest, "VmRSS")?;
    drop((controller, guest));
    agents.shutdown().await;

    let mut bare = Vec::new();
    for change in &changes {
        bare.push(replay(&api, change).await?);
    }
    let seconds = median(&Vec::from_iter(changes.iter().map(|it| it.seconds)));
    table.note(
        &format!("Median seconds for {} nodes", options.nodes),
        seconds,
    );
    table.note("  a bare client's, for the same writes", median(&bare));
    table.at_most("  ratio", seconds / median(&bare), MAX_RATIO);
    table.at_most("Writes once settled", quiet_writes as f64, 0.0);
    table.at_most("The agent's resident MiB", resident, MAX_MEBIBYTES);
    api.finish()
}

fn item(name: &str, mut spec: Value) -> Value {
    spec["nodeconfigselector"] = json!({});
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
async fn simulate(api: &Management, name: String, agents: &mut JoinSet<()>) -> Result<FakeHost> {
    let host = FakeHost::new(Family::Debian);
    register(api, &name, host.boot_id()).await?;
    let (client, process) = (
        api.client_for(&format!("system:node:{name}"), "system:nodes")
            .await?,
        host.process(),
    );
    agents.spawn(async move {
        let _ = refit_agent::run::run(client, &name, &process, Default::default()).await;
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

async fn change(api: &Management, hosts: &[FakeHost], round: u8) -> Result<Change> {
    let (path, content) = ("/etc/bench", format!("round {round}\n"));
    let start = Timestamp::now();
    api.apply(&item(
        "all",
        json!({"files": [{"path": path, "content": content}]}),
    ))
    .await?;
    applied(api, "all", hosts.len()).await?;
    let has_it = |host: &FakeHost| host.read(path).as_ref() == Some(&content);
    ensure!(hosts.iter().all(has_it), "a host lacks the change");

    // The audit log is written after the reply.
    sleep(Duration::from_secs(1)).await;
    let (mut writes, mut end) = (BTreeMap::<_, Vec<_>>::new(), start);
    for write in api.writes()? {
        if write.at > start && write.code == 200 && write.resource.starts_with("nodeconfigs") {
            end = end.max(write.at);
            writes.entry(write.name.clone()).or_default().push(write);
        }
    }
    ensure!(writes.len() == hosts.len(), "the audit log misses nodes");
    Ok(Change {
        seconds: end.duration_since(start).as_secs_f64(),
        writes,
    })
}

/// The seconds in which a client that decides nothing and watches nothing makes a change's writes, as the same users.
async fn replay(api: &Management, change: &Change) -> Result<f64> {
    let controller = api.client_for(CONTROLLER, "system:serviceaccounts").await?;
    let mut replays = Vec::new();
    for stored in api.list("NodeConfig").await? {
        let node = text(&stored, "/metadata/name");
        let Some(writes) = change.writes.get(node) else {
            continue;
        };
        let user = format!("system:node:{node}");
        let agent = api.client_for(&user, "system:nodes").await?;
        // An agent's connection is open before a change comes.
        agent.apiserver_version().await?;
        let version = text(&stored, "/metadata/resourceVersion").to_owned();
        replays.push(replay_for_node(writes, &controller, agent, version));
    }
    let started = Instant::now();
    let replays = stream::iter(replays).buffer_unordered(BARE_CONCURRENCY);
    replays.try_collect::<()>().await?;
    Ok(started.elapsed().as_secs_f64())
}

async fn replay_for_node(
    writes: &[Write],
    controller: &Client,
    agent: Client,
    mut version: String,
) -> Result<()> {
    for write in writes {
        let client = if is_by_agent(write) {
            &agent
        } else {
            controller
        };
        let resource = ApiResource::erase::<NodeConfig>(&());
        let configs = Api::<DynamicObject>::all_with(client.clone(), &resource);
        let mut body = write.body.clone();
        body["metadata"]["resourceVersion"] = json!(version);
        let stored = match write.verb.as_str() {
            "update" => {
                let object = serde_json::from_value(body)?;
                configs
                    .replace(&write.name, &PostParams::default(), &object)
                    .await?
            }
            _ => {
                configs
                    .patch_status(&write.name, &PatchParams::default(), &Patch::Merge(body))
                    .await?
            }
        };
        version = stored.resource_version().unwrap_or_default();
    }
    Ok(())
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
