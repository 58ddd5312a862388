//! containerd's configuration file, and its registry mirrors.

mod document;
mod imports;
mod mirrors;

use refit_crds::node::{CgroupDriver, Runtime, table_keys};
use serde_json::{Value, json};

use crate::{
    change::{Effect, Impact},
    guard::Service,
    problem::{Result, failed},
    survey::Survey,
    systemd,
};
use document::{Document, cri};
use imports::Imports;

pub const FILE: &str = "/etc/containerd/config.toml";
const MIRRORS_FOLDER: &str = "/etc/containerd/certs.d";

pub async fn survey(survey: &mut Survey<'_>, runtime: &Runtime) -> Result {
    let mut document = Document::parse(&survey.text(FILE).await?, FILE)?;
    let imports = Imports::read(survey, &document).await?;
    let systemd_cgroup = cri(&["containerd", "runtimes", "runc", "options", "SystemdCgroup"]);
    let uses_systemd =
        |document: &Document| imports.effective(document, &systemd_cgroup) == Some(json!(true));
    let (old, used_systemd) = (document.to_string(), uses_systemd(&document));
    // The keys that the items set or remove.
    let mut stated = Vec::new();

    for section in &runtime.config_sections {
        let table = table_keys(&section.path);
        if !section.exist {
            document.remove(&table);
            stated.push(table.clone());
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
            stated.push(key);
        }
    }
    if let Some(image) = &runtime.pauseimage {
        document.set(&cri(&["sandbox_image"]), &json!(image))?;
        stated.push(cri(&["sandbox_image"]));
    }
    if let Some(driver) = runtime.cgroupdriver {
        // A runtime's table replaces the built-in one whole.
        let runtime_type = cri(&["containerd", "runtimes", "runc", "runtime_type"]);
        if document.get(&runtime_type).is_none() {
            document.set(&runtime_type, &json!("io.containerd.runc.v2"))?;
        }
        document.set(&systemd_cgroup, &json!(driver == CgroupDriver::Systemd))?;
        stated.push(systemd_cgroup.clone());
    }
    if runtime
        .registries
        .iter()
        .any(|mirror| mirror.state.is_present())
    {
        stated.push(use_mirrors_folder(&mut document, &imports)?);
    }
    for key in &stated {
        imports.check(&document, key)?;
    }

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
    let folder = mirrors_folder(&document, &imports);
    mirrors::survey(survey, &folder, &runtime.registries).await;
    Ok(())
}

/// The one folder that `config_path` names or should name, since some releases ignore a list.
fn mirrors_folder(document: &Document, imports: &Imports) -> String {
    let listed = imports.effective(document, &cri(&["registry", "config_path"]));
    let listed = listed.as_ref().and_then(Value::as_str).unwrap_or_default();
    let first = listed.split(':').next();
    let first = first.filter(|first| {
        first.starts_with('/') && !listed.split(':').any(|it| it == MIRRORS_FOLDER)
    });
    first.unwrap_or(MIRRORS_FOLDER).into()
}

/// Sets `config_path`, and returns its key.
fn use_mirrors_folder(document: &mut Document, imports: &Imports) -> Result<Vec<String>> {
    let old_style = imports.effective(document, &cri(&["registry", "mirrors"]));
    if old_style.is_some_and(|table| table != json!({})) {
        return failed(format!(
            "{FILE} or an import has registry.mirrors, which rules out config_path; remove that table with exist: false"
        ));
    }
    let key = cri(&["registry", "config_path"]);
    document.set(&key, &json!(mirrors_folder(document, imports)))?;
    Ok(key)
}

/// The mirrors that an item once gave and none lists now.
pub async fn left_behind(survey: &Survey<'_>) -> Result<Vec<String>> {
    let document = Document::parse(&survey.text(FILE).await?, FILE)?;
    let imports = Imports::read(survey, &document).await?;
    mirrors::left_behind(survey, &mirrors_folder(&document, &imports)).await
}
