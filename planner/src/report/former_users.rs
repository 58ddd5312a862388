//! While clusters upgrade, each of their steps leaves a template. A provider's status tells of those in batches: a
//! template that seems to be in use for a little longer harms nobody.

use std::time::Duration;

use jiff::Timestamp;
use refit_crds::provider::{InfrastructureProvider, ProviderStatus};

use super::pace::last_own_write;

/// How long after the last write.
pub const STAY: Duration = Duration::from_secs(120);

/// Whether the stored status is recent, and `next` differs from it only in users that have left.
pub fn may_stay(provider: &InfrastructureProvider, next: &ProviderStatus, now: Timestamp) -> bool {
    let Some(stored) = &provider.status else {
        return false;
    };
    let mut with_former = next.clone();
    for (entry, old) in with_former.templates.iter_mut().zip(&stored.templates) {
        if entry.used_by.iter().all(|user| old.used_by.contains(user)) {
            entry.used_by.clone_from(&old.used_by);
        }
        entry.used_elsewhere = entry.used_elsewhere.max(old.used_elsewhere);
    }
    let age = last_own_write(&provider.metadata).map(|at| now.duration_since(at).unsigned_abs());
    age.is_some_and(|age| age < STAY) && next != stored && with_former == *stored
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn status(used_by: &[&str], elsewhere: u32) -> Value {
        let entry = json!({
            "kubeVersion": "v1.33.4", "template": "t", "state": "Usable", "usedBy": used_by, "usedElsewhere": elsewhere,
        });
        json!({"templates": [entry]})
    }

    fn stays(next: Value, seconds: i64) -> bool {
        let write = json!({"manager": refit_crds::names::MANAGER, "time": Timestamp::UNIX_EPOCH});
        let provider = json!({
            "metadata": {"managedFields": [write]}, "spec": {"type": "vsphere"}, "status": status(&["a", "b"], 5),
        });
        may_stay(
            &serde_json::from_value(provider).unwrap(),
            &serde_json::from_value(next).unwrap(),
            Timestamp::from_second(seconds).unwrap(),
        )
    }

    #[test]
    fn a_new_user_shows_at_once_and_one_that_left_within_minutes() {
        assert!(stays(status(&["a"], 4), 119));
        assert!(!stays(status(&["a"], 4), 120));
        assert!(!stays(status(&["a", "c"], 5), 1));
        assert!(!stays(status(&["a"], 6), 1));
    }
}
