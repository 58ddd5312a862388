//! The copy of the status in the workload cluster, for those who have no access to the management cluster. Findings
//! stay out: they can name other tenants.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::core::v1::ConfigMap;
use refit_crds::{
    condition::{self, READY},
    upgrade::{ClusterUpgrade, UpgradeStatus},
    version::Target,
};
use serde_json::{Value, json};

use super::pace::{is_routine, last_own_write};

/// How long the figures of a step that runs as it should may be out of date.
const FIGURES_WAIT: SignedDuration = SignedDuration::from_mins(2);
/// The fields of the status that never wait.
const HEADLINES: [&str; 2] = ["phase", "stage"];

type Data = BTreeMap<String, String>;

/// What to write to the ConfigMap now, if anything.
pub fn next_data(
    stored: &ConfigMap,
    upgrade: &ClusterUpgrade,
    status: &UpgradeStatus,
    now: Timestamp,
) -> Option<Data> {
    let (before, wanted) = (
        stored.data.clone().unwrap_or_default(),
        data(upgrade, status),
    );
    let age = last_own_write(&stored.metadata).map(|at| now.duration_since(at));
    let is_recent = age.is_some_and(|age| age.abs() < FIGURES_WAIT);
    let may_wait = is_recent && is_routine(status) && outline(&before) == outline(&wanted);
    (before != wanted && !may_wait).then_some(wanted)
}

fn outline(data: &Data) -> (Option<&String>, [Value; 2]) {
    let status = data.get("status").map(|text| serde_saphyr::from_str(text));
    let status: Value = status.and_then(Result::ok).unwrap_or_default();
    (data.get("spec"), HEADLINES.map(|key| status[key].clone()))
}

fn data(upgrade: &ClusterUpgrade, status: &UpgradeStatus) -> Data {
    let mode = match upgrade.spec.version {
        Target::Automatic => "Automatic",
        _ => "Manual",
    };
    let desired = status
        .target_version
        .as_ref()
        .map_or(upgrade.spec.version.to_string(), ToString::to_string);
    let spec = json!({"desiredVersion": desired, "updateMode": mode});
    let mut shown = json!({
        "currentVersion": status.current_version,
        "supportedVersions": status.supported_versions,
        "availableVersions": status.available_versions,
        "automaticVersion": status.automatic_version,
        "phase": status.phase,
        "stage": status.stage,
        "reason": condition::find(&status.conditions, READY).map(|ready| &ready.reason),
        "progress": format!("{}%", status.progress),
        "estimatedSeconds": status.estimated_seconds,
        "controlPlane": status.control_plane,
        "nodes": status.nodes,
    });
    if let Some(fields) = shown.as_object_mut() {
        fields.retain(|_, value| !value.is_null());
    }
    let as_yaml = |part| serde_saphyr::to_string(&part).expect("JSON is YAML");
    Data::from([
        ("spec".into(), as_yaml(spec)),
        ("status".into(), as_yaml(shown)),
    ])
}

#[cfg(test)]
mod tests {
    use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;

    use super::*;

    fn at(seconds: i64) -> Timestamp {
        Timestamp::from_second(seconds).unwrap()
    }

    fn status(phase: &str, reason: &str, progress: u32) -> UpgradeStatus {
        let wait = json!({"reason": reason, "subject": "m", "message": ""});
        serde_json::from_value(json!({"phase": phase, "waiting": wait, "progress": progress}))
            .unwrap()
    }

    /// Whether `next` is written at `now`, over a running step's status of second 100.
    fn is_written(next: &UpgradeStatus, now: i64) -> bool {
        let spec =
            json!({"clusterName": "prod", "providerRef": {"name": "dc1"}, "version": "1.34"});
        let upgrade = serde_json::from_value(json!({"metadata": {}, "spec": spec})).unwrap();
        let stored = json!({
            "metadata": {"managedFields": [{"manager": refit_crds::names::MANAGER, "time": Time(at(100))}]},
            "data": data(&upgrade, &status("Upgrading", "NodeNotJoined", 10)),
        });
        let stored = serde_json::from_value(stored).unwrap();
        next_data(&stored, &upgrade, next, at(now)).is_some()
    }

    #[test]
    fn the_figures_of_a_running_step_are_renewed_every_two_minutes() {
        let further = status("Upgrading", "NodeNotJoined", 20);
        assert!(!is_written(&further, 219));
        assert!(is_written(&further, 220));
        assert!(!is_written(&status("Upgrading", "NodeNotJoined", 10), 900));
    }

    #[test]
    fn another_phase_or_an_unusual_wait_shows_at_once() {
        assert!(is_written(&status("Blocked", "NodeNotJoined", 10), 101));
        assert!(is_written(&status("Upgrading", "OutsideWindow", 20), 101));
    }
}
