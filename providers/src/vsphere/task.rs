//! Starts vCenter's tasks and waits for them.

use std::time::Duration;

use super::{
    client::{Call, Client},
    collector, fault,
    xml::Ref,
};
use crate::{Error, ErrorKind, Result, element::Element, retry};

/// A full clone of a large disk takes many minutes.
pub const PATIENCE: Duration = Duration::from_secs(30 * 60);

/// How a task ended, with the object that it made.
pub type Outcome = Result<Option<Ref>>;

pub async fn start(client: &Client, call: &Call) -> Result<Ref> {
    client.change(call).await?.required_ref("returnval")
}

/// Calls a `*_Task` method and waits for its success.
pub async fn run(
    client: &Client,
    method: &str,
    this: &Ref,
    arguments: impl IntoIterator<Item = Element>,
) -> Result<()> {
    let task = start(client, &Call::new(method, this, arguments)).await?;
    wait(client, method, &task).await?.map(drop)
}

/// The outer error means that the task may still be running.
pub async fn wait(client: &Client, method: &str, task: &Ref) -> Result<Outcome> {
    retry::poll(&format!("{method} ({})", task.value), PATIENCE, || {
        outcome(client, method, task)
    })
    .await
}

/// `None` while the task is queued or running.
pub async fn outcome(client: &Client, method: &str, task: &Ref) -> Result<Option<Outcome>> {
    let Some(task) = collector::read(client, task, &["info"]).await? else {
        let message = format!(
            "vCenter no longer knows how {method} ({}) ended",
            task.value
        );
        return Ok(Some(Err(Error::new(ErrorKind::Unavailable, message))));
    };
    Ok(match task.required_text("info/state")? {
        "success" => Some(Ok(task.ref_at("info/result"))),
        "error" => {
            let error = task
                .find("info/error")
                .ok_or_else(|| task.lacks("info.error"))?;
            Some(Err(fault::localized(method, error, ErrorKind::TaskFailed)))
        }
        _ => None,
    })
}
