//! The Russian for a status's summaries and waits, which are stored only as English.
//!
//! In a pattern `{}` stands for a word, and `{…}` for any text, which is translated in turn. Both languages have them in
//! the same order. The first pattern that fits is taken.

const PATTERNS: &str = include_str!("../words/messages.ru.txt");
const WORD: &str = "{}";
const TEXT: &str = "{…}";
/// Matching tries each way to cut a message, so a long one stays as it is.
const LENGTH_LIMIT: usize = 500;

fn patterns() -> impl Iterator<Item = (&'static str, &'static str)> {
    PATTERNS.lines().filter_map(|line| line.split_once(" => "))
}

/// What comes before the first placeholder, the placeholder, and what comes after it.
fn cut(pattern: &str) -> Option<(&str, &str, &str)> {
    let (before, rest) = pattern.split_at(pattern.find('{')?);
    let (placeholder, after) = rest.split_at(rest.find('}')? + 1);
    Some((before, placeholder, after))
}

/// What the pattern's placeholders stand for, if it fits.
fn values<'a>(pattern: &str, message: &'a str) -> Option<Vec<&'a str>> {
    let Some((before, placeholder, after)) = cut(pattern) else {
        return (pattern == message).then(Vec::new);
    };
    let rest = message.strip_prefix(before)?;
    let longest = match placeholder {
        WORD => rest.find(' ').unwrap_or(rest.len()),
        _ => rest.len(),
    };
    let mut ends = (1..=longest).filter(|end| rest.is_char_boundary(*end));
    ends.find_map(|end| {
        let (value, rest) = rest.split_at(end);
        Some([vec![value], values(after, rest)?].concat())
    })
}

pub fn russian(message: &str) -> Option<String> {
    let (values, mut pattern) = patterns()
        .filter(|_| message.len() <= LENGTH_LIMIT)
        .find_map(|(english, russian)| Some((values(english, message)?, russian)))?;
    let mut filled = String::new();
    for value in values {
        let (before, placeholder, after) = cut(pattern)?;
        let inner = (placeholder == TEXT).then(|| russian(value)).flatten();
        filled.extend([before, inner.as_deref().unwrap_or(value)]);
        pattern = after;
    }
    Some(filled + pattern)
}

#[cfg(test)]
mod tests {
    use std::{fs, path::Path};

    use super::*;

    #[test]
    fn a_message_keeps_its_values_and_what_it_quotes() {
        assert_eq!(
            russian("Machine a-1 has no Node yet: No room (for 3 min)").unwrap(),
            "У Machine a-1 ещё нет узла: No room (уже 3 мин)"
        );
        assert_eq!(russian("something else"), None);
    }

    #[test]
    fn every_pattern_has_words_that_a_controller_still_writes() {
        let mut sources = String::new();
        for folder in ["../planner/src", "../controllers/src"] {
            let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join(folder);
            for file in refit_crds::manifests::files(&folder, &|_| false).unwrap() {
                sources += &fs::read_to_string(file).unwrap();
            }
        }
        for (english, russian) in patterns() {
            for placeholder in [WORD, TEXT] {
                let [given, taken] = [english, russian].map(|it| it.matches(placeholder).count());
                assert_eq!(given, taken, "{english}");
            }
            for words in english.split(['{', '}', '…', ':', ';', ',']) {
                assert!(sources.contains(words.trim()), "{words:?} of {english:?}");
            }
        }
    }
}
