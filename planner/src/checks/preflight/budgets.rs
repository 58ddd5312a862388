//! Disruption budgets under which a drain could never end.

use std::collections::BTreeMap;

use k8s_openapi::{
    api::{core::v1::Pod, policy::v1::PodDisruptionBudget},
    apimachinery::pkg::util::intstr::IntOrString,
};
use kube::{
    ResourceExt,
    core::{Expression, Selector, SelectorExt},
};
use refit_crds::{
    finding::Finding,
    wording::{Text, text},
};
use serde_json::Value;

use super::common::{Hop, text};
use crate::findings::{Code, as_warning};

/// Pods that no eviction may be able to move.
#[derive(Clone, Debug)]
pub struct Suspect {
    pub namespace: String,
    pub selector: Selector,
    cause: Cause,
    /// `None` in files, which have no pods.
    pub pods: Option<Vec<Placed>>,
}

#[derive(Clone, Debug)]
enum Cause {
    /// A budget, and the number of pods by which it reckons if that is known.
    Tight(Box<PodDisruptionBudget>, Option<i32>),
    /// The eviction API refuses a pod that has two budgets.
    Overlap(String, String),
}

#[derive(Clone, Debug)]
pub struct Placed {
    name: String,
    /// The Machine whose drain would have to evict it.
    machine: Option<Drain>,
}

/// How Cluster API drains a Machine.
#[derive(Clone, Debug)]
pub struct Drain {
    machine: String,
    node: String,
    gives_up: bool,
}

/// By Node, the Machines that are drained before they go.
pub fn drains(machines: &[Value]) -> BTreeMap<String, Drain> {
    let is_drained = |machine: &&Value| {
        machine["metadata"]["annotations"]["machine.cluster.x-k8s.io/exclude-node-draining"]
            .is_null()
    };
    let entry = |machine: &Value| {
        let gives_up = machine["spec"]["deletion"]["nodeDrainTimeoutSeconds"].as_u64() > Some(0);
        let node = machine["status"]["nodeRef"]["name"].as_str()?;
        let drain = Drain {
            machine: text(machine, "/metadata/name").into(),
            node: node.into(),
            gives_up,
        };
        Some((node.into(), drain))
    };
    machines
        .iter()
        .filter(is_drained)
        .filter_map(entry)
        .collect()
}

impl Placed {
    pub fn new(pod: &Pod, drains: &BTreeMap<String, Drain>) -> Self {
        let phase = pod
            .status
            .as_ref()
            .and_then(|status| status.phase.as_deref());
        let is_spared = matches!(phase, Some("Pending" | "Succeeded" | "Failed"))
            || pod.metadata.deletion_timestamp.is_some()
            || pod
                .annotations()
                .contains_key("kubernetes.io/config.mirror")
            || pod
                .owner_references()
                .iter()
                .any(|owner| owner.kind == "DaemonSet")
            || pod.labels().contains_key("cluster.x-k8s.io/drain");
        let node = pod
            .spec
            .as_ref()
            .and_then(|spec| spec.node_name.as_ref())
            .filter(|_| !is_spared);
        Self {
            name: pod.name_any(),
            machine: node.and_then(|node| drains.get(node)).cloned(),
        }
    }
}

/// A budget without a selector covers nothing.
fn selector(budget: &PodDisruptionBudget) -> Option<Selector> {
    budget.spec.as_ref()?.selector.clone()?.try_into().ok()
}

/// Whether the budget allows no disruption even with all of its pods healthy, by the disruption controller's sums.
fn allows_none(budget: &PodDisruptionBudget, pods: i32) -> bool {
    let scaled = |value: &IntOrString| match value {
        IntOrString::Int(count) => i64::from(*count),
        IntOrString::String(percent) => {
            (percent
                .trim_end_matches('%')
                .parse::<i32>()
                .map_or(0, i64::from)
                * i64::from(pods)
                + 99)
                / 100
        }
    };
    let spec = budget.spec.as_ref();
    match (
        spec.and_then(|spec| spec.max_unavailable.as_ref()),
        spec.and_then(|spec| spec.min_available.as_ref()),
    ) {
        (Some(unavailable), _) => pods == 0 || scaled(unavailable) <= 0,
        (None, Some(available)) => scaled(available) >= pods.into(),
        (None, None) => true,
    }
}

fn are_disjoint(one: &Selector, other: &Selector) -> bool {
    let other: Vec<_> = other.clone().into_iter().collect();
    one.clone().into_iter().any(|expression| match expression {
        Expression::Equal(key, value) => other
            .iter()
            .any(|rival| matches!(rival, Expression::Equal(same, wanted) if *same == key && *wanted != value)),
        _ => false,
    })
}

/// Those of a cluster's budgets whose pods have to be looked at.
pub fn suspects(budgets: &[PodDisruptionBudget]) -> Vec<Suspect> {
    let (mut tight, mut overlapping) = (Vec::new(), Vec::new());
    let mut by_namespace = BTreeMap::<String, Vec<(String, Selector)>>::new();
    for (budget, selector) in budgets
        .iter()
        .filter_map(|budget| Some((budget, selector(budget)?)))
    {
        let namespace = budget.namespace().unwrap_or_default();
        let suspect = |selector, cause| Suspect {
            namespace: namespace.clone(),
            selector,
            cause,
            pods: None,
        };
        let status = budget
            .status
            .as_ref()
            .filter(|status| status.observed_generation == budget.metadata.generation);
        let expected = status.map(|status| status.expected_pods);
        if expected.is_none_or(|pods| allows_none(budget, pods)) {
            tight.push(suspect(
                selector.clone(),
                Cause::Tight(budget.clone().into(), expected),
            ));
        }
        let neighbours = by_namespace.entry(namespace.clone()).or_default();
        for (name, other) in neighbours
            .iter()
            .filter(|(_, other)| !are_disjoint(other, &selector))
        {
            let both = other.clone().into_iter().chain(selector.clone()).collect();
            overlapping.push(suspect(
                both,
                Cause::Overlap(name.clone(), budget.name_any()),
            ));
        }
        neighbours.push((budget.name_any(), selector));
    }
    tight.extend(overlapping);
    tight
}

/// A budget among manifests, sized by the workloads beside it.
pub fn of_manifests(budget: PodDisruptionBudget, manifests: &[&Value]) -> Option<Suspect> {
    let (namespace, selector) = (budget.namespace().unwrap_or_default(), selector(&budget)?);
    let is_covered = |workload: &&&Value| {
        let labels =
            || serde_json::from_value(workload["spec"]["template"]["metadata"]["labels"].clone());
        ["Deployment", "StatefulSet"].contains(&text(workload, "/kind"))
            && text(workload, "/metadata/namespace") == namespace
            && labels().is_ok_and(|labels| selector.matches(&labels))
    };
    // A workload that states no size may have an autoscaler.
    let mut sizes = manifests
        .iter()
        .filter(is_covered)
        .map(|workload| workload["spec"]["replicas"].as_i64())
        .peekable();
    let known = sizes.peek().is_some();
    let pods = sizes
        .try_fold(0i32, |sum, size| sum.checked_add(size?.try_into().ok()?))
        .filter(|_| known);
    (pods != Some(0)).then(|| Suspect {
        namespace,
        selector,
        cause: Cause::Tight(budget.into(), pods),
        pods: None,
    })
}

impl Suspect {
    /// Storage operators such as Longhorn and Rook keep a budget for each node, and lift it when the node is cordoned.
    fn is_for_one_node(&self, node: Option<&str>) -> bool {
        let names_a_node = |expression| match expression {
            Expression::Equal(key, value) => {
                let last_word = key.rsplit(['/', '-', '.', '_']).next().unwrap_or_default();
                ["node", "host", "hostname"].contains(&last_word) || Some(value.as_str()) == node
            }
            _ => false,
        };
        matches!(self.cause, Cause::Tight(..))
            && self.selector.clone().into_iter().any(names_a_node)
    }

    fn finding(&self, hops: &[Hop]) -> Option<Finding> {
        let is_replaced = |drain: &Drain| {
            hops.iter()
                .flat_map(|hop| &hop.group.machines)
                .any(|machine| machine.name == drain.machine)
        };
        let stuck = match &self.pods {
            None => None,
            Some(pods) => {
                let drained = pods
                    .iter()
                    .filter_map(|pod| Some((&pod.name, pod.machine.as_ref()?)));
                Some(
                    drained
                        .filter(|(_, drain)| is_replaced(drain))
                        .min_by_key(|(_, drain)| drain.gives_up)?,
                )
            }
        };
        let namespace = &self.namespace;
        let (name, cause, fix) = match &self.cause {
            Cause::Tight(budget, expected) => {
                let counted = self
                    .pods
                    .as_ref()
                    .and_then(|pods| pods.len().try_into().ok());
                let (name, pods) = (budget.name_any(), expected.or(counted));
                // Of unknown size, it counts only if no size would do.
                if !allows_none(budget, pods.unwrap_or(1_000_000)) {
                    return None;
                }
                let (size, fix) = match pods {
                    Some(0) => (
                        text!(", because they have no controller to size it by"),
                        text!("Give it minAvailable as a number"),
                    ),
                    Some(pods) => (
                        text!(", even with all {pods} healthy", pods),
                        text!("Relax the budget, or add replicas"),
                    ),
                    None => (Text::default(), text!("Relax the budget")),
                };
                let cause = text!(
                    "PodDisruptionBudget {namespace}/{name} lets none of its pods be evicted{size}",
                    namespace,
                    name,
                    size
                );
                (name, cause, fix)
            }
            Cause::Overlap(one, other) => {
                let cause = text!(
                    "a pod under both PodDisruptionBudgets {namespace}/{one} and {other} cannot be evicted",
                    namespace,
                    one,
                    other
                );
                (
                    format!("{one}+{other}"),
                    cause,
                    text!("Change their selectors so that each pod has one budget"),
                )
            }
        };
        if self.is_for_one_node(stuck.map(|(_, drain)| drain.node.as_str())) {
            let message = text!(
                "{cause}. It is for one node, so its operator should lift it during the drain",
                cause
            );
            let remedy = text!("None is needed, unless the drain waits for it.");
            return Some(Code::BudgetBlocksDrain.info(
                format!("{namespace}/{name}"),
                message,
                remedy,
            ));
        }
        let place = stuck.map(|(pod, drain)| {
            let end = if drain.gives_up {
                text!("wait for its timeout")
            } else {
                text!("never end")
            };
            text!(
                ": the drain of {machine} would {end} on pod {pod}",
                machine = drain.machine,
                end,
                pod
            )
        });
        let finding = Code::BudgetBlocksDrain.blocker(
            format!("{namespace}/{name}"),
            cause.followed_by(place.unwrap_or_default()),
            text!("{fix}. If something else moves these pods, accept this finding in spec.acceptedFindings.", fix));
        Some(if stuck.is_some_and(|(_, drain)| drain.gives_up) {
            as_warning(finding)
        } else {
            finding
        })
    }
}

pub(super) fn check(suspects: &[Suspect], hops: &[Hop]) -> Vec<Finding> {
    suspects
        .iter()
        .filter_map(|suspect| suspect.finding(hops))
        .collect()
}
