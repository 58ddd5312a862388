//! Cluster API's three managers, with their webhooks.

use std::{net::TcpStream, process::Command};

use anyhow::Result;
use serde_json::json;

use super::{
    Options,
    api_server::{ApiServer, MASTERS, START_LIMIT},
    install,
    objects::text,
    site::{Site, flag},
};
use crate::process::free_port;

/// How fast Cluster API's controllers may go.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Pace {
    /// Without the limit of one reconcile per object per second.
    #[default]
    Fast,
    Stock,
    /// With time for an emulated control plane to answer.
    Patient,
}

pub fn command(site: &Site, api: &ApiServer, manager: &str, port: u16) -> Result<Command> {
    let certificates = site.folder.join(format!("webhooks-{manager}"));
    api.authority
        .loopback_server()?
        .write(&certificates, "tls")?;
    let mut command = Command::new(install::cluster_api_managers()?.join(manager));
    command.args([
        flag("kubeconfig", &api.kubeconfig_for("cluster-api", MASTERS)?),
        flag("webhook-cert-dir", &certificates),
    ]);
    command.args([
        &format!("--webhook-port={port}"),
        "--health-addr=0",
        "--diagnostics-address=0",
    ]);
    Ok(command)
}

/// Needs the CRDs to be established. Returns once the webhooks answer.
pub async fn start(
    site: &Site,
    api: &ApiServer,
    Options {
        pace,
        in_place,
        topology,
        ..
    }: Options,
) -> Result<()> {
    let mut ports = Vec::new();
    for (manager, _) in install::MANAGERS {
        let port = free_port()?;
        let mut command = command(site, api, manager, port)?;
        if pace == Pace::Fast {
            command.arg("--feature-gates=ReconcilerRateLimiting=false");
            command.arg("--skip-crd-migration-phases=StorageVersionMigration,CleanupManagedFields");
            command.args([
                "--clustercache-client-qps=200",
                "--clustercache-client-burst=400",
            ]);
        }
        if pace == Pace::Patient && manager == "control-plane" {
            command.args([
                "--etcd-dial-timeout-duration=2m",
                "--etcd-call-timeout-duration=2m",
            ]);
        }
        command.args(in_place.then_some("--feature-gates=InPlaceUpdates=true,RuntimeSDK=true"));
        command.args(topology.then_some("--feature-gates=ClusterTopology=true"));
        site.serve(&format!("cluster-api-{manager}"), &mut command)?;
        register_webhooks(api, manager, port).await?;
        ports.push(port);
    }
    site.poll("Cluster API's webhooks", START_LIMIT, async || {
        Ok(ports
            .iter()
            .all(|port| TcpStream::connect(("127.0.0.1", *port)).is_ok())
            .then_some(()))
    })
    .await
}

async fn register_webhooks(api: &ApiServer, manager: &str, port: u16) -> Result<()> {
    for mut configuration in install::cluster_api_webhooks(manager)? {
        configuration["metadata"] = json!({"name": format!("cluster-api-{manager}")});
        for webhook in configuration["webhooks"]
            .as_array_mut()
            .into_iter()
            .flatten()
        {
            let url = format!(
                "https://127.0.0.1:{port}{}",
                text(webhook, "/clientConfig/service/path")
            );
            webhook["clientConfig"] = json!({"url": url, "caBundle": api.authority.bundle()});
        }
        api.apply(&configuration).await?;
    }
    Ok(())
}
