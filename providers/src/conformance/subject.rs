//! The driver under test, which the suite must be able to build anew and with a wrong login.

use serde_json::Value;

use crate::{Config, Credentials, Driver, Result, Settings, platform, plugin};

type Build = dyn Fn(Config, &Credentials) -> Result<Box<dyn Driver>>;

pub struct Subject {
    pub(super) build: Box<Build>,
    pub(super) config: Settings,
    pub(super) credentials: Credentials,
    /// The driver is in another process, which a new client neither restarts nor cuts off.
    pub(super) is_plugin: bool,
}

impl Subject {
    /// The driver for a provider's `spec.type`, `spec.config` and Secret.
    pub fn provider(type_: &str, config: Settings, credentials: Credentials) -> Result<Self> {
        let is_plugin = plugin::PLATFORM.names.contains(&type_);
        Ok(Self {
            is_plugin,
            ..Self::driver(platform(type_)?.build, config, credentials)
        })
    }

    /// Any driver in this process.
    pub fn driver(
        build: impl Fn(Config, &Credentials) -> Result<Box<dyn Driver>> + 'static,
        config: Settings,
        credentials: Credentials,
    ) -> Self {
        Self {
            build: Box::new(build),
            config,
            credentials,
            is_plugin: false,
        }
    }
}

/// The credentials with every password, token and key set to `wrong`, and the values that they had.
pub fn spoil(credentials: &Credentials, wrong: &str) -> (Credentials, Vec<String>) {
    let mut secrets = Vec::new();
    let spoilt = credentials.exposed().map(|(key, text)| {
        // A file such as clouds.yaml holds its secrets as values.
        if let Ok(mut file @ Value::Object(_)) = serde_saphyr::from_str(text) {
            let before = secrets.len();
            spoil_value("", &mut file, wrong, &mut secrets);
            if secrets.len() > before {
                return (key, file.to_string());
            }
        }
        if is_secret(key) && !text.is_empty() {
            secrets.push(text.to_owned());
            return (key, wrong.to_owned());
        }
        (key, text.to_owned())
    });
    (spoilt.collect(), secrets)
}

fn is_secret(key: &str) -> bool {
    ["password", "secret", "token"]
        .iter()
        .any(|word| key.to_lowercase().ends_with(word))
}

fn spoil_value(key: &str, value: &mut Value, wrong: &str, secrets: &mut Vec<String>) {
    match value {
        Value::Object(fields) => {
            // A private key that is spoilt cannot sign, so the login would never reach the platform.
            if let Some(Value::String(private_key)) = fields.get("private_key") {
                secrets.extend(
                    private_key
                        .lines()
                        .filter(|line| !line.contains(' '))
                        .map(str::to_owned),
                );
                fields.insert("id".into(), "refitwrongkeyid00000".into());
            }
            fields
                .iter_mut()
                .for_each(|(key, value)| spoil_value(key, value, wrong, secrets));
        }
        Value::String(text) if is_secret(key) => {
            secrets.push(std::mem::replace(text, wrong.into()))
        }
        Value::Number(_) if is_secret(key) => {
            secrets.push(std::mem::replace(value, wrong.into()).to_string())
        }
        _ => {}
    }
}
