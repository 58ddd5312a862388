//! One node during a plan: where it stands, and what has been decided about it.

use std::sync::Arc;

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use refit_crds::node::{
    Disruption, NodeConfig, NodeConfigSpec, NodeConfigStatus, NodePhase, Request, Waiting, handoff,
    upgrade::{Phase, Progress},
};
use serde_json::Value;

use super::{
    binding::Binding,
    model::{Limits, Write},
};
use crate::node::{
    merge::{Labels, Merged},
    view::NodeView,
};

/// What the node's slot calls for.
#[derive(Default)]
pub struct Marks {
    pub disrupted: Option<String>,
    pub cordon: bool,
    pub release: bool,
    pub approval_used: bool,
}

/// One node, and what has been decided about it so far.
pub struct Member<'a> {
    pub name: &'a str,
    pub node: &'a NodeView,
    pub config: &'a NodeConfig,
    /// Those that items select by.
    pub labels: Labels,
    pub pool: String,
    pub binding: Binding,
    pub now: Timestamp,
    pub wanted: Arc<Merged>,
    /// The item whose encryption has stages still to go, and what those wait for.
    pub staging: Option<(String, Waiting)>,
    /// The manager's order to upgrade in place, as it was written.
    pub order: Option<&'a Value>,
    pub phase: NodePhase,
    /// The cause, if the deadline has passed.
    pub overdue: Option<String>,
    pub write: Option<Write>,
    pub marks: Marks,
    pub drain: bool,
    pub waiting: Option<Waiting>,
}

impl<'a> Member<'a> {
    pub fn new(
        name: &'a str,
        node: &'a NodeView,
        config: &'a NodeConfig,
        wanted: Arc<Merged>,
        limits: &Limits,
        now: Timestamp,
    ) -> Self {
        let (phase, marks) = (config.phase(), Marks::default());
        let mut member = Self {
            name,
            node,
            config,
            labels: Labels::new(),
            pool: String::new(),
            binding: Binding::None,
            now,
            staging: None,
            wanted,
            order: None,
            phase,
            overdue: None,
            write: None,
            marks,
            drain: false,
            waiting: None,
        };
        let spec = &config.spec;
        let granted = spec.slot.as_ref().and_then(|slot| slot.granted.as_ref());
        let late = |since: Option<&Time>| {
            since.is_some_and(|since| now.duration_since(since.0) > limits.deadline)
        };
        let cause = match granted {
            Some(_) if member.need().is_some() || phase == NodePhase::Failed => None,
            Some(_) => unfinished(&member).filter(|_| late(granted.max(spec.sent.as_ref()))),
            None => (member.is_working() && late(spec.sent.as_ref()))
                .then_some("its agent has not finished"),
        };
        member.overdue =
            cause.map(|cause| format!("{cause} after {} s", limits.deadline.as_secs()));
        member
    }

    /// The agent's request, if no grant covers it yet.
    pub fn need(&self) -> Option<&'a Request> {
        let request = self
            .status()?
            .request
            .as_ref()
            .filter(|_| self.phase == NodePhase::NeedsDisruption)?;
        (request.revision == self.config.spec.revision && !self.config.granted(request))
            .then_some(request)
    }

    pub fn was_granted(&self) -> bool {
        self.config
            .spec
            .slot
            .as_ref()
            .is_some_and(|slot| slot.granted.is_some())
    }

    /// Its disruption has begun, so it keeps its slot even if the budget has shrunk.
    pub fn is_committed(&self) -> bool {
        self.was_granted()
            || (self.config.spec.slot.is_some() && self.node.mark(handoff::CORDONED).is_some())
    }

    pub fn status(&self) -> Option<&'a NodeConfigStatus> {
        self.config.status.as_ref()
    }

    /// Whether the agent has a revision that it has never applied, and the next move is its own.
    pub fn is_working(&self) -> bool {
        let revision = &self.config.spec.revision;
        self.status()
            .is_some_and(|status| !revision.is_empty() && status.applied_revision != *revision)
            && matches!(
                self.phase,
                NodePhase::Pending | NodePhase::Applying | NodePhase::Rebooting
            )
    }

    /// Whether these settings were sent to the node.
    pub fn has(&self, digest: &str) -> bool {
        self.config
            .spec
            .items
            .iter()
            .any(|item| item.digest == digest)
    }

    pub fn has_applied_revision(&self) -> bool {
        let revision = &self.config.spec.revision;
        self.status()
            .is_some_and(|status| status.applied_revision == *revision)
    }

    /// Whether they were applied there under an earlier revision.
    pub fn had_before(&self, digest: &str) -> bool {
        self.config.spec.unchanged.iter().any(|it| it == digest)
    }

    /// Whether the agent has yet to apply and verify them.
    pub fn lacks(&self, digest: &str) -> bool {
        !(self.had_before(digest) || (self.has_applied_revision() && self.has(digest)))
    }

    /// Whether they have been applied there, and the node is back in service.
    pub fn has_applied(&self, digest: &str) -> bool {
        self.had_before(digest) || (!self.lacks(digest) && self.config.spec.slot.is_none())
    }

    /// Why the node's revision or upgrade failed or ran out of time.
    pub fn trouble(&self) -> Option<String> {
        let status = self.status().filter(|_| self.phase == NodePhase::Failed);
        let failure = status.map(|status| {
            status
                .errors
                .first()
                .map_or(&status.message, |error| &error.message)
        });
        failure
            .or(upgrade_failure(self))
            .or(self.overdue.as_ref())
            .map(|cause| brief(cause))
    }

    /// Records why the node is held back, unless a cause is known already.
    pub fn wait(&mut self, reason: &str, message: impl Into<String>) {
        self.waiting.get_or_insert_with(|| Waiting {
            reason: reason.into(),
            message: message.into(),
        });
    }

    pub fn edit_spec(&mut self, edit: impl FnOnce(&mut NodeConfigSpec)) {
        let unedited = || Write::Spec {
            spec: Box::new(self.config.spec.clone()),
            seal: None,
        };
        if let Write::Spec { spec, .. } = self.write.get_or_insert_with(unedited) {
            edit(spec);
        }
    }
}

/// An agent's message is copied to other objects, which must stay small.
pub fn brief(message: &str) -> String {
    message[..message.floor_char_boundary(512)].into()
}

/// What still keeps a node that was granted a disruption from being back in service.
pub fn unfinished(member: &Member) -> Option<&'static str> {
    let (spec, node) = (&member.config.spec, member.node);
    let boot_id = member.status().map_or("", |status| &status.boot_id);
    let reboot = spec
        .grant
        .as_ref()
        .filter(|grant| grant.kind == Disruption::Reboot && grant.revision == spec.revision);
    // Its kubelet may be unable to become Ready until it takes work, such as the network's operator.
    if !node.ready && !node.is_new() {
        Some("the node is not Ready")
    } else if !node.boot_id.is_empty() && node.boot_id != boot_id {
        Some("the kubelet and the agent have not both reported since the node booted")
    } else if reboot.is_some_and(|grant| grant.boot_id == boot_id) {
        Some("the node has not rebooted")
    } else if member.phase != NodePhase::Applied {
        Some("its agent has not finished")
    } else {
        unfinished_upgrade(member)
    }
}

/// The agent's answer to the order that it has.
pub fn progress<'a>(member: &Member<'a>) -> Option<&'a Progress> {
    let id = &member.config.spec.upgrade.as_ref()?.id;
    member
        .status()?
        .upgrade
        .as_ref()
        .filter(|progress| progress.id == *id)
}

pub fn upgrade_failure<'a>(member: &Member<'a>) -> Option<&'a String> {
    progress(member)
        .filter(|progress| progress.phase == Phase::Failed)
        .map(|progress| &progress.message)
}

/// What about its upgrade keeps a node that was granted a disruption out of service.
fn unfinished_upgrade(member: &Member) -> Option<&'static str> {
    let (sent, reported) = (
        member.config.spec.upgrade.as_ref(),
        member.status()?.upgrade.as_ref(),
    );
    // Any answer counts, not only one to the present order: a half-upgraded node waits for the agent's next word.
    match reported?.phase {
        Phase::Running | Phase::Failed => Some("its upgrade has not finished"),
        Phase::Done
            if progress(member).is_some()
                && !sent?.order.version.is_reported_as(&member.node.kubelet) =>
        {
            Some("the kubelet has not reported the new version")
        }
        Phase::Done | Phase::Refused => None,
    }
}
