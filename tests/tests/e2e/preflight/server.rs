//! A kube-apiserver that serves every version that it has, alpha and beta too.

use std::{fs, process::Command, time::Duration};

use anyhow::{Result, ensure};
use kube::{Client, Config, core::Request};
use refit_tests::{
    process::{Process, free_port},
    rig::{Authority, MASTERS, kubernetes_program},
};
use serde_json::Value;
use tempfile::TempDir;

pub struct Server {
    pub client: Client,
    port: u16,
    authority: Authority,
    _processes: [Process; 2],
    _folder: TempDir,
}

impl Server {
    pub async fn start() -> Result<Self> {
        let (folder, authority, port) = (
            tempfile::tempdir()?,
            Authority::new("every-api")?,
            free_port()?,
        );
        let path = folder.path();
        authority.own().write(path, "ca")?;
        authority.loopback_server()?.write(path, "tls")?;
        let [store, peers] =
            [free_port()?, free_port()?].map(|port| format!("http://127.0.0.1:{port}"));
        let spawn = |program: &str, flags: String| {
            let mut command = Command::new(kubernetes_program(program)?);
            Process::spawn(
                command.current_dir(path).args(flags.split_whitespace()),
                &path.join(program),
            )
        };
        let etcd = format!(
            "--data-dir=data --unsafe-no-fsync --listen-client-urls={store} --advertise-client-urls={store} \
             --listen-peer-urls={peers} --initial-advertise-peer-urls={peers} --initial-cluster=default={peers}"
        );
        let server = format!(
            "--etcd-servers={store} --bind-address=127.0.0.1 --advertise-address=127.0.0.1 --secure-port={port} \
             --endpoint-reconciler-type=none --service-cluster-ip-range=10.96.0.0/16 --authorization-mode=RBAC \
             --client-ca-file=ca.crt --tls-cert-file=tls.crt --tls-private-key-file=tls.key \
             --service-account-key-file=tls.crt --service-account-signing-key-file=tls.key \
             --service-account-issuer=https://kubernetes.default.svc \
             --runtime-config=api/all=true --feature-gates=AllAlpha=true,AllBeta=true"
        );
        let mut processes = [spawn("etcd", etcd)?, spawn("kube-apiserver", server)?];
        let admin = serde_json::from_value(authority.kubeconfig(
            &format!("127.0.0.1:{port}"),
            "admin",
            MASTERS,
        )?)?;
        let mut config = Config::from_custom_kubeconfig(admin, &Default::default()).await?;
        config.proxy_url = None;
        let client = Client::try_from(config)?;
        for attempt in 0.. {
            if get(&client, "readyz").await.is_ok()
                && get(&client, "api/v1/namespaces/default").await.is_ok()
            {
                break;
            }
            processes.iter_mut().try_for_each(Process::ensure_running)?;
            ensure!(
                attempt < 600,
                "it never became ready: {}",
                fs::read_to_string(path.join("kube-apiserver"))?
            );
            tokio::time::sleep(Duration::from_millis(200)).await;
        }
        Ok(Self {
            client,
            port,
            authority,
            _processes: processes,
            _folder: folder,
        })
    }

    /// Without a `port`, it leads to this server.
    pub fn kubeconfig(&self, group: &str, port: Option<u16>) -> Result<Value> {
        self.authority.kubeconfig(
            &format!("127.0.0.1:{}", port.unwrap_or(self.port)),
            "someone",
            group,
        )
    }

    /// The value of one label in each series of a metric, with the whole line.
    pub async fn series(&self, metric: &str, label: &str) -> Result<Vec<(String, String)>> {
        let (metrics, label) = (get(&self.client, "metrics").await?, format!("{label}=\""));
        let labelled = |line: &str| {
            Some((
                line.split_once(&label)?.1.split('"').next()?.into(),
                line.into(),
            ))
        };
        Ok(metrics
            .lines()
            .filter(|line| line.starts_with(metric))
            .filter_map(labelled)
            .collect())
    }
}

pub async fn get(client: &Client, path: &str) -> Result<String> {
    Ok(client
        .request_text(Request::new(format!("/{path}")).list(&Default::default())?)
        .await?)
}
