//! The manager's memory, speed and writes with a fleet in a real API server, beside Cluster API's core manager.

use std::{
    fs,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use clap::Parser;
use futures::{StreamExt, TryStreamExt, stream};
use kube::{
    Api,
    api::{ApiResource, DynamicObject, GroupVersionKind, PostParams},
};
use refit_mocks::platform::Platform;
use refit_tests::{
    process::Process,
    rig::{Management, Shape, image_for, platforms, text},
};
use serde_json::{Value, json};
use tokio::time::sleep;

const PER_NAMESPACE: usize = 10;
const WORKERS: u32 = 7;
const CHANGES: usize = 100;
const PAGE_LOADS: usize = 21;
const LIMIT: Duration = Duration::from_secs(1200);

#[derive(Parser)]
struct Arguments {
    /// The larger fleet. The smaller is a tenth of it
    #[arg(long, default_value_t = 1000, value_parser = clap::value_parser!(u16).range(10..))]
    clusters: u16,
    /// How long to count writes once settled
    #[arg(long, default_value_t = 60)]
    quiet_seconds: u64,
}

struct Usage {
    resident: f64,
    peak: f64,
    cpu_seconds: f64,
}

struct Run {
    refit: Usage,
    baseline: Usage,
    p99: f64,
    page_milliseconds: f64,
    quiet_writes: usize,
}

#[tokio::main]
async fn main() -> Result<()> {
    let Arguments {
        clusters,
        quiet_seconds,
    } = Arguments::parse();
    let sizes = [usize::from(clusters) / 10, clusters.into()];
    let runs = [
        measure(sizes[0], quiet_seconds).await?,
        measure(sizes[1], quiet_seconds).await?,
    ];
    println!(
        "\n{:<44}{:>8}{:>8}",
        "Clusters, of 10 Machines each", sizes[0], sizes[1]
    );
    let row = |name: &str, figure: fn(&Run) -> f64| {
        println!(
            "{name:<44}{:>8.2}{:>8.2}",
            figure(&runs[0]),
            figure(&runs[1])
        )
    };
    row("Refit's resident MiB", |run| run.refit.resident);
    row("  at its peak", |run| run.refit.peak);
    row("The core manager's resident MiB", |run| {
        run.baseline.resident
    });
    row("  at its peak", |run| run.baseline.peak);
    row("Refit's CPU seconds until settled", |run| {
        run.refit.cpu_seconds
    });
    row("The core manager's", |run| run.baseline.cpu_seconds);
    row("Seconds from a change to its status, p99", |run| run.p99);
    row("The console's fleet page, median ms", |run| {
        run.page_milliseconds
    });
    row("Writes once settled", |run| run.quiet_writes as f64);

    let [small, large] = &runs;
    let targets = [
        (
            "a fifth of the baseline's memory",
            large.refit.resident <= large.baseline.resident / 5.0,
        ),
        (
            "memory that grows no more than the fleet",
            large.refit.resident <= small.refit.resident * 10.0,
        ),
        (
            "CPU time per cluster that grows by no more than half",
            large.refit.cpu_seconds <= small.refit.cpu_seconds * 15.0,
        ),
        ("a change within 1 s", runs.iter().all(|run| run.p99 < 1.0)),
        (
            "the fleet page within 200 ms",
            large.page_milliseconds < 200.0,
        ),
        (
            "no writes once settled",
            runs.iter().all(|run| run.quiet_writes == 0),
        ),
    ];
    let missed: Vec<_> = targets
        .iter()
        .filter(|(_, met)| !met)
        .map(|(name, _)| *name)
        .collect();
    ensure!(
        missed.is_empty(),
        "missed the target of: {}",
        missed.join("; ")
    );
    Ok(())
}

fn shape(index: usize) -> Shape {
    let (namespace, name) = (
        format!("team-{}", index / PER_NAMESPACE),
        format!("c{index}"),
    );
    Shape {
        namespace,
        name,
        ..Shape::sized(3, &[("a", WORKERS)])
    }
}

async fn measure(clusters: usize, quiet_seconds: u64) -> Result<Run> {
    let (api, start) = (Management::start().await?, Instant::now());
    let note = |what: &str| {
        println!(
            "{:>5} s  {clusters} clusters: {what}",
            start.elapsed().as_secs()
        )
    };
    api.install_cluster_api_crds().await?;
    load(&api, clusters).await?;
    note("loaded");

    let manager = api.spawn_manager("refit-manager", &[])?;
    settle(&api, &manager).await?;
    for kind in ["ClusterUpgrade", "RefitMachine"] {
        ensure!(
            api.list(kind)
                .await?
                .iter()
                .all(|it| it["status"]["conditions"].is_array()),
            "a {kind} has no status"
        );
    }
    let cpu_seconds = usage(&manager)?.cpu_seconds;
    note("Refit has settled");
    let mut seconds = Vec::new();
    for index in 0..CHANGES {
        seconds.push(change(&api, &shape(index * 7 % clusters).key(), index).await?);
    }
    seconds.sort_by(f64::total_cmp);
    settle(&api, &manager).await?;
    let writes = || {
        anyhow::Ok(
            api.writes()?
                .iter()
                .filter(|write| write.is_by_refit())
                .count(),
        )
    };
    let settled = writes()?;
    sleep(Duration::from_secs(quiet_seconds)).await;
    let (quiet_writes, refit) = (
        writes()? - settled,
        Usage {
            cpu_seconds,
            ..usage(&manager)?
        },
    );
    drop(manager);
    let page_milliseconds = fleet_page(&api, clusters).await?;
    note(&format!(
        "Refit holds {:.1} MiB, and the fleet page takes {page_milliseconds:.0} ms",
        refit.resident
    ));

    let core = api.spawn_core_manager()?;
    settle(&api, &core).await?;
    ensure!(
        api.list("Machine")
            .await?
            .iter()
            .all(|it| it["status"]["conditions"].is_array()),
        "the baseline is not done"
    );
    let baseline = usage(&core)?;
    note("the core manager has settled");
    drop(core);
    api.finish()?;
    Ok(Run {
        refit,
        baseline,
        p99: seconds[CHANGES * 99 / 100 - 1],
        page_milliseconds,
        quiet_writes,
    })
}

async fn load(api: &Management, clusters: usize) -> Result<()> {
    for namespace in (0..clusters)
        .step_by(PER_NAMESPACE)
        .map(|index| shape(index).namespace)
    {
        api.apply(
            &json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": namespace}}),
        )
        .await?;
    }
    // Only for the shape of its manifests: nothing calls it.
    let platform = platforms::start("ovirt").await?;
    let mut provider = Shape::demo()
        .provider_manifests(&*platform)
        .object("InfrastructureProvider", "dc1")
        .take();
    provider["spec"] = json!({"type": "external", "templates": provider["spec"]["templates"], "allowedNamespaces": {}});
    api.apply(&provider).await?;
    let objects = (0..clusters).flat_map(|index| cluster(&shape(index), &*platform));
    stream::iter(objects)
        .map(|object| create(api, object))
        .buffer_unordered(8)
        .try_collect()
        .await
}

async fn create(api: &Management, object: Value) -> Result<()> {
    let (group, version) = text(&object, "/apiVersion")
        .split_once('/')
        .context("it has a group")?;
    let resource = ApiResource::from_gvk(&GroupVersionKind::gvk(
        group,
        version,
        text(&object, "/kind"),
    ));
    let api = Api::<DynamicObject>::namespaced_with(
        api.client(),
        text(&object, "/metadata/namespace"),
        &resource,
    );
    Ok(api
        .create(&PostParams::default(), &serde_json::from_value(object)?)
        .await
        .map(drop)?)
}

/// Paused, with the Machines and RefitMachines that Cluster API would have made.
fn cluster(shape: &Shape, platform: &dyn Platform) -> Vec<Value> {
    let (mut manifests, name) = (shape.manifests(platform, 1), &shape.name);
    manifests.remove("Secret");
    manifests.remove("InfrastructureProvider");
    manifests.object("Cluster", name)["spec"]["paused"] = json!(true);
    for kind in ["RefitCluster", "ClusterUpgrade"] {
        manifests.object(kind, name)["spec"]["providerRef"]["namespace"] = json!("default");
    }
    let mut set = manifests
        .object("MachineDeployment", &format!("{name}-a"))
        .clone();
    set["kind"] = json!("MachineSet");
    for index in 0..shape.control_plane + WORKERS {
        let role = if index < shape.control_plane {
            "control-plane"
        } else {
            "deployment-name"
        };
        let labels = json!({format!("cluster.x-k8s.io/{role}"): format!("{name}-a")});
        let metadata = json!({"name": format!("{name}-{index}"), "namespace": shape.namespace, "labels": labels});
        let (mut spec, provider_id) = (
            set["spec"]["template"]["spec"].clone(),
            format!("bench://{name}-{index}"),
        );
        spec["infrastructureRef"]["kind"] = json!("RefitMachine");
        (spec["infrastructureRef"]["name"], spec["providerID"]) =
            (metadata["name"].clone(), json!(provider_id));
        let vm = json!({"template": image_for(&shape.version), "providerID": provider_id});
        let own = "infrastructure.cluster.x-k8s.io/v1beta1";
        for (api_version, kind, spec) in [
            ("cluster.x-k8s.io/v1beta2", "Machine", spec),
            (own, "RefitMachine", vm),
        ] {
            manifests.0.push(json!({"apiVersion": api_version, "kind": kind, "metadata": metadata, "spec": spec}));
        }
    }
    manifests.0.push(set);
    manifests
        .0
        .iter_mut()
        .for_each(|it| it["metadata"]["labels"]["cluster.x-k8s.io/cluster-name"] = json!(name));
    manifests.0
}

/// Waits until the process has all but stopped working.
async fn settle(api: &Management, process: &Process) -> Result<()> {
    let idle = async || {
        let before = usage(process)?.cpu_seconds;
        sleep(Duration::from_secs(8)).await;
        Ok(usage(process)?.cpu_seconds - before < 0.16)
    };
    api.wait_until("the manager to settle", LIMIT, idle).await
}

/// The seconds from sending a new version until the status has its plan.
async fn change(api: &Management, key: &str, round: usize) -> Result<f64> {
    let start = Instant::now();
    let stated = api
        .patch(
            "ClusterUpgrade",
            key,
            json!({"spec": {"version": "1.35", "retry": round}}),
        )
        .await?;
    while api.get("ClusterUpgrade", key).await?["status"]["observedGeneration"]
        != stated["metadata"]["generation"]
    {
        ensure!(start.elapsed() < LIMIT, "{key} was never acted on");
        sleep(Duration::from_millis(10)).await;
    }
    Ok(start.elapsed().as_secs_f64())
}

/// The median milliseconds from the request to the last byte, the API server's part included.
async fn fleet_page(api: &Management, clusters: usize) -> Result<f64> {
    let console = api.console(&api.kubeconfig, &[]).await?;
    let (http, mut times) = (console.signed_in().await?, Vec::new());
    for _ in 0..PAGE_LOADS {
        let start = Instant::now();
        let page = http
            .get(&console.url)
            .send()
            .await?
            .error_for_status()?
            .text()
            .await?;
        times.push(start.elapsed());
        ensure!(
            page.contains(&format!("<strong>{clusters}</strong>")),
            "the page does not count every cluster"
        );
    }
    times.sort();
    Ok(times[PAGE_LOADS / 2].as_secs_f64() * 1000.0)
}

fn usage(process: &Process) -> Result<Usage> {
    let stat = fs::read_to_string(format!("/proc/{}/stat", process.id()));
    // utime and stime of proc_pid_stat(5), in hundredths.
    let ticks: Result<f64, _> = stat?
        .split(' ')
        .skip(13)
        .take(2)
        .map(str::parse::<f64>)
        .sum();
    Ok(Usage {
        resident: process.mebibytes("VmRSS")?,
        peak: process.mebibytes("VmHWM")?,
        cpu_seconds: ticks? / 100.0,
    })
}
