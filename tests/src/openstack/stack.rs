//! Installs and runs the services, through the launcher in tests/tools/openstack.

use std::{
    collections::BTreeMap,
    fs,
    os::unix::process::CommandExt,
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
    time::Duration,
};

use anyhow::{Context, Result, ensure};

use crate::{
    cache, checkout,
    process::{Process, free_port, tail},
};

const START_LIMIT: Duration = Duration::from_secs(240);

/// Running services on fresh databases.
pub struct Stack {
    pub ports: BTreeMap<&'static str, u16>,
    // Dropped in this order: the services end before their files go.
    _processes: Vec<Process>,
    _folder: Folder,
}

/// A temporary folder that goes even when no destructor runs, as for a stack held in a static.
struct Folder {
    path: PathBuf,
    janitor: Child,
}

impl Folder {
    fn new() -> Result<Self> {
        let path = tempfile::Builder::new()
            .prefix("refit-openstack-")
            .tempdir()?
            .keep();
        let mut janitor = Command::new("sh");
        janitor
            .args(["-c", r#"read -r _; rm -rf -- "$0" || rm -rf -- "$0""#])
            .arg(&path)
            .process_group(0);
        Ok(Self {
            path,
            janitor: janitor
                .stdin(Stdio::piped())
                .stdout(Stdio::null())
                .stderr(Stdio::null())
                .spawn()?,
        })
    }
}

impl Drop for Folder {
    fn drop(&mut self) {
        // Waiting closes its stdin.
        let _ = self.janitor.wait();
    }
}

fn tool(name: &str) -> PathBuf {
    checkout().join("tests/tools/openstack").join(name)
}

fn launcher(venv: &Path, folder: &Path) -> Command {
    let mut command = Command::new(venv.join("bin/python"));
    // Without -O, an assertion in Neutron's test mechanism trips when Nova updates a port.
    command
        .env("PYTHONOPTIMIZE", "1")
        .env_remove("PYTHONDONTWRITEBYTECODE")
        .arg(tool("stack.py"))
        .current_dir(folder);
    command
}

/// The virtual environment, and the folder of initialised databases.
fn install() -> Result<(PathBuf, PathBuf)> {
    let requirements = tool("requirements.txt");
    let mut pinned = fs::read(&requirements)?;
    let venv = cache::installed(&format!("openstack-{}", cache::digest(&pinned)), |venv| {
        cache::run(Command::new("python3").args(["-m", "venv"]).arg(venv))
            .context("it needs Python 3.11 or later")?;
        let pip = [
            "-m",
            "pip",
            "install",
            "--no-compile",
            "--no-deps",
            "--requirement",
        ];
        cache::run(
            Command::new(venv.join("bin/python"))
                .args(pip)
                .arg(&requirements),
        )
        .map(drop)
    })?;
    for input in ["stack.py", "config/common.conf"] {
        pinned.extend(fs::read(tool(input))?);
    }
    let databases = cache::installed(
        &format!("openstack-databases-{}", cache::digest(&pinned)),
        |folder| {
            fs::create_dir(folder)?;
            let mut init = Process::spawn(
                launcher(&venv, folder).arg("init"),
                &folder.join("init.log"),
            )?;
            let status = tokio::runtime::Handle::current().block_on(init.wait(3 * START_LIMIT))?;
            ensure!(
                status.success(),
                "stack.py init ended with {status}:\n{}",
                tail(&init.log(), 20)
            );
            Ok(())
        },
    )?;
    Ok((venv, databases))
}

impl Stack {
    pub async fn start(services: &[&'static str]) -> Result<Self> {
        let (venv, databases) = tokio::task::spawn_blocking(install).await??;
        let folder = Folder::new()?;
        for entry in fs::read_dir(databases)? {
            let entry = entry?;
            if entry.file_name().to_string_lossy().contains(".db") {
                fs::copy(entry.path(), folder.path.join(entry.file_name()))?;
            }
        }
        let ports = services
            .iter()
            .map(|&name| Ok((name, free_port()?)))
            .collect::<Result<BTreeMap<_, _>>>()?;
        let pairs = ports.iter().map(|(name, port)| format!("{name}={port}"));
        cache::run(launcher(&venv, &folder.path).arg("configure").args(pairs))?;
        let mut processes = Vec::new();
        for name in ports.keys() {
            let log = folder.path.join(format!("{name}.log"));
            processes.push(Process::spawn(
                launcher(&venv, &folder.path).args(["serve", name]),
                &log,
            )?);
        }
        let waits = processes.iter_mut().zip(ports.values());
        futures::future::try_join_all(
            waits.map(|(process, &port)| process.wait_for_port(port, START_LIMIT)),
        )
        .await?;
        Ok(Self {
            ports,
            _processes: processes,
            _folder: folder,
        })
    }

    /// The URL of a path such as `/compute/v2.1/servers`, whose first segment tells the service.
    pub fn url(&self, path: &str) -> Result<String> {
        let service = match path.split('/').nth(1) {
            Some("identity") => "keystone",
            Some("image") => "glance",
            Some("network") => "neutron",
            Some("volume") => "cinder",
            Some("placement") => "placement",
            _ => "nova",
        };
        let port = self
            .ports
            .get(service)
            .with_context(|| format!("{service} does not run"))?;
        Ok(format!("http://127.0.0.1:{port}{path}"))
    }
}
