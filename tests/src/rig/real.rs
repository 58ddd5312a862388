//! Real guests under the rig's Cluster API, in a network namespace with no route out.

mod balancer;
pub mod builder;
mod hosts;
mod manifests;
mod network;

use std::{
    fs,
    ops::Deref,
    path::PathBuf,
    process::Command,
    sync::Mutex,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, bail};
use base64::{Engine, prelude::BASE64_STANDARD};
use kube::{Client, Config, config::Kubeconfig};
use refit_mocks::platform::Platform;
use serde_json::{Value, json};

use super::{
    Management, Manifests, Objects, Options, Pace, Shape, cluster_api, dump, image_for, install,
    items, text,
};
use crate::{
    cache, checkout,
    qemu::{
        built,
        plugin::Plugin,
        template::{Template, binaries},
    },
};
pub use network::{GATEWAY, isolated, isolated_after};

pub const FROM: &str = "v1.33.4";
pub const TO: &str = "v1.34.3";

pub struct RealRig {
    pub plugin: Plugin,
    pub shape: Shape,
    management: Management,
    key: PathBuf,
    start: Instant,
    /// The summary that was printed last.
    shown: Mutex<String>,
}

/// The templates of [`FROM`] and [`TO`]. The first time, this installs and prepares all that the rig needs.
pub fn templates() -> Result<[Template; 2]> {
    install::cluster_api_managers()?;
    install::cluster_api_crds()?;
    install::kubernetes_program("etcd")?;
    install::tool("helm")?;
    std::thread::scope(|scope| {
        let (older, newer) = (
            scope.spawn(|| Template::prepared(FROM, &[TO])),
            Template::prepared(TO, &[]),
        );
        Ok([older.join().expect("it does not panic")?, newer?])
    })
}

impl RealRig {
    /// Call it inside [`isolated`].
    pub async fn start() -> Result<Self> {
        let (start, templates) = (Instant::now(), templates()?);
        let plugin = network::start_plugin().await?;
        for (version, template) in [FROM, TO].into_iter().zip(&templates) {
            plugin.add_prepared(&plugin.image_name(&image_for(version)), template)?;
        }
        let management = Management::spawn(super::Site::new()?).await?;
        let site = &management.site;
        management.install_refit_crds().await?;
        management.install_cluster_api_crds().await?;
        management.start_controllers(&["garbage-collector"])?;
        cluster_api::start(
            site,
            &management,
            Options {
                pace: Pace::Patient,
                in_place: true,
                ..Options::default()
            },
        )
        .await?;
        management.enable_hooks()?;

        let files = site.bin().join("served");
        fs::create_dir(&files)?;
        cache::run(
            Command::new("strip")
                .arg(built("refit-agent")?)
                .arg("-o")
                .arg(files.join("refit-agent")),
        )?;
        for version in [FROM, TO] {
            std::os::unix::fs::symlink(binaries(version)?, files.join(version))?;
        }
        network::serve(files).await?;
        balancer::start().await?;
        let shape = Shape {
            mapped: vec![FROM.into(), TO.into()],
            ..Shape::sized(1, &[("a", 1)])
        };
        Ok(Self {
            plugin,
            shape,
            management,
            key: templates[0].key(),
            start,
            shown: Mutex::default(),
        })
    }

    /// One control plane and one worker on the plugin, with stacked etcd.
    pub fn manifests(&self) -> Manifests {
        manifests::cluster(&self.shape, &self.plugin)
    }

    /// Applies the manifests, and returns the cluster's API once it has the node controller and `item`.
    pub async fn create_cluster(&self, manifests: Manifests, item: &Value) -> Result<Objects> {
        for object in &manifests.0 {
            self.apply(object).await?;
        }
        let workload = self
            .until("the API server", async || self.connect().await)
            .await?;
        self.until("the node controller's objects", async || {
            let crds = refit_crds::definitions()
                .into_iter()
                .filter(|crd| crd.spec.names.kind.starts_with("Node"));
            workload
                .apply_crds(&crds.map(|crd| json!(crd)).collect::<Vec<_>>())
                .await?;
            workload
                .apply_yaml(&fs::read_to_string(
                    checkout().join("deploy/node/access.yaml"),
                )?)
                .await?;
            workload.apply(item).await
        })
        .await?;
        // Beside the rig it is quick. The agents are systemd units.
        let mut controller = self.refit_command();
        self.site.serve(
            "node-controller",
            controller
                .arg("node-controller")
                .env("KUBECONFIG", self.kubeconfig_file()),
        )?;
        Ok(workload)
    }

    fn kubeconfig_file(&self) -> PathBuf {
        self.folder().join("workload.kubeconfig")
    }

    async fn connect(&self) -> Result<Objects> {
        let secret = self
            .get("Secret", &format!("{}-kubeconfig", self.shape.name))
            .await?;
        fs::write(
            self.kubeconfig_file(),
            BASE64_STANDARD.decode(text(&secret, "/data/value"))?,
        )?;
        let kubeconfig = Kubeconfig::read_from(self.kubeconfig_file())?;
        let mut config = Config::from_custom_kubeconfig(kubeconfig, &Default::default()).await?;
        config.read_timeout = Some(Duration::from_secs(60));
        let client = Client::try_from(config)?;
        // kubeadm writes this near its end.
        kube::Api::<k8s_openapi::api::core::v1::ConfigMap>::namespaced(
            client.clone(),
            "kube-public",
        )
        .get("cluster-info")
        .await?;
        Ok(Objects::new(client, None))
    }

    /// What kubectl prints about the workload cluster.
    pub async fn kubectl(&self, arguments: &[&str]) -> Result<String> {
        let mut kubectl = Command::new(install::kubernetes_program("kubectl")?);
        kubectl
            .env("KUBECONFIG", self.kubeconfig_file())
            .arg("--cache-dir")
            .arg(self.bin().join("kubectl"));
        kubectl.args(arguments);
        tokio::task::spawn_blocking(move || cache::run(&mut kubectl)).await?
    }

    /// Runs a script as root in the guest at `address`.
    pub async fn ssh(&self, address: &str, script: &str) -> Result<String> {
        let mut ssh = Command::new("timeout");
        ssh.args(["90", "ssh", "-F", "none", "-i"]).arg(&self.key);
        let options = [
            "BatchMode=yes",
            "StrictHostKeyChecking=no",
            "UserKnownHostsFile=/dev/null",
            "LogLevel=ERROR",
        ];
        ssh.args(options.map(|option| format!("-o{option}")))
            .arg(format!("root@{address}"))
            .arg(script);
        tokio::task::spawn_blocking(move || Ok(cache::run(&mut ssh)?.trim().into())).await?
    }

    /// Repeats `attempt` until it succeeds: a real cluster fails many a request on its way. It prints how the cluster
    /// changes meanwhile, and keeps the guests' logs if it gives up.
    pub async fn until<T>(
        &self,
        what: &str,
        mut attempt: impl AsyncFnMut() -> Result<T>,
    ) -> Result<T> {
        let deadline = Instant::now() + Duration::from_secs(1800);
        loop {
            self.site.ensure_running()?;
            let error = match attempt().await {
                Ok(answer) => {
                    eprintln!("{:>4} s  DONE: {what}", self.start.elapsed().as_secs());
                    return Ok(answer);
                }
                Err(error) => error,
            };
            self.observe(&format!("{what}: {error}")).await?;
            if Instant::now() > deadline {
                self.keep_journals().await?;
                bail!(
                    "gave up waiting for {what}: {error:#}\n{}",
                    self.dump().await
                );
            }
            tokio::time::sleep(Duration::from_secs(3)).await;
        }
    }

    async fn observe(&self, waiting: &str) -> Result<()> {
        for vm in self.plugin.vms().await? {
            // A link outlasts the VM. There is one already, except the first time.
            let _ = fs::hard_link(
                self.plugin.path(&format!("vms/{}/console.log", vm.name)),
                self.site.log(&vm.name),
            );
        }
        let mut summary: String = waiting.chars().take(200).collect();
        for machine in self.list("Machine").await? {
            let [name, version, phase] =
                ["/metadata/name", "/spec/version", "/status/phase"].map(|at| text(&machine, at));
            summary += &format!(" | {name} {version} {phase}");
        }
        for upgrade in self.list("ClusterUpgrade").await? {
            summary += &format!(" | {}", text(&upgrade, "/status/waiting/message"));
            let blockers = items(&upgrade, "/status/findings")
                .iter()
                .filter(|it| it["severity"] == "Blocker");
            summary.extend(
                blockers
                    .map(|it| format!(" | {} ({}): {}", it["code"], it["subject"], it["message"])),
            );
        }
        if std::mem::replace(
            &mut *self.shown.lock().expect("no holder panics"),
            summary.clone(),
        ) != summary
        {
            eprintln!("{:>4} s  {summary}", self.start.elapsed().as_secs());
            fs::write(
                self.site.log("objects"),
                dump::objects(self, &dump::MANAGEMENT_KINDS).await,
            )?;
        }
        Ok(())
    }

    async fn keep_journals(&self) -> Result<()> {
        for vm in self.plugin.vms().await? {
            let script = "journalctl --no-pager; tail -n 100 /var/log/cloud-init-output.log /var/log/pods/*/*/*; true";
            let journal = self
                .ssh(vm.addresses.first().context("a VM has no address")?, script)
                .await;
            fs::write(
                self.site.log(&format!("{}-journal", vm.name)),
                journal.unwrap_or_else(|error| error.to_string()),
            )?;
        }
        Ok(())
    }

    pub fn finish(self) -> Result<()> {
        self.management.finish()
    }
}

impl Deref for RealRig {
    type Target = Management;

    fn deref(&self) -> &Management {
        &self.management
    }
}
