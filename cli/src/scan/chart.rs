//! What a chart's template shows without being rendered: a literal `apiVersion` with its `kind`.

use refit_crds::{manifests::Manifest, version::Minor};
use refit_planner::{
    findings::as_warning,
    scan::{self, Placed},
};
use serde_json::json;

pub fn check(source: &str, text: &str, target: Minor) -> Vec<Placed> {
    let lines: Vec<_> = text.lines().zip(1..).collect();
    let mut findings = Vec::new();
    for document in lines.split(|(line, _)| line.starts_with("---")) {
        let Some(((api_version, line), (kind, _))) =
            only(document, "apiVersion:").zip(only(document, "kind:"))
        else {
            continue;
        };
        let manifest = Manifest {
            source: source.into(),
            object: json!({"apiVersion": api_version, "kind": kind}),
        };
        let is_conditional = depth(&lines[..line as usize]) > 0;
        for mut placed in scan::check(&manifest, target, |_| line) {
            if is_conditional {
                // The values, or the cluster's version, may leave it out.
                placed.finding = as_warning(placed.finding);
            }
            findings.push(placed);
        }
    }
    findings
}

/// The value of a key that a document has once, and its line.
fn only<'a>(document: &[(&'a str, u64)], key: &str) -> Option<(&'a str, u64)> {
    let mut found = document
        .iter()
        .filter_map(|(line, number)| Some((line.strip_prefix(key)?, *number)));
    let (value, number) = found.next().filter(|_| found.next().is_none())?;
    Some((
        value.split(" #").next()?.trim().trim_matches(['"', '\'']),
        number,
    ))
}

/// How many of the template's blocks are open after these lines.
fn depth(lines: &[(&str, u64)]) -> i64 {
    let actions = lines.iter().flat_map(|(line, _)| line.split("{{").skip(1));
    let keywords = actions.filter_map(|action| {
        action
            .split(|c: char| !c.is_alphabetic())
            .find(|it| !it.is_empty())
    });
    let change = |keyword| match keyword {
        "if" | "range" | "with" | "define" => 1,
        "end" => -1,
        _ => 0,
    };
    keywords.map(change).sum()
}
