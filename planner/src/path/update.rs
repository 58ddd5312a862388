//! A new patch or image of the minor that a group runs. Its entry in the map starts nothing by itself.

use refit_crds::{finding::Finding, upgrade::TemplateRefresh, version::Version, wording::text};

use super::channel;
use crate::{
    cluster::{Group, Input},
    findings::Code,
};

/// An update that waits for approval.
pub struct Update<'a> {
    pub group: &'a Group,
    /// What `spec.approvedTemplates` has to say.
    pub name: String,
    /// Absent where only the image is new.
    pub patch: Option<Version>,
}

/// What an approval names: the image, or the version where nodes have none.
pub fn name(image: &str, version: &Version) -> String {
    match image {
        "" => version.to_string(),
        image => image.into(),
    }
}

pub fn approved<'a>(input: Input<'a>, group: &Group) -> Option<&'a String> {
    input.spec.approved_templates.get(&group.name)
}

pub fn takes_patches(input: Input) -> bool {
    input.spec.template_refresh == TemplateRefresh::Automatic
}

/// Whether the group is to take another image of the version that it has.
pub fn takes_image(input: Input, group: &Group, version: &Version, image: &str) -> bool {
    let pin = input.spec.pinned_templates.get(&group.name);
    let is_pinned = pin.is_some_and(|pin| pin.template == image);
    // In a channel, the map's images would reach every wave at once.
    let is_automatic = match input.spec.channel.is_some() && !is_pinned {
        true => channel::names_image(input, version, image),
        false => takes_patches(input),
    };
    // Those who upgrade in place have not agreed to lose their nodes to a refresh.
    let replaces_unasked = input.in_place() && !group.has_refit_machines();
    (is_automatic && !replaces_unasked) || approved(input, group).is_some_and(|name| name == image)
}

pub fn patch_available(input: Input, group: &Group, patch: &Version) -> Finding {
    let (name, present, cluster) = (&group.name, &group.version, input.cluster_arguments());
    let message = text!(
        "{name} runs {present}, and {patch} is available",
        name,
        present,
        patch
    );
    Code::PatchAvailable.info(
        name,
        message,
        text!(
            "Run `refit approve {cluster}`, or state {patch}.",
            cluster,
            patch
        ),
    )
}

pub fn template_outdated(input: Input, group: &Group, present: &str, image: &str) -> Finding {
    let (name, cluster) = (&group.name, input.cluster_arguments());
    let message = text!(
        "{name} uses {present}, and the map now gives {image}",
        name,
        present,
        image
    );
    let effect = match input.in_place() && group.has_refit_machines() {
        true => text!("move its template"),
        false => text!("replace its nodes"),
    };
    let remedy = text!(
        "Run `refit approve {cluster} --group {name}` to {effect}.",
        cluster,
        name,
        effect
    );
    Code::TemplateOutdated.warning(name, message, remedy)
}
