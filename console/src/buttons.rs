//! The buttons of a page, by the commands that they stand for. A remedy then names the button instead.

use std::collections::BTreeMap;

/// What comes before a command in each language, and what takes its place before a button.
const VERBS: [(&str, &str); 6] = [
    ("Run ", "Press "),
    ("run ", "press "),
    ("Выполните ", "Нажмите "),
    ("выполните ", "нажмите "),
    ("Запустите ", "Нажмите "),
    ("запустите ", "нажмите "),
];
/// Flags that make another command of it, and whether a value follows.
const FLAGS: [(&str, bool); 4] = [
    ("--group", true),
    ("--release", true),
    ("--node-changes", false),
    ("--skip-kubeadm-skew-check", false),
];

/// Each label, by its command without `refit` and the cluster: "retry", or "approve --group a".
#[derive(Clone, Default)]
pub struct Buttons(BTreeMap<String, String>);

fn key(command: &str) -> Option<String> {
    let mut words = command.strip_prefix("refit ")?.split(' ');
    let mut key = vec![words.next()?];
    while let Some(word) = words.next() {
        if let Some((flag, has_value)) = FLAGS.iter().find(|(flag, _)| *flag == word) {
            key.push(flag);
            key.extend(has_value.then(|| words.next()).flatten());
        }
    }
    Some(key.join(" "))
}

impl Buttons {
    pub fn add(&mut self, command: impl Into<String>, label: String) {
        self.0.insert(command.into(), label);
    }

    pub fn label(&self, command: &str) -> Option<&String> {
        self.0.get(command)
    }

    /// The text with a button's label, in those quotes, for each command that has one.
    pub fn put_into(&self, text: &str, [open, close]: [char; 2]) -> String {
        let (mut worded, mut rest) = (String::new(), text);
        while let Some((before, quoted)) = rest.split_once('`')
            && let Some((command, after)) = quoted.split_once('`')
        {
            worded += &match key(command).and_then(|key| self.label(&key)) {
                Some(label) => {
                    let label = label.trim_end_matches('…');
                    format!("{}{open}{label}{close}", with_verb_for_button(before))
                }
                None => format!("{before}`{command}`"),
            };
            rest = after;
        }
        worded + rest
    }
}

fn with_verb_for_button(before: &str) -> String {
    let mut verbs = VERBS.iter();
    let changed = verbs.find_map(|(run, press)| Some(before.strip_suffix(run)?.to_owned() + press));
    changed.unwrap_or_else(|| before.into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_command_with_a_button_on_the_page_is_replaced() {
        let mut buttons = Buttons::default();
        buttons.add("rollback", "Roll back…".into());
        buttons.add("approve --group a", "Approve a".into());
        for (text, worded) in [
            (
                "State 1.34, or run `refit rollback prod -n blue`.",
                "State 1.34, or press “Roll back”.",
            ),
            (
                "Run `refit approve prod -n blue --group a`, then `kubectl get` it`.",
                "Press “Approve a”, then `kubectl get` it`.",
            ),
        ] {
            assert_eq!(buttons.put_into(text, ['“', '”']), worded);
        }
        for kept in [
            "Run `refit approve prod --group b`.",
            "Run `refit approve prod`.",
            "Run `refit rollback prod --skip-kubeadm-skew-check`.",
        ] {
            assert_eq!(buttons.put_into(kept, ['“', '”']), kept);
        }
    }
}
