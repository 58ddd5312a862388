//! Guests that stand in for bare hosts: booted beforehand, and reached only over SSH.

use std::fs;

use anyhow::{Context, Result};
use refit_crds::source::Program;
use refit_mocks::platform::Platform;
use refit_providers::{Bootstrap, Owner, VmRequest};
use serde_json::{Value, json};

use super::{FROM, RealRig, TO, manifests::SIZES, network};
use crate::{
    qemu::template::binaries,
    rig::{Manifests, image_for},
};

const ROLES: [&str; 2] = ["cp", "workers"];

fn source(version: &str) -> Result<Value> {
    let mut sha256 = json!({});
    for program in Program::ALL {
        let line = fs::read_to_string(binaries(version)?.join(format!("{program}.sha256")))?;
        sha256[program.name()] = json!(line.split_whitespace().next());
    }
    Ok(
        json!({"kubeVersion": version, "binaries": {"location": network::url(version), "sha256": sha256}}),
    )
}

impl RealRig {
    /// Boots a host for each role, and returns the cluster of [`Self::manifests`] on a pool of those two and of one
    /// that is down.
    pub async fn manifests_on_hosts(&self) -> Result<Manifests> {
        let access = self.plugin.access();
        let driver = refit_providers::connect(
            &access.type_,
            &access.config,
            &access.credentials.iter().collect(),
        )?;
        let mut pool = Vec::new();
        for (role, (cpus, memory)) in ROLES.into_iter().zip(SIZES) {
            let (owner, image) = (
                Owner::new("rack", "one", role),
                self.plugin.image_name(&image_for(FROM)),
            );
            let request =
                VmRequest::new(owner, image, Bootstrap::cloud_config("#cloud-config\n{}\n"));
            let vm = driver
                .create(&VmRequest {
                    cpus: Some(cpus),
                    memory_mib: Some(memory),
                    ..request
                })
                .await?;
            let address = &vm
                .addresses
                .first()
                .context("the VM has no address")?
                .address;
            pool.push(json!({"name": role, "address": address, "labels": {"role": role}}));
        }
        for host in &mut pool {
            let address = host["address"].as_str().unwrap_or_default();
            let script = "test -e /var/lib/cloud/instance/boot-finished && cat /etc/ssh/ssh_host_ed25519_key.pub";
            host["hostKey"] = json!(
                self.until("a host to boot", async || self.ssh(address, script).await)
                    .await?
            );
        }
        pool.push(
            json!({"name": "down", "address": network::GATEWAY, "hostKey": pool[0]["hostKey"]}),
        );

        let (mut manifests, shape) = (self.manifests(), &self.shape);
        let login = manifests.object("Secret", &format!("{}-login", shape.provider));
        login["stringData"] = json!({"ssh-privatekey": fs::read_to_string(&self.key)?});
        let provider = &mut manifests.object("InfrastructureProvider", &shape.provider)["spec"];
        *provider = json!({
            "type": "hosts",
            "providerRef": provider["providerRef"],
            "config": {"hosts": pool},
            "sources": [source(FROM)?, source(TO)?],
        });
        for role in ROLES {
            let template =
                manifests.object("RefitMachineTemplate", &format!("{}-{role}", shape.name));
            template["spec"]["template"]["spec"] =
                json!({"options": {"hostLabels": {"role": role}}});
        }
        Ok(manifests)
    }
}
