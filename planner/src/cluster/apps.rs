//! A Deployment, StatefulSet or DaemonSet, as far as a gate or an add-on's move waits for it.

use refit_crds::wording::{Text, text};
use serde_json::Value;

pub const APP_KINDS: [&str; 3] = ["Deployment", "StatefulSet", "DaemonSet"];

#[derive(Clone, Debug)]
pub struct App {
    /// Its kind, namespace and name.
    pub title: String,
    /// The Helm release that it belongs to, as NAMESPACE/NAME.
    pub release: String,
    has_reported: bool,
    wanted: u64,
    available: u64,
    /// The pods of an earlier template that it is going to replace.
    outdated: u64,
}

impl App {
    pub fn of(kind: &str, object: &Value) -> Self {
        let (metadata, spec, status) = (&object["metadata"], &object["spec"], &object["status"]);
        let count = |value: &Value| value.as_u64().unwrap_or_default();
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        let [wanted, available, present, updated] = match kind {
            "DaemonSet" => [
                &status["desiredNumberScheduled"],
                &status["numberAvailable"],
                &status["desiredNumberScheduled"],
                &status["updatedNumberScheduled"],
            ],
            _ => [
                &spec["replicas"],
                &status["availableReplicas"],
                &status["replicas"],
                &status["updatedReplicas"],
            ],
        }
        .map(count);
        let strategy = &spec["updateStrategy"];
        let left_alone = match strategy["type"] == "OnDelete" {
            true => present,
            false => count(&strategy["rollingUpdate"]["partition"]),
        };
        let helm = |key: &str| text(&metadata["annotations"][format!("meta.helm.sh/{key}")]);
        Self {
            title: format!(
                "{kind} {}/{}",
                text(&metadata["namespace"]),
                text(&metadata["name"])
            ),
            release: format!("{}/{}", helm("release-namespace"), helm("release-name")),
            has_reported: count(&status["observedGeneration"]) >= count(&metadata["generation"]),
            wanted,
            available,
            outdated: present.saturating_sub(updated).saturating_sub(left_alone),
        }
    }

    /// Completes "the workload ...".
    pub fn why_unavailable(&self) -> Option<Text> {
        let (available, wanted) = (self.available, self.wanted);
        if !self.has_reported {
            return Some(text!("has changed and not yet reported"));
        }
        (available < wanted).then(|| {
            text!(
                "has {available} of {wanted} pods available",
                available,
                wanted
            )
        })
    }

    /// The same, and its old pods have to be gone too.
    pub fn why_not_rolled_out(&self) -> Option<Text> {
        let outdated = self.outdated;
        let old_pods = || (outdated > 0).then(|| text!("has old pods left: {outdated}", outdated));
        self.why_unavailable().or_else(old_pods)
    }
}
