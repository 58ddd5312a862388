//! Typed access to a provider's `config`, a machine's `options` and the credentials Secret.

use std::collections::BTreeMap;

use secrecy::{ExposeSecret, SecretString};
use serde_json::Value;

use crate::{Error, ErrorKind, Result, Settings};

/// Reads settings as manifests write them: booleans and numbers may be text, and an empty text is
/// the same as no value.
#[derive(Clone, Copy)]
pub struct Config<'a> {
    settings: &'a Settings,
    field: &'static str,
    kind: ErrorKind,
}

impl<'a> Config<'a> {
    /// A provider's `config`.
    pub fn provider(settings: &'a Settings) -> Self {
        Self {
            settings,
            field: "config",
            kind: ErrorKind::InvalidConfig,
        }
    }

    /// A machine's `options`. A key outside `known` is refused, since the VM would not be as asked.
    pub fn options(settings: &'a Settings, known: &[&str]) -> Result<Self> {
        let options = Self {
            settings,
            field: "options",
            kind: ErrorKind::InvalidRequest,
        };
        match settings.keys().find(|key| !known.contains(&key.as_str())) {
            Some(key) => Err(options.invalid(
                key,
                &format!("is unknown; the driver takes {}", known.join(", ")),
            )),
            None => Ok(options),
        }
    }

    /// An error that reads "config.KEY `problem`".
    pub fn invalid(&self, key: &str, problem: &str) -> Error {
        Error::new(self.kind, format!("{}.{key} {problem}", self.field))
    }

    pub fn value(&self, key: &str) -> Option<&'a Value> {
        self.settings
            .get(key)
            .filter(|value| !value.is_null() && value.as_str() != Some(""))
    }

    fn read<T>(
        &self,
        key: &str,
        expected: &str,
        convert: impl Fn(&Value) -> Option<T>,
    ) -> Result<Option<T>> {
        let converted = self.value(key).map(convert);
        converted
            .map(|value| value.ok_or_else(|| self.invalid(key, &format!("must be {expected}"))))
            .transpose()
    }

    pub fn text(&self, key: &str) -> Result<Option<String>> {
        self.read(key, "text", |value| value.as_str().map(str::to_owned))
    }

    pub fn required(&self, key: &str) -> Result<String> {
        self.text(key)?
            .ok_or_else(|| self.invalid(key, "is required"))
    }

    pub fn flag(&self, key: &str) -> Result<Option<bool>> {
        self.read(key, "true or false", |value| {
            value
                .as_bool()
                .or_else(|| value.as_str()?.to_lowercase().parse().ok())
        })
    }

    pub fn number(&self, key: &str) -> Result<Option<u64>> {
        self.read(key, "a whole number", |value| {
            value.as_u64().or_else(|| value.as_str()?.parse().ok())
        })
    }

    /// The value of `key`, which a list that is not empty must hold. Its first entry is the default.
    pub fn one_of(&self, key: &str, allowed: &[String]) -> Result<Option<String>> {
        match self.text(key)? {
            Some(choice) if !allowed.is_empty() && !allowed.contains(&choice) => Err(self.invalid(
                key,
                &format!(
                    "is {choice:?}, and the provider allows only {}",
                    allowed.join(", ")
                ),
            )),
            choice => Ok(choice.or_else(|| allowed.first().cloned())),
        }
    }

    /// A list of texts, or one text with commas.
    pub fn list(&self, key: &str) -> Result<Vec<String>> {
        let list = self.read(key, "a list of texts", |value| match value {
            Value::String(text) => {
                Some(text.split(',').map(|item| item.trim().to_owned()).collect())
            }
            Value::Array(items) => items
                .iter()
                .map(|item| item.as_str().map(str::to_owned))
                .collect(),
            _ => None,
        })?;
        Ok(list.unwrap_or_default())
    }
}

/// The keys of a credentials Secret.
#[derive(Clone, Debug, Default)]
pub struct Credentials(BTreeMap<String, SecretString>);

impl<K: Into<String>, V: AsRef<str>> FromIterator<(K, V)> for Credentials {
    /// Drops the line ending that `echo` and editors leave on a value.
    fn from_iter<I: IntoIterator<Item = (K, V)>>(pairs: I) -> Self {
        let trimmed = pairs.into_iter().map(|(key, value)| {
            (
                key.into(),
                value.as_ref().trim_end_matches(['\r', '\n']).into(),
            )
        });
        Self(trimmed.collect())
    }
}

impl Credentials {
    pub fn get(&self, key: &str) -> Option<&SecretString> {
        self.0
            .get(key)
            .filter(|value| !value.expose_secret().is_empty())
    }

    pub fn required(&self, key: &str) -> Result<SecretString> {
        let missing = || {
            Error::new(
                ErrorKind::InvalidConfig,
                format!("the credentials Secret has no key {key:?}"),
            )
        };
        self.get(key).cloned().ok_or_else(missing)
    }

    pub(crate) fn exposed(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0
            .iter()
            .map(|(key, value)| (key.as_str(), value.expose_secret()))
    }
}

impl PartialEq for Credentials {
    fn eq(&self, other: &Self) -> bool {
        self.exposed().eq(other.exposed())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn values_may_be_written_as_text() {
        let settings =
            json!({"on": "True", "size": "20", "zones": "a, b", "folder": "", "bad": "yes"});
        let config = Config::provider(settings.as_object().unwrap());
        assert_eq!(config.flag("on"), Ok(Some(true)));
        assert_eq!(config.number("size"), Ok(Some(20)));
        assert_eq!(config.list("zones").unwrap(), ["a", "b"]);
        assert_eq!(config.text("folder"), Ok(None));
        assert_eq!(
            config.flag("bad").unwrap_err().message,
            "config.bad must be true or false"
        );
    }

    #[test]
    fn an_unknown_option_is_refused_by_name() {
        let settings = json!({"flavour": "large"});
        let error = Config::options(settings.as_object().unwrap(), &["flavor"])
            .err()
            .unwrap();
        assert_eq!(
            error.message,
            "options.flavour is unknown; the driver takes flavor"
        );
    }
}
