//! Approval. It lists steps rather than a digest of the plan, so it stays good as they get done.

use refit_crds::upgrade::{Approval, ApprovedStep, Unapproved};

use super::policy::Policy;
use crate::{
    cluster::Input,
    path::PlannedStep,
    wait::{Reason, Wait},
};

fn describe(step: &PlannedStep) -> ApprovedStep {
    ApprovedStep {
        group: step.group.name.clone(),
        from: step.from.clone(),
        to: step.to.clone(),
        template: step.image.name.into(),
        template_id: step.image.identity(),
        in_place: step.in_place,
    }
}

fn covers(approved: &ApprovedStep, step: &PlannedStep) -> bool {
    let step = describe(step);
    let template_id = approved.template_id.clone().or(step.template_id.clone());
    ApprovedStep {
        template_id,
        ..approved.clone()
    } == step
}

/// Asking for a rollback, or approving a refresh, is an approval in itself.
fn needs_approval(input: Input, step: &PlannedStep) -> bool {
    let approved = input.spec.approved_templates.get(&step.group.name);
    let is_approved_refresh =
        step.from == step.to && approved.is_some_and(|name| name == step.image.name);
    !step.goes_back() && !is_approved_refresh
}

pub fn missing(input: Input, steps: &[PlannedStep]) -> Option<Unapproved> {
    let spec = input.spec;
    let steps = steps.iter().filter(|step| needs_approval(input, step));
    let lacks_own = |step: &&PlannedStep| {
        let mut approved = spec.approved_group_steps.iter();
        Policy::for_group(spec, step.group).needs_own_approval
            && !approved.any(|approved| covers(approved, step))
    };
    let mut unapproved = Unapproved {
        groups: steps.clone().filter(lacks_own).map(describe).collect(),
        plan: Vec::new(),
    };
    let mut approved = spec.approved_plan.iter();
    let is_approved_in_order = steps
        .clone()
        .all(|step| approved.any(|approved| covers(approved, step)));
    if spec.approval == Approval::Manual && !is_approved_in_order {
        unapproved.plan = steps.map(describe).collect();
    }
    Some(unapproved).filter(|unapproved| *unapproved != Unapproved::default())
}

/// The approval that the first of `steps` waits for.
pub fn wait_for(input: Input, steps: &[PlannedStep]) -> Option<Wait> {
    let first = steps.first().filter(|step| needs_approval(input, step))?;
    let unapproved = missing(input, steps)?;
    let (cluster, group) = (&input.spec.cluster_name, &first.group.name);
    let command = format!("refit approve {cluster}");
    let (subject, message) = if unapproved.plan.is_empty() {
        unapproved.groups.contains(&describe(first)).then_some(())?;
        (
            group,
            format!("{group} needs approval: run `{command} --group {group}`"),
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
