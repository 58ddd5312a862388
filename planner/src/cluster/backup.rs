//! The backup that the manager is taking, or has taken last.

use jiff::SignedDuration;
use refit_crds::backup::Backup;

/// A step starts only on a backup that was stored within this time.
pub const FRESH: SignedDuration = SignedDuration::from_mins(15);

#[derive(Clone, Debug, PartialEq)]
pub struct BackupRequest {
    pub occasion: String,
    pub attempt: u32,
}

#[derive(Clone, Debug)]
pub enum BackupResult {
    /// `kept` is what the store has of the cluster now.
    Stored { backup: Backup, kept: Vec<Backup> },
    /// It stands while the next try runs.
    Failed(String),
}
