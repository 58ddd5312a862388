//! What a check found. Being blocked is one of these, not an error.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
pub enum Severity {
    Blocker,
    Warning,
    Info,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Finding {
    /// A stable name for this kind of finding.
    pub code: String,
    /// A Blocker keeps new steps from starting.
    pub severity: Severity,
    /// The version, template, group or Machine concerned.
    pub subject: String,
    /// The cause.
    pub message: String,
    /// What to do about it.
    pub remedy: String,
}

impl Finding {
    pub fn blocks(&self) -> bool {
        self.severity == Severity::Blocker
    }
}
