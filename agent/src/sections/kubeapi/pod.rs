//! Editing the API server's manifest: its flags, and the files that they name.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::digest;

pub const FOLDER: &str = "/etc/kubernetes/refit";
const VOLUME: &str = "refit-files";

/// The manifest as it is being edited, and the files that go with it.
pub struct Pod {
    pub manifest: Value,
    pub files: Vec<(String, Vec<u8>)>,
}

fn entries(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn annotation(file: &str) -> String {
    format!("refit.dev/{file}")
}

impl Pod {
    pub fn new(manifest: Value) -> Self {
        Self {
            manifest,
            files: Vec::new(),
        }
    }

    pub fn container(&mut self) -> &mut Value {
        &mut self.manifest["spec"]["containers"][0]
    }

    pub fn flag(&self, name: &str) -> Option<String> {
        let (container, start) = (
            &self.manifest["spec"]["containers"][0],
            format!("--{name}="),
        );
        let words = entries(&container["command"]).chain(entries(&container["args"]));
        words
            .filter_map(|word| word.as_str()?.strip_prefix(&start))
            .last()
            .map(|value| value.replace("$$", "$"))
    }

    /// Their names.
    pub fn flags_starting_with(&self, start: &str) -> Vec<String> {
        let container = &self.manifest["spec"]["containers"][0];
        let words = entries(&container["command"]).chain(entries(&container["args"]));
        let names =
            words.filter_map(|word| Some(word.as_str()?.strip_prefix("--")?.split_once('=')?.0));
        names
            .filter(|name| name.starts_with(start))
            .map(Into::into)
            .collect()
    }

    pub fn set_flag(&mut self, name: &str, value: Option<impl ToString>) {
        let (value, start) = (value.map(|value| value.to_string()), format!("--{name}="));
        if self.flag(name) == value {
            return;
        }
        for list in ["args", "command"] {
            if let Some(words) = self.container().get_mut(list).and_then(Value::as_array_mut) {
                words.retain(|word| !word.as_str().is_some_and(|word| word.starts_with(&start)));
                // The kubelet would expand $(NAME) in a command.
                words.extend(
                    value
                        .iter()
                        .filter(|_| list == "command")
                        .map(|value| json!(start.clone() + &value.replace('$', "$$"))),
                );
            }
        }
    }

    pub fn host_path(&self, path: &str) -> String {
        let on_host = |mount: &Value| {
            let rest = path.strip_prefix(mount["mountPath"].as_str()?)?;
            let volume = entries(&self.manifest["spec"]["volumes"])
                .find(|volume| volume["name"] == mount["name"])?;
            Some(format!("{}{rest}", volume["hostPath"]["path"].as_str()?))
        };
        entries(&self.manifest["spec"]["containers"][0]["volumeMounts"])
            .find_map(on_host)
            .unwrap_or(path.into())
    }

    pub fn mount(&mut self, name: &str, path: &str, read_only: bool) {
        if entries(&self.container()["volumeMounts"]).any(|mount| mount["mountPath"] == path) {
            return;
        }
        let append = |list: &mut Value, entry| {
            *list = entries(list)
                .filter(|old| old["name"] != name)
                .cloned()
                .chain([entry])
                .collect()
        };
        append(
            &mut self.container()["volumeMounts"],
            json!({"name": name, "mountPath": path, "readOnly": read_only}),
        );
        append(
            &mut self.manifest["spec"]["volumes"],
            json!({"name": name, "hostPath": {"path": path, "type": "DirectoryOrCreate"}}),
        );
    }

    /// The digest in an annotation makes the kubelet restart the server when only the content changes.
    pub fn add_file(&mut self, flag: &str, name: &str, content: Vec<u8>) {
        let path = format!("{FOLDER}/{name}");
        self.mount(VOLUME, FOLDER, true);
        self.set_flag(flag, Some(&path));
        self.manifest["metadata"]["annotations"][annotation(name)] = digest(&content).into();
        self.files.push((path, content));
    }

    /// Undoes [`Self::add_file`] but for the flag. The folder stays mounted while any flag names a file in it.
    pub fn forget_file(&mut self, name: &str) {
        if let Some(Value::Object(annotations)) = self.manifest.pointer_mut("/metadata/annotations")
        {
            annotations.remove(&annotation(name));
        }
        let flags = self.flags_starting_with("");
        if flags
            .iter()
            .filter_map(|flag| self.flag(flag))
            .any(|value| value.starts_with(FOLDER))
        {
            return;
        }
        for list in ["/spec/containers/0/volumeMounts", "/spec/volumes"] {
            if let Some(Value::Array(entries)) = self.manifest.pointer_mut(list) {
                entries.retain(|entry| entry["name"] != VOLUME);
            }
        }
    }

    /// Whether the manifest was written for this content of the file.
    pub fn was_given(&self, name: &str, content: &[u8]) -> bool {
        self.manifest["metadata"]["annotations"][annotation(name)] == digest(content)
    }

    /// Edits a flag's comma-separated list, and keeps the entries that `wanted` does not name.
    pub fn set_list(
        &mut self,
        flag: &str,
        wanted: &BTreeMap<String, bool>,
        entry: impl Fn(&str, bool) -> Option<String>,
    ) {
        let old = self.flag(flag).unwrap_or_default();
        let mut list: Vec<String> = old
            .split(',')
            .filter(|it| !it.is_empty())
            .map(Into::into)
            .collect();
        for (name, on) in wanted {
            let entry = entry(name, *on);
            list.retain(|it| it.split('=').next() != Some(name) || Some(it) == entry.as_ref());
            list.extend(entry.filter(|entry| !list.contains(entry)));
        }
        if list.join(",") != old {
            self.set_flag(flag, Some(list.join(",")).filter(|list| !list.is_empty()));
        }
    }
}
