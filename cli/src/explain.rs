//! `refit explain`: what a finding's code means. The words are those of the manual's tables.

use std::sync::LazyLock;

use anyhow::{Result, bail};
use clap::Args;
use regex::Regex;
use serde::Serialize;

use crate::{Global, Outcome, output};

const PAGE: &str = include_str!("../../docs/reference/findings.md");
/// How alike a code must be to a mistyped one to be suggested, from 0 to 1.
const LIKENESS: f64 = 0.8;
const SUGGESTIONS: usize = 5;

static LINK: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\[([^\]]+)\]\(([^)]+)\)").expect("it is valid"));

#[derive(Args)]
pub struct ExplainArgs {
    /// A finding's code, such as TemplateNotMapped [default: list them all]
    code: Option<String>,
}

#[derive(Serialize)]
struct Entry {
    code: &'static str,
    /// The usual one. The cause says when it is another.
    severity: &'static str,
    topic: &'static str,
    cause: String,
    remedy: String,
    /// The pages of the manual that say more.
    pages: Vec<String>,
}

pub fn run(global: &Global, args: &ExplainArgs) -> Result<Outcome> {
    let entries = entries();
    let wanted = args.code.as_deref().map(|code| find(&entries, code));
    match (wanted.transpose()?, global.output) {
        (Some(entry), Some(format)) => output::data(format, entry)?,
        (Some(entry), None) => print(entry)?,
        (None, Some(format)) => output::data(format, &entries)?,
        (None, None) => {
            let row = |it: &Entry| [it.code, it.severity, it.topic].map(String::from);
            output::table(["CODE", "SEVERITY", "TOPIC"], entries.iter().map(row))?;
        }
    }
    Ok(Outcome::Fine)
}

fn print(entry: &Entry) -> Result<()> {
    output::line(format!("{} ({})", entry.code, entry.severity))?;
    output::line(format!("Cause: {}", entry.cause))?;
    output::line(format!("Remedy: {}", entry.remedy))?;
    if entry.pages.is_empty() {
        return Ok(());
    }
    output::line(format!("More: {}", entry.pages.join(", ")))
}

fn find<'a>(entries: &'a [Entry], typed: &str) -> Result<&'a Entry> {
    let wanted = simplified(typed);
    if let Some(entry) = entries.iter().find(|it| simplified(it.code) == wanted) {
        return Ok(entry);
    }
    let similar = similar(entries, &wanted);
    let suggestion = match similar.is_empty() {
        true => String::new(),
        false => format!(" Similar codes: {}.", similar.join(", ")),
    };
    bail!("no finding has the code {typed:?}.{suggestion} `refit explain` lists them all.")
}

/// The codes that hold the text or look like it, the likeliest first.
fn similar(entries: &[Entry], wanted: &str) -> Vec<&'static str> {
    let likeness = |entry: &Entry| {
        let code = simplified(entry.code);
        match !wanted.is_empty() && code.contains(wanted) {
            true => 1.0,
            false => strsim::jaro(&code, wanted),
        }
    };
    let mut rated: Vec<_> = entries.iter().map(|it| (likeness(it), it.code)).collect();
    rated.retain(|(likeness, _)| *likeness >= LIKENESS);
    rated.sort_by(|a, b| b.0.total_cmp(&a.0));
    rated.iter().take(SUGGESTIONS).map(|it| it.1).collect()
}

/// So that `no-backup` is `NoBackup`.
fn simplified(code: &str) -> String {
    let letters = code.chars().filter(|c| c.is_alphanumeric());
    letters.flat_map(char::to_lowercase).collect()
}

fn entries() -> Vec<Entry> {
    let of_section = |section: &'static str| {
        let topic = section.lines().next().unwrap_or_default();
        section.lines().filter_map(move |row| entry(topic, row))
    };
    PAGE.split("\n## ").flat_map(of_section).collect()
}

fn entry(topic: &'static str, row: &'static str) -> Option<Entry> {
    let cells = row.strip_prefix("| `")?.strip_suffix(" |")?.split(" | ");
    let [code, severity, cause, remedy] = cells.collect::<Vec<_>>().try_into().ok()?;
    let links = LINK.captures_iter(row);
    Some(Entry {
        code: code.strip_suffix('`')?,
        severity,
        topic,
        cause: sentence(cause),
        remedy: sentence(remedy),
        pages: links.map(|link| from_root(&link[2])).collect(),
    })
}

fn sentence(cell: &str) -> String {
    format!("{}.", LINK.replace_all(cell, "$1").replace(r"\|", "|"))
}

/// A link of the page, as a path in the repository.
fn from_root(link: &str) -> String {
    match link.strip_prefix("../") {
        Some(path) => format!("docs/{path}"),
        None => format!("docs/reference/{link}"),
    }
}
