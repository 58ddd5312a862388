//! Files and folders.

use refit_crds::node::{Disruption, File, FileKind};

use super::{systemdunits, users};
use crate::{
    change::{Effect, Impact, Script},
    guard::Service,
    host::{Attributes, Kind, STATE_FOLDER},
    problem::{At, Result, failed},
    static_pod::{self, API_SERVER, CONTROL_PLANE},
    survey::Survey,
};

const OUT_OF_BOUNDS: [&str; 4] = ["/proc", "/sys", "/dev", STATE_FOLDER];

/// The starts of the paths without which a node does not boot or run. Of these, only what an item made is removed.
const VITAL: [&str; 12] = [
    "/boot/",
    "/etc/containerd/config.toml",
    "/etc/fstab",
    "/etc/group",
    "/etc/kubernetes/kubelet.conf",
    "/etc/kubernetes/pki/",
    "/etc/passwd",
    "/etc/shadow",
    "/var/lib/etcd/",
    "/var/lib/kubelet/config.yaml",
    "/var/lib/kubelet/kubeadm-flags.env",
    "/var/lib/kubelet/pki/",
];

/// The starts of the paths that a service reads when it starts.
const READ_AT_START: [(&str, Service); 10] = [
    ("/etc/containerd/config.toml", Service::Containerd),
    ("/etc/containerd/conf.d/", Service::Containerd),
    (
        "/etc/systemd/system/containerd.service",
        Service::Containerd,
    ),
    ("/etc/default/kubelet", Service::Kubelet),
    ("/etc/sysconfig/kubelet", Service::Kubelet),
    ("/etc/systemd/system/kubelet.service", Service::Kubelet),
    ("/etc/kubernetes/kubelet.conf.d/", Service::Kubelet),
    ("/var/lib/kubelet/config.yaml", Service::Kubelet),
    ("/var/lib/kubelet/kubeadm-flags.env", Service::Kubelet),
    ("/var/lib/kubelet/kubelet.conf.d/", Service::Kubelet),
];

pub async fn survey(survey: &mut Survey<'_>, file: &File) -> Result {
    let path = file.path.as_str();
    if let Some(area) = OUT_OF_BOUNDS
        .iter()
        .find(|area| std::path::Path::new(path).starts_with(area))
    {
        return failed(format!("nothing is written under {area}"));
    }
    if file.state.is_absent() {
        return remove(survey, path).await;
    }
    let existing = survey.reach(path).await?;
    let mut attributes = match (existing, file.kind) {
        (Some(entry), _) => entry.attributes,
        (None, FileKind::Directory) => Attributes::FOLDER,
        (None, FileKind::File) => Attributes::FILE,
    };
    match &file.mode {
        Some(mode) => {
            attributes.mode =
                u32::from_str_radix(mode, 8).or_else(|_| failed("the mode is not octal"))?
        }
        None if file.is_secret() => attributes.mode &= 0o700,
        None => {}
    }
    if let Some(owner) = &file.owner {
        attributes.uid = users::id(survey, "/etc/passwd", owner).await?;
    }
    if let Some(group) = &file.group {
        attributes.gid = users::id(survey, "/etc/group", group).await?;
    }
    if file.kind == FileKind::Directory {
        if attributes.mode & 0o111 == 0 {
            survey.warn(format!(
                "only root can enter a folder of mode {:04o}",
                attributes.mode
            ));
        }
        return survey.folder(path, attributes).await;
    }
    let content = match &file.content {
        Some(content) => content.expose().into(),
        None if existing
            .is_some_and(|entry| entry.kind == Kind::File && entry.attributes != attributes) =>
        {
            survey.read(path).await?.unwrap_or_default()
        }
        None if existing.is_some_and(|entry| entry.kind == Kind::File) => return Ok(()),
        None => Vec::new(),
    };
    let impact = Impact {
        shown: file.is_secret().then_some(false),
        ..impact_of(path)
    };
    survey
        .write(path, &content, attributes, &impact)
        .await
        .map(drop)
}

async fn remove(survey: &mut Survey<'_>, path: &str) -> Result {
    let (folder, name) = path.rsplit_once('/').unwrap_or_default();
    // Only its folder shows a link that leads nowhere.
    let names = survey.host.list(&format!("{folder}/")).await.at(folder)?;
    if names.iter().any(|found| found == name) {
        check_removable(survey, path).await?;
        // A unit can be stopped and disabled only while systemd still has its file.
        for unit in &survey.config.systemdunits {
            let is_its_file =
                [unit.name.clone(), format!("{}.service", unit.name)].contains(&name.into());
            if is_its_file && folder.ends_with("/systemd/system") {
                systemdunits::survey(survey, unit).await?;
            }
        }
        let impact = impact_of(path);
        if !survey.remove_link(path, &impact).await? {
            match survey.inspect(path).await?.map(|entry| entry.kind) {
                Some(Kind::Folder) if survey.empties(path).await? => survey.remove_folder(path),
                Some(Kind::Folder) => {
                    return failed(format!(
                        "{path} is not empty; state what is in it absent too"
                    ));
                }
                Some(Kind::Special) => return failed(format!("{path} is not a regular file")),
                Some(Kind::File) | None => survey.remove(path, &impact).await?,
            }
        }
    }
    survey.prune(folder).await
}

async fn check_removable(survey: &Survey<'_>, path: &str) -> Result {
    let is_vital =
        |start: &&str| path == *start || (start.ends_with('/') && path.starts_with(start));
    let is_manifest = CONTROL_PLANE
        .iter()
        .any(|name| static_pod::path(name) == path);
    if is_manifest || (VITAL.iter().any(is_vital) && !survey.journal.ledger.made.contains(path)) {
        return failed(format!("the node needs {path}"));
    }
    // The server would run on, and fail only at its next start.
    let manifest = survey.text(&static_pod::path(API_SERVER)).await?;
    let mut words = manifest.split([' ', '\n', '"', '\'', '=']);
    if words.any(|word| word == path) {
        return failed(format!("the API server's manifest names {path}"));
    }
    Ok(())
}

fn impact_of(path: &str) -> Impact {
    if CONTROL_PLANE
        .iter()
        .any(|name| static_pod::path(name) == path)
    {
        return Impact {
            risks: Some(Service::ApiServer),
            disruption: Some(Disruption::Restart),
            ..Impact::default()
        };
    }
    let reader = READ_AT_START
        .iter()
        .find(|(start, _)| path.starts_with(start));
    let mut impact =
        reader.map_or_else(Impact::default, |(_, service)| Impact::restarting(*service));
    if path.contains("/systemd/system/") {
        impact.effects.push(Effect::Run(Script::new(
            "reload systemd's units",
            "systemctl daemon-reload",
        )));
    }
    impact
}
