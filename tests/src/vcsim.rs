//! VMware's vCenter simulator, as `tests/tools/vcsim` wraps it.

use std::{collections::HashMap, fs, path::PathBuf, process::Command, time::Duration};

use anyhow::{Context, Result, ensure};
use async_trait::async_trait;
use refit_mocks::platform::{Access, Platform, PlatformVm};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::{
    cache, checkout,
    process::{Process, free_port},
};

const USERNAME: &str = "refit@vsphere.local";
/// With characters that XML must escape.
const PASSWORD: &str = "s1m<&>\"pass'word";

/// A running simulator with the datacenter `DC0`. Dropping it ends the process.
pub struct Vcsim {
    _process: Process,
    _folder: TempDir,
    port: u16,
    admin: String,
    http: reqwest::Client,
    certificate: rcgen::Certificate,
    /// A template is a VM until its seeding ends, and must not be listed as one.
    seeding: tokio::sync::RwLock<()>,
}

/// A VM as the simulator holds it.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct SimulatedVm {
    pub name: String,
    /// The template that it was cloned from.
    pub source: String,
    pub running: bool,
    pub uuid: String,
    pub hostname: String,
    pub user_data: Option<String>,
    pub ignition: Option<String>,
    pub addresses: Vec<String>,
    pub cpus: u32,
    pub memory_mib: u32,
    pub disks_gib: Vec<u32>,
    pub networks: Vec<String>,
    pub folder: String,
    pub pool: String,
    pub cluster: String,
    /// Such as `[LocalDS_0] a/a.vmx`.
    pub files: String,
    /// Its instance UUID, and the settings under `refit.`.
    pub marks: serde_json::Value,
}

/// A stopped VM or a template to add: 2 CPUs in one socket, 2 GiB of memory, a disk of 10 GiB. If the
/// name is taken, it goes into a new folder.
#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Seed<'a> {
    pub name: &'a str,
    pub template: bool,
    pub kube_version: Option<&'a str>,
    pub notes: &'a str,
    /// Each is the child of the one before.
    pub snapshots: &'a [&'a str],
}

/// What goes wrong with a call. `fault` is the name of a vSphere fault type.
#[derive(Clone, Copy, Debug, Serialize)]
#[serde(tag = "kind")]
pub enum Fault {
    /// vCenter acts, and the connection breaks.
    LostReply,
    /// vCenter acts, and a proxy answers with an error.
    StatusAfterActing { status: u16 },
    /// A proxy answers, and vCenter never sees the call.
    Status { status: u16 },
    /// A proxy answers 200 with HTML.
    WebPage,
    /// vCenter answers with a SOAP fault.
    Refusal { fault: &'static str },
    /// vCenter starts a task, which fails.
    FailedTask { fault: &'static str },
    /// Every login ends just before the call.
    SessionEnds,
}

/// The calls of one SOAP method so far.
#[derive(Clone, Debug, Default, Deserialize)]
pub struct Calls {
    pub count: usize,
    pub last_body: String,
}

/// The simulator's program, built on first use.
pub fn install() -> Result<PathBuf> {
    let module = checkout().join("tests/tools");
    let mut sources = fs::read_dir(module.join("vcsim"))?
        .map(|entry| Ok(entry?.path()))
        .collect::<Result<Vec<_>>>()?;
    sources.sort();
    sources.push(module.join("go.mod"));
    let content = sources
        .iter()
        .map(fs::read)
        .collect::<Result<Vec<_>, _>>()?
        .concat();
    let folder = cache::installed(&format!("vcsim-{}", cache::digest(&content)), |folder| {
        let mut go = Command::new("go");
        go.current_dir(&module).env("CGO_ENABLED", "0").args([
            "build",
            "-buildvcs=false",
            "-ldflags",
            "-s -w",
            "-o",
        ]);
        cache::run(go.arg(folder.join("vcsim")).arg("./vcsim")).map(drop)
    })?;
    Ok(folder.join("vcsim"))
}

impl Vcsim {
    /// One cluster, one datastore and one network, so a provider need name none of them.
    pub async fn start() -> Result<Self> {
        Self::start_with(&[]).await
    }

    /// The clusters `DC0_C0` and `DC0_C1` with the pools `DC0_C0_RP1` and `DC0_C1_RP1`; the datastores
    /// `LocalDS_0` and `LocalDS_1`; the networks `VM Network`, `DC0_DVPG0` (distributed), `DC0_NSXPG0`
    /// (NSX) and `DC0_NSX0` (opaque, leading to `DC0_NSXPG1`).
    pub async fn start_large() -> Result<Self> {
        Self::start_with(&["-large"]).await
    }

    /// One cluster of three hosts.
    pub async fn start_with_hosts() -> Result<Self> {
        Self::start_with(&["-hosts=3"]).await
    }

    /// The VMs of each anti-affinity rule.
    pub async fn kept_apart(&self) -> Result<Vec<Vec<String>>> {
        self.query("rules").await
    }

    /// Has the VM's disk rest on that of the template that it came from. The simulator's linked clones do not.
    pub async fn link_to_source(&self, vm: &str) -> Result<()> {
        self.command("link", json!({"name": vm})).await
    }

    pub async fn templates(&self) -> Result<Vec<SimulatedVm>> {
        self.query("templates").await
    }

    async fn start_with(flags: &[&str]) -> Result<Self> {
        let program = tokio::task::spawn_blocking(install).await??;
        let folder = tempfile::Builder::new().prefix("refit-vcsim-").tempdir()?;
        let identity = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()])?;
        fs::write(folder.path().join("tls.crt"), identity.cert.pem())?;
        fs::write(
            folder.path().join("tls.key"),
            identity.signing_key.serialize_pem(),
        )?;
        let (port, admin_port) = (free_port()?, free_port()?);
        let mut command = Command::new(program);
        command
            .current_dir(folder.path())
            .env("TMPDIR", folder.path())
            .envs([("VCSIM_USERNAME", USERNAME), ("VCSIM_PASSWORD", PASSWORD)])
            .args([
                format!("-listen=127.0.0.1:{port}"),
                format!("-admin=127.0.0.1:{admin_port}"),
            ])
            .args(["-cert=tls.crt", "-key=tls.key"])
            .args(flags);
        let mut process = Process::spawn(&mut command, &folder.path().join("vcsim.log"))?;
        for port in [admin_port, port] {
            process.wait_for_port(port, Duration::from_secs(60)).await?;
        }
        Ok(Self {
            _process: process,
            _folder: folder,
            port,
            admin: format!("http://127.0.0.1:{admin_port}"),
            http: refit_mocks::http_client().build()?,
            certificate: identity.cert,
            seeding: Default::default(),
        })
    }

    /// The SHA-256 digest of its certificate, as vCenter shows it.
    pub fn thumbprint(&self) -> String {
        let digest = aws_lc_rs::digest::digest(&aws_lc_rs::digest::SHA256, self.certificate.der());
        digest
            .as_ref()
            .iter()
            .map(|byte| format!("{byte:02X}"))
            .collect::<Vec<_>>()
            .join(":")
    }

    pub async fn add(&self, seed: Seed<'_>) -> Result<()> {
        let _alone = self.seeding.write().await;
        self.command("add", json!(seed)).await
    }

    pub async fn simulated_vms(&self) -> Result<Vec<SimulatedVm>> {
        let _whole = self.seeding.read().await;
        self.query("vms").await
    }

    pub async fn power_off(&self, vm: &str) -> Result<()> {
        self.command("power-off", json!({"name": vm})).await
    }

    /// Attaches `volume.vmdk`, as a CSI driver would.
    pub async fn attach_volume(&self, vm: &str) -> Result<()> {
        self.command("attach-volume", json!({"name": vm})).await
    }

    /// The file name of each virtual disk on the datastores.
    pub async fn disk_files(&self) -> Result<Vec<String>> {
        self.query("disk-files").await
    }

    pub async fn datastore_url(&self, name: &str) -> Result<String> {
        self.query::<HashMap<String, String>>("datastore-urls")
            .await?
            .remove(name)
            .context("no such datastore")
    }

    /// How long each later clone task runs before its VM appears. Clones wait side by side.
    pub async fn set_clone_delay(&self, delay: Duration) -> Result<()> {
        self.command("clone-delay", json!(delay.as_millis())).await
    }

    /// Spoils the next `times` calls of a SOAP method, after those that earlier faults spoil.
    pub async fn inject(&self, method: &str, times: u32, fault: Fault) -> Result<()> {
        let mut rule = json!(fault);
        rule["method"] = method.into();
        rule["times"] = times.into();
        self.command("inject", rule).await
    }

    /// Ends every login, as the idle timeout would.
    pub async fn end_sessions(&self) -> Result<()> {
        self.command("end-sessions", Value::Null).await
    }

    pub async fn open_sessions(&self) -> Result<usize> {
        Ok(self.query::<Vec<String>>("sessions").await?.len())
    }

    pub async fn calls(&self, method: &str) -> Result<Calls> {
        Ok(self
            .query::<HashMap<String, Calls>>("calls")
            .await?
            .remove(method)
            .unwrap_or_default())
    }

    /// Attempts to log in, refused ones too.
    pub async fn logins(&self) -> Result<usize> {
        Ok(self.calls("Login").await?.count)
    }

    pub async fn logouts(&self) -> Result<usize> {
        Ok(self.calls("Logout").await?.count)
    }

    async fn query<T: DeserializeOwned>(&self, path: &str) -> Result<T> {
        Ok(self
            .send(self.http.get(format!("{}/{path}", self.admin)))
            .await?
            .json()
            .await?)
    }

    async fn command(&self, path: &str, argument: Value) -> Result<()> {
        self.send(
            self.http
                .post(format!("{}/{path}", self.admin))
                .json(&argument),
        )
        .await
        .map(drop)
    }

    async fn send(&self, request: reqwest::RequestBuilder) -> Result<reqwest::Response> {
        let response = request.send().await?;
        ensure!(
            response.status().is_success(),
            "vcsim refused: {}",
            response.text().await?
        );
        Ok(response)
    }
}

#[async_trait]
impl Platform for Vcsim {
    fn access(&self) -> Access {
        let config = [
            ("vcenterAddress", format!("127.0.0.1:{}", self.port)),
            ("datacenter", "DC0".into()),
        ];
        let secret = [
            ("username", USERNAME.into()),
            ("password", PASSWORD.into()),
            ("ca.crt", self.certificate.pem()),
        ];
        Access {
            type_: "capvs".into(),
            config: config
                .into_iter()
                .map(|(key, value)| (key.into(), value.into()))
                .collect(),
            credentials: secret
                .into_iter()
                .map(|(key, value)| (key.into(), value))
                .collect(),
            ..Access::default()
        }
    }

    async fn add_template(&self, name: &str, kube_version: Option<&str>) -> Result<()> {
        self.add(Seed {
            name,
            template: true,
            kube_version,
            ..Seed::default()
        })
        .await
    }

    async fn remove_template(&self, name: &str) -> Result<()> {
        self.command("destroy", json!({"name": name, "template": true}))
            .await
    }

    async fn vms(&self) -> Result<Vec<PlatformVm>> {
        let vms = self
            .simulated_vms()
            .await?
            .into_iter()
            .map(|vm| PlatformVm {
                name: vm.name,
                image: vm.source,
                running: vm.running,
                provider_id: format!("vsphere://{}", vm.uuid),
                hostname: vm.hostname,
                user_data: vm.user_data.or(vm.ignition),
                addresses: vm.addresses,
                marks: vm.marks,
            });
        Ok(vms.collect())
    }

    async fn stop_vm(&self, name: &str) -> Result<()> {
        self.power_off(name).await
    }

    async fn delete_vm(&self, name: &str) -> Result<()> {
        self.command("destroy", json!({"name": name})).await
    }
}
