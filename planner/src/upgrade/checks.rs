//! The checks of the whole path, and the user's acceptance of what they find.

use refit_crds::{finding::Finding, version::Version};

use super::{Input, PlannedStep, path::Path};
use crate::{findings::as_warning, fitness, preflight};

/// What the checks before a step have read.
#[derive(Clone, Debug, Default)]
pub struct Inspection {
    pub cluster: preflight::Facts,
    pub hosts: fitness::Facts,
}

/// The version that an inspection has to look ahead to, while any step is left.
pub fn horizon(path: &Path) -> Option<Version> {
    path.steps.iter().map(|step| &step.to).max().cloned()
}

pub fn of_path(input: Input, path: &Path) -> Vec<Finding> {
    let (snapshot, goal) = (input.snapshot, path.goal.as_ref());
    let Some(inspection) = snapshot
        .inspection
        .as_ref()
        .filter(|_| !path.steps.is_empty())
    else {
        return Vec::new();
    };
    let findings = preflight::check(snapshot, &inspection.cluster, &path.steps).into_iter();
    findings
        .map(|finding| unless_accepted(input, goal, finding))
        .chain(of_hosts(input, &path.steps, goal))
        .collect()
}

/// What speaks against the steps' templates, and against the running nodes if those have been read.
pub fn of_hosts(input: Input, steps: &[PlannedStep], goal: Option<&Version>) -> Vec<Finding> {
    let unread = fitness::Facts::default();
    let facts = input
        .snapshot
        .inspection
        .as_ref()
        .map_or(&unread, |inspection| &inspection.hosts);
    fitness::check(input.snapshot, facts, steps)
        .into_iter()
        .map(|it| unless_accepted(input, goal, it))
        .collect()
}

fn unless_accepted(input: Input, goal: Option<&Version>, finding: Finding) -> Finding {
    let accepted = input.spec.accepted_findings.iter().any(|accepted| {
        let for_this_target = goal.is_some_and(|goal| accepted.version.names(goal));
        accepted.code == finding.code && accepted.subject == finding.subject && for_this_target
    });
    match accepted && finding.blocks() {
        true => as_warning(Finding {
            message: format!("accepted: {}", finding.message),
            ..finding
        }),
        false => finding,
    }
}
