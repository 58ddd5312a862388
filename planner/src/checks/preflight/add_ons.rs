//! Whether the add-ons are fit for each minor on the path.

mod advice;
mod installed;

pub use installed::{Chart, Sighting};
use refit_crds::{
    add_on::AddOnRanges,
    finding::Finding,
    upgrade::Role,
    version::{Minor, Version},
    wording::text,
};

use self::installed::Installed;
use super::common::{Reading, clipped};
use crate::{
    cluster::{Input, releases::Release},
    findings::Code,
    path::{PlannedStep, add_ons::PlannedMove},
    rules::{
        add_ons::{self, Catalog, Fit},
        kube_version,
    },
};

/// The three ways in which an add-on shows.
#[derive(Clone, Debug, Default)]
pub struct Facts {
    pub images: Reading<Sighting>,
    pub charts: Reading<Chart>,
    pub releases: Vec<Release>,
}

pub(crate) fn check(
    input: Input,
    facts: &Facts,
    steps: &[PlannedStep],
    moves: &[PlannedMove],
) -> Vec<Finding> {
    let of_servers = steps
        .iter()
        .filter(|step| step.group.role == Role::ControlPlane);
    let of_servers: Vec<_> = of_servers.collect();
    let charts = facts.charts.found.iter();
    let mut findings: Vec<_> = charts
        .filter_map(|chart| excluded(chart, &of_servers, moves))
        .collect();

    let hops = of_servers
        .iter()
        .map(|step| (step.from.minor(), step.to.minor()));
    let hops: Vec<_> = hops.filter(|(from, to)| from != to).collect();
    let catalog = Catalog::of(input.provider());
    for ranges in catalog.iter().filter(|_| !hops.is_empty()) {
        let is_its = |it: &&PlannedMove| {
            ranges.charts.contains(&it.release.chart) || it.add_on.name == ranges.name
        };
        let moves: Vec<_> = moves.iter().filter(is_its).collect();
        for installed in installed::of(
            ranges,
            &facts.images.found,
            &facts.charts.found,
            &facts.releases,
        ) {
            findings.extend(match add_ons::follows_kubernetes(ranges) {
                true => follow(ranges, &installed, &hops, &moves),
                false => walk(ranges, installed, &hops, &moves),
            });
        }
    }
    findings
}

/// Helm refuses any later upgrade of a release whose chart excludes the cluster's version.
fn excluded(chart: &Chart, steps: &[&PlannedStep], moves: &[PlannedMove]) -> Option<Finding> {
    let (constraint, release) = (chart.kube_version.trim(), &chart.release);
    if constraint.is_empty() {
        return None;
    }
    let is_replaced = |step: &PlannedStep| {
        let mut moves = moves.iter();
        moves.any(|it| it.release.chart == chart.name && it.minor <= step.to.minor())
    };
    let about = text!(
        "Helm release {release} has the chart {chart} with kubeVersion {constraint}",
        release,
        chart = clipped(&format!("{} {}", chart.name, chart.version)),
        constraint = clipped(&format!("{constraint:?}"))
    );
    for step in steps.iter().take_while(|step| !is_replaced(step)) {
        let Some(is_allowed) = kube_version::allows(constraint, &step.to) else {
            let message = text!("{about}, which cannot be read", about);
            return Some(Code::NotChecked.warning(release, message, text!("Check it yourself.")));
        };
        // A patch makes no worse what is excluded already.
        let was_excluded = step.from.minor() == step.to.minor()
            && kube_version::allows(constraint, &step.from) == Some(false);
        if !is_allowed && !was_excluded {
            let message = text!("{about}, which excludes {to}", about, to = step.to);
            let remedy = text!(
                "Move it to a chart that allows {minor}, by hand or in spec.addOns, or accept this finding in spec.acceptedFindings.",
                minor = step.to.minor()
            );
            return Some(Code::ChartExcludesVersion.blocker(release, message, remedy));
        }
    }
    None
}

fn follow(
    ranges: &AddOnRanges,
    installed: &Installed,
    hops: &[(Minor, Minor)],
    moves: &[&PlannedMove],
) -> Vec<Finding> {
    let present = installed.version.as_ref().map(Version::minor);
    let is_left_behind = |(_, to): &&(Minor, Minor)| {
        present != Some(*to) && moves.iter().all(|planned| planned.minor != *to)
    };
    let explain = |(from, to): &(Minor, Minor)| {
        let name = &ranges.name;
        let message = text!(
            "{title} follows Kubernetes minor by minor: {to} needs its {to}",
            title = installed.title(name),
            to
        );
        let remedy = match from < to {
            true => text!(
                "Move it to {to} right after the control plane has reached {to}, by hand or in spec.addOns.",
                to
            ),
            false => text!(
                "Move it to {to} before the control plane goes back to {to}, by hand or in spec.addOns.",
                to
            ),
        };
        Code::AddOnFollowsMinor.warning(name, message, remedy)
    };
    hops.iter().filter(is_left_behind).map(explain).collect()
}

/// Takes the add-on along the path, as the planned moves and then the advice would.
fn walk(
    ranges: &AddOnRanges,
    mut installed: Installed,
    hops: &[(Minor, Minor)],
    moves: &[&PlannedMove],
) -> Vec<Finding> {
    let mut findings = Vec::new();
    for (from, to) in hops.iter().copied() {
        // That includes a move for the minor that the cluster has now.
        let is_first = hops[0].1 == to;
        let made = moves
            .iter()
            .rfind(|it| it.minor == to || (is_first && it.minor == from));
        if let Some(planned) = made {
            installed = Installed {
                version: add_ons::in_chart(ranges, &planned.to),
                place: text!("after its move to the chart {to}", to = planned.to),
            };
        }
        let fit = installed
            .version
            .as_ref()
            .map(|it| (it, add_ons::fit(ranges, it, to)));
        match fit {
            Some((_, Fit::Inside)) => {}
            Some((version, Fit::Outside)) => {
                let (finding, next) =
                    advice::out_of_range(ranges, &installed.title(&ranges.name), version, from, to);
                findings.push(finding);
                let Some(next) = next else { break };
                installed = Installed {
                    version: Some(next),
                    place: text!("once it has moved for {to}", to),
                };
            }
            Some((_, Fit::Unknown)) | None => {
                findings.push(advice::unknown(
                    ranges,
                    &installed.title(&ranges.name),
                    installed.version.is_some(),
                ));
                if moves.iter().all(|planned| planned.minor <= to) {
                    break;
                }
            }
        }
    }
    findings
}
