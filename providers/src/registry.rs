//! The built-in drivers, by the names that `spec.type` gives them.

use std::sync::Arc;

use crate::{Config, Credentials, Driver, Error, ErrorKind, Result, Settings, redact::Redacting};

/// Keys that [`crate::http::client`] reads for every driver.
const HTTP_KEYS: &[&str] = &["caBundle", "thumbprint", "proxyURL"];

const PLATFORMS: &[Platform] = &[
    crate::vsphere::PLATFORM,
    crate::openstack::PLATFORM,
    crate::ovirt::PLATFORM,
    crate::yandex::PLATFORM,
    crate::cloud_director::PLATFORM,
    crate::hosts::PLATFORM,
    crate::plugin::PLATFORM,
];

/// A kind of driver.
pub struct Platform {
    /// Its spellings in `spec.type`, the plain one first.
    pub names: &'static [&'static str],
    /// The `config` keys that it acts on.
    pub keys: &'static [&'static str],
    /// Validates the settings and builds a driver. It makes no call: the first use logs in.
    pub build: fn(Config, &Credentials) -> Result<Box<dyn Driver>>,
}

impl Platform {
    pub fn acts_on(&self, key: &str) -> bool {
        self.keys.contains(&key) || HTTP_KEYS.contains(&key)
    }
}

/// The platform that a provider's `spec.type` names.
pub fn platform(name: &str) -> Result<&'static Platform> {
    PLATFORMS
        .iter()
        .find(|platform| platform.names.contains(&name))
        .ok_or_else(|| {
            let known: Vec<_> = PLATFORMS.iter().map(|platform| platform.names[0]).collect();
            Error::new(
                ErrorKind::InvalidConfig,
                format!(
                    "there is no driver for type {name:?}; there are {}",
                    known.join(", ")
                ),
            )
        })
}

/// Every spelling of that `spec.type`.
pub fn spellings(name: &str) -> Vec<&str> {
    platform(name).map_or(vec![name], |platform| platform.names.into())
}

/// A driver for a provider's `spec.type`, `spec.config` and Secret.
pub fn connect(
    name: &str,
    config: &Settings,
    credentials: &Credentials,
) -> Result<Arc<dyn Driver>> {
    let driver = (platform(name)?.build)(Config::provider(config), credentials)?;
    Ok(Arc::new(Redacting::new(driver, credentials)))
}
