//! What an upgrade waits for. A wait is no fault, though one that lasts may become one.

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use refit_crds::{
    capi::AnyCondition,
    names, upgrade,
    wording::{Text, text},
};

use crate::cluster::{Group, Machine};

/// Status shows these by name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
pub enum Reason {
    AwaitingApproval,
    BackingUp,
    ControlPlaneNotSettled,
    GroupPaused,
    HealthGate,
    InstallFailed,
    MachineDeleting,
    MachineNotAvailable,
    MovingAddOn,
    NoNodeController,
    NoNodeToCheck,
    NodeDisrupted,
    NodeNotConfigured,
    NodeNotJoined,
    OutsideWindow,
    Rolling,
    Soaking,
    Task,
    TopologyNotApplied,
    UpgradingInPlace,
    VersionSkew,
    WaitingForAddOn,
    WaitingForDeletion,
    WaitingForGit,
    WaitingForProof,
    WaitingForProvider,
    WorkloadUnreachable,
    WrongKubelet,
}

impl Reason {
    /// Whether the status says that it waits for this.
    pub fn is_shown_in(self, status: &upgrade::UpgradeStatus) -> bool {
        let wait = status.waiting.as_ref();
        wait.is_some_and(|wait| wait.reason == self.to_string())
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Wait {
    pub reason: Reason,
    pub subject: String,
    pub message: Text,
    /// When it began, for a wait that should end by itself.
    pub since: Option<Timestamp>,
}

impl From<Wait> for upgrade::Wait {
    fn from(wait: Wait) -> Self {
        Self {
            reason: wait.reason.to_string(),
            subject: wait.subject,
            message: wait.message.into(),
            since: wait.since.map(Time),
        }
    }
}

impl Wait {
    pub fn new(reason: Reason, subject: &str, message: impl Into<Text>) -> Self {
        let subject = subject.into();
        Self {
            reason,
            subject,
            message: message.into(),
            since: None,
        }
    }

    pub fn since(self, since: Option<Timestamp>) -> Self {
        Self { since, ..self }
    }

    /// Adds Cluster API's own words, on one line.
    pub fn explained_by(mut self, condition: Option<&AnyCondition>) -> Self {
        let text = condition
            .map(AnyCondition::message_on_one_line)
            .unwrap_or_default();
        let words: Vec<_> = text.split_whitespace().take(100).collect();
        if !words.is_empty() {
            self.message = Text::join([self.message, Text::quote(words.join(" "))], ": ");
        }
        self
    }

    pub fn rolling(group: &Group) -> Self {
        let message = text!(
            "Cluster API is rolling the Machines of {group}",
            group = group.name
        );
        Self::new(Reason::Rolling, &group.name, message)
    }

    pub fn paused(group: &Group) -> Option<Self> {
        let message = || text!("{group} is paused in Cluster API", group = group.name);
        group
            .paused
            .then(|| Self::new(Reason::GroupPaused, &group.name, message()))
    }

    pub fn leaving(machine: &Machine) -> Option<Self> {
        let since = machine.deleting?;
        let message = text!("Machine {machine} is being deleted", machine = machine.name);
        let wait = Self::new(Reason::MachineDeleting, &machine.name, message);
        Some(
            wait.explained_by(machine.condition("Deleting"))
                .since(Some(since)),
        )
    }

    pub fn joining(machine: &Machine) -> Option<Self> {
        if machine.kubelet.is_some() {
            return None;
        }
        let stages = ["BootstrapConfigReady", "InfrastructureReady"].iter();
        let mut conditions = stages.filter_map(|kind| machine.condition(kind));
        let cause = conditions.find(|condition| condition.status != "True");
        let message = text!("Machine {machine} has no Node yet", machine = machine.name);
        let wait = Self::new(Reason::NodeNotJoined, &machine.name, message);
        // A lost status looks the same, until Cluster API has had time to look again.
        let turns = machine
            .conditions
            .iter()
            .filter_map(|it| machine.turned(&it.type_));
        Some(wait.explained_by(cause).since(turns.min()))
    }

    pub fn unavailable(machine: &Machine) -> Option<Self> {
        if machine.is_available() {
            return None;
        }
        let since = machine
            .turned("Available")
            .max(machine.turned(names::NODE_CHECKED));
        let message = text!("Machine {machine} is not available", machine = machine.name);
        let wait = Self::new(Reason::MachineNotAvailable, &machine.name, message);
        Some(wait.explained_by(machine.condition("Ready")).since(since))
    }

    /// Its time runs only while the Node can be read.
    pub fn unconfigured(machine: &Machine) -> Option<Self> {
        let (node, cause) = (machine.node_name.as_ref()?, machine.unconfigured()?);
        let since = machine.node.as_ref().and_then(|node| node.created);
        let message = text!(
            "Node {node} is held until it is configured: {cause}",
            node,
            cause = Text::quote(cause)
        );
        Some(Self::new(Reason::NodeNotConfigured, &machine.name, message).since(since))
    }
}
