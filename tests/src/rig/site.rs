//! One run's folder, and the servers that log into it.

use std::{
    env, fs,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    process::Command,
    sync::Mutex,
    thread,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, bail, ensure};

use crate::process::Process;

const POLL: Duration = Duration::from_millis(100);

pub struct Site {
    pub folder: PathBuf,
    /// Each with its name.
    processes: Mutex<Vec<(String, Process)>>,
}

impl Site {
    pub fn new() -> Result<Self> {
        Self::named(&thread::current().name().unwrap_or("run").replace("::", "-"))
    }

    /// One that lasts as long as this process, so that it is left to the next such site to remove its folder.
    pub fn lasting() -> Result<Self> {
        for entry in fs::read_dir(runs()?)? {
            let folder = entry?;
            let name = folder.file_name().to_string_lossy().into_owned();
            let owner = name
                .strip_prefix("shared-")
                .and_then(|rest| rest.split('-').next());
            if owner.is_some_and(|process| !Path::new("/proc").join(process).exists()) {
                fs::remove_dir_all(folder.path())?;
            }
        }
        Self::named(&format!("shared-{}", std::process::id()))
    }

    fn named(name: &str) -> Result<Self> {
        let binaries = binaries()?;
        let mut folder = tempfile::Builder::new();
        let folder = folder
            .prefix(&format!("{name}-"))
            .permissions(PermissionsExt::from_mode(0o700))
            .tempdir_in(runs()?);
        let site = Self {
            folder: folder?.keep(),
            processes: Mutex::default(),
        };
        // The test harness shows this only when the test fails.
        eprintln!("Logs: {}", site.folder.display());

        // A link of our own, so that a build during the run cannot swap the program.
        fs::create_dir(site.bin())?;
        fs::hard_link(binaries.join("refit"), site.bin().join("refit")).with_context(|| {
            format!(
                "no refit in {}; run `cargo build --workspace`",
                binaries.display()
            )
        })?;
        // The manager hands it to the VM of a build.
        fs::hard_link(binaries.join("refit-agent"), site.bin().join("refit-agent"))?;
        Ok(site)
    }

    pub fn bin(&self) -> PathBuf {
        self.folder.join("bin")
    }

    pub fn etcd_data(&self) -> PathBuf {
        self.folder.join("etcd")
    }

    pub fn log(&self, name: &str) -> PathBuf {
        self.folder.join(format!("{name}.log"))
    }

    /// Starts a server that should run for as long as the site does.
    pub fn serve(&self, name: &str, command: &mut Command) -> Result<()> {
        let process = Process::spawn(command, &self.log(name))?;
        self.processes
            .lock()
            .expect("no holder panics")
            .push((name.into(), process));
        Ok(())
    }

    pub fn kill(&self, name: &str) {
        self.processes
            .lock()
            .expect("no holder panics")
            .retain(|(other, _)| other != name);
    }

    pub fn ensure_running(&self) -> Result<()> {
        self.processes
            .lock()
            .expect("no holder panics")
            .iter_mut()
            .try_for_each(|(_, process)| process.ensure_running())
    }

    /// A policy that cannot be evaluated refuses the write. A retry, or a test that expects a refusal, would hide that.
    pub fn ensure_no_policy_broke(&self) -> Result<()> {
        let mut grep = Command::new("grep");
        grep.args(["--recursive", "--include=*.log", "--max-count=1"])
            .arg("' resulted in error: ")
            .arg(&self.folder);
        let found = grep.output()?.stdout;
        ensure!(
            found.is_empty(),
            "an admission policy could not be evaluated: {}",
            String::from_utf8_lossy(&found)
        );
        Ok(())
    }

    /// Asks `probe` until it has an answer. Fails at once if it fails or a server has ended.
    pub async fn poll<T>(
        &self,
        what: &str,
        limit: Duration,
        mut probe: impl AsyncFnMut() -> Result<Option<T>>,
    ) -> Result<T> {
        let deadline = Instant::now() + limit;
        loop {
            self.ensure_running()?;
            // The margin lets the last probe finish, and still ends one that hangs.
            match tokio::time::timeout_at((deadline + Duration::from_secs(10)).into(), probe())
                .await
            {
                Ok(Ok(Some(answer))) => return Ok(answer),
                Ok(Err(error)) => return Err(error.context(format!("while waiting for {what}"))),
                Ok(Ok(None)) if Instant::now() < deadline => tokio::time::sleep(POLL).await,
                _ => bail!("gave up waiting for {what} after {limit:?}"),
            }
        }
    }

    /// Stops the servers and removes the logs too.
    pub fn remove(self) -> Result<()> {
        let folder = self.folder.clone();
        drop(self);
        Ok(fs::remove_dir_all(folder)?)
    }
}

impl Drop for Site {
    fn drop(&mut self) {
        if let Ok(processes) = self.processes.get_mut() {
            // Clients before their servers, so that the logs do not end in noise.
            processes.drain(..).rev().for_each(drop);
        }
        for bulky in [self.bin(), self.etcd_data()] {
            let _ = fs::remove_dir_all(bulky);
        }
    }
}

/// Tests and examples are built one level below the binaries.
fn binaries() -> Result<PathBuf> {
    Ok(env::current_exe()?
        .ancestors()
        .nth(2)
        .context("the executable is not in a target folder")?
        .into())
}

fn runs() -> Result<PathBuf> {
    let runs = binaries()?.with_file_name("rig");
    fs::create_dir_all(&runs)?;
    Ok(runs)
}

/// `--name=path`, for a command line.
pub fn flag(name: &str, path: &Path) -> String {
    format!("--{name}={}", path.display())
}
