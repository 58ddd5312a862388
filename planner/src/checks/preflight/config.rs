//! Reads what a new node's components are started with, from the objects that say so.

use std::collections::BTreeSet;

use base64::{Engine, prelude::BASE64_STANDARD};
use refit_crds::{
    manifests::{self, RepeatedKeys},
    wording::{Text, text},
};
use serde_json::Value;

use super::common::{clipped, text};
use crate::{leaves, rules::Component};

const SKIP_DNS: &str = "controlplane.cluster.x-k8s.io/skip-coredns";

/// Where each kind of control plane lists its components' flags: kubeadm's, RKE2's, k3s's and Kamaji's.
const SERVER_FLAGS: [(Component, [&str; 4]); 3] = [
    (
        Component::KubeApiserver,
        [
            "/clusterConfiguration/apiServer/extraArgs",
            "/serverConfig/kubeAPIServer/extraArgs",
            "/serverConfig/kubeAPIServerArg",
            "/apiServer/extraArgs",
        ],
    ),
    (
        Component::KubeControllerManager,
        [
            "/clusterConfiguration/controllerManager/extraArgs",
            "/serverConfig/kubeControllerManager/extraArgs",
            "/serverConfig/kubeControllerManagerArgs",
            "/controllerManager/extraArgs",
        ],
    ),
    (
        Component::KubeScheduler,
        [
            "/clusterConfiguration/scheduler/extraArgs",
            "/serverConfig/kubeScheduler/extraArgs",
            "/serverConfig/kubeSchedulerArgs",
            "/scheduler/extraArgs",
        ],
    ),
];

/// The settings in one object.
#[derive(Clone, Debug)]
pub struct Config {
    pub(super) kind: String,
    pub(super) name: String,
    /// The group whose nodes get them. `None` is any group.
    pub(super) group: Option<String>,
    pub(super) settings: Vec<(Component, Setting)>,
    /// Those of a cluster's first node, which no later node gets.
    pub(super) first_only: Vec<(Component, Setting)>,
    /// The object's spec, for a group's own.
    pub(super) spec: Value,
    /// Whether Cluster API is told to leave CoreDNS alone.
    pub(super) skips_dns: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Setting {
    Flag {
        name: String,
        value: String,
    },
    Gate {
        name: String,
        on: bool,
    },
    AdmissionPlugin(String),
    NodeLabel(String),
    /// A configuration in a file, with all the keys and texts in it.
    Document {
        path: String,
        kind: String,
        keys: BTreeSet<String>,
        values: BTreeSet<String>,
    },
}

impl Config {
    fn new(kind: &str, object: &Value, group: Option<&str>) -> Self {
        let (name, group) = (text(object, "/metadata/name").into(), group.map(Into::into));
        Self {
            kind: kind.into(),
            name,
            group,
            settings: Vec::new(),
            first_only: Vec::new(),
            spec: Value::Null,
            skips_dns: !object["metadata"]["annotations"][SKIP_DNS].is_null(),
        }
    }

    pub fn of_control_plane(object: &Value) -> Self {
        let mut config = Self::new(
            text(object, "/kind"),
            object,
            Some(text(object, "/metadata/name")),
        );
        let nested = ["kubeadmConfigSpec", "kThreesConfigSpec"]
            .iter()
            .find_map(|key| object["spec"].get(key));
        let spec = nested.unwrap_or(&object["spec"]);
        config.add_kubelet_args(&spec["initConfiguration"]);
        config.first_only = std::mem::take(&mut config.settings);
        for (component, places) in SERVER_FLAGS {
            for args in places.iter().filter_map(|place| spec.pointer(place)) {
                config.add_args(component, args);
            }
        }
        config.add_gates(
            Component::Kubeadm,
            &spec["clusterConfiguration"]["featureGates"],
        );
        config.add_node(spec);
        Self {
            spec: object["spec"].clone(),
            ..config
        }
    }

    /// A worker group's bootstrap template, or a pool's bootstrap config.
    pub fn of_bootstrap(object: &Value, group: &str) -> Self {
        let mut config = Self::new(text(object, "/kind"), object, Some(group));
        config.add_node(
            object
                .pointer("/spec/template/spec")
                .unwrap_or(&object["spec"]),
        );
        Self {
            spec: object["spec"].clone(),
            ..config
        }
    }

    fn add_node(&mut self, spec: &Value) {
        self.add_kubelet_args(&spec["joinConfiguration"]);
        let agent = &spec["agentConfig"];
        self.add_args(Component::Kubelet, &agent["kubelet"]["extraArgs"]);
        self.add_args(Component::Kubelet, &agent["kubeletArgs"]);
        for label in agent["nodeLabels"]
            .as_array()
            .into_iter()
            .flatten()
            .filter_map(Value::as_str)
        {
            self.add_flag(Component::Kubelet, "node-labels", label);
        }
        self.add_files(&spec["files"]);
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

    /// A list in Cluster API's v1beta2, and a map in v1beta1. Other providers list `NAME=VALUE`.
    fn add_args(&mut self, component: Component, args: &Value) {
        let items = args.as_array().into_iter().flatten();
        for word in items.clone().filter_map(Value::as_str) {
            let (name, value) = word.split_once('=').unwrap_or((word, ""));
            self.add_flag(component, name, value);
        }
        let listed = items
            .filter(|arg| arg.is_object())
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
            "node-labels" if component == Component::Kubelet => parts
                .map(|label| {
                    Setting::NodeLabel(clipped(label.split('=').next().unwrap_or_default()))
                })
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

    /// Components' configurations, static pods, kubeadm's patches for the kubelet, and its environment files.
    fn add_files(&mut self, files: &Value) {
        for file in files.as_array().into_iter().flatten() {
            let (path, content) = (text(file, "/path"), &content_of(file));
            self.add_documents(path, content);
            if path.contains("/kubeletconfiguration") || content.contains("KubeletConfiguration") {
                self.add_kubelet_yaml(content);
            } else if ["/etc/default/kubelet", "/etc/sysconfig/kubelet"].contains(&path)
                || path.contains("/kubelet.service.d/")
            {
                self.add_command_line(content);
            }
        }
    }

    fn add_documents(&mut self, path: &str, content: &str) {
        let mut documents = Vec::new();
        // Most files are no YAML.
        let _ = manifests::parse(content.as_bytes(), RepeatedKeys::LastWins, |it, _| {
            documents.push(it)
        });
        let is_static_pod = path.starts_with("/etc/kubernetes/manifests/");
        for document in documents.iter().flat_map(leaves::objects) {
            let kind = text(document, "/kind");
            let component = match kind {
                "KubeSchedulerConfiguration" => Component::KubeScheduler,
                "Policy" | "WebhookAdmission" => Component::KubeApiserver,
                "ClusterConfiguration" | "InitConfiguration" | "JoinConfiguration" => {
                    Component::Kubeadm
                }
                "KubeletConfiguration" => Component::Kubelet,
                "Pod" if is_static_pod => Component::Kubelet,
                _ => continue,
            };
            let objects = leaves::objects(document)
                .into_iter()
                .filter_map(Value::as_object);
            let setting = Setting::Document {
                path: clipped(path),
                kind: kind.into(),
                keys: objects.flat_map(|fields| fields.keys().cloned()).collect(),
                values: leaves::texts(document)
                    .into_iter()
                    .map(|(_, text)| text.into())
                    .collect(),
            };
            self.settings.push((component, setting));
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

    pub(super) fn remedy(&self, fix: &Text) -> Text {
        let effect = match self.kind.as_str() {
            "KubeadmControlPlane" => {
                text!(
                    " Cluster API then replaces the control plane's Machines at their present version."
                )
            }
            "ConfigMap" => text!(" It is in the cluster's namespace kube-system."),
            _ => Text::default(),
        };
        text!(
            "{fix} in {kind} {name}.{effect} If no new node gets it, accept this finding in spec.acceptedFindings.",
            fix,
            kind = self.kind,
            name = self.name,
            effect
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

/// Empty for a file that is packed, or that comes from a Secret.
pub(super) fn content_of(file: &Value) -> String {
    let content = text(file, "/content");
    match text(file, "/encoding") {
        "" => content.into(),
        "base64" => {
            let bytes = BASE64_STANDARD.decode(content.split_whitespace().collect::<String>());
            String::from_utf8_lossy(&bytes.unwrap_or_default()).into()
        }
        _ => String::new(),
    }
}
