//! A field's description is written for YAML. In a form nothing is quoted, and a map is two inputs.

/// Each description that speaks of YAML's syntax, and what the form says instead.
const REWRITTEN: [(&str, &str); 5] = [
    (
        "Values, in quotes, by key.",
        "Each parameter and its value, such as vm.swappiness and 10.",
    ),
    (
        "Permissions in octal, in quotes: \"0644\".",
        "Permissions in octal, such as 0644.",
    ),
    (
        "Options of the CPU policy, with values in quotes.",
        "Options of the CPU policy.",
    ),
    (
        "Amounts by resource, such as `memory: 1Gi`.",
        "Each resource and its amount, such as memory and 1Gi.",
    ),
    ("`swap: {}` turns swap off.", "This section turns swap off."),
];

pub fn for_form(description: &str) -> String {
    let rewritten = REWRITTEN.iter().find(|(yaml, _)| *yaml == description);
    rewritten.map_or_else(|| description.replace('`', ""), |(_, form)| (*form).into())
}

#[cfg(test)]
mod tests {
    use crate::{item::shape::SPEC, words::russian};

    #[test]
    fn no_help_speaks_yaml_or_markdown_in_either_language() {
        for english in SPEC.helps() {
            for help in [english, russian(english).unwrap_or_default()] {
                let marks = ["`", "quotes", "кавычк", "{}", ": \""];
                assert!(!marks.iter().any(|mark| help.contains(mark)), "{help}");
            }
        }
    }
}
