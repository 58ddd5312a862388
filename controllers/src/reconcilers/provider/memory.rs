//! What the provider controller keeps between passes.

use std::{
    collections::{BTreeMap, HashMap},
    sync::{Mutex, Weak},
    time::Instant,
};

use refit_crds::provider::Template;
use refit_planner::inventory::User;
use refit_providers::Driver;

use super::dependent::Dependent;
use crate::runtime::wakeups::Key;

pub(super) struct Listed {
    pub(super) driver: Weak<dyn Driver>,
    pub(super) generation: Option<i64>,
    /// The NodeImages that had a template then.
    pub(super) made: Vec<String>,
    pub(super) at: Instant,
    pub(super) templates: refit_providers::Result<Vec<Template>>,
}

/// By ClusterUpgrade: its provider, and the templates that its groups use.
pub(super) type Users = BTreeMap<Key, (Key, Vec<User>)>;

pub struct Memory {
    pub(super) listings: Mutex<HashMap<Key, Listed>>,
    /// By provider, the object that was last found to need it.
    dependents: Mutex<HashMap<Key, Dependent>>,
    /// `None` until the first list of ClusterUpgrades is complete.
    pub(super) users: Mutex<Option<Users>>,
    /// Where the VMs of proofs report, if anywhere.
    pub(super) proof_url: Option<String>,
}

impl Memory {
    pub fn new(proof_url: Option<String>) -> Self {
        Self {
            listings: Mutex::default(),
            dependents: Mutex::default(),
            users: Mutex::default(),
            proof_url,
        }
    }

    /// Drops what is kept for a provider that has been deleted.
    pub fn forget(&self, key: &Key) {
        self.listings.lock().expect("no holder panics").remove(key);
        self.take_dependent(key);
    }

    pub(super) fn take_dependent(&self, key: &Key) -> Option<Dependent> {
        self.dependents
            .lock()
            .expect("no holder panics")
            .remove(key)
    }

    pub(super) fn note_dependent(&self, key: &Key, dependent: Option<Dependent>) {
        let mut dependents = self.dependents.lock().expect("no holder panics");
        dependents.extend(dependent.map(|it| (key.clone(), it)));
    }

    pub(super) fn users_of(&self, provider: &Key) -> Option<Vec<User>> {
        let users = self.users.lock().expect("no holder panics");
        Some(
            users
                .as_ref()?
                .values()
                .filter(|(key, _)| key == provider)
                .flat_map(|(_, users)| users.clone())
                .collect(),
        )
    }
}
