//! Refit's answers to Cluster API's in-place update hooks.

use base64::{Engine, prelude::BASE64_STANDARD};
use refit_crds::{names, roll::Roll, upgrade::Role, version::Version};
use serde_json::{Value, json};

use super::kubeadm::remove_local_mode;

pub const API_VERSION: &str = "hooks.runtime.cluster.x-k8s.io/v1alpha1";
const RETRY_SECONDS: u32 = 3;

fn reply(hook: &str, mut fields: Value) -> Value {
    (fields["apiVersion"], fields["kind"]) = (json!(API_VERSION), json!(format!("{hook}Response")));
    fields["status"] = json!("Success");
    fields
}

fn encoded(operation: Value) -> Value {
    let patch = BASE64_STANDARD.encode(json!([operation]).to_string());
    json!({"patchType": "JSONPatch", "patch": patch})
}

pub fn discovery() -> Value {
    let handler = |hook: &str| json!({"name": hook.to_lowercase(), "requestHook": {"apiVersion": API_VERSION, "hook": hook}, "failurePolicy": "Fail"});
    reply(
        "Discovery",
        json!({"handlers": (["CanUpdateMachine", "CanUpdateMachineSet", "UpdateMachine"].map(handler))}),
    )
}

/// A request of CanUpdateMachine, which a control plane sends, or of CanUpdateMachineSet.
pub struct Question<'a> {
    pub role: Role,
    pub request: &'a Value,
}

impl Question<'_> {
    fn desired(&self) -> &Value {
        &self.request["desired"][if self.role == Role::Worker {
            "machineSet"
        } else {
            "machine"
        }]
    }

    /// The namespace and the name of the group that asks.
    pub fn group(&self) -> Option<(&str, &str)> {
        let label = if self.role == Role::Worker {
            names::capi::DEPLOYMENT_NAME
        } else {
            names::capi::CONTROL_PLANE_NAME
        };
        let metadata = &self.desired()["metadata"];
        metadata["namespace"]
            .as_str()
            .zip(metadata["labels"][label].as_str())
    }

    /// Patches that cover the version and the image, if the group's roll is in place. With none, or with any other
    /// difference left, Cluster API tries to replace the Machine.
    pub fn answer(&self, roll: Option<&Roll>) -> Value {
        let (hook, machine_patch, infrastructure, at) = match self.role {
            Role::ControlPlane => (
                "CanUpdateMachine",
                "machinePatch",
                "infrastructureMachine",
                "/spec",
            ),
            Role::Worker => (
                "CanUpdateMachineSet",
                "machineSetPatch",
                "infrastructureMachineTemplate",
                "/spec/template/spec",
            ),
        };
        let stated = |object: &Value, field: &str| {
            Some(object.pointer(at)?.get(field)?.as_str()?.to_owned())
        };
        let set = |field: &str, value: String| {
            encoded(json!({"op": "add", "path": format!("{at}/{field}"), "value": value}))
        };
        let is_ours = |version: &String| {
            roll.is_some_and(|roll| {
                roll.held && roll.in_place.is_some() && roll.to.version.is_reported_as(version)
            })
        };
        let mut fields = json!({});
        if let Some(version) = stated(self.desired(), "version").filter(is_ours) {
            fields[machine_patch] = set("version", version);
            let desired = &self.request["desired"][infrastructure];
            let is_refits = desired["kind"]
                .as_str()
                .is_some_and(|kind| kind.starts_with("RefitMachine"));
            if let Some(image) = stated(desired, "template").filter(|_| is_refits) {
                fields[format!("{infrastructure}Patch")] = set("template", image);
            }
            if let Some(patch) = self.config_patch() {
                fields["bootstrapConfigPatch"] = encoded(patch);
            }
        }
        reply(hook, fields)
    }

    /// Covers the feature gate that a control plane adds or drops by itself with the version, if
    /// nothing else in the ClusterConfiguration differs.
    fn config_patch(&self) -> Option<Value> {
        let [current, desired] = ["current", "desired"]
            .map(|side| &self.request[side]["bootstrapConfig"]["spec"]["clusterConfiguration"]);
        let without_gate = |configuration: &Value| {
            let mut rest = json!(configuration.as_object().cloned().unwrap_or_default());
            remove_local_mode(&mut rest);
            rest
        };
        if current == desired || without_gate(current) != without_gate(desired) {
            return None;
        }
        let path = "/spec/clusterConfiguration";
        Some(match desired {
            Value::Null => json!({"op": "remove", "path": path}),
            _ => json!({"op": "add", "path": path, "value": desired}),
        })
    }
}

/// The answer to UpdateMachine, from the Machine as it is now.
pub fn progress(machine: &Value) -> Value {
    let wanted = machine["spec"]["version"]
        .as_str()
        .and_then(|version| version.parse::<Version>().ok());
    let kubelet = machine["status"]["nodeInfo"]["kubeletVersion"]
        .as_str()
        .unwrap_or_default();
    let message = match machine["metadata"]["annotations"][names::UPGRADING_ANNOTATION].is_string()
    {
        true => "Refit's agent is upgrading the node",
        false if wanted.is_some_and(|wanted| wanted.is_reported_as(kubelet)) => "",
        false => "the node waits for its turn; see the ClusterUpgrade",
    };
    let seconds = if message.is_empty() { 0 } else { RETRY_SECONDS };
    reply(
        "UpdateMachine",
        json!({"retryAfterSeconds": seconds, "message": message}),
    )
}
