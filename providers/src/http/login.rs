//! One login shared by all of a driver's calls.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use tokio::sync::Mutex;

use crate::{Error, ErrorKind, Result};

/// Platforms lock an account after repeated failures. Changing the Secret makes a new driver, so
/// this never delays a correction.
const PAUSE_AFTER_REFUSAL: Duration = Duration::from_secs(60);

enum State<T> {
    Out,
    In(Arc<T>),
    Refused(Instant, Error),
}

/// Holds a token or cookie. However many calls find it missing or expired, one of them logs in.
pub struct Login<T>(Mutex<State<T>>);

impl<T> Default for Login<T> {
    fn default() -> Self {
        Self(Mutex::new(State::Out))
    }
}

impl<T> Login<T> {
    /// The current login, made with `log_in` if there is none.
    pub async fn get<F: Future<Output = Result<T>>>(
        &self,
        log_in: impl FnOnce() -> F,
    ) -> Result<Arc<T>> {
        let mut state = self.0.lock().await;
        match &*state {
            State::In(login) => return Ok(login.clone()),
            State::Refused(at, error) if at.elapsed() < PAUSE_AFTER_REFUSAL => {
                return Err(error.clone());
            }
            _ => {}
        }
        let outcome = log_in().await.map(Arc::new);
        *state = match &outcome {
            Ok(login) => State::In(login.clone()),
            Err(error) if error.kind == ErrorKind::LoginFailed => {
                State::Refused(Instant::now(), error.clone())
            }
            Err(_) => State::Out,
        };
        outcome
    }

    /// Forgets `stale`, unless another call has replaced it already.
    pub async fn expire(&self, stale: &Arc<T>) {
        let mut state = self.0.lock().await;
        if matches!(&*state, State::In(login) if Arc::ptr_eq(login, stale)) {
            *state = State::Out;
        }
    }

    /// Runs `call`, and once more under a new login if it fails with `LoginFailed`.
    pub async fn with<R, L, C>(
        &self,
        log_in: impl Fn() -> L,
        call: impl Fn(Arc<T>) -> C,
    ) -> Result<R>
    where
        L: Future<Output = Result<T>>,
        C: Future<Output = Result<R>>,
    {
        let login = self.get(&log_in).await?;
        match call(login.clone()).await {
            Err(error) if error.kind == ErrorKind::LoginFailed => {
                self.expire(&login).await;
                call(self.get(&log_in).await?).await
            }
            outcome => outcome,
        }
    }

    /// Hands over the login, for logging out.
    pub async fn take(&self) -> Option<Arc<T>> {
        match std::mem::replace(&mut *self.0.lock().await, State::Out) {
            State::In(login) => Some(login),
            _ => None,
        }
    }
}
