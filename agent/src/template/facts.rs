//! What a running VM or a mounted image holds.

use std::{collections::BTreeMap, path::Path};

use refit_crds::{node::sysctl_name, source::Program, version::Version};
use refit_planner::template::{Cgroups, Containerd, Facts, Found};
use toml_edit::{DocumentMut, Item};

use super::{CONTAINERD_FILE, RECORD, Record, access, datasource, image, needed_images, seal};
use crate::{
    host::Host,
    install,
    problem::{At, Result, check, failed},
    systemd,
};

const PROGRAM_FOLDERS: [&str; 6] = [
    "/usr/local/bin",
    "/usr/bin",
    "/usr/local/sbin",
    "/usr/sbin",
    "/bin",
    "/opt/bin",
];
const SYSTEMD_FOLDERS: [&str; 5] = [
    "/usr/lib/systemd",
    "/lib/systemd",
    "/usr/lib64/systemd",
    "/usr/lib/x86_64-linux-gnu/systemd",
    "/usr/lib/aarch64-linux-gnu/systemd",
];
const IMAGE_INDEX: &str = "/var/lib/containerd/io.containerd.metadata.v1.bolt/meta.db";

#[derive(Clone, Copy)]
pub enum Subject<'a> {
    Running(&'a dyn Host),
    /// The folder on which its root file system is mounted.
    Image(&'a Path),
}

impl Subject<'_> {
    /// Empty if there is no such file.
    pub(super) async fn text(self, path: &str) -> Result<String> {
        let bytes = match self {
            Self::Running(host) => host.read(path).await,
            Self::Image(root) => image::read(root, path),
        };
        Ok(
            String::from_utf8_lossy(&bytes.at(path)?.unwrap_or_default())
                .trim_start_matches('\u{feff}')
                .into(),
        )
    }

    pub(super) async fn exists(self, path: &str) -> Result<bool> {
        match self {
            Self::Running(host) => Ok(host.inspect(path).await.at(path)?.is_some()),
            Self::Image(root) => Ok(image::locate(root, path).at(path)?.is_some()),
        }
    }

    /// The paths in a folder that end so.
    pub(super) async fn list(self, folder: &str, ending: &str) -> Result<Vec<String>> {
        let names = match self {
            Self::Running(host) => host.list(folder).await,
            Self::Image(root) => image::list(root, folder),
        };
        Ok(names
            .at(folder)?
            .iter()
            .filter(|name| name.ends_with(ending))
            .map(|name| format!("{folder}/{name}"))
            .collect())
    }

    pub(super) async fn program(self, name: &str) -> Result<Option<String>> {
        for path in PROGRAM_FOLDERS.map(|folder| format!("{folder}/{name}")) {
            if self.exists(&path).await? {
                return Ok(Some(path));
            }
        }
        Ok(None)
    }

    /// The lines that systemd reads from one of its `.d` folders, in its order, and then those of an older file.
    async fn settings(self, folder: &str, last: &str) -> Result<Vec<String>> {
        let mut files = BTreeMap::new();
        for parent in ["/usr/lib", "/etc"] {
            for path in self.list(&format!("{parent}/{folder}"), ".conf").await? {
                files.insert(path[parent.len()..].to_owned(), path);
            }
        }
        let mut lines = Vec::new();
        for path in files.values().map(String::as_str).chain([last]) {
            lines.extend(
                self.text(path)
                    .await?
                    .lines()
                    .map(|line| line.trim().to_owned()),
            );
        }
        lines.retain(|line| !line.starts_with(['#', ';']));
        Ok(lines)
    }

    pub(super) async fn starts_at_boot(self, unit: &str, target: &str) -> Result<bool> {
        match self {
            Self::Running(host) => Ok(systemd::find(host, unit)
                .await?
                .is_some_and(|it| it.file_state == "enabled")),
            Self::Image(root) => {
                let wanted = self
                    .list(&format!("/etc/systemd/system/{target}.wants"), unit)
                    .await?;
                Ok(wanted
                    .iter()
                    .any(|path| path.ends_with(&format!("/{unit}")))
                    && !image::is_masked(root, unit).at(unit)?)
            }
        }
    }
}

pub async fn gather(subject: Subject<'_>, version: &Version) -> Result<Facts> {
    if let Subject::Image(root) = subject
        && !subject.exists("/etc").await?
    {
        return failed(format!(
            "{} has no etc folder, so it is not a mounted root file system",
            root.display()
        ));
    }
    let text = subject.text(RECORD).await?;
    let record: Option<Record> = serde_json::from_str(&text).ok();
    let mut facts = Facts {
        record: match &record {
            Some(record) => Found::At(record.kube_version.clone()),
            None if text.is_empty() => Found::Absent,
            None => Found::Unreadable,
        },
        cgroups: cgroups(subject).await?,
        has_cloud_init: subject.program("cloud-init").await?.is_some(),
        cloud_init_off: seal::cloud_init_switches(subject).await?,
        may_prefer_ovf: datasource::mended(subject).await?.is_some(),
        has_agent: subject.program("refit-agent").await?.is_some(),
        identity: seal::identity(subject).await?,
        firewalls: access::firewalls(subject).await?,
        membership: seal::membership(subject).await?,
        ..Facts::default()
    };
    for program in Program::ALL {
        facts
            .programs
            .insert(program, find(subject, program).await?);
    }
    if subject.program("containerd").await?.is_some() {
        let mut containerd = containerd(subject).await?;
        facts.images = images(subject, version, record, &mut containerd).await?;
        facts.containerd = Some(containerd);
    }
    for (unit, target, is_installed) in [
        (
            "kubelet.service",
            "multi-user.target",
            facts.programs[&Program::Kubelet] != Found::Absent,
        ),
        (
            "containerd.service",
            "multi-user.target",
            facts.containerd.is_some(),
        ),
        (
            "cloud-final.service",
            "cloud-init.target",
            facts.has_cloud_init,
        ),
    ] {
        if is_installed && !subject.starts_at_boot(unit, target).await? {
            facts.disabled_units.push(unit.into());
        }
    }
    if facts.cgroups.boot_arguments.contains("cloud-init=disabled") {
        facts.cloud_init_off.push("cloud-init=disabled".into());
    }
    kernel(subject, &mut facts).await?;
    Ok(facts)
}

async fn find(subject: Subject<'_>, program: Program) -> Result<Found> {
    let Some(path) = subject.program(program.name()).await? else {
        return Ok(Found::Absent);
    };
    let version = match subject {
        Subject::Running(host) => install::installed(host, program).await?,
        Subject::Image(root) => image::stamped_version(root, &path).at(&path)?,
    };
    Ok(version.map_or(Found::Unreadable, Found::At))
}

async fn kernel(subject: Subject<'_>, facts: &mut Facts) -> Result {
    let modules = subject.settings("modules-load.d", "/etc/modules").await?;
    facts.modules = modules.iter().map(|name| name.replace('-', "_")).collect();
    for line in subject.settings("sysctl.d", "/etc/sysctl.conf").await? {
        let setting = line.trim_start_matches('-').split_once('=');
        facts
            .sysctls
            .extend(setting.map(|(key, value)| (sysctl_name(key.trim()), value.trim().into())));
    }
    let fstab = subject.text("/etc/fstab").await?;
    let swaps = if let Subject::Running(_) = subject {
        subject.text("/proc/swaps").await?
    } else {
        String::new()
    };
    let listed = fstab
        .lines()
        .filter(|line| line.split_whitespace().nth(2) == Some("swap"));
    let devices = listed
        .chain(swaps.lines().skip(1))
        .filter_map(|line| line.split_whitespace().next());
    facts.swap = devices
        .filter(|device| !device.starts_with('#'))
        .map(Into::into)
        .collect();
    Ok(())
}

pub async fn cgroups(subject: Subject<'_>) -> Result<Cgroups> {
    let mut cgroups = Cgroups {
        boot_arguments: boot_arguments(subject).await?,
        ..Cgroups::default()
    };
    if let Subject::Running(_) = subject {
        let unified = subject.exists("/sys/fs/cgroup/cgroup.controllers").await?;
        cgroups.running = Some((subject.text("/proc/cmdline").await?, unified));
    }
    for folder in SYSTEMD_FOLDERS {
        for library in subject.list(folder, ".so").await? {
            let version = library
                .split_once("/libsystemd-shared-")
                .and_then(|(_, rest)| rest.get(..3)?.parse().ok());
            cgroups.systemd = cgroups.systemd.max(version);
        }
    }
    Ok(cgroups)
}

/// From the boot loader's entries, or from its settings where /boot is a file system that is not mounted.
async fn boot_arguments(subject: Subject<'_>) -> Result<String> {
    let line = |text: &str, starts: &[&str]| {
        text.lines()
            .find(|line| starts.contains(&line.split_whitespace().next().unwrap_or_default()))
            .map(str::to_owned)
    };
    let mut entries = subject.list("/boot/loader/entries", ".conf").await?;
    entries.retain(|path| !path.contains("rescue"));
    if let Some(entry) = entries.last() {
        let environment = subject.text("/boot/grub2/grubenv").await?;
        let shared = environment
            .lines()
            .find_map(|line| line.strip_prefix("kernelopts="))
            .unwrap_or_default();
        return Ok(line(&subject.text(entry).await?, &["options"])
            .unwrap_or_default()
            .replace("$kernelopts", shared));
    }
    for menu in ["/boot/grub/grub.cfg", "/boot/grub2/grub.cfg"] {
        if let Some(found) = line(
            &subject.text(menu).await?,
            &["linux", "linux16", "linuxefi"],
        ) {
            return Ok(found);
        }
    }
    let mut settings = subject.text("/etc/default/grub").await?;
    for path in subject.list("/etc/default/grub.d", ".cfg").await? {
        settings += &format!("\n{}", subject.text(&path).await?);
    }
    Ok(crate::lines(
        settings
            .lines()
            .filter(|line| line.starts_with("GRUB_CMDLINE_LINUX")),
    ))
}

/// Each version of the file has its own path to these keys, so they are looked for at any depth.
fn deep<'a>(item: &'a Item, key: &str) -> Option<&'a Item> {
    let table = item.as_table_like()?;
    table
        .get(key)
        .or_else(|| table.iter().find_map(|(_, inner)| deep(inner, key)))
}

pub fn disables_cri(document: &DocumentMut) -> bool {
    let mut names = document
        .get("disabled_plugins")
        .and_then(Item::as_array)
        .into_iter()
        .flatten();
    names.any(|name| {
        name.as_str()
            .is_some_and(|name| name.split('.').any(|part| part == "cri"))
    })
}

async fn containerd(subject: Subject<'_>) -> Result<Containerd> {
    let mut paths = vec![CONTAINERD_FILE.to_owned()];
    if subject.text(CONTAINERD_FILE).await?.contains("conf.d/") {
        paths.extend(subject.list("/etc/containerd/conf.d", ".toml").await?);
    }
    let mut found = Containerd::default();
    for path in paths {
        let document: DocumentMut = match subject.text(&path).await?.parse() {
            Ok(document) => document,
            Err(error) => {
                return Ok(Containerd {
                    unreadable: Some(format!("{path} is not TOML: {}", error.message())),
                    ..found
                });
            }
        };
        let all = document.as_item();
        let systemd_cgroup =
            deep(all, "runc").and_then(|runc| deep(runc, "SystemdCgroup")?.as_bool());
        let sandbox =
            deep(all, "sandbox_image").or_else(|| deep(all, "pinned_images")?.get("sandbox"));
        found.cri_disabled |= disables_cri(&document);
        found.systemd_cgroup = systemd_cgroup.unwrap_or(found.systemd_cgroup);
        found.sandbox_image = sandbox
            .and_then(Item::as_str)
            .map(Into::into)
            .or(found.sandbox_image);
    }
    Ok(found)
}

/// Of an image, only the record says what kubeadm would list, and only containerd's index what is there.
async fn images(
    subject: Subject<'_>,
    version: &Version,
    record: Option<Record>,
    containerd: &mut Containerd,
) -> Result<Option<Vec<(String, bool)>>> {
    let Subject::Running(host) = subject else {
        let index = subject.text(IMAGE_INDEX).await?;
        let needed = record
            .filter(|record| record.kube_version == *version)
            .map(|record| record.images);
        return Ok(needed.map(|names| {
            names
                .into_iter()
                .map(|name| (name.clone(), index.contains(&name)))
                .collect()
        }));
    };
    let listed = host
        .query(&["ctr", "--namespace=k8s.io", "images", "list", "--quiet"])
        .await
        .at("ctr")?;
    let Ok(held) = check(listed, "list its images")
        .map_err(|cause| containerd.silent = Some(cause.to_string()))
    else {
        return Ok(None);
    };
    let needed = needed_images(
        host,
        version,
        record.and_then(|record| record.image_repository).as_deref(),
    )
    .await
    .ok();
    let is_held = |name: &str| held.lines().any(|line| line == name);
    Ok(needed.map(|names| {
        names
            .into_iter()
            .map(|name| (name.clone(), is_held(&name)))
            .collect()
    }))
}
