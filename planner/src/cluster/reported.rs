//! What a group without Machines says of itself in its status.

use refit_crds::{
    version::{Target, Version},
    wording::{Text, ToText, text},
};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Reported {
    pub versions: Vec<String>,
    pub is_ready: bool,
    /// Its provider takes only the minor, and picks the patch itself.
    pub by_minor: bool,
}

impl Reported {
    pub fn shows(&self, wanted: &Version) -> bool {
        let is_wanted = |text: &String| match text.parse() {
            Ok(Target::Minor(minor)) => minor == wanted.minor(),
            Ok(Target::Exact(version)) if self.by_minor => version.minor() == wanted.minor(),
            _ => wanted.is_reported_as(text),
        };
        self.is_ready && !self.versions.is_empty() && self.versions.iter().all(is_wanted)
    }

    /// Completes "GROUP ...".
    pub fn describe(&self) -> Text {
        let versions = match self.versions.is_empty() {
            true => text!("no version"),
            false => format!("{:.200}", self.versions.join(" and ")).to_text(),
        };
        let readiness = if self.is_ready {
            Text::default()
        } else {
            text!(", and is not ready")
        };
        text!("reports {versions}{readiness}", versions, readiness)
    }
}
