//! Where the Job of a gate or a task stands.

use refit_crds::wording::{Text, text};
use serde_json::Value;

use crate::bundle::without_secrets;

/// How many characters of a log's end are shown.
const LOG_END: usize = 800;

/// The texts complete "the Job ...".
pub enum JobState {
    Absent,
    Running(Text),
    Complete,
    Failed(Text),
}

impl JobState {
    pub fn of(job: Option<&Value>, pods: &[Value]) -> Self {
        let Some(job) = job else {
            return Self::Absent;
        };
        let holding = |kind: &str| {
            let mut conditions = job["status"]["conditions"].as_array().into_iter().flatten();
            conditions.find(|it| it["type"] == kind && it["status"] == "True")
        };
        match (holding("Complete"), holding("Failed")) {
            (Some(_), _) => Self::Complete,
            (None, Some(failed)) => {
                let reason = failed["reason"].as_str().unwrap_or("no reason");
                let log = log_end(pods).map(|end| text!(". Its log ends: {end}", end));
                Self::Failed(text!(
                    "failed ({reason}){log}",
                    reason = format!("{reason:.100}"),
                    log = log.unwrap_or_default()
                ))
            }
            (None, None) => {
                let cause = hindrance(pods).map(|reason| format!(" ({reason:.100})"));
                Self::Running(text!(
                    "has not finished{cause}",
                    cause = cause.unwrap_or_default()
                ))
            }
        }
    }
}

/// The states of the newest pod's containers.
fn containers(pods: &[Value]) -> impl Iterator<Item = &Value> {
    let created = |pod: &&Value| {
        pod["metadata"]["creationTimestamp"]
            .as_str()
            .map(String::from)
    };
    let newest = pods.iter().max_by_key(created);
    let lists = ["initContainerStatuses", "containerStatuses"];
    let statuses = lists
        .into_iter()
        .filter_map(move |field| newest?["status"][field].as_array());
    statuses.flatten().map(|it| &it["state"])
}

/// The kubelet puts it in the status, since the Job's containers have `FallbackToLogsOnError`.
fn log_end(pods: &[Value]) -> Option<String> {
    let ended = containers(pods).map(|state| &state["terminated"]);
    let mut failed = ended.filter(|it| it["exitCode"] != 0);
    let log = without_secrets(failed.find_map(|it| it["message"].as_str())?.trim());
    let excess = log.chars().count().saturating_sub(LOG_END);
    Some(log.chars().skip(excess).collect())
}

fn hindrance(pods: &[Value]) -> Option<&str> {
    let mut waiting = containers(pods).filter_map(|state| state["waiting"]["reason"].as_str());
    waiting.find(|reason| !matches!(*reason, "ContainerCreating" | "PodInitializing"))
}
