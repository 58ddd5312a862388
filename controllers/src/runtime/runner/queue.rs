//! Which object of a kind is reconciled next.
//!
//! kube's controller keeps several copies of each object's metadata and a task for each that is due, which for a fleet
//! is most of a manager's memory. A reconcile reads its object itself, so this keeps only names.

use std::{
    collections::{BTreeSet, HashMap, VecDeque},
    sync::Arc,
};

use tokio::time::Instant;

use crate::runtime::wakeups::Key;

/// A start, or a change of a provider, queues every object. Those with something to do never wait behind them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Lane {
    Routine,
    /// Its last pass left work under way.
    Active,
    /// Its own spec has changed.
    Urgent,
}

struct Object {
    /// See [`crate::runtime::wakeups::intent`].
    intent: Option<u64>,
    /// False from the start of a list until the list has named it.
    is_listed: bool,
    waits_in: Option<Lane>,
    /// The lowest lane that it is put in.
    usual: Lane,
    due: Option<Instant>,
}

#[derive(Default)]
pub struct Queue {
    objects: HashMap<Arc<Key>, Object>,
    /// These may hold keys that have since gone or changed lanes.
    lanes: [VecDeque<Arc<Key>>; 3],
    timers: BTreeSet<(Instant, Arc<Key>)>,
    /// Apart from `objects`, since an object may be deleted and made again during its reconcile.
    running: BTreeSet<Arc<Key>>,
    has_listed: bool,
}

impl Queue {
    /// A controller's own status writes must not wake it, or a changing error text would defeat the backoff.
    pub fn observe(&mut self, key: Key, intent: Option<u64>) {
        let fresh = Object {
            intent: None,
            is_listed: true,
            waits_in: None,
            usual: Lane::Routine,
            due: None,
        };
        let object = self.objects.entry(key.clone().into()).or_insert(fresh);
        object.is_listed = true;
        if std::mem::replace(&mut object.intent, intent) != intent {
            self.wake(
                &key,
                if self.has_listed {
                    Lane::Urgent
                } else {
                    Lane::Routine
                },
            );
        }
    }

    pub fn has(&self, key: &Key) -> bool {
        self.objects.contains_key(key)
    }

    pub fn forget(&mut self, key: &Key) {
        self.set_timer(key, None);
        self.objects.remove(key);
    }

    pub fn begin_list(&mut self) {
        self.objects
            .values_mut()
            .for_each(|object| object.is_listed = false);
    }

    pub fn end_list(&mut self) {
        self.has_listed = true;
        self.objects.retain(|_, object| object.is_listed);
        self.timers
            .retain(|(_, key)| self.objects.contains_key(key));
    }

    /// An object that the watch has not shown is not this manager's.
    pub fn wake(&mut self, key: &Key, lane: Lane) {
        let Some((key, object)) = self.entry(key) else {
            return;
        };
        let lane = lane.max(object.usual);
        if object.waits_in >= Some(lane) {
            return;
        }
        object.waits_in = Some(lane);
        if !self.running.contains(&key) {
            self.lanes[lane as usize].push_back(key);
        }
    }

    pub fn next_due(&self) -> Option<Instant> {
        self.timers.first().map(|(due, _)| *due)
    }

    pub fn wake_due(&mut self, now: Instant) {
        while let Some((_, key)) = self.timers.first().filter(|(due, _)| *due <= now).cloned() {
            self.set_timer(&key, None);
            self.wake(&key, Lane::Routine);
        }
    }

    /// Whether [`Self::start`] is worth a try.
    pub fn may_start(&self, lane: Lane) -> bool {
        !self.lanes[lane as usize].is_empty()
    }

    /// The object is not given out again before [`Self::finish`].
    pub fn start(&mut self, lane: Lane) -> Option<Arc<Key>> {
        while let Some(key) = self.lanes[lane as usize].pop_front() {
            let waiting = self
                .objects
                .get_mut(&key)
                .filter(|object| object.waits_in == Some(lane));
            if let Some(object) = waiting.filter(|_| !self.running.contains(&key)) {
                object.waits_in = None;
                self.set_timer(&key, None);
                self.running.insert(key.clone());
                return Some(key);
            }
        }
        None
    }

    pub fn finish(&mut self, key: &Key, again: Instant, usual: Lane) {
        self.running.remove(key);
        let Some(object) = self.objects.get_mut(key) else {
            return;
        };
        object.usual = usual;
        match object.waits_in.take() {
            Some(lane) => self.wake(key, lane),
            None => self.set_timer(key, Some(again)),
        }
    }

    fn set_timer(&mut self, key: &Key, due: Option<Instant>) {
        let Some((key, object)) = self.entry(key) else {
            return;
        };
        if let Some(old) = std::mem::replace(&mut object.due, due) {
            self.timers.remove(&(old, key.clone()));
        }
        self.timers.extend(due.map(|due| (due, key)));
    }

    fn entry(&mut self, key: &Key) -> Option<(Arc<Key>, &mut Object)> {
        Some((
            self.objects.get_key_value(key)?.0.clone(),
            self.objects.get_mut(key)?,
        ))
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    fn key(name: &str) -> Key {
        ("blue".into(), name.into())
    }

    fn listed(names: &[&str]) -> Queue {
        let mut queue = Queue::default();
        relist(&mut queue, names);
        queue
    }

    fn relist(queue: &mut Queue, names: &[&str]) {
        queue.begin_list();
        names
            .iter()
            .for_each(|name| queue.observe(key(name), Some(1)));
        queue.end_list();
    }

    fn start_all(queue: &mut Queue, lane: Lane) -> Vec<String> {
        std::iter::from_fn(|| queue.start(lane))
            .map(|key| key.1.clone())
            .collect()
    }

    #[test]
    fn a_changed_or_new_object_passes_those_that_wait_and_runs_once() {
        let mut queue = listed(&["a", "b", "c"]);
        queue.observe(key("a"), Some(1));
        queue.observe(key("c"), Some(2));
        queue.observe(key("d"), Some(1));
        queue.wake(&key("c"), Lane::Routine);
        queue.wake(&key("of another shard"), Lane::Routine);
        assert_eq!(start_all(&mut queue, Lane::Urgent), ["c", "d"]);
        queue.finish(&key("c"), Instant::now(), Lane::Routine);
        assert_eq!(start_all(&mut queue, Lane::Routine), ["a", "b"]);
    }

    #[test]
    fn a_wake_during_a_reconcile_is_kept_for_after_it_even_if_the_object_was_made_anew() {
        let mut queue = listed(&["a", "b"]);
        start_all(&mut queue, Lane::Routine);
        queue.wake(&key("a"), Lane::Routine);
        queue.forget(&key("b"));
        queue.observe(key("b"), Some(2));
        assert_eq!(
            (queue.start(Lane::Routine), queue.start(Lane::Urgent)),
            (None, None)
        );
        ["a", "b"]
            .iter()
            .for_each(|name| queue.finish(&key(name), Instant::now(), Lane::Routine));
        assert_eq!(
            [Lane::Routine, Lane::Urgent].map(|lane| start_all(&mut queue, lane)),
            [["a"], ["b"]]
        );
    }

    #[test]
    fn an_object_at_work_does_not_wait_behind_a_fleet_that_is_woken() {
        let (mut queue, now) = (listed(&["a", "b", "c"]), Instant::now());
        start_all(&mut queue, Lane::Routine);
        queue.wake(&key("c"), Lane::Routine);
        queue.finish(&key("a"), now, Lane::Routine);
        queue.finish(&key("b"), now, Lane::Active);
        queue.finish(&key("c"), now, Lane::Active);
        queue.wake_due(now);
        assert_eq!(start_all(&mut queue, Lane::Active), ["c", "b"]);
        assert_eq!(start_all(&mut queue, Lane::Routine), ["a"]);
    }

    #[test]
    fn only_the_last_reconcile_says_when_to_come_back() {
        let (mut queue, now) = (listed(&["a"]), Instant::now());
        let after = |seconds| now + Duration::from_secs(seconds);
        for seconds in [5, 60] {
            queue.wake(&key("a"), Lane::Routine);
            assert_eq!(start_all(&mut queue, Lane::Routine), ["a"]);
            queue.finish(&key("a"), after(seconds), Lane::Routine);
        }
        queue.wake_due(after(59));
        assert_eq!(
            (queue.start(Lane::Routine), queue.next_due()),
            (None, Some(after(60)))
        );
        queue.wake_due(after(60));
        assert_eq!(
            (start_all(&mut queue, Lane::Routine), queue.next_due()),
            (vec!["a".into()], None)
        );
    }

    #[test]
    fn nothing_is_left_of_an_object_that_is_deleted_or_missing_from_a_new_list() {
        let mut queue = listed(&["a", "b", "c"]);
        start_all(&mut queue, Lane::Routine);
        ["a", "b"]
            .iter()
            .for_each(|name| queue.finish(&key(name), Instant::now(), Lane::Routine));
        queue.forget(&key("a"));
        relist(&mut queue, &[]);
        queue.finish(&key("c"), Instant::now(), Lane::Routine);
        assert!(queue.objects.is_empty() && queue.timers.is_empty() && queue.running.is_empty());
    }
}
