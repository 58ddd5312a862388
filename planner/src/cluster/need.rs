//! Whether a group's next version needs an image from the map.

use super::{
    class::Lever,
    group::{Group, Rollout},
    input::Input,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ImageNeed {
    /// The image holds the version.
    Required,
    /// The node gets its version without one, and takes the map's if there is any.
    Optional,
    /// There is no node, or its provider or class finds the image by the version.
    Unused,
}

impl Input<'_> {
    pub fn image_need(self, group: &Group) -> ImageNeed {
        let snapshot = self.snapshot;
        let way = snapshot.topology.as_ref().and_then(|it| it.way(group));
        if group.rollout == Rollout::Hosted || way.is_some_and(|it| it.lever == Lever::Derived) {
            return ImageNeed::Unused;
        }
        if self.spec.flavor_of(&group.name).is_some() {
            return ImageNeed::Required;
        }
        let field = snapshot.field(&group.template);
        if let Some(field) = field.filter(|field| field.is_found_by_version()) {
            let is_pinned = self.spec.pinned_templates.contains_key(&group.name);
            return match is_pinned || field.is_given() {
                true => ImageNeed::Optional,
                false => ImageNeed::Unused,
            };
        }
        let installs = (group.version.distribution().is_some() && !snapshot.is_air_gapped)
            || way.is_some_and(|it| it.installs_version)
            || self.provider().is_some_and(|it| it.spec.version_only);
        match installs {
            true => ImageNeed::Optional,
            false => ImageNeed::Required,
        }
    }
}
