//! Streams an image from its URL to the platform, within one pass.

use std::{sync::Arc, time::Duration};

use jiff::Timestamp;
use kube::ResourceExt;
use refit_crds::{
    image::{ImagePhase, Import, NodeImage},
    provider::{InfrastructureProvider, Time},
};
use refit_planner::supply::life::{self, DOWNLOADS};
use refit_providers::{
    Driver, Scope,
    image::{Location, Transfer},
};
use tokio::sync::Semaphore;

use super::work::{Step, Work};
use crate::{Result, reconcilers::errand::may_pass};

const LOOK_EVERY: Duration = Duration::from_secs(3);

pub async fn run(
    work: &mut Work<'_>,
    provider: &InfrastructureProvider,
    driver: &dyn Driver,
    import: &Import,
    downloads: &Semaphore,
) -> Result<Step> {
    let Some(url) = import.url.clone() else {
        work.begin(provider).await?;
        let message = "it waits for `refit image import` to upload the file";
        return Ok(work.enter(ImagePhase::Importing, message, work.poll_interval()));
    };
    let now = work.pass.now;
    if let Some(later) = work.attempt().not_before.clone().filter(|it| it.0 > now) {
        return Ok(work.enter(
            ImagePhase::Importing,
            work.last_words(),
            later.0.duration_since(now).unsigned_abs(),
        ));
    }
    if work.attempt().downloads >= DOWNLOADS {
        return Ok(work.fail(format!(
            "the manager has stopped during the last of {DOWNLOADS} downloads"
        )));
    }
    let Ok(_turn) = downloads.try_acquire() else {
        return Ok(work.enter(
            ImagePhase::Pending,
            "it waits for other downloads",
            LOOK_EVERY,
        ));
    };
    work.begin(provider).await?;
    work.attempt().downloads += 1;
    work.announce(ImagePhase::Importing, "it is being downloaded")
        .await?;

    let (transfer, wanted) = (Arc::new(Transfer::default()), work.wanted.clone());
    let location = Location::Url {
        url,
        ca_bundle: import.ca_bundle.clone(),
    };
    let outcome = tokio::select! {
        outcome = transfer.run(driver, &wanted, &location) => outcome,
        interruption = follow(work, &transfer) => return Ok(interruption),
    };
    let Err(error) = outcome else {
        return Ok(work.enter(ImagePhase::Importing, "it is uploaded", Duration::ZERO));
    };
    let pause = life::pause_after(work.attempt().downloads).filter(|_| may_pass(error.kind));
    let Some(pause) = pause else {
        return Ok(work.fail(error.message));
    };
    // If this fails too, the next download begins with it.
    driver
        .delete_image(&wanted.owner, Scope::Unfinished)
        .await
        .ok();
    work.attempt().not_before = Some(Time(Timestamp::now() + pause));
    let message = format!(
        "download {} of {DOWNLOADS} has failed: {error}",
        work.attempt().downloads
    );
    Ok(work.enter(ImagePhase::Importing, message, pause.unsigned_abs()))
}

/// Shows the progress, until there is a reason to break off. An API server that is away is none.
async fn follow(work: &mut Work<'_>, transfer: &Transfer) -> Step {
    let image = work.image;
    loop {
        tokio::time::sleep(LOOK_EVERY).await;
        if !life::time_left(image, work.attempt(), Timestamp::now()).is_positive() {
            return work.time_out();
        }
        let is_unwanted = |it: Option<NodeImage>| {
            it.is_none_or(|it| it.is_withdrawn() || it.uid() != image.uid())
        };
        if work
            .pass
            .objects
            .get_own(&image.name_any())
            .await
            .is_ok_and(is_unwanted)
        {
            return work.enter(
                ImagePhase::Withdrawn,
                "the download was broken off",
                Duration::ZERO,
            );
        }
        let attempt = work.attempt();
        (attempt.bytes_read, attempt.bytes_total) = transfer.progress();
        work.announce(ImagePhase::Importing, "it is being downloaded")
            .await
            .ok();
    }
}
