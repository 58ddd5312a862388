//! What `make record` runs: saves what this build of Refit stores, as the samples of a format version.

mod agent;
mod objects;

use std::path::PathBuf;

use anyhow::Result;
use clap::{Parser, ValueEnum};
use refit_tests::{rig::platforms, stored};

#[derive(Parser)]
struct Cli {
    /// Such as tests/stored/2
    folder: PathBuf,
    #[arg(default_values = ["agent", "vms", "objects"])]
    parts: Vec<Part>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Part {
    Agent,
    Vms,
    Objects,
}

#[tokio::main]
async fn main() -> Result<()> {
    let Cli { folder, parts } = Cli::parse();
    for part in parts {
        match part {
            Part::Agent => agent::record(&folder).await?,
            Part::Objects => objects::record(&folder).await?,
            Part::Vms => {
                let mut vms = Vec::new();
                for name in platforms::NAMES {
                    vms.push(stored::marked_vm(name, &*platforms::start(name).await?).await?);
                }
                stored::write(&folder, "vms", &vms)?;
            }
        }
    }
    Ok(())
}
