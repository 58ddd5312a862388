//! Whether a command printed what its guide shows. Spacing does not count, nor does a value that [`VARYING`] lists.
//! A line of `...` in the guide stands for any lines that are left out.

use std::sync::LazyLock;

use regex::Regex;

const VARYING: [&str; 5] = [
    // A time.
    r"\b\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ",
    // A duration or a size.
    r"under a minute|\b(about )?([\d.]+ ?(seconds?|minutes?|min|s|m|h|B|[KMG]iB))+\b",
    // The suffixes that Kubernetes generates, which have no vowels, and Refit's digests.
    r"(-[b-df-hj-np-tv-xz24-9]{5}\b|-[0-9a-f]{8}\b)+",
    // A backup's name.
    r"\b\d{8}T\d{6}Z(-[0-9a-f]+)+",
    // A public key of age.
    r"\bage1\w+",
];

pub fn agree(shown: &str, printed: &str) -> bool {
    let pattern = comparable(shown).map(|line| match line.as_str() {
        "...\n" => r"(.*\n)*".into(),
        line => regex::escape(line),
    });
    let pattern = Regex::new(&format!("^{}$", String::from_iter(pattern)));
    let printed = String::from_iter(comparable(printed));
    pattern.expect("its text is escaped").is_match(&printed)
}

fn comparable(text: &str) -> impl Iterator<Item = String> {
    static ANY: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(&VARYING.join("|")).expect("the patterns are valid"));
    let lines = text.lines().filter(|line| !line.trim().is_empty());
    lines.map(|line| {
        let masked = ANY.replace_all(line, " * ");
        Vec::from_iter(masked.split_whitespace()).join(" ") + "\n"
    })
}

#[test]
fn only_spacing_varying_values_and_lines_marked_as_left_out_may_differ() {
    let shown = "prod-cp-x7k2p  v1.34.3  1m5s\n...\nDone";
    assert!(agree(shown, "prod-cp-b9zzq v1.34.3 48s\none\ntwo\nDone\n"));
    for printed in [
        "prod-cp-b9zzq v1.34.4 48s\nDone",
        "prod-a-b9zzq v1.34.3 48s\nDone",
        "prod-cp-b9zzq v1.34.3 48s",
        "prod-cp-b9zzq v1.34.3 48s\nDone\nmore",
        "more\nprod-cp-b9zzq v1.34.3 48s\nDone",
    ] {
        assert!(!agree(shown, printed), "{printed}");
    }
    assert!(!agree("", "anything"));
}
