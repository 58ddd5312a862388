//! Which versions of an add-on are for which minors of Kubernetes: `add-ons.yaml`, and a provider's own entries.

use std::sync::LazyLock;

use refit_crds::{
    add_on::{AddOnRanges, Line},
    provider::InfrastructureProvider,
    version::{Minor, Version},
};

static BUILT_IN: LazyLock<Vec<AddOnRanges>> = LazyLock::new(|| {
    serde_saphyr::from_str(include_str!("add-ons.yaml")).expect("a test reads the rules")
});

/// The version of a line that holds for all.
const ANY: &str = "*";

pub struct Catalog(Vec<AddOnRanges>);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fit {
    Inside,
    Outside,
    Unknown,
}

impl Catalog {
    pub fn of(provider: Option<&InfrastructureProvider>) -> Self {
        let mut all = BUILT_IN.clone();
        for own in provider.iter().flat_map(|it| &it.spec.add_on_ranges) {
            match all.iter_mut().find(|known| known.name == own.name) {
                Some(known) => amend(known, own.clone()),
                None => all.push(own.clone()),
            }
        }
        for ranges in &mut all {
            ranges.lines.sort_by_cached_key(start);
        }
        Self(all)
    }

    pub fn iter(&self) -> impl Iterator<Item = &AddOnRanges> {
        self.0.iter()
    }

    /// `path` is an image without its tag and digest. A mirror may put anything before the part that is known.
    pub fn by_image(&self, path: &str) -> Option<&AddOnRanges> {
        let is_end = |end: &String| {
            let rest = path.strip_suffix(end.as_str());
            rest.is_some_and(|rest| rest.is_empty() || rest.ends_with('/'))
        };
        self.iter().find(|it| it.images.iter().any(is_end))
    }

    pub fn by_chart(&self, chart: &str) -> Option<&AddOnRanges> {
        self.iter()
            .find(|it| it.charts.iter().any(|own| own == chart))
    }
}

fn amend(known: &mut AddOnRanges, own: AddOnRanges) {
    known.images.extend(own.images);
    known.charts.extend(own.charts);
    let is_kept = |line: &Line| own.lines.iter().all(|new| start(new) != start(line));
    known.lines.retain(is_kept);
    known.lines.extend(own.lines);
    known.version_label = own.version_label.or(known.version_label.take());
    known.chart_major_offset = own.chart_major_offset.or(known.chart_major_offset);
    known.follows_kubernetes = own.follows_kubernetes.or(known.follows_kubernetes);
    known.one_minor_at_a_time = own.one_minor_at_a_time.or(known.one_minor_at_a_time);
    known.source = own.source.or(known.source.take());
    known.as_of = own.as_of.or(known.as_of.take());
}

/// The numbers in a tag, a chart's version, or a range that keeps to one minor, such as `1.18.x` or `~1.18`.
pub fn numbers(text: &str) -> Option<Version> {
    let text = text.trim().trim_start_matches(['v', '~', '=']);
    let core = text
        .split(['-', '+', '_'])
        .next()
        .filter(|_| !text.contains(' '))?;
    let (major, minor, patch) = match core.split('.').collect::<Vec<_>>()[..] {
        [major, minor] | [major, minor, "x" | "X" | "*"] => (major, minor, "0"),
        [major, minor, patch] => (major, minor, patch),
        _ => return None,
    };
    format!("{major}.{minor}.{patch}").parse().ok()
}

/// The first version of a line. One that holds for all has none.
pub fn start(line: &Line) -> Option<Version> {
    numbers(&line.version)
}

pub fn covers(line: &Line, minor: Minor) -> bool {
    line.from <= minor && line.to.is_none_or(|to| minor <= to)
}

pub fn follows_kubernetes(ranges: &AddOnRanges) -> bool {
    ranges.follows_kubernetes == Some(true)
}

/// The add-on's version in that version of its chart, where one gives the other.
pub fn in_chart(ranges: &AddOnRanges, chart_version: &str) -> Option<Version> {
    let (offset, chart) = (ranges.chart_major_offset?, numbers(chart_version)?);
    if offset == 0 {
        return Some(chart);
    }
    let Minor { major, minor } = chart.minor();
    numbers(&format!("{}.{minor}", major.checked_sub(offset.into())?))
}

pub fn line_of<'a>(ranges: &'a AddOnRanges, version: &Version) -> Option<&'a Line> {
    let holds = |line: &&Line| match start(line) {
        Some(start) => start.minor() == version.minor() && start <= *version,
        None => line.version == ANY,
    };
    ranges.lines.iter().rfind(holds)
}

pub fn fit(ranges: &AddOnRanges, version: &Version, minor: Minor) -> Fit {
    let verdict = |fits| if fits { Fit::Inside } else { Fit::Outside };
    if follows_kubernetes(ranges) {
        return verdict(version.minor() == minor);
    }
    if let Some(line) = line_of(ranges, version) {
        return verdict(covers(line, minor));
    }
    // An older release was not tested on a Kubernetes that its successors had yet to reach.
    let mut later = ranges.lines.iter();
    let next = later.find(|line| start(line).is_some_and(|start| start > *version));
    match next.and_then(|line| line.to) {
        Some(highest) if highest < minor => Fit::Outside,
        _ => Fit::Unknown,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_built_in_add_on_has_a_source_a_date_and_lines_in_order() {
        for ranges in BUILT_IN.iter() {
            let name = &ranges.name;
            assert!(ranges.source.is_some() && ranges.as_of.is_some(), "{name}");
            assert!(
                ranges.lines.is_sorted_by(|a, b| start(a) < start(b)),
                "{name}"
            );
            assert!(ranges.lines.iter().all(|it| covers(it, it.from)), "{name}");
        }
    }

    #[test]
    fn a_range_that_spans_minors_names_no_version() {
        let read = |text| numbers(text).map(|version| version.to_string());
        for text in ["v1.18.0", "1.18", "~1.18.0", "1.18.x", "1.18.0-distroless"] {
            assert_eq!(read(text).as_deref(), Some("v1.18.0"), "{text}");
        }
        for text in [
            "",
            "*",
            "latest",
            "1.x",
            "^1.18.0",
            ">=1.18.0",
            "1.18.0 - 1.20.0",
        ] {
            assert_eq!(read(text), None, "{text}");
        }
    }
}
