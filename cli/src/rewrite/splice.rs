//! The smallest change of a text that sets, removes or repeats one value, in the style around it.

use std::ops::Range;

use anyhow::{Result, bail};
use serde_json::Value;
use serde_saphyr::granit_parser::{ScalarStyle, StructureStyle};

use super::tree::{Holder, Node, Shape};

const BREAKS: [char; 2] = ['\r', '\n'];
/// Kubernetes reads YAML 1.1, in which these are not text.
const KEYWORDS: [&str; 9] = ["y", "n", "yes", "no", "on", "off", "true", "false", "null"];

/// Puts `text` in place of `range`.
pub struct Splice {
    pub range: Range<usize>,
    pub text: String,
}

impl Splice {
    fn new(range: Range<usize>, text: impl Into<String>) -> Self {
        let text = text.into();
        Self { range, text }
    }

    fn insert(at: usize, text: String) -> Self {
        Self::new(at..at, text)
    }
}

/// Gives `node` another value. `key` is its key, if it is in a mapping.
pub fn replace(text: &str, key: Option<&Node>, node: &Node, value: &Value) -> Result<Splice> {
    let style = match node.shape {
        Shape::Scalar(_, ScalarStyle::Literal | ScalarStyle::Folded) => {
            bail!("it is a block of text: put it on the line of its key")
        }
        Shape::Scalar(_, style) if !node.range.is_empty() => style,
        _ => key.map_or(ScalarStyle::DoubleQuoted, style_of),
    };
    let spelled = spell(value, style);
    Ok(match key {
        Some(key) if node.is_block() || node.range.is_empty() => {
            let colon = text[key.range.end..].find(':').unwrap_or_default();
            let end = node.range.end.max(key.range.end + colon + 1);
            Splice::new(key.range.end..end, format!(": {spelled}"))
        }
        _ => Splice::new(node.range.clone(), spelled),
    })
}

/// Adds an entry after the last of a mapping.
pub fn add(text: &str, mapping: &Node, key: &str, value: &Value) -> Splice {
    let last = mapping.entries().last();
    let style = last.map_or(ScalarStyle::DoubleQuoted, |(key, _)| style_of(key));
    let entry = format!("{}: {}", spell(&key.into(), style), spell(value, style));
    let Some((last_key, last_value)) = last else {
        return Splice::new(mapping.range.clone(), format!("{{{entry}}}"));
    };
    if !mapping.is_block() {
        let gap = gap_before(text, last_key.range.start);
        return Splice::insert(last_value.range.end, format!(",{gap}{entry}"));
    }
    let indent = " ".repeat(lead(text, last_key.range.start).len());
    let line = format!("{}{indent}{entry}", line_break(text));
    Splice::insert(line_end(text, mapping.range.end), line)
}

/// Removes the entry at `index` of a mapping that has others.
pub fn remove(text: &str, mapping: &Node, index: usize) -> Splice {
    let entries = mapping.entries();
    let (key, value) = &entries[index];
    let lead = lead(text, key.range.start);
    let has_own_lines = mapping.is_block() && lead.trim().is_empty();
    let range = match entries.get(index + 1) {
        _ if has_own_lines => {
            key.range.start - lead.len()..next_line(text, line_end(text, value.range.end))
        }
        Some((next, _)) => key.range.start..next.range.start,
        None => entries[index.saturating_sub(1)].1.range.end..value.range.end,
    };
    Splice::new(range, "")
}

/// Repeats a document or an item after itself, with its comments.
pub fn repeat(text: &str, node: &Node, holder: Holder) -> Splice {
    let (start, line_break) = (node.range.start, line_break(text));
    match holder {
        Holder::List(StructureStyle::Flow) => {
            let (gap, source) = (gap_before(text, start), &text[node.range.clone()]);
            Splice::insert(node.range.end, format!(",{gap}{source}"))
        }
        Holder::List(StructureStyle::Block) => {
            let end = line_end(text, node.range.end);
            let source = &text[line_of_dash(text, start)..end];
            Splice::insert(end, format!("{line_break}{source}"))
        }
        Holder::Document => {
            let lead = lead(text, start);
            let indent = if lead.trim().is_empty() { lead } else { "" };
            let end = end_of_inner_comments(text, line_end(text, node.range.end));
            let source = &text[start..end];
            Splice::insert(end, format!("{line_break}---{line_break}{indent}{source}"))
        }
    }
}

/// JSON has every key in double quotes, and needs them around each text.
fn style_of(key: &Node) -> ScalarStyle {
    match key.shape {
        Shape::Scalar(_, ScalarStyle::DoubleQuoted) => ScalarStyle::DoubleQuoted,
        _ => ScalarStyle::Plain,
    }
}

/// In that style if it can be. Otherwise as JSON, which is valid anywhere in YAML.
fn spell(value: &Value, style: ScalarStyle) -> String {
    let is_ordinary = |c: char| c.is_ascii_alphanumeric() || "._/-".contains(c);
    let word = value.as_str().filter(|text| text.chars().all(is_ordinary));
    let can_be_plain = |word: &str| {
        word.starts_with(|c: char| c.is_ascii_alphabetic())
            && !KEYWORDS.contains(&word.to_ascii_lowercase().as_str())
    };
    match (word, style) {
        (Some(word), ScalarStyle::Plain) if can_be_plain(word) => word.into(),
        (Some(word), ScalarStyle::SingleQuoted) => format!("'{word}'"),
        _ => value.to_string(),
    }
}

fn line_break(text: &str) -> &str {
    let end = line_end(text, 0);
    match &text[end..next_line(text, end)] {
        "" => "\n",
        first => first,
    }
}

/// What stands before `at` on its line.
fn lead(text: &str, at: usize) -> &str {
    text[..at].rsplit(BREAKS).next().unwrap_or_default()
}

fn line_end(text: &str, at: usize) -> usize {
    text[at..].find(BREAKS).map_or(text.len(), |end| at + end)
}

fn next_line(text: &str, line_end: usize) -> usize {
    let length = if text[line_end..].starts_with("\r\n") {
        2
    } else {
        1
    };
    text.len().min(line_end + length)
}

/// What separates a new member of a flow collection from the one that starts at `at`.
fn gap_before(text: &str, at: usize) -> String {
    match lead(text, at) {
        indent if indent.trim().is_empty() => format!("{}{indent}", line_break(text)),
        _ => " ".into(),
    }
}

/// The start of the line that opens the item at `at`.
fn line_of_dash(text: &str, mut at: usize) -> usize {
    loop {
        let lead = lead(text, at);
        at -= lead.len();
        if at == 0 || lead.trim_start().starts_with('-') {
            return at;
        }
        at -= 1;
    }
}

/// Indented comments after a document's last value are still its own.
fn end_of_inner_comments(text: &str, mut end: usize) -> usize {
    loop {
        let start = next_line(text, end);
        let line = &text[start..line_end(text, start)];
        if !line.starts_with(' ') || !line.trim_start().starts_with('#') {
            return end;
        }
        end = start + line.len();
    }
}
