//! A cluster that follows a channel, as much of it as a release needs.

use std::collections::BTreeMap;

use jiff::Timestamp;
use kube::ResourceExt;
use refit_crds::{
    condition::{self, STALLED},
    release::{FollowedRelease, Offer, PlatformRelease},
    upgrade::{ClusterUpgrade, GroupStatus, Phase, Window},
    version::{Target, Version},
};

use super::verdict::{self, Verdict};
use crate::{admit::window, findings::Code, supply::release::Supply};

#[derive(Clone, Debug, PartialEq)]
pub struct Follower {
    /// The ClusterUpgrade's namespace and name.
    pub namespace: String,
    pub name: String,
    /// The Cluster, as namespace/name.
    pub cluster: String,
    pub channel: String,
    pub labels: BTreeMap<String, String>,
    pub(super) failure: Option<Verdict>,
    is_blocked: bool,
    is_given_up: bool,
    /// Whether it has reported, and its provider allows its namespace.
    pub may_use_provider: bool,
    pub(super) at_full_strength: bool,
    offer: Option<Offer>,
    reported: Option<FollowedRelease>,
    target: Target,
    groups: Vec<Member>,
    /// The provider's namespace and name.
    pub provider: (String, String),
    /// Where that provider stands with the release's images.
    pub supply: Supply,
    stopped: bool,
    windows: Vec<Window>,
}

#[derive(Clone, Debug, PartialEq)]
struct Member {
    version: Version,
    flavor: Option<String>,
    template: Option<String>,
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Progress<'a> {
    Waiting,
    /// It cannot get on, for a reason of its own.
    SetAside,
    Upgrading,
    Failed(&'a Verdict),
    Done(Timestamp),
}

impl Follower {
    pub fn of(upgrade: &ClusterUpgrade) -> Option<Self> {
        let channel = upgrade
            .spec
            .channel
            .clone()
            .filter(|_| upgrade.metadata.deletion_timestamp.is_none())?;
        let (namespace, status) = (
            upgrade.namespace().unwrap_or_default(),
            upgrade.status.clone().unwrap_or_default(),
        );
        let (spec, offer) = (&upgrade.spec, upgrade.offer());
        let member = |group: &GroupStatus| Member {
            version: group.version.clone(),
            flavor: spec.flavor_of(&group.name).map(Into::into),
            template: group.template.clone(),
        };
        Some(Self {
            cluster: format!("{namespace}/{}", spec.cluster_name),
            provider: (
                spec.provider_ref.namespace_or(&namespace).into(),
                spec.provider_ref.name.clone(),
            ),
            namespace,
            name: upgrade.name_any(),
            channel,
            supply: Supply::Ready(Vec::new()),
            labels: upgrade.labels().clone(),
            failure: offer
                .as_ref()
                .and_then(|offer| verdict::against(upgrade, offer)),
            is_blocked: condition::is_true(&status.conditions, STALLED),
            is_given_up: upgrade.given_up().is_some(),
            may_use_provider: !status.groups.is_empty()
                && status
                    .findings
                    .iter()
                    .all(|it| it.code != Code::NamespaceNotAllowed.name()),
            at_full_strength: status
                .groups
                .iter()
                .all(|group| group.up_to_date >= group.replicas),
            offer,
            reported: status.release,
            target: upgrade.spec.version.clone(),
            groups: status.groups.iter().map(member).collect(),
            stopped: upgrade.spec.suspend || status.phase == Phase::Paused,
            windows: upgrade.spec.windows.clone(),
        })
    }

    /// What it is given: the release, and the templates that its provider has made for that.
    pub(super) fn offer_of(&self, release: &PlatformRelease) -> Offer {
        let mut offer = release.offer(&self.channel);
        if let Supply::Ready(made) = &self.supply {
            offer.templates.extend_from_slice(made);
        }
        offer
    }

    fn has(&self, release: &PlatformRelease) -> bool {
        let mut given = self.offer.clone();
        if let Some(given) = given.as_mut().filter(|_| !release.spec.images.is_empty()) {
            given.templates.truncate(release.spec.templates.len());
        }
        given == Some(release.offer(&self.channel))
    }

    pub(super) fn progress(&self, release: &PlatformRelease) -> Progress<'_> {
        if !self.has(release) {
            // The release may be the cure for other blockers.
            let can_never_start = self.groups.is_empty() || !window::are_valid(&self.windows);
            return match (self.is_blocked && can_never_start) || self.supply == Supply::NoProvider {
                true => Progress::SetAside,
                false => Progress::Waiting,
            };
        }
        // Until the status names this release, it speaks of the last.
        let is_this = |it: &&FollowedRelease| {
            it.name == release.name_any() && it.version == release.spec.version
        };
        match (
            self.reported.as_ref().filter(is_this).map(|it| &it.arrived),
            &self.failure,
        ) {
            (Some(Some(arrived)), _) => Progress::Done(arrived.0),
            (Some(None), Some(cause)) => Progress::Failed(cause),
            (Some(None), None) if self.is_blocked || self.is_given_up => Progress::SetAside,
            _ => Progress::Upgrading,
        }
    }

    /// Whether the release would have it replace any node, or move an add-on. A cluster that has not reported yet might.
    pub(super) fn is_moved_by(&self, release: &PlatformRelease) -> bool {
        let offer = self.offer_of(release);
        let Some(running) = self.groups.iter().map(|group| &group.version).max() else {
            return true;
        };
        let goal = match &self.target {
            Target::Exact(version) => Some(version),
            Target::Minor(minor) => offer.patch_of(*minor),
            Target::Automatic => offer.patch_of(offer.automatic_version.max(running.minor())),
        };
        let templates = offer.templates_for(&self.provider.0, &self.provider.1);
        let is_moved = |group: &Member| {
            let mut own = templates
                .iter()
                .filter(|it| it.kube_version == group.version && it.flavor == group.flavor);
            goal.is_some_and(|goal| group.version < *goal)
                || own.any(|it| Some(&it.template) != group.template.as_ref())
        };
        let had = self.offer.as_ref().map(|last| &last.add_ons);
        let brings_add_ons = !offer.add_ons.is_empty() && had != Some(&offer.add_ons);
        brings_add_ons || self.groups.iter().any(is_moved)
    }

    /// Completes "CLUSTER ...".
    pub(super) fn hindrance(&self, now: Timestamp) -> Option<&'static str> {
        if self.groups.is_empty() {
            Some("has reported no groups")
        } else if self.stopped {
            Some("is paused")
        } else {
            (!window::is_open(&self.windows, now)).then_some("waits for its maintenance window")
        }
    }
}
