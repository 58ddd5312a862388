//! The most that a change of items can do to each node. The agent compares with the host, and may find less to do.
//!
//! The console's preview and `refit node-config diff` both show [`preview`].

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
};

use kube::ResourceExt;
use refit_crds::{finding::Finding, node::NodeConfigItem};
use serde::Serialize;
use serde_json::Value;

use super::{
    kubelet::needs_drain,
    merge::{Merged, Source, merge, selects},
    secrets::Secrets,
    view::NodeView,
};
use crate::findings::tidy;

const MANIFESTS: &str = "/etc/kubernetes/manifests/";
const API_SERVER: &str = "kube-apiserver";
const CONTROL_PLANE: [&str; 4] = [
    "etcd",
    API_SERVER,
    "kube-controller-manager",
    "kube-scheduler",
];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub enum Forecast {
    Unchanged,
    NoReboot,
    /// Control plane pods restart, in the node's turn.
    Restart,
    Drain,
    /// That depends on the host: on a module being loaded, say, or on what a package asks for.
    MayReboot,
    Reboot,
}

/// Secret values are redacted.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct SettingChange {
    pub setting: String,
    pub before: Option<Value>,
    /// None if no item sets it any more. The host then keeps what it has.
    pub after: Option<Value>,
}

#[derive(Clone, Debug, Serialize)]
pub struct NodeChange {
    pub node: String,
    pub forecast: Forecast,
    /// The services and static pods that restart.
    pub restarts: BTreeSet<&'static str>,
    pub protected: bool,
    pub settings: Vec<SettingChange>,
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct Preview {
    /// The nodes that an edited item selects or selected, the most disrupted first.
    pub nodes: Vec<NodeChange>,
    /// Those that concern the edited items.
    pub findings: Vec<Finding>,
}

/// Items, and the Secrets that they read.
#[derive(Clone, Copy)]
pub struct Items<'a> {
    pub items: &'a [NodeConfigItem],
    pub secrets: &'a Secrets,
}

/// What applying `edited` over `stored` would do.
pub fn preview(nodes: &BTreeMap<String, NodeView>, stored: Items, edited: Items) -> Preview {
    let names: Vec<_> = edited.items.iter().map(ResourceExt::name_any).collect();
    let (replaced, kept): (Vec<_>, Vec<_>) = stored
        .items
        .iter()
        .partition(|item| names.contains(&item.name_any()));
    // Digests of secret values are salted with the item's UID, which applying keeps.
    let with_uid = |item: &NodeConfigItem| {
        let mut item = item.clone();
        let old = replaced
            .iter()
            .find(|old| old.name_any() == item.name_any());
        item.metadata.uid = old.and_then(|old| old.uid());
        item
    };
    let new: Vec<_> = edited.items.iter().map(with_uid).collect();

    let mut preview = Preview::default();
    for (name, node) in nodes {
        let before = merge(stored.items, &node.labels, stored.secrets);
        let after = merge(
            kept.iter().copied().chain(&new),
            &node.labels,
            edited.secrets,
        );
        let change = compare(name, node, &before, &after);
        // Where an item stops matching, a weaker one may take over.
        let mut concerned = replaced.iter().copied().chain(&new);
        if change.settings.is_empty() && !concerned.any(|item| selects(item, &node.labels)) {
            continue;
        }
        preview.nodes.push(change);
        let findings = after.findings.into_iter();
        let own = findings.filter(|(_, items)| items.iter().any(|item| names.contains(item)));
        preview.findings.extend(own.map(|(finding, _)| finding));
    }
    preview.nodes.sort_by_key(|change| Reverse(change.forecast));
    preview.findings = tidy(preview.findings);
    preview
}

fn compare(name: &str, node: &NodeView, before: &Merged, after: &Merged) -> NodeChange {
    let mut change = NodeChange {
        node: name.into(),
        forecast: Forecast::Unchanged,
        restarts: BTreeSet::new(),
        protected: node.is_protected(),
        settings: Vec::new(),
    };
    let settings: BTreeSet<_> = before
        .settings
        .keys()
        .chain(after.settings.keys())
        .collect();
    for setting in settings {
        let (old, new) = (before.settings.get(setting), after.settings.get(setting));
        if old.map(|it| &it.digest) == new.map(|it| &it.digest) {
            continue;
        }
        change.settings.push(SettingChange {
            setting: setting.clone(),
            before: old.map(|it| it.value.clone()),
            after: new.map(|it| it.value.clone()),
        });
        let Some(new) = new else { continue };
        let (forecast, restarts) = effect(setting, new, node.is_control_plane());
        change.forecast = change.forecast.max(forecast);
        change.restarts.extend(restarts);
    }
    change
}

/// What a new value of one setting does, and what it restarts.
fn effect(
    setting: &str,
    source: &Source,
    is_control_plane: bool,
) -> (Forecast, &'static [&'static str]) {
    let (field, key) = setting.split_once('[').unwrap_or((setting, ""));
    let (section, name) = field.split_once('.').unwrap_or((field, ""));
    let value = &source.value;
    match section {
        "kernelarguments" => (Forecast::Reboot, &[]),
        "packages" => (Forecast::MayReboot, &[]),
        "reboot" if *value == true => (Forecast::MayReboot, &[]),
        "kernelmodules" if value["blacklist"] == true || value["options"].is_array() => {
            (Forecast::MayReboot, &[])
        }
        "kubelet" if name == "cgroupDriver" => (Forecast::MayReboot, &["kubelet"]),
        "kubelet" if needs_drain(name) => (Forecast::Drain, &["kubelet"]),
        "kubelet" => (Forecast::NoReboot, &["kubelet"]),
        "runtimecfg" if name == "cgroupdriver" => (Forecast::MayReboot, &["containerd"]),
        "runtimecfg" | "certificates" | "proxy" => (Forecast::NoReboot, &["containerd"]),
        "kubeapi" if is_control_plane => (Forecast::Restart, &[API_SERVER]),
        "kubecerts" if is_control_plane => (Forecast::Restart, &CONTROL_PLANE),
        "files" => file_effect(key.trim_end_matches(']'), is_control_plane),
        _ => (Forecast::NoReboot, &[]),
    }
}

fn file_effect(path: &str, is_control_plane: bool) -> (Forecast, &'static [&'static str]) {
    let pod = path
        .strip_prefix(MANIFESTS)
        .and_then(|file| file.strip_suffix(".yaml"));
    let place = CONTROL_PLANE.iter().position(|name| Some(*name) == pod);
    if let Some(place) = place.filter(|_| is_control_plane) {
        return (Forecast::Restart, &CONTROL_PLANE[place..=place]);
    }
    let mut services = SERVICE_FILES.iter();
    let found = services.find(|(start, _)| path.starts_with(start));
    (
        Forecast::NoReboot,
        found.map_or(&[], |(_, service)| std::slice::from_ref(service)),
    )
}

/// How the paths of containerd's and the kubelet's own files begin.
const SERVICE_FILES: &[(&str, &str)] = &[
    ("/etc/containerd/conf", "containerd"),
    ("/etc/systemd/system/containerd.service", "containerd"),
    ("/etc/default/kubelet", "kubelet"),
    ("/etc/sysconfig/kubelet", "kubelet"),
    ("/etc/systemd/system/kubelet.service", "kubelet"),
    ("/etc/kubernetes/kubelet.conf.d/", "kubelet"),
    ("/var/lib/kubelet/config.yaml", "kubelet"),
    ("/var/lib/kubelet/kube", "kubelet"),
];
