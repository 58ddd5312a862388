//! Installing kubeadm, the kubelet and kubectl of one version.
//!
//! Every function may be run again after a kill at any point. The caller holds [`Host::lock`]. Nothing here
//! restarts the kubelet.

mod binaries;
pub(crate) mod command;
mod packages;

use refit_crds::{
    source::{Program, Source, Supply},
    version::Version,
};

use crate::{
    host::{Attributes, Host},
    problem::{At, Problem, Result, check},
    shell,
};

pub use binaries::{place, sha256, staged};
pub(crate) use packages::carry_out;

/// Gets all that can fail for the source's sake out of the way, and replaces no program: binaries are fetched and
/// checked, or a repository is added and the installation of its packages simulated.
pub async fn fetch(
    host: &dyn Host,
    source: &Source,
    version: &Version,
    programs: &[Program],
) -> Result {
    match source.supply().map_err(Problem::Failed)? {
        Supply::Binaries(from) => binaries::fetch(host, from, version, programs)
            .await
            .map(drop),
        Supply::Packages(from) => packages::rehearse(host, from, version, programs).await,
    }
}

/// Makes `programs` be of `version`. If one of them cannot be had, or has a wrong checksum, none is replaced.
pub async fn install(
    host: &dyn Host,
    source: &Source,
    version: &Version,
    programs: &[Program],
) -> Result {
    match source.supply().map_err(Problem::Failed)? {
        Supply::Binaries(from) => binaries::install(host, from, version, programs).await,
        Supply::Packages(from) => packages::install(host, from, version, programs).await,
    }
}

/// The version of the program on disk, if it is there and runs.
pub async fn installed(host: &dyn Host, program: Program) -> Result<Option<Version>> {
    reported(host, program, &place(host, program.name()).await?).await
}

async fn reported(host: &dyn Host, program: Program, path: &str) -> Result<Option<Version>> {
    let command: &[&str] = match program {
        Program::Kubeadm => &[path, "version", "--output=short"],
        Program::Kubelet => &[path, "--version"],
        Program::Kubectl => &[path, "version", "--client"],
    };
    let output = host.query(command).await.at(path)?;
    Ok(output
        .stdout
        .split_whitespace()
        .find_map(|word| word.parse().ok())
        .filter(|_| output.succeeded()))
}

pub(crate) async fn run(host: &dyn Host, purpose: &str, commands: &[&[&str]]) -> Result<String> {
    let script = commands
        .iter()
        .map(|words| shell::command(words))
        .collect::<Vec<_>>()
        .join(" && ");
    check(host.execute(&script).await.at(purpose)?, purpose)
}

/// Writes a file if it differs, with the folders that lead to it.
pub(crate) async fn put(host: &dyn Host, path: &str, content: &str) -> Result {
    if host
        .read(path)
        .await
        .at(path)?
        .is_some_and(|old| old == content.as_bytes())
    {
        return Ok(());
    }
    for (end, _) in path.match_indices('/').skip(1) {
        if host.inspect(&path[..end]).await.at(path)?.is_none() {
            host.make_folder(&path[..end], Attributes::FOLDER)
                .await
                .at(path)?;
        }
    }
    host.write(path, content.as_bytes(), Attributes::FILE)
        .await
        .at(path)
}
