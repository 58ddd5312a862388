//! The section that configures the boot loader and the kernel's command line.

use kube::KubeSchema;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Presence, rules, yes};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, KubeSchema)]
#[x_kube(validation = rules::VALUE_OR_ARGUMENTS.rule())]
pub struct KernelArgument {
    /// A variable of /etc/default/grub, such as GRUB_CMDLINE_LINUX.
    #[schemars(length(max = 128), pattern(r"^[a-zA-Z_][a-zA-Z0-9_]*$"))]
    pub param: String,
    /// Its whole value, taken literally.
    #[serde(default)]
    #[schemars(length(max = 4096), pattern(rules::LINE))]
    pub value: String,
    /// False removes the variable.
    #[serde(default = "yes")]
    pub exist: bool,
    /// In place of value, for GRUB_CMDLINE_LINUX: single arguments to add or remove. The others stay.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(min = 1, max = 64))]
    pub arguments: Vec<Argument>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Argument {
    /// The argument's name, such as transparent_hugepage.
    #[schemars(length(max = 128), pattern(r"^[a-zA-Z0-9_][-._a-zA-Z0-9]*$"))]
    pub name: String,
    /// What follows the equals sign. An absent argument without it goes whatever its value.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 1024), pattern(r"^[-+,./:=@_a-zA-Z0-9]*$"))]
    pub value: Option<String>,
    /// present or absent.
    #[serde(default, skip_serializing_if = "Presence::is_present")]
    pub state: Presence,
}

impl Argument {
    /// As the kernel's command line has it.
    pub fn word(&self) -> String {
        match &self.value {
            Some(value) => format!("{}={value}", self.name),
            None => self.name.clone(),
        }
    }
}

/// The name in a word of the kernel's command line. The kernel takes a dash there for an underscore.
pub fn argument_name(word: &str) -> String {
    word.split('=').next().unwrap_or_default().replace('-', "_")
}

/// The setting that a word belongs to. Each `hugepages` counts pages of the `hugepagesz` before it, so they are one.
pub fn argument_setting(word: &str) -> String {
    match argument_name(word) {
        name if name == "hugepagesz" => "hugepages".into(),
        name => name,
    }
}
