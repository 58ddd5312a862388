//! `refit plugin`.

use std::{net::IpAddr, path::PathBuf};

use anyhow::Result;
use clap::{Args, Subcommand};
use refit_providers::{
    plugin,
    qemu::{Options, Qemu, Subnet},
};

use crate::Outcome;

#[derive(Subcommand)]
pub enum Command {
    /// Serve real VMs on this Linux machine. REFIT_PLUGIN_TOKEN holds the token, and REFIT_PLUGIN_LISTEN the address
    Qemu(QemuArgs),
}

#[derive(Args)]
pub struct QemuArgs {
    /// Holds templates/NAME.qcow2, and gets the VMs
    #[arg(long, value_name = "DIR")]
    folder: PathBuf,
    /// The bridge that VMs are attached to [default: they have no network]
    #[arg(long, value_name = "NAME")]
    bridge: Option<String>,
    /// The bridge's address and prefix, from which VMs get theirs [default: they ask DHCP]
    #[arg(long, value_name = "ADDRESS/PREFIX", requires = "bridge")]
    subnet: Option<Subnet>,
    /// A DNS server for VMs
    #[arg(long = "nameserver", value_name = "ADDRESS", requires = "bridge")]
    nameservers: Vec<IpAddr>,
    /// Use KVM instead of software emulation
    #[arg(long)]
    accelerate: bool,
    /// QEMU's CPU model [default: Nehalem, or host with --accelerate]
    #[arg(long, value_name = "MODEL")]
    cpu_model: Option<String>,
    /// Ignore guests' disk flushes: faster, but a crash of this machine ruins the VMs
    #[arg(long)]
    unsafe_cache: bool,
}

pub async fn run(Command::Qemu(args): Command) -> Result<Outcome> {
    let QemuArgs {
        folder,
        bridge,
        subnet,
        nameservers,
        accelerate,
        cpu_model,
        unsafe_cache,
    } = args;
    let options = Options {
        folder,
        bridge,
        subnet,
        nameservers,
        accelerate,
        cpu_model,
        unsafe_cache,
    };
    plugin::serve(Qemu::open(options)?).await?;
    Ok(Outcome::Fine)
}
