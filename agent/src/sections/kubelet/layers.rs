//! The kubelet's configuration files: the main one, and over it the drop-ins in the order of their names.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::{problem::Result, static_pod::parse_yaml, survey::Survey};

pub const MAIN_FILE: &str = "/var/lib/kubelet/config.yaml";
/// Refit's drop-in. It takes the second name once another file would win over the first.
const OWN_NAMES: [&str; 2] = ["99-refit.conf", "zz-refit.conf"];

pub struct Layers {
    main: Value,
    /// By path.
    drop_ins: BTreeMap<String, Value>,
    pub own_paths: [String; 2],
}

/// As the kubelet merges a drop-in, which is a JSON merge patch.
pub fn overlay(config: &mut Value, patch: &Value) {
    let Some(fields) = patch.as_object() else {
        *config = patch.clone();
        return;
    };
    if !config.is_object() {
        *config = json!({});
    }
    for (key, value) in fields {
        match config.as_object_mut() {
            Some(old) if value.is_null() => drop(old.remove(key)),
            _ => overlay(&mut config[key], value),
        }
    }
}

fn merged<'a>(layers: impl IntoIterator<Item = &'a Value>) -> Value {
    let mut config = json!({});
    layers
        .into_iter()
        .for_each(|layer| overlay(&mut config, layer));
    config
}

async fn read(survey: &Survey<'_>, path: &str) -> Result<Value> {
    let parsed = parse_yaml(&survey.read(path).await?.unwrap_or_default(), path);
    Ok(parsed.ok().filter(Value::is_object).unwrap_or(json!({})))
}

impl Layers {
    pub async fn read(survey: &Survey<'_>, folder: &str) -> Result<Self> {
        let mut drop_ins = BTreeMap::new();
        for path in survey.list(folder).await? {
            if path.ends_with(".conf") {
                drop_ins.insert(path.clone(), read(survey, &path).await?);
            }
        }
        Ok(Self {
            main: read(survey, MAIN_FILE).await?,
            drop_ins,
            own_paths: OWN_NAMES.map(|name| format!("{folder}/{name}")),
        })
    }

    pub fn has(&self, path: &str) -> bool {
        self.drop_ins.contains_key(path)
    }

    /// What Refit's drop-in holds.
    pub fn own(&self) -> Value {
        merged(
            self.own_paths
                .iter()
                .filter_map(|path| self.drop_ins.get(path)),
        )
    }

    /// What the files add up to now.
    pub fn current(&self, reads_drop_ins: bool) -> Value {
        let drop_ins = self.drop_ins.values().filter(|_| reads_drop_ins);
        merged([&self.main].into_iter().chain(drop_ins))
    }

    /// What they would add up to with `own` at `path`, as Refit's only drop-in.
    pub fn with(&self, path: &String, own: &Value) -> Value {
        let mut drop_ins = BTreeMap::from_iter(&self.drop_ins);
        drop_ins.retain(|path, _| !self.own_paths.contains(path));
        drop_ins.insert(path, own);
        merged([&self.main].into_iter().chain(drop_ins.into_values()))
    }
}
