//! Writes, as the API server's audit log has them.

use std::{fmt, fs, path::Path};

use anyhow::Result;
use jiff::Timestamp;
use serde_json::{Value, json};

/// Refit's manager, in the management cluster: the chart's service account.
pub const MANAGER_USER: &str = "system:serviceaccount:refit-system:refit-manager";
/// The node controller, in a workload cluster.
pub const NODE_CONTROLLER_USER: &str = "system:serviceaccount:refit-system:refit-node-controller";
/// Everyone who uses a Cluster's kubeconfig Secret.
pub const WORKLOAD_USER: &str = "kubernetes-admin";

#[derive(Clone, Debug)]
pub struct Write {
    /// When it was answered.
    pub at: Timestamp,
    pub user: String,
    pub user_agent: String,
    /// create, update, patch, delete or deletecollection.
    pub verb: String,
    /// Such as `machines` or `machines/status`.
    pub resource: String,
    pub namespace: String,
    pub name: String,
    /// The reply's HTTP status.
    pub code: u64,
    /// What was sent. Recorded only for Refit's manager, node controller and agents, and never for Secrets.
    pub body: Value,
}

impl Write {
    pub fn is_by_refit(&self) -> bool {
        // Cluster API shares the workload kubeconfig, and names itself in its user agent.
        self.user == MANAGER_USER
            || (self.user == WORKLOAD_USER && !self.user_agent.contains("cluster.x-k8s.io/"))
    }
}

impl fmt::Display for Write {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{} {} {}/{}: {}",
            self.verb, self.resource, self.namespace, self.name, self.code
        )
    }
}

pub fn policy() -> Value {
    let verbs = ["create", "update", "patch", "delete", "deletecollection"];
    json!({
        "apiVersion": "audit.k8s.io/v1",
        "kind": "Policy",
        "omitStages": ["RequestReceived"],
        "rules": [
            {"level": "None", "users": ["system:apiserver"]},
            {"level": "Metadata", "verbs": verbs, "resources": [{"group": "", "resources": ["secrets"]}]},
            {"level": "Request", "verbs": verbs, "users": [MANAGER_USER, NODE_CONTROLLER_USER]},
            {"level": "Request", "verbs": verbs, "userGroups": ["system:nodes"]},
            {"level": "Metadata", "verbs": verbs},
        ],
    })
}

/// Those in one namespace, or all.
pub fn read(log: &Path, namespace: Option<&str>) -> Result<Vec<Write>> {
    let log = String::from_utf8_lossy(&fs::read(log)?).into_owned();
    let sign = namespace
        .map(|name| format!(r#""namespace":"{name}""#))
        .unwrap_or_default();
    // The last line may still be being written.
    let lines = log
        .split_inclusive('\n')
        .filter(|line| line.ends_with('\n') && line.contains(&sign));
    lines
        .map(|line| parse(&serde_json::from_str(line)?))
        .collect()
}

fn parse(event: &Value) -> Result<Write> {
    let text = |pointer| {
        event
            .pointer(pointer)
            .and_then(Value::as_str)
            .unwrap_or_default()
            .to_owned()
    };
    let resource = format!(
        "{}/{}",
        text("/objectRef/resource"),
        text("/objectRef/subresource")
    );
    Ok(Write {
        at: text("/stageTimestamp").parse()?,
        user: text("/user/username"),
        user_agent: text("/userAgent"),
        verb: text("/verb"),
        resource: resource.trim_end_matches('/').into(),
        namespace: text("/objectRef/namespace"),
        name: text("/objectRef/name"),
        code: event["responseStatus"]["code"].as_u64().unwrap_or_default(),
        body: event["requestObject"].clone(),
    })
}
