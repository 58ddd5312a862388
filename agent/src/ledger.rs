//! The journal's record of what items have put on the host. `leftovers` keeps it.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Ledger {
    /// By setting, what items have added.
    pub additions: BTreeMap<String, Addition>,
    /// The folders, and the files of the `files` section, that were not there before the agent made them.
    pub made: BTreeSet<String>,
    /// The groups that it created.
    pub groups: BTreeSet<String>,
}

impl Ledger {
    /// Whether an item has added this very file or folder.
    pub fn has_file(&self, path: &str) -> bool {
        self.additions.contains_key(&format!("files[{path}]"))
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Addition {
    /// Whether it lets someone in, or has the host trust someone.
    pub access: bool,
    pub evidence: Evidence,
}

/// How to tell that an addition is still there, since a person may remove it by hand.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Evidence {
    /// One of these exists.
    Paths(Vec<String>),
    /// One of these files has this text. A newline in front of it stands for the start of a line.
    Text {
        paths: Vec<String>,
        part: String,
    },
    Package(String),
    EnabledUnit(String),
}
