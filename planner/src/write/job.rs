//! The Job of a canary's gate, or of a task.

use refit_crds::{Settings, names, upgrade::ClusterUpgrade, version::Version};
use serde_json::{Value, json};

use super::action::Action;
use crate::cluster::GateObject;

/// A Job that is gone before its result has been seen would run again, and a soak may last a week.
const RETENTION_SECONDS: u32 = 8 * 86_400;

/// `node` is where it runs, unless it names another. Each container gets `environment`, below its own.
pub fn start(
    object: GateObject,
    spec: &Settings,
    node: Option<&str>,
    environment: &[(&str, String)],
) -> Action {
    let mut spec = json!(spec);
    spec["ttlSecondsAfterFinished"] = json!(RETENTION_SECONDS);
    let pod = spec.pointer_mut("/template/spec");
    if let Some(pod) = pod.and_then(Value::as_object_mut) {
        if let Some(node) = node {
            pod.entry("nodeName").or_insert(node.into());
        }
        pod.entry("restartPolicy").or_insert("Never".into());
        for field in ["initContainers", "containers"] {
            let containers = pod.get_mut(field).and_then(Value::as_array_mut);
            let containers = containers
                .into_iter()
                .flatten()
                .filter_map(Value::as_object_mut);
            containers.for_each(|container| equip(container, environment));
        }
    }
    let labels = json!({"app.kubernetes.io/managed-by": names::MANAGER});
    let metadata = json!({"name": object.name, "labels": labels});
    let job = json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": metadata, "spec": spec});
    Action::StartJob { object, job }
}

fn equip(container: &mut Settings, environment: &[(&str, String)]) {
    // The kubelet then reports the end of the log, so a failure can be shown without a way to the node.
    let policy = container.entry("terminationMessagePolicy");
    policy.or_insert("FallbackToLogsOnError".into());
    if let Value::Array(own) = container.entry("env").or_insert(json!([])) {
        let is_free = |(name, _): &&(&str, String)| own.iter().all(|it| it["name"] != *name);
        let added = environment.iter().filter(is_free);
        let added: Vec<_> = added
            .map(|(name, value)| json!({"name": name, "value": value}))
            .collect();
        // They come first, so that the container's own can refer to them.
        own.splice(..0, added);
    }
}

/// What every such Job is told.
pub fn environment(
    upgrade: &ClusterUpgrade,
    group: Option<&str>,
    from: &Version,
    to: &Version,
) -> Vec<(&'static str, String)> {
    vec![
        ("REFIT_CLUSTER", upgrade.spec.cluster_name.clone()),
        (
            "REFIT_NAMESPACE",
            upgrade.metadata.namespace.clone().unwrap_or_default(),
        ),
        ("REFIT_GROUP", group.unwrap_or_default().into()),
        ("REFIT_FROM", from.to_string()),
        ("REFIT_TO", to.to_string()),
    ]
}
