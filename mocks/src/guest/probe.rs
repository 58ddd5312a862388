//! A guest whose bootstrap data is a template proof's probe. The real script is tested in real guests.

use std::time::Duration;

use anyhow::{Result, ensure};
use serde_json::Value;

/// The operating system under an image's kubelet.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Cgroups {
    V1,
    #[default]
    V2,
}

impl Cgroups {
    /// From 1.35 on, kubeadm's preflight check fails on cgroup v1.
    pub(super) fn admit(self, kubelet: &str) -> bool {
        self == Self::V2
            || kubelet
                .split('.')
                .nth(1)
                .and_then(|minor| minor.parse().ok())
                .is_some_and(|minor: u32| minor < 35)
    }
}

pub struct Probe {
    pub url: String,
    pub token: String,
}

impl Probe {
    pub fn parse(user_data: &str) -> Option<Self> {
        let config: Value = serde_saphyr::from_str(user_data).ok()?;
        let [_, script, url, token]: [String; 4] =
            serde_json::from_value(config["runcmd"][0].clone()).ok()?;
        (config["write_files"][0]["path"] == script).then_some(Self { url, token })
    }

    /// The status of the reply.
    pub async fn post(&self, report: &str) -> Result<u16> {
        ensure!(
            self.url.starts_with("http://127.0.0.1:"),
            "a simulated guest calls only loopback, not {}",
            self.url
        );
        let client = crate::http_client()
            .tls_built_in_root_certs(false)
            .timeout(Duration::from_secs(15));
        let request = client
            .build()?
            .post(&self.url)
            .bearer_auth(&self.token)
            .body(report.to_owned());
        Ok(request.send().await?.status().as_u16())
    }

    pub(super) async fn report(&self, kubelet: &str, cgroups: Cgroups) -> Result<()> {
        let cgroup = if cgroups == Cgroups::V1 {
            "tmpfs"
        } else {
            "cgroup2fs"
        };
        let report = format!(
            "kubelet={kubelet}\nkubeadm={kubelet}\ncgroup={cgroup}\nruntime=containerd://2.1.5\nkernel=6.1.0-40-amd64"
        );
        let status = self.post(&report).await?;
        ensure!(status / 100 == 2, "its report was answered with {status}");
        Ok(())
    }
}
