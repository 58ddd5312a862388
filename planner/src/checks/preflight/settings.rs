//! Flags, gates and admission plugins with which a new node's components would not start.

use std::collections::BTreeMap;

use refit_crds::{capi::ObjectRef, finding::Finding, parse::parse, upgrade::Role, version::Minor};
use serde_json::Value;

use super::common::{ACCEPT, Hop, clipped, text};
use crate::{
    findings::{Code, as_warning},
    rules::{self, Component, Release},
};

pub const BOOTSTRAP_GROUP: &str = "bootstrap.cluster.x-k8s.io";
pub const BOOTSTRAP_KIND: &str = "KubeadmConfigTemplate";

/// The settings in one object.
#[derive(Clone, Debug)]
pub struct Config {
    kind: &'static str,
    name: String,
    /// The group whose nodes get them. `None` is any group.
    group: Option<String>,
    settings: Vec<(Component, Setting)>,
    /// Those of a cluster's first node, which no later node gets.
    first_only: Vec<(Component, Setting)>,
}

#[derive(Clone, Debug, PartialEq)]
enum Setting {
    Flag { name: String, value: String },
    Gate { name: String, on: bool },
    AdmissionPlugin(String),
}

/// The KubeadmConfigTemplate of a MachineDeployment, or why it has none.
pub fn bootstrap_template(deployment: &Value) -> Result<String, String> {
    match parse::<ObjectRef>(&deployment["spec"]["template"]["spec"]["bootstrap"]["configRef"]) {
        Ok(reference)
            if reference.kind == BOOTSTRAP_KIND && reference.api_group == BOOTSTRAP_GROUP =>
        {
            Ok(reference.name)
        }
        _ => Err(format!(
            "{} has no {BOOTSTRAP_KIND}",
            text(deployment, "/metadata/name")
        )),
    }
}

impl Config {
    fn new(kind: &'static str, object: &Value, group: Option<&str>) -> Self {
        let (name, group) = (text(object, "/metadata/name").into(), group.map(Into::into));
        Self {
            kind,
            name,
            group,
            settings: Vec::new(),
            first_only: Vec::new(),
        }
    }

    pub fn of_control_plane(object: &Value) -> Self {
        let spec = &object["spec"]["kubeadmConfigSpec"];
        let mut config = Self::new(
            "KubeadmControlPlane",
            object,
            Some(text(object, "/metadata/name")),
        );
        config.add_kubelet_args(&spec["initConfiguration"]);
        config.first_only = std::mem::take(&mut config.settings);
        let cluster = &spec["clusterConfiguration"];
        config.add_args(Component::KubeApiserver, &cluster["apiServer"]["extraArgs"]);
        config.add_args(
            Component::KubeControllerManager,
            &cluster["controllerManager"]["extraArgs"],
        );
        config.add_args(Component::KubeScheduler, &cluster["scheduler"]["extraArgs"]);
        config.add_gates(Component::Kubeadm, &cluster["featureGates"]);
        config.add_kubelet_args(&spec["joinConfiguration"]);
        config.add_files(&spec["files"]);
        config
    }

    pub fn of_bootstrap_template(object: &Value, group: &str) -> Self {
        let (mut config, spec) = (
            Self::new(BOOTSTRAP_KIND, object, Some(group)),
            &object["spec"]["template"]["spec"],
        );
        config.add_kubelet_args(&spec["joinConfiguration"]);
        config.add_files(&spec["files"]);
        config
    }

    pub fn of_item(object: &Value) -> Self {
        let (mut config, spec) = (Self::new("NodeConfigItem", object, None), &object["spec"]);
        config.add_gates(Component::Kubelet, &spec["kubelet"]["featureGates"]);
        config.add_gates(Component::KubeApiserver, &spec["kubeapi"]["featureGates"]);
        let plugins = spec["kubeapi"]["admissionplugins"]
            .as_object()
            .into_iter()
            .flatten();
        config.settings.extend(plugins.map(|(name, _)| {
            (
                Component::KubeApiserver,
                Setting::AdmissionPlugin(name.into()),
            )
        }));
        config.add_files(&spec["files"]);
        config
    }

    /// kubeadm's ConfigMap `kube-system/kubelet-config`.
    pub fn of_kubelet_config_map(object: &Value) -> Self {
        let mut config = Self::new("ConfigMap", object, None);
        config.add_kubelet_yaml(text(object, "/data/kubelet"));
        config
    }

    fn add_kubelet_args(&mut self, configuration: &Value) {
        self.add_args(
            Component::Kubelet,
            &configuration["nodeRegistration"]["kubeletExtraArgs"],
        );
    }

    /// A list in Cluster API's v1beta2, and a map in v1beta1.
    fn add_args(&mut self, component: Component, args: &Value) {
        let listed = args
            .as_array()
            .into_iter()
            .flatten()
            .map(|arg| (text(arg, "/name"), &arg["value"]));
        let mapped = args
            .as_object()
            .into_iter()
            .flatten()
            .map(|(name, value)| (name.as_str(), value));
        for (name, value) in listed.chain(mapped) {
            match value {
                Value::Null => self.add_flag(component, name, ""),
                Value::String(value) => self.add_flag(component, name, value),
                other => self.add_flag(component, name, &other.to_string()),
            }
        }
    }

    fn add_flag(&mut self, component: Component, name: &str, value: &str) {
        // The components read underscores as dashes.
        let name = name.trim_start_matches('-').replace('_', "-");
        let parts = value.split(',').map(str::trim);
        let settings: Vec<_> = match name.as_str() {
            "feature-gates" => parts
                .filter_map(|part| part.split_once('='))
                .map(gate)
                .collect(),
            "enable-admission-plugins" | "disable-admission-plugins" => parts
                .map(|plugin| Setting::AdmissionPlugin(plugin.into()))
                .collect(),
            _ => vec![Setting::Flag {
                name,
                value: value.into(),
            }],
        };
        self.settings
            .extend(settings.into_iter().map(|setting| (component, setting)));
    }

    fn add_gates(&mut self, component: Component, gates: &Value) {
        let gates = gates.as_object().into_iter().flatten();
        let gate = |(name, on): (&String, &Value)| {
            Some(Setting::Gate {
                name: name.clone(),
                on: on.as_bool()?,
            })
        };
        self.settings
            .extend(gates.filter_map(gate).map(|setting| (component, setting)));
    }

    fn add_kubelet_yaml(&mut self, content: &str) {
        let parsed = serde_saphyr::from_str::<Value>(content).unwrap_or_default();
        self.add_gates(Component::Kubelet, &parsed["featureGates"]);
    }

    /// The kubelet's configuration and kubeadm's patches of it, and its environment files.
    fn add_files(&mut self, files: &Value) {
        for file in files
            .as_array()
            .into_iter()
            .flatten()
            .filter(|file| file["encoding"].is_null())
        {
            let (path, content) = (text(file, "/path"), text(file, "/content"));
            if path.contains("/kubeletconfiguration") || content.contains("KubeletConfiguration") {
                self.add_kubelet_yaml(content);
            } else if ["/etc/default/kubelet", "/etc/sysconfig/kubelet"].contains(&path)
                || path.contains("/kubelet.service.d/")
            {
                self.add_command_line(content);
            }
        }
    }

    fn add_command_line(&mut self, content: &str) {
        // The other commands of a unit are not the kubelet.
        let is_other = |line: &str| {
            line.starts_with(['#', ';'])
                || line.starts_with("Exec") && !line.starts_with("ExecStart=")
        };
        let lines = content
            .lines()
            .map(str::trim_start)
            .filter(|line| !is_other(line));
        let text = lines
            .collect::<Vec<_>>()
            .join(" ")
            .replace(['"', '\'', '\\'], "")
            .replace("=--", " --");
        for argument in text.split(" --").skip(1) {
            let (name, rest) = argument.split_once(['=', ' ']).unwrap_or((argument, ""));
            self.add_flag(
                Component::Kubelet,
                name,
                rest.split(' ').next().unwrap_or_default(),
            );
        }
    }

    fn remedy(&self, fix: &str) -> String {
        let effect = match self.kind {
            "KubeadmControlPlane" => {
                " Cluster API then replaces the control plane's Machines at their present version."
            }
            "ConfigMap" => " It is in the cluster's namespace kube-system.",
            _ => "",
        };
        format!(
            "{fix} in {} {}.{effect} If no new node gets it, {ACCEPT}.",
            self.kind, self.name
        )
    }
}

/// As Go's `ParseBool` reads it.
fn gate((name, value): (&str, &str)) -> Setting {
    Setting::Gate {
        name: name.trim().into(),
        on: value.trim().starts_with(['t', 'T', '1']),
    }
}

struct Objection {
    code: Code,
    setting: String,
    cause: String,
    fix: String,
}

/// Why the component refuses the setting from this release on.
fn objection(release: &Release, component: Component, setting: &Setting) -> Option<Objection> {
    let minor = release.minor;
    let removed = |code, what: &str, setting: String| Objection {
        code,
        cause: format!("the {what} {setting}, which {minor} removes"),
        fix: format!("Take out {setting}"),
        setting,
    };
    match setting {
        Setting::Flag { name, value } => {
            let setting = format!("--{name}");
            if release
                .removed_flags
                .get(&component)
                .is_some_and(|flags| flags.contains(name))
            {
                return Some(removed(Code::RemovedFlag, "flag", setting));
            }
            let allowed = release
                .narrowed_flags
                .get(&component)?
                .get(name)
                .filter(|allowed| !allowed.contains(value))?;
            let cause = format!("a value of {setting} that {minor} refuses");
            let fix = format!("Set {setting} to {}, or take it out,", allowed.last()?);
            Some(Objection {
                code: Code::RemovedFlag,
                setting,
                cause,
                fix,
            })
        }
        Setting::AdmissionPlugin(name) => release
            .removed_admission_plugins
            .contains(name)
            .then(|| removed(Code::RemovedFlag, "admission plugin", name.clone())),
        Setting::Gate { name, on } => {
            let is_kubeadm = component == Component::Kubeadm;
            let gone = if is_kubeadm {
                &release.removed_kubeadm_gates
            } else {
                &release.removed_gates
            };
            if gone.contains(name) {
                return Some(removed(Code::RemovedGate, "feature gate", name.clone()));
            }
            let locked = if *on {
                &release.gates_locked_off
            } else {
                &release.gates_locked_on
            };
            (!is_kubeadm && locked.contains(name)).then(|| Objection {
                code: Code::LockedGate,
                cause: format!(
                    "the feature gate {name}={on}, which {minor} locks to {}",
                    !on
                ),
                ..removed(Code::LockedGate, "", name.clone())
            })
        }
    }
}

fn too_new(lowest: Minor, component: Component, setting: &Setting) -> Option<Objection> {
    let Setting::Gate { name, .. } = setting else {
        return None;
    };
    let release = rules::releases()
        .iter()
        .find(|release| release.new_gates.contains(name))?;
    (component != Component::Kubeadm && release.minor > lowest).then(|| Objection {
        code: Code::UnknownGate,
        setting: name.clone(),
        cause: format!("the feature gate {name}, which {lowest} does not have yet"),
        fix: format!("Take out {name}"),
    })
}

fn judge(
    config: &Config,
    hops: &[Hop],
    (component, setting): &(Component, Setting),
) -> Option<Finding> {
    let reached = hops.iter().filter(|hop| {
        config
            .group
            .as_ref()
            .is_none_or(|group| *group == hop.group.name)
            && (*component == Component::Kubelet || hop.group.role == Role::ControlPlane)
    });
    let highest = reached.clone().map(|hop| hop.to).max()?;
    let lowered = reached
        .filter(|hop| hop.to < hop.from)
        .map(|hop| hop.to)
        .min();
    let mut passed = rules::releases()
        .iter()
        .rev()
        .filter(|release| release.minor <= highest);
    let Objection {
        code,
        setting,
        cause,
        fix,
    } = passed
        .find_map(|release| objection(release, *component, setting))
        .or_else(|| too_new(lowered?, *component, setting))?;
    let (kind, name) = (config.kind, clipped(&config.name));
    let message = format!("{kind} {name} gives {component} {cause}, so it would not start");
    Some(code.blocker(format!("{name}/{setting}"), message, config.remedy(&fix)))
}

pub(super) fn check<'a>(configs: impl Iterator<Item = &'a Config>, hops: &[Hop]) -> Vec<Finding> {
    let mut findings = BTreeMap::new();
    for config in configs {
        let first_only = config
            .first_only
            .iter()
            .filter(|setting| !config.settings.contains(setting));
        let harmless = first_only
            .filter_map(|setting| judge(config, hops, setting))
            .map(|finding| {
                as_warning(Finding {
                    message: format!("in a new cluster, {}", finding.message),
                    ..finding
                })
            });
        for finding in harmless.chain(
            config
                .settings
                .iter()
                .filter_map(|setting| judge(config, hops, setting)),
        ) {
            findings.insert((finding.subject.clone(), finding.message.clone()), finding);
        }
    }
    findings.into_values().collect()
}
