//! Approval. It lists steps rather than a digest of the plan, so it stays good as they get done. It
//! is good for one attempt: a step that has been taken back or rolled back needs a new one.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use refit_crds::upgrade::{Approval, ApprovedStep, Unapproved};

use super::policy::Policy;
use crate::{
    cluster::Input,
    path::{PlannedStep, history, update},
    wait::{Reason, Wait},
};

/// When the group last set out for the step's version and image.
fn last_attempt(input: Input, step: &PlannedStep) -> Option<Time> {
    let past = history::current(input).steps.into_iter();
    let past = past.filter(|it| {
        it.group == step.group.name && it.to == step.to && it.template == step.image.name
    });
    let being_taken_back = step.group.running().filter(|roll| {
        let given_up = roll.given_up.as_ref();
        given_up.is_some_and(|it| it.version == step.to && it.image == step.image.name)
    });
    past.map(|it| it.started)
        .chain(being_taken_back.map(|roll| roll.started.clone()))
        .max()
}

fn describe(input: Input, step: &PlannedStep) -> ApprovedStep {
    ApprovedStep {
        group: step.group.name.clone(),
        from: step.from.clone(),
        to: step.to.clone(),
        template: step.image.name.into(),
        template_id: step.image.identity(),
        in_place: step.in_place,
        repeats: last_attempt(input, step),
    }
}

fn covers(approved: &ApprovedStep, step: &ApprovedStep) -> bool {
    let is_unused = approved.repeats >= step.repeats;
    let alike = ApprovedStep {
        template_id: approved.template_id.clone().or(step.template_id.clone()),
        repeats: step.repeats.clone(),
        ..approved.clone()
    };
    is_unused && alike == *step
}

/// Asking for a rollback, or approving a patch or an image, is an approval in itself.
fn needs_approval(input: Input, step: &PlannedStep) -> bool {
    let is_approved_update = step.from.minor() == step.to.minor()
        && update::approved(input, step.group) == Some(&update::name(step.image.name, &step.to))
        && last_attempt(input, step).is_none();
    !step.is_way_back(input) && !is_approved_update
}

pub fn is_demanded(input: Input) -> bool {
    input
        .provider()
        .is_some_and(|provider| provider.spec.require_approval)
}

pub fn missing(input: Input, steps: &[PlannedStep]) -> Option<Unapproved> {
    let spec = input.spec;
    let has_own = |step: &&PlannedStep| Policy::for_group(spec, step.group).needs_own_approval;
    let of_plan = spec.approval == Approval::Manual || is_demanded(input);
    // A merge is the approval.
    let steps = steps.iter().filter(|_| !spec.steps_come_from_git());
    let steps = steps.filter(|step| (of_plan || has_own(step)) && needs_approval(input, step));

    let mut groups: Vec<_> = steps
        .clone()
        .filter(has_own)
        .map(|step| describe(input, step))
        .collect();
    groups.retain(|step| {
        !spec
            .approved_group_steps
            .iter()
            .any(|approved| covers(approved, step))
    });
    let mut plan: Vec<_> = steps
        .filter(|_| of_plan)
        .map(|step| describe(input, step))
        .collect();
    let mut approved = spec.approved_plan.iter();
    let is_approved_in_order = plan
        .iter()
        .all(|step| approved.any(|approved| covers(approved, step)));
    if is_approved_in_order {
        plan.clear();
    }
    Some(Unapproved { plan, groups }).filter(|unapproved| *unapproved != Unapproved::default())
}

/// The approval that the first of `steps` waits for.
pub fn wait_for(input: Input, steps: &[PlannedStep]) -> Option<Wait> {
    let first = steps.first().filter(|step| needs_approval(input, step))?;
    let unapproved = missing(input, steps)?;
    let (cluster, group) = (&input.spec.cluster_name, &first.group.name);
    let command = format!("refit approve {cluster}");
    let (subject, message) = if unapproved.plan.is_empty() {
        unapproved
            .groups
            .contains(&describe(input, first))
            .then_some(())?;
        (
            group,
            format!("{group} needs approval: run `{command} --group {group}`"),
        )
    } else if unapproved.plan.iter().any(|step| step.repeats.is_some()) {
        (
            cluster,
            format!("the plan has been tried, and needs a new approval: run `{command}`"),
        )
    } else if input.spec.approved_plan.is_empty() {
        (cluster, format!("the plan needs approval: run `{command}`"))
    } else {
        (
            cluster,
            format!("the plan is not the one that was approved: run `{command}`"),
        )
    };
    Some(Wait::new(Reason::AwaitingApproval, subject, message))
}
