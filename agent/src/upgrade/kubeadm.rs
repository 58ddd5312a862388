//! The command with which kubeadm upgrades this node.

use refit_crds::{node::upgrade::Order, version::Minor};
use serde_json::Value;

use crate::{
    host::{
        Host,
        proxy::{self, Variables},
    },
    install,
    launch::Launch,
    problem::Result,
    static_pod,
};

/// The first wants a Job to run within seconds in a cluster that has just lost a node. The others guard an add-on
/// that is left to Cluster API.
const IGNORED_CHECKS: [&str; 3] = ["CreateJob", "CoreDNSUnsupportedPlugins", "CoreDNSMigration"];
/// Before it, `upgrade apply` has no phases at all and `upgrade node` none of that name.
const ADDON_PHASE_FROM: Minor = Minor {
    major: 1,
    minor: 32,
};

pub fn verb(order: &Order) -> &'static str {
    if order.first { "apply" } else { "node" }
}

pub async fn command(host: &dyn Host, order: &Order, patches: &str) -> Result<Vec<String>> {
    // kubeadm copies its own proxy variables into the new manifests. So it gets those that Kubernetes has on this
    // node, and not the host's.
    let mut command = vec!["env".to_owned()];
    for name in proxy::NAMES {
        command.extend(["-u".into(), name.into()]);
    }
    for (name, value) in present_proxy(host).await? {
        command.push(format!("{name}={value}"));
    }
    command.push(install::place(host, "kubeadm").await?);
    command.extend(["upgrade".into(), verb(order).into()]);
    if order.first {
        command.extend([order.version.to_string(), "--yes".into()]);
    }
    if order.first && order.version.is_prerelease() {
        command.push("--allow-experimental-upgrades".into());
    }
    let mut ignored = order.ignore_preflight_errors.clone();
    // kubeadm refuses "all" beside any other name.
    if !ignored.iter().any(|name| name.eq_ignore_ascii_case("all")) {
        ignored.extend(IGNORED_CHECKS.map(String::from));
    }
    command.push(format!("--patches={patches}"));
    command.push(format!("--ignore-preflight-errors={}", ignored.join(",")));
    // Cluster API moves kube-proxy and CoreDNS, and knows when it has been told not to.
    if order.version.minor() >= ADDON_PHASE_FROM {
        command.push("--skip-phases=addon".into());
    }
    Ok(command)
}

/// The scheduler's, which nobody has a reason to give one of its own. On a worker, the kubelet's.
async fn present_proxy(host: &dyn Host) -> Result<Variables> {
    if let Some(manifest) = static_pod::read(host, "kube-scheduler").await? {
        return Ok(proxy_of(&manifest));
    }
    let mut variables = Launch::of(host, "kubelet").await?.environment;
    variables.retain(|name, _| is_proxy(name));
    Ok(variables)
}

pub fn proxy_of(manifest: &Value) -> Variables {
    let entries = manifest["spec"]["containers"][0]["env"].as_array();
    let named = entries.into_iter().flatten();
    named
        .filter_map(|entry| Some((entry["name"].as_str()?, entry["value"].as_str()?)))
        .filter(|(name, _)| is_proxy(name))
        .map(|(name, value)| (name.into(), value.into()))
        .collect()
}

/// As kubeadm tells.
fn is_proxy(name: &str) -> bool {
    name.to_lowercase().ends_with("_proxy")
}
