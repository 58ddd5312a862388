//! Tasks that look out, between an object's passes, for a change that no watch shows.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
};

use tokio::task::AbortHandle;

use crate::runtime::wakeups::Key;

/// At most one for each object of a kind.
#[derive(Clone, Default)]
pub struct Lookouts(Arc<Mutex<HashMap<Arc<Key>, Lookout>>>);

struct Lookout(AbortHandle);

impl Drop for Lookout {
    fn drop(&mut self) {
        self.0.abort();
    }
}

impl Lookouts {
    pub fn post(&self, key: Arc<Key>, task: impl Future<Output = ()> + Send + 'static) {
        let lookout = Lookout(tokio::spawn(task).abort_handle());
        self.0
            .lock()
            .expect("no holder panics")
            .insert(key, lookout);
    }

    pub fn has(&self, key: &Key) -> bool {
        self.0.lock().expect("no holder panics").contains_key(key)
    }

    pub fn end(&self, key: &Key) {
        self.0.lock().expect("no holder panics").remove(key);
    }

    pub fn keep_only(&self, stays: impl Fn(&Key) -> bool) {
        let mut lookouts = self.0.lock().expect("no holder panics");
        lookouts.retain(|key, _| stays(key));
    }
}
