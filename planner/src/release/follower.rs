//! A cluster that follows a channel, as much of it as a release needs.

use std::collections::BTreeMap;

use jiff::Timestamp;
use kube::ResourceExt;
use refit_crds::{
    condition::{self, STALLED},
    release::{FollowedRelease, Offer, PlatformRelease},
    upgrade::{ClusterUpgrade, Phase, Window},
    version::{Target, Version},
};

use crate::admit::window;

#[derive(Clone, Debug, PartialEq)]
pub struct Follower {
    /// The ClusterUpgrade's namespace and name.
    pub namespace: String,
    pub name: String,
    /// The Cluster, as namespace/name.
    pub cluster: String,
    pub channel: String,
    pub labels: BTreeMap<String, String>,
    pub(super) blocker: Option<String>,
    pub(super) at_full_strength: bool,
    offer: Option<Offer>,
    reported: Option<FollowedRelease>,
    target: Target,
    /// Of each group.
    versions: Vec<Version>,
    stopped: bool,
    windows: Vec<Window>,
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Progress<'a> {
    Waiting,
    Upgrading,
    Failed(&'a str),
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
        Some(Self {
            cluster: format!("{namespace}/{}", upgrade.spec.cluster_name),
            namespace,
            name: upgrade.name_any(),
            channel,
            labels: upgrade.labels().clone(),
            blocker: condition::find(&status.conditions, STALLED)
                .map(|stalled| stalled.message.clone()),
            at_full_strength: status
                .groups
                .iter()
                .all(|group| group.up_to_date >= group.replicas),
            offer: upgrade.offer(),
            reported: status.release,
            target: upgrade.spec.version.clone(),
            versions: status
                .groups
                .into_iter()
                .map(|group| group.version)
                .collect(),
            stopped: upgrade.spec.suspend || status.phase == Phase::Paused,
            windows: upgrade.spec.windows.clone(),
        })
    }

    pub(super) fn progress(&self, release: &PlatformRelease) -> Progress<'_> {
        if self.offer.as_ref() != Some(&release.offer(&self.channel)) {
            return Progress::Waiting;
        }
        // Until the status names this release, it speaks of the last.
        let is_this = |it: &&FollowedRelease| {
            it.name == release.name_any() && it.version == release.spec.version
        };
        match (
            self.reported.as_ref().filter(is_this).map(|it| &it.arrived),
            &self.blocker,
        ) {
            (Some(Some(arrived)), _) => Progress::Done(arrived.0),
            (Some(None), Some(cause)) => Progress::Failed(cause),
            _ => Progress::Upgrading,
        }
    }

    /// Whether the release would have it replace any node. A cluster that has not reported yet might.
    pub(super) fn is_moved_by(&self, release: &PlatformRelease) -> bool {
        let offer = release.offer(&self.channel);
        let Some(running) = self.versions.iter().max() else {
            return true;
        };
        let goal = match &self.target {
            Target::Exact(version) => Some(version),
            Target::Minor(minor) => offer.patch_of(*minor),
            Target::Automatic => offer.patch_of(offer.automatic_version.max(running.minor())),
        };
        goal.is_some_and(|goal| self.versions.iter().any(|version| version < goal))
    }

    /// Completes "CLUSTER ...".
    pub(super) fn hindrance(&self, now: Timestamp) -> Option<&'static str> {
        if self.versions.is_empty() {
            Some("has reported no groups")
        } else if self.stopped {
            Some("is paused")
        } else {
            (!window::is_open(&self.windows, now)).then_some("waits for its maintenance window")
        }
    }
}
