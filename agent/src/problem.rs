//! Why a step did not work, and how to say so without showing a secret.

use std::io;

use base64::{Engine, engine::general_purpose::STANDARD};
use refit_crds::node::{Config, REDACTED};
use refit_planner::node::secrets;

use crate::host::Output;

/// What apt, dpkg and dnf say when another process has their lock.
const LOCK_MESSAGES: [&str; 4] = [
    "Could not get lock",
    "locked by another process",
    "already locked by",
    "Unable to lock",
];
const MESSAGE_LIMIT: usize = 1000;

#[derive(Debug, thiserror::Error)]
pub enum Problem {
    /// The host lacks something that an earlier change may bring.
    #[error("{0}")]
    Missing(String),
    #[error("waiting for another process to release the package manager's lock")]
    Busy,
    #[error("{0}")]
    Failed(String),
}

pub type Result<T = (), E = Problem> = std::result::Result<T, E>;

pub fn failed<T>(message: impl Into<String>) -> Result<T> {
    Err(Problem::Failed(message.into()))
}

pub fn missing<T>(message: impl Into<String>) -> Result<T> {
    Err(Problem::Missing(message.into()))
}

pub trait At<T> {
    /// Names the path or the action that an error is about.
    fn at(self, subject: &str) -> Result<T>;
}

impl<T> At<T> for io::Result<T> {
    fn at(self, subject: &str) -> Result<T> {
        self.map_err(|error| Problem::Failed(format!("{subject}: {error}")))
    }
}

/// The standard output of a command that tried to `action`, if it succeeded.
pub fn check(output: Output, action: &str) -> Result<String> {
    if output.succeeded() {
        return Ok(output.stdout);
    }
    if LOCK_MESSAGES
        .iter()
        .any(|message| output.stderr.contains(message))
    {
        return Err(Problem::Busy);
    }
    let said = if output.stderr.trim().is_empty() {
        &output.stdout
    } else {
        &output.stderr
    };
    let said: Vec<_> = said.trim().lines().collect();
    failed(format!(
        "cannot {action} (exit status {}): {}",
        output.code,
        said[said.len().saturating_sub(4)..].join(" ")
    ))
}

/// Takes a configuration's secret values out of messages, which may quote a program's output.
pub struct Censor(Vec<String>);

impl Censor {
    pub fn new(config: &Config) -> Self {
        let mut texts: Vec<String> = secrets::values(config)
            .iter()
            .map(|value| value.expose().into())
            .collect();
        texts.extend(
            texts
                .clone()
                .iter()
                .filter_map(|text| String::from_utf8(STANDARD.decode(text).ok()?).ok()),
        );
        let mut pieces: Vec<&str> = Vec::new();
        for text in &texts {
            // A program may quote one line of a secret, or one word.
            pieces.extend(
                text.lines()
                    .map(str::trim)
                    .filter(|line| line.len() >= 4 || *line == text.trim()),
            );
            pieces.extend(
                text.split([' ', '\t', '\n', '"', '\'', ',', '=', ':'])
                    .filter(|word| word.len() >= 12),
            );
        }
        pieces.retain(|piece| !piece.is_empty());
        pieces.sort_by_key(|piece| std::cmp::Reverse(piece.len()));
        Self(pieces.into_iter().map(Into::into).collect())
    }

    pub fn clean(&self, message: &str) -> String {
        let message = self.0.iter().fold(message.to_owned(), |message, secret| {
            message.replace(secret, REDACTED)
        });
        message
            .chars()
            .map(|character| {
                if character.is_control() {
                    ' '
                } else {
                    character
                }
            })
            .take(MESSAGE_LIMIT)
            .collect()
    }
}
