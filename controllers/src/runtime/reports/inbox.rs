//! Reports on their way from the listener to the reconcile that records them.

use std::{collections::HashMap, sync::Mutex};

use bytes::Bytes;
use jiff::Timestamp;
use refit_planner::proof::sha256;
use tokio::sync::watch;

use crate::runtime::wakeups::Topic;

pub struct Inbox {
    /// Where VMs reach the listener, if there is one.
    pub url: Option<String>,
    pub since: Timestamp,
    /// Tokens are derived from it, so that none has to be stored.
    secret: [u8; 32],
    /// By the topic that wakes the VM's object.
    slots: Mutex<HashMap<Topic, Slot>>,
}

#[derive(Default)]
struct Slot {
    digests: Vec<String>,
    report: Option<Bytes>,
    /// Set, or dropped, once the report is on record.
    recorded: watch::Sender<bool>,
}

impl Inbox {
    pub fn new(url: Option<String>) -> Self {
        let mut secret = [0; 32];
        aws_lc_rs::rand::fill(&mut secret).expect("the system has a source of randomness");
        Self {
            url,
            since: Timestamp::now(),
            secret,
            slots: Mutex::default(),
        }
    }

    pub fn token(&self, uid: &str) -> String {
        sha256(&format!("{uid}/{:?}", self.secret))
    }

    /// Accepts the tokens with these digests for the object, and gives the report if one has come.
    pub fn expect(&self, owner: &Topic, digests: &[String]) -> Option<Bytes> {
        let mut slots = self.slots.lock().expect("no holder panics");
        if digests.is_empty() {
            // Whatever is here belongs to an earlier object of that name.
            slots.remove(owner);
            return None;
        }
        let slot = slots.entry(owner.clone()).or_default();
        slot.digests = digests.into();
        slot.report.clone()
    }

    /// For a VM that must hear of its success, however often it calls.
    pub fn acknowledge(&self, owner: &Topic) {
        if let Some(slot) = self.slots.lock().expect("no holder panics").get(owner) {
            slot.recorded.send_replace(true);
        }
    }

    pub fn close(&self, owner: &Topic) {
        self.slots.lock().expect("no holder panics").remove(owner);
    }

    pub fn knows(&self, token: &str) -> bool {
        let digest = sha256(token);
        self.slots
            .lock()
            .expect("no holder panics")
            .values()
            .any(|slot| slot.digests.contains(&digest))
    }

    /// The first report stands. Gives its object, and a channel that tells when it is on record.
    pub fn deliver(&self, token: &str, report: Bytes) -> Option<(Topic, watch::Receiver<bool>)> {
        let (digest, mut slots) = (sha256(token), self.slots.lock().expect("no holder panics"));
        let (key, slot) = slots
            .iter_mut()
            .find(|(_, slot)| slot.digests.contains(&digest))?;
        slot.report.get_or_insert(report);
        Some((key.clone(), slot.recorded.subscribe()))
    }
}
