//! What to do next about one proof's VM.

use jiff::{SignedDuration, Timestamp};
use refit_crds::{
    condition::{Health, State},
    proof::{Outcome, ProofSpec, ProofState, ProofStatus},
    vm::{Vm, VmState},
    wording::phrase,
};

/// How long a VM that called while the manager was down is given to call again.
const GRACE: SignedDuration = SignedDuration::from_secs(60);

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Next {
    /// Create the VM, or go on creating it.
    Create,
    /// The VM has a token that nobody remembers, so it has to go first.
    Discard,
    Wait,
    End(ProofState, String),
}

pub fn next(status: &ProofStatus, vm: Option<&Vm>) -> Next {
    let booted = status.booted.is_some();
    let state = if booted {
        ProofState::Failed
    } else {
        ProofState::NotBooted
    };
    match vm.map(|vm| (vm.state, vm.fault.as_deref())) {
        Some(_) if status.token_digests.is_empty() => Next::Discard,
        Some((VmState::Failed, fault)) => Next::End(
            state,
            format!("its VM failed: {}", fault.unwrap_or("no reason given")),
        ),
        None if booted => Next::End(
            state,
            phrase("its VM was deleted before it reported").into(),
        ),
        Some((VmState::Stopped, _)) if booted => {
            Next::End(state, phrase("its VM stopped before it reported").into())
        }
        None | Some((VmState::Creating | VmState::Stopped, _)) if !booted => Next::Create,
        _ => Next::Wait,
    }
}

/// The end of a proof whose time is up. The manager has been listening since `listening`.
pub fn overdue(
    spec: &ProofSpec,
    status: &ProofStatus,
    listening: Timestamp,
    now: Timestamp,
) -> Option<(ProofState, String)> {
    let (seconds, since) = (
        spec.timeout_seconds,
        status
            .booted
            .as_ref()
            .or(status.outcome.started.as_ref())?
            .0,
    );
    let limit = SignedDuration::from_secs(seconds.into());
    if now.duration_since(since) < limit || now.duration_since(listening) < limit.min(GRACE) {
        return None;
    }
    Some(match status.booted {
        None => (
            ProofState::NotBooted,
            format!(
                "its VM did not start within {seconds} s: {}",
                status.outcome.message
            ),
        ),
        Some(_) => {
            let url = status.report_url.as_deref().unwrap_or_default();
            (
                ProofState::Failed,
                format!("its VM ran for {seconds} s and sent no report to {url}"),
            )
        }
    })
}

pub fn health(outcome: &Outcome) -> Health {
    let state = match outcome.state {
        ProofState::Running => State::Reconciling,
        ProofState::Proved => State::Ready,
        ProofState::Failed | ProofState::NotBooted => State::Stalled,
    };
    let message = outcome
        .host
        .as_ref()
        .map_or_else(|| outcome.message.clone(), ToString::to_string);
    Health::new(state, format!("{:?}", outcome.state), message)
}
