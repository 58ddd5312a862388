//! What to make of a file that does not parse.

use std::sync::LazyLock;

use refit_crds::{
    finding::{Finding, Severity},
    wording::{Text, text},
};
use refit_planner::findings::Code;
use regex::Regex;

/// Without its zero bytes, UTF-16 shows the same keys.
pub fn text_of(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).replace('\0', "")
}

/// Whether it was meant to be applied.
pub fn looks_like_manifests(text: &str) -> bool {
    let has = |key: &str| {
        let starts = |line: &str| {
            line.trim_start_matches(|c: char| !c.is_ascii_alphabetic())
                .starts_with(&format!("{key}:"))
        };
        text.contains(&format!("\"{key}\"")) || text.lines().any(starts)
    };
    has("apiVersion") && has("kind")
}

/// Whether a tool has to render it first. Braces in a quoted text, such as cloud-init's, do not make it so.
pub fn is_template(text: &str) -> bool {
    static ACTION: LazyLock<Regex> = LazyLock::new(|| {
        let (of_helm, unquoted) = (
            r"\{\{[^}]*\.(Values|Release|Chart|Capabilities)\b",
            r"^\s*(- )?([\w./-]+: +)?\{[{%]",
        );
        Regex::new(&format!("(?m){of_helm}|{unquoted}")).expect("it is valid")
    });
    ACTION.is_match(text)
}

pub fn template(source: &str, command: &str) -> Finding {
    let remedy = text!("Render it first: helm template CHART | {command}", command);
    Code::NotChecked.warning(
        source,
        text!("this is a template, and was not checked"),
        remedy,
    )
}

pub fn refusal(source: &str, error: &anyhow::Error) -> Finding {
    Code::Malformed.blocker(
        source,
        Text::quote(format!("{error:#}")),
        text!("Correct the file, or leave it out."),
    )
}

/// With `--strict`, what was not read blocks.
pub fn weigh(finding: &mut Finding, is_strict: bool) {
    if is_strict && finding.code == Code::NotChecked.name() && finding.severity == Severity::Warning
    {
        finding.severity = Severity::Blocker;
    }
}

/// Ends a command that has printed the findings of the other files.
pub fn fail_on<'a>(findings: impl IntoIterator<Item = &'a Finding>) -> anyhow::Result<()> {
    let refused = findings
        .into_iter()
        .filter(|it| it.code == Code::Malformed.name());
    let causes: Vec<_> = refused.map(|it| it.message.as_str()).collect();
    anyhow::ensure!(causes.is_empty(), "{}", causes.join("\n"));
    Ok(())
}
