//! The part of a template that is the same for every Kubernetes version.

use refit_crds::node::{Config, Package};
use refit_planner::template::{MODULES, SYSCTLS, UNIFIED};
use serde_json::{Value, json};
use toml_edit::DocumentMut;

use super::{CONTAINERD_FILE, Subject, facts};
use crate::{
    apply::{Wanted, apply},
    engine::{Outcome, Progress},
    host::Host,
    install::{carry_out, put, run},
    problem::{Result, failed},
    sections::Section,
    survey::{Family, family},
    systemd,
};

/// A program, and its package in the Debian and in the RHEL family.
const TOOLS: [(&str, &str, &str); 6] = [
    ("curl", "curl", "curl"),
    ("containerd", "containerd", "containerd"),
    ("cloud-init", "cloud-init", "cloud-init"),
    ("iptables", "iptables", "iptables"),
    ("conntrack", "conntrack", "conntrack-tools"),
    ("growpart", "cloud-guest-utils", "cloud-utils-growpart"),
];
/// Releases of cloud-init have different ones of these.
const CLOUD_INIT_UNITS: [&str; 6] = [
    "cloud-init-main",
    "cloud-init-local",
    "cloud-init",
    "cloud-init-network",
    "cloud-config",
    "cloud-final",
];
const CNI_FOLDER: &str = "/opt/cni/bin";

pub async fn install_local_packages(host: &dyn Host, folder: &str) -> Result {
    let (ending, command): (_, &[&str]) = match family(host).await? {
        Family::Debian => (
            ".deb",
            &[
                "env",
                "DEBIAN_FRONTEND=noninteractive",
                "apt-get",
                "-y",
                "install",
            ],
        ),
        Family::Rhel => (".rpm", &["dnf", "-y", "--disablerepo=*", "install"]),
    };
    let files = Subject::Running(host).list(folder, ending).await?;
    if files.is_empty() {
        return failed(format!("{folder} holds no {ending} file"));
    }
    let command: Vec<_> = command
        .iter()
        .copied()
        .chain(files.iter().map(String::as_str))
        .collect();
    run(
        host,
        &format!("install the packages in {folder}"),
        &[&command],
    )
    .await
    .map(drop)
}

async fn install_packages(host: &dyn Host, names: &[&str]) -> Result {
    let packages = names
        .iter()
        .map(|name| Package {
            name: name.to_string(),
            ..Package::default()
        })
        .collect();
    carry_out(
        host,
        &Config {
            packages,
            ..Config::default()
        },
        Section::Packages,
    )
    .await
}

/// A program that is there already stays, wherever it came from.
pub async fn install_tools(host: &dyn Host, progress: Progress<'_>) -> Result {
    let family = family(host).await?;
    for (program, debian, rhel) in TOOLS {
        if Subject::Running(host).program(program).await?.is_none() {
            let package = if family == Family::Debian {
                debian
            } else {
                rhel
            };
            progress(&format!("install {package}"));
            install_packages(host, &[package]).await?;
        }
    }
    Ok(())
}

/// containerd needs the loopback plugin, in the folder to which network add-ons copy theirs.
pub async fn install_cni_plugins(host: &dyn Host) -> Result {
    if Subject::Running(host)
        .exists(&format!("{CNI_FOLDER}/loopback"))
        .await?
    {
        return Ok(());
    }
    install_packages(host, &["containernetworking-plugins"]).await?;
    let from = if family(host).await? == Family::Debian {
        "/usr/lib/cni/."
    } else {
        "/usr/libexec/cni/."
    };
    run(
        host,
        "copy the CNI plugins",
        &[
            &["mkdir", "-p", CNI_FOLDER],
            &["cp", "-a", from, CNI_FOLDER],
        ],
    )
    .await
    .map(drop)
}

/// It takes effect at the next boot, which is a clone's first.
pub async fn turn_on_cgroup_v2(host: &dyn Host, progress: Progress<'_>) -> Result {
    if facts::cgroups(Subject::Running(host)).await?.is_unified() == Some(true) {
        return Ok(());
    }
    progress("turn on cgroup v2");
    let argument = format!("--args={UNIFIED}=1");
    let mut command = vec!["grubby", "--update-kernel=ALL", &argument];
    if family(host).await? == Family::Debian {
        // This variable comes last on the kernel's line, and the last mention wins.
        let setting =
            format!("GRUB_CMDLINE_LINUX_DEFAULT=\"$GRUB_CMDLINE_LINUX_DEFAULT {UNIFIED}=1\"\n");
        put(host, "/etc/default/grub.d/zzz-cgroup-v2.cfg", &setting).await?;
        command = vec!["update-grub"];
    }
    run(host, "turn on cgroup v2", &[&command]).await.map(drop)
}

/// What an item would do, by the same code.
pub async fn configure(host: &dyn Host, pause: Option<&String>, progress: Progress<'_>) -> Result {
    // Docker's package of containerd comes with CRI turned off.
    if let Ok(mut document) = Subject::Running(host)
        .text(CONTAINERD_FILE)
        .await?
        .parse::<DocumentMut>()
        && facts::disables_cri(&document)
    {
        document.remove("disabled_plugins");
        put(host, CONTAINERD_FILE, &document.to_string()).await?;
        run(
            host,
            "restart containerd",
            &[&["systemctl", "try-restart", "containerd.service"]],
        )
        .await?;
    }
    let mut units = vec![json!({"name": "containerd", "enabled": true, "active": true})];
    for name in CLOUD_INIT_UNITS.into_iter().chain(["kubelet"]) {
        if systemd::find(host, name)
            .await?
            .is_some_and(|unit| unit.file_state == "disabled")
        {
            units.push(json!({"name": name, "enabled": true}));
        }
    }
    // Debian's package names a folder of its own.
    let cni = json!({"path": r#"plugins."io.containerd.grpc.v1.cri".cni"#, "params": [{"key": "bin_dir", "exist": false}]});
    let sections = json!({
        "kernelmodules": MODULES.map(|name| json!({"name": name, "autoload": true})),
        "sysctl": {"param": SYSCTLS.into_iter().map(|key| (key, "1")).collect::<Value>()},
        "swap": {},
        "runtimecfg": {"cgroupdriver": "systemd", "pauseimage": pause, "configSections": [cni]},
        "systemdunits": units,
    });
    let config = serde_json::from_value(sections).or_else(|error| failed(error.to_string()))?;
    match apply(
        host,
        &Wanted {
            config,
            revision: "template".into(),
            notes: Vec::new(),
        },
        progress,
    )
    .await
    {
        Outcome::Applied | Outcome::RebootDue | Outcome::Needs(..) => Ok(()),
        Outcome::Rebooting => failed("the host is rebooting"),
        Outcome::Waiting(cause) => failed(format!("gave up {cause}")),
        Outcome::Failed(errors) => failed(
            errors
                .iter()
                .map(|it| format!("{} {}: {}", it.section, it.key, it.message))
                .collect::<Vec<_>>()
                .join("; "),
        ),
    }
}
