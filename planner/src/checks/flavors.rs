//! A group that runs an image of another kind (GPU, Windows, arm64) never gets the map's plain one unasked.

use std::collections::BTreeSet;

use refit_crds::{
    finding::Finding,
    history::PastStep,
    provider::{InfrastructureProvider, TemplateEntry},
    upgrade::Role,
    wording::text,
};

use crate::{
    cluster::{Group, Input, pin},
    findings::Code,
    image::family,
    path::{PlannedStep, history, update},
};

struct Survey<'a> {
    input: Input<'a>,
    provider: &'a InfrastructureProvider,
    /// The families of the images that count as plain.
    plain: BTreeSet<String>,
    /// Those of the cluster's past steps that Refit started.
    own_steps: Vec<PastStep>,
}

pub fn check(input: Input, steps: &[PlannedStep]) -> Vec<Finding> {
    let mut seen = BTreeSet::new();
    let unasked =
        |step: &&PlannedStep| !is_asked_for(input, step) && seen.insert(step.group.name.clone());
    let steps: Vec<_> = steps
        .iter()
        .filter(|step| step.has_image())
        .filter(unasked)
        .collect();
    let Some(provider) = input.provider().filter(|_| !steps.is_empty()) else {
        return Vec::new();
    };
    let survey = Survey::of(input, provider);
    steps
        .into_iter()
        .filter_map(|step| survey.objection(step))
        .collect()
}

fn is_asked_for(input: Input, step: &PlannedStep) -> bool {
    let (group, image) = (step.group, step.image.name);
    let pin = input.spec.pinned_templates.get(&group.name);
    input.spec.flavor_of(&group.name).is_some()
        || pin.is_some_and(|pin| pin.template == image)
        || update::approved(input, group).is_some_and(|name| name == image)
        || input.is_return(group, &step.to, image)
}

/// The entries of the map that name an image, however a machine template spells it.
pub(crate) fn entries_of<'a>(
    provider: &'a InfrastructureProvider,
    image: &str,
) -> Vec<&'a TemplateEntry> {
    let judged = provider.status.iter().flat_map(|status| &status.templates);
    let found = judged.filter(|it| {
        it.found
            .as_ref()
            .is_some_and(|found| found.answers_to(image))
    });
    let mut names: Vec<_> = found.map(|it| it.template.as_str()).collect();
    names.extend([image, image.rsplit('/').next().unwrap_or(image)]);
    let entries = provider.spec.templates.iter();
    entries
        .filter(|it| !pin::is_pin(it) && names.contains(&it.template.as_str()))
        .collect()
}

impl<'a> Survey<'a> {
    fn of(input: Input<'a>, provider: &'a InfrastructureProvider) -> Self {
        let entries = provider
            .spec
            .templates
            .iter()
            .filter(|it| it.flavor.is_none());
        let plain = entries.map(|entry| family(&entry.template)).collect();
        let mut own_steps = history::current(input).steps;
        own_steps.retain(|step| !step.adopted);
        let mut survey = Self {
            own_steps,
            input,
            provider,
            plain,
        };

        // The map may have lost the images that groups still run.
        let unflavored = input
            .snapshot
            .groups()
            .filter(|it| input.spec.flavor_of(&it.name).is_none());
        let is_plain = |group: &&Group| {
            survey
                .running(group)
                .is_some_and(|it| survey.is_plain(group, &it))
        };
        let mut witnesses: Vec<_> = unflavored.clone().filter(is_plain).collect();
        if witnesses.is_empty() {
            witnesses.extend(
                unflavored
                    .clone()
                    .find(|group| survey.running(group).is_some()),
            );
        }
        for group in witnesses {
            let former = group
                .roll
                .as_ref()
                .filter(|it| !it.adopted)
                .map(|it| it.from.image.clone());
            let images = survey.running(group).into_iter().chain(former);
            survey.plain.extend(images.map(|image| family(&image)));
        }
        survey
    }

    /// The image of the nodes that the group relies on.
    fn running(&self, group: &Group) -> Option<String> {
        let snapshot = self.input.snapshot;
        match group.running().map(|roll| &roll.from) {
            None => snapshot.image_of(group),
            Some(from) if from.image.is_empty() => snapshot
                .field(&group.template.sibling(&from.machine_template))?
                .read(),
            Some(from) => Some(from.image.clone()),
        }
    }

    fn is_plain(&self, group: &Group, image: &str) -> bool {
        let entries = entries_of(self.provider, image);
        if !entries.is_empty() {
            return entries.iter().any(|entry| entry.flavor.is_none());
        }
        let was_given_by_refit = || {
            let mut past = self.own_steps.iter();
            past.any(|step| step.group == group.name && step.template == image)
        };
        self.plain.contains(&family(image)) || was_given_by_refit()
    }

    /// Its image was compared before the control plane's step, and that image may have no other trace now.
    fn is_catching_up(&self, group: &Group) -> bool {
        let control_plane = &self.input.snapshot.control_plane;
        let was_rolled = control_plane
            .roll
            .as_ref()
            .is_some_and(|roll| !roll.adopted);
        // Someone else's rollout takes the place of that record.
        let left_it_behind = |step: &PastStep| {
            step.role == Role::ControlPlane && (&step.from..&step.to).contains(&&group.version)
        };
        let was_rolled = was_rolled || self.own_steps.iter().any(left_it_behind);
        group.role == Role::Worker && was_rolled && group.version < control_plane.version
    }

    fn objection(&self, step: &PlannedStep) -> Option<Finding> {
        let (group, plain) = (step.group, step.image.name);
        let image = self
            .running(group)
            .filter(|it| !step.image.answers_to(it))?;
        let entries = entries_of(self.provider, &image);
        let field = self.input.snapshot.field(&group.template);
        let is_windows = entries.is_empty() && field.is_some_and(|it| it.is_for_windows());
        if !is_windows && self.is_plain(group, &image) {
            return None;
        }
        let name = &group.name;
        let (kind, remedy) = match entries.iter().find_map(|it| it.flavor.as_ref()) {
            Some(flavor) => (
                text!("of the flavor {flavor}", flavor),
                text!(
                    "Add {{name: {name}, flavor: {flavor}}} to spec.groups.",
                    name,
                    flavor
                ),
            ),
            None if !is_windows && self.is_catching_up(group) => return None,
            None => (
                if is_windows {
                    text!("for Windows")
                } else {
                    text!("unlike the other groups' and the map's")
                },
                text!(
                    "Map its images under a flavor, and give the group that flavor in spec.groups."
                ),
            ),
        };
        let message = text!(
            "{name} runs {image}, an image {kind}, and would get the plain {plain}",
            name,
            image,
            kind,
            plain
        );
        let remedy = text!(
            "{remedy} If the plain one is right, accept this finding in spec.acceptedFindings.",
            remedy
        );
        Some(Code::FlavorNeeded.blocker(name, message, remedy))
    }
}
