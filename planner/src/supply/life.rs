//! The stages of a NodeImage, from its making to the deletion of its template.

use jiff::{SignedDuration, Timestamp};
use kube::ResourceExt;
use refit_crds::{
    image::{Attempt, NodeImage},
    names,
    provider::{InfrastructureProvider, Template},
};

pub const DOWNLOADS: u32 = 5;
/// For a plan that read the map just before an entry left it, to show in its cluster's status.
const GRACE: SignedDuration = SignedDuration::from_secs(10);

#[derive(Clone, Debug, PartialEq)]
pub enum Stage<'a> {
    Make,
    Failed(&'a str),
    /// The template is there, and that is not on record yet.
    Finish,
    Ready(&'a Template),
    /// It is never made again: what the URL or the mirror gives now may be another image.
    Missing,
    Retire(&'a Template),
    Retired,
}

/// `template` is the one with the image's marker.
pub fn stage<'a>(image: &'a NodeImage, template: Option<&'a Template>) -> Stage<'a> {
    let attempt = image
        .status
        .as_ref()
        .and_then(|status| status.attempt.as_ref());
    let failure = attempt.and_then(|attempt| attempt.failure.as_ref());
    let failure = failure.filter(|it| Some(it.generation) == image.metadata.generation);
    match (template, image.is_withdrawn(), image.is_made()) {
        (Some(template), true, _) => Stage::Retire(template),
        (None, true, _) => Stage::Retired,
        (Some(template), false, true) => Stage::Ready(template),
        (Some(_), false, false) => Stage::Finish,
        (None, false, true) => Stage::Missing,
        (None, false, false) => failure.map_or(Stage::Make, |it| Stage::Failed(&it.message)),
    }
}

pub fn time_left(image: &NodeImage, attempt: &Attempt, now: Timestamp) -> SignedDuration {
    let started = attempt.started.as_ref().map_or(now, |started| started.0);
    SignedDuration::from_secs(image.timeout_seconds().into()) - now.duration_since(started)
}

/// The pause after a download that has failed for a cause that may pass, unless it was the last.
pub fn pause_after(downloads: u32) -> Option<SignedDuration> {
    (downloads < DOWNLOADS)
        .then(|| SignedDuration::from_secs(5 * 3i64.pow(downloads.saturating_sub(1))))
}

/// Whether no plan can still take the template from the map.
pub fn has_left_the_map(
    image: &NodeImage,
    provider: &InfrastructureProvider,
    now: Timestamp,
) -> bool {
    let mut entries = provider.status.iter().flat_map(|status| &status.templates);
    let is_joined = entries.any(|it| it.origin.is_some() && it.template == image.template_name());
    let withdrawn = image.annotations().get(names::WITHDRAWN_ANNOTATION);
    let withdrawn = withdrawn.and_then(|since| since.parse().ok());
    let deleted = image
        .metadata
        .deletion_timestamp
        .as_ref()
        .map(|since| since.0);
    let since = withdrawn.or(deleted).unwrap_or(Timestamp::UNIX_EPOCH);
    !is_joined && now.duration_since(since) >= GRACE
}
