//! The running nodes, held against the version that their group goes to.

use std::collections::{BTreeMap, HashMap};

use refit_crds::{
    finding::Finding,
    wording::{Text, text},
};

use super::{
    facts::{Facts, Node},
    rules,
};
use crate::{
    cluster::Snapshot,
    findings::{Code, as_warning},
    path::PlannedStep,
};

/// The subject for all nodes, and for those that belong to no group.
const NODES: &str = "Nodes";
const NAMES_SHOWN: usize = 3;

/// The cgroup version, if this is the line of a kubelet's metrics that gives it.
pub fn cgroup_in_metric(line: &str) -> Option<u32> {
    line.strip_prefix("kubelet_cgroup_version ")?
        .trim()
        .parse()
        .ok()
        .filter(|version| matches!(version, 1 | 2))
}

fn naming(nodes: &[&Node]) -> Text {
    let mut names: Vec<_> = nodes.iter().map(|node| node.name.as_str()).collect();
    names.sort_unstable();
    let more = names.len().saturating_sub(NAMES_SHOWN);
    names.truncate(NAMES_SHOWN);
    let rest = if more > 0 {
        text!(" and {more} more", more)
    } else {
        Text::default()
    };
    let names = names.join(", ");
    match nodes.len() {
        1 => text!("node {names}", names),
        _ => text!("nodes {names}{rest}", names, rest),
    }
}

pub fn check(facts: &Facts, snapshot: &Snapshot, steps: &[PlannedStep]) -> Vec<Finding> {
    let not_checked = |why: Text, remedy| {
        let message = text!(
            "the running nodes' cgroup version, runtime and kernel were not checked: {why}",
            why
        );
        vec![Code::NotChecked.info(NODES, message, remedy)]
    };
    let nodes = match &facts.nodes {
        None => {
            return not_checked(
                text!("they were not read"),
                text!("Plan against the live cluster."),
            );
        }
        Some(Err(why)) => {
            return not_checked(
                Text::quote(why),
                text!("Restore the way to the cluster's API server."),
            );
        }
        Some(Ok(nodes)) => nodes,
    };
    let groups = snapshot.groups();
    let group_of: HashMap<_, _> = groups
        .flat_map(|group| {
            group
                .machines
                .iter()
                .map(move |machine| (&machine.name, &group.name))
        })
        .collect();
    let mut broken = BTreeMap::<_, (rules::Fault, Vec<&Node>)>::new();
    let mut unknown = BTreeMap::<_, Vec<&Node>>::new();
    for node in nodes {
        let group = node
            .machine
            .as_ref()
            .and_then(|machine| group_of.get(machine).copied());
        // A group with no step keeps its kubelets. A node outside the groups has to follow by other means.
        let own = steps
            .iter()
            .filter(|step| group.is_none_or(|name| step.group.name == *name));
        let Some(minor) = own.map(|step| step.to.minor()).max() else {
            continue;
        };
        let verdict = rules::judge(&node.host, minor);
        for fault in verdict.faults {
            broken
                .entry((group, fault.cause.to_string()))
                .or_insert((fault, Vec::new()))
                .1
                .push(node);
        }
        if !verdict.unknown.is_empty() {
            unknown.entry(verdict.unknown).or_default().push(node);
        }
    }
    let faults = broken.into_iter().map(|((group, _), (fault, nodes))| {
        let owner = match nodes.len() {
            1 => text!("{node} has", node = naming(&nodes)),
            _ => text!("{nodes} have", nodes = naming(&nodes)),
        };
        match group {
            Some(group) if steps.iter().any(|step| step.in_place && step.group.name == *group) => {
                fault.finding(group, &owner, text!("Or replace the nodes."))
            }
            Some(group) => {
                let finding = as_warning(fault.finding(group, &owner, Text::default()));
                let remedy = text!("None is needed for nodes that are replaced, as long as their new template differs.");
                finding.reworded(finding.message_text(), remedy)
            }
            None => as_warning(fault.finding(NODES, &owner, text!("Refit does not upgrade a node that is in no group."))),
        }
    });
    let gaps = unknown.into_iter().map(|(parts, nodes)| {
        let why = nodes
            .iter()
            .find_map(|node| node.silence.as_ref())
            .map(|why| format!(": {why}"))
            .unwrap_or_default();
        let message = text!(
            "not checked on {nodes}: {parts}{why}",
            nodes = naming(&nodes),
            parts = Text::join(parts.iter().map(Text::quote), ", "),
            why
        );
        Code::NotChecked.info(
            NODES,
            message,
            text!("None is needed: nodes are replaced, or checked by their agent."),
        )
    });
    faults.chain(gaps).collect()
}
