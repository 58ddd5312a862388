//! What still needs a template, and which of Refit's own may go. Every doubt keeps them all.

use std::{cmp::Reverse, collections::BTreeSet};

use jiff::{SignedDuration, Timestamp};
use kube::ResourceExt;
use refit_crds::{
    image::{ImagePhase, NodeImage, Retention},
    names,
    parse::parse_own,
    provider::{InfrastructureProvider, Template},
    release::PlatformRelease,
    upgrade::ClusterUpgrade,
    version::Version,
};
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::{find::entry_of, release::image_for};
use crate::{
    choice::{Want, choose},
    findings::Code,
    image::Field,
    release::open_channels,
    usage::{self, Fleet, Usage, text},
};

const DEFAULT_KEEP: u32 = 1;
const DEFAULT_MIN_AGE_DAYS: u32 = 7;

/// Everything in a management cluster that can name a template.
#[derive(Default)]
pub struct Holdings {
    pub fleet: Fleet,
    pub providers: Vec<Value>,
    pub releases: Vec<Value>,
    pub images: Vec<Value>,
}

/// Of one provider's templates.
pub struct Needs {
    /// With the entries that have joined its map.
    provider: InfrastructureProvider,
    pub usage: Usage,
    /// The provider's.
    pub images: Vec<NodeImage>,
    /// Beside groups and Machines: who names a template, and how.
    claims: Vec<(String, String)>,
    /// The lowest version that a Machine runs which may be this provider's.
    lowest: Option<Version>,
    doubts: Vec<String>,
}

fn place(object: &impl ResourceExt) -> String {
    format!(
        "{}/{}",
        object.namespace().unwrap_or_default(),
        object.name_any()
    )
}

impl Needs {
    pub fn of(provider: &InfrastructureProvider, holdings: &Holdings) -> Self {
        let fleet = &holdings.fleet;
        let mut needs = Self {
            provider: provider.clone(),
            usage: usage::of(provider, fleet),
            images: Vec::new(),
            claims: Vec::new(),
            lowest: None,
            doubts: Vec::new(),
        };
        if needs.usage.is_partial() {
            needs
                .doubts
                .push("some objects cannot be read with these rights".into());
        }
        let unknown = needs.usage.unknown().into_iter();
        needs
            .doubts
            .extend(unknown.map(|user| format!("the image of {user} cannot be read")));
        needs.add_maps(&holdings.providers);
        needs.add_releases(&holdings.releases);
        needs.add_images(&holdings.images);
        needs.join_entries();
        needs.add_machine_templates(fleet);
        needs.add_clusters(fleet);
        needs
    }

    fn read<K: DeserializeOwned>(&mut self, objects: &[Value]) -> Vec<K> {
        let mut read = Vec::new();
        for object in objects {
            match parse_own(object) {
                Ok(object) => read.push(object),
                Err(error) => self.doubts.push(error.to_string()),
            }
        }
        read
    }

    /// Another provider may have the same platform.
    fn add_maps(&mut self, providers: &[Value]) {
        for provider in self.read::<InfrastructureProvider>(providers) {
            let who = format!("spec.templates of provider {}", place(&provider));
            let entries = provider.spec.templates.into_iter();
            self.claims
                .extend(entries.map(|entry| (who.clone(), entry.template)));
        }
    }

    fn add_releases(&mut self, releases: &[Value]) {
        let all: Vec<PlatformRelease> = self.read(releases);
        for release in all.iter().filter(|it| !open_channels(it, &all).is_empty()) {
            let (who, spec) = (format!("release {}", release.name_any()), &release.spec);
            let named = spec.templates.iter().map(|it| it.template.clone());
            let carried = spec
                .images
                .iter()
                .map(|it| image_for(&self.provider, it).template_name());
            let bases = spec
                .images
                .iter()
                .filter_map(|it| Some(it.build.as_ref()?.base.clone()));
            let templates: Vec<_> = named.chain(carried).chain(bases).collect();
            self.claims
                .extend(templates.into_iter().map(|it| (who.clone(), it)));
        }
    }

    fn add_images(&mut self, images: &[Value]) {
        for image in self.read::<NodeImage>(images) {
            if let Some(build) = image.spec.build.as_ref().filter(|_| !image.is_made()) {
                self.claims.push((
                    format!("the build of {}", place(&image)),
                    build.base.clone(),
                ));
            }
            let is_beside = image.namespace() == self.provider.namespace();
            if is_beside && image.spec.provider_ref.name == self.provider.name_any() {
                self.images.push(image);
            }
        }
    }

    /// An image counts from its making. The provider's status has it only after a listing, and can be lost.
    fn join_entries(&mut self) {
        let made = self.images.iter().filter(|it| it.is_made());
        let mut entries = self.provider.joined_entries();
        entries.extend(made.filter_map(entry_of));
        self.provider.spec.join(entries);
    }

    /// A class, or Git, may point a group at one that a person has written. Refit's copies go by themselves.
    fn add_machine_templates(&mut self, fleet: &Fleet) {
        for ((namespace, reference), object) in &fleet.referenced {
            let is_copy = object["metadata"]["labels"][names::COPY_LABEL] == reference.name;
            if reference.kind.ends_with("Template") && !is_copy {
                let who = format!("{} {namespace}/{}", reference.kind, reference.name);
                let image = Field::new(reference, object, &self.provider.spec).read();
                self.claims.extend(image.map(|image| (who, image)));
            }
        }
    }

    fn add_clusters(&mut self, fleet: &Fleet) {
        let cluster_of = |object, name| {
            format!(
                "{}/{}",
                text(object, "/metadata/namespace"),
                text(object, name)
            )
        };
        let clusters = fleet.clusters.iter();
        let clusters: BTreeSet<_> = clusters
            .map(|it| cluster_of(it, "/metadata/name"))
            .collect();
        let mut elsewhere = BTreeSet::new();
        for upgrade in self.read::<ClusterUpgrade>(&fleet.upgrades) {
            let (namespace, provider) = (
                upgrade.namespace().unwrap_or_default(),
                &upgrade.spec.provider_ref,
            );
            let cluster = format!("{namespace}/{}", upgrade.spec.cluster_name);
            if !clusters.contains(&cluster) {
                continue;
            }
            self.add_upgrade(&cluster, &upgrade);
            if format!("{}/{}", provider.namespace_or(&namespace), provider.name)
                == place(&self.provider)
            {
                self.doubts
                    .extend(why_unread(&upgrade).map(|why| format!("cluster {cluster} {why}")));
            } else {
                elsewhere.insert(cluster);
            }
        }
        let machines = fleet.machines.iter();
        let own = machines.filter(|it| !elsewhere.contains(&cluster_of(it, "/spec/clusterName")));
        self.lowest = own
            .filter_map(|it| text(it, "/spec/version").parse().ok())
            .min();
    }

    fn add_upgrade(&mut self, cluster: &str, upgrade: &ClusterUpgrade) {
        let offered = upgrade
            .offer()
            .into_iter()
            .flat_map(|offer| offer.templates);
        self.claims
            .extend(offered.map(|it| (format!("the release of {cluster}"), it.template)));
        for group in upgrade.status.iter().flat_map(|status| &status.groups) {
            let former = group.roll.as_ref().map(|roll| roll.from.image.clone());
            self.claims
                .extend(former.map(|it| (format!("a rollback of {cluster}"), it)));
        }
    }

    /// Why nothing may be deleted.
    pub fn doubt(&self) -> Option<&str> {
        self.doubts.first().map(String::as_str)
    }

    /// Those that would break without the template.
    pub fn holders(&self, template: &Template) -> Vec<String> {
        let names: Vec<_> = [&template.name, &template.id]
            .into_iter()
            .chain(&template.path)
            .map(String::as_str)
            .collect();
        let claims = self
            .claims
            .iter()
            .filter(|(_, spelling)| usage::may_name(spelling, &names));
        let claimants: BTreeSet<_> = claims.map(|(who, _)| who.clone()).collect();
        let mut holders = self.usage.users(&template.name, Some(template));
        holders.extend(claimants);
        holders
    }

    /// Whether the map would give it to a cluster on its way up, or one minor back. The newest is always needed.
    fn is_on_a_path(&self, template: &Template) -> bool {
        let entries = &self.provider.spec.templates;
        let mut own = entries
            .iter()
            .filter(|it| template.answers_to(&it.template));
        own.any(|entry| {
            let version = &entry.kube_version;
            let wins = |want| {
                choose(&self.provider, want, entry.flavor.as_deref())
                    .is_ok_and(|it| it.entry == entry)
            };
            let is_newest = entries
                .iter()
                .all(|it| it.flavor != entry.flavor || it.kube_version <= *version);
            let is_ahead = self.lowest.as_ref().is_some_and(|lowest| lowest <= version);
            let below = self.lowest.as_ref().map(|lowest| lowest.minor().previous());
            ((is_newest || is_ahead) && wins(Want::Exact(version)))
                || below.is_some_and(|it| wins(Want::Latest(it)))
        })
    }

    /// Its [holders](Self::holders), and the map.
    pub fn all(&self, template: &Template) -> Vec<String> {
        let mut all = self.holders(template);
        all.extend(self.is_on_a_path(template).then(|| "the map".into()));
        all
    }

    /// The images that Refit has made and that nothing needs, the newest first.
    pub fn unneeded(&self) -> Vec<(&NodeImage, &Template)> {
        let may_go = |it: &&NodeImage| {
            self.doubt().is_none()
                && it.phase() == ImagePhase::Ready
                && !it.spec.keep
                && !it.is_withdrawn()
        };
        let images = self.images.iter().filter(may_go);
        let made = images.filter_map(|it| Some((it, it.status.as_ref()?.template.as_ref()?)));
        let mut unneeded: Vec<_> = made
            .filter(|(_, template)| self.all(template).is_empty())
            .collect();
        unneeded.sort_by_key(|(image, _)| Reverse((image.creation_timestamp(), image.name_any())));
        unneeded
    }

    /// Whether the provider's retention lets the image go.
    pub fn has_expired(&self, image: &NodeImage, now: Timestamp) -> bool {
        let Some(retention) = &self.provider.spec.retention else {
            return false;
        };
        let kept = retention.keep.unwrap_or(DEFAULT_KEEP) as usize;
        let mut surplus = self.unneeded().into_iter().skip(kept);
        is_of_age(retention, image, now) && surplus.any(|(it, _)| it.name_any() == image.name_any())
    }
}

pub fn is_of_age(retention: &Retention, image: &NodeImage, now: Timestamp) -> bool {
    let days = retention.min_age_days.unwrap_or(DEFAULT_MIN_AGE_DAYS);
    let age = now.duration_since(image.creation_timestamp().map_or(now, |created| created.0));
    age >= SignedDuration::from_hours(24 * i64::from(days))
}

/// Completes "cluster NAME ...".
fn why_unread(upgrade: &ClusterUpgrade) -> Option<&'static str> {
    let status = upgrade.status.clone().unwrap_or_default();
    let is_unreachable = status
        .findings
        .iter()
        .any(|it| it.code == Code::WorkloadUnreachable.name());
    if status.groups.is_empty() {
        Some("has not been read")
    } else if status.observed_generation != upgrade.metadata.generation {
        Some("has a change that is not planned yet")
    } else {
        is_unreachable.then_some("does not answer")
    }
}
