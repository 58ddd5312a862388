//! What `make bench` runs. Each target is a ratio within one run, or a count, so that it holds on any machine.

mod backup;
mod fleet;
mod import;
mod measure;
mod nodes;
mod plan;
mod roll;
mod scan;
mod table;
mod upgrade;

use std::process::ExitCode;

use anyhow::Result;
use clap::{Parser, ValueEnum};

use crate::table::Table;

#[derive(Parser)]
struct Cli {
    /// The parts to run [default: all]
    parts: Vec<Part>,
    #[command(flatten)]
    upgrade: upgrade::Options,
    #[command(flatten)]
    roll: roll::Options,
    #[command(flatten)]
    fleet: fleet::Options,
    #[command(flatten)]
    nodes: nodes::Options,
    /// The size of the snapshot to back up
    #[arg(long, default_value_t = 2048, value_name = "MIB")]
    snapshot_size: usize,
    /// The size of the image to import
    #[arg(long, default_value_t = 4096, value_name = "MIB")]
    image_size: usize,
}

#[derive(Clone, Copy, ValueEnum)]
enum Part {
    /// `refit scan`, by the number of manifests
    Scan,
    /// `refit plan -f`, by the number of groups
    Plan,
    /// The demo's upgrade, beside a script
    Upgrade,
    /// The same with slow clones, for which Refit has spares
    Spares,
    /// One roll, by the number of workers
    Roll,
    /// A live fleet, beside Cluster API's core manager
    Fleet,
    /// A change of a NodeConfigItem, beside a bare client
    Nodes,
    /// A backup of etcd
    Backup,
    /// An import of an image, beside a plain upload
    Import,
}

async fn run(part: Part, cli: &Cli, table: &mut Table) -> Result<()> {
    match part {
        Part::Scan => scan::run(table),
        Part::Plan => plan::run(table),
        Part::Upgrade => upgrade::run(&cli.upgrade, upgrade::Clones::Instant, table).await,
        Part::Spares => upgrade::run(&cli.upgrade, upgrade::Clones::Slow, table).await,
        Part::Roll => roll::run(&cli.roll, table).await,
        Part::Fleet => fleet::run(&cli.fleet, table).await,
        Part::Nodes => nodes::run(&cli.nodes, table).await,
        Part::Backup => backup::run(cli.snapshot_size, table).await,
        Part::Import => import::run(cli.image_size, table).await,
    }
}

#[tokio::main]
async fn main() -> ExitCode {
    let cli = Cli::parse();
    let parts = match cli.parts.is_empty() {
        true => Part::value_variants(),
        false => &cli.parts,
    };
    let mut table = Table::default();
    for part in parts {
        let described = part.to_possible_value().expect("no part is hidden");
        let title = described.get_help().expect("each has a comment");
        eprintln!("\n{title}");
        table.heading(&format!("{}: {title}", described.get_name()));
        if let Err(error) = run(*part, &cli, &mut table).await {
            eprintln!("{error:#}");
            table.failure(error.to_string().lines().next().unwrap_or_default());
        }
    }
    if cfg!(debug_assertions) {
        println!("This is the development build. The targets are for the release build.");
    }
    print!("{table}");
    ExitCode::from(u8::from(table.has_miss()))
}
