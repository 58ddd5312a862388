//! Reports on their way from the listener to the reconcile that records them.

use std::{collections::HashMap, sync::Mutex};

use jiff::Timestamp;
use refit_crds::proof::Host;
use refit_planner::proof::sha256;
use tokio::sync::watch;

use crate::runtime::wakeups::Key;

pub type Report = Result<Host, String>;

pub struct Inbox {
    /// Where VMs reach the listener, if there is one.
    pub url: Option<String>,
    pub since: Timestamp,
    /// Tokens are derived from it, so that none has to be stored.
    secret: [u8; 32],
    slots: Mutex<HashMap<Key, Slot>>,
}

#[derive(Default)]
struct Slot {
    digests: Vec<String>,
    report: Option<Report>,
    /// Dropped once the proof's end is on record.
    open: watch::Sender<()>,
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

    pub fn token(&self, proof_uid: &str) -> String {
        sha256(&format!("{proof_uid}/{:?}", self.secret))
    }

    /// Accepts the tokens with these digests for the proof, and gives the report if one has come.
    pub fn expect(&self, proof: &Key, digests: &[String]) -> Option<Report> {
        let mut slots = self.slots.lock().expect("no holder panics");
        if digests.is_empty() {
            // Whatever is here belongs to an earlier proof of that name.
            slots.remove(proof);
            return None;
        }
        let slot = slots.entry(proof.clone()).or_default();
        slot.digests = digests.into();
        slot.report.clone()
    }

    pub fn close(&self, proof: &Key) {
        self.slots.lock().expect("no holder panics").remove(proof);
    }

    pub fn knows(&self, token: &str) -> bool {
        let digest = sha256(token);
        self.slots
            .lock()
            .expect("no holder panics")
            .values()
            .any(|slot| slot.digests.contains(&digest))
    }

    /// The first report stands. Gives its proof, and a channel that closes when that has ended.
    pub fn deliver(&self, token: &str, report: Report) -> Option<(Key, watch::Receiver<()>)> {
        let (digest, mut slots) = (sha256(token), self.slots.lock().expect("no holder panics"));
        let (key, slot) = slots
            .iter_mut()
            .find(|(_, slot)| slot.digests.contains(&digest))?;
        slot.report.get_or_insert(report);
        Some((key.clone(), slot.open.subscribe()))
    }
}
