//! A plan as the summary of a pull request. Text from files and clusters cannot become markup, a link or a mention.

use refit_crds::{
    finding::Finding,
    upgrade::{ChecklistItem, Step},
};

use super::Report;
use crate::{
    fold::{Fold, tally},
    output::step_notes,
};

pub fn summary(headline: &str, report: &Report, fold: Fold) -> String {
    let Report {
        arguments: cluster,
        steps,
        checklist,
        findings,
        written,
        ..
    } = report;
    let mut parts = vec![format!("## {}", prose(headline))];
    if let Some(first) = report.first_move().filter(|_| !written.is_empty()) {
        parts.push(format!(
            "This change moves the add-on {} {}.",
            code(&first.name),
            prose(&first.detail)
        ));
        parts.push("Merge it once the step before it has ended.".into());
    } else if let Some(step) = steps.first().filter(|_| !written.is_empty()) {
        parts.push(format!("This change is step 1 below: {}.", movement(step)));
        parts.push(
            "Merge it once the step before it has ended. Refit keeps each old node until a new one is proven.".into(),
        );
    }
    let notes = step_notes(cluster, steps);
    let steps = steps
        .iter()
        .zip(1..)
        .map(|(step, number)| item(number, step));
    parts.extend(section("Steps", steps));
    parts.extend(notes.iter().map(|note| prose(note)));
    parts.extend(section("Checklist", checklist.iter().map(check)));
    let (shown, folded) = fold.split(findings);
    parts.extend(section("Findings", shown.iter().map(finding)));
    parts.extend(collapsed(&folded));
    let files = written.iter().map(|path| path.display().to_string());
    parts.extend(section(
        "Files",
        files.map(|path| format!("- {}", code(&path))),
    ));
    parts.join("\n\n")
}

fn section(title: &str, lines: impl Iterator<Item = String>) -> Option<String> {
    let lines: Vec<_> = lines.collect();
    (!lines.is_empty()).then(|| format!("### {title}\n\n{}", lines.join("\n")))
}

/// A line that opens on a click.
fn collapsed(findings: &[Finding]) -> Option<String> {
    let lines = Vec::from_iter(findings.iter().map(finding)).join("\n");
    // Markdown has no effect in a summary, and a live plan can carry codes from a stored status.
    let title = tally(findings).replace(['<', '&', '@'], "");
    (!findings.is_empty())
        .then(|| format!("<details><summary>{title}</summary>\n\n{lines}\n\n</details>"))
}

fn movement(step: &Step) -> String {
    format!(
        "{} goes from {} to {}",
        code(&step.group),
        step.from,
        step.to
    )
}

fn item(number: u32, step: &Step) -> String {
    let mut line = format!("{number}. {}", movement(step));
    if !step.template.is_empty() {
        line += &format!(" with {}", code(&step.template));
    }
    let nodes = match step.in_place {
        true => "Nodes to upgrade in place",
        false => "Nodes to replace",
    };
    line + &format!(". {nodes}: {}.", step.machines)
}

fn check(item: &ChecklistItem) -> String {
    format!(
        "- {:?} {}, {}",
        item.kind,
        code(&item.name),
        prose(&item.detail)
    )
}

fn finding(finding: &Finding) -> String {
    format!(
        "- **{:?}** {} ({}): {}. {}",
        finding.severity,
        prose(&finding.code),
        code(&finding.subject),
        prose(&finding.message),
        prose(&finding.remedy)
    )
}

/// A code span, inside which no character has a meaning.
fn code(text: &str) -> String {
    let text = text.replace(char::is_control, " ");
    let longest = text.split(|c| c != '`').map(str::len).max();
    let fence = "`".repeat(longest.unwrap_or_default() + 1);
    match text.is_empty() || text.contains('`') {
        true => format!("{fence} {text} {fence}"),
        false => format!("{fence}{text}{fence}"),
    }
}

/// A sentence in which all but ordinary words are code, as is what it has between backticks.
fn prose(text: &str) -> String {
    let parts: Vec<_> = text.split('`').collect();
    let has_unpaired = parts.len().is_multiple_of(2);
    if has_unpaired || text.contains("``") {
        return code(text);
    }
    let render = |(index, part): (usize, &str)| match index.is_multiple_of(2) {
        true => Vec::from_iter(part.split(char::is_whitespace).map(word)).join(" "),
        false => code(part),
    };
    parts.into_iter().enumerate().map(render).collect()
}

fn word(word: &str) -> String {
    let stem = word.trim_end_matches(['.', ',', ';', ':']);
    match stem
        .chars()
        .all(|c| c.is_alphanumeric() || "'-".contains(c))
    {
        true => word.into(),
        false => code(stem) + &word[stem.len()..],
    }
}
