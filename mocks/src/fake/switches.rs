//! The faults and limits that a test can set, and the logins that it can end.

use std::{
    collections::BTreeSet,
    time::{Duration, Instant},
};

use super::{Answer, wire::new_id};

/// A kind of request.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Call {
    Login,
    /// A page of the list of templates.
    Templates,
    /// Any other read.
    Read,
    /// The request that makes a VM.
    Create,
    /// Any other change.
    Change,
    Any,
    /// Any request whose path ends so.
    Path(&'static str),
}

#[derive(Clone, Debug)]
pub enum Fault {
    /// The platform acts, and the connection closes.
    LostReply,
    /// The platform acts, and its proxy answers 503.
    UnavailableAfterActing,
    /// The platform acts, and never answers.
    Stall,
    Unavailable,
    Throttled,
    /// HTTP 200 with a page of HTML.
    Garbage,
    Reply(Answer),
}

struct Rule {
    call: Call,
    fault: Fault,
    skip: usize,
    times: usize,
}

#[derive(Default)]
pub struct Switches {
    /// Caps each page, whatever size was asked for.
    pub page_size: Option<usize>,
    /// How long each task takes. With zero, it ends before the next request.
    pub task_time: Duration,
    /// The quota of VMs.
    pub max_vms: Option<usize>,
    /// Makes the next task that creates a VM fail with this message.
    pub fail_next_create: Option<String>,

    /// How many logins were tried, whether or not they were granted.
    pub logins: usize,
    /// How many faults have been given.
    pub faults: usize,
    /// How many changes were refused because other tasks were running.
    pub busy_refusals: usize,

    rules: Vec<Rule>,
    tokens: BTreeSet<String>,
}

impl Switches {
    /// Lets `skip` requests of a kind pass, then gives `fault` to the next `times`.
    pub fn inject(&mut self, call: Call, fault: Fault, skip: usize, times: usize) {
        self.rules.push(Rule {
            call,
            fault,
            skip,
            times,
        });
    }

    pub fn clear_faults(&mut self) {
        self.rules.clear();
    }

    pub fn expire_logins(&mut self) {
        self.tokens.clear();
    }

    pub fn open_logins(&self) -> usize {
        self.tokens.len()
    }

    pub(super) fn fault_for(&mut self, call: Call, path: &str) -> Option<Fault> {
        self.logins += usize::from(call == Call::Login);
        let rule = self
            .rules
            .iter_mut()
            .filter(|rule| rule.times > 0)
            .find(|rule| match rule.call {
                Call::Any => true,
                Call::Path(end) => path.ends_with(end),
                kind => kind == call,
            })?;
        if rule.skip > 0 {
            rule.skip -= 1;
            return None;
        }
        rule.times -= 1;
        self.faults += 1;
        Some(rule.fault.clone())
    }

    /// A token for a new login.
    pub fn grant(&mut self) -> String {
        let token = new_id();
        self.tokens.insert(token.clone());
        token
    }

    pub(crate) fn revoke(&mut self, token: &str) {
        self.tokens.remove(token);
    }

    pub(crate) fn knows(&self, token: &str) -> bool {
        self.tokens.contains(token)
    }

    pub(crate) fn is_due(&self, started: Instant) -> bool {
        started.elapsed() >= self.task_time
    }

    pub(crate) fn is_full(&self, vms: usize) -> bool {
        self.max_vms.is_some_and(|max| vms >= max)
    }

    pub(crate) fn page(&self, asked: usize) -> usize {
        asked.min(self.page_size.unwrap_or(usize::MAX))
    }
}
