//! config.toml, addressed by the keys of any of its versions. Comments and order are kept.

use serde_json::Value as Json;
use toml_edit::{DocumentMut, InlineTable, Item, Table, TableLike, Value};

use crate::problem::{Result, failed};

const CRI: &str = "io.containerd.grpc.v1.cri";
const RUNTIME: &str = "io.containerd.cri.v1.runtime";
const IMAGES: &str = "io.containerd.cri.v1.images";

/// Where version 3 moved the keys of the CRI plugin: the old start, the plugin, the new start. The first match wins.
const MOVES: [(&[&str], &str, &[&str]); 16] = [
    (&["sandbox_image"], IMAGES, &["pinned_images", "sandbox"]),
    (&["containerd", "snapshotter"], IMAGES, &["snapshotter"]),
    (
        &["containerd", "disable_snapshot_annotations"],
        IMAGES,
        &["disable_snapshot_annotations"],
    ),
    (
        &["containerd", "discard_unpacked_layers"],
        IMAGES,
        &["discard_unpacked_layers"],
    ),
    (&["registry"], IMAGES, &["registry"]),
    (&["image_decryption"], IMAGES, &["image_decryption"]),
    (
        &["max_concurrent_downloads"],
        IMAGES,
        &["max_concurrent_downloads"],
    ),
    (
        &["image_pull_progress_timeout"],
        IMAGES,
        &["image_pull_progress_timeout"],
    ),
    (
        &["image_pull_with_sync_fs"],
        IMAGES,
        &["image_pull_with_sync_fs"],
    ),
    (&["stats_collect_period"], IMAGES, &["stats_collect_period"]),
    (&["disable_tcp_service"], CRI, &["disable_tcp_service"]),
    (&["stream_server_address"], CRI, &["stream_server_address"]),
    (&["stream_server_port"], CRI, &["stream_server_port"]),
    (&["stream_idle_timeout"], CRI, &["stream_idle_timeout"]),
    (&["enable_tls_streaming"], CRI, &["enable_tls_streaming"]),
    (&[], RUNTIME, &[]),
];
/// Keys of a runtime that containerd 2.0 dropped.
const DROPPED: [&str; 3] = ["runtime_engine", "runtime_root", "CriuPath"];

/// A key of the CRI plugin, as version 2 spells it.
pub fn cri(rest: &[&str]) -> Vec<String> {
    ["plugins", CRI]
        .iter()
        .chain(rest)
        .map(|key| key.to_string())
        .collect()
}

pub struct Document {
    toml: DocumentMut,
    version: i64,
}

impl std::fmt::Display for Document {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.toml.fmt(formatter)
    }
}

/// The error leaves the text out, since it may hold a password.
pub fn parse_toml(text: &str, path: &str) -> Result<DocumentMut> {
    text.parse().or_else(|error: toml_edit::TomlError| {
        failed(format!("{path} is not TOML: {}", error.message()))
    })
}

impl Document {
    pub fn parse(text: &str, path: &str) -> Result<Self> {
        let mut toml = parse_toml(text, path)?;
        if toml.is_empty() {
            toml["version"] = toml_edit::value(2);
        }
        let version = toml.get("version").and_then(Item::as_integer).unwrap_or(1);
        Ok(Self { toml, version })
    }

    /// A file that this one imports. Without a version of its own, it is taken to spell keys as this one does.
    pub fn import(&self, text: &str, path: &str) -> Result<Self> {
        let toml = parse_toml(text, path)?;
        let version = toml.get("version").and_then(Item::as_integer);
        let version = version.unwrap_or(self.version);
        Ok(Self { toml, version })
    }

    pub fn value(&self, key: &[String]) -> Option<Json> {
        self.get(key).map(to_json)
    }

    /// Whether the file has the table, such as a plugin's, that `key` lies in two levels down.
    pub fn has_section_of(&self, key: &[String]) -> bool {
        match self.translate(key)[..] {
            [kind, name, ..] => self.toml.get(kind).and_then(|it| it.get(name)).is_some(),
            _ => false,
        }
    }

    /// The key as this file's version spells it. containerd would only warn about another spelling.
    fn translate<'a>(&self, key: &'a [String]) -> Vec<&'a str> {
        let key: Vec<&str> = key.iter().map(String::as_str).collect();
        let ["plugins", plugin @ (CRI | RUNTIME | IMAGES), rest @ ..] = &key[..] else {
            return key;
        };
        let old_name = if self.version < 2 { "cri" } else { CRI };
        let moved =
            MOVES.iter().find_map(
                |(old, home, new)| match (self.version >= 3, *plugin == CRI) {
                    (true, true) => {
                        Some([&["plugins", home], *new, rest.strip_prefix(*old)?].concat())
                    }
                    (false, false) if home == plugin => {
                        Some([&["plugins", old_name], *old, rest.strip_prefix(*new)?].concat())
                    }
                    (false, true) => Some([&["plugins", old_name], rest].concat()),
                    _ => None,
                },
            );
        moved.unwrap_or(key)
    }

    pub fn get(&self, key: &[String]) -> Option<&Item> {
        self.translate(key)
            .iter()
            .try_fold(self.toml.as_item(), |item, name| item.get(name))
    }

    fn table(&mut self, path: &[&str]) -> Result<&mut dyn TableLike> {
        let mut table: &mut dyn TableLike = self.toml.as_table_mut();
        for (depth, name) in path.iter().enumerate() {
            if !table.contains_key(name) {
                let mut new = Table::new();
                new.set_implicit(depth + 1 < path.len());
                table.insert(name, Item::Table(new));
            }
            match table.get_mut(name).and_then(Item::as_table_like_mut) {
                Some(inner) => table = inner,
                None => {
                    return failed(format!(
                        "{} is a value, not a table",
                        path[..=depth].join(".")
                    ));
                }
            }
        }
        Ok(table)
    }

    pub fn add_table(&mut self, key: &[String]) -> Result {
        self.table(&self.translate(key)).map(drop)
    }

    pub fn set(&mut self, key: &[String], value: &Json) -> Result {
        let path = self.translate(key);
        let Some((name, table)) = path.split_last() else {
            return Ok(());
        };
        let is_dropped = self.version >= 3 && table.contains(&"runtimes") && DROPPED.contains(name);
        if is_dropped || self.get(key).is_some_and(|item| to_json(item) == *value) {
            return Ok(());
        }
        let Some(value) = to_toml(value) else {
            return failed(format!("TOML cannot hold the value of {name}"));
        };
        match self.table(table)? {
            table if !table.contains_key(name) => drop(table.insert(name, Item::Value(value))),
            // Assigning keeps the comment above the key.
            table => table
                .get_mut(name)
                .into_iter()
                .for_each(|item| *item = Item::Value(value.clone())),
        }
        Ok(())
    }

    pub fn remove(&mut self, key: &[String]) {
        let path = self.translate(key);
        if let Some((name, table)) = path.split_last().filter(|_| self.get(key).is_some())
            && let Ok(table) = self.table(table)
        {
            table.remove(name);
        }
    }
}

fn to_toml(value: &Json) -> Option<Value> {
    Some(match value {
        Json::Null => return None,
        Json::Bool(value) => (*value).into(),
        Json::Number(number) if number.is_f64() => number.as_f64()?.into(),
        Json::Number(number) => number.as_i64()?.into(),
        Json::String(text) => text.into(),
        Json::Array(entries) => Value::Array(entries.iter().map(to_toml).collect::<Option<_>>()?),
        Json::Object(fields) => fields
            .iter()
            .map(|(key, value)| Some((key, to_toml(value)?)))
            .collect::<Option<InlineTable>>()?
            .into(),
    })
}

fn to_json(item: &Item) -> Json {
    if let Some(table) = item.as_table_like() {
        return table
            .iter()
            .map(|(key, item)| (key, to_json(item)))
            .collect();
    }
    match item.as_value() {
        Some(Value::String(text)) => text.value().as_str().into(),
        Some(Value::Integer(number)) => (*number.value()).into(),
        Some(Value::Float(number)) => (*number.value()).into(),
        Some(Value::Boolean(value)) => (*value.value()).into(),
        Some(Value::Array(entries)) => entries
            .iter()
            .map(|entry| to_json(&Item::Value(entry.clone())))
            .collect(),
        _ => Json::Null,
    }
}
