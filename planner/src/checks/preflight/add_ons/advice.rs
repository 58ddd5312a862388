//! What to say of an add-on that leaves its range: where to move it, and when.

use refit_crds::{
    add_on::{AddOnRanges, Line},
    finding::Finding,
    version::{Minor, Version},
};

use crate::{
    findings::Code,
    rules::add_ons::{covers, line_of, start},
};

const EXTEND: &str = "If you know better, add the line to the provider's spec.addOnRanges.";

/// The finding for a step from `from` to `to`, and the version that it advises.
pub fn out_of_range(
    ranges: &AddOnRanges,
    title: &str,
    version: &Version,
    from: Minor,
    to: Minor,
) -> (Finding, Option<Version>) {
    let stated = match line_of(ranges, version) {
        Some(Line {
            from, to: Some(to), ..
        }) => format!(": its makers state {from} to {to}"),
        Some(Line { from, to: None, .. }) => format!(": its makers state {from} or later"),
        None => ": nor is the next release that is known".into(),
    };
    let message = format!("{title} is not tested on Kubernetes {to}{stated}");

    // The nearest line, in the direction of the step.
    let mut lines: Vec<_> = ranges.lines.iter().collect();
    lines.retain(|line| {
        covers(line, to) && start(line).is_some_and(|it| (it > *version) == (from < to))
    });
    if to < from {
        lines.reverse();
    }
    let for_both = lines.iter().find(|line| covers(line, from));
    let way = |line: &Line| describe(ranges, version, line, for_both.map_or(to, |_| from));
    let remedy = match (for_both, lines.first()) {
        (Some(line), _) => format!(
            "Before the control plane goes to {to}, move it to {}. That fits both {from} and {to}. spec.addOns can do it.",
            way(line)
        ),
        (None, Some(line)) => format!(
            "No version fits both {from} and {to}. Move it to {} right after the control plane has reached {to}. spec.addOns can do it.",
            way(line)
        ),
        (None, None) => format!(
            "No version that fits {to} is known ({}). {EXTEND}",
            provenance(ranges)
        ),
    };
    let advised = for_both.or(lines.first()).and_then(|line| start(line));
    (
        Code::AddOnOutOfRange.warning(&ranges.name, message, remedy),
        advised,
    )
}

/// The line, without its later patches that leave `minor` out, and with the lines that cannot be skipped.
fn describe(ranges: &AddOnRanges, version: &Version, line: &Line, minor: Minor) -> String {
    let own_minor = |line: &Line| start(line).map(|it| it.minor());
    let mut text = line.version.clone();
    let mut lines = ranges.lines.iter();
    let is_later_patch = |it: &&Line| own_minor(it) == own_minor(line) && start(it) > start(line);
    if let Some(narrower) = lines.find(|it| is_later_patch(it) && !covers(it, minor)) {
        text += &format!(", below {}", narrower.version);
    }
    let is_leap = own_minor(line).is_some_and(|it| it > version.minor().next());
    if is_leap && ranges.one_minor_at_a_time == Some(true) {
        text += ", by way of each minor between";
    }
    text
}

pub fn unknown(ranges: &AddOnRanges, title: &str, has_version: bool) -> Finding {
    let source = provenance(ranges);
    let cause = if ranges.lines.is_empty() {
        format!("no range is known ({source})")
    } else if has_version {
        format!("that version is not in the data ({source})")
    } else {
        "its version cannot be told".into()
    };
    let message = format!("whether {title} fits the path is unknown: {cause}");
    Code::AddOnUnknown.info(
        &ranges.name,
        message,
        format!("Look at its makers' range. {EXTEND}"),
    )
}

fn provenance(ranges: &AddOnRanges) -> String {
    let source = ranges.source.as_deref().unwrap_or("spec.addOnRanges");
    let date = ranges.as_of.as_ref().map(|date| format!(", as of {date}"));
    format!("{source}{}", date.unwrap_or_default())
}
