//! kubeadm writes the API server's manifest anew. These patches give it the items' settings from the start.
//!
//! They are read off the present manifest, which also has the settings of items that were deleted since. Without its
//! encryption flag, for one, the new server could not read a Secret.

use refit_crds::node::{Config, KubeApi, upgrade::Order};
use refit_planner::node::retired::Retired;
use serde_json::{Map, Value, json};

use super::kubeadm::proxy_of;
use crate::{
    host::{Attributes, Host, Kind},
    install::run,
    problem::{At, Result, failed},
    static_pod::{self, API_SERVER},
};

/// Names and contents.
type Files = Vec<(String, Vec<u8>)>;

/// The patches that the node was created with, and ours.
pub async fn gather(host: &dyn Host, order: &Order, config: &Config) -> Result<Files> {
    let mut files = Files::new();
    if let Some(folder) = &order.patches {
        if !folder.starts_with('/')
            || host
                .inspect(folder)
                .await
                .at(folder)?
                .is_none_or(|it| it.kind != Kind::Folder)
        {
            return failed(format!(
                "the node has no folder {folder}, where its kubeadm patches should be"
            ));
        }
        for name in host.list(folder).await.at(folder)? {
            let path = format!("{folder}/{name}");
            if host
                .inspect(&path)
                .await
                .at(&path)?
                .is_some_and(|entry| entry.kind == Kind::File)
            {
                files.extend(
                    host.read(&path)
                        .await
                        .at(&path)?
                        .map(|content| (name, content)),
                );
            }
        }
    }
    if let Some(manifest) = static_pod::read(host, API_SERVER).await? {
        let api = config.kubeapi.clone().unwrap_or_default();
        let retired = Retired::by(order.version.minor());
        let flags = kept_flags(&manifest, &api).into_iter();
        let flags: Vec<_> = flags
            .filter_map(|flag| without_retired(flag, retired))
            .collect();
        // A strategic patch would replace the whole command. Of two flags the last one counts.
        let append =
            |flag| json!({"op": "add", "path": "/spec/containers/0/command/-", "value": flag});
        let patches = [
            ("strategic", kept_fields(&manifest, &api, &flags)),
            ("json", flags.iter().map(append).collect()),
        ];
        // kubeadm goes by the order of the names, in which a tilde comes last.
        files.extend(patches.map(|(kind, patch)| {
            (
                format!("{API_SERVER}~refit+{kind}.json"),
                patch.to_string().into(),
            )
        }));
    }
    Ok(files)
}

pub async fn write(host: &dyn Host, folder: &str, files: Files) -> Result {
    run(host, "remove old patches", &[&["rm", "-rf", folder]]).await?;
    host.make_folder(folder, Attributes::PRIVATE_FOLDER)
        .await
        .at(folder)?;
    for (name, content) in files {
        let path = format!("{folder}/{name}");
        host.write(&path, &content, Attributes::PRIVATE_FILE)
            .await
            .at(&path)?;
    }
    Ok(())
}

fn entries(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

/// The last of each flag that an item can set.
fn kept_flags<'a>(manifest: &'a Value, api: &KubeApi) -> Vec<&'a str> {
    let is_kept = |name: &str| match name {
        // Their entries come and go with versions, so only an item that still exists keeps them.
        "--enable-admission-plugins" | "--disable-admission-plugins" => {
            !api.admissionplugins.is_empty()
        }
        "--feature-gates" => !api.feature_gates.is_empty(),
        _ => ["--oidc-", "--audit-", "--encryption-provider-"]
            .iter()
            .any(|start| name.starts_with(start)),
    };
    let container = &manifest["spec"]["containers"][0];
    let words = entries(&container["command"])
        .chain(entries(&container["args"]))
        .filter_map(Value::as_str);
    let named = words
        .filter_map(|word| Some((word.split_once('=')?.0, word)))
        .filter(|(name, _)| is_kept(name));
    named
        .collect::<std::collections::BTreeMap<_, _>>()
        .into_values()
        .collect()
}

/// The flag without the gates and plugins that an earlier item left in it and the new server would refuse.
fn without_retired(flag: &str, retired: Retired) -> Option<String> {
    let (name, list) = flag.split_once('=')?;
    let is_retired = match name {
        "--feature-gates" => Retired::has_gate_entry,
        _ if name.ends_with("-admission-plugins") => Retired::has_admission_plugin,
        _ => return Some(flag.into()),
    };
    let kept: Vec<_> = list
        .split(',')
        .filter(|entry| !is_retired(retired, entry))
        .collect();
    (!kept.is_empty()).then(|| format!("{name}={}", kept.join(",")))
}

/// The volumes that `flags` need, the digests of their files, the proxy, and what items set outside the command.
fn kept_fields(manifest: &Value, api: &KubeApi, flags: &[String]) -> Value {
    let (spec, container) = (&manifest["spec"], &manifest["spec"]["containers"][0]);
    let paths: Vec<_> = flags
        .iter()
        .filter_map(|flag| Some(std::path::Path::new(flag.split_once('=')?.1)))
        .collect();
    let is_needed = |mount: &&Value| {
        mount["mountPath"]
            .as_str()
            .is_some_and(|at| paths.iter().any(|path| path.starts_with(at)))
    };
    let mounts: Vec<_> = entries(&container["volumeMounts"])
        .filter(is_needed)
        .collect();
    let is_mounted = |volume: &&Value| mounts.iter().any(|mount| mount["name"] == volume["name"]);
    let volumes: Vec<_> = entries(&spec["volumes"]).filter(is_mounted).collect();
    let mut annotations: Map<_, _> = manifest["metadata"]["annotations"]
        .as_object()
        .cloned()
        .unwrap_or_default();
    annotations.retain(|key, _| key.starts_with("refit.dev/"));

    let mut patch = json!({
        "metadata": {"annotations": annotations},
        "spec": {"containers": [{"name": container["name"], "volumeMounts": mounts}], "volumes": volumes},
    });
    for (kind, amounts) in json!(api.resources).as_object().into_iter().flatten() {
        for resource in amounts.as_object().into_iter().flat_map(Map::keys) {
            patch["spec"]["containers"][0]["resources"][kind][resource] =
                container["resources"][kind][resource].clone();
        }
    }
    let proxy = proxy_of(manifest);
    if !proxy.is_empty() {
        let entries = proxy
            .iter()
            .map(|(name, value)| json!({"name": name, "value": value}));
        patch["spec"]["containers"][0]["env"] = entries.collect();
    }
    if let Some(class) = &api.priority_class_name {
        patch["spec"]["priorityClassName"] = json!(class);
    }
    if let Some(priority) = api.priority {
        patch["spec"]["priority"] = json!(priority);
    }
    patch
}
