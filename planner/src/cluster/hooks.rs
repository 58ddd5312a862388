//! Whether Cluster API's in-place update hooks are switched on, and reach Refit.

use refit_crds::names;
use serde_json::Value;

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
