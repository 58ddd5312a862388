//! What the status says of a reboot that the operating system asks for.

use std::time::Duration;

use jiff::Timestamp;
use refit_crds::node::NodeConfigStatus;
use tracing::warn;

use crate::{
    host::Host,
    problem::Result,
    sections::reboot::{Wish, has_dnf},
};

/// Asking dnf takes a second of a processor, so not every check for drift does it.
const DNF_INTERVAL: Duration = Duration::from_secs(600);

#[derive(Default)]
pub struct RebootWatch {
    next_look: Timestamp,
    /// The node's revision at the last look. Another one may have changed packages.
    revision: String,
    found: Option<String>,
}

impl RebootWatch {
    pub async fn describe(&mut self, host: &dyn Host, status: &mut NodeConfigStatus) {
        if host.now() >= self.next_look || self.revision != status.applied_revision {
            self.revision.clone_from(&status.applied_revision);
            if let Err(problem) = self.look(host).await {
                warn!("cannot tell whether a reboot is required: {problem}");
            }
        }
        status.reboot_required.clone_from(&self.found);
    }

    async fn look(&mut self, host: &dyn Host) -> Result {
        if has_dnf(host).await? {
            self.next_look = host.now() + DNF_INTERVAL;
        }
        self.found = Wish::of(host).await?.map(|wish| wish.describe());
        Ok(())
    }
}
