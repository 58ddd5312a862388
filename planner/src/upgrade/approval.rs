//! Approval. It lists steps rather than a digest of the plan, so it stays good as they get done.

use refit_crds::upgrade::{Approval, ApprovedStep, Unapproved, Wait};

use super::{Input, PlannedStep, wait::wait};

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

fn covers(approved: &ApprovedStep, step: &ApprovedStep) -> bool {
    let template_id = approved.template_id.clone().or(step.template_id.clone());
    ApprovedStep {
        template_id,
        ..approved.clone()
    } == *step
}

/// Asking for a rollback, or approving a refresh, is an approval in itself.
fn needs_approval(input: Input, step: &PlannedStep) -> bool {
    let refresh = input
        .spec
        .approved_templates
        .get(&step.group.name)
        .is_some_and(|name| name == step.image.name);
    !(step.goes_back() || (refresh && step.from == step.to))
}

pub fn missing(input: Input, steps: &[PlannedStep]) -> Option<Unapproved> {
    let spec = input.spec;
    let steps: Vec<_> = steps
        .iter()
        .filter(|step| needs_approval(input, step))
        .map(describe)
        .collect();
    let mut approved = spec.approved_plan.iter();
    let in_order = steps
        .iter()
        .all(|step| approved.any(|approved| covers(approved, step)));
    let lacks_own = |step: &&ApprovedStep| {
        spec.group(&step.group)
            .is_some_and(|group| group.approval == Some(Approval::Manual))
            && !spec
                .approved_group_steps
                .iter()
                .any(|approved| covers(approved, step))
    };
    let groups = steps.iter().filter(lacks_own).cloned().collect();
    let plan = if spec.approval == Approval::Manual && !in_order {
        steps
    } else {
        Vec::new()
    };
    Some(Unapproved { plan, groups }).filter(|unapproved| *unapproved != Unapproved::default())
}

/// The approval that the first of `steps` waits for.
pub fn wait_for(input: Input, steps: &[PlannedStep]) -> Option<Wait> {
    let first = steps.first().filter(|step| needs_approval(input, step))?;
    let (unapproved, cluster, group) = (
        missing(input, steps)?,
        &input.spec.cluster_name,
        &first.group.name,
    );
    let (subject, message) = match (
        unapproved.plan.is_empty(),
        input.spec.approved_plan.is_empty(),
    ) {
        (false, true) => (
            cluster,
            format!("the plan needs approval: run `refit approve {cluster}`"),
        ),
        (false, false) => (
            cluster,
            format!("the plan is not the one that was approved: run `refit approve {cluster}`"),
        ),
        _ if unapproved.groups.contains(&describe(first)) => (
            group,
            format!("{group} needs approval: run `refit approve {cluster} --group {group}`"),
        ),
        _ => return None,
    };
    Some(wait("AwaitingApproval", subject, message, None))
}
