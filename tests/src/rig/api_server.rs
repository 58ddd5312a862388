//! etcd, kube-apiserver and kube-controller-manager.

use std::{
    fs,
    ops::Deref,
    path::PathBuf,
    process::Command,
    sync::{Arc, Mutex},
    time::Duration,
};

use anyhow::Result;
use k8s_openapi::api::core::v1::ServiceAccount;
use kube::{Api, Client, Config, api::PostParams, config::KubeConfigOptions, core::Request};
use refit_crds::node::handoff::NAMESPACE;
use serde_json::{Value, json};

use super::{
    audit::{self, Write},
    install::kubernetes_program,
    objects::{Objects, text},
    pki::Authority,
    site::{Site, flag},
};
use crate::process::free_port;

pub const START_LIMIT: Duration = Duration::from_secs(120);
/// The group that RBAC never refuses.
pub const MASTERS: &str = "system:masters";

/// Starts etcd and returns its URL. API servers retry until it answers.
pub fn start_etcd(site: &Site) -> Result<String> {
    let clients = format!("http://127.0.0.1:{}", free_port()?);
    let peers = format!("http://127.0.0.1:{}", free_port()?);
    let mut etcd = Command::new(kubernetes_program("etcd")?);
    etcd.args([
        flag("data-dir", &site.etcd_data()),
        "--unsafe-no-fsync".into(),
    ]);
    etcd.args([
        "--listen-client-urls",
        &clients,
        "--advertise-client-urls",
        &clients,
    ]);
    etcd.args([
        "--listen-peer-urls",
        &peers,
        "--initial-advertise-peer-urls",
        &peers,
    ]);
    site.serve(
        "etcd",
        etcd.arg(format!("--initial-cluster=default={peers}")),
    )?;
    Ok(clients)
}

/// Near this size an API server does little but collect garbage.
pub(super) const USUAL_HEAP: &str = "1GiB";

/// A kube-apiserver. It dereferences to its [`Objects`], as an administrator sees them.
pub struct ApiServer {
    pub port: u16,
    /// The administrator's.
    pub kubeconfig: PathBuf,
    pub(super) authority: Arc<Authority>,
    name: String,
    folder: PathBuf,
    command: Arc<Mutex<Command>>,
    objects: Objects,
}

impl ApiServer {
    /// Starts it without waiting. API servers share one etcd, each under its name.
    pub(super) async fn spawn(site: &Site, name: &str, etcd: &str) -> Result<Self> {
        Self::spawn_with(site, name, etcd, &[], USUAL_HEAP).await
    }

    pub(super) async fn spawn_with(
        site: &Site,
        name: &str,
        etcd: &str,
        flags: &[&str],
        heap: &str,
    ) -> Result<Self> {
        let (port, authority, folder) =
            (free_port()?, Authority::new(name)?, site.folder.join(name));
        let (ca, _) = authority.own().write(&folder, "ca")?;
        let (certificate, key) = authority.loopback_server()?.write(&folder, "tls")?;
        let policy = folder.join("audit-policy.json");
        fs::write(&policy, audit::policy().to_string())?;

        let mut command = Command::new(kubernetes_program("kube-apiserver")?);
        // A third of its start is otherwise spent collecting garbage.
        command.env("GOGC", "400").env("GOMEMLIMIT", heap);
        command.args([
            format!("--etcd-servers={etcd}"),
            format!("--etcd-prefix=/{name}"),
            format!("--secure-port={port}"),
            flag("client-ca-file", &ca),
            flag("tls-cert-file", &certificate),
            flag("tls-private-key-file", &key),
            flag("service-account-key-file", &certificate),
            flag("service-account-signing-key-file", &key),
            flag("audit-policy-file", &policy),
            flag("audit-log-path", &folder.join("audit.log")),
        ]);
        command.args([
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            "--endpoint-reconciler-type=none",
            "--authorization-mode=RBAC",
            "--service-account-issuer=https://kubernetes.default.svc",
            "--service-cluster-ip-range=10.96.0.0/16",
            "--allow-privileged",
            // A simulated kubelet that listens gives loopback as this address. Its others lead nowhere.
            "--kubelet-preferred-address-types=ExternalIP",
            // No controller here would create default accounts in time, or lift the not-ready taint.
            "--disable-admission-plugins=ServiceAccount,TaintNodesByCondition",
        ]);
        site.serve(&format!("{name}-kube-apiserver"), command.args(flags))?;

        let admin = authority.kubeconfig(&format!("127.0.0.1:{port}"), "admin", MASTERS)?;
        let kubeconfig = folder.join("admin.kubeconfig");
        fs::write(&kubeconfig, admin.to_string())?;
        let (objects, command) = (
            Objects::new(connect(admin).await?, None),
            Arc::new(command.into()),
        );
        Ok(Self {
            port,
            kubeconfig,
            authority: authority.into(),
            name: name.into(),
            folder,
            command,
            objects,
        })
    }

    /// The same server, for a scenario that keeps to one namespace.
    pub(super) async fn within(&self, site: &Site, namespace: &str) -> Result<Self> {
        let mut admin = self
            .authority
            .kubeconfig(&self.endpoint(), "admin", MASTERS)?;
        admin["contexts"][0]["context"]["namespace"] = json!(namespace);
        let kubeconfig = site.folder.join("admin.kubeconfig");
        fs::write(&kubeconfig, admin.to_string())?;
        Ok(Self {
            port: self.port,
            kubeconfig,
            authority: self.authority.clone(),
            name: self.name.clone(),
            folder: self.folder.clone(),
            command: self.command.clone(),
            objects: Objects::new(connect(admin).await?, Some(namespace.into())),
        })
    }

    /// Kills it, and starts it again after `outage`.
    pub(super) async fn interrupt(&self, site: &Site, outage: Duration) -> Result<()> {
        let name = format!("{}-kube-apiserver", self.name);
        site.kill(&name);
        tokio::time::sleep(outage).await;
        site.serve(&name, &mut self.command.lock().expect("no holder panics"))?;
        self.wait_ready(site).await
    }

    pub(super) async fn wait_ready(&self, site: &Site) -> Result<()> {
        site.poll(
            &format!("the {} API server", self.name),
            START_LIMIT,
            async || {
                let readyz = Request::new("").get("readyz", &Default::default())?;
                let ready = self.client().request_text(readyz).await.is_ok();
                Ok((ready && self.find("Namespace", "default").await?.is_some()).then_some(()))
            },
        )
        .await
    }

    /// Its garbage collector sees a CRD that is added later only after up to 30 seconds.
    pub(super) fn start_controller_manager(&self, site: &Site, controllers: &[&str]) -> Result<()> {
        self.start_controller_manager_as(site, "kube-controller-manager", controllers)
    }

    pub(super) fn start_controller_manager_as(
        &self,
        site: &Site,
        name: &str,
        controllers: &[&str],
    ) -> Result<()> {
        let name = format!("{}-{name}", self.name);
        let mut command = Command::new(kubernetes_program("kube-controller-manager")?);
        command.arg(flag(
            "kubeconfig",
            &self.kubeconfig_for("kube-controller-manager", MASTERS)?,
        ));
        command.args([
            "--secure-port=0",
            "--leader-elect=false",
            "--kube-api-qps=200",
            "--kube-api-burst=400",
        ]);
        // By default it would create a folder under /usr.
        command.arg(flag(
            "flex-volume-plugin-dir",
            &self.folder.join("volume-plugins"),
        ));
        site.serve(
            &name,
            command.args(
                controllers
                    .iter()
                    .map(|name| format!("--controllers={name}-controller")),
            ),
        )
    }

    /// host:port
    pub fn endpoint(&self) -> String {
        format!("127.0.0.1:{}", self.port)
    }

    /// Writes a kubeconfig for any user. Outside `system:masters`, it has what RBAC grants it.
    pub fn kubeconfig_for(&self, user: &str, group: &str) -> Result<PathBuf> {
        let file = self
            .folder
            .join(format!("{user}-{group}.kubeconfig").replace(':', "-"));
        // A process that was started with it may be reading it.
        if !file.exists() {
            fs::write(
                &file,
                self.authority
                    .kubeconfig(&self.endpoint(), user, group)?
                    .to_string(),
            )?;
        }
        Ok(file)
    }

    /// A kubeconfig with a real token of that account of refit-system, bound to `pod` unless that is null.
    pub async fn login(&self, account: &str, pod: Value) -> Result<PathBuf> {
        let file = self
            .folder
            .join(format!("{account}-{}.kubeconfig", text(&pod, "/name")));
        let spec = json!({"boundObjectRef": pod});
        let request =
            json!({"apiVersion": "authentication.k8s.io/v1", "kind": "TokenRequest", "spec": spec});
        let accounts = Api::<ServiceAccount>::namespaced(self.client(), NAMESPACE);
        let reply: Value = accounts
            .create_subresource("token", account, &PostParams::default(), &request)
            .await?;
        let mut kubeconfig: Value = serde_json::from_slice(&fs::read(&self.kubeconfig)?)?;
        kubeconfig["users"][0]["user"] = json!({"token": reply["status"]["token"]});
        fs::write(&file, kubeconfig.to_string())?;
        Ok(file)
    }

    pub async fn client_for(&self, user: &str, group: &str) -> Result<Client> {
        connect(self.authority.kubeconfig(&self.endpoint(), user, group)?).await
    }

    /// The objects as that user sees them.
    pub async fn objects_for(&self, user: &str, group: &str) -> Result<Objects> {
        Ok(Objects::new(self.client_for(user, group).await?, None))
    }

    /// Every request so far that could change something, oldest first, refused ones included.
    pub fn writes(&self) -> Result<Vec<Write>> {
        audit::read(&self.folder.join("audit.log"), self.home())
    }

    /// The Secret with which Cluster API and Refit reach this server as a workload cluster.
    pub(super) fn kubeconfig_secret(&self) -> Result<Value> {
        let kubeconfig =
            self.authority
                .kubeconfig(&self.endpoint(), audit::WORKLOAD_USER, MASTERS)?;
        Ok(json!({"value": kubeconfig.to_string()}))
    }
}

impl Deref for ApiServer {
    type Target = Objects;

    fn deref(&self) -> &Objects {
        &self.objects
    }
}

async fn connect(kubeconfig: Value) -> Result<Client> {
    let kubeconfig = serde_json::from_value(kubeconfig)?;
    let mut config =
        Config::from_custom_kubeconfig(kubeconfig, &KubeConfigOptions::default()).await?;
    config.proxy_url = None;
    Ok(Client::try_from(config)?)
}
