//! The `refit-agent` command.

use std::{
    io::Write,
    path::{Path, PathBuf},
    process::ExitCode,
    sync::atomic::{AtomicBool, Ordering},
    time::Duration,
};

use anyhow::{Context, Result, bail, ensure};
use clap::{Args, Parser, Subcommand};
use kube::{
    Client, Config,
    config::{KubeConfigOptions, Kubeconfig},
};
use refit_crds::{manifests, node::SettingError};
use refit_planner::node::merge::Labels;

use crate::{
    apply,
    engine::{self, Outcome},
    host::linux::Linux,
    install,
    run::{self, Options},
    template,
    upgrade::restore,
};

/// Configures this host as NodeConfigItems say.
#[derive(Parser)]
#[command(
    name = "refit-agent",
    version,
    after_help = "Exit status: 0 fine, 1 error, 2 wrong usage, 3 blocked by a finding."
)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Follow this node's NodeConfig, and repair drift
    Run(RunArgs),
    /// Apply items from files, with no cluster and no drain
    Apply(ApplyArgs),
    /// Make this VM a template for one Kubernetes version, and clear its identity
    PrepareTemplate(template::command::PrepareArgs),
    /// Name each fault of this VM, or of a mounted image, as a template
    CheckTemplate(template::command::CheckArgs),
    /// Install one version's kubeadm, kubelet and kubectl
    Install(install::command::InstallArgs),
    /// Give this node's etcd member the data of a snapshot, and restart its control plane
    RestoreEtcd(RestoreArgs),
}

#[derive(Args)]
struct RestoreArgs {
    /// The snapshot. Every member must get the same one
    #[arg(long, value_name = "FILE")]
    snapshot: PathBuf,
    /// A member of the restored cluster, as in etcd's --initial-cluster. Give each of them, also this node's
    #[arg(
        long = "member",
        value_name = "NAME=PEER_URL",
        required = true,
        value_delimiter = ','
    )]
    members: Vec<String>,
}

#[derive(Args)]
struct RunArgs {
    /// The Node's name [default: the host name]
    #[arg(long, env = "NODE_NAME", value_name = "NAME")]
    node_name: Option<String>,
    /// The kubeconfig file [default: $KUBECONFIG, ~/.kube/config, or the pod's service account]
    #[arg(long, value_name = "PATH")]
    kubeconfig: Option<PathBuf>,
    /// In a pod: where the host's root folder is mounted
    #[arg(long, value_name = "DIR", conflicts_with = "kubeconfig")]
    host_root: Option<PathBuf>,
    /// Seconds between checks for drift
    #[arg(long, value_name = "SECONDS", default_value_t = Options::default().drift_interval.as_secs(), value_parser = clap::value_parser!(u64).range(1..=86_400))]
    drift_interval: u64,
}

#[derive(Args)]
struct ApplyArgs {
    /// A file or folder of NodeConfigItems and the Secrets that they name, or - for standard input
    #[arg(short = 'f', long = "filename", value_name = "PATH", required = true)]
    files: Vec<PathBuf>,
    /// A label of this node, besides kubernetes.io/os, kubernetes.io/arch and kubernetes.io/hostname
    #[arg(short, long = "label", value_name = "KEY=VALUE")]
    labels: Vec<String>,
    /// Print a diff and change nothing
    #[arg(long)]
    dry_run: bool,
    /// Reboot at the end if a change needs it, rather than only say so
    #[arg(long, conflicts_with = "dry_run")]
    reboot: bool,
}

pub fn main() -> ExitCode {
    let command = Cli::parse().command;
    let work = async {
        match command {
            Command::PrepareTemplate(args) => return template::command::prepare(args).await,
            Command::CheckTemplate(args) => return template::command::check(args).await,
            Command::Install(args) => install::command::run(args).await,
            Command::RestoreEtcd(args) => restore_etcd(args).await,
            Command::Run(args) => follow(args).await,
            Command::Apply(args) => apply_files(args).await,
        }
        .map(|()| ExitCode::SUCCESS)
    };
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build();
    match runtime
        .map_err(Into::into)
        .and_then(|runtime| runtime.block_on(work))
    {
        Ok(status) => status,
        Err(error) => {
            eprintln!("error: {}", printable(&format!("{error:#}")));
            ExitCode::FAILURE
        }
    }
}

/// Text from a file must not be able to drive the terminal.
fn printable(text: &str) -> String {
    text.replace(
        |character: char| character.is_control() && !"\n\t".contains(character),
        "\u{fffd}",
    )
}

/// A reader that has gone must not stop a change halfway.
pub(crate) fn print(text: &str) {
    writeln!(std::io::stdout(), "{}", printable(text.trim_end())).ok();
}

/// As the kubelet names its Node.
fn host_name() -> Result<String> {
    Ok(std::fs::read_to_string("/proc/sys/kernel/hostname")
        .context("cannot read the host name")?
        .trim()
        .to_lowercase())
}

pub(crate) fn require_root() -> Result<()> {
    ensure!(
        rustix::process::geteuid().is_root(),
        "refit-agent must run as root"
    );
    Ok(())
}

async fn follow(args: RunArgs) -> Result<()> {
    require_root()?;
    // No finer level is offered: at those the HTTP client would log whole objects.
    tracing_subscriber::fmt()
        .with_max_level(tracing::Level::INFO)
        .with_writer(std::io::stderr)
        .with_ansi(false)
        .init();
    let node = args.node_name.map_or_else(host_name, Ok)?;
    let mut config = match &args.kubeconfig {
        Some(path) => {
            Config::from_custom_kubeconfig(
                Kubeconfig::read_from(path)?,
                &KubeConfigOptions::default(),
            )
            .await?
        }
        None => Config::infer()
            .await
            .context("cannot load the kubeconfig")?,
    };
    config.connect_timeout = Some(Duration::from_secs(10));
    // Longer than the server keeps a watch open, so it ends only connections that have died.
    config.read_timeout = Some(Duration::from_secs(330));
    let client = match &args.host_root {
        Some(root) => enter_host(root, config)?,
        None => Client::try_from(config)?,
    };
    let options = Options {
        drift_interval: Duration::from_secs(args.drift_interval),
        ..Options::default()
    };
    run::run(client, &node, &Linux, options).await
}

/// Makes the host's root this process's own, so that paths, links and programs are all the host's.
///
/// The pod's token and the cluster's CA are renewed in a folder outside that root. It stays within reach as the
/// working directory.
fn enter_host(root: &Path, mut config: Config) -> Result<Client> {
    let token = config
        .auth_info
        .token_file
        .take()
        .map(PathBuf::from)
        .context("--host-root needs a service account")?;
    std::env::set_current_dir(token.parent().context("the token has no folder")?)?;
    config.auth_info.token_file = token.file_name().map(|name| name.to_string_lossy().into());
    config.root_cert_file = config
        .root_cert_file
        .and_then(|path| Some(path.file_name()?.into()));
    let client = Client::try_from(config)?;
    std::os::unix::fs::chroot(root).with_context(|| format!("cannot enter {}", root.display()))?;
    Ok(client)
}

async fn restore_etcd(args: RestoreArgs) -> Result<()> {
    require_root()?;
    let request = restore::Request {
        snapshot: template::command::absolute(&args.snapshot)?,
        members: args.members,
    };
    let kept = restore::restore(&Linux, &request, &print).await?;
    print(&format!(
        "Restored. etcd serves once most of its members are restored. The data that it had is in {kept}."
    ));
    Ok(())
}

fn labels(given: &[String]) -> Result<Labels> {
    let architecture = match std::env::consts::ARCH {
        "x86_64" => "amd64",
        "aarch64" => "arm64",
        other => other,
    };
    let host_name = host_name()?;
    let known = [
        ("kubernetes.io/os", "linux"),
        ("kubernetes.io/arch", architecture),
        ("kubernetes.io/hostname", &host_name),
    ];
    let given = given
        .iter()
        .map(|label| label.split_once('=').unwrap_or((label, "")));
    Ok(known
        .into_iter()
        .chain(given)
        .map(|(key, value)| (key.into(), value.into()))
        .collect())
}

fn fail(errors: &[SettingError]) -> Result<()> {
    let describe = |error: &SettingError| {
        format!("{} {}", error.section, error.key).trim().to_owned() + ": " + &error.message
    };
    ensure!(
        errors.is_empty(),
        "{}",
        errors
            .iter()
            .map(describe)
            .collect::<Vec<_>>()
            .join("\nerror: ")
    );
    Ok(())
}

async fn apply_files(args: ApplyArgs) -> Result<()> {
    let wanted = apply::load(
        &manifests::read(&args.files, "default")?,
        &labels(&args.labels)?,
    )?;
    wanted
        .notes
        .iter()
        .for_each(|note| print(&format!("note: {note}")));
    require_root()?;
    if args.dry_run {
        let (text, errors) = apply::preview(&Linux, &wanted.config).await?;
        if !text.is_empty() || errors.is_empty() {
            print(if text.is_empty() {
                "Nothing to change."
            } else {
                &text
            });
        }
        return fail(&errors);
    }
    let changed = AtomicBool::new(false);
    let progress = |text: &str| {
        changed.fetch_or(!text.starts_with("warning:"), Ordering::Relaxed);
        print(text);
    };
    match apply::apply(&Linux, &wanted, &progress).await {
        Outcome::Applied => print(if changed.load(Ordering::Relaxed) {
            "Applied."
        } else {
            "Nothing to change."
        }),
        Outcome::RebootDue if args.reboot => {
            print("Rebooting.");
            engine::reboot(&Linux).await?;
        }
        Outcome::RebootDue | Outcome::Needs(..) => {
            print("A reboot is needed: reboot, or apply again with --reboot.")
        }
        Outcome::Rebooting => print("The host is rebooting."),
        Outcome::Waiting(cause) => bail!("gave up {cause}"),
        Outcome::Failed(errors) => fail(&errors)?,
    }
    Ok(())
}
