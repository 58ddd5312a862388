//! A management cluster's API server, and the real `refit` binary run against it.

use std::{
    fs::{self, File},
    ops::Deref,
    path::{Path, PathBuf},
    process::{Command, ExitStatus, Stdio},
    sync::{
        Mutex, MutexGuard,
        atomic::{AtomicU32, Ordering},
    },
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use super::{
    api_server::{self, ApiServer},
    audit::MANAGER_USER,
    cluster_api, dump, install,
    site::{Site, flag},
};
use crate::process::{Process, free_port, tail};

const COMMAND_LIMIT: Duration = Duration::from_secs(600);
const SHUTDOWN_LIMIT: Duration = Duration::from_secs(30);

/// An API server with Refit's CRDs. It dereferences to that [`ApiServer`].
pub struct Management {
    manager: Mutex<Option<Process>>,
    /// Where the manager listens, once a test has asked for proofs or hooks.
    listening: Mutex<Vec<String>>,
    commands: AtomicU32,
    api: ApiServer,
    pub(super) etcd: String,
    pub(super) site: Site,
}

/// A `refit` command that has been started.
pub struct Running {
    pub process: Process,
    stdout: PathBuf,
}

#[derive(Debug)]
pub struct Output {
    /// None if a signal ended it.
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Management {
    /// Starts etcd and the API server, and no controller of any kind.
    pub async fn start() -> Result<Self> {
        Self::start_with(&[]).await
    }

    /// The same with further flags of kube-apiserver.
    pub async fn start_with(flags: &[&str]) -> Result<Self> {
        Self::start_sized(flags, api_server::USUAL_HEAP).await
    }

    /// The same with room for tens of thousands of objects.
    pub async fn start_large() -> Result<Self> {
        Self::start_sized(&[], "8GiB").await
    }

    async fn start_sized(flags: &[&str], heap: &str) -> Result<Self> {
        let site = Site::new()?;
        let etcd = api_server::start_etcd(&site)?;
        let api = ApiServer::spawn_with(&site, "management", &etcd, flags, heap).await?;
        let management = Self::of(site, etcd, api);
        management.install_refit_crds().await?;
        Ok(management)
    }

    /// The same with nothing of Refit's in it.
    pub async fn start_empty() -> Result<Self> {
        let management = Self::spawn(Site::new()?).await?;
        management.wait_ready(&management.site).await?;
        Ok(management)
    }

    pub(super) async fn spawn(site: Site) -> Result<Self> {
        let etcd = api_server::start_etcd(&site)?;
        let api = ApiServer::spawn(&site, "management", &etcd).await?;
        Ok(Self::of(site, etcd, api))
    }

    /// A new namespace of this cluster, with logs of its own and an etcd for its workload clusters.
    pub(super) async fn namespace_apart(&self, name: &str) -> Result<Self> {
        let site = Site::new()?;
        let (etcd, api) = (
            api_server::start_etcd(&site)?,
            self.api.within(&site, name).await?,
        );
        api.apply(&json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}}))
            .await?;
        Ok(Self::of(site, etcd, api))
    }

    fn of(site: Site, etcd: String, api: ApiServer) -> Self {
        Self {
            manager: Mutex::default(),
            listening: Mutex::default(),
            commands: AtomicU32::new(0),
            api,
            etcd,
            site,
        }
    }

    pub async fn install_refit_crds(&self) -> Result<()> {
        let crds: Vec<Value> =
            serde_saphyr::from_multiple(&self.refit(&["crds"]).await?.success()?)?;
        self.wait_ready(&self.site).await?;
        self.apply_crds(&crds).await?;
        self.apply(
            &json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "refit-system"}}),
        )
        .await?;
        for object in install::chart(&["--show-only=templates/manager-rbac.yaml"])? {
            self.apply(&object).await?;
        }
        Ok(())
    }

    /// Cluster API's CRDs without its managers or webhooks, for a test that plays their part.
    pub async fn install_cluster_api_crds(&self) -> Result<()> {
        self.apply_crds(&install::cluster_api_crds()?).await
    }

    /// Runs these controllers of kube-controller-manager, such as `disruption`.
    pub fn start_controllers(&self, controllers: &[&str]) -> Result<()> {
        self.start_controller_manager(&self.site, controllers)
    }

    /// Holds the logs and kubeconfigs. Tests may add files of their own.
    pub fn folder(&self) -> &Path {
        &self.site.folder
    }

    /// Holds `refit`.
    pub fn bin(&self) -> PathBuf {
        self.site.bin()
    }

    /// `refit`, set up to reach this cluster as its administrator.
    pub fn refit_command(&self) -> Command {
        let mut refit = Command::new(self.bin().join("refit"));
        refit
            .env("KUBECONFIG", &self.kubeconfig)
            .env("NO_PROXY", "127.0.0.1,localhost");
        refit
    }

    /// Runs `refit ARGS` to its end, whatever its exit status.
    pub async fn refit(&self, args: &[&str]) -> Result<Output> {
        self.spawn_refit(args)?.finish(COMMAND_LIMIT).await
    }

    pub fn spawn_refit(&self, args: &[&str]) -> Result<Running> {
        let name = format!(
            "refit-command-{}",
            self.commands.fetch_add(1, Ordering::Relaxed)
        );
        let (stdout, stderr) = (
            self.site.log(&format!("{name}-stdout")),
            self.site.log(&format!("{name}-stderr")),
        );
        let mut refit = self.refit_command();
        refit
            .args(args)
            .stdin(Stdio::null())
            .stdout(File::create(&stdout)?)
            .stderr(File::create(&stderr)?);
        Ok(Running {
            process: Process::spawn_with_own_streams(&mut refit, &stderr)?,
            stdout,
        })
    }

    /// Starts `refit manager`, with the rights that the chart gives it.
    pub fn start_manager(&self) -> Result<()> {
        self.start_manager_with(&[])
    }

    pub fn start_manager_with(&self, args: &[&str]) -> Result<()> {
        let mut manager = self.manager();
        ensure!(manager.is_none(), "the manager already runs");
        *manager = Some(self.spawn_manager("refit-manager", args)?);
        Ok(())
    }

    /// A manager that the test looks after itself. It logs under `name`.
    pub fn spawn_manager(&self, name: &str, args: &[&str]) -> Result<Process> {
        let mut refit = self.refit_command();
        let kubeconfig = self.kubeconfig_for(MANAGER_USER, "system:serviceaccounts")?;
        refit
            .arg("manager")
            .arg(flag("kubeconfig", &kubeconfig))
            .args(args);
        refit.args(
            self.home()
                .map(|namespace| format!("--namespace={namespace}")),
        );
        Process::spawn(
            refit.args(&*self.listening.lock().expect("no holder panics")),
            &self.site.log(name),
        )
    }

    /// Cluster API's core manager alone, with no webhook registered.
    pub fn spawn_core_manager(&self) -> Result<Process> {
        let mut core = cluster_api::command(&self.site, self, "core", free_port()?)?;
        Process::spawn(&mut core, &self.site.log("cluster-api-core"))
    }

    /// From now on the manager can prove templates. One that runs is started again.
    pub fn enable_proofs(&self) -> Result<()> {
        self.listen_for("proof", "http")
    }

    /// The same for Cluster API's in-place hooks.
    pub fn enable_hooks(&self) -> Result<()> {
        self.listen_for("hooks", "https")
    }

    fn listen_for(&self, name: &str, scheme: &str) -> Result<()> {
        let address = format!("127.0.0.1:{}", free_port()?);
        let arguments = [
            format!("--{name}-listen={address}"),
            format!("--{name}-url={scheme}://{address}"),
        ];
        self.listening
            .lock()
            .expect("no holder panics")
            .extend(arguments);
        self.manager().take();
        self.start_manager()
    }

    /// SIGKILL.
    pub fn kill_manager(&self) -> Result<()> {
        self.take_manager()?.ensure_running()
    }

    /// SIGTERM, and the status with which it then ended.
    pub async fn terminate_manager(&self) -> Result<ExitStatus> {
        self.take_manager()?.terminate(SHUTDOWN_LIMIT).await
    }

    /// SIGKILL and a new start.
    pub fn restart_manager(&self) -> Result<()> {
        self.kill_manager()?;
        self.start_manager()
    }

    /// What all its runs have printed.
    pub fn manager_log(&self) -> String {
        String::from_utf8_lossy(&fs::read(self.site.log("refit-manager")).unwrap_or_default())
            .into_owned()
    }

    /// Asks `probe` ten times a second until it has an answer. An error from it, or a process that has
    /// ended by itself, fails the wait at once. A failure comes with the [`Self::dump`].
    pub async fn wait_for<T>(
        &self,
        what: &str,
        limit: Duration,
        probe: impl AsyncFnMut() -> Result<Option<T>>,
    ) -> Result<T> {
        match self.poll(what, limit, probe).await {
            Ok(answer) => Ok(answer),
            Err(error) => Err(dump::attach(error, &self.dump().await)),
        }
    }

    /// [`Self::wait_for`] for a probe that says yes or no.
    pub async fn wait_until(
        &self,
        what: &str,
        limit: Duration,
        mut probe: impl AsyncFnMut() -> Result<bool>,
    ) -> Result<()> {
        self.wait_for(what, limit, async || Ok(probe().await?.then_some(())))
            .await
    }

    pub(super) async fn poll<T>(
        &self,
        what: &str,
        limit: Duration,
        mut probe: impl AsyncFnMut() -> Result<Option<T>>,
    ) -> Result<T> {
        let watchful = async || {
            self.ensure_manager_did_not_end()?;
            probe().await
        };
        self.site.poll(what, limit, watchful).await
    }

    /// The objects that matter with their conditions, and the end of the manager's log.
    pub async fn dump(&self) -> String {
        let (objects, log) = (
            dump::objects(self, &dump::MANAGEMENT_KINDS).await,
            tail(&self.manager_log(), 30),
        );
        format!(
            "{objects}The manager's log ends with:\n{log}\nAll logs: {}\n",
            self.folder().display()
        )
    }

    /// Ends a test that passed: fails if a process ended by itself, a policy broke or the manager lacked a right, and
    /// otherwise removes the logs.
    pub fn finish(self) -> Result<()> {
        self.site.ensure_running()?;
        self.site.ensure_no_policy_broke()?;
        self.ensure_manager_did_not_end()?;
        let log = self.manager_log();
        let refusal = log
            .lines()
            .find(|line| line.contains(MANAGER_USER) && line.contains("forbidden"));
        ensure!(
            refusal.is_none(),
            "the chart lacks a permission: {}",
            refusal.unwrap_or_default()
        );
        drop(self.manager);
        self.site.remove()
    }

    fn manager(&self) -> MutexGuard<'_, Option<Process>> {
        self.manager.lock().expect("no holder panics")
    }

    fn take_manager(&self) -> Result<Process> {
        self.manager().take().context("the manager is not running")
    }

    fn ensure_manager_did_not_end(&self) -> Result<()> {
        self.manager()
            .as_mut()
            .map_or(Ok(()), Process::ensure_running)
    }
}

impl Deref for Management {
    type Target = ApiServer;

    fn deref(&self) -> &ApiServer {
        &self.api
    }
}

impl Running {
    pub async fn finish(mut self, limit: Duration) -> Result<Output> {
        self.process.wait(limit).await?;
        self.output()?.context("it has ended")
    }

    /// Its output, once it has ended.
    pub fn output(&mut self) -> Result<Option<Output>> {
        let Some(status) = self.process.status()? else {
            return Ok(None);
        };
        Ok(Some(Output {
            code: status.code(),
            stdout: fs::read_to_string(&self.stdout)?,
            stderr: self.process.log(),
        }))
    }
}

impl Output {
    /// Its stdout, or an error with all its output unless it exited with 0.
    pub fn success(self) -> Result<String> {
        ensure!(
            self.code == Some(0),
            "refit exited with {:?}:\n{}{}",
            self.code,
            self.stdout,
            self.stderr
        );
        Ok(self.stdout)
    }

    pub fn json(&self) -> Result<Value> {
        serde_json::from_str(&self.stdout)
            .with_context(|| format!("refit did not print JSON: {self:?}"))
    }
}
