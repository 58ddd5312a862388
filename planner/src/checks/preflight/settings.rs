//! Flags, gates, labels and files with which a new node's components would not start.

use std::collections::BTreeMap;

use refit_crds::{
    finding::Finding,
    upgrade::Role,
    version::Minor,
    wording::{Text, text},
};

use super::{
    common::{Hop, clipped},
    config::{Config, Setting},
};
use crate::{
    findings::{Code, as_warning},
    rules::{self, Component, Release},
};

/// The labels of Kubernetes' own domains that a kubelet may give its Node, beside those under [`KUBELET_DOMAINS`].
const KUBELET_LABELS: [&str; 10] = [
    "beta.kubernetes.io/arch",
    "beta.kubernetes.io/instance-type",
    "beta.kubernetes.io/os",
    "failure-domain.beta.kubernetes.io/region",
    "failure-domain.beta.kubernetes.io/zone",
    "kubernetes.io/arch",
    "kubernetes.io/hostname",
    "kubernetes.io/os",
    "topology.kubernetes.io/region",
    "topology.kubernetes.io/zone",
];
const KUBELET_DOMAINS: [&str; 2] = ["kubelet.kubernetes.io", "node.kubernetes.io"];

fn is_refused_label(key: &str) -> bool {
    let domain = format!(".{}", key.split_once('/').map_or("", |(domain, _)| domain));
    let is_under =
        |parents: [&str; 2]| parents.iter().any(|it| domain.ends_with(&format!(".{it}")));
    is_under(["kubernetes.io", "k8s.io"])
        && !is_under(KUBELET_DOMAINS)
        && !KUBELET_LABELS.contains(&key)
}

struct Objection {
    code: Code,
    setting: String,
    cause: Text,
    fix: Text,
}

/// Why the component refuses the setting from this release on.
fn objection(release: &Release, component: Component, setting: &Setting) -> Option<Objection> {
    let minor = release.minor;
    let removed = |code, what: Text, setting: String| Objection {
        code,
        cause: text!("{what}, which {minor} removes", what, minor),
        fix: text!("Take out {setting}", setting),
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
                return Some(removed(
                    Code::RemovedFlag,
                    text!("the flag {setting}", setting),
                    setting,
                ));
            }
            let allowed = release
                .narrowed_flags
                .get(&component)?
                .get(name)
                .filter(|allowed| !allowed.contains(value))?;
            let cause = text!("a value of {setting} that {minor} refuses", setting, minor);
            let fix = text!(
                "Set {setting} to {value}, or take it out,",
                setting,
                value = allowed.last()?
            );
            Some(Objection {
                code: Code::RemovedFlag,
                setting,
                cause,
                fix,
            })
        }
        Setting::NodeLabel(key) => is_refused_label(key).then(|| Objection {
            code: Code::RefusedLabel,
            setting: key.clone(),
            cause: text!(
                "the label {key}, which a kubelet may not give its own Node",
                key
            ),
            fix: text!(
                "Put {key} among the labels of the group's Machines, and take it out",
                key
            ),
        }),
        Setting::Document {
            path,
            kind,
            keys,
            values,
        } => {
            let mut rules = release.removed_configs.iter().filter(|it| it.kind == *kind);
            let gone = rules.find_map(|rule| {
                let value = rule.values.iter().find(|it| values.contains(*it));
                value.or_else(|| rule.keys.iter().find(|it| keys.contains(*it)))
            })?;
            Some(Objection {
                code: Code::RemovedConfig,
                setting: path.trim_start_matches('/').into(),
                cause: text!(
                    "a {kind} with {gone} in {path}, which {minor} refuses",
                    kind,
                    gone,
                    path,
                    minor
                ),
                fix: text!("Rewrite {path} without {gone}", path, gone),
            })
        }
        Setting::AdmissionPlugin(name) => {
            release.removed_admission_plugins.contains(name).then(|| {
                removed(
                    Code::RemovedFlag,
                    text!("the admission plugin {name}", name),
                    name.clone(),
                )
            })
        }
        Setting::Gate { name, on } => {
            let is_kubeadm = component == Component::Kubeadm;
            let gone = if is_kubeadm {
                &release.removed_kubeadm_gates
            } else {
                &release.removed_gates
            };
            if gone.contains(name) {
                return Some(removed(
                    Code::RemovedGate,
                    text!("the feature gate {name}", name),
                    name.clone(),
                ));
            }
            let locked = if *on {
                &release.gates_locked_off
            } else {
                &release.gates_locked_on
            };
            (!is_kubeadm && locked.contains(name)).then(|| Objection {
                code: Code::LockedGate,
                cause: text!(
                    "the feature gate {name}={on}, which {minor} locks to {locked}",
                    name,
                    on,
                    minor,
                    locked = !on
                ),
                ..removed(Code::LockedGate, Text::default(), name.clone())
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
        cause: text!(
            "the feature gate {name}, which {lowest} does not have yet",
            name,
            lowest
        ),
        fix: text!("Take out {name}", name),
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
    let (kind, name) = (&config.kind, clipped(&config.name));
    let message = text!(
        "{kind} {name} gives {component} {cause}, so it would not start",
        kind,
        name,
        component,
        cause
    );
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
                let message = text!("in a new cluster, {cause}", cause = finding.message_text());
                as_warning(finding.with_message(message))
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
