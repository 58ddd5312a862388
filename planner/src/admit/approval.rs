//! Approval. It lists steps rather than a digest of the plan, so it stays good as they get done. It
//! is good for one attempt: a step that has been taken back or rolled back needs a new one.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use refit_crds::logbook::State;
use refit_crds::upgrade::{Approval, ApprovalLevel, ApprovedStep, Unapproved};

use super::policy::Policy;
use crate::{
    cluster::Input,
    path::{
        PlannedStep,
        add_ons::{self, PlannedMove, chart_version},
        history, update,
    },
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
        add_on: false,
        from: step.from.clone(),
        to: step.to.clone(),
        template: step.image.name.into(),
        template_id: step.image.identity(),
        in_place: step.in_place,
        repeats: last_attempt(input, step),
    }
}

pub fn describe_move(planned: &PlannedMove) -> Option<ApprovedStep> {
    Some(ApprovedStep {
        group: planned.add_on.name.clone(),
        add_on: true,
        from: chart_version(&planned.from)?,
        to: chart_version(&planned.to)?,
        template: String::new(),
        template_id: None,
        in_place: false,
        repeats: None,
    })
}

/// The moves that a plan's approval has to list.
fn moves(input: Input, steps: &[PlannedStep]) -> Vec<ApprovedStep> {
    let running = input.snapshot.logbook.open_move();
    let running = running.filter(|entry| entry.state == State::Running);
    let is_to_start = |it: &&PlannedMove| {
        let has_begun =
            running.is_some_and(|entry| entry.name == it.add_on.name && entry.to == it.to);
        !it.is_way_back && !has_begun
    };
    let planned = add_ons::moves(input, steps).list;
    planned
        .iter()
        .filter(is_to_start)
        .filter_map(describe_move)
        .collect()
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

/// Who has asked for the whole plan to be approved.
pub fn level_of_plan(input: Input) -> ApprovalLevel {
    match is_demanded(input) {
        true => ApprovalLevel::Platform,
        false => ApprovalLevel::Cluster,
    }
}

pub fn missing(input: Input, steps: &[PlannedStep]) -> Option<Unapproved> {
    let spec = input.spec;
    let has_own = |step: &&PlannedStep| Policy::for_group(spec, step.group).needs_own_approval;
    let of_plan = spec.approval == Approval::Manual || is_demanded(input);
    // A merge is the approval.
    let moves = match of_plan && !spec.steps_come_from_git() {
        true => moves(input, steps),
        false => Vec::new(),
    };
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
    let are_moves_approved = moves.iter().all(|it| spec.approved_plan.contains(it));
    plan.extend(moves);
    if is_approved_in_order && are_moves_approved {
        plan.clear();
    }
    Some(Unapproved { plan, groups }).filter(|unapproved| *unapproved != Unapproved::default())
}

/// The approval that the first of `steps` waits for.
pub fn wait_for(input: Input, steps: &[PlannedStep]) -> Option<Wait> {
    let first = steps.first().filter(|step| needs_approval(input, step))?;
    let unapproved = missing(input, steps)?;
    let (cluster, group) = (&input.spec.cluster_name, &first.group.name);
    let of_group = || {
        let message =
            format!("{group} needs approval: run `refit approve {cluster} --group {group}`");
        let is_lacking = unapproved.groups.contains(&describe(input, first));
        is_lacking.then(|| Wait::new(Reason::AwaitingApproval, group, message))
    };
    wait_for_plan(input, &unapproved).or_else(of_group)
}

pub fn wait_for_plan(input: Input, unapproved: &Unapproved) -> Option<Wait> {
    let cluster = &input.spec.cluster_name;
    let cause = if unapproved.plan.is_empty() {
        return None;
    } else if unapproved.plan.iter().any(|step| step.repeats.is_some()) {
        "has been tried, and needs a new approval"
    } else if input.spec.approved_plan.is_empty() {
        "needs approval"
    } else {
        "is not the one that was approved"
    };
    let message = format!("the plan {cause}: run `refit approve {cluster}`");
    Some(Wait::new(Reason::AwaitingApproval, cluster, message))
}
