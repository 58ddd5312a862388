//! The sections that configure the operating system.

use std::collections::BTreeMap;

use kube::KubeSchema;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Presence, SecretKey, Sensitive, rules, yes};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Ntp {
    /// Host names or addresses. Without any, the servers stay as they are.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(
        length(max = 32),
        inner(length(max = 253), pattern(r"^[a-zA-Z0-9:][-.:a-zA-Z0-9]*$"))
    )]
    pub servers: Vec<String>,
    /// The daemon's unit, such as chronyd or ntpd. By default, the one that runs.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 255), pattern(rules::UNIT))]
    pub service: Option<String>,
    /// A name from the zone database. Without it, the zone stays as it is.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(
        length(max = 64),
        pattern(r"^[a-zA-Z][-+_a-zA-Z0-9]*(/[-+_a-zA-Z0-9]+)*$")
    )]
    pub timezone: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, KubeSchema)]
pub struct Sysctl {
    /// Values, in quotes, by key.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(extend("maxProperties" = 512, "additionalProperties" = rules::text(r"^[^\x00-\x08\x0a-\x1f\x7f]*$", 4096)))]
    #[x_kube(validation = rules::SYSCTL_KEYS.rule())]
    pub param: BTreeMap<String, String>,
}

/// The dotted spelling of a sysctl key, which is the only one in a merged configuration.
pub fn sysctl_name(key: &str) -> String {
    if key.chars().find(|c| matches!(c, '.' | '/')) == Some('/') {
        swap_separators(key)
    } else {
        key.into()
    }
}

/// Where a sysctl key is, below /proc/sys.
pub fn sysctl_path(key: &str) -> String {
    swap_separators(&sysctl_name(key))
}

fn swap_separators(key: &str) -> String {
    key.split('.')
        .map(|part| part.replace('/', "."))
        .collect::<Vec<_>>()
        .join("/")
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, KubeSchema)]
#[x_kube(validation = rules::ONE_CONTENT.rule(), validation = rules::EMPTY_DIRECTORY.rule())]
pub struct File {
    /// An absolute path, without `.` or `..` parts.
    #[schemars(length(max = 4096), pattern(rules::PATH))]
    pub path: String,
    /// absent removes the file, or the directory if it is empty.
    #[serde(default, skip_serializing_if = "Presence::is_present")]
    pub state: Presence,
    /// file or directory.
    #[serde(default, rename = "type")]
    pub kind: FileKind,
    /// Permissions in octal, in quotes: "0644".
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(pattern(r"^0?[0-7]?[0-7]{3}$"))]
    pub mode: Option<String>,
    /// The owner's name or number.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 32), pattern(rules::OWNER))]
    pub owner: Option<String>,
    /// The group's name or number.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 32), pattern(rules::OWNER))]
    pub group: Option<String>,
    /// The text of a file. Every node's agent can read it; for a secret use contentFrom.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 262_144))]
    pub content: Option<Sensitive>,
    /// Takes the text from a Secret.
    #[serde(
        default,
        rename = "contentFrom",
        skip_serializing_if = "Option::is_none"
    )]
    pub content_from: Option<SecretKey>,
}

impl File {
    /// Whether `content` must stay out of logs and diffs.
    pub fn is_secret(&self) -> bool {
        self.content_from.is_some()
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum FileKind {
    #[default]
    File,
    Directory,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, KubeSchema)]
#[x_kube(validation = rules::ONE_CERTIFICATE.rule())]
pub struct Certificate {
    /// The name under which it is stored, with or without `.crt`.
    #[schemars(length(max = 128), pattern(rules::FILE_NAME))]
    pub name: String,
    /// Whether the host trusts it. False removes it.
    #[serde(default = "yes")]
    pub exist: bool,
    /// Where to fetch it: `https://host[:port][/path]`, or `host[:port]`. The port is 443 by default.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(
        length(max = 2048),
        pattern(
            r"^(https://)?([a-zA-Z0-9][-.a-zA-Z0-9]*|\[[0-9a-fA-F:.]+\])(:[0-9]{1,5})?(/[!-~]*)?$"
        )
    )]
    pub url: Option<String>,
    /// The certificate's SHA-256 fingerprint, in hex. Without it, the host must already trust the server at url.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 95), pattern(r"^[0-9a-fA-F]{2}(:?[0-9a-fA-F]{2}){31}$"))]
    pub fingerprint: Option<String>,
    /// The certificate, as PEM.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 262_144), pattern("-----BEGIN CERTIFICATE-----"))]
    pub content: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, KubeSchema)]
#[x_kube(validation = rules::BLACKLISTED_STAYS_OUT.rule())]
pub struct KernelModule {
    /// The module's name.
    #[schemars(length(max = 64), pattern(r"^[a-zA-Z0-9_][-a-zA-Z0-9_]*$"))]
    pub name: String,
    /// The name of the file in /etc/modprobe.d that holds its options.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 128), pattern(rules::FILE_NAME))]
    pub optionsfile: Option<String>,
    /// Its options, each `name` or `name=value`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(
        length(max = 64),
        inner(
            length(max = 1024),
            pattern(r"^[a-zA-Z0-9_][-.a-zA-Z0-9_]*(=[!-\[\]-~]*)?$")
        )
    )]
    pub options: Vec<String>,
    /// Whether it is blacklisted.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub blacklist: Option<bool>,
    /// Whether it is loaded, now and at boot.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub autoload: Option<bool>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, KubeSchema)]
#[x_kube(validation = rules::NODE_KEEPS_RUNNING.rule())]
pub struct SystemdUnit {
    /// The unit. Without a suffix it is a service.
    #[schemars(length(max = 255), pattern(rules::UNIT))]
    pub name: String,
    /// Whether it runs.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub active: Option<bool>,
    /// Whether it starts at boot.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub enabled: Option<bool>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, KubeSchema)]
#[x_kube(validation = rules::USER_HAS_GROUP.rule(), validation = rules::ROOT_STAYS.rule())]
pub struct User {
    /// The login name.
    #[schemars(length(max = 32), pattern(rules::ACCOUNT))]
    pub username: String,
    /// absent removes the account. Files that the user made stay.
    #[serde(default, skip_serializing_if = "Presence::is_present")]
    pub state: Presence,
    /// The primary group, which is created if need be.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    #[schemars(length(max = 32), pattern(rules::ACCOUNT))]
    pub group: String,
    /// The login shell. Empty leaves it to the host.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    #[schemars(length(max = 4096), pattern(rules::ACCOUNT_PATH))]
    pub shell: String,
    /// The home directory. Empty leaves it to the host.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    #[schemars(length(max = 4096), pattern(rules::ACCOUNT_PATH))]
    pub homedir: String,
    /// Lines of authorized_keys. An empty list removes those that items gave; without the field they stay.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(
        length(max = 64),
        inner(length(min = 1, max = 16_384), pattern(rules::LINE))
    )]
    pub sshkeys: Option<Vec<String>>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Swap {}
