//! What `make rig` and `make demo` run.

mod bad_template;
mod images;

use std::{fs, path::Path, process::Stdio, time::Duration};

use anyhow::{Context, Result, ensure};
use clap::{Parser, Subcommand, ValueEnum};
use refit_tests::{
    checkout,
    process::Process,
    rig::{LIMIT, Rig, Shape, kubernetes_program, text},
};
use tokio::signal::unix::{SignalKind, signal};

#[derive(Parser)]
struct Cli {
    /// vsphere, openstack, ovirt, yandex or cloud-director
    #[arg(long, global = true, default_value = "vsphere")]
    platform: String,
    #[command(subcommand)]
    action: Action,
}

#[derive(Subcommand)]
enum Action {
    /// Leave the rig and the demo cluster running until interrupted
    Up,
    /// Upgrade the demo cluster to 1.35, with live progress
    Demo {
        #[arg(default_value = "upgrade")]
        scenario: Scenario,
    },
}

#[derive(Clone, Copy, ValueEnum)]
enum Scenario {
    /// All goes well
    Upgrade,
    /// A proof blocks the upgrade until a template is fixed
    BadTemplate,
    /// The templates are imported first, and a superseded one is pruned
    Images,
}

#[tokio::main]
async fn main() -> Result<()> {
    let Cli { platform, action } = Cli::parse();
    match action {
        Action::Up => up(&platform).await,
        Action::Demo { scenario } => demo(&platform, scenario).await,
    }
}

async fn start(platform: &str, shape: Shape) -> Result<Rig> {
    println!("Starting the API servers, Cluster API and Refit on {platform}");
    let rig = Rig::on(platform).await?;
    println!("Creating the cluster {} on {}", shape.name, shape.version);
    rig.create_cluster(&shape).await?;
    Ok(rig)
}

async fn up(platform: &str) -> Result<()> {
    let env = checkout().join("target/rig/env");
    fs::create_dir_all(env.parent().context("it has a folder")?)?;
    // Scripts wait for this file, so one from a run that was killed must go first.
    let _ = fs::remove_file(&env);
    let rig = start(platform, Shape::demo()).await?;
    std::os::unix::fs::symlink(kubernetes_program("kubectl")?, rig.bin().join("kubectl"))?;
    let (mut interrupt, mut terminate) = (
        signal(SignalKind::interrupt())?,
        signal(SignalKind::terminate())?,
    );

    let [management, workload, bin] =
        [&rig.kubeconfig, &rig.workload().kubeconfig, &rig.bin()].map(|path| quote(path));
    let exports = format!(
        "export KUBECONFIG={management}\nexport WORKLOAD_KUBECONFIG={workload}\nexport PATH={bin}:\"$PATH\"\n"
    );
    fs::write(env.with_extension("new"), exports)?;
    fs::rename(env.with_extension("new"), &env)?;
    let console = rig.console(&rig.kubeconfig, &[]).await?;
    println!("\nThe console: {}", console.link()?);
    println!(
        "\nReady. In another shell:\n  . target/rig/env\n  refit upgrade prod --to 1.35 --watch\nCtrl-C stops it."
    );

    let year = Duration::from_secs(365 * 24 * 3600);
    let outcome = tokio::select! {
        _ = interrupt.recv() => Ok(()),
        _ = terminate.recv() => Ok(()),
        ended = rig.wait_until("Ctrl-C", year, async || Ok(false)) => ended,
    };
    let _ = fs::remove_file(&env);
    outcome.and_then(|()| rig.finish())
}

fn quote(path: &Path) -> String {
    format!("'{}'", path.display().to_string().replace('\'', r"'\''"))
}

async fn demo(platform: &str, scenario: Scenario) -> Result<()> {
    let mut shape = Shape::demo();
    if let Scenario::Images = scenario {
        shape.mapped.truncate(1);
    }
    let rig = start(platform, shape).await?;
    let console = rig.console(&rig.kubeconfig, &[]).await?;
    println!("The console, while the demo runs: {}", console.link()?);
    println!("Installing the node agent, with its default items");
    rig.hand_off(&Shape::demo()).await?;
    match scenario {
        Scenario::Upgrade => show(&rig, "plan prod --to 1.35", 0).await?,
        Scenario::Images => images::import(&rig).await?,
        Scenario::BadTemplate => bad_template::block_and_fix(&rig).await?,
    }
    show(&rig, "upgrade prod --to 1.35 --watch", 0).await?;
    if let Scenario::Images = scenario {
        show(&rig, "image list", 0).await?;
        show(&rig, "image prune --yes", 0).await?;
    }

    println!("\n{:<32}KUBELET", "NODE");
    for node in rig.workload().list("Node").await? {
        println!(
            "{:<32}{}",
            text(&node, "/metadata/name"),
            text(&node, "/status/nodeInfo/kubeletVersion")
        );
    }
    let mut vms = rig.vms().await?;
    vms.sort_by(|a, b| a.name.cmp(&b.name));
    println!("\n{:<32}{:<9}IMAGE", "VM", "POWER");
    for vm in vms {
        println!(
            "{:<32}{:<9}{}",
            vm.name,
            if vm.running { "on" } else { "off" },
            vm.image
        );
    }
    rig.finish()
}

/// Runs `refit` on our own terminal, and expects that exit status.
async fn show(rig: &Rig, arguments: &str, code: i32) -> Result<()> {
    println!("\n$ refit {arguments}");
    let mut command = rig.refit_command();
    command.args(arguments.split(' '));
    let manager_log = rig.folder().join("refit-manager.log");
    let status = Process::spawn_with_own_streams(command.stdin(Stdio::null()), &manager_log)?
        .wait(LIMIT)
        .await;
    let expected = status
        .as_ref()
        .is_ok_and(|status| status.code() == Some(code));
    ensure!(
        expected,
        "refit ended with {status:?}\n\n{}",
        rig.dump().await
    );
    Ok(())
}
