//! One step: a group, a version, and the machine template that goes with it.

use refit_crds::{
    capi::ObjectRef,
    finding::Finding,
    version::Version,
    wording::{ToText, text},
};
use serde_json::Value;

use super::{barred, suffix, update::Update};
use crate::{
    choice::Choice,
    cluster::{Group, Input, Rollout},
    findings::Code,
    image::Image,
};

#[derive(Clone, Debug)]
pub struct PlannedStep<'a> {
    pub group: &'a Group,
    pub from: Version,
    pub to: Version,
    pub image: Image<'a>,
    pub template: NewTemplate,
    pub in_place: bool,
}

/// What becomes of the group's machine template.
#[derive(Clone, Debug, PartialEq)]
pub enum NewTemplate {
    /// A blocker stands in the step's way.
    Blocked,
    /// It stays, and the step's image has no name.
    Kept,
    /// A copy with this spec takes its place.
    Copy(Value),
}

impl PlannedStep<'_> {
    pub fn has_image(&self) -> bool {
        !self.image.name.is_empty()
    }

    pub fn goes_back(&self) -> bool {
        self.to.minor() < self.from.minor()
    }

    /// Whether a rollback has asked for it, by a minor or within one.
    pub fn is_way_back(&self, input: Input) -> bool {
        self.goes_back() || input.is_return(self.group, &self.to, self.image.name)
    }
}

#[derive(Default)]
pub struct Path<'a> {
    /// The control plane's version at the end.
    pub goal: Option<Version>,
    /// The steps up to the first one that has no template.
    pub steps: Vec<PlannedStep<'a>>,
    pub updates: Vec<Update<'a>>,
    pub findings: Vec<Finding>,
    /// Whether `steps` stops short of the target.
    pub broken: bool,
}

impl Path<'_> {
    pub fn stop(&mut self, blocker: Finding) {
        self.findings.push(blocker);
        self.broken = true;
    }

    pub fn has_step_of(&self, group: &Group) -> bool {
        self.steps.iter().any(|step| step.group.is(group))
    }
}

pub fn image_of<'a>(choice: &Choice<'a>) -> Image<'a> {
    Image {
        name: choice.name(),
        found: choice.found(),
        fields: Some(&choice.entry.fields),
    }
}

/// Without a `choice`, the group keeps its machine template.
pub fn plan_step<'a>(
    input: Input<'a>,
    group: &'a Group,
    from: Version,
    to: Version,
    choice: Option<&Choice<'a>>,
) -> (PlannedStep<'a>, Vec<Finding>) {
    let image = choice.map(image_of).unwrap_or_default();
    let in_place = input.in_place() && (choice.is_none() || group.has_refit_machines());
    let step = PlannedStep {
        group,
        from,
        to,
        image,
        template: NewTemplate::Kept,
        in_place,
    };
    let (step, mut findings) = complete(input, step);
    findings.extend(suffix::of_step(group, &step.to));
    findings.splice(..0, choice.into_iter().flat_map(Choice::findings));
    blocked_by(step, findings)
}

/// A step to the group's base, with the version and the image that it has. Only new nodes can have another size.
pub fn plan_rebase<'a>(
    input: Input<'a>,
    group: &'a Group,
    version: &Version,
    image: Image<'a>,
) -> (PlannedStep<'a>, Vec<Finding>) {
    let (from, to) = (version.clone(), version.clone());
    let step = PlannedStep {
        group,
        from,
        to,
        image,
        template: NewTemplate::Kept,
        in_place: false,
    };
    let (step, findings) = complete(input, step);
    blocked_by(step, findings)
}

/// Gives the step its machine template.
fn complete<'a>(input: Input<'a>, mut step: PlannedStep<'a>) -> (PlannedStep<'a>, Vec<Finding>) {
    let (group, mut findings) = (step.group, Vec::new());
    if step.has_image() || !step.in_place {
        findings.extend(barred::finding(input, group, step.image, &step.to));
    }
    if step.has_image() {
        let base = input
            .snapshot
            .base_of(input.spec, group)
            .filter(|_| !step.in_place);
        let source = base.as_ref().unwrap_or(&group.template);
        let field = input.snapshot.field(source);
        let field = field.ok_or_else(|| template_missing(input, group, source));
        match field.and_then(|field| field.rotate(step.image)) {
            Ok(rotated) => {
                findings.extend(rotated.warnings);
                step.template = NewTemplate::Copy(rotated.spec);
            }
            Err(finding) => {
                findings.push(excused_offline(input, finding));
                step.template = NewTemplate::Blocked;
            }
        }
    }
    if !step.in_place {
        findings.extend(unguarded(group));
    }
    (step, findings)
}

fn blocked_by(
    mut step: PlannedStep<'_>,
    findings: Vec<Finding>,
) -> (PlannedStep<'_>, Vec<Finding>) {
    if findings.iter().any(Finding::blocks) {
        step.template = NewTemplate::Blocked;
    }
    (step, findings)
}

fn unguarded(group: &Group) -> Option<Finding> {
    let (cause, remedy) = match group.rollout {
        _ if group.replicas == 0 => return None,
        Rollout::Hosted => return None,
        Rollout::Paced if group.surge() > 0 => return None,
        Rollout::Paced => (
            "maxSurge 0".to_text(),
            text!("Set maxSurge to 1 if the platform has room for one more machine."),
        ),
        Rollout::OnDelete => (
            text!("the OnDelete strategy"),
            text!("Delete one Machine first, and see its replacement pass."),
        ),
        Rollout::ByProvider => (
            text!("its provider's own rollout"),
            text!("Try the template in a MachineDeployment first."),
        ),
    };
    let name = &group.name;
    let message = text!(
        "with {cause}, {name} loses an old node before the first new one can be checked",
        cause,
        name
    );
    Some(Code::UnguardedRollout.warning(name, message, remedy))
}

pub fn template_missing(input: Input, group: &Group, template: &ObjectRef) -> Finding {
    let ObjectRef { kind, name, .. } = template;
    if !input.snapshot.is_live() {
        let message = text!("{kind} {name} is not among the files", kind, name);
        return Code::NotChecked.info(
            name,
            message,
            text!("Add it to have its image field checked."),
        );
    }
    let message = text!(
        "{group} refers to {kind} {name}, which does not exist",
        group = group.name,
        kind,
        name
    );
    let remedy = text!("Create it again, or point the group at another one.");
    Code::MachineTemplateMissing.blocker(name, message, remedy)
}

/// An id comes from the platform, which files alone cannot ask.
pub fn excused_offline(input: Input, finding: Finding) -> Finding {
    if input.snapshot.is_live() || finding.code != Code::ImageIdUnknown.name() {
        return finding;
    }
    Code::NotChecked.info(
        &finding.subject,
        finding.message_text(),
        text!("Plan against the live cluster."),
    )
}
