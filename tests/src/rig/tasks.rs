//! The Jobs of tasks, under the real Job controller. The test says how each pod ends.

use anyhow::{Context, Result};
use serde_json::{Value, json};

use super::{LIMIT, Rig, items, text};

/// An entry of `spec.tasks`.
pub fn task(name: &str, at: &str) -> Value {
    let pod = json!({"containers": [{"name": "task", "image": "task"}]});
    json!({"name": name, "at": at, "job": {"template": {"spec": pod}}})
}

impl Rig {
    pub fn start_job_controller(&self) -> Result<()> {
        self.workload()
            .start_controller_manager_as(&self.site, "jobs", &["job"])
    }

    /// Waits for a pod of a task that has not ended. Gives its name, and its REFIT_ variables as NAME=VALUE.
    pub async fn task_pod(&self) -> Result<(String, Vec<String>)> {
        let is_open = |pod: &Value| !matches!(text(pod, "/status/phase"), "Succeeded" | "Failed");
        let probe = async || {
            let pods = self
                .workload()
                .select("Pod", "batch.kubernetes.io/job-name")
                .await?;
            Ok(pods.into_iter().find(is_open))
        };
        let pod = self.wait_for("a task's pod", LIMIT, probe).await?;
        let variables = items(&pod, "/spec/containers/0/env").iter().map(|it| {
            let name = text(it, "/name")
                .strip_prefix("REFIT_")
                .context("a variable of another's")?;
            Ok(format!("{name}={}", text(it, "/value")))
        });
        Ok((
            text(&pod, "/metadata/name").into(),
            variables.collect::<Result<_>>()?,
        ))
    }

    /// As a kubelet would, which reports the log of a failed container only if its policy asks for that.
    pub async fn end_task(&self, pod: &str, exit_code: u8, log: &str) -> Result<()> {
        let stored = self.workload().get("Pod", pod).await?;
        let policy = text(&stored, "/spec/containers/0/terminationMessagePolicy");
        let message = (exit_code != 0 && policy == "FallbackToLogsOnError").then_some(log);
        let state = json!({"terminated": {"exitCode": exit_code, "message": message}});
        let container = json!({"name": "task", "image": "task", "imageID": "", "ready": false, "restartCount": 0, "state": state});
        let phase = if exit_code == 0 {
            "Succeeded"
        } else {
            "Failed"
        };
        let status = json!({"phase": phase, "containerStatuses": [container]});
        self.workload()
            .patch_status("Pod", pod, status)
            .await
            .map(drop)
    }
}
