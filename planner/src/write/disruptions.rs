//! Tells the node controller what binds each node's disruptions, and the user what those wait for.

use std::collections::BTreeSet;

use jiff::Timestamp;
use refit_crds::{
    finding::Finding,
    node::{
        DisruptionPolicy,
        handoff::{APPROVE_CHANGES, CERTIFICATES_EXPIRE, CHANGES},
    },
    upgrade::{Approval, Role},
    wording::text,
};

use crate::{
    admit::{Policy, approval},
    cluster::{Group, Input, Machine},
    findings::Code,
    node::certificates,
};

fn ids(list: &str) -> impl Iterator<Item = &str> {
    list.split(',').map(str::trim).filter(|id| !id.is_empty())
}

fn approved<'a>(input: Input<'a>) -> impl Iterator<Item = &'a str> {
    let annotations = input.upgrade.metadata.annotations.as_ref();
    ids(annotations
        .and_then(|it| it.get(APPROVE_CHANGES))
        .map_or("", String::as_str))
}

fn pause(input: Input, group: &Group) -> Option<String> {
    if input.snapshot.paused {
        Some(format!("Cluster {} is paused", input.spec.cluster_name))
    } else if input.spec.suspend {
        Some("the ClusterUpgrade is suspended".into())
    } else {
        group.paused.then(|| format!("{} is paused", group.name))
    }
}

pub fn policy(input: Input, group: &Group, machine: &Machine) -> DisruptionPolicy {
    let own = Policy::for_group(input.spec, group);
    let needs_approval = own.needs_own_approval
        || input.spec.approval == Approval::Manual
        || approval::is_demanded(input);
    // The step that made it has been admitted, and waits for it. It may lack the startup taint that marks it as new.
    let is_joining =
        group.running().is_some() && !group.relies_on(machine) && machine.unconfigured().is_some();
    let windows = if is_joining { &[] } else { own.windows };
    let mut conditions = group.conditions.iter();
    let machine_keys = input.snapshot.kubeadm.keys.known();
    DisruptionPolicy {
        pool: group.name.clone(),
        paused: pause(input, group),
        windows: windows.to_vec(),
        approved: (needs_approval && !is_joining)
            .then(|| approved(input).map(Into::into).collect()),
        etcd_unhealthy: conditions
            .any(|it| it.type_ == "EtcdClusterHealthy" && it.status == "False"),
        machine_keys: machine_keys
            .filter(|_| group.role == Role::ControlPlane)
            .cloned(),
    }
}

pub fn findings(input: Input) -> Vec<Finding> {
    let both = [unapproved(input), expiring(input)].into_iter().flatten();
    both.filter(|_| input.has_handoff()).collect()
}

/// What the approval has to list, if it lacks anything. Approved changes that nodes still wait with
/// are among them, and spent ones are not.
pub fn to_approve(input: Input) -> Vec<String> {
    let nodes = input.snapshot.nodes().filter(|_| input.has_handoff());
    let marks = nodes.filter_map(|(.., node)| node.mark(CHANGES));
    let waiting: BTreeSet<_> = marks.flat_map(ids).collect();
    match waiting.is_subset(&approved(input).collect()) {
        true => Vec::new(),
        false => waiting.into_iter().map(Into::into).collect(),
    }
}

fn unapproved(input: Input) -> Option<Finding> {
    let waiting = Some(to_approve(input)).filter(|ids| !ids.is_empty())?;
    let cluster = &input.spec.cluster_name;
    let message = text!(
        "nodes wait for approval to be disrupted, for {waiting}",
        waiting = waiting.join(", ")
    );
    let remedy = text!(
        "Run `refit approve {cluster} --node-changes`.",
        cluster = input.cluster_arguments()
    );
    Some(Code::NodeChangeUnapproved.warning(cluster, message, remedy))
}

fn expiring(input: Input) -> Option<Finding> {
    let expiries = input.snapshot.nodes().filter_map(|(_, machine, node)| {
        let expiry: Timestamp = node.mark(CERTIFICATES_EXPIRE)?.parse().ok()?;
        Some((expiry, machine.node_name.as_ref()?))
    });
    let (expiry, node) = expiries
        .min()
        .filter(|(first, _)| certificates::is_near(*first, input.now))?;
    let message = text!(
        "the Kubernetes certificates of {node} expire at {expiry}",
        node,
        expiry = format!("{expiry:.0}")
    );
    let remedy = text!(
        "In the cluster, `kubectl get nodeconfig {node}` shows what holds their renewal up. If nothing does, add an item with kubecerts.",
        node
    );
    Some(Code::CertificatesExpiring.warning(node, message, remedy))
}
