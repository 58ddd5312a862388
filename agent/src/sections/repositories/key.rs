//! A repository's signing key. One from a URL is trusted as first seen, and later only renewed.

use refit_crds::node::{Presence, Repository};

use super::openpgp::{BEGIN, Keyring};
use crate::{
    change::{Effect, Impact},
    host::Attributes,
    problem::{Result, failed},
    sections::Section,
    survey::{Survey, download, pinned_path},
};

/// How long before a key expires its URL is asked for a renewal, and how often from then on.
const NOTICE_SECONDS: i64 = 30 * 86_400;
const INTERVAL_SECONDS: i64 = 3600;

/// Plans the key's file at `path`, and tells whether the repository has a key.
pub async fn write(
    survey: &mut Survey<'_>,
    repository: &Repository,
    path: &str,
    impact: &Impact,
) -> Result<bool> {
    let key = match (&repository.gpgkey, &repository.gpgkeyurl) {
        _ if repository.state == Presence::Absent => return Ok(false),
        (None, None) => return Ok(false),
        (Some(key), _) => armoured(key.clone(), "gpgkey")?,
        (_, Some(url)) => from_url(survey, &repository.name, url).await?,
    };
    survey
        .write(path, key.as_bytes(), Attributes::FILE, impact)
        .await?;
    Ok(true)
}

/// Forgets what an absent repository's URL gave, so that it is trusted afresh if the repository comes back.
pub async fn forget(survey: &mut Survey<'_>, repository: &Repository) -> Result {
    let is_wanted = |url| {
        let mut all = survey.config.repositories.iter();
        all.any(|it| it.state == Presence::Present && it.gpgkeyurl.as_ref() == Some(url))
    };
    if let Some(url) = repository.gpgkeyurl.as_ref().filter(|url| !is_wanted(*url)) {
        for path in [pinned_path(url), asked_path(url)] {
            survey.remove(&path, &Impact::default()).await?;
        }
    }
    Ok(())
}

/// Holds the time at which the URL was last asked for a renewal.
fn asked_path(url: &str) -> String {
    format!("{}.asked", pinned_path(url))
}

async fn from_url(survey: &mut Survey<'_>, name: &str, url: &str) -> Result<String> {
    let host = survey.host;
    let is_new = !survey.exists(&pinned_path(url)).await?;
    let fetch = async { armoured(download(host, url).await?, url) };
    let pinned = survey.pinned(url, fetch).await?;
    let Some(known) = Keyring::parse(&pinned) else {
        return Ok(pinned);
    };
    let now = host.now().as_second();
    let is_expiring = known.expires() < now + NOTICE_SECONDS;
    // The repository may have begun to sign with a new subkey.
    let refresh_fails = survey.journal.owed.iter().any(|(origin, effect)| {
        (origin.section, origin.key.as_str()) == (Section::Repositories, name)
            && matches!(effect, Effect::Run(_))
    });
    let asked = survey.text(&asked_path(url)).await?.parse::<i64>();
    let has_just_asked = asked.is_ok_and(|then| (then..then + INTERVAL_SECONDS).contains(&now));
    if has_just_asked || !(is_expiring || refresh_fails) {
        return Ok(pinned);
    }

    let mut key = pinned;
    if !is_new {
        match renewal(survey, url, &known).await {
            Ok(renewed) => key = renewed,
            Err(problem) => survey.warn(problem),
        }
    }
    for (path, text) in [
        (pinned_path(url), &key),
        (asked_path(url), &now.to_string()),
    ] {
        let (attributes, impact) = (Attributes::PRIVATE_FILE, Impact::default());
        survey
            .write(&path, text.as_bytes(), attributes, &impact)
            .await?;
    }
    Ok(key)
}

async fn renewal(survey: &Survey<'_>, url: &str, known: &Keyring) -> Result<String> {
    let text = download(survey.host, url).await?;
    match Keyring::parse(&text) {
        Some(new) if new.is_within(known) && new.expires() >= known.expires() => Ok(text),
        _ => failed(format!(
            "{url} now has a key that is no renewal of the one that this host trusts; give it as gpgkey to trust it"
        )),
    }
}

fn armoured(key: String, subject: &str) -> Result<String> {
    match key.contains(BEGIN) {
        true => Ok(key),
        false => failed(format!("{subject} is not an ASCII-armoured public key")),
    }
}
