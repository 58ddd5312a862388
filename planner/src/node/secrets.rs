//! Which values are secret, how they are read from Secrets, and how they are kept out of sight.

use std::collections::BTreeMap;

use base64::{Engine, engine::general_purpose::STANDARD};
use k8s_openapi::api::core::v1::Secret;
use kube::ResourceExt;
use refit_crds::{
    node::{Config, REDACTED, Sensitive},
    wording::{Text, text},
};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::digest::short_digest;

/// The Secrets that items may name.
#[derive(Clone, Default)]
pub struct Secrets(BTreeMap<String, Secret>);

impl FromIterator<Secret> for Secrets {
    fn from_iter<I: IntoIterator<Item = Secret>>(secrets: I) -> Self {
        Self(
            secrets
                .into_iter()
                .map(|secret| (secret.name_any(), secret))
                .collect(),
        )
    }
}

impl Secrets {
    /// Adds, replaces or removes one.
    pub fn set(&mut self, name: &str, secret: Option<Secret>) {
        match secret {
            Some(secret) => self.0.insert(name.into(), secret),
            None => self.0.remove(name),
        };
    }

    /// As they would be once these were applied, which keeps each one's UID.
    pub fn after_applying(&self, applied: Vec<Secret>) -> Self {
        let mut all = self.clone();
        for mut secret in applied {
            let name = secret.name_any();
            secret.metadata.uid = self.0.get(&name).and_then(ResourceExt::uid);
            all.0.insert(name, secret);
        }
        all
    }

    /// The text that `reference` names, and its Secret's UID.
    fn read(&self, reference: &Value) -> Result<(String, String), Text> {
        let [name, key] =
            ["name", "key"].map(|field| reference[field].as_str().unwrap_or_default());
        let secret = self
            .0
            .get(name)
            .ok_or_else(|| text!("there is no Secret {name}", name))?;
        let written = secret
            .string_data
            .as_ref()
            .and_then(|data| data.get(key))
            .map(|text| text.as_bytes());
        let stored = secret
            .data
            .as_ref()
            .and_then(|data| data.get(key))
            .map(|bytes| bytes.0.as_slice());
        let bytes = written
            .or(stored)
            .ok_or_else(|| text!("Secret {name} has no key {key}", name, key))?;
        let text = str::from_utf8(bytes)
            .map_err(|_| text!("key {key} of Secret {name} is not UTF-8 text", key, name))?;
        Ok((text.into(), secret.uid().unwrap_or_default()))
    }
}

/// The secret values of a configuration, in the order of [`places`].
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Hidden(Vec<Sensitive>);

impl Hidden {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Puts the values back into the configuration from which they were taken.
    pub fn reveal(&self, config: &Config) -> Result<Config, String> {
        let mut config = config.clone();
        let places = places(&mut config);
        if places.len() != self.0.len() {
            return Err(format!(
                "the configuration needs {} secret values, and {} came",
                places.len(),
                self.0.len()
            ));
        }
        places
            .into_iter()
            .zip(&self.0)
            .for_each(|(place, value)| *place = value.clone());
        Ok(config)
    }
}

/// The secret values in a revealed configuration, for whoever must keep them out of messages.
pub fn values(config: &Config) -> Vec<Sensitive> {
    hide(config).1.0
}

/// The configuration with its secret values redacted, and those values.
pub fn hide(config: &Config) -> (Config, Hidden) {
    let mut config = config.clone();
    let values = places(&mut config)
        .into_iter()
        .map(|place| std::mem::replace(place, REDACTED.into()))
        .collect();
    (config, Hidden(values))
}

fn places(config: &mut Config) -> Vec<&mut Sensitive> {
    let files = config
        .files
        .iter_mut()
        .filter(|file| file.is_secret())
        .filter_map(|file| file.content.as_mut());
    let registries = config
        .runtimecfg
        .iter_mut()
        .flat_map(|runtime| &mut runtime.registries);
    let headers = config
        .kubelet
        .iter_mut()
        .flat_map(|kubelet| kubelet.static_pod_url_header.values_mut());
    let encryption = config
        .kubeapi
        .iter_mut()
        .filter_map(|api| api.encryption.as_mut()?.config.as_mut());
    files
        .chain(registries.filter_map(|registry| registry.license.as_mut()))
        .chain(headers)
        .chain(encryption)
        .collect()
}

/// Puts the `stored` spec's secret values where an edited spec still has [`REDACTED`].
pub fn restore(edited: &mut Value, stored: &Value) -> Result<(), String> {
    let fill = |place: Option<&mut Value>, value: &Value, name: &str| match place
        .filter(|place| **place == REDACTED)
    {
        Some(place) if value.is_string() => {
            *place = value.clone();
            Ok(())
        }
        Some(_) => Err(format!(
            "{name} has no stored value for {REDACTED} to stand for; type the value"
        )),
        None => Ok(()),
    };
    let old_mirrors = stored["runtimecfg"]["registries"]
        .as_array()
        .into_iter()
        .flatten();
    for mirror in edited
        .pointer_mut("/runtimecfg/registries")
        .and_then(Value::as_array_mut)
        .into_iter()
        .flatten()
    {
        // A login never follows a mirror to another host.
        let old = old_mirrors
            .clone()
            .find(|old| old["name"] == mirror["name"] && old["host"] == mirror["host"]);
        let name = format!("the license of mirror {}", mirror["host"]);
        fill(
            mirror.get_mut("license"),
            &old.unwrap_or(&Value::Null)["license"],
            &name,
        )?;
    }
    let headers = edited
        .pointer_mut("/kubelet/staticPodURLHeader")
        .and_then(Value::as_object_mut);
    for (name, value) in headers.into_iter().flatten() {
        fill(
            Some(value),
            &stored["kubelet"]["staticPodURLHeader"][name],
            &format!("the header {name}"),
        )?;
    }
    let config = &stored["kubeapi"]["encryption"]["config"];
    fill(
        edited.pointer_mut("/kubeapi/encryption/config"),
        config,
        "kubeapi.encryption.config",
    )
}

/// Takes the kubelet's headers out of a section's fields, each in the form that other secret settings have.
pub(super) fn split_headers(section: &Value) -> (BTreeMap<&String, Value>, Vec<(&String, &Value)>) {
    let (mut headers, mut rest) = (BTreeMap::new(), Vec::new());
    for (field, value) in section.as_object().into_iter().flatten() {
        match field.strip_prefix("staticPodURLHeader") {
            Some(suffix) => {
                let entries = value.as_object().into_iter().flatten();
                headers.extend(
                    entries.map(|(name, value)| (name, json!({format!("header{suffix}"): value}))),
                );
            }
            None => rest.push((field, value)),
        }
    }
    (headers, rest)
}

/// One setting's value, with its Secrets read.
pub(super) struct Resolved {
    pub value: Value,
    pub shown: Value,
    /// Salted with UIDs that no agent can read, so it does not help to guess a secret value.
    pub digest: String,
    pub problems: Vec<Text>,
}

pub(super) fn resolve(
    setting: &str,
    written: &Value,
    item_uid: &str,
    secrets: &Secrets,
) -> Resolved {
    let field = match setting.split('[').next() {
        Some("files") if written.get("contentFrom").is_some() => "content",
        Some("runtimecfg.registries") => "license",
        Some("kubelet.staticPodURLHeader") => "header",
        Some("kubeapi.encryption") => "config",
        _ => {
            let digest = short_digest(written);
            return Resolved {
                value: written.clone(),
                shown: written.clone(),
                digest,
                problems: Vec::new(),
            };
        }
    };
    let (mut value, mut shown) = (written.clone(), written.clone());
    let (mut salts, mut problems) = (Vec::new(), Vec::new());
    for (entry, shown) in entries(&mut value).iter_mut().zip(entries(&mut shown)) {
        if let Some(reference) = entry.get(format!("{field}From")) {
            let read = secrets
                .read(reference)
                .and_then(|(text, uid)| Ok((fit(field, text)?, uid)));
            let (text, uid) = read
                .map_err(|problem| problems.push(problem))
                .unwrap_or_default();
            entry[field] = text.into();
            salts.push(uid);
        } else if entry.get(field).is_some() {
            salts.push(item_uid.into());
        } else {
            continue;
        }
        shown[field] = REDACTED.into();
    }
    Resolved {
        digest: short_digest(&json!([salts, value])),
        value,
        shown,
        problems,
    }
}

fn entries(value: &mut Value) -> &mut [Value] {
    match value {
        Value::Array(entries) => entries,
        one => std::slice::from_mut(one),
    }
}

/// A Secret's text in the form that `field` has when it is written in an item.
fn fit(field: &str, text: String) -> Result<String, Text> {
    match field {
        "content" => Ok(text),
        "config" => Ok(STANDARD.encode(text)),
        _ if text.trim_end().contains(char::is_control) => Err(text!("the value is not one line")),
        _ => Ok(text.trim_end().into()),
    }
}
