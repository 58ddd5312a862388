//! Finding the cluster, the ClusterUpgrade and the provider that a command means.

use anyhow::{Context, Result, bail, ensure};
use kube::{ResourceExt, api::ListParams};
use refit_controllers::{
    observe::{likely_providers, of_cluster},
    runtime::objects::Objects,
};
use refit_crds::{
    capi::Cluster,
    provider::ProviderRef,
    upgrade::{ClusterUpgrade, UpgradeSpec},
    version::Target,
};
use refit_planner::upgrade::request;

/// An argument that goes into a URL or a selector.
pub fn name(text: &str) -> Result<String> {
    let plain = text
        .chars()
        .all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || matches!(c, '-' | '.'));
    ensure!(
        plain && text.starts_with(char::is_alphanumeric),
        "a name has only lower-case letters, digits, '-' and '.'"
    );
    Ok(text.into())
}

pub fn provider_ref(text: &str) -> Result<ProviderRef> {
    Ok(match text.split_once('/') {
        Some((namespace, provider)) => ProviderRef {
            name: name(provider)?,
            namespace: Some(name(namespace)?),
        },
        None => ProviderRef {
            name: name(text)?,
            namespace: None,
        },
    })
}

/// The one candidate, or an error that lists them and gives `advice`.
pub fn only<T>(
    candidates: impl IntoIterator<Item = T>,
    describe: impl Fn(&T) -> String,
    what: &str,
    advice: &str,
) -> Result<T> {
    let mut candidates: Vec<_> = candidates.into_iter().collect();
    if candidates.len() > 1 {
        let listed: Vec<_> = candidates.iter().take(20).map(describe).collect();
        bail!(
            "there is more than one {what} ({}): {advice}",
            listed.join(", ")
        );
    }
    candidates
        .pop()
        .with_context(|| format!("there is no {what}"))
}

pub async fn only_cluster(objects: &Objects) -> Result<String> {
    let clusters = objects
        .api::<Cluster>()
        .list_metadata(&ListParams::default())
        .await
        .map_err(refit_controllers::Error::from)?;
    only(
        clusters.iter().map(ResourceExt::name_any),
        Clone::clone,
        &format!("Cluster in namespace {}", objects.namespace),
        "name one",
    )
}

pub async fn existing(objects: &Objects, cluster: &str) -> Result<ClusterUpgrade> {
    let upgrade = of_cluster(objects, cluster).await?.into_iter().next();
    upgrade.with_context(|| {
        format!(
            "cluster {cluster} has no ClusterUpgrade in namespace {}",
            objects.namespace
        )
    })
}

/// The cluster's ClusterUpgrade as the flags change it, or a new one.
pub async fn intended(
    objects: &Objects,
    cluster: &str,
    to: Option<Target>,
    provider: Option<ProviderRef>,
) -> Result<ClusterUpgrade> {
    let found = objects.get::<Cluster>(cluster).await?;
    let found = found.with_context(|| {
        format!(
            "there is no Cluster {cluster} in namespace {}",
            objects.namespace
        )
    })?;
    let upgrade = of_cluster(objects, cluster).await?.into_iter().next();
    let providers = if upgrade.is_none() && provider.is_none() {
        likely_providers(objects, &found).await?
    } else {
        Vec::new()
    };
    amend(
        upgrade,
        &objects.namespace,
        cluster,
        to,
        provider,
        providers,
    )
}

pub fn amend(
    existing: Option<ClusterUpgrade>,
    namespace: &str,
    cluster: &str,
    to: Option<Target>,
    provider: Option<ProviderRef>,
    providers: Vec<ProviderRef>,
) -> Result<ClusterUpgrade> {
    if let Some(mut upgrade) = existing {
        if let Some(to) = to {
            request::state_version(&mut upgrade.spec, to);
        }
        upgrade.spec.provider_ref = provider.unwrap_or(upgrade.spec.provider_ref);
        return Ok(upgrade);
    }
    let version = to.with_context(|| {
        format!("cluster {cluster} has no ClusterUpgrade, so state a version with --to")
    })?;
    let candidates = provider.map_or(providers, |given| vec![given]);
    let provider = only(
        candidates,
        |reference| reference.name.clone(),
        "InfrastructureProvider",
        "name one with --provider",
    )?;
    let mut upgrade = ClusterUpgrade::new(cluster, UpgradeSpec::new(cluster, provider, version));
    upgrade.metadata.namespace = Some(namespace.into());
    Ok(upgrade)
}
