//! The checks that a user's own rights rule out. One line names them, in place of a refusal for each.

use refit_crds::finding::Finding;
use refit_planner::findings::Code;

use crate::{ui::Ui, words::say};

/// By the subject of its finding.
const CHECKS: [(&str, &str); 14] = [
    ("add-ons", say("add-ons")),
    ("helm-charts", say("add-ons")),
    ("address-pools", say("address pools")),
    ("api-objects", say("removed APIs")),
    ("api-requests", say("removed APIs")),
    ("api-servers", say("removed APIs")),
    ("helm-releases", say("removed APIs")),
    ("budgets", say("disruption budgets")),
    ("gates", say("health gates")),
    ("hooks", say("in-place hooks")),
    ("kubeadm", say("flags and feature gates")),
    ("node-configs", say("flags and feature gates")),
    ("Nodes", say("the running nodes")),
    ("room", say("room on the platform")),
];

/// A check's finding quotes the API server.
fn is_refused(finding: &Finding) -> bool {
    finding.code == Code::NotChecked.name() && finding.message.contains("forbidden")
}

/// Takes those findings out, and gives what they were about. Any other subject is a template or an add-on.
pub fn take(ui: &Ui, findings: &mut Vec<Finding>) -> Vec<String> {
    let mut names = Vec::new();
    for finding in findings.extract_if(.., |finding| is_refused(finding)) {
        let known = CHECKS.iter().find(|(it, _)| *it == finding.subject);
        let name = known.map_or(finding.subject, |(_, name)| ui.t(name));
        if !names.contains(&name) {
            names.push(name);
        }
    }
    names
}

/// Takes out the findings of checks that could not be made for any other reason.
pub fn take_others(findings: &mut Vec<Finding>) -> Vec<Finding> {
    let is_gap = |it: &mut Finding| it.code == Code::NotChecked.name() && !it.blocks();
    findings.extract_if(.., is_gap).collect()
}
