//! Why a platform call failed.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error, Serialize, Deserialize, JsonSchema)]
#[error("{message}")]
pub struct Error {
    pub kind: ErrorKind,
    pub message: String,
}

/// The name of each kind is also the reason of the condition that reports it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum ErrorKind {
    /// The provider's `config` or Secret is incomplete or wrong.
    InvalidConfig,
    /// The platform refused the login.
    LoginFailed,
    /// The login lacks a privilege.
    Forbidden,
    /// The platform cannot give what the machine asks for.
    InvalidRequest,
    TemplateMissing,
    TemplateAmbiguous,
    /// A VM without the owner's marker has the owner's name.
    NameTaken,
    QuotaExceeded,
    BootstrapTooLarge,
    /// The platform did not act, and asks for a later try.
    Throttled,
    /// No answer, or a server error. The platform may have acted all the same.
    Unavailable,
    /// The reply is not in the expected format.
    UnexpectedReply,
    /// The platform accepted a task and could not finish it.
    TaskFailed,
}

impl Error {
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self {
            kind,
            message: message.into(),
        }
    }

    /// Whether it is likely to pass without anyone's help.
    pub fn is_transient(&self) -> bool {
        matches!(self.kind, ErrorKind::Throttled | ErrorKind::Unavailable)
    }
}

impl fmt::Display for ErrorKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}
