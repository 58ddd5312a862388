//! Orders a release's NodeImages from each provider whose clusters follow it.

use std::collections::BTreeMap;

use kube::{
    ResourceExt,
    api::{DeleteParams, PostParams},
};
use refit_crds::{
    image::NodeImage, names, parse::parse, provider::InfrastructureProvider,
    release::PlatformRelease,
};
use refit_planner::{
    release::{Follower, may_make_images},
    supply::release::{self, Supply},
};
use serde_json::json;

use crate::{
    Error, Result,
    runtime::{objects::Objects, runner::Pass},
};

/// Tells each follower where its provider stands.
pub async fn supply(
    pass: &Pass,
    release: &PlatformRelease,
    followers: &mut [Follower],
) -> Result<()> {
    if release.spec.images.is_empty() || !may_make_images(release) {
        return Ok(());
    }
    let mut known = BTreeMap::new();
    for follower in followers {
        // A tenant must not have images made on a provider that is not theirs, nor halt the release with one.
        if !follower.may_use_provider {
            follower.supply = Supply::NoProvider;
            continue;
        }
        let (namespace, name) = &follower.provider;
        if !known.contains_key(&follower.provider) {
            let supply = order(
                &Objects::new(&pass.objects.client, namespace),
                name,
                release,
            )
            .await?;
            known.insert(follower.provider.clone(), supply);
        }
        follower.supply = known[&follower.provider].clone();
    }
    Ok(())
}

async fn order(home: &Objects, provider: &str, release: &PlatformRelease) -> Result<Supply> {
    let provider = match home.get_own::<InfrastructureProvider>(provider).await {
        Ok(Some(provider)) if provider.metadata.deletion_timestamp.is_none() => provider,
        Ok(_) | Err(Error::Malformed(_)) => return Ok(Supply::NoProvider),
        Err(error) => return Err(error),
    };
    let (api, types) = (
        home.api::<NodeImage>(),
        refit_providers::spellings(&provider.spec.type_),
    );
    let mut images = Vec::new();
    for mut wanted in release::wanted(release, &provider, &types) {
        match home.get_own::<NodeImage>(&wanted.name_any()).await? {
            Some(stored) if !release::is_spent(&stored, &wanted) => wanted = stored,
            Some(spent) => drop(
                api.delete_opt(&spent.name_any(), &DeleteParams::default())
                    .await?,
            ),
            None => {
                // The manager that serves the provider makes it.
                let shard = provider.labels().get_key_value(names::capi::WATCH_FILTER);
                wanted
                    .labels_mut()
                    .extend(shard.map(|(key, value)| (key.clone(), value.clone())));
                let params = PostParams {
                    field_manager: Some(names::MANAGER.into()),
                    ..PostParams::default()
                };
                api.create(&params, &parse(&json!(wanted))?).await?;
            }
        }
        images.push(wanted);
    }
    Ok(release::judge(&images))
}
