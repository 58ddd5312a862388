//! The entries that join a provider's map without its spec: discovered templates, and those of NodeImages.

use std::{cmp::Reverse, sync::LazyLock};

use kube::ResourceExt;
use refit_crds::{
    image::{Discovery, NodeImage},
    names,
    provider::{EntryOrigin, InfrastructureProvider, Template, TemplateEntry},
    version::Version,
};
use regex::Regex;

use crate::listing::Listing;

/// Keeps the provider far below etcd's size limit. The highest versions come first.
const DISCOVERED_LIMIT: usize = 200;

/// Three numbers that are not part of a longer row, such as an address or 22.04.1.
static VERSION_IN_NAME: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r"(?:^|[^0-9.])(1\.[1-9][0-9]\.[0-9]+(?:-(?:alpha|beta|rc)\.[0-9]+)?(?:\+(?:rke2r|k3s)[0-9]+)?)(?:$|[^0-9.]|\.[^0-9])";
    Regex::new(pattern).expect("the pattern is a constant")
});

fn version_in_name(template: &Template) -> Option<Version> {
    VERSION_IN_NAME.captures(&template.name)?[1].parse().ok()
}

/// The version that its metadata states, or else its name. One that contradicts itself claims none.
pub fn claim(template: &Template) -> Option<Version> {
    let named = version_in_name(template);
    let Some(stated) = &template.kube_version else {
        return named;
    };
    match named {
        Some(named) => Some(named).filter(|named| named.is_reported_as(stated)),
        None => stated.trim().parse().ok(),
    }
}

/// The plainest of its name, path and id that no other template answers to.
pub fn reference<'a>(template: &'a Template, all: &[Template]) -> &'a str {
    let is_unique = |name: &&String| all.iter().filter(|it| it.answers_to(name)).count() == 1;
    let mut names = [&template.name].into_iter().chain(&template.path);
    names.find(is_unique).unwrap_or(&template.id)
}

fn matcher(discovery: &Discovery) -> impl Fn(&Template) -> bool + use<> {
    let pattern = &discovery.name_pattern;
    let wild = regex::escape(pattern)
        .replace(r"\*", ".*")
        .replace(r"\?", ".");
    let (regex, takes_path) = (Regex::new(&format!("^{wild}$")).ok(), pattern.contains('/'));
    move |template| {
        let path = template.path.as_ref().filter(|_| takes_path);
        regex
            .as_ref()
            .is_some_and(|it| it.is_match(path.unwrap_or(&template.name)))
    }
}

fn discovered(provider: &InfrastructureProvider, listed: &[Template]) -> Vec<TemplateEntry> {
    let Some(matches) = provider.spec.discovery.as_ref().map(matcher) else {
        return Vec::new();
    };
    let stated = &provider.spec.templates;
    let is_stated = |template: &Template| stated.iter().any(|it| template.answers_to(&it.template));
    // What Refit has made comes with its NodeImage or its release, and must be able to leave with them.
    let is_candidate = |it: &&Template| matches(it) && it.marker.is_none() && !is_stated(it);
    // Twins keep their name, so that they block as they would in the spec.
    let entry = |it: &Template| Some(TemplateEntry::new(claim(it)?, it.name.clone(), None));
    let mut entries: Vec<_> = listed
        .iter()
        .filter(is_candidate)
        .filter_map(entry)
        .collect();
    entries.sort_by_key(|it| (Reverse(it.kube_version.clone()), it.template.clone()));
    entries.dedup();
    entries.truncate(DISCOVERED_LIMIT);
    entries
}

/// The entry that the image has, or will have once it is made.
pub fn entry_of(image: &NodeImage) -> Option<TemplateEntry> {
    let spec = &image.spec;
    let is_for_map =
        !image.is_withdrawn() && !image.labels().contains_key(names::RELEASE_IMAGE_LABEL);
    is_for_map.then(|| {
        TemplateEntry::new(
            spec.kube_version.clone(),
            image.template_name(),
            spec.flavor.clone(),
        )
    })
}

/// `images` are the provider's.
pub fn joined(
    provider: &InfrastructureProvider,
    listing: &Listing,
    images: &[NodeImage],
) -> Vec<(TemplateEntry, EntryOrigin)> {
    let found = match listing {
        Listing::Listed(listed) => discovered(provider, listed),
        Listing::NotAsked(_) => Vec::new(),
        // An outage must not change the map.
        Listing::Failed(_) => {
            let last = provider.status.iter().flat_map(|status| &status.templates);
            let is_on = provider.spec.discovery.is_some();
            let last = last.filter(|it| is_on && it.origin == Some(EntryOrigin::Discovery));
            last.map(|it| it.entry()).collect()
        }
    };
    let made = images.iter().filter(|it| it.is_made()).filter_map(entry_of);
    let mut joined: Vec<_> = made.map(|it| (it, EntryOrigin::NodeImage)).collect();
    joined.extend(found.into_iter().map(|it| (it, EntryOrigin::Discovery)));
    joined.retain(|(entry, _)| {
        provider
            .spec
            .templates
            .iter()
            .all(|it| it.template != entry.template)
    });
    joined
}
