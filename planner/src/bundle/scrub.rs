//! Takes secrets out of free text: the values that were omitted elsewhere, and whatever has a secret's shape.

use std::{cmp::Reverse, collections::BTreeSet};

use regex::Regex;
use serde_json::Value;

pub const OMITTED: &str = "(omitted)";
/// A shorter value would match ordinary words.
const SHORTEST_SECRET: usize = 6;
const SECRET_WORDS: [&str; 6] = ["password", "passwd", "secret", "token", "credential", "key"];

/// The first group of each stays.
const SHAPES: [&str; 7] = [
    r"(?s)()-----BEGIN .*?(?:-----END [^-]*-----|$)",
    // A URL's login, and all after its host.
    r#"(://)[^/\s"]*@"#,
    r#"(://[^/\s"?]*[/?])[^\s"\\]+"#,
    r#"(?i)((?:password|passwd|secret|token|api-?key)[\w-]*\\?"?(?:=|: ?)\\?["']?)[^\s"'\\]+"#,
    r"(?i)(bearer )[\w.~+/=-]+",
    // A bootstrap token, and anything long that is encoded.
    r"()\b[a-z0-9]{6}\.[a-z0-9]{16}\b",
    r"()(?:eyJ[\w.-]{20,}|[A-Za-z0-9+/=]{40,})",
];

pub fn sounds_secret(key: &str) -> bool {
    let key = key.to_lowercase();
    SECRET_WORDS.iter().any(|word| key.contains(word))
}

pub struct Scrubber {
    /// The longest first, since one may hold another.
    secrets: Vec<String>,
    shapes: [Regex; 7],
}

impl Scrubber {
    pub fn new(omitted: BTreeSet<String>) -> Self {
        // A message may quote one line of a file, or one word of a command.
        let is_separator = |c: char| c.is_whitespace() || "=\"',".contains(c);
        let words = omitted.iter().flat_map(|text| text.split(is_separator));
        let is_unusual =
            |word: &&str| word.contains(|c: char| c.is_ascii_digit()) && !is_version(word);
        let lines = omitted.iter().flat_map(|text| text.lines()).map(str::trim);
        let parts = lines
            .filter(|line| !is_version(line))
            .chain(words.filter(is_unusual));
        let parts = BTreeSet::from_iter(parts.filter(|it| it.len() >= SHORTEST_SECRET));
        let mut secrets: Vec<String> = parts.into_iter().map(Into::into).collect();
        secrets.sort_by_key(|secret| Reverse(secret.len()));
        let shapes = SHAPES.map(|shape| Regex::new(shape).expect("the shapes are valid"));
        Self { secrets, shapes }
    }

    pub fn clean(&self, value: &mut Value) {
        self.clean_under("", value);
    }

    fn clean_under(&self, key: &str, value: &mut Value) {
        match value {
            Value::Object(fields) => {
                // It repeats pieces of a message, which out of their sentence would not be known for secrets.
                fields.remove("wording");
                fields
                    .iter_mut()
                    .for_each(|(key, it)| self.clean_under(key, it));
            }
            Value::Array(items) => items.iter_mut().for_each(|it| self.clean_under(key, it)),
            Value::String(text) => *text = self.text(key, text),
            _ => {}
        }
    }

    pub fn text(&self, key: &str, text: &str) -> String {
        let mut text = text.to_owned();
        // A name or a kind quotes nothing, though it may be like a word in a file.
        let is_prose =
            text.contains([' ', '{', '=']) || ["message", "note", "subject"].contains(&key);
        for secret in self.secrets.iter().filter(|_| is_prose) {
            text = text.replace(secret, OMITTED);
        }
        for shape in self.shapes.iter().filter(|_| key != "providerID") {
            text = shape
                .replace_all(&text, format!("${{1}}{OMITTED}"))
                .into_owned();
        }
        text
    }
}

fn is_version(word: &str) -> bool {
    word.parse::<refit_crds::version::Version>().is_ok()
}
