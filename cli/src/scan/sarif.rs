//! Findings as a SARIF 2.1.0 log.

use std::collections::BTreeSet;

use refit_crds::{finding::Severity, manifests::STANDARD_INPUT};
use refit_planner::scan::{Place, Placed};
use serde_json::{Value, json};

pub fn log(findings: &[Placed]) -> Value {
    let codes: BTreeSet<_> = findings.iter().map(|placed| &placed.finding.code).collect();
    let rules: Vec<_> = codes.into_iter().map(|code| json!({"id": code})).collect();
    let driver = json!({"name": "refit", "version": env!("CARGO_PKG_VERSION"), "rules": rules});
    json!({
        "$schema": "https://json.schemastore.org/sarif-2.1.0.json",
        "version": "2.1.0",
        "runs": [{"tool": {"driver": driver}, "results": findings.iter().map(result).collect::<Value>()}],
    })
}

fn result(Placed { finding, place, .. }: &Placed) -> Value {
    let level = match finding.severity {
        Severity::Blocker => "error",
        Severity::Warning => "warning",
        Severity::Info => "note",
    };
    json!({
        "ruleId": finding.code,
        "level": level,
        "message": {"text": format!("{}: {}. {}", finding.subject, finding.message, finding.remedy)},
        "locations": place.iter().map(|place| json!({"physicalLocation": location(place)})).collect::<Value>(),
    })
}

fn location(
    Place {
        file,
        line,
        template,
    }: &Place,
) -> Value {
    // Piped text is no file of the repository, and its lines are not the template's.
    let (file, line) = template
        .as_ref()
        .filter(|_| file == STANDARD_INPUT)
        .map_or((file, *line), |name| (name, 1));
    let escape = |byte: u8| match byte.is_ascii_alphanumeric() || b"-._~/".contains(&byte) {
        true => char::from(byte).to_string(),
        false => format!("%{byte:02X}"),
    };
    let path: String = file.trim_start_matches("./").bytes().map(escape).collect();
    let scheme = if path.starts_with('/') { "file://" } else { "" };
    json!({"artifactLocation": {"uri": format!("{scheme}{path}")}, "region": {"startLine": line}})
}
