//! Whether a node can still do its work after a change.
//!
//! A healthy containerd may be unable to start a pod, and a healthy kubelet to serve logs. So the agent tries both
//! before the first change, and afterwards asks again for what the node could do then.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use strum::VariantArray;

use crate::{
    cri,
    guard::Service,
    host::Host,
    problem::{At, Result, check, failed},
    static_pod::parse_yaml,
};

const PATIENCE: Duration = Duration::from_secs(120);
const INTERVAL: Duration = Duration::from_secs(5);
const KUBELET_CONFIG: &str = "/var/lib/kubelet/config.yaml";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, VariantArray)]
pub enum Ability {
    StartPods,
    PodNetwork,
    /// The kubelet's server, through which logs and exec go, has a certificate and answers.
    ServeLogs,
    /// It listens on more than loopback.
    BeReached,
}

impl Ability {
    /// Whether a change to the service can cost it.
    pub fn rests_on(self, service: Service) -> bool {
        match self {
            Self::StartPods | Self::PodNetwork => service == Service::Containerd,
            Self::ServeLogs | Self::BeReached => service == Service::Kubelet,
        }
    }

    fn loss(self) -> &'static str {
        match self {
            Self::StartPods | Self::PodNetwork => "the node can no longer start a pod",
            Self::ServeLogs | Self::BeReached => "the node no longer serves its pods' logs",
        }
    }

    async fn show(self, host: &dyn Host) -> Result {
        match self {
            Self::StartPods => cri::try_sandbox(host).await,
            Self::PodNetwork if cri::has_pod_network(host).await? => Ok(()),
            Self::PodNetwork => failed("containerd has no usable network configuration"),
            Self::ServeLogs => greet_kubelet(host).await,
            Self::BeReached => {
                let address = kubelet_address(host).await?;
                if address.starts_with("127.") || address.starts_with("[::1]") {
                    return failed(format!("the kubelet listens only on {address}"));
                }
                Ok(())
            }
        }
    }
}

/// Where the kubelet's server listens, with the port.
async fn kubelet_address(host: &dyn Host) -> Result<String> {
    let content = host.read(KUBELET_CONFIG).await.at(KUBELET_CONFIG)?;
    let config = parse_yaml(&content.unwrap_or_default(), KUBELET_CONFIG).unwrap_or_default();
    let port = format!(":{}", config["port"].as_u64().unwrap_or(10250));
    let output = host.query(&["ss", "-Hltn", "sport", "=", &port]).await;
    let sockets = check(output.at("ss")?, "list the sockets")?;
    match sockets.split_whitespace().nth(3) {
        Some(address) => Ok(address.into()),
        None => failed(format!("the kubelet does not listen on {port}")),
    }
}

/// Any reply will do, even a refusal. A kubelet whose certificate was never approved fails the handshake.
async fn greet_kubelet(host: &dyn Host) -> Result {
    let listening = kubelet_address(host).await?;
    let address = match listening.rsplit_once(':') {
        Some(("*" | "0.0.0.0", port)) => format!("127.0.0.1:{port}"),
        Some(("[::]", port)) => format!("[::1]:{port}"),
        _ => listening,
    };
    let url = format!("https://{address}/healthz");
    let options = "curl --silent --show-error --insecure --globoff --noproxy * --max-time 10 --url";
    let curl: Vec<_> = options.split(' ').chain([url.as_str()]).collect();
    let output = host.query(&curl).await.at("curl")?;
    if output.succeeded() {
        return Ok(());
    }
    failed(format!(
        "{}; with serverTLSBootstrap, something must approve the kubelet's request for a certificate",
        output.stderr.trim()
    ))
}

/// What the node can do now. A host whose kubelet does not run, as before it joins, has nothing to lose.
pub async fn abilities(host: &dyn Host) -> Result<Vec<Ability>> {
    let mut found = Vec::new();
    let Some(probe) = Service::Kubelet.probe(host).await? else {
        return Ok(found);
    };
    if host
        .query(&["sh", "-c", &probe])
        .await
        .at("sh")?
        .succeeded()
    {
        for ability in Ability::VARIANTS {
            if ability.show(host).await.is_ok() {
                found.push(*ability);
            }
        }
    }
    Ok(found)
}

/// Waits until the node has shown each of them again.
pub async fn confirm(host: &dyn Host, abilities: &[Ability]) -> Result {
    let deadline = host.now() + PATIENCE;
    for ability in abilities {
        while let Err(problem) = ability.show(host).await {
            if host.now() >= deadline {
                return failed(format!("{}: {problem}", ability.loss()));
            }
            host.sleep(INTERVAL).await;
        }
    }
    Ok(())
}
