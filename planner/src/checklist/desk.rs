//! The logbook as one pass changes it, with the writes and findings that come of that.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use refit_crds::{
    finding::Finding,
    logbook::{Entry, Kind, Logbook, Occasion, State},
    version::Version,
};
use serde_json::json;

use crate::{
    cluster::Input,
    digest::short_digest,
    wait::{Reason, Wait},
    write::Action,
};

/// Beside those that an open occasion still needs.
const KEPT_ENTRIES: usize = 50;

pub struct Desk<'a> {
    pub input: Input<'a>,
    pub book: Logbook,
    /// The book as the writes so far leave it.
    written: Logbook,
    events: Vec<(&'static str, String)>,
    actions: Vec<Action>,
    pub findings: Vec<Finding>,
}

impl<'a> Desk<'a> {
    pub fn new(input: Input<'a>) -> Self {
        let book = &input.snapshot.logbook;
        // A tool that has replaced the Cluster has dropped the annotation, and the copy in status goes back there.
        let written = match input.snapshot.is_logbook_stored {
            true => book.clone(),
            false => Logbook::default(),
        };
        Self {
            input,
            book: book.clone(),
            written,
            events: Vec::new(),
            actions: Vec::new(),
            findings: Vec::new(),
        }
    }

    pub(super) fn now(&self) -> Time {
        Time(self.input.now)
    }

    /// An Event, which goes with the book's next write.
    pub(super) fn tell(&mut self, reason: &'static str, message: String) {
        self.events.push((reason, message));
    }

    /// A write, which comes after all that the book says by now.
    pub(super) fn act(&mut self, action: Action) {
        self.write_book();
        self.actions.push(action);
    }

    fn write_book(&mut self) {
        if self.book != self.written {
            self.shorten();
            self.written = self.book.clone();
            let (book, events) = (
                Box::new(self.book.clone()),
                std::mem::take(&mut self.events),
            );
            self.actions.push(Action::Log { book, events });
        }
    }

    pub fn take_actions(&mut self) -> Vec<Action> {
        self.write_book();
        std::mem::take(&mut self.actions)
    }

    /// A step starts only on what is stored, so that its own writes need not wait behind any of these.
    pub(super) fn await_storage(&self) -> Result<(), Wait> {
        match self.input.snapshot.logbook == self.book {
            true => Ok(()),
            false => Err(self.moving_on()),
        }
    }

    pub(super) fn moving_on(&self) -> Wait {
        let cluster = &self.input.spec.cluster_name;
        Wait::new(
            Reason::Rolling,
            cluster,
            "moving on to the next step".to_owned(),
        )
    }

    /// The open occasion of that group, or with none, of the upgrade. One that has ended is wound up first.
    pub(super) fn open(
        &mut self,
        group: Option<&str>,
        [from, to]: [&Version; 2],
        last_roll: Option<String>,
    ) -> Result<Occasion, Wait> {
        match self.book.occasion_of(group) {
            Some(ended) if ended.outcome.is_some() => return Err(self.moving_on()),
            Some(_) => self.amend(group, |occasion| occasion.to = to.clone()),
            None => {
                self.book.serial = self.book.serial.wrapping_add(1);
                let origin = json!([self.input.snapshot.uid, self.input.now, self.book.serial]);
                self.book.open.push(Occasion {
                    id: short_digest(&origin),
                    group: group.map(Into::into),
                    from: from.clone(),
                    to: to.clone(),
                    last_roll,
                    prepared: false,
                    outcome: None,
                });
            }
        }
        let occasion = self.book.occasion_of(group).cloned();
        Ok(occasion.expect("it was there, or has been added"))
    }

    pub(super) fn amend(&mut self, group: Option<&str>, change: impl FnOnce(&mut Occasion)) {
        let mut open = self.book.open.iter_mut();
        if let Some(occasion) = open.find(|it| it.group.as_deref() == group) {
            change(occasion);
        }
    }

    /// A new entry for that occasion.
    pub(super) fn entry(&self, kind: Kind, name: &str, occasion: &Occasion) -> Entry {
        Entry {
            occasion: occasion.id.clone(),
            group: occasion.group.clone(),
            from: occasion.from.to_string(),
            to: occasion.to.to_string(),
            ..Entry::new(kind, name, State::Running, self.now())
        }
    }

    fn shorten(&mut self) {
        let book = self.book.clone();
        let is_needed = |entry: &Entry| {
            let is_last = |occasion: &Occasion| {
                let last = match entry.at {
                    Some(time) => book.last_run(occasion, time, &entry.name),
                    None => book.last_backup(occasion),
                };
                last == Some(entry)
            };
            entry.ended.is_none() || book.open.iter().any(is_last)
        };
        let mut excess = book.entries.len().saturating_sub(KEPT_ENTRIES);
        self.book.entries.retain(|entry| {
            let goes = excess > 0 && !is_needed(entry);
            excess -= usize::from(goes);
            !goes
        });
    }
}
