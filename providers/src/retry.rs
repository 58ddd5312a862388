//! Retries and polling, with jitter.

use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder, Retryable};

use crate::{Error, ErrorKind, Result};

fn pace() -> ExponentialBuilder {
    ExponentialBuilder::new()
        .with_jitter()
        .with_min_delay(Duration::from_millis(100))
        .with_max_delay(Duration::from_secs(3))
}

/// Repeats a call that is safe to repeat, a few times, while its error is transient.
pub async fn idempotent<T, F: Future<Output = Result<T>>>(call: impl FnMut() -> F) -> Result<T> {
    call.retry(pace().with_max_times(3))
        .when(Error::is_transient)
        .await
}

/// Repeats a change for up to two minutes, but only while the platform says that it did not act.
pub async fn while_throttled<T, F: Future<Output = Result<T>>>(
    call: impl FnMut() -> F,
) -> Result<T> {
    let patience = pace()
        .without_max_times()
        .with_total_delay(Some(Duration::from_secs(120)));
    call.retry(patience)
        .when(|error| error.kind == ErrorKind::Throttled)
        .await
}

/// Asks until `check` gives a value. `what` completes "gave up waiting for".
pub async fn poll<T, F: Future<Output = Result<Option<T>>>>(
    what: &str,
    limit: Duration,
    mut check: impl FnMut() -> F,
) -> Result<T> {
    let mut pauses = pace()
        .with_factor(1.4)
        .without_max_times()
        .with_total_delay(Some(limit))
        .build();
    loop {
        if let Some(value) = check().await? {
            return Ok(value);
        }
        let Some(pause) = pauses.next() else {
            let message = format!("gave up waiting for {what} after {} s", limit.as_secs());
            return Err(Error::new(ErrorKind::Unavailable, message));
        };
        tokio::time::sleep(pause).await;
    }
}
