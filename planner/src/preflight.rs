//! What in a cluster would break on the way to a version.

pub mod apis;
pub mod budgets;
mod health;
pub mod room;
pub mod settings;
#[cfg(test)]
mod tests;

use jiff::Timestamp;
use refit_crds::{finding::Finding, upgrade::Role, version::Minor};

use crate::{
    findings::{Code, tidy},
    rules,
    upgrade::{Group, PlannedStep, Snapshot},
};

/// The findings of one code that are listed one by one. A status has to stay small.
const LISTED: usize = 25;
const ACCEPT: &str = "accept this finding in spec.acceptedFindings";

/// What was read for the checks, from a live cluster or from files.
#[derive(Clone, Debug, Default)]
pub struct Facts {
    pub read_at: Option<Timestamp>,
    pub kubeadm: Reading<settings::Config>,
    /// NodeConfigItems, and the kubelet configuration that joining nodes download.
    pub node_configs: Reading<settings::Config>,
    pub requests: Reading<apis::Request>,
    pub objects: Reading<apis::Use>,
    pub releases: Reading<apis::Use>,
    pub budgets: Reading<budgets::Suspect>,
    pub room: Reading<room::Room>,
}

/// What one check has to go on.
#[derive(Clone, Debug)]
pub struct Reading<T> {
    pub found: Vec<T>,
    /// Whether the place that decides was asked. Files stand in for only a part of a cluster.
    pub asked: bool,
    /// Why `found` is not all that there is.
    pub gaps: Vec<String>,
}

impl<T> Default for Reading<T> {
    fn default() -> Self {
        Self {
            found: Vec::new(),
            asked: false,
            gaps: Vec::new(),
        }
    }
}

impl<T> Reading<T> {
    pub fn whole(found: Vec<T>) -> Self {
        Self {
            found,
            asked: true,
            gaps: Vec::new(),
        }
    }

    pub fn unasked(found: Vec<T>) -> Self {
        Self {
            found,
            ..Self::default()
        }
    }

    fn coverage(&self) -> Option<&[String]> {
        self.asked.then_some(&self.gaps)
    }
}

/// A step, as far as the checks care.
#[derive(Clone, Copy)]
struct Hop<'a> {
    group: &'a Group,
    from: Minor,
    to: Minor,
    in_place: bool,
}

pub fn check(snapshot: &Snapshot, facts: &Facts, steps: &[PlannedStep]) -> Vec<Finding> {
    let hops = steps.iter().map(|step| Hop {
        group: step.group,
        from: step.from.minor(),
        to: step.to.minor(),
        in_place: step.in_place,
    });
    check_hops(snapshot, facts, &hops.collect::<Vec<_>>())
}

fn check_hops(snapshot: &Snapshot, facts: &Facts, hops: &[Hop]) -> Vec<Finding> {
    let of_servers = || {
        hops.iter()
            .filter(|hop| hop.group.role == Role::ControlPlane)
    };
    let present = snapshot.control_plane.version.minor();
    let from = of_servers().map(|hop| hop.from).next().unwrap_or(present);
    let span = apis::Span {
        from,
        to: of_servers().map(|hop| hop.to).next_back().unwrap_or(from),
    };

    let mut findings = apis::check(snapshot, facts, span);
    findings.extend(settings::check(
        facts.kubeadm.found.iter().chain(&facts.node_configs.found),
        hops,
    ));
    findings.extend(budgets::check(&facts.budgets.found, hops));
    findings.extend(
        facts
            .room
            .found
            .iter()
            .flat_map(|room| room::check(snapshot, room, hops)),
    );
    findings.extend(
        facts
            .read_at
            .into_iter()
            .flat_map(|now| health::check(&snapshot.control_plane, now)),
    );
    let moves = hops.iter().filter(|hop| hop.from != hop.to);
    findings.extend(moves.filter_map(|hop| rules::unknown_minor(hop.to)));
    let mut findings = shortened(tidy(findings));
    findings.extend(not_checked(facts, span));
    findings
}

fn not_checked(facts: &Facts, span: apis::Span) -> Vec<Finding> {
    let mut checks = vec![
        (
            "kubeadm",
            "the flags and gates in kubeadm configs",
            facts.kubeadm.coverage(),
        ),
        (
            "node-configs",
            "the flags and gates in the cluster's node configuration",
            facts.node_configs.coverage(),
        ),
        (
            "budgets",
            "the cluster's disruption budgets",
            facts.budgets.coverage(),
        ),
        ("room", "the room on the platform", facts.room.coverage()),
        (
            "health",
            "the control plane's health",
            facts.read_at.map(|_| &[][..]),
        ),
    ];
    if span.may_remove_apis() {
        checks.extend([
            (
                "api-requests",
                "requests to removed APIs",
                facts.requests.coverage(),
            ),
            (
                "api-objects",
                "stored objects for removed APIs",
                facts.objects.coverage(),
            ),
            (
                "helm-releases",
                "Helm releases for removed APIs",
                facts.releases.coverage(),
            ),
        ]);
    }
    let (mut findings, mut unasked) = (Vec::new(), Vec::new());
    for (subject, what, coverage) in checks {
        match coverage {
            None => unasked.push(what),
            Some([]) => {}
            Some(gaps) => {
                let more = if gaps.len() > 3 {
                    format!("; and {} more", gaps.len() - 3)
                } else {
                    String::new()
                };
                let causes: Vec<_> = gaps.iter().take(3).map(|gap| clipped(gap)).collect();
                let message = format!("could not check {what}: {}{more}", causes.join("; "));
                findings.push(Code::NotChecked.warning(
                    subject,
                    message,
                    "Remove the cause, or check this yourself.",
                ));
            }
        }
    }
    if !unasked.is_empty() {
        let message = format!("not checked: {}", unasked.join("; "));
        findings.push(Code::NotChecked.info(
            "preflight",
            message,
            "Plan against the live cluster.",
        ));
    }
    findings
}

/// Folds what is past [`LISTED`] into one finding per code, as grave as the gravest of them.
fn shortened(findings: Vec<Finding>) -> Vec<Finding> {
    let mut by_code = std::collections::BTreeMap::<String, Vec<Finding>>::new();
    findings.into_iter().for_each(|finding| {
        by_code
            .entry(finding.code.clone())
            .or_default()
            .push(finding)
    });
    let shorten = |mut findings: Vec<Finding>| {
        let rest = findings.len().saturating_sub(LISTED);
        findings.truncate(LISTED + 1);
        if let Some(next) = findings.get_mut(LISTED).filter(|_| rest > 1) {
            next.message = format!(
                "{rest} more like these, the first of which is: {}",
                next.message
            );
            next.remedy = "Correct those that are listed, and the next will be.".into();
            next.subject = "more".into();
        }
        findings
    };
    by_code.into_values().flat_map(shorten).collect()
}

/// Text from a workload cluster can have any length.
fn clipped(text: &str) -> String {
    text.chars().take(300).collect()
}

fn text<'a>(object: &'a serde_json::Value, pointer: &str) -> &'a str {
    object
        .pointer(pointer)
        .and_then(serde_json::Value::as_str)
        .unwrap_or_default()
}
