//! What the controller remembers. All of it may be lost at any time.

use super::{backups, turnovers};
use crate::{
    observe::inspect,
    runtime::{links::Links, wakeups::Key},
};

/// What is kept between passes, by ClusterUpgrade.
#[derive(Default)]
pub struct Memory {
    pub(super) inspections: inspect::Memory,
    pub(super) workloads: Links,
    pub(super) backups: backups::Backups,
    pub(super) turnovers: turnovers::Turnovers,
}

impl Memory {
    /// Drops what is kept for a ClusterUpgrade that has been deleted.
    pub fn forget(&self, key: &Key) {
        self.workloads.forget(key);
        self.backups.forget(key);
        self.inspections.forget(key);
        self.turnovers.forget(key);
    }
}
