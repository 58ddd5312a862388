//! The user's own Jobs.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::gates::LABEL;
use crate::{Settings, logbook::TaskTime};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Task {
    /// Names the task in status.
    #[schemars(length(min = 1, max = 32), pattern(LABEL))]
    pub name: String,
    /// When it runs. Tasks of one time run one after another, as listed.
    pub at: TaskTime,
    /// The Job's namespace, in the workload cluster. Default "default".
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 63), pattern(LABEL))]
    pub namespace: Option<String>,
    /// The spec of a Job that must succeed.
    #[schemars(schema_with = "crate::settings_schema")]
    pub job: Settings,
}

impl Task {
    pub fn namespace(&self) -> &str {
        self.namespace.as_deref().unwrap_or("default")
    }
}
