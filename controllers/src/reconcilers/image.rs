//! The NodeImage controller: makes the template, leaves nothing else behind, and deletes it when its time has come.

mod build;
mod import;
mod retire;
mod work;

use std::{sync::Arc, time::Duration};

use kube::{ResourceExt, runtime::events::EventType};
use refit_crds::{
    condition::{Health, State},
    image::{ImagePhase, NodeImage},
    names,
    provider::{InfrastructureProvider, Template},
};
use refit_planner::supply::life::{self, Stage};
use refit_providers::{Ability, NewImage};
use serde_json::json;
use tokio::sync::Semaphore;

use self::work::{Step, Work};
use crate::{
    Error, Result,
    reconcilers::{errand, provider::retain},
    runtime::{
        objects::has_finalizer,
        runner::{Pass, RESYNC},
        wakeups::Change,
    },
};

/// Each takes some memory, and they share one network.
const DOWNLOADS_AT_ONCE: usize = 2;
/// A pass lists the platform, and for retention reads the whole fleet.
const RECHECK_READY: Duration = Duration::from_secs(3600);

#[derive(Clone)]
pub struct Memory {
    errands: errand::Memory,
    downloads: Arc<Semaphore>,
}

impl Memory {
    pub fn new(errands: errand::Memory) -> Self {
        Self {
            errands,
            downloads: Arc::new(Semaphore::new(DOWNLOADS_AT_ONCE)),
        }
    }
}

pub async fn reconcile(pass: Pass, memory: Memory, image: NodeImage) -> Result<Duration> {
    let (objects, provider) = (&pass.objects, &image.spec.provider_ref.name);
    let is_deleted = image.metadata.deletion_timestamp.is_some();
    let Some(wanted) = NewImage::of(&image).filter(|_| has_finalizer(&image.metadata)) else {
        // A move or a restore gives the object another UID, and keeps this one.
        let id = json!({names::IMAGE_ID_ANNOTATION: image.id().cloned().or(image.uid())});
        let finalizers = image
            .finalizers()
            .iter()
            .map(String::as_str)
            .filter(|it| *it != names::FINALIZER);
        let finalizers: Vec<_> = finalizers
            .chain((!is_deleted).then_some(names::FINALIZER))
            .collect();
        let metadata = json!({"resourceVersion": image.resource_version(), "annotations": id, "finalizers": finalizers});
        objects
            .merge::<NodeImage>(&image.name_any(), json!({"metadata": metadata}))
            .await?;
        return Ok(if is_deleted { RESYNC } else { Duration::ZERO });
    };
    let mut work = Work::new(&pass, &memory.errands, &image, wanted);
    let (health, next) = match advance(&mut work, &memory.downloads).await {
        Err(error) if error.is_conflict() => return Err(error),
        Err(error) => (error.health(), Err(error)),
        Ok(Step { health, after }) => (health, Ok(after)),
    };
    work.report(&health).await?;
    if is_deleted || image.is_made() || work.status.template.is_some() {
        retain::wake(&pass, &objects.namespace, provider);
    }
    if work.status.phase != image.phase() {
        let type_ = if health.state == State::Stalled {
            EventType::Warning
        } else {
            EventType::Normal
        };
        pass.event(&image, type_, &health.reason, &health.message)
            .await;
    }
    next
}

async fn advance(work: &mut Work<'_>, downloads: &Semaphore) -> Result<Step> {
    let (pass, image) = (work.pass, work.image);
    let (namespace, name) = (&pass.objects.namespace, &image.spec.provider_ref.name);
    pass.follow::<InfrastructureProvider>(namespace, name, Change::Intent);
    let provider: Option<InfrastructureProvider> = pass.objects.get_own(name).await?;
    if image.metadata.deletion_timestamp.is_some() && !needs_platform(work, provider.as_ref()) {
        return work.let_go().await;
    }
    let provider = provider.ok_or_else(|| refit_planner::access::not_found(namespace, name))?;
    let driver = pass.driver(&provider).await?;
    let listed = driver.templates().await?;
    let template = listed
        .iter()
        .find(|it| it.marker.as_ref() == Some(&work.wanted.owner.marker));
    work.status.template = template.cloned();

    let stage = life::stage(image, template);
    // What an earlier generation has left goes before the next is tried.
    let is_making = stage == Stage::Make && !work.has_failed();
    if !is_making && let Some(wait) = work.tidy(&provider, &*driver).await? {
        return Ok(wait);
    }
    let name = image.template_name();
    Ok(match stage {
        Stage::Make if !is_making => {
            work.status.attempt = None;
            work.enter(ImagePhase::Pending, "it is tried again", Duration::ZERO)
        }
        Stage::Make => match make(work, &provider, &listed, downloads).await {
            Err(Error::Platform(error)) if !errand::may_pass(error.kind) => {
                work.fail(error.message)
            }
            outcome => outcome?,
        },
        Stage::Failed(cause) => work.enter(ImagePhase::Failed, cause, RESYNC),
        Stage::Finish => {
            work.annotate(names::IMAGE_MADE_ANNOTATION, Some(image.name_any()))
                .await?;
            work.status.attempt = None;
            work.enter(
                ImagePhase::Ready,
                format!("template {name} is made"),
                Duration::ZERO,
            )
        }
        Stage::Ready(_) => {
            retire::if_expired(work, &provider).await?;
            work.status.attempt = None;
            work.enter(
                ImagePhase::Ready,
                format!("template {name} is made"),
                RECHECK_READY,
            )
        }
        Stage::Missing => {
            let message = format!(
                "template {name} has gone from the platform. Delete this object, or create it anew"
            );
            work.enter(ImagePhase::Missing, message, RESYNC)
        }
        Stage::Retire(template) => retire::run(work, &provider, &*driver, template).await?,
        Stage::Retired if image.metadata.deletion_timestamp.is_some() => work.let_go().await?,
        Stage::Retired => work.enter(
            ImagePhase::Retired,
            format!("template {name} is deleted"),
            RECHECK_READY,
        ),
    })
}

/// Whether an image that is being deleted has anything to remove. A template stays if its provider goes.
fn needs_platform(work: &Work, provider: Option<&InfrastructureProvider>) -> bool {
    let image = work.image;
    let is_moving = image
        .annotations()
        .contains_key(names::capi::DELETE_FOR_MOVE);
    let has_begun = image.is_made() || errand::recorded_login(image).is_some();
    let takes_template = has_begun && !image.spec.keep && !is_moving;
    provider.is_some_and(|it| {
        work.lien.is_on(it) || (takes_template && it.metadata.deletion_timestamp.is_none())
    })
}

async fn make(
    work: &mut Work<'_>,
    provider: &InfrastructureProvider,
    listed: &[Template],
    downloads: &Semaphore,
) -> Result<Step> {
    let (pass, image) = (work.pass, work.image);
    if provider.metadata.deletion_timestamp.is_some() {
        return Ok(work.fail("its provider is being deleted"));
    }
    let name = &work.wanted.name;
    if let Some(other) = listed.iter().find(|it| it.answers_to(name)) {
        return Ok(work.fail(format!(
            "the platform has another template of that name: {}",
            other.describe()
        )));
    }
    if !life::time_left(image, work.attempt(), pass.now).is_positive() {
        return Ok(work.time_out());
    }
    let driver = pass.driver(provider).await?;
    match (&image.spec.import, &image.spec.build) {
        (Some(import), _) => {
            Ability::Import.require(&*driver).await?;
            import::run(work, provider, &*driver, import, downloads).await
        }
        (None, Some(build)) => {
            Ability::Build.require(&*driver).await?;
            build::run(work, provider, &*driver, build).await
        }
        (None, None) => Err(Error::Unmet(Health::new(
            State::Stalled,
            "Malformed",
            refit_crds::image::ONE_RECIPE,
        ))),
    }
}
