//! The record that goes with each change of a group's aim, and the Event that tells of it.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use refit_crds::{
    roll::{InPlace, Restart, Revision, Roll},
    version::Version,
    wording::text,
};

use crate::{
    admit::conflict,
    cluster::{Group, Input, Machine},
    path::{history, rollback},
    roll::TakeBack,
};

/// The record of a roll to `to`. A running roll keeps its origin and what it has borrowed.
pub fn aiming(input: Input, group: &Group, to: Revision, goal: Option<&Version>) -> Roll {
    let running = group.running();
    let from = match running {
        Some(roll) => roll.from.clone(),
        None => input.snapshot.revision_of(group),
    };
    let goal = goal.unwrap_or(&to.version).clone();
    // A user who skips the check already keeps their annotation afterwards.
    let is_skipped_by_user = group.skips_skew_check() && !has_waiver(group);
    Roll {
        generation: input.generation(),
        earlier: history::finished_legs(group, &goal),
        goal,
        started: Time(input.now),
        held: true,
        adopted: false,
        returns: input.is_return(group, &to.version, &to.image),
        base: base(input, group),
        abandoned: abandoned(group, &from, &to),
        reverts: conflict::count(input, group),
        max_unavailable: running.and_then(|roll| roll.max_unavailable.clone()),
        ended: None,
        restarted: None,
        outage: None,
        evidence: None,
        given_up: None,
        skips_skew_check: rollback::skips_check(input, group, to.version.minor())
            && !is_skipped_by_user,
        in_place: None,
        from,
        to,
    }
}

/// A copy stems from whatever the copy before it did.
fn base(input: Input, group: &Group) -> Option<String> {
    match input.snapshot.base_of(input.spec, group) {
        Some(base) => Some(base.name),
        None if input.snapshot.is_copy(&group.template) => group.roll.as_ref()?.base.clone(),
        None => Some(group.template.name.clone()),
    }
}

fn has_waiver(group: &Group) -> bool {
    group
        .roll
        .as_ref()
        .is_some_and(|roll| roll.skips_skew_check)
}

/// The machine templates whose Machines stay new, although the roll's start moves on.
fn abandoned(group: &Group, from: &Revision, to: &Revision) -> Vec<String> {
    let Some(roll) = group.running() else {
        return Vec::new();
    };
    let unproven = group
        .machines
        .iter()
        .filter(|machine| !group.relies_on(machine));
    let mut names = roll.abandoned.clone();
    names.extend(unproven.filter_map(|machine| machine.template.clone()));
    names.extend([
        roll.to.machine_template.clone(),
        group.template.name.clone(),
    ]);
    names.retain(|name| *name != to.machine_template && *name != from.machine_template);
    names.sort();
    names.dedup();
    names
}

pub fn in_place(group: &Group) -> InPlace {
    InPlace {
        direct: !group.can_use_hooks(),
        pace: group.pace.clone(),
    }
}

pub fn repeated(input: Input, group: &Group, roll: &Roll) -> Roll {
    let record = aiming(input, group, roll.to.clone(), Some(&roll.goal));
    Roll {
        in_place: roll.in_place.clone(),
        ..record
    }
}

pub fn taken_back(input: Input, group: &Group, roll: &Roll, take_back: TakeBack) -> Roll {
    let mut record = aiming(input, group, roll.from.clone(), take_back.goal.as_ref());
    let is_behind = roll.from.version.minor() < input.snapshot.control_plane.version.minor();
    let needs_waiver =
        is_behind && !group.is(&input.snapshot.control_plane) && !group.skips_skew_check();
    record.skips_skew_check |= take_back.for_scaling && needs_waiver;
    record.started = roll.started.clone();
    record.restarted = Some(Restart {
        generation: input.generation(),
        at: Time(input.now),
    });
    // The provider learns from this that the image has failed.
    let has_failed = roll
        .evidence
        .as_ref()
        .is_some_and(|it| it.failure.is_some());
    let is_aborted = has_failed && input.upgrade.given_up().is_some();
    record.evidence = roll
        .evidence
        .clone()
        .filter(|_| take_back.given_up.barred.is_some() || is_aborted);
    record.given_up = Some(take_back.given_up);
    record
}

/// The record of a rollout to what someone else has put in the group's spec.
pub fn adopted(input: Input, group: &Group) -> Roll {
    let mut record = aiming(input, group, input.snapshot.revision_of(group), None);
    record.adopted = true;
    // A tool that overrides Refit's own patch each time is to be named in the end.
    record.reverts +=
        u32::from(group.roll.as_ref().is_some_and(|roll| !roll.adopted) && !group.is_put_back());
    match group.running() {
        Some(roll) => {
            record.started = roll.started.clone();
            record.restarted = Some(Restart {
                generation: input.generation(),
                at: Time(input.now),
            });
            // Pointed back at where it began, the group has its old nodes to vouch for it.
            record.given_up = group
                .states(&roll.from)
                .then(|| roll.give_up(text!("someone put it back")));
        }
        None => {
            let oldest = group
                .outdated()
                .min_by_key(|machine| (!machine.is_proven(), machine.created));
            record.from = oldest.map_or(record.from, |machine| revision_of(group, machine));
            let has_failed =
                |machine: &&Machine| !machine.is_proven() && !machine.has_right_kubelet();
            let failed = group.outdated().filter(has_failed);
            record.abandoned = failed
                .filter_map(|machine| machine.template.clone())
                .collect();
            record
                .abandoned
                .retain(|name| *name != record.from.machine_template);
        }
    }
    record
}

/// Its image is not known, and not needed to go back.
fn revision_of(group: &Group, machine: &Machine) -> Revision {
    Revision {
        version: machine.version.clone().unwrap_or(group.version.clone()),
        machine_template: machine
            .template
            .clone()
            .unwrap_or(group.template.name.clone()),
        image: String::new(),
    }
}

pub fn event(group: &Group, record: &Roll) -> (&'static str, String) {
    let (name, from, to) = (&group.name, &record.from.version, &record.to.version);
    let how = manner(&record.to.image, record.in_place.is_some());
    match (&record.given_up, group.running()) {
        _ if record.adopted => (
            "RolloutAdopted",
            format!("{name} was changed by someone else, and rolls to {to}{how} under the hold"),
        ),
        (Some(given_up), _) => (
            "StepReverted",
            format!("{name} goes back to {to}: {}", given_up.cause),
        ),
        (None, None) => (
            "StepStarted",
            format!("rolling {name} from {from} to {to}{how}"),
        ),
        (None, Some(_)) => ("StepCorrected", format!("{name} now rolls to {to}{how}")),
    }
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
