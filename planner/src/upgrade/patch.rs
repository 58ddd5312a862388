//! The writes that move a group to another version and template.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use refit_crds::{
    finding::Finding,
    roll::{GivenUp, InPlace, Restart, Revision, Roll},
    version::Version,
};

use super::{
    Action, Group, GroupPatch, Input, PlannedStep, copy, hold, in_place, path::NewTemplate, report,
    rollback,
};
use crate::findings::Code;

/// How often Refit patches again after someone puts a group back.
const REVERT_LIMIT: u32 = 2;

/// How often the group has been put back under the present spec, counting now.
fn reverts(input: Input, group: &Group) -> u32 {
    let recorded = group
        .roll
        .as_ref()
        .filter(|roll| Some(roll.generation) == input.upgrade.metadata.generation);
    recorded.map_or(0, |roll| roll.reverts + u32::from(group.is_reverted()))
}

pub fn conflict(input: Input, group: &Group) -> Option<Finding> {
    let count = reverts(input, group);
    (count > REVERT_LIMIT).then(|| {
        let owners: Vec<_> = group.rivals.iter().map(|(manager, field)| format!("{manager} owns {field}")).collect();
        let owners = if owners.is_empty() { "no field manager is recorded".into() } else { owners.join(", ") };
        let cluster = &input.spec.cluster_name;
        Code::FieldConflict.blocker(
            &group.name,
            format!("the version or template of {} was put back {count} times: {owners}", group.name),
            format!("Make that tool leave these fields alone, then run `refit pause {cluster}` and `refit resume {cluster}`."),
        )
    })
}

pub fn start(input: Input, step: &PlannedStep, goal: Option<&Version>) -> Vec<Action> {
    let (machine_template, create) = match step.template.clone() {
        NewTemplate::Blocked => return Vec::new(),
        NewTemplate::Kept => (step.group.template.name.clone(), None),
        NewTemplate::Copy(spec) if step.group.is_pool() => {
            let reference = step.group.template.clone();
            let resource_version =
                input.snapshot.templates[&reference]["metadata"]["resourceVersion"].clone();
            (
                reference.name.clone(),
                Some(Action::PatchPool {
                    reference,
                    resource_version,
                    spec,
                }),
            )
        }
        NewTemplate::Copy(spec) => {
            let (name, create) = copy::create(input, step.group, &step.to, spec);
            (name, Some(create))
        }
    };
    let to = Revision {
        version: step.to.clone(),
        machine_template,
        image: step.image.name.into(),
    };
    let in_place = step.in_place.then(|| in_place::record(step.group));
    create
        .into_iter()
        .chain(patch(input, step.group, to, goal, None, in_place))
        .collect()
}

/// Repeats the patch of a running roll, which someone has undone.
pub fn repeat(input: Input, group: &Group, roll: &Roll) -> Vec<Action> {
    patch(
        input,
        group,
        roll.to.clone(),
        Some(&roll.goal),
        None,
        roll.in_place.clone(),
    )
}

/// Gives the group the version and template that it had before its running roll.
pub fn take_back(
    input: Input,
    group: &Group,
    roll: &Roll,
    goal: Option<&Version>,
    given_up: GivenUp,
) -> Vec<Action> {
    patch(input, group, roll.from.clone(), goal, Some(given_up), None)
}

/// Places the hold, then moves the group to `to` in one write.
fn patch(
    input: Input,
    group: &Group,
    to: Revision,
    goal: Option<&Version>,
    given_up: Option<GivenUp>,
    in_place: Option<InPlace>,
) -> Vec<Action> {
    let running = group.running();
    let present = || Revision {
        version: group.version.clone(),
        machine_template: group.template.name.clone(),
        image: input.snapshot.image_of(group).unwrap_or_default(),
    };
    let from = running.map_or_else(present, |roll| roll.from.clone());
    let mut abandoned = running
        .map(|roll| roll.abandoned.clone())
        .unwrap_or_default();
    abandoned.extend(running.into_iter().flat_map(|roll| {
        [
            roll.to.machine_template.clone(),
            group.template.name.clone(),
        ]
    }));
    abandoned.retain(|name| *name != to.machine_template && *name != from.machine_template);
    abandoned.sort();
    abandoned.dedup();
    let goal = goal.unwrap_or(&to.version).clone();
    let borrowed_budget = group
        .max_unavailable
        .clone()
        .filter(|_| group.max_surge > 0 && !group.on_delete && in_place.is_none());
    let how = manner(&to.image, in_place.is_some());
    let event = match (running, &given_up) {
        (_, Some(GivenUp { cause, .. })) => (
            "StepReverted",
            format!("{} goes back to {}: {cause}", group.name, to.version),
        ),
        (None, _) => (
            "StepStarted",
            format!(
                "rolling {} from {} to {}{how}",
                group.name, from.version, to.version
            ),
        ),
        _ => (
            "StepCorrected",
            format!("{} now rolls to {}{how}", group.name, to.version),
        ),
    };
    let generation = input.upgrade.metadata.generation.unwrap_or_default();
    let roll = Roll {
        generation,
        earlier: report::finished_legs(group, &goal),
        goal,
        from,
        to: to.clone(),
        started: running
            .filter(|_| given_up.is_some())
            .map_or(Time(input.now), |roll| roll.started.clone()),
        held: true,
        abandoned,
        reverts: reverts(input, group),
        max_unavailable: borrowed_budget
            .clone()
            .or_else(|| running?.max_unavailable.clone()),
        ended: None,
        restarted: given_up.is_some().then_some(Restart {
            generation,
            at: Time(input.now),
        }),
        given_up,
        // A user who skips the check already keeps their annotation afterwards.
        skips_skew_check: rollback::skips_check(input, group, to.version.minor())
            && (running.is_some_and(|roll| roll.skips_skew_check) || !group.skips_skew_check()),
        in_place: in_place.clone(),
    };
    let patch = GroupPatch {
        revision: Some(to),
        max_unavailable: borrowed_budget.map(|_| hold::NO_BUDGET),
        event: Some(event),
        pace: in_place
            .as_ref()
            .filter(|it| !it.direct)
            .map(|_| in_place::pace(group)),
        paused: in_place.as_ref().filter(|it| it.direct).map(|_| true),
        ..GroupPatch::recording(group, Some(roll))
    };
    hold::place(group, in_place.is_some())
        .into_iter()
        .chain([patch.into()])
        .collect()
}

/// Completes "GROUP rolls to VERSION".
pub fn manner(image: &str, in_place: bool) -> String {
    let with = if image.is_empty() {
        String::new()
    } else {
        format!(" with {image}")
    };
    format!("{with}{}", if in_place { ", in place" } else { "" })
}
