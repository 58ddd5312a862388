//! What must not pass from a template to its clones.

use super::{
    Subject, access,
    datasource::{self, SETTINGS},
};
use crate::{
    host::{Host, STATE_FOLDER},
    install::run,
    problem::{At, Result},
};

const MACHINE_ID: &str = "/etc/machine-id";
const DISABLED: &str = "/etc/cloud/cloud-init.disabled";
/// What Ubuntu's installer leaves so that cloud-init never runs again.
const INSTALLER_FILES: [&str; 3] = [
    "99-installer.cfg",
    "90-installer-network.cfg",
    "subiquity-disable-cloudinit-networking.cfg",
];
/// A boot makes each of these anew.
const REMADE: [&str; 5] = [
    "/var/lib/dbus/machine-id",
    "/var/lib/systemd/random-seed",
    "/var/lib/systemd/credential.secret",
    "/var/lib/NetworkManager/secret_key",
    "/etc/udev/rules.d/70-persistent-net.rules",
];

async fn existing(subject: Subject<'_>, paths: &[&str]) -> Result<Vec<String>> {
    let mut found = Vec::new();
    for path in paths {
        if subject.exists(path).await? {
            found.push(path.to_string());
        }
    }
    Ok(found)
}

pub async fn membership(subject: Subject<'_>) -> Result<Vec<String>> {
    let paths =
        ["kubelet.conf", "admin.conf", "pki/ca.key"].map(|name| format!("/etc/kubernetes/{name}"));
    existing(
        subject,
        &[&paths[0], &paths[1], &paths[2], "/var/lib/etcd/member"],
    )
    .await
}

pub async fn identity(subject: Subject<'_>) -> Result<Vec<String>> {
    let mut found = existing(subject, &[&format!("{STATE_FOLDER}/node.key")]).await?;
    for path in [MACHINE_ID, REMADE[0]] {
        if !["", "uninitialized"].contains(&subject.text(path).await?.trim()) {
            found.push(path.into());
        }
    }
    found.extend(
        subject
            .list("/etc/ssh", "_key")
            .await?
            .into_iter()
            .filter(|path| path.contains("/ssh_host_")),
    );
    found.extend(subject.list("/var/lib/cloud/instances", "").await?);
    found.extend(access::login_keys(subject).await?);
    found.extend(access::network_settings(subject).await?);
    Ok(found)
}

/// The files that turn cloud-init off, or leave it no datasource.
pub async fn cloud_init_switches(subject: Subject<'_>) -> Result<Vec<String>> {
    let stated = datasource::stated(subject).await?;
    let last =
        stated.and_then(|(path, sources)| sources.iter().all(|it| it == "None").then_some(path));
    Ok(existing(subject, &[DISABLED])
        .await?
        .into_iter()
        .chain(last)
        .collect())
}

pub async fn seal(host: &dyn Host) -> Result {
    let subject = Subject::Running(host);
    let mut doomed = Vec::from(REMADE.map(String::from));
    doomed.extend(INSTALLER_FILES.map(|name| format!("{SETTINGS}/{name}")));
    doomed.push(DISABLED.into());
    doomed.extend(
        subject
            .list("/etc/ssh", "")
            .await?
            .into_iter()
            .filter(|path| path.contains("/ssh_host_")),
    );
    for folder in [
        "/var/lib/dhcp",
        "/var/lib/dhclient",
        "/var/lib/NetworkManager",
    ] {
        doomed.extend(
            subject
                .list(folder, "")
                .await?
                .into_iter()
                .filter(|path| path.contains(".lease")),
        );
    }
    for path in doomed {
        host.remove(&path).await.at(&path)?;
    }
    datasource::put_vmware_first(host).await?;
    for path in subject.list(STATE_FOLDER, "").await? {
        run(host, "clear the agent's state", &[&["rm", "-rf", &path]]).await?;
    }
    run(
        host,
        "clear cloud-init's state",
        &[&["cloud-init", "clean", "--logs", "--seed"]],
    )
    .await?;
    // Late, so that whoever prepares the VM can still log in after a failure.
    access::clear(host).await?;
    // Empty, not absent: that would mean a first boot, at which systemd enables units by its presets.
    run(
        host,
        "clear the machine id",
        &[&["truncate", "--size=0", MACHINE_ID], &["sync"]],
    )
    .await
    .map(drop)
}
