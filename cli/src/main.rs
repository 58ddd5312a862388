//! The `refit` command.

mod approve;
mod back;
mod backup;
mod bundle;
mod connection;
mod console;
mod control;
mod explain;
mod fleet;
mod fold;
mod history;
mod image;
mod init;
mod manager;
mod node;
mod offline;
mod output;
mod plan;
mod plugin;
mod provider_test;
mod report;
mod rewrite;
mod scan;
mod select;
mod status;
mod templates;
mod unreadable;
mod watch;

use std::{io::Write, process::ExitCode};

use anyhow::Result;
use clap::{Args, CommandFactory, Parser, Subcommand, error::ErrorKind};
use refit_crds::{finding::Finding, manifests};

use crate::{connection::Connection, output::Format};

/// Upgrades Cluster API clusters: state a version, and Refit picks the VM templates and rolls the groups.
#[derive(Parser)]
#[command(
    name = "refit",
    version,
    after_help = "Exit status: 0 fine, 1 error, 2 wrong usage, 3 blocked by a finding."
)]
struct Cli {
    #[command(flatten)]
    global: Global,
    #[command(subcommand)]
    command: Command,
}

#[derive(Args)]
#[command(next_help_heading = "Global options")]
struct Global {
    #[command(flatten)]
    connection: Connection,
    /// Print this format instead of text
    #[arg(short, long, global = true, value_name = "FORMAT")]
    output: Option<Format>,
}

#[derive(Subcommand)]
enum Command {
    /// Print the provider and the ClusterUpgrade for a cluster as it runs
    Init(init::InitArgs),
    /// Show the steps and findings of an upgrade, or write its next step into files
    Plan(plan::PlanArgs),
    /// Find removed APIs and risky annotations in manifests
    Scan(scan::ScanArgs),
    /// Set a cluster's version
    Upgrade(control::UpgradeArgs),
    /// Show how far upgrades have got and what they wait for
    Status(status::StatusArgs),
    /// Give the cause and remedy of a finding's code
    Explain(explain::ExplainArgs),
    /// Show a provider's map, the state of each entry, and what proofs have shown
    Templates(templates::TemplatesArgs),
    /// Import, build, list and prune templates
    #[command(subcommand)]
    Image(image::Command),
    /// Start no step and release no further old node
    Pause(control::ClusterArg),
    /// Go on after a pause
    Resume(control::ClusterArg),
    /// Approve a plan, a group's steps, a new patch or image, or a release
    Approve(approve::ApproveArgs),
    /// Try a failed image, health gate, task or add-on again
    Retry(control::ClusterArg),
    /// Give up the target, and take back a step that no new node has proven
    Abort(back::AbortArgs),
    /// Take a cluster back to what it ran before its last minor, patch or image
    Rollback(back::RollbackArgs),
    /// Back up a cluster's etcd now, or list or fetch its backups
    Backup(backup::BackupArgs),
    /// Show the steps that a cluster has been through
    History(control::ClusterArg),
    /// Show who asked for and approved each change of a cluster, and what was tried
    Report(control::ClusterArg),
    /// Print what a bug report about a cluster needs, without secrets
    SupportBundle(control::ClusterArg),
    /// Serve the web console
    Console(console::ConsoleArgs),
    /// Run the controllers of a management cluster; with -n, for that namespace alone
    Manager(manager::ManagerArgs),
    /// Run the controller that configures a workload cluster's nodes; -n is where items' Secrets are
    NodeController(node::ControllerArgs),
    /// Inspect NodeConfigItems
    #[command(subcommand)]
    NodeConfig(node::ConfigCommand),
    /// Print the CustomResourceDefinitions
    Crds(manager::CrdsArgs),
    /// Print a script that completes refit's arguments in a shell
    Completion { shell: clap_complete::Shell },
    /// Work with drivers and plugins
    #[command(subcommand)]
    Provider(provider_test::Command),
    /// Run a plugin that comes with Refit
    #[command(subcommand)]
    Plugin(plugin::Command),
}

/// How a command that ran to its end came out.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Outcome {
    Fine,
    Blocked,
}

impl Outcome {
    fn of<'a>(findings: impl IntoIterator<Item = &'a Finding>) -> Self {
        if findings.into_iter().any(Finding::blocks) {
            Self::Blocked
        } else {
            Self::Fine
        }
    }
}

async fn run(Cli { global, command }: Cli) -> Result<Outcome> {
    if global.output == Some(Format::Markdown) && !matches!(command, Command::Plan(_)) {
        let message = "only `refit plan` has -o markdown";
        Cli::command()
            .error(ErrorKind::InvalidValue, message)
            .exit();
    }
    match command {
        Command::Init(args) => init::run(&global, args).await,
        Command::Plan(args) => plan::run(&global, args).await,
        Command::Scan(args) => scan::run(&global, &args),
        Command::Upgrade(args) => control::upgrade(&global, args).await,
        Command::Status(args) => status::status(&global, args).await,
        Command::Explain(args) => explain::run(&global, &args),
        Command::Templates(args) => templates::run(&global, args).await,
        Command::Image(command) => image::run(&global, command).await,
        Command::Pause(args) => control::suspend(&global, args, true).await,
        Command::Resume(args) => control::suspend(&global, args, false).await,
        Command::Approve(args) => approve::run(&global, args).await,
        Command::Retry(args) => control::retry(&global, args).await,
        Command::Abort(args) => back::abort(&global, args).await,
        Command::Rollback(args) => back::rollback(&global, args).await,
        Command::Backup(args) => backup::run(&global, args).await,
        Command::History(args) => history::show(&global, args).await,
        Command::Report(args) => report::run(&global, args).await,
        Command::SupportBundle(args) => bundle::run(&global, args).await,
        Command::Console(args) => console::run(&global, args).await,
        Command::Manager(args) => manager::run(&global, args).await,
        Command::NodeController(args) => node::controller(&global, args).await,
        Command::NodeConfig(command) => node::config(&global, command).await,
        Command::Crds(args) => manager::crds(&global, &args),
        Command::Completion { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "refit", &mut script);
            // It is our own text, and its tabs must stay.
            std::io::stdout().write_all(&script)?;
            Ok(Outcome::Fine)
        }
        Command::Plugin(command) => plugin::run(command).await,
        Command::Provider(command) => provider_test::run(&global, command).await,
    }
}

#[tokio::main]
async fn main() -> ExitCode {
    match run(Cli::parse()).await {
        Ok(Outcome::Fine) => ExitCode::SUCCESS,
        Ok(Outcome::Blocked) => ExitCode::from(3),
        Err(error) => {
            eprintln!("error: {}", output::printable(&format!("{error:#}")));
            ExitCode::FAILURE
        }
    }
}
