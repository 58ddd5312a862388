//! A group's base: the machine template that the user owns, and that Refit's copies follow.

use refit_crds::{capi::ObjectRef, finding::Finding, version::Version, wording::text};
use serde_json::Value;

use crate::{
    cluster::{Group, Input},
    copy,
    findings::Code,
    image::Image,
};

/// Whether a copy with this spec would differ from the machine template `present`. Without a base
/// it never does, but for its image.
pub fn differs(
    input: Input,
    group: &Group,
    present: &ObjectRef,
    version: &Version,
    spec: &Value,
) -> bool {
    let stored = input.snapshot.templates.get(present);
    let Some(stored) = stored.filter(|_| input.snapshot.base_of(input.spec, group).is_some())
    else {
        return false;
    };
    let spec = copy::untracked(spec.clone());
    // A webhook may have added to the copy, so its name counts as well as its content.
    let is_that_copy = copy::name(&input.spec.cluster_name, group, version, &spec) == present.name;
    !is_that_copy && copy::untracked(stored["spec"].clone()) != spec
}

/// The image in a machine template, by the name that the map, the last roll or the platform has for it.
pub fn image_in<'a>(
    input: Input<'a>,
    group: &'a Group,
    template: &ObjectRef,
) -> Result<Image<'a>, Finding> {
    let field = input.snapshot.field(template);
    let holds = |image: &Image| field.as_ref().is_some_and(|field| field.holds(*image));
    let provider = input.provider().into_iter();
    let entries = provider.clone().flat_map(|it| &it.spec.templates);
    let ends = group.roll.iter().flat_map(|roll| [&roll.to, &roll.from]);
    let names = entries
        .map(|entry| &entry.template)
        .chain(ends.map(|end| &end.image));
    let listed = provider
        .flat_map(|it| &it.status)
        .flat_map(|it| &it.inventory);
    let listed = listed.map(|found| Image {
        name: &found.name,
        found: Some(found),
        fields: None,
    });
    let mut known = names.map(|name| input.image(name)).chain(listed);
    known.find(holds).ok_or_else(|| {
        let (name, version) = (&group.name, &group.version);
        let message = text!(
            "{name} has another base, and the image that it runs is neither mapped nor listed",
            name
        );
        Code::TemplateNotMapped.blocker(
            version,
            message,
            text!("Add that image to the map for {version}.", version),
        )
    })
}

/// Where `groups[].machineTemplate` is given and has no effect.
pub fn ignored(input: Input<'_>) -> impl Iterator<Item = Finding> {
    input.snapshot.groups().filter_map(move |group| {
        let name = input.spec.group(&group.name)?.machine_template.as_ref()?;
        let message = text!(
            "{group} takes its machines from its class or its pool, and not from {name}",
            group = group.name,
            name
        );
        let remedy = text!(
            "Remove the group's machineTemplate, and change the topology or the pool instead."
        );
        let is_ignored = input.snapshot.base_of(input.spec, group).is_none();
        is_ignored.then(|| Code::MachineTemplateUnused.warning(name, message, remedy))
    })
}
