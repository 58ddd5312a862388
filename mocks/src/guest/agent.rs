//! The real node agent, on a fake host that stands in for a guest's operating system.

use std::time::Duration;

use kube::Client;
use refit_agent::run::{Options, run};
use tokio::task::JoinHandle;

use crate::host::FakeHost;

const OPTIONS: Options = Options {
    drift_interval: Duration::from_secs(5),
    retry: Duration::from_secs(1),
};
/// The time that a reboot, or the restart of a pod, takes.
const RESTART: Duration = Duration::from_secs(1);

/// Runs until dropped, and starts again after each reboot.
pub struct Agent(JoinHandle<()>);

impl Agent {
    pub fn start(client: Client, node: String, host: FakeHost) -> Self {
        Self(tokio::spawn(async move {
            loop {
                if let Err(error) = run(client.clone(), &node, &host.process(), OPTIONS).await {
                    eprintln!("The agent of {node} ended: {error:#}");
                }
                tokio::time::sleep(RESTART).await;
            }
        }))
    }
}

impl Drop for Agent {
    fn drop(&mut self) {
        self.0.abort();
    }
}
