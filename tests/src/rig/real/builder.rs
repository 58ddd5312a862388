//! The least on which a real guest can be built into a template: the manager, the QEMU plugin and a mirror.

use std::{fs, os::unix::fs::symlink, path::PathBuf, process::Command};

use anyhow::Result;
use serde_json::json;

use super::network::{self, GATEWAY};
use crate::{
    cache,
    images::sha256,
    qemu::{DISK, built, debian_packages, packages, plugin::Plugin, template::stock},
    rig::{Management, Shape, install},
};

/// What the mirror has.
pub const VERSION: &str = "v1.34.3";
const ARCHIVE: &str = "images/pause-3.10.1.tar";

pub struct Builder {
    pub management: Management,
    pub plugin: Plugin,
    /// The values of `refit image build`'s flags.
    pub mirror: String,
    pub image_archive: String,
}

pub fn install() -> Result<()> {
    install::kubernetes_program("etcd")?;
    install::tool("helm")?;
    install::cluster_api_crds()?;
    kubernetes_packages()?;
    debian_packages()?;
    base().map(drop)
}

fn kubernetes_packages() -> Result<PathBuf> {
    packages(&install::kubernetes_release(VERSION)?, VERSION)
}

fn base() -> Result<PathBuf> {
    stock(&network::url("debian"))
}

impl Builder {
    /// Provider default/dc1, which has the template `debian-13`. Call it in a network namespace.
    pub async fn start() -> Result<Self> {
        let plugin = network::start_plugin().await?;
        fs::hard_link(base()?.join(DISK), plugin.path("templates/debian-13.qcow2"))?;
        let management = Management::start().await?;
        management.install_cluster_api_crds().await?;
        let mut provider = Shape {
            mapped: Vec::new(),
            ..Shape::demo()
        }
        .provider_manifests(&plugin);
        provider.object("InfrastructureProvider", "dc1")["spec"]["proof"] =
            json!({"policy": "Required"});
        for object in &provider.0 {
            management.apply(object).await?;
        }
        let agent = management.bin().join("refit-agent");
        fs::remove_file(&agent)?;
        cache::run(
            Command::new("strip")
                .arg(built("refit-agent")?)
                .arg("-o")
                .arg(agent),
        )?;
        let [listen, url] = [
            format!("--proof-listen={GATEWAY}:8780"),
            format!("--proof-url=http://{GATEWAY}:8780"),
        ];
        management.start_manager_with(&[&listen, &url])?;

        let served = management.bin().join("served");
        fs::create_dir(&served)?;
        symlink(debian_packages()?, served.join("debian"))?;
        symlink(kubernetes_packages()?, served.join("packages"))?;
        symlink(base()?.join("images"), served.join("images"))?;
        let image_archive = format!(
            "{}={}",
            sha256(&fs::read(served.join(ARCHIVE))?),
            network::url(ARCHIVE)
        );
        network::serve(served).await?;
        Ok(Self {
            management,
            plugin,
            mirror: network::url("packages"),
            image_archive,
        })
    }
}
