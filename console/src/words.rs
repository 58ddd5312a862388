//! The Russian for each English text.

use std::{collections::HashMap, sync::LazyLock};

static RUSSIAN: LazyLock<HashMap<&str, &str>> = LazyLock::new(|| {
    let lines = [
        include_str!("../words/pages.ru.txt"),
        include_str!("../words/fields.ru.txt"),
    ]
    .map(str::lines);
    lines
        .into_iter()
        .flatten()
        .filter_map(|line| line.split_once(" => "))
        .collect()
});

pub fn russian(english: &str) -> Option<&'static str> {
    RUSSIAN.get(english).copied()
}

/// Marks a text that is translated when it is shown, so that the test below finds it.
pub const fn say(english: &'static str) -> &'static str {
    english
}

#[cfg(test)]
mod tests {
    use std::{collections::BTreeSet, fs, path::Path};

    use super::*;

    #[test]
    fn the_dictionary_has_every_text_and_no_other() {
        let mut used: BTreeSet<_> = crate::item::shape::SPEC
            .helps()
            .into_iter()
            .map(String::from)
            .collect();
        for folder in
            ["src", "templates"].map(|name| Path::new(env!("CARGO_MANIFEST_DIR")).join(name))
        {
            for file in
                refit_crds::manifests::files(&folder, &|path| path.ends_with("words.rs")).unwrap()
            {
                let source = fs::read_to_string(file).unwrap();
                let calls = [".t(", ".with(", "say("]
                    .into_iter()
                    .flat_map(|call| source.split(call).skip(1));
                let texts =
                    calls.filter_map(|rest| rest.trim_start().strip_prefix('"')?.split('"').next());
                used.extend(texts.map(String::from));
            }
        }
        let known: BTreeSet<_> = RUSSIAN.keys().map(|english| english.to_string()).collect();
        assert_eq!(Vec::from_iter(used.symmetric_difference(&known)), [""; 0]);
        assert!(RUSSIAN.iter().all(
            |(english, russian)| english.matches("{}").count() == russian.matches("{}").count()
        ));
    }
}
