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
        let mut counts = self.0.lock().expect("no holder panics");
        let count = counts.remove(key).unwrap_or(0);
        if wish == Left::Nothing || count == IN_A_ROW {
            return Left::Nothing;
        }
        counts.insert(key.clone(), count + 1);
        wish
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
        let left = [(); 6].map(|()| turnovers.limit(&key, Left::Status) == Left::Status);
        assert_eq!(left, [true, true, false, true, true, false]);
    }
}
