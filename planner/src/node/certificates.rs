//! When a control plane's certificates are close enough to their end for someone to be told.

use jiff::{SignedDuration, Timestamp};

/// Long enough for a monthly window to come twice.
const NOTICE: SignedDuration = SignedDuration::from_hours(60 * 24);

pub fn is_near(expiry: Timestamp, now: Timestamp) -> bool {
    expiry.duration_since(now) < NOTICE
}
