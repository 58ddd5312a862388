//! The entries of apt's sources, in the one-line form and in the deb822 form of sources.list(5).

use std::ops::Range;

#[derive(Default)]
pub struct Entry {
    /// Its lines in the file.
    pub lines: Range<usize>,
    /// It has the type `deb`, and not only `deb-src`.
    has_binaries: bool,
    urls: Vec<String>,
    suites: Vec<String>,
    components: Vec<String>,
    signed_by: String,
    is_trusted: bool,
}

impl Entry {
    /// The enabled entries of a file.
    pub fn all(path: &str, text: &str) -> Vec<Self> {
        if path.ends_with(".sources") {
            return Self::stanzas(text);
        }
        let numbered = text.lines().enumerate();
        numbered
            .filter_map(|(number, line)| Self::one_line(number, line))
            .collect()
    }

    pub fn one_line(number: usize, line: &str) -> Option<Self> {
        let line = line.split('#').next()?.trim();
        let (kind, rest) = line.split_once(char::is_whitespace)?;
        let (options, source) = match rest.trim_start().strip_prefix('[') {
            Some(rest) => rest.split_once(']')?,
            None => ("", rest),
        };
        let option = |name| {
            let mut options = options.split_whitespace();
            options.find_map(|option| option.strip_prefix(name))
        };
        let mut words = source.split_whitespace().map(String::from);
        Some(Self {
            lines: number..number + 1,
            has_binaries: kind == "deb",
            urls: vec![site(&words.next()?)],
            suites: vec![words.next()?],
            components: words.collect(),
            signed_by: option("signed-by=").unwrap_or_default().into(),
            is_trusted: option("trusted=") == Some("yes"),
        })
    }

    fn stanzas(text: &str) -> Vec<Self> {
        let all: Vec<_> = text.lines().collect();
        let (mut entries, mut start) = (Vec::new(), 0);
        for stanza in all.split(|line| line.trim().is_empty()) {
            let lines = start..start + stanza.len();
            start = lines.end + 1;
            let fields = crate::lines(stanza.iter().filter(|line| !line.starts_with('#')));
            let fields = fields.replace("\n ", " ").replace("\n\t", " ");
            let field = |name: &str| -> Vec<String> {
                let named = fields.lines().filter_map(|line| line.split_once(':'));
                named
                    .filter(|(key, _)| key.eq_ignore_ascii_case(name))
                    .flat_map(|(_, value)| value.split_whitespace().map(Into::into))
                    .collect()
            };
            if field("Enabled") != ["no"] {
                entries.push(Self {
                    lines,
                    has_binaries: field("Types").contains(&"deb".into()),
                    urls: field("URIs").iter().map(|url| site(url)).collect(),
                    suites: field("Suites"),
                    components: field("Components"),
                    signed_by: field("Signed-By").join(","),
                    is_trusted: field("Trusted") == ["yes"],
                });
            }
        }
        entries
    }

    /// apt reads no source at all while two entries trust one release in different ways.
    pub fn contradicts(&self, other: &Self) -> bool {
        let shares = |ours: &[String], theirs: &[String]| ours.iter().any(|it| theirs.contains(it));
        shares(&self.urls, &other.urls)
            && shares(&self.suites, &other.suites)
            && (&self.signed_by, self.is_trusted) != (&other.signed_by, other.is_trusted)
    }

    /// Whether no package would be lost if this entry took the place of `other`.
    pub fn covers(&self, other: &Self) -> bool {
        let has = |ours: &[String], theirs: &[String]| theirs.iter().all(|it| ours.contains(it));
        !other.has_binaries
            || (has(&self.urls, &other.urls)
                && has(&self.suites, &other.suites)
                && has(&self.components, &other.components))
    }
}

/// apt tells repositories apart by neither the scheme, the login nor a last slash.
fn site(url: &str) -> String {
    let rest = url.split_once("://").map_or(url, |(_, rest)| rest);
    let (authority, path) = rest.split_once('/').unwrap_or((rest, ""));
    let host = authority.rsplit('@').next().unwrap_or_default();
    format!("{host}/{}", path.trim_end_matches('/'))
}
