//! The tasks, add-on moves and backups of a cluster's upgrades. The logbook is kept in an annotation on the
//! Cluster, so that neither a killed manager nor a lost status has anything done twice.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{backup::Backup, version::Version};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Logbook {
    /// How many occasions there have been.
    #[serde(default)]
    pub serial: u32,
    /// The upgrade and the steps whose tasks are not over.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub open: Vec<Occasion>,
    /// The latest entries, oldest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub entries: Vec<Entry>,
    /// What the store had of the cluster after its last backup, oldest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub backups: Vec<Backup>,
    /// The last request for a backup that has been answered.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub answered: Option<String>,
}

/// A whole upgrade, or one of its steps.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Occasion {
    /// Tells it from any other.
    pub id: String,
    /// The step's group. An upgrade has none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub group: Option<String>,
    /// The version before it.
    pub from: Version,
    /// The version that it aims at.
    pub to: Version,
    /// A digest of the group's roll before the step. Another roll shows that the step has begun.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub last_roll: Option<String>,
    /// Whether all that comes before a step from Git has been done.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub prepared: bool,
    /// How it has ended.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub outcome: Option<Ending>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Ending {
    Succeeded,
    Reverted,
    RolledBack,
    Aborted,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum TaskTime {
    BeforeUpgrade,
    BeforeStep,
    AfterStep,
    AfterUpgrade,
}

/// One run of a task, one move or one backup.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Entry {
    /// What was done.
    pub kind: Kind,
    /// The task, the add-on or the backup.
    pub name: String,
    /// Where it stands.
    pub state: State,
    /// The id of its occasion.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub occasion: String,
    /// Counts its runs for that occasion, from 1.
    pub attempt: u32,
    /// When it began.
    pub started: Time,
    /// When it ended.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ended: Option<Time>,
    /// A task's place in the upgrade.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub at: Option<TaskTime>,
    /// The group of the step that it belongs to.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub group: Option<String>,
    /// The add-on's version before the move, or else that of Kubernetes before the occasion.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub from: String,
    /// The same, after it.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub to: String,
    /// A task's Job, as NAMESPACE/NAME.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub job: Option<String>,
    /// Why it failed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cause: Option<String>,
    /// A digest of what had been asked for. Once that changes, a failure is tried again.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub asked: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Kind {
    Task,
    AddOn,
    Backup,
    Step,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum State {
    /// It has not begun. A move in the logbook then waits for someone else to state its version.
    Pending,
    Running,
    Done,
    Failed,
    Abandoned,
}

impl Occasion {
    /// The time whose tasks are due.
    pub fn present_time(&self) -> TaskTime {
        match (&self.group, self.outcome) {
            (None, None) => TaskTime::BeforeUpgrade,
            (Some(_), None) => TaskTime::BeforeStep,
            (Some(_), Some(_)) => TaskTime::AfterStep,
            (None, Some(_)) => TaskTime::AfterUpgrade,
        }
    }
}

impl Entry {
    pub fn new(kind: Kind, name: &str, state: State, started: Time) -> Self {
        Self {
            kind,
            name: name.into(),
            state,
            occasion: String::new(),
            attempt: 1,
            started,
            ended: None,
            at: None,
            group: None,
            from: String::new(),
            to: String::new(),
            job: None,
            cause: None,
            asked: None,
        }
    }
}

impl Logbook {
    /// The add-on's move that has not ended. There is at most one.
    pub fn open_move(&self) -> Option<&Entry> {
        let mut entries = self.entries.iter();
        entries.find(|entry| entry.kind == Kind::AddOn && entry.ended.is_none())
    }

    pub fn occasion_of(&self, group: Option<&str>) -> Option<&Occasion> {
        self.open.iter().find(|it| it.group.as_deref() == group)
    }

    /// The latest run of a task for that occasion.
    pub fn last_run(&self, occasion: &Occasion, time: TaskTime, task: &str) -> Option<&Entry> {
        let mut entries = self.entries.iter();
        entries.rfind(|it| it.at == Some(time) && it.occasion == occasion.id && it.name == task)
    }

    pub fn last_backup(&self, occasion: &Occasion) -> Option<&Entry> {
        let mut entries = self.entries.iter();
        entries.rfind(|it| it.kind == Kind::Backup && it.occasion == occasion.id)
    }
}
