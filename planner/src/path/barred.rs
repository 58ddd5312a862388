//! An image that has failed in this cluster is not tried again until something has changed.

use refit_crds::{
    finding::Finding,
    roll::Evidence,
    version::Version,
    wording::{Text, text},
};
use serde_json::json;

use super::update;
use crate::{
    cluster::{Group, Input},
    digest::short_digest,
    findings::Code,
    image::Image,
};

/// A digest of the image, and of all that decides whether it fails in the group.
pub fn circumstances(input: Input, group: &Group, image: Image) -> String {
    let spec = input.spec;
    let canary = spec.canary_of(&group.name, group.role);
    let checks = json!([
        canary,
        spec.node_agent,
        spec.step_deadline_seconds,
        spec.retry
    ]);
    let mut all = vec![json!(image.name), json!(image.identity()), checks];
    let base = input.snapshot.base_of(spec, group);
    all.extend(base.and_then(|base| Some(input.snapshot.templates.get(&base)?["spec"].clone())));
    short_digest(&all.into())
}

/// What the group's last roll has seen of its image, unless the circumstances have changed since.
pub fn evidence<'a>(input: Input, group: &'a Group) -> Option<&'a Evidence> {
    let evidence = group.roll.as_ref()?.evidence.as_ref()?;
    let image = Image::named(&evidence.image, input.provider());
    (evidence.circumstances == circumstances(input, group, image)).then_some(evidence)
}

/// Whether the group ran that image before its last roll. A failure then speaks of its base.
pub fn has_run(input: Input, group: &Group, image: &str) -> bool {
    let origin = group.roll.as_ref().map(|roll| &roll.from.image);
    origin.is_some_and(|origin| input.image(image).answers_to(origin))
}

/// Why `taker` may not take the image, or without one the version.
pub fn finding(input: Input, taker: &Group, image: Image, to: &Version) -> Option<Finding> {
    let is_witness = |group: &&Group| group.is(taker) || !has_run(input, group, image.name);
    input
        .snapshot
        .groups()
        .filter(|group| group.roll.as_ref().is_some_and(|it| it.given_up.is_some()))
        .filter(is_witness)
        .find_map(|group| {
            let given_up = group.roll.as_ref()?.given_up.as_ref()?;
            let is_other_version = image.name.is_empty() && given_up.version != *to;
            if is_other_version || *given_up.barred.as_ref()? != circumstances(input, group, image)
            {
                return None;
            }
            let (name, cluster) = (update::name(image.name, to), input.cluster_arguments());
            let message = text!(
                "{group} was put back because {name} failed: {cause}",
                group = group.name,
                name,
                cause = Text::stored(&given_up.cause, given_up.wording.as_ref())
            );
            let remedy = text!(
                "Map another image, or run `refit retry {cluster}`.",
                cluster
            );
            Some(Code::ImageFailed.blocker(name, message, remedy))
        })
}
