//! What every part of the upgrade's planner is given.

use jiff::Timestamp;
use refit_crds::{
    provider::InfrastructureProvider,
    upgrade::{ClusterUpgrade, UpgradeSpec},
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
