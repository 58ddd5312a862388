//! One driver, and so one login, per provider.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
    time::Duration,
};

use k8s_openapi::api::core::v1::Secret;
use kube::{Api, Client, ResourceExt};
use refit_crds::{Settings, provider::InfrastructureProvider, wording::phrase};
use refit_providers::{Credentials, Driver};

use crate::{Error, Result};

/// The `spec.type` of a provider that is only a map.
const EXTERNAL: &str = "external";
const LOGOUT_LIMIT: Duration = Duration::from_secs(5);

/// Why the provider is not meant to reach its platform, if that is so.
pub fn why_no_login(provider: &InfrastructureProvider) -> Option<String> {
    if provider.spec.type_ == EXTERNAL {
        return Some(phrase("a provider of type external has no driver").into());
    }
    match provider
        .spec
        .provider_ref
        .as_ref()
        .map(|reference| reference.kind.as_deref())
    {
        None => Some(phrase("the provider has no spec.providerRef, so it has no login").into()),
        Some(None | Some("Secret")) => None,
        Some(Some(kind)) => Some(format!(
            "spec.providerRef names a {kind}, and Refit reads a login only from a Secret"
        )),
    }
}

/// The provider's login, from a Secret in its own namespace.
pub async fn credentials(
    client: &Client,
    provider: &InfrastructureProvider,
) -> Result<Credentials> {
    let (None, Some(reference)) = (why_no_login(provider), &provider.spec.provider_ref) else {
        return Err(Error::stalled(
            "NoLogin",
            why_no_login(provider).unwrap_or_default(),
        ));
    };
    let (namespace, name) = (provider.namespace().unwrap_or_default(), &reference.name);
    // Otherwise whoever can write a provider could have any Secret sent to an address of their choice.
    if reference
        .namespace
        .as_ref()
        .is_some_and(|other| *other != namespace)
    {
        return Err(Error::stalled(
            "InvalidConfig",
            format!("Secret {name} must be in the provider's own namespace"),
        ));
    }
    let secret = Api::<Secret>::namespaced(client.clone(), &namespace)
        .get_opt(name)
        .await?;
    let missing = || {
        Error::stalled(
            "SecretNotFound",
            format!("there is no Secret {name} in namespace {namespace}"),
        )
    };
    Ok(read_secret(&secret.ok_or_else(missing)?))
}

/// A driver outside the manager's pool, which the caller closes.
pub async fn connect(
    client: &Client,
    provider: &InfrastructureProvider,
) -> Result<Arc<dyn Driver>> {
    let credentials = credentials(client, provider).await?;
    Ok(refit_providers::connect(
        &provider.spec.type_,
        &provider.spec.config,
        &credentials,
    )?)
}

/// The keys of a Secret, as the API server or a manifest has them.
pub fn read_secret(secret: &Secret) -> Credentials {
    let stored = secret
        .data
        .iter()
        .flatten()
        .map(|(key, bytes)| (key, String::from_utf8_lossy(&bytes.0)));
    stored
        .chain(
            secret
                .string_data
                .iter()
                .flatten()
                .map(|(key, text)| (key, text.into())),
        )
        .collect()
}

struct Entry {
    made_from: (String, Settings, Credentials),
    driver: Arc<dyn Driver>,
}

#[derive(Default)]
pub(crate) struct Pool(Mutex<HashMap<(Option<String>, String), Entry>>);

impl Pool {
    /// The provider's driver, made anew if its type, config or credentials have changed.
    pub fn get(
        &self,
        provider: &InfrastructureProvider,
        credentials: Credentials,
    ) -> Result<Arc<dyn Driver>> {
        let key = (provider.namespace(), provider.name_any());
        let made_from = (
            provider.spec.type_.clone(),
            provider.spec.config.clone(),
            credentials,
        );
        let mut entries = self.0.lock().expect("no holder panics");
        if let Some(entry) = entries
            .get(&key)
            .filter(|entry| entry.made_from == made_from)
        {
            return Ok(entry.driver.clone());
        }
        let driver = refit_providers::connect(&made_from.0, &made_from.1, &made_from.2)?;
        if let Some(old) = entries.insert(
            key,
            Entry {
                made_from,
                driver: driver.clone(),
            },
        ) {
            tokio::spawn(retire(old.driver));
        }
        Ok(driver)
    }

    /// Logs out for a provider that has been deleted.
    pub fn forget(&self, namespace: &str, name: &str) {
        if let Some(old) = self
            .0
            .lock()
            .expect("no holder panics")
            .remove(&(Some(namespace.into()), name.into()))
        {
            tokio::spawn(retire(old.driver));
        }
    }

    pub async fn close(&self) {
        let entries = std::mem::take(&mut *self.0.lock().expect("no holder panics"));
        let logouts = futures::future::join_all(entries.values().map(|entry| entry.driver.close()));
        if tokio::time::timeout(LOGOUT_LIMIT, logouts).await.is_err() {
            tracing::warn!("a platform did not answer the logout");
        }
    }
}

/// Logs out once the last call has ended, or that call would log in again.
async fn retire(driver: Arc<dyn Driver>) {
    while Arc::strong_count(&driver) > 1 {
        tokio::time::sleep(Duration::from_millis(200)).await;
    }
    driver.close().await;
}
