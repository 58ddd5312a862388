//! What every part of the upgrade's planner is given.

use jiff::Timestamp;
use refit_crds::{
    provider::InfrastructureProvider,
    upgrade::{ClusterUpgrade, GivenUpTarget, Pin, Rollback, UpgradeSpec},
    version::{Target, Version},
};

use super::{group::Group, snapshot::Snapshot};
use crate::image::Image;

#[derive(Clone, Copy)]
pub struct Input<'a> {
    pub upgrade: &'a ClusterUpgrade,
    pub spec: &'a UpgradeSpec,
    pub snapshot: &'a Snapshot,
    pub now: Timestamp,
}

impl<'a> Input<'a> {
    pub fn new(upgrade: &'a ClusterUpgrade, snapshot: &'a Snapshot, now: Timestamp) -> Self {
        let spec = &upgrade.spec;
        Self {
            upgrade,
            spec,
            snapshot,
            now,
        }
    }

    pub fn provider(self) -> Option<&'a InfrastructureProvider> {
        self.snapshot.provider.as_ref().ok()
    }

    /// The image of that name in the provider's map.
    pub fn image(self, name: &'a str) -> Image<'a> {
        Image::named(name, self.provider())
    }

    /// The version to go to: the stated one, unless a rollback has taken its place.
    pub fn target(self) -> &'a Target {
        let return_to = self.upgrade.given_up().and_then(|it| it.return_to.as_ref());
        return_to.unwrap_or(&self.spec.version)
    }

    /// The request to go back a minor. It lasts while Git catches up with a rollback that is under way.
    pub fn rollback(self) -> Option<&'a Rollback> {
        let requested = self
            .spec
            .given_up
            .as_ref()
            .and_then(|it| it.rollback.as_ref());
        requested.or(self.spec.rollback.as_ref())
    }

    /// The abort, or the rollback within a minor, that keeps the cluster from any target.
    pub fn standstill(self) -> Option<&'a GivenUpTarget> {
        // A topology's workers have to follow its version before the ClusterUpgrade can go.
        let must_go_on = self.is_being_deleted() && self.snapshot.topology.is_some();
        self.upgrade
            .given_up()
            .filter(|it| it.return_to.is_none() && !must_go_on)
    }

    /// What a rollback within a minor has the group return to.
    pub fn former_of(self, group: &Group) -> Option<&'a Pin> {
        self.standstill()?.templates.get(&group.name)
    }

    /// Whether this is such a return, and to just what the group had before its last roll.
    pub fn is_return(self, group: &Group, version: &Version, image: &str) -> bool {
        let is_asked = self
            .former_of(group)
            .is_some_and(|it| it.kube_version == *version && it.template == image);
        let origin = group.roll.as_ref().map(|roll| &roll.from);
        is_asked && origin.is_some_and(|from| from.version == *version && from.image == image)
    }

    /// The arguments that name the cluster in a command.
    pub fn cluster_arguments(self) -> String {
        self.upgrade.cluster_arguments()
    }

    pub fn generation(self) -> i64 {
        self.upgrade.metadata.generation.unwrap_or_default()
    }

    pub fn is_being_deleted(self) -> bool {
        self.upgrade.metadata.deletion_timestamp.is_some()
    }

    pub fn has_handoff(self) -> bool {
        self.spec.node_agent.is_some()
    }

    pub fn in_place(self) -> bool {
        self.spec.is_in_place(self.snapshot.is_on_hosts())
    }

    /// Whether the provider's `spec.sources` say which versions there are, instead of its map.
    pub fn takes_sources(self) -> bool {
        self.in_place() || self.snapshot.is_on_hosts()
    }

    /// Listed groups in their order, then the rest by name.
    pub fn ordered_workers(self) -> Vec<&'a Group> {
        let place = |group: &Group| {
            let mut listed = self.spec.groups.iter();
            listed
                .position(|listed| listed.name == group.name)
                .unwrap_or(usize::MAX)
        };
        let mut workers: Vec<_> = self.snapshot.workers.iter().collect();
        workers.sort_by_key(|group| (place(group), &group.name));
        workers
    }
}
