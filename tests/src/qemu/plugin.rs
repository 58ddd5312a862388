//! `refit plugin qemu` as a process, and its folder as the machine's administrator sees it.

use std::{
    fs,
    os::unix::process::CommandExt,
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
    time::Duration,
};

use anyhow::{Result, ensure};
use async_trait::async_trait;
use refit_mocks::platform::{Access, Platform, PlatformVm};
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::sync::Mutex;

use super::{built, template::Template};
use crate::{
    cache,
    process::{Process, free_port},
};

pub const TOKEN: &str = "a-token-for-the-qemu-plugin";
const KILL: &str = r#"read -r _; for vm; do for file in "$vm"/*/pid "$vm"/pid; do kill -s KILL "$(cat "$file")"; done; done"#;

pub struct Plugin {
    port: u16,
    process: Mutex<(Command, Option<Process>)>,
    /// VMs outlive the plugin. This ends them once our end of its stdin closes, even if we are killed.
    reaper: Child,
    folder: TempDir,
}

impl Plugin {
    pub async fn start(arguments: &[&str]) -> Result<Self> {
        super::image::install_host_packages()?;
        // Beside the templates, so that they can be linked. The comma must not split one of QEMU's options.
        fs::create_dir_all(cache::root()?)?;
        let folder = tempfile::Builder::new()
            .prefix("qemu, vms-")
            .tempdir_in(cache::root()?)?;
        fs::create_dir(folder.path().join("templates"))?;
        let reaper = killer(&folder.path().join("vms"))
            .stdin(Stdio::piped())
            .process_group(0)
            .spawn()?;
        let (mut command, port) = (Command::new(built("refit")?), free_port()?);
        command
            .args(["plugin", "qemu", "--folder"])
            .arg(folder.path())
            .args(arguments);
        command
            .env("REFIT_PLUGIN_TOKEN", TOKEN)
            .env("REFIT_PLUGIN_LISTEN", format!("127.0.0.1:{port}"));
        let plugin = Self {
            port,
            process: Mutex::new((command, None)),
            reaper,
            folder,
        };
        plugin.restart().await?;
        Ok(plugin)
    }

    /// SIGKILL and a new start.
    pub async fn restart(&self) -> Result<()> {
        let (command, process) = &mut *self.process.lock().await;
        *process = None;
        let started = process.insert(Process::spawn(command, &self.path("log"))?);
        started
            .wait_for_port(self.port, Duration::from_secs(60))
            .await
    }

    pub fn url(&self) -> String {
        format!("http://127.0.0.1:{}", self.port)
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn add_prepared(&self, name: &str, template: &Template) -> Result<()> {
        fs::hard_link(
            template.disk(),
            self.path(&format!("templates/{name}.qcow2")),
        )?;
        Ok(fs::hard_link(
            template.record(),
            self.path(&format!("templates/{name}.json")),
        )?)
    }
}

fn killer(folder: &Path) -> Command {
    let mut sh = Command::new("sh");
    sh.args(["-c", KILL, "sh"])
        .arg(folder)
        .stdin(Stdio::null())
        .stdout(Stdio::null())
        .stderr(Stdio::null());
    sh
}

impl Drop for Plugin {
    fn drop(&mut self) {
        self.process.get_mut().1 = None;
        let _ = self.reaper.wait();
    }
}

/// None if it is being deleted.
fn describe(home: &Path) -> Option<PlatformVm> {
    let read = |name: &str| fs::read_to_string(home.join(name)).ok();
    let parse = |name: &str| serde_json::from_str::<Value>(&read(name)?).ok();
    let text = |value: &Value| value.as_str().map(str::to_owned);
    let arguments = read("pid")
        .and_then(|pid| fs::read_to_string(format!("/proc/{}/cmdline", pid.trim())).ok());
    let id = arguments
        .as_ref()
        .and_then(|all| all.split('\0').skip_while(|word| *word != "-uuid").nth(1));
    let network = parse("seed/network-config").unwrap_or_default();
    let address = text(&network["ethernets"]["id0"]["addresses"][0]);
    Some(PlatformVm {
        name: home.file_name()?.to_str()?.into(),
        image: text(&parse("vm.json")?["template"])?,
        running: id.is_some(),
        provider_id: format!("qemu://{}", id.unwrap_or_default()),
        hostname: text(&parse("seed/meta-data")?["local-hostname"])?,
        user_data: read("seed/user-data"),
        addresses: address
            .iter()
            .filter_map(|address| Some(address.split_once('/')?.0.into()))
            .collect(),
        marks: parse("vm.json")?["owner"].take(),
    })
}

#[async_trait]
impl Platform for Plugin {
    fn access(&self) -> Access {
        Access {
            type_: "plugin".into(),
            config: [("url".into(), json!(self.url()))].into_iter().collect(),
            credentials: [("token".into(), TOKEN.into())].into(),
            machine: [
                ("numCPUs".into(), json!(1)),
                ("memoryMiB".into(), json!(32)),
            ]
            .into_iter()
            .collect(),
        }
    }

    fn image_name(&self, name: &str) -> String {
        name.replace("debian-12", "debian-13")
    }

    /// An empty disk, at which the firmware stops.
    async fn add_template(&self, name: &str, kube_version: Option<&str>) -> Result<()> {
        let path = self.path(&format!("templates/{name}.qcow2"));
        ensure!(!path.exists(), "a folder holds no two files of one name");
        cache::run(
            Command::new("qemu-img")
                .args(["create", "-f", "qcow2"])
                .arg(&path)
                .arg("1G"),
        )?;
        Ok(fs::write(
            path.with_extension("json"),
            json!({"kubeVersion": kube_version}).to_string(),
        )?)
    }

    async fn remove_template(&self, name: &str) -> Result<()> {
        Ok(fs::remove_file(
            self.path(&format!("templates/{name}.qcow2")),
        )?)
    }

    async fn vms(&self) -> Result<Vec<PlatformVm>> {
        Ok(fs::read_dir(self.path("vms"))?
            .filter_map(|entry| describe(&entry.ok()?.path()))
            .collect())
    }

    async fn stop_vm(&self, name: &str) -> Result<()> {
        Ok(killer(&self.path(&format!("vms/{name}")))
            .status()
            .map(drop)?)
    }

    async fn delete_vm(&self, name: &str) -> Result<()> {
        let home = self.path(&format!("vms/{name}"));
        killer(&home).status()?;
        Ok(fs::remove_dir_all(home)?)
    }
}
