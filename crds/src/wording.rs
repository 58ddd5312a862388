//! A sentence that keeps its values apart from its words, so that it can be said in another language.

use std::{borrow::Cow, collections::BTreeMap, fmt::Display, ops::Deref};

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};

pub use crate::text;

/// Like `format!`, but it gives a [`Text`], and every value has to be listed: `text!("{name} runs {to}", name, to = step.to)`.
/// A value may be another `Text`. The template needs a line in the console's dictionary of findings.
#[macro_export]
macro_rules! text {
    (@value $name:ident) => { $name };
    (@value $name:ident $value:expr) => { $value };
    ($template:literal $(, $name:ident $(= $value:expr)?)* $(,)?) => {{
        #[allow(unused_imports)]
        use $crate::wording::ToText as _;
        // Nothing is printed: this has the compiler match values and placeholders. `concat!` keeps it from capturing any.
        let _ = || format!(concat!($template) $(, $name = "")*);
        $crate::wording::Text::of_template(
            $template,
            vec![$((stringify!($name), $crate::text!(@value $name $($value)?).to_text())),*],
        )
    }};
}

/// Marks a phrase without values that travels as a string until a finding [quotes](Text::quote) it. It needs a line in
/// the dictionary too.
pub const fn phrase(english: &'static str) -> &'static str {
    english
}

/// How a text is put together. It names a template by an id, which keeps status small.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Wording {
    /// A name, a version or a number, which is the same in every language.
    Value(String),
    Template {
        text: String,
        #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
        values: BTreeMap<String, Wording>,
    },
    /// Words from elsewhere. They are translated only if the dictionary has just those words.
    Quote {
        quote: String,
    },
    Sequence {
        parts: Vec<Wording>,
    },
    /// A form that this program does not know must not keep the object from being read.
    Unknown(serde_json::Value),
}

impl Wording {
    /// `template` gives a language's template for an id. `None` if it lacks one.
    pub fn render<'a>(&self, template: &impl Fn(&str) -> Option<&'a str>) -> Option<String> {
        match self {
            Self::Value(value) => Some(value.clone()),
            Self::Template { text, values } => {
                fill(template(text)?, |name| values.get(name)?.render(template))
            }
            Self::Quote { quote } => {
                let known = template(&id_of(quote)).and_then(|it| fill(it, |_| None));
                Some(known.unwrap_or_else(|| quote.clone()))
            }
            Self::Sequence { parts } => parts.iter().map(|it| it.render(template)).collect(),
            Self::Unknown(_) => None,
        }
    }
}

/// A CRD's schema cannot be recursive.
impl JsonSchema for Wording {
    fn schema_name() -> Cow<'static, str> {
        "Wording".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"x-kubernetes-preserve-unknown-fields": true})
    }
}

/// The 32-bit FNV-1a hash of an English template. Stored findings hold it, so the derivation must not change.
pub fn id_of(template: &str) -> String {
    let mix = |hash: u32, byte: u8| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193);
    format!("{:08x}", template.bytes().fold(0x811c_9dc5, mix))
}

/// Puts a value in place of each `{name}`. A doubled brace is a brace. A value's own braces mean nothing.
pub fn fill(template: &str, mut value: impl FnMut(&str) -> Option<String>) -> Option<String> {
    let (mut filled, mut rest) = (String::new(), template);
    while let Some(at) = rest.find(['{', '}']) {
        let (brace, after) = rest[at..].split_at(1);
        filled += &rest[..at];
        if let Some(after) = after.strip_prefix(brace) {
            filled += brace;
            rest = after;
        } else {
            let (name, after) = after.split_once('}')?;
            filled += &value(name)?;
            rest = after;
        }
    }
    Some(filled + rest)
}

/// English with its [`Wording`]. It is not `Display`, so that `format!` cannot drop the wording unnoticed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Text {
    english: String,
    wording: Box<Wording>,
}

impl Text {
    fn new(english: String, wording: Wording) -> Self {
        let wording = wording.into();
        Self { english, wording }
    }

    /// Use [`text!`], which checks the values.
    pub fn of_template(template: &str, values: Vec<(&str, Self)>) -> Self {
        let english_of = |wanted: &str| {
            let (_, value) = values.iter().find(|(name, _)| *name == wanted)?;
            Some(value.english.clone())
        };
        let english = fill(template, english_of).expect("each placeholder has a value");
        let values = values
            .into_iter()
            .map(|(name, it)| (name.into(), *it.wording));
        let (text, values) = (id_of(template), values.collect());
        Self::new(english, Wording::Template { text, values })
    }

    /// Words that come as a string: a platform's error, or a [`phrase`].
    pub fn quote(words: impl ToString) -> Self {
        let english = words.to_string();
        Self::new(english.clone(), Wording::Quote { quote: english })
    }

    /// A text as it was stored, which may have been without its wording.
    pub fn stored(english: &str, wording: Option<&Wording>) -> Self {
        match wording {
            Some(wording) => Self::new(english.into(), wording.clone()),
            None => Self::quote(english),
        }
    }

    pub fn join(texts: impl IntoIterator<Item = Self>, separator: impl ToText) -> Self {
        let separator = separator.to_text();
        let separated = texts.into_iter().flat_map(|it| [separator.clone(), it]);
        Self::sequence(separated.skip(1))
    }

    pub fn followed_by(self, next: Self) -> Self {
        Self::sequence([self, next])
    }

    fn sequence(texts: impl IntoIterator<Item = Self>) -> Self {
        let texts = texts.into_iter().filter(|it| !it.is_empty());
        let (english, mut parts): (String, Vec<_>) = texts.map(Self::into_parts).unzip();
        let wording = match parts.len() {
            0 => return Self::default(),
            1 => parts.remove(0),
            _ => Wording::Sequence { parts },
        };
        Self::new(english, wording)
    }

    pub fn as_str(&self) -> &str {
        &self.english
    }

    pub fn wording(&self) -> &Wording {
        &self.wording
    }

    pub fn into_parts(self) -> (String, Wording) {
        (self.english, *self.wording)
    }
}

impl Default for Text {
    fn default() -> Self {
        "".to_text()
    }
}

impl Deref for Text {
    type Target = str;

    fn deref(&self) -> &str {
        &self.english
    }
}

impl From<String> for Text {
    fn from(words: String) -> Self {
        Self::quote(words)
    }
}

impl From<Text> for String {
    fn from(text: Text) -> Self {
        text.english
    }
}

/// What can stand in a placeholder.
pub trait ToText {
    fn to_text(&self) -> Text;
}

impl ToText for Text {
    fn to_text(&self) -> Text {
        self.clone()
    }
}

impl<T: Display + ?Sized> ToText for T {
    fn to_text(&self) -> Text {
        let english = self.to_string();
        Text::new(english.clone(), Wording::Value(english))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    const DICTIONARY: [(&str, &str); 3] = [
        ("{name} is {state}", "{state}: {name}"),
        ("on {{{minor}}}", "на {{{minor}}}"),
        ("gone", "удалён"),
    ];

    fn translated(text: Text) -> Option<String> {
        let stored: Wording = serde_json::from_value(json!(text.into_parts().1)).unwrap();
        stored.render(&|id| Some(DICTIONARY.iter().find(|it| id_of(it.0) == id)?.1))
    }

    #[test]
    fn a_text_within_a_text_is_translated_and_a_value_is_left_as_it_is() {
        let state = Text::join(
            [
                text!("on {{{minor}}}", minor = 1.35),
                Text::quote("gone"),
                Text::quote("{x}"),
            ],
            ", ",
        );
        let text = text!("{name} is {state}", name = "gone", state = &state);
        assert_eq!(text.as_str(), "gone is on {1.35}, gone, {x}");
        assert_eq!(translated(text).unwrap(), "на {1.35}, удалён, {x}: gone");
        let text = text!("{name} is {state}", name = "{state}", state = "}{");
        assert_eq!(translated(text).unwrap(), "}{: {state}");
    }

    #[test]
    fn an_unknown_template_or_form_is_read_and_gives_no_translation() {
        assert_eq!(
            translated(text!("{name} is {state}", name = "a", state = text!("new"))),
            None
        );
        let later: Wording = serde_json::from_value(json!({"plural": [1]})).unwrap();
        assert_eq!(later.render(&|_| Some("")), None);
    }

    #[test]
    fn an_id_is_the_published_fnv_1a() {
        assert_eq!(id_of("foobar"), "bf9cf968");
    }
}
