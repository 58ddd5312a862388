//! Why a reconcile could not finish.

use refit_crds::{
    condition::{Health, State},
    finding::Finding,
    parse::Malformed,
};

/// Whatever answers at a kubeconfig's address may send a whole page as its error.
const MESSAGE_LIMIT: usize = 1000;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{}", describe(.0))]
    Kube(kube::Error),
    #[error(transparent)]
    Malformed(#[from] Malformed),
    #[error(transparent)]
    Platform(#[from] refit_providers::Error),
    /// Something is missing or refused, and a watch will tell when that changes.
    #[error("{}", .0.message)]
    Unmet(Health),
}

impl From<kube::Error> for Error {
    fn from(error: kube::Error) -> Self {
        Self::Kube(error)
    }
}

impl From<Finding> for Error {
    fn from(finding: Finding) -> Self {
        Self::Unmet(Health::new(State::Stalled, finding.code, finding.message))
    }
}

impl Error {
    pub(crate) fn waiting(reason: &str, message: impl Into<String>) -> Self {
        Self::Unmet(Health::new(State::Reconciling, reason, message))
    }

    pub(crate) fn stalled(reason: &str, message: impl Into<String>) -> Self {
        Self::Unmet(Health::new(State::Stalled, reason, message))
    }

    /// Someone else wrote the object after it was read.
    pub(crate) fn is_conflict(&self) -> bool {
        matches!(self, Self::Kube(kube::Error::Api(status)) if status.is_conflict())
    }

    pub(crate) fn health(&self) -> Health {
        match self {
            Self::Unmet(health) => health.clone(),
            Self::Malformed(error) => Health::new(State::Stalled, "Malformed", error.to_string()),
            Self::Platform(error) if error.is_transient() => {
                Health::new(State::Reconciling, error.kind, &error.message)
            }
            Self::Platform(error) => Health::new(State::Stalled, error.kind, &error.message),
            Self::Kube(kube::Error::Api(status))
                if status.is_forbidden() || status.is_invalid() || status.code == 400 =>
            {
                Health::new(State::Stalled, "RequestRefused", self.to_string())
            }
            Self::Kube(_) => Health::new(State::Reconciling, "RequestFailed", self.to_string()),
        }
    }
}

fn describe(error: &kube::Error) -> String {
    let text = match error {
        kube::Error::Api(status) => status.message.clone(),
        other => {
            let root =
                std::iter::successors(std::error::Error::source(other), |&cause| cause.source())
                    .last();
            format!("cannot talk to the API server: {}", root.unwrap_or(other))
        }
    };
    format!("{text:.MESSAGE_LIMIT$}")
}
