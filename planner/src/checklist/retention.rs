//! Which of a cluster's backups may go, once a new one has been stored and read back.

use std::{cmp::Reverse, collections::BTreeSet};

use refit_crds::backup::Backup;

/// `new` stays whatever the clocks say. One that has been taken again for the same step gives way first, so a step
/// that keeps being put off does not push out the backups of earlier ones.
pub fn outdated<'a>(all: &'a [Backup], new: &Backup, keep: usize) -> Vec<&'a Backup> {
    let mut others: Vec<_> = all.iter().filter(|it| it.name != new.name).collect();
    others.sort_by_key(|it| Reverse((it.taken.0, it.attempt)));
    let mut kept = BTreeSet::from([new.occasion.clone()]);

    others.retain(|backup| !(kept.len() < keep && kept.insert(backup.occasion.clone())));
    others
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn backup(day: u8, occasion: &str) -> Backup {
        let time = format!("2026-03-{day:02}T00:00:00Z");
        let fields = json!({
            "name": day.to_string(), "taken": time, "stored": time, "kubeVersion": "v1.34.3", "revision": 1,
            "bytes": 1, "sha256": "", "occasion": occasion, "attempt": 1,
        });
        serde_json::from_value(fields).unwrap()
    }

    #[test]
    fn the_new_backup_and_the_latest_of_other_occasions_stay() {
        let all = [
            backup(1, "a"),
            backup(2, "b"),
            backup(3, "c"),
            backup(4, "c"),
            backup(5, "c"),
        ];
        let going = |new: usize, keep| {
            Vec::from_iter(outdated(&all, &all[new], keep).iter().map(|it| &*it.name))
        };
        assert_eq!(going(4, 3), ["4", "3"]);
        assert_eq!(going(4, 2), ["4", "3", "1"]);
        assert_eq!(going(0, 1), ["5", "4", "3", "2"], "a clock was set back");
    }
}
