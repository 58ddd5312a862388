//! What in a cluster would break on the way to a version.

pub mod add_ons;
pub mod addresses;
pub mod apis;
mod bootstrap;
pub mod budgets;
pub mod cluster_api;
mod common;
mod components;
pub mod config;
pub mod gates;
mod health;
pub mod room;
mod settings;
#[cfg(test)]
mod tests;

pub use common::Reading;
use jiff::Timestamp;
use refit_crds::{
    finding::Finding,
    upgrade::Role,
    wording::{Text, text},
};

use self::common::{Hop, clipped};
use crate::{
    cluster::{GateObject, Snapshot},
    findings::{Code, tidy},
    path::PlannedStep,
    rules,
};

/// What was read for the checks, from a live cluster or from files.
#[derive(Clone, Debug, Default)]
pub struct Facts {
    pub read_at: Option<Timestamp>,
    pub kubeadm: Reading<config::Config>,
    /// NodeConfigItems, and the kubelet configuration that joining nodes download.
    pub node_configs: Reading<config::Config>,
    pub requests: Reading<apis::Request>,
    pub objects: Reading<apis::Use>,
    pub releases: Reading<apis::Use>,
    pub budgets: Reading<budgets::Suspect>,
    pub room: Reading<room::Room>,
    pub address_pools: Reading<addresses::AddressPool>,
    pub cluster_api: Reading<cluster_api::Installed>,
    /// Read before a step of the control plane.
    pub add_ons: add_ons::Facts,
    /// What canaries' gates and tasks need, and the cluster lacks.
    pub missing_for_gates: Reading<GateObject>,
}

pub fn check(snapshot: &Snapshot, facts: &Facts, steps: &[PlannedStep]) -> Vec<Finding> {
    let hops = steps.iter().map(|step| Hop {
        group: step.group,
        from: step.from.minor(),
        to: step.to.minor(),
        in_place: step.in_place,
    });
    let mut findings = check_hops(snapshot, facts, &hops.collect::<Vec<_>>());
    findings.extend(bootstrap::check(snapshot, &facts.kubeadm.found, steps));
    findings.extend(components::check(snapshot, &facts.kubeadm.found, steps));
    findings.extend(cluster_api::check(&facts.cluster_api.found, steps));
    findings.extend(addresses::check(
        snapshot,
        &facts.address_pools.found,
        steps,
    ));
    findings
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

    let uses = facts.releases.found.iter().chain(&facts.objects.found);
    let mut findings = apis::check(snapshot, &facts.requests, uses, span);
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
    let mut findings = tidy(findings);
    findings.sort_by(|a, b| a.code.cmp(&b.code));
    findings.extend(not_checked(facts, span));
    findings
}

fn not_checked(facts: &Facts, span: apis::Span) -> Vec<Finding> {
    let mut checks = vec![
        (
            "kubeadm",
            text!("the flags and gates in kubeadm configs"),
            facts.kubeadm.coverage(),
        ),
        (
            "node-configs",
            text!("the flags and gates in the cluster's node configuration"),
            facts.node_configs.coverage(),
        ),
        (
            "budgets",
            text!("the cluster's disruption budgets"),
            facts.budgets.coverage(),
        ),
        (
            "room",
            text!("the room on the platform"),
            facts.room.coverage(),
        ),
        (
            "health",
            text!("the control plane's health"),
            facts.read_at.map(|_| &[][..]),
        ),
    ];
    if facts.cluster_api.found.is_empty() {
        checks.push(("cluster-api", text!("the version of Cluster API"), None));
    }
    // Only a live cluster is asked for its pools, and only one with gates for those.
    let pools = facts.address_pools.coverage();
    checks.extend(pools.map(|_| ("address-pools", text!("the room in address pools"), pools)));
    let gates = facts.missing_for_gates.coverage();
    checks.extend(gates.map(|_| ("gates", text!("the workloads of the canary's gates"), gates)));
    if span.from != span.to {
        let add_ons::Facts { images, charts, .. } = &facts.add_ons;
        checks.push(("add-ons", text!("the add-ons that run"), images.coverage()));
        checks.push((
            "helm-charts",
            text!("the kubeVersion of Helm's charts"),
            charts.coverage(),
        ));
    }
    if span.may_remove_apis() {
        checks.extend([
            (
                "api-requests",
                text!("requests to removed APIs"),
                facts.requests.coverage(),
            ),
            (
                "api-objects",
                text!("stored objects for removed APIs"),
                facts.objects.coverage(),
            ),
            (
                "helm-releases",
                text!("Helm releases for removed APIs"),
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
                    text!("; and {count} more", count = gaps.len() - 3)
                } else {
                    Text::default()
                };
                let causes: Vec<_> = gaps.iter().take(3).map(|gap| clipped(gap)).collect();
                let message = text!(
                    "could not check {what}: {causes}{more}",
                    what,
                    causes = causes.join("; "),
                    more
                );
                findings.push(Code::NotChecked.warning(
                    subject,
                    message,
                    text!("Remove the cause, or check this yourself."),
                ));
            }
        }
    }
    if !unasked.is_empty() {
        let message = text!(
            "not checked: {unasked}",
            unasked = Text::join(unasked, "; ")
        );
        let remedy = match facts.read_at {
            Some(_) => text!("Check that yourself."),
            None => text!("Plan against the live cluster."),
        };
        findings.push(Code::NotChecked.info("preflight", message, remedy));
    }
    findings
}
