//! Moves one group at a time along the map, and notes each step.

use refit_crds::{
    capi::ObjectRef, finding::Finding, provider::InfrastructureProvider, roll::Roll,
    version::Version,
};

use super::{
    base, channel, class,
    pick::{self, Pick},
    step::{
        NewTemplate, Path, PlannedStep, excused_offline, image_of, plan_rebase, plan_step,
        template_missing,
    },
    update::{self, Update},
};
use crate::{
    choice::{Choice, Want},
    cluster::{Group, ImageNeed, Input, Rollout, pin},
    findings::as_warning,
    image::Image,
};

/// Where a group stands at some point of the walk.
pub struct Position<'a> {
    pub group: &'a Group,
    pub version: Version,
    /// The running roll, if the group is planned as it stood before that.
    rewound: Option<&'a Roll>,
    has_moved: bool,
}

impl<'a> Position<'a> {
    pub fn of(group: &'a Group) -> Self {
        Self {
            group,
            version: group.version.clone(),
            rewound: None,
            has_moved: false,
        }
    }

    /// Where the group stood before its running roll.
    pub fn before_roll(group: &'a Group) -> Self {
        let Some(roll) = group.running() else {
            return Self::of(group);
        };
        Self {
            version: roll.from.version.clone(),
            rewound: Some(roll),
            ..Self::of(group)
        }
    }

    fn template(&self) -> ObjectRef {
        let template = &self.group.template;
        self.rewound.map_or(template.clone(), |roll| {
            template.sibling(&roll.from.machine_template)
        })
    }

    fn has_image(&self, input: Input, image: Image) -> bool {
        match self.rewound {
            Some(roll) => image.answers_to(&roll.from.image),
            None => input
                .snapshot
                .field(&self.group.template)
                .is_some_and(|field| field.holds(image)),
        }
    }
}

pub struct Walker<'a> {
    pub input: Input<'a>,
    pub provider: &'a InfrastructureProvider,
    pub path: Path<'a>,
}

impl<'a> Walker<'a> {
    fn choose(&self, group: &Group, want: Want) -> Result<Choice<'a>, Finding> {
        pin::choose(self.input.spec, self.provider, &group.name, want)
    }

    pub fn pick(&self, group: &Group, want: Want) -> Result<Pick<'a>, Finding> {
        pick::pick(self.input, group, want)
    }

    pub fn advance(&mut self, position: &mut Position<'a>, want: Want) {
        match self.pick(position.group, want) {
            Ok(pick) => {
                self.path.findings.extend(pick.remark);
                self.step(position, pick.version, pick.choice.as_ref());
            }
            Err(blocker) => self.path.stop(blocker),
        }
    }

    /// The last step of a group: to the target, or to another template of the version that it has.
    /// `offered` is what it could have with approval.
    pub fn arrive(&mut self, position: &mut Position<'a>, want: Want, offered: Want) {
        if !self.has_arrived(position, want) && self.is_asked_for(position, want) {
            return self.advance(position, want);
        }
        if let Some(patch) = self.approved_patch(position, want) {
            return self.advance(position, Want::Exact(patch));
        }
        if position.has_moved {
            return;
        }
        let group = position.group;
        let patch = self
            .pick(group, offered)
            .ok()
            .filter(|pick| pick.version > position.version);
        // Where nothing shows a Machine's image, the end of a refresh could not be told.
        let outdated = match group.rollout {
            Rollout::ByProvider | Rollout::Hosted => None,
            Rollout::Paced | Rollout::OnDelete => self.refresh(position),
        };
        if let Some(pick) = patch {
            let (name, patch) = (pick.name(), Some(pick.version.clone()));
            self.path
                .findings
                .push(update::patch_available(self.input, group, &pick.version));
            self.path.updates.push(Update { group, name, patch });
        } else if let Some((finding, image)) = outdated {
            self.path.findings.push(finding);
            self.path.updates.push(Update {
                group,
                name: image.into(),
                patch: None,
            });
        }
        if !position.has_moved {
            self.rebase(position);
        }
    }

    /// Takes the group to what a rollback within its minor names for it.
    pub fn give_former(&mut self, position: &mut Position<'a>) {
        let former = self.input.former_of(position.group);
        let Some(former) = former.filter(|it| it.kube_version.minor() == position.version.minor())
        else {
            return;
        };
        let has_image = position.has_image(self.input, self.input.image(&former.template));
        if former.kube_version != position.version || !has_image {
            self.advance(position, Want::Exact(&former.kube_version));
        }
    }

    /// Someone has to ask for a later patch of the running minor: by stating it, in a release, or for good.
    fn is_asked_for(&self, position: &Position, want: Want) -> bool {
        position.version.minor() != want.minor()
            || position.has_moved
            || matches!(channel::narrow(self.input, want), Want::Exact(_))
            || update::takes_patches(self.input)
    }

    /// The highest later patch that has been approved, or that the group is rolling to already.
    fn approved_patch(&self, position: &Position<'a>, want: Want) -> Option<&'a Version> {
        let (spec, group) = (&self.provider.spec, position.group);
        let mapped = spec.templates.iter().map(|entry| &entry.kube_version);
        let versions = mapped.chain(spec.sources.iter().map(|entry| &entry.kube_version));
        let want = channel::narrow(self.input, want);
        let is_approved = |version: &&Version| {
            self.pick(group, Want::Exact(version)).is_ok_and(|pick| {
                update::approved(self.input, group) == Some(&pick.name())
                    || position
                        .rewound
                        .is_some_and(|roll| roll.to.version == **version)
            })
        };
        // A group that needs no image can follow the control plane to a patch that the map lacks.
        let versions = versions.chain([&self.input.snapshot.control_plane.version, &group.version]);
        let later =
            versions.filter(|version| **version > position.version && want.accepts(version));
        later.filter(is_approved).max()
    }

    /// A running version is never lowered unasked.
    fn has_arrived(&self, position: &Position, want: Want) -> bool {
        let at = &position.version;
        match (want, channel::narrow(self.input, want)) {
            (Want::Exact(version), _) => version == at,
            _ if at.minor() != want.minor() => false,
            // A release's patch is due even if the map lacks it.
            (_, Want::Exact(patch)) => patch <= at,
            _ => !self
                .pick(position.group, want)
                .is_ok_and(|pick| pick.version > *at),
        }
    }

    /// Takes the map's image if that is wanted. Otherwise it gives the image that waits for approval.
    fn refresh(&mut self, position: &mut Position<'a>) -> Option<(Finding, &'a str)> {
        let (input, group) = (self.input, position.group);
        let need = input.image_need(group);
        let choice = match self.choose(group, Want::Exact(&position.version)) {
            _ if need == ImageNeed::Unused => return None,
            Ok(choice) => choice,
            Err(_) if input.takes_sources() || need == ImageNeed::Optional => return None,
            Err(finding) => {
                self.warn(finding);
                return None;
            }
        };
        let image = image_of(&choice);
        let Some(field) = input.snapshot.field(&group.template) else {
            self.warn(template_missing(input, group, &group.template));
            return None;
        };
        let has_image = position.has_image(input, image);
        if !has_image && update::takes_image(input, group, &position.version, image.name) {
            self.step(position, position.version.clone(), Some(&choice));
            return None;
        }
        choice
            .findings()
            .into_iter()
            .for_each(|finding| self.warn(finding));
        if has_image {
            return None;
        }
        if let Err(finding) = field.rotate(image) {
            self.warn(excused_offline(input, finding));
            return None;
        }
        let present = field.read().unwrap_or_default();
        Some((
            update::template_outdated(input, group, &present, image.name),
            image.name,
        ))
    }

    /// Follows a change of the group's base.
    fn rebase(&mut self, position: &mut Position<'a>) {
        let (input, group, present) = (self.input, position.group, position.template());
        let base = input.snapshot.base_of(input.spec, group);
        if base.is_none_or(|base| base == present) {
            return;
        }
        let image = match base::image_in(input, group, &present) {
            Ok(image) => image,
            Err(blocker) => return self.path.stop(blocker),
        };
        let (step, findings) = plan_rebase(input, group, &position.version, image);
        let is_due = match &step.template {
            NewTemplate::Copy(spec) => base::differs(input, group, &present, &step.to, spec),
            NewTemplate::Blocked | NewTemplate::Kept => true,
        };
        if is_due {
            self.note(position, step, findings);
        }
    }

    fn warn(&mut self, finding: Finding) {
        self.path.findings.push(as_warning(finding));
    }

    fn step(&mut self, position: &mut Position<'a>, to: Version, choice: Option<&Choice<'a>>) {
        let from = position.version.clone();
        let (mut step, mut findings) = plan_step(self.input, position.group, from, to, choice);
        if let Some(obstacle) = class::obstacle(self.input, &step) {
            if obstacle.blocks() {
                step.template = NewTemplate::Blocked;
            }
            findings.push(obstacle);
        }
        self.note(position, step, findings);
    }

    fn note(&mut self, position: &mut Position, step: PlannedStep<'a>, findings: Vec<Finding>) {
        position.version = step.to.clone();
        position.has_moved = true;
        self.path.findings.extend(findings);
        if !self.path.broken {
            self.path.steps.push(step);
        }
    }
}
