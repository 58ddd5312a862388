//! Packages and their repositories.

use kube::KubeSchema;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{rules, yes};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[schemars(extend("enum" = ["present", "absent", "Present", "Absent"]))]
pub enum Presence {
    #[default]
    #[serde(alias = "Present")]
    Present,
    #[serde(alias = "Absent")]
    Absent,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Repository {
    /// The repository's id.
    #[schemars(length(max = 128), pattern(rules::FILE_NAME))]
    pub name: String,
    /// present or absent.
    #[serde(default)]
    pub state: Presence,
    /// An http, https or ftp URL without a login. For apt, a suite and components may follow after spaces.
    #[schemars(
        length(max = 2048),
        pattern(r"^(https?|ftp)://[-.:a-zA-Z0-9\[\]]+(/[!-~]*)?( [-+./_a-zA-Z0-9]+)*$")
    )]
    pub address: String,
    /// The public key that signs it, ASCII-armoured.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 262_144))]
    pub gpgkey: Option<String>,
    /// Where to fetch that key.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(
        length(max = 2048),
        pattern(r"^(https?|ftp)://[-.:a-zA-Z0-9\[\]]+(/[!-~]*)?$")
    )]
    pub gpgkeyurl: Option<String>,
    /// Whether signatures are checked.
    #[serde(default = "yes")]
    pub gpgcheck: bool,
    /// Whether the server's TLS certificate is checked.
    #[serde(default = "yes")]
    pub sslverify: bool,
    /// One line about it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 1024), pattern(rules::LINE))]
    pub description: Option<String>,
    /// The file that describes it on the host. By default it is named after the repository.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 4096), pattern(rules::PATH))]
    pub file: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, KubeSchema)]
#[x_kube(validation = rules::NODE_KEEPS_PACKAGES.rule())]
pub struct Package {
    /// The package's name.
    #[schemars(
        length(max = 128),
        pattern(r"^[a-zA-Z0-9]([-+._a-zA-Z0-9]*[+_a-zA-Z0-9])?$")
    )]
    pub name: String,
    /// present or absent.
    #[serde(default)]
    pub state: Presence,
    /// The exact version. By default any will do.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 128), pattern(r"^[a-zA-Z0-9][-+.:~^_a-zA-Z0-9]*$"))]
    pub version: Option<String>,
    /// True forbids updates of the package; false allows them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub hold: Option<bool>,
    /// Whether a hold is lifted in order to change the package.
    #[serde(default)]
    pub unhold: bool,
    /// Shell commands to run before the package changes.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 32), inner(length(max = 16_384), pattern(r"^[^\x00]+$")))]
    pub precommands: Vec<String>,
    /// Whether a failure of one of those fails the package.
    #[serde(default)]
    pub precommandsrequired: bool,
    /// Shell commands to run after the package has changed.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 32), inner(length(max = 16_384), pattern(r"^[^\x00]+$")))]
    pub postcommands: Vec<String>,
    /// Whether a failure of one of those fails the package.
    #[serde(default)]
    pub postcommandsrequired: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Reboot {
    /// Whether the node takes its turn to drain and reboot when its operating system asks for that.
    pub when_required: bool,
}
