//! Whether Cluster API's in-place update hooks are switched on, and reach Refit.

use refit_crds::{
    names,
    wording::{Text, phrase, text},
};
use serde_json::Value;

fn gates() -> Text {
    text!(
        "Set EXP_IN_PLACE_UPDATES=true and EXP_RUNTIME_SDK=true for clusterctl, or add the feature gates \
                     InPlaceUpdates and RuntimeSDK to the core manager and InPlaceUpdates to the control plane's."
    )
}

#[derive(Clone, Debug, PartialEq)]
pub enum Hooks {
    On,
    /// The extension answers, and the managers' settings could not be read, for this reason.
    GateUnknown(String),
    Off {
        cause: Text,
        remedy: Text,
    },
}

impl Hooks {
    /// From Refit's ExtensionConfig, and the Deployments of the core and control plane managers.
    pub fn judge(extension: Option<&Value>, managers: Result<&[Value], String>) -> Self {
        let off = |cause, remedy| Self::Off { cause, remedy };
        if let Some(manager) = managers
            .iter()
            .flat_map(|all| *all)
            .find(|manager| !has_gate(manager))
        {
            let name = manager["metadata"]["name"].as_str().unwrap_or_default();
            return off(
                text!(
                    "Cluster API's {name} runs without the feature gate InPlaceUpdates",
                    name
                ),
                gates(),
            );
        }
        let Some(extension) = extension else {
            let cause = text!(
                "Cluster API has no ExtensionConfig {extension}, so it would replace the nodes",
                extension = names::EXTENSION
            );
            return off(
                cause,
                text!(
                    "Run `refit manager` with --hooks-url. {gates}",
                    gates = gates()
                ),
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
                let remedy = text!(
                    "See that its core manager can reach --hooks-url. {gates}",
                    gates = gates()
                );
                off(
                    text!(
                        "Cluster API has not discovered Refit's in-place hooks{why}",
                        why
                    ),
                    remedy,
                )
            }
            Err(why) => Self::GateUnknown(why),
            Ok([]) => {
                Self::GateUnknown(phrase("its managers are not Deployments of this cluster").into())
            }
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
