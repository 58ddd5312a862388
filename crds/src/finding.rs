//! What a check found. Being blocked is one of these, not an error.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::wording::{Text, Wording};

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
    /// The values in the message and the remedy, with which the console says them in another language.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub wording: Option<Box<FindingWording>>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct FindingWording {
    pub message: Wording,
    pub remedy: Wording,
}

impl Finding {
    pub fn new(
        code: &str,
        severity: Severity,
        subject: String,
        message: Text,
        remedy: Text,
    ) -> Self {
        let (message, of_message) = message.into_parts();
        let (remedy, of_remedy) = remedy.into_parts();
        let wording = FindingWording {
            message: of_message,
            remedy: of_remedy,
        };
        Self {
            code: code.into(),
            severity,
            subject,
            message,
            remedy,
            wording: Some(wording.into()),
        }
    }

    pub fn message_text(&self) -> Text {
        Text::stored(&self.message, self.wording.as_ref().map(|it| &it.message))
    }

    pub fn remedy_text(&self) -> Text {
        Text::stored(&self.remedy, self.wording.as_ref().map(|it| &it.remedy))
    }

    pub fn with_message(&self, message: Text) -> Self {
        self.reworded(message, self.remedy_text())
    }

    pub fn reworded(&self, message: Text, remedy: Text) -> Self {
        Self::new(
            &self.code,
            self.severity,
            self.subject.clone(),
            message,
            remedy,
        )
    }

    pub fn blocks(&self) -> bool {
        self.severity == Severity::Blocker
    }
}
