//! Programs that the rig installs, kept outside the checkout.

use std::{
    env,
    fs::{self, File},
    path::{Path, PathBuf},
    process::{Command, Stdio},
    sync::{LockResult, Mutex, MutexGuard},
};

use anyhow::{Context, Result, ensure};

/// `REFIT_CACHE`, or `refit` in the user's cache folder.
pub fn root() -> Result<PathBuf> {
    let in_user_cache = || Some(PathBuf::from(env::var_os("XDG_CACHE_HOME")?).join("refit"));
    let in_home = || Some(env::home_dir()?.join(".cache/refit"));
    env::var_os("REFIT_CACHE")
        .map(PathBuf::from)
        .or_else(in_user_cache)
        .or_else(in_home)
        .context("set REFIT_CACHE or HOME")
}

/// The folder `name` in the cache, filled by `install` unless an earlier run finished doing so.
/// `name` holds the pinned version. `install` gets a path that does not exist yet.
pub fn installed(name: &str, install: impl FnOnce(&Path) -> Result<()>) -> Result<PathBuf> {
    let root = root()?;
    fs::create_dir_all(&root)?;
    let lock = File::create(root.join(format!("{name}.lock")))?;
    lock.lock()?;
    let folder = root.join(name);
    let finished = folder.join(".installed");
    if !finished.exists() {
        eprintln!("Installing {name} in {}", root.display());
        if folder.exists() {
            fs::remove_dir_all(&folder)?;
        }
        install(&folder).with_context(|| format!("installing {name}"))?;
        File::create(finished)?;
    }
    Ok(folder)
}

/// Runs a command to its end and returns what it printed.
pub fn run(command: &mut Command) -> Result<String> {
    let program = command.get_program().to_owned();
    let output = command
        .stdin(Stdio::null())
        .output()
        .with_context(|| format!("cannot run {program:?}"))?;
    ensure!(
        output.status.success(),
        "{program:?} failed:\n{}",
        String::from_utf8_lossy(&output.stderr)
    );
    Ok(String::from_utf8(output.stdout)?)
}

/// A short digest of pinned inputs, for a folder's name.
pub fn digest(content: &[u8]) -> String {
    aws_lc_rs::digest::digest(&aws_lc_rs::digest::SHA256, content).as_ref()[..6]
        .iter()
        .map(|byte| format!("{byte:02x}"))
        .collect()
}

/// Hold this while calling apt, which fails rather than wait for another caller.
pub fn turn_at_apt() -> LockResult<MutexGuard<'static, ()>> {
    static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());
    ONE_AT_A_TIME.lock()
}

/// Installs those of these Debian packages that are missing.
pub fn install_packages(packages: &[&str]) -> Result<()> {
    let _turn = turn_at_apt();
    let mut query = Command::new("dpkg-query");
    let known = run(query.args(["--show", "--showformat", "${Package} ${db:Status-Status}\n"]))?;
    let is_installed = |package: &str| {
        known
            .lines()
            .any(|line| line.strip_suffix(" installed") == Some(package))
    };
    let missing: Vec<_> = packages
        .iter()
        .copied()
        .filter(|package| !is_installed(package))
        .collect();
    if missing.is_empty() {
        return Ok(());
    }
    ensure!(
        rustix::process::geteuid().is_root(),
        "the tests need `apt-get install {}`",
        missing.join(" ")
    );
    run(Command::new("apt-get").arg("update"))?;
    let mut install = Command::new("apt-get");
    install.env("DEBIAN_FRONTEND", "noninteractive").args([
        "install",
        "--yes",
        "--no-install-recommends",
    ]);
    run(install.args(missing)).map(drop)
}
