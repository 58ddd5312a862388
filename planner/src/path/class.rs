//! Whether a ClusterClass can give a step its image.

use refit_crds::{finding::Finding, wording::text};

use super::step::PlannedStep;
use crate::{
    cluster::{
        Input, Snapshot,
        class::{Lever, OwnCopy, derived_image},
    },
    findings::Code,
    inventory,
};

pub fn obstacle(input: Input, step: &PlannedStep) -> Option<Finding> {
    let topology = input.snapshot.topology.as_ref()?;
    let (group, (_, class)) = (&step.group.name, topology.class_reference());
    match &topology.way(step.group)?.lever {
        Lever::Derived => lacks_derived_image(input, step),
        Lever::Unknown(why) if step.has_image() => {
            let message = text!(
                "Refit cannot give {group} another image: ClusterClass {class} {why}",
                group,
                class,
                why
            );
            let remedy = text!(
                "Name the variable that holds the image in spec.imageVariable, as NAME or NAME.FIELD. If there \
                is none, add a text variable to the class, and a patch that puts it into the image field."
            );
            Some(Code::ImageFieldUnknown.blocker(class, message, remedy))
        }
        Lever::Unknown(_) | Lever::Variable(_) | Lever::Fixed(_) => None,
    }
}

fn lacks_derived_image(input: Input, step: &PlannedStep) -> Option<Finding> {
    let (topology, provider) = (input.snapshot.topology.as_ref()?, input.provider()?);
    let (class, member) = (topology.class.get()?, topology.member(step.group)?);
    let image_at = |version| derived_image(class, member, &provider.spec, version);
    let (name, to) = (topology.class_reference().1, &step.to);
    let is_new = |image: &String| {
        to.minor() == step.from.minor() || Some(image) != image_at(&step.from).as_ref()
    };
    let Some(image) = image_at(to).filter(is_new) else {
        let message = text!(
            "ClusterClass {name} derives the image of {group} from the version, and has none for {to}",
            name,
            group = step.group.name,
            to
        );
        return Some(Code::TemplateNotMapped.blocker(
            to,
            message,
            text!("Add it to the class, or to the variable that lists its images."),
        ));
    };
    let status = provider
        .status
        .as_ref()
        .filter(|it| inventory::is_complete(it))?;
    status.images_named(&image).is_empty().then(|| {
        let message = text!(
            "ClusterClass {name} gives template {image} for {to}, which is not on the platform",
            name,
            image,
            to
        );
        let finding = Code::TemplateMissing.blocker(
            &image,
            message,
            text!("Upload the template, or state a version that has one."),
        );
        // Other providers look with a login of their own.
        match step.group.has_refit_machines() {
            true => finding,
            false => crate::findings::as_warning(finding),
        }
    })
}

/// Refit's copy of the class, if the cluster is on it or one of the steps will move it there.
pub fn copy_in_need<'a>(snapshot: &'a Snapshot, steps: &[PlannedStep]) -> Option<&'a OwnCopy> {
    let topology = snapshot.topology.as_ref()?;
    let copy = topology.copy.as_ref()?;
    let needs_it = |step: &PlannedStep| {
        let way = topology.way(step.group);
        step.has_image() && way.is_some_and(|way| matches!(way.lever, Lever::Fixed(_)))
    };
    let is_on_it = copy.wanted["metadata"]["name"] == topology.class_reference().1;
    (is_on_it || steps.iter().any(needs_it)).then_some(copy)
}
