//! Refit's answers to Cluster API's in-place update hooks, and whether those are switched on.

use base64::{Engine, prelude::BASE64_STANDARD};
use refit_crds::{names, roll::Roll, upgrade::Role, version::Version};
use serde_json::{Value, json};

pub const API_VERSION: &str = "hooks.runtime.cluster.x-k8s.io/v1alpha1";
const RETRY_SECONDS: u32 = 3;
const GATES: &str = "Set EXP_IN_PLACE_UPDATES=true and EXP_RUNTIME_SDK=true for clusterctl, or add the feature gates \
                     InPlaceUpdates and RuntimeSDK to the core manager and InPlaceUpdates to the control plane's.";

#[derive(Clone, Debug, PartialEq)]
pub enum Hooks {
    On,
    /// The extension answers, and the managers' settings could not be read, for this reason.
    GateUnknown(String),
    Off {
        cause: String,
        remedy: String,
    },
}

impl Hooks {
    /// From Refit's ExtensionConfig, and the Deployments of the core and control plane managers.
    pub fn judge(extension: Option<&Value>, managers: Result<&[Value], String>) -> Self {
        let off = |cause: String, remedy: &str| Self::Off {
            cause,
            remedy: remedy.into(),
        };
        if let Some(manager) = managers
            .iter()
            .flat_map(|all| *all)
            .find(|manager| !has_gate(manager))
        {
            let name = manager["metadata"]["name"].as_str().unwrap_or_default();
            return off(
                format!("Cluster API's {name} runs without the feature gate InPlaceUpdates"),
                GATES,
            );
        }
        let Some(extension) = extension else {
            let cause = format!(
                "Cluster API has no ExtensionConfig {}, so it would replace the nodes",
                names::EXTENSION
            );
            return off(
                cause,
                &format!("Run `refit manager` with --hooks-url. {GATES}"),
            );
        };
        let conditions = extension["status"]["conditions"]
            .as_array()
            .into_iter()
            .flatten();
        let discovered = conditions
            .into_iter()
            .find(|it| it["type"] == "Discovered")
            .unwrap_or(&Value::Null);
        match managers {
            _ if discovered["status"] != "True" => {
                let why = discovered["message"]
                    .as_str()
                    .map(|why| format!(": {why}"))
                    .unwrap_or_default();
                let remedy = format!("See that its core manager can reach --hooks-url. {GATES}");
                off(
                    format!("Cluster API has not discovered Refit's in-place hooks{why}"),
                    &remedy,
                )
            }
            Err(why) => Self::GateUnknown(why),
            Ok([]) => Self::GateUnknown("its managers are not Deployments of this cluster".into()),
            Ok(_) => Self::On,
        }
    }
}

/// The last mention wins.
fn has_gate(manager: &Value) -> bool {
    let containers = manager["spec"]["template"]["spec"]["containers"]
        .as_array()
        .into_iter()
        .flatten();
    let words = containers
        .flat_map(|it| [&it["command"], &it["args"]])
        .filter_map(Value::as_array)
        .flatten();
    let settings = words
        .filter_map(Value::as_str)
        .flat_map(|word| word.trim_start_matches("--feature-gates=").split(','));
    let value = settings
        .filter_map(|setting| setting.trim().strip_prefix("InPlaceUpdates="))
        .next_back();
    value.is_some_and(|value| ["true", "t", "1"].contains(&value.to_lowercase().as_str()))
}

fn reply(hook: &str, mut fields: Value) -> Value {
    (fields["apiVersion"], fields["kind"]) = (json!(API_VERSION), json!(format!("{hook}Response")));
    fields["status"] = json!("Success");
    fields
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
            let patch = json!([{"op": "add", "path": format!("{at}/{field}"), "value": value}]);
            json!({"patchType": "JSONPatch", "patch": BASE64_STANDARD.encode(patch.to_string())})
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
        }
        reply(hook, fields)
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
