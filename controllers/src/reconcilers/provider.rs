//! The InfrastructureProvider controller: lists the platform's templates, judges the map and orders proofs.

mod dependent;
mod memory;
pub mod proofs;
pub mod retain;
mod tracking;

use std::{
    collections::BTreeMap,
    sync::Arc,
    time::{Duration, Instant},
};

use kube::{ResourceExt, api::ListParams, runtime::events::EventType};
pub use memory::Memory;
use refit_crds::{
    condition::{self, Health, READY, State},
    image::{ImagePhase, NodeImage},
    parse::parse_own,
    provider::{InfrastructureProvider, ProviderStatus, Template},
};
use refit_planner::{
    inventory::{self, Beside, Listing, User},
    privacy,
    report::former_users,
};
use refit_providers::ErrorKind;
pub use tracking::{track_maps, track_users};

use self::memory::Listed;
use crate::{
    Result,
    reconcilers::notify,
    runtime::{drivers, objects::Objects, runner::Pass, wakeups::Change},
};

/// Changes of users come in bursts, and none of them is a reason to ask the platform again.
const LISTING_REUSE: Duration = Duration::from_secs(10);
const RECHECK_HEALTHY: Duration = Duration::from_secs(300);
/// A step waits when it finds that an image has changed since its proof.
const RECHECK_PROVED: Duration = Duration::from_secs(30);
const RECHECK_UNHEALTHY: Duration = Duration::from_secs(15);

pub async fn reconcile(
    pass: Pass,
    memory: Arc<Memory>,
    provider: InfrastructureProvider,
) -> Result<Duration> {
    let key = (pass.objects.namespace.clone(), provider.name_any());
    pass.follow::<InfrastructureProvider>(&key.0, &key.1, Change::Users);
    let dependent = retain::review(&pass, &provider, memory.take_dependent(&key)).await?;
    memory.note_dependent(&key, dependent.clone());
    let Some(users) = memory.users_of(&key) else {
        return Ok(Duration::from_millis(200));
    };
    let images = images_of(&pass, &key.1).await?;
    let listing = match drivers::why_no_login(&provider) {
        Some(why) => Listing::NotAsked(why),
        None => list(&pass, &memory, &provider, &images)
            .await
            .map_or_else(|error| Listing::Failed(error.health()), Listing::Listed),
    };
    let platform = refit_providers::platform(&provider.spec.type_).ok();
    let acts_on = |key: &str| platform.is_some_and(|platform| platform.acts_on(key));
    let proofs = proofs::read(&pass, &key.1, memory.proof_url.clone()).await?;
    let beside = Beside { proofs, images };
    let mut status =
        inventory::status_with(&beside, &provider, &listing, &users, acts_on, pass.now);
    let warnings = pass
        .driver(&provider)
        .await
        .map(|driver| driver.warnings())
        .unwrap_or_default();
    status
        .findings
        .extend(inventory::driver_findings(&provider, &warnings));
    status
        .findings
        .extend(notify::unusable_receivers(&pass, &provider).await?);
    conceal_tenants(&pass, &mut status).await?;
    let previous = provider.status.clone().unwrap_or_default();
    if let Some(dependent) = dependent.filter(|_| provider.metadata.deletion_timestamp.is_some()) {
        let message = format!(
            "it is being deleted, and stays until its last machine is gone, such as that of {}",
            dependent.shown_to_users_of(&provider)
        );
        let deleting = Health::new(State::Reconciling, "Deleting", message);
        status.conditions =
            deleting.conditions(&previous.conditions, provider.metadata.generation, pass.now);
    }
    let ready = condition::is_true(&status.conditions, READY);
    pass.context.metrics.provider(&provider, &status.conditions);
    let is_upgrading = users.iter().any(|user| user.ahead);
    let is_put_off = is_upgrading && former_users::may_stay(&provider, &status, pass.now);
    if status != previous && !is_put_off {
        pass.objects
            .apply_status::<InfrastructureProvider>(&key.1, &status)
            .await?;
        let reason_before =
            condition::find(&previous.conditions, READY).map(|before| &before.reason);
        if let Some(now) = condition::find(&status.conditions, READY)
            .filter(|now| Some(&now.reason) != reason_before)
        {
            let type_ = if ready {
                EventType::Normal
            } else {
                EventType::Warning
            };
            pass.event(&provider, type_, &now.reason, &now.message)
                .await;
        }
    }
    proofs::apply(
        &pass,
        beside
            .proofs
            .actions(&provider, &listing, &status.templates, &users),
    )
    .await?;
    // A group may pin a template that was uploaded after the last listing.
    let lacks = |user: &User| user.pinned && status.images_named(&user.template).is_empty();
    Ok(match ready {
        false => RECHECK_UNHEALTHY,
        true if users.iter().any(|user| user.ahead && lacks(user)) => RECHECK_UNHEALTHY,
        true if !warnings.is_empty() => RECHECK_PROVED,
        true if !status.proofs.is_empty() && users.iter().any(|user| user.ahead) => RECHECK_PROVED,
        true if is_put_off => former_users::STAY,
        true => RECHECK_HEALTHY,
    })
}

async fn images_of(pass: &Pass, provider: &str) -> Result<Vec<NodeImage>> {
    let listed = pass
        .objects
        .list_raw::<NodeImage>(&ListParams::default())
        .await?;
    let own = listed
        .iter()
        .filter(|image| image["spec"]["providerRef"]["name"] == provider);
    Ok(own.flat_map(parse_own).collect())
}

async fn conceal_tenants(pass: &Pass, status: &mut ProviderStatus) -> Result<()> {
    let mut uids = BTreeMap::new();
    for namespace in Vec::from_iter(privacy::failures(status).map(|it| it.namespace.clone())) {
        let uid = Objects::new(&pass.objects.client, &namespace)
            .namespace_uid()
            .await?;
        uids.extend(uid.map(|uid| (namespace, uid)));
    }
    privacy::conceal(status, &pass.objects.namespace, &uids);
    Ok(())
}

async fn list(
    pass: &Pass,
    memory: &Memory,
    provider: &InfrastructureProvider,
    images: &[NodeImage],
) -> Result<Vec<Template>> {
    let key = &(pass.objects.namespace.clone(), provider.name_any());
    let made = images
        .iter()
        .filter(|it| it.is_made() && it.phase() != ImagePhase::Retired);
    let made: Vec<_> = made.map(ResourceExt::name_any).collect();
    let driver = pass.driver(provider).await?;
    let (listings, generation) = (&memory.listings, provider.metadata.generation);
    let handle = Arc::downgrade(&driver);
    if let Some(last) = listings.lock().expect("no holder panics").get(key)
        && last.driver.ptr_eq(&handle)
        && last.generation == generation
        && last.made == made
        && !provider.awaits_refresh()
        && last.at.elapsed() < LISTING_REUSE
    {
        return Ok(last.templates.clone()?);
    }
    let limit = driver.listing_limit();
    let templates = tokio::time::timeout(limit, driver.templates())
        .await
        .unwrap_or_else(|_| {
            let message = format!(
                "the platform did not list its templates within {} s",
                limit.as_secs()
            );
            Err(refit_providers::Error::new(ErrorKind::Unavailable, message))
        });
    let listed = Listed {
        driver: handle,
        generation,
        made,
        at: Instant::now(),
        templates: templates.clone(),
    };
    listings
        .lock()
        .expect("no holder panics")
        .insert(key.clone(), listed);
    Ok(templates?)
}
