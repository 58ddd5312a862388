//! Deletes a template in two moves: it leaves the map, and goes only if nothing has come to need it meanwhile.

use std::time::Duration;

use refit_crds::{
    image::ImagePhase,
    names,
    provider::{InfrastructureProvider, Template},
};
use refit_planner::supply::{
    life,
    needs::{Needs, is_of_age},
};
use refit_providers::{Driver, Scope};

use super::work::{Step, Work};
use crate::{Result, observe::read_holdings};

const SOON: Duration = Duration::from_secs(2);
const RECHECK_NEEDED: Duration = Duration::from_secs(60);
const LISTED_HOLDERS: usize = 5;

async fn needs(work: &Work<'_>, provider: &InfrastructureProvider) -> Result<Needs> {
    Ok(Needs::of(
        provider,
        &read_holdings(&work.pass.objects).await?,
    ))
}

/// Withdraws a Ready image that the provider's retention lets go.
pub async fn if_expired(work: &Work<'_>, provider: &InfrastructureProvider) -> Result<()> {
    let (image, now) = (work.image, work.pass.now);
    let retention = provider.spec.retention.as_ref();
    let is_due = retention.is_some_and(|it| is_of_age(it, image, now));
    if is_due && needs(work, provider).await?.has_expired(image, now) {
        work.annotate(names::WITHDRAWN_ANNOTATION, Some(now.to_string()))
            .await?;
    }
    Ok(())
}

pub async fn run(
    work: &mut Work<'_>,
    provider: &InfrastructureProvider,
    driver: &dyn Driver,
    template: &Template,
) -> Result<Step> {
    let image = work.image;
    let is_deleted = image.metadata.deletion_timestamp.is_some();
    if image.spec.keep {
        return match is_deleted {
            true => work.let_go().await,
            false => take_back(work, "spec.keep").await,
        };
    }
    if !life::has_left_the_map(image, provider, work.pass.now) {
        return Ok(work.enter(ImagePhase::Withdrawn, "it is leaving the map", SOON));
    }
    let needs = needs(work, provider).await?;
    let mut holders = needs.holders(template);
    holders.truncate(LISTED_HOLDERS);
    let obstacle = match (holders.join(", "), needs.doubt()) {
        (holders, _) if !holders.is_empty() && !is_deleted => {
            return take_back(work, &holders).await;
        }
        (holders, _) if !holders.is_empty() => format!("it is needed by {holders}"),
        (_, Some(doubt)) => doubt.into(),
        (_, None) => {
            work.status.phase = ImagePhase::Withdrawn;
            driver.delete_image(&work.wanted.owner, Scope::All).await?;
            return Ok(work.enter(ImagePhase::Withdrawn, "its template is being deleted", SOON));
        }
    };
    let mut step = work.enter(
        ImagePhase::Withdrawn,
        format!("its template stays for now: {obstacle}"),
        RECHECK_NEEDED,
    );
    step.health.reason = "StillNeeded".into();
    Ok(step)
}

async fn take_back(work: &mut Work<'_>, holders: &str) -> Result<Step> {
    work.annotate(names::WITHDRAWN_ANNOTATION, None).await?;
    Ok(work.enter(
        ImagePhase::Ready,
        format!("it is back, for {holders}"),
        SOON,
    ))
}
