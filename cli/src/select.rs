//! Finding the cluster, the ClusterUpgrade and the provider that a command means.

use std::collections::BTreeSet;

use anyhow::{Context, Result, bail, ensure};
use kube::{Client, api::ListParams};
use refit_controllers::{
    observe::{clusters, has_refit, likely_providers, of_cluster},
    runtime::objects::Objects,
};
use refit_crds::{
    capi::Cluster,
    provider::ProviderRef,
    upgrade::{ClusterUpgrade, UpgradeSpec},
    version::Target,
};
use refit_planner::upgrade::request;
use serde_json::Value;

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
    only(
        clusters(objects)
            .await?
            .iter()
            .map(|cluster| key(cluster).1),
        Clone::clone,
        &format!("Cluster in namespace {}", objects.namespace),
        "name one",
    )
}

/// An object's namespace and name.
pub fn key(object: &Value) -> (String, String) {
    let text = |field: &str| {
        object["metadata"][field]
            .as_str()
            .unwrap_or_default()
            .into()
    };
    (text("namespace"), text("name"))
}

/// The keys of all Clusters that have a ClusterUpgrade.
pub async fn adopted(client: &Client) -> Result<BTreeSet<(String, String)>> {
    if !has_refit(client).await? {
        return Ok(BTreeSet::new());
    }
    let upgrades = Objects::new(client, "")
        .list_raw::<ClusterUpgrade>(&ListParams::default())
        .await?;
    let cluster_of = |it: &Value| Some((key(it).0, it["spec"]["clusterName"].as_str()?.into()));
    Ok(upgrades.iter().filter_map(cluster_of).collect())
}

async fn cluster_named(objects: &Objects, cluster: &str) -> Result<Cluster> {
    let found = objects.get::<Cluster>(cluster).await?;
    if found.is_none() {
        // Says so if the cause is a Cluster API that is too old.
        clusters(objects).await?;
    }
    found.with_context(|| {
        format!(
            "there is no Cluster {cluster} in namespace {}",
            objects.namespace
        )
    })
}

/// Whether the cluster has a ClusterUpgrade, or a provider that one could name.
pub async fn has_provider(objects: &Objects, cluster: &str) -> Result<bool> {
    let found = cluster_named(objects, cluster).await?;
    Ok(has_refit(&objects.client).await?
        && (!of_cluster(objects, cluster).await?.is_empty()
            || !likely_providers(objects, &found).await?.is_empty()))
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
    let found = cluster_named(objects, cluster).await?;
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
