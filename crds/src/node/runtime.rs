//! The section that configures containerd.

use kube::KubeSchema;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Presence, SecretKey, Sensitive, rules, yes};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Runtime {
    /// Mirrors. Those of one name are tried in this order.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 256))]
    pub registries: Vec<Registry>,
    /// Tables of config.toml.
    #[serde(
        default,
        rename = "configSections",
        skip_serializing_if = "Vec::is_empty"
    )]
    #[schemars(length(max = 256), transform = rules::keyed_by("path"))]
    pub config_sections: Vec<ConfigSection>,
    /// systemd or cgroupfs. It must agree with the kubelet's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cgroupdriver: Option<CgroupDriver>,
    /// The sandbox image.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 512), pattern(r"^[a-zA-Z0-9][-.:/@_a-zA-Z0-9]*$"))]
    pub pauseimage: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum CgroupDriver {
    Systemd,
    Cgroupfs,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, KubeSchema)]
#[x_kube(validation = rules::ONE_LICENSE.rule(), validation = rules::MIRROR_HAS_HOST.rule())]
pub struct Registry {
    /// The registry as images name it, such as docker.io, or `_default` for all others.
    #[schemars(
        length(max = 253),
        pattern(r"^(_default|[a-zA-Z0-9][-.a-zA-Z0-9]*(:[0-9]{1,5})?)$")
    )]
    pub name: String,
    /// absent removes this mirror or, without host, every mirror of the registry.
    #[serde(default, skip_serializing_if = "Presence::is_present")]
    pub state: Presence,
    /// The mirror's URL or host name, without a login.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    #[schemars(
        length(max = 2048),
        pattern(r"^(https?://)?[a-zA-Z0-9\[][-.:a-zA-Z0-9\]]*(/[!-~]*)?$")
    )]
    pub host: String,
    /// What the mirror is used for: pull, resolve, push.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 3))]
    pub capabilities: Vec<Capability>,
    /// The value of the Authorization header. It is secret.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 16_384), pattern(rules::LINE))]
    pub license: Option<Sensitive>,
    /// Takes that value from a Secret.
    #[serde(
        default,
        rename = "licenseFrom",
        skip_serializing_if = "Option::is_none"
    )]
    pub license_from: Option<SecretKey>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Capability {
    Pull,
    Resolve,
    Push,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ConfigSection {
    /// The table's dotted TOML key, such as `plugins."io.containerd.grpc.v1.cri".containerd`.
    #[schemars(length(max = 1024), pattern(rules::TOML_PATH))]
    pub path: String,
    /// False removes the table.
    #[serde(default = "yes")]
    pub exist: bool,
    /// Keys of the table.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 256), transform = rules::keyed_by("key"))]
    pub params: Vec<Param>,
}

/// The parts of a dotted TOML key, without their quotes.
pub fn table_keys(path: &str) -> Vec<String> {
    let mut keys = vec![String::new()];
    let mut quoted = false;
    for character in path.chars() {
        match character {
            '"' | '\'' => quoted = !quoted,
            '.' if !quoted => keys.push(String::new()),
            _ => keys
                .last_mut()
                .into_iter()
                .for_each(|key| key.push(character)),
        }
    }
    keys
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Param {
    /// One key, taken literally.
    #[schemars(length(min = 1, max = 256), pattern(rules::LINE))]
    pub key: String,
    /// Text, a number, a boolean or a list. It keeps its type.
    #[serde(default, skip_serializing_if = "Value::is_null")]
    #[schemars(schema_with = "anything")]
    pub value: Value,
    /// False removes the key.
    #[serde(default = "yes")]
    pub exist: bool,
}

fn anything(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
    schemars::json_schema!({"x-kubernetes-preserve-unknown-fields": true})
}
