//! containerd's configuration file, and its registry mirrors.

mod document;
mod mirrors;

use refit_crds::node::{CgroupDriver, Runtime, table_keys};
use serde_json::json;

use crate::{
    change::{Effect, Impact},
    guard::Service,
    problem::{Result, failed},
    survey::Survey,
    systemd,
};
use document::{Document, cri};

const FILE: &str = "/etc/containerd/config.toml";
const MIRRORS_FOLDER: &str = "/etc/containerd/certs.d";

pub async fn survey(survey: &mut Survey<'_>, runtime: &Runtime) -> Result {
    let mut document = Document::parse(&survey.text(FILE).await?, FILE)?;
    let systemd_cgroup = cri(&["containerd", "runtimes", "runc", "options", "SystemdCgroup"]);
    let uses_systemd = |document: &Document| {
        document
            .get(&systemd_cgroup)
            .and_then(|item| item.as_bool())
            == Some(true)
    };
    let (old, used_systemd) = (document.to_string(), uses_systemd(&document));

    for section in &runtime.config_sections {
        let table = table_keys(&section.path);
        if !section.exist {
            document.remove(&table);
        } else if section.params.is_empty() {
            document.add_table(&table)?;
        }
        for param in section.params.iter().filter(|_| section.exist) {
            let key = [&table[..], std::slice::from_ref(&param.key)].concat();
            if param.exist {
                document.set(&key, &param.value)?
            } else {
                document.remove(&key)
            }
        }
    }
    if let Some(image) = &runtime.pauseimage {
        document.set(&cri(&["sandbox_image"]), &json!(image))?;
    }
    if let Some(driver) = runtime.cgroupdriver {
        // A runtime's table replaces the built-in one whole.
        let runtime_type = cri(&["containerd", "runtimes", "runc", "runtime_type"]);
        if document.get(&runtime_type).is_none() {
            document.set(&runtime_type, &json!("io.containerd.runc.v2"))?;
        }
        document.set(&systemd_cgroup, &json!(driver == CgroupDriver::Systemd))?;
    }
    let folder = if runtime.registries.is_empty() {
        None
    } else {
        Some(mirrors_folder(&mut document)?)
    };

    if document.to_string() != old {
        let mut impact = Impact::restarting(Service::Containerd);
        // Pods that run already stay in the cgroups of the other driver.
        if uses_systemd(&document) != used_systemd
            && systemd::find(survey.host, "kubelet")
                .await?
                .is_some_and(|unit| unit.active_state == "active")
        {
            impact.effects.push(Effect::Reboot(None));
        }
        survey.edit(FILE, &document.to_string(), &impact).await?;
    }
    if let Some(folder) = folder {
        mirrors::survey(survey, &folder, &runtime.registries).await;
    }
    Ok(())
}

/// Makes `config_path` one folder, since some releases ignore a list, and returns it.
fn mirrors_folder(document: &mut Document) -> Result<String> {
    let old_style = document
        .get(&cri(&["registry", "mirrors"]))
        .and_then(|item| item.as_table_like());
    if old_style.is_some_and(|table| !table.is_empty()) {
        return failed(format!(
            "{FILE} has registry.mirrors, which rules out config_path; remove that table with exist: false"
        ));
    }
    let key = cri(&["registry", "config_path"]);
    let listed = document
        .get(&key)
        .and_then(|item| item.as_str())
        .unwrap_or_default();
    let first = listed
        .split(':')
        .next()
        .filter(|first| first.starts_with('/') && !listed.contains(MIRRORS_FOLDER));
    let folder = first.unwrap_or(MIRRORS_FOLDER).to_owned();
    document.set(&key, &json!(folder))?;
    Ok(folder.trim_end_matches('/').into())
}
