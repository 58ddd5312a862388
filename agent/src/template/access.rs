//! What decides who can reach a clone: login keys, network settings and a firewall.

use super::Subject;
use crate::{
    host::Host,
    install::{put, run},
    problem::{At, Result},
};

const INTERFACES: &str = "/etc/network/interfaces";
const ONLY_LOOPBACK: &str =
    "source /etc/network/interfaces.d/*\n\nauto lo\niface lo inet loopback\n";
/// Each folder of network settings, and the starts of the lines that tie a file to one address or one card.
const NETWORK_FOLDERS: [(&str, &[&str]); 4] = [
    (
        "/etc/NetworkManager/system-connections",
        &["address1=", "mac-address="],
    ),
    (
        "/etc/sysconfig/network-scripts",
        &["IPADDR", "IPV6ADDR=", "HWADDR="],
    ),
    ("/etc/systemd/network", &["Address=", "MACAddress="]),
    ("/etc/network/interfaces.d", &["address "]),
];

async fn has_line(subject: Subject<'_>, path: &str, starts: &[&str]) -> Result<bool> {
    let text = subject.text(path).await?;
    let mut lines = text.lines().map(str::trim_start);
    Ok(lines.any(|line| starts.iter().any(|start| line.starts_with(start))))
}

/// The files with a key that would log in to every clone.
pub async fn login_keys(subject: Subject<'_>) -> Result<Vec<String>> {
    let accounts = subject.text("/etc/passwd").await?;
    let mut homes: Vec<_> = accounts
        .lines()
        .filter_map(|account| account.split(':').nth(5))
        .filter(|home| home.starts_with('/'))
        .collect();
    homes.sort_unstable();
    homes.dedup();
    let mut found = Vec::new();
    for home in homes {
        // Some system accounts have /dev/null for a home.
        let Ok(paths) = subject.list(&format!("{home}/.ssh"), "").await else {
            continue;
        };
        for path in paths {
            let is_read = path.ends_with("/authorized_keys") || path.ends_with("/authorized_keys2");
            if is_read && !subject.text(&path).await?.trim().is_empty() {
                found.push(path);
            }
        }
    }
    Ok(found)
}

/// The files that would keep a clone from taking the address that cloud-init is given.
pub async fn network_settings(subject: Subject<'_>) -> Result<Vec<String>> {
    // netplan merges all of its files, so even one that asks for DHCP gets in the way.
    let mut found = subject.list("/etc/netplan", ".yaml").await?;
    for (folder, starts) in NETWORK_FOLDERS {
        for path in subject.list(folder, "").await? {
            let is_script = folder.ends_with("network-scripts")
                && (!path.contains("/ifcfg-") || path.ends_with("/ifcfg-lo"));
            if !is_script && !path.ends_with(".d") && has_line(subject, &path, starts).await? {
                found.push(path);
            }
        }
    }
    if has_line(subject, INTERFACES, &["address "]).await? {
        found.push(INTERFACES.into());
    }
    Ok(found)
}

/// The units that would close Kubernetes' ports at boot.
pub async fn firewalls(subject: Subject<'_>) -> Result<Vec<String>> {
    let mut units = vec!["firewalld.service"];
    // Ubuntu enables this unit everywhere, and it does nothing until its file says so.
    if has_line(subject, "/etc/ufw/ufw.conf", &["ENABLED=yes"]).await? {
        units.push("ufw.service");
    }
    let mut found = Vec::new();
    for unit in units {
        if subject.starts_at_boot(unit, "multi-user.target").await? {
            found.push(unit.into());
        }
    }
    Ok(found)
}

/// Nothing changes for the running system, so the session that prepares it goes on.
pub async fn clear(host: &dyn Host) -> Result {
    let subject = Subject::Running(host);
    for unit in firewalls(subject).await? {
        let purpose = format!("disable {unit}");
        run(host, &purpose, &[&["systemctl", "disable", &unit]]).await?;
    }
    let network = network_settings(subject).await?;
    for path in network.into_iter().chain(login_keys(subject).await?) {
        match path.as_str() {
            INTERFACES => put(host, INTERFACES, ONLY_LOOPBACK).await?,
            _ => host.remove(&path).await.at(&path)?,
        }
    }
    Ok(())
}
