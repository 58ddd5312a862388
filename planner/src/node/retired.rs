//! Settings with which a component of a newer minor would not start.

use refit_crds::{node::Config, version::Minor};

use crate::rules::{self, Component, Release};

/// It has long had no effect, and image-builder's images set it. So the agent takes it out unasked.
pub const IDLE_KUBELET_FLAG: &str = "pod-infra-container-image";

/// What one minor takes away from the minor before.
#[derive(Clone, Copy)]
pub struct Retired(Option<&'static Release>);

impl Retired {
    pub fn by(minor: Minor) -> Self {
        Self(rules::releases().iter().find(|it| it.minor == minor))
    }

    pub fn has_kubelet_flag(self, name: &str) -> bool {
        let removed = self
            .0
            .and_then(|release| release.removed_flags.get(&Component::Kubelet));
        removed.is_some_and(|flags| flags.iter().any(|flag| flag == name))
    }

    /// Whether the gate is gone, or locked to the other value.
    pub fn has_gate(self, name: &str, is_on: bool) -> bool {
        self.0.is_some_and(|release| {
            let locked = if is_on {
                &release.gates_locked_off
            } else {
                &release.gates_locked_on
            };
            let mut gates = release.removed_gates.iter().chain(locked);
            gates.any(|gate| gate == name)
        })
    }

    /// The same for an entry of `--feature-gates`, such as `NodeSwap=false`.
    pub fn has_gate_entry(self, entry: &str) -> bool {
        entry.split_once('=').is_some_and(|(name, value)| {
            let is_on = ["1", "t", "true"].contains(&value.trim().to_lowercase().as_str());
            self.has_gate(name.trim(), is_on)
        })
    }

    pub fn has_admission_plugin(self, name: &str) -> bool {
        self.0.is_some_and(|release| {
            let mut plugins = release.removed_admission_plugins.iter();
            plugins.any(|plugin| plugin == name)
        })
    }

    /// A setting that an item still asks for, and that the agent would therefore put back.
    pub fn wanted_by(self, config: &Config, has_api_server: bool) -> Option<String> {
        let api = config.kubeapi.as_ref().filter(|_| has_api_server);
        let kubelet_gates = config.kubelet.iter().flat_map(|it| &it.feature_gates);
        let mut gates = kubelet_gates.chain(api.iter().flat_map(|it| &it.feature_gates));
        if let Some((name, is_on)) = gates.find(|(name, is_on)| self.has_gate(name, **is_on)) {
            return Some(format!("the feature gate {name}={is_on}"));
        }
        let mut plugins = api?.admissionplugins.keys();
        let plugin = plugins.find(|name| self.has_admission_plugin(name))?;
        Some(format!("the admission plugin {plugin}"))
    }
}
