//! Whether a node can take a version in place.

use refit_crds::{
    node::{Config, upgrade::Order},
    source::Program,
    version::{Minor, Version},
};

use super::retired::Retired;

/// The first minor whose kubeadm takes `--patches`, by which the items' settings outlast an upgrade.
const PATCHES_FROM: Minor = Minor {
    major: 1,
    minor: 22,
};
/// The first minor whose kubelet and kubeadm refuse cgroup v1.
const CGROUP_V2_FROM: Minor = Minor {
    major: 1,
    minor: 35,
};
const KUBEADM_FILES: [&str; 5] = [
    "/etc/kubernetes/manifests/etcd.yaml",
    "/etc/kubernetes/manifests/kube-apiserver.yaml",
    "/etc/kubernetes/manifests/kube-controller-manager.yaml",
    "/etc/kubernetes/manifests/kube-scheduler.yaml",
    "/var/lib/kubelet/config.yaml",
];

/// What the agent finds on the host.
#[derive(Clone, Debug)]
pub struct Facts {
    pub kubelet: Version,
    pub kubeadm: Option<Version>,
    /// The versions in the manifests of the API server, the controller manager and the scheduler. Empty on a worker.
    pub control_plane: Vec<Version>,
    pub has_cgroup_v2: bool,
    /// A program that lies where no package would replace it.
    pub unpackaged: Option<String>,
}

impl Facts {
    fn running(&self) -> impl Iterator<Item = &Version> {
        self.control_plane.iter().chain([&self.kubelet])
    }

    pub fn is_at(&self, version: &Version) -> bool {
        self.kubeadm.is_some()
            && self
                .running()
                .chain(&self.kubeadm)
                .all(|found| version.is_reported_as(&found.to_string()))
    }
}

/// Why the node must be left alone, if so. `config` is its merged items.
pub fn refusal(order: &Order, facts: &Facts, config: &Config) -> Option<String> {
    let target = &order.version;
    if let Some(old) = facts
        .running()
        .min()
        .filter(|old| old.minor().next() < target.minor())
    {
        return Some(format!(
            "the node runs {old}, and {target} would skip {}",
            old.minor().next()
        ));
    }
    if let Some(new) = facts
        .running()
        .max()
        .filter(|new| new.minor() > target.minor())
    {
        return Some(format!(
            "the node runs {new}, and cannot go back to {} in place",
            target.minor()
        ));
    }
    if target.minor() < PATCHES_FROM {
        return Some(format!(
            "an upgrade in place needs {PATCHES_FROM} or later; replace the node instead"
        ));
    }
    if !facts.has_cgroup_v2 && target.minor() >= CGROUP_V2_FROM {
        return Some(format!(
            "the node runs cgroup v1, which {target} refuses; boot it with systemd.unified_cgroup_hierarchy=1"
        ));
    }
    if order.first && facts.control_plane.is_empty() {
        return Some(
            "the order is for the first control plane node, and this node has no API server".into(),
        );
    }
    if let Some(path) = facts
        .unpackaged
        .as_ref()
        .filter(|_| order.source.packages.is_some())
    {
        return Some(format!(
            "no package would replace {path}; give the version's source as binaries"
        ));
    }
    conflicting_item(target, facts, config)
}

/// An item that would undo the upgrade, or that kubeadm could not keep.
fn conflicting_item(target: &Version, facts: &Facts, config: &Config) -> Option<String> {
    for package in config
        .packages
        .iter()
        .filter(|it| Program::ALL.iter().any(|program| program.name() == it.name))
    {
        if let Some(pin) = package
            .version
            .as_ref()
            .filter(|pin| !target.is_reported_as(pin))
        {
            return Some(format!(
                "an item pins the package {} to {pin}; remove that version",
                package.name
            ));
        }
    }
    if let Some(file) = config
        .files
        .iter()
        .find(|it| it.content.is_some() && KUBEADM_FILES.contains(&&*it.path))
    {
        return Some(format!(
            "an item gives the content of {}, which kubeadm has to rewrite",
            file.path
        ));
    }
    let has_api_server = !facts.control_plane.is_empty();
    if let Some(setting) = Retired::by(target.minor()).wanted_by(config, has_api_server) {
        return Some(format!(
            "an item sets {setting}, which {target} refuses; take it out of the item"
        ));
    }
    // A patch can only add to kubeadm's flags, and the API server refuses a plugin that is both on and off.
    let api = config.kubeapi.as_ref().filter(|_| has_api_server)?;
    (api.admissionplugins.get("NodeRestriction") == Some(&false)).then(|| {
        "an item switches off the admission plugin NodeRestriction, which kubeadm switches on"
            .into()
    })
}

#[cfg(test)]
mod tests {
    use refit_crds::source::Packages;
    use serde_json::{Value, json};

    use super::*;

    fn node(kubelet: &str, control_plane: &[&str]) -> Facts {
        Facts {
            kubelet: kubelet.parse().unwrap(),
            kubeadm: kubelet.parse().ok(),
            control_plane: control_plane
                .iter()
                .map(|version| version.parse().unwrap())
                .collect(),
            has_cgroup_v2: true,
            unpackaged: None,
        }
    }

    fn judge(facts: &Facts, target: &str, items: Value) -> String {
        let order = Order::new(target.parse().unwrap(), Packages::default().into(), false);
        refusal(&order, facts, &serde_json::from_value(items).unwrap()).unwrap_or_default()
    }

    #[test]
    fn a_node_moves_within_its_minor_or_to_the_next() {
        let half_way = node("v1.33.4", &["v1.34.3", "v1.33.4"]);
        assert_eq!(judge(&half_way, "v1.34.1", json!({})), "");
        assert!(judge(&half_way, "v1.35.0", json!({})).ends_with("would skip 1.34"));
        assert!(judge(&half_way, "v1.33.4", json!({})).contains("cannot go back"));
        assert!(!half_way.is_at(&"v1.33.4".parse().unwrap()));
    }

    #[test]
    fn cgroup_v1_is_refused_from_1_35() {
        let old = Facts {
            has_cgroup_v2: false,
            ..node("v1.34.1", &[])
        };
        assert_eq!(judge(&old, "v1.34.3", json!({})), "");
        assert!(judge(&old, "v1.35.0", json!({})).contains("cgroup v1"));
    }

    #[test]
    fn what_would_undo_the_upgrade_is_refused() {
        let facts = node("v1.33.4", &["v1.33.4"]);
        let pin = |version| json!({"packages": [{"name": "kubelet", "version": version}]});
        assert_eq!(judge(&facts, "v1.34.3", pin("1.34.3-1.1")), "");
        for (items, cause) in [
            (pin("1.33.4-1.1"), "pins the package kubelet"),
            (
                json!({"files": [{"path": KUBEADM_FILES[1], "content": "x"}]}),
                "has to rewrite",
            ),
            (
                json!({"kubeapi": {"admissionplugins": {"NodeRestriction": false}}}),
                "NodeRestriction",
            ),
        ] {
            assert!(judge(&facts, "v1.34.3", items).contains(cause), "{cause}");
        }
        let local = Facts {
            unpackaged: Some("/usr/local/bin/kubelet".into()),
            ..facts
        };
        assert!(judge(&local, "v1.34.3", json!({})).contains("no package would replace"));
    }
}
