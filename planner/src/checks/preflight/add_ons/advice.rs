//! What to say of an add-on that leaves its range: where to move it, and when.

use refit_crds::{
    add_on::{AddOnRanges, Line},
    finding::Finding,
    version::{Minor, Version},
    wording::{Text, ToText, text},
};

use crate::{
    findings::Code,
    rules::add_ons::{covers, line_of, start},
};

fn extend() -> Text {
    text!("If you know better, add the line to the provider's spec.addOnRanges.")
}

/// The finding for a step from `from` to `to`, and the version that it advises.
pub fn out_of_range(
    ranges: &AddOnRanges,
    title: &Text,
    version: &Version,
    from: Minor,
    to: Minor,
) -> (Finding, Option<Version>) {
    let stated = match line_of(ranges, version) {
        Some(Line {
            from, to: Some(to), ..
        }) => text!(": its makers state {from} to {to}", from, to),
        Some(Line { from, to: None, .. }) => text!(": its makers state {from} or later", from),
        None => text!(": nor is the next release that is known"),
    };
    let message = text!(
        "{title} is not tested on Kubernetes {to}{stated}",
        title,
        to,
        stated
    );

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
        (Some(line), _) => text!(
            "Before the control plane goes to {to}, move it to {way}. That fits both {from} and {to}. spec.addOns can do it.",
            to,
            way = way(line),
            from
        ),
        (None, Some(line)) => text!(
            "No version fits both {from} and {to}. Move it to {way} right after the control plane has reached {to}. spec.addOns can do it.",
            from,
            to,
            way = way(line)
        ),
        (None, None) => text!(
            "No version that fits {to} is known ({provenance}). {extend}",
            to,
            provenance = provenance(ranges),
            extend = extend()
        ),
    };
    let advised = for_both.or(lines.first()).and_then(|line| start(line));
    (
        Code::AddOnOutOfRange.warning(&ranges.name, message, remedy),
        advised,
    )
}

/// The line, without its later patches that leave `minor` out, and with the lines that cannot be skipped.
fn describe(ranges: &AddOnRanges, version: &Version, line: &Line, minor: Minor) -> Text {
    let own_minor = |line: &Line| start(line).map(|it| it.minor());
    let mut text = line.version.to_text();
    let mut lines = ranges.lines.iter();
    let is_later_patch = |it: &&Line| own_minor(it) == own_minor(line) && start(it) > start(line);
    if let Some(narrower) = lines.find(|it| is_later_patch(it) && !covers(it, minor)) {
        text = text.followed_by(text!(", below {version}", version = narrower.version));
    }
    let is_leap = own_minor(line).is_some_and(|it| it > version.minor().next());
    if is_leap && ranges.one_minor_at_a_time == Some(true) {
        text = text.followed_by(text!(", by way of each minor between"));
    }
    text
}

pub fn unknown(ranges: &AddOnRanges, title: &Text, has_version: bool) -> Finding {
    let source = provenance(ranges);
    let cause = if ranges.lines.is_empty() {
        text!("no range is known ({source})", source)
    } else if has_version {
        text!("that version is not in the data ({source})", source)
    } else {
        text!("its version cannot be told")
    };
    let message = text!(
        "whether {title} fits the path is unknown: {cause}",
        title,
        cause
    );
    Code::AddOnUnknown.info(
        &ranges.name,
        message,
        text!("Look at its makers' range. {extend}", extend = extend()),
    )
}

fn provenance(ranges: &AddOnRanges) -> Text {
    let source = ranges.source.as_deref().unwrap_or("spec.addOnRanges");
    let date = ranges
        .as_of
        .as_ref()
        .map(|date| text!(", as of {date}", date));
    source.to_text().followed_by(date.unwrap_or_default())
}
