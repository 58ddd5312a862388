//! kubeadm's folder of patches: `target[suffix][+type].extension`, in the order of the names.

use serde_json::Value;

use crate::host::files::Files;

pub fn apply(
    files: &Files,
    folder: &str,
    target: &str,
    manifest: &mut Value,
) -> Result<(), String> {
    if !files.exists(folder) {
        return Err(format!("could not list patch files for path {folder:?}"));
    }
    for name in files
        .list(folder)
        .iter()
        .filter(|name| name.starts_with(target))
    {
        let Some(stem) = name.strip_suffix(".json").or(name.strip_suffix(".yaml")) else {
            continue;
        };
        let text = files.text(&format!("{folder}/{name}")).unwrap_or_default();
        let patch: Value = serde_saphyr::from_str(&text)
            .map_err(|_| format!("could not convert {name} to JSON"))?;
        match stem.split_once('+').map_or("strategic", |(_, kind)| kind) {
            "strategic" => merge(manifest, &patch, "", true),
            "merge" => merge(manifest, &patch, "", false),
            "json" => {
                let mut operations = patch
                    .as_array()
                    .ok_or(format!("{name} is not a list"))?
                    .iter();
                operations
                    .try_for_each(|it| add(manifest, it))
                    .ok_or(format!("could not apply {name}"))?;
            }
            _ => return Err(format!("unknown patch type in {name}")),
        }
    }
    Ok(())
}

/// Of JSON Patch, only `add` is modelled.
fn add(manifest: &mut Value, operation: &Value) -> Option<()> {
    let (parent, last) = operation["path"]
        .as_str()
        .filter(|_| operation["op"] == "add")?
        .rsplit_once('/')?;
    match (manifest.pointer_mut(parent)?, last) {
        (Value::Array(list), "-") => list.push(operation["value"].clone()),
        (Value::Object(fields), key) => drop(fields.insert(key.into(), operation["value"].clone())),
        _ => return None,
    }
    Some(())
}

/// A list is replaced, unless the patch is strategic and the Pod's schema gives the list a merge key.
fn merge(old: &mut Value, patch: &Value, field: &str, strategic: bool) {
    let key = match field {
        "containers" | "volumes" | "env" if strategic => Some("name"),
        "volumeMounts" if strategic => Some("mountPath"),
        _ => None,
    };
    match (old, patch, key) {
        (Value::Object(old), Value::Object(patch), _) => {
            for (name, value) in patch {
                merge(
                    old.entry(name).or_insert(Value::Null),
                    value,
                    name,
                    strategic,
                );
            }
            old.retain(|_, value| !value.is_null());
        }
        (Value::Array(old), Value::Array(patch), Some(key)) => {
            for entry in patch {
                match old.iter_mut().find(|other| other[key] == entry[key]) {
                    Some(other) => merge(other, entry, "", strategic),
                    None => old.insert(0, entry.clone()),
                }
            }
        }
        (old, ..) => *old = patch.clone(),
    }
}
