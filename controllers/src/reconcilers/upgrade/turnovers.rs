//! Keeps passes from leaving their report to the next for ever, as they would if something undid each patch.

use std::{collections::HashMap, sync::Mutex};

use refit_planner::upgrade::turnover::Left;

use crate::runtime::wakeups::Key;

/// One that ends a step, and one that starts the next.
const IN_A_ROW: u8 = 2;

/// By ClusterUpgrade, how many passes in a row have left something.
#[derive(Default)]
pub struct Turnovers(Mutex<HashMap<Key, u8>>);

impl Turnovers {
    pub fn limit(&self, key: &Key, wish: Left) -> Left {
        match self.0.lock().expect("no holder panics").get(key) {
            Some(&IN_A_ROW) => Left::Nothing,
            _ => wish,
        }
    }

    /// Call it once a pass has made its writes. One that meets a conflict is tried again, and does not count.
    pub fn note(&self, key: &Key, left: Left) {
        if left == Left::Nothing {
            return self.forget(key);
        }
        let mut counts = self.0.lock().expect("no holder panics");
        *counts.entry(key.clone()).or_default() += 1;
    }

    pub fn forget(&self, key: &Key) {
        self.0.lock().expect("no holder panics").remove(key);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_third_pass_reports_whatever_it_patches() {
        let (turnovers, key) = (Turnovers::default(), Key::default());
        let left = [(); 6].map(|()| {
            let left = turnovers.limit(&key, Left::Status);
            turnovers.note(&key, left);
            left == Left::Status
        });
        assert_eq!(left, [true, true, false, true, true, false]);
    }

    #[test]
    fn a_pass_that_did_not_make_its_writes_does_not_count() {
        let (turnovers, key) = (Turnovers::default(), Key::default());
        turnovers.note(&key, Left::Status);
        for _ in 0..3 {
            assert_eq!(turnovers.limit(&key, Left::Status), Left::Status);
        }
    }
}
