//! Judge, accept, shorten. Decisions are made on the whole list.

use std::collections::BTreeMap;

use refit_crds::{finding::Finding, version::Version, wording::text};

use super::{backups, failures, fitness, flavors, keys, placement, preflight};
use crate::{
    cluster::Input,
    findings::{as_warning, tidy},
    path::{PlannedStep, add_ons},
};

/// The findings of one code that are listed one by one. A status has to stay small.
const LISTED: usize = 25;

/// What the checks before a step have read.
#[derive(Clone, Debug, Default)]
pub struct Inspection {
    pub cluster: preflight::Facts,
    pub hosts: fitness::Facts,
}

/// All that speaks against the steps. What needs an inspection waits for one.
pub fn of_path(
    input: Input,
    inspection: Option<&Inspection>,
    steps: &[PlannedStep],
    goal: Option<&Version>,
) -> Vec<Finding> {
    let mut findings = failures::check(input, steps);
    findings.extend(placement::check(input, steps));
    findings.extend(keys::check(input, steps));
    findings.extend(flavors::check(input, steps));
    findings.extend(backups::check(input, steps));
    let moves = add_ons::moves(input, steps);
    findings.extend(moves.findings);
    if let Some(inspection) = inspection.filter(|_| !steps.is_empty()) {
        let installed = &inspection.cluster.add_ons;
        findings.extend(preflight::add_ons::check(
            input,
            installed,
            steps,
            &moves.list,
        ));
        findings.extend(preflight::check(input.snapshot, &inspection.cluster, steps));
        findings.extend(fitness::check(input.snapshot, &inspection.hosts, steps));
        let missing = &inspection.cluster.missing_for_gates.found;
        findings.extend(preflight::gates::check(input, missing, steps));
    }
    accept(input, goal, findings)
}

/// What speaks against the steps' templates, and against the running nodes if those have been read.
pub fn of_templates(
    input: Input,
    inspection: Option<&Inspection>,
    steps: &[PlannedStep],
    goal: Option<&Version>,
) -> Vec<Finding> {
    let unread = fitness::Facts::default();
    let facts = inspection.map_or(&unread, |inspection| &inspection.hosts);
    let mut findings = failures::check(input, steps);
    findings.extend(fitness::check(input.snapshot, facts, steps));
    // Refit's own roll was asked this before it began.
    let takes_over = |step: &PlannedStep| step.group.running().is_some_and(|roll| roll.adopted);
    if steps.iter().any(takes_over) {
        findings.extend(flavors::check(input, steps));
    }
    accept(input, goal, findings)
}

pub fn is_accepted(input: Input, goal: Option<&Version>, code: &str, subject: &str) -> bool {
    input.spec.accepted_findings.iter().any(|accepted| {
        let is_for_this_target = goal.is_some_and(|goal| accepted.version.names(goal));
        accepted.code == code && accepted.subject == subject && is_for_this_target
    })
}

fn accept(input: Input, goal: Option<&Version>, findings: Vec<Finding>) -> Vec<Finding> {
    let apply = |finding: Finding| {
        if !(finding.blocks() && is_accepted(input, goal, &finding.code, &finding.subject)) {
            return finding;
        }
        let message = text!("accepted: {message}", message = finding.message_text());
        as_warning(finding.with_message(message))
    };
    findings.into_iter().map(apply).collect()
}

/// Folds what is past [`LISTED`] into one finding per code. The gravest come first, so a blocker is
/// listed as soon as those before it have been accepted.
pub fn shortened(findings: Vec<Finding>) -> Vec<Finding> {
    let findings = tidy(findings);
    let mut totals = BTreeMap::<String, usize>::new();
    for finding in &findings {
        *totals.entry(finding.code.clone()).or_default() += 1;
    }
    let mut seen = BTreeMap::<String, usize>::new();
    let mut shown = Vec::new();
    for mut finding in findings {
        let place = seen.entry(finding.code.clone()).or_default();
        *place += 1;
        let rest = totals[&finding.code].saturating_sub(LISTED);
        if *place == LISTED + 1 && rest > 1 {
            let message = text!(
                "{rest} more like these, the first of which is: {first}",
                rest,
                first = finding.message_text()
            );
            let remedy = text!("Correct or accept those that are listed, and the next will be.");
            finding = finding.reworded(message, remedy);
            finding.subject = "more".into();
        }
        if *place <= LISTED + 1 {
            shown.push(finding);
        }
    }
    shown
}
