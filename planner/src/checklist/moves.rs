//! An add-on's move: Refit or someone else states the version, and the path waits until it runs.

use jiff::SignedDuration;
use refit_crds::{
    logbook::{Entry, Kind, State},
    wording::{Text, ToText, phrase, text},
};
use serde_json::{Value, json};

use super::desk::Desk;
use crate::{
    bundle::without_secrets,
    cluster::{
        Input,
        releases::{Owner, ReleaseHealth},
    },
    findings::{Code, duration},
    path::add_ons::{Moves, PlannedMove, chart_version},
    wait::{Reason, Wait},
    write::Action,
};

const DEADLINE_SECONDS: u32 = 900;

fn is_stated(planned: &PlannedMove) -> bool {
    planned.release.stated.parse().ok() == chart_version(&planned.to)
}

/// Any other failure is that of the version which the move is to replace.
fn has_failed(planned: &PlannedMove) -> bool {
    is_stated(planned) && matches!(planned.release.health, ReleaseHealth::Failed(_))
}

fn owner(input: Input, planned: &PlannedMove) -> Owner {
    match &planned.release.owner {
        Owner::Refit if input.spec.steps_come_from_git() => Owner::Git,
        owner => owner.clone(),
    }
}

fn asked(input: Input) -> Option<String> {
    input.spec.retry.map(|retry| retry.to_string())
}

fn amend(desk: &mut Desk, change: impl FnOnce(&mut Entry)) {
    let mut entries = desk.book.entries.iter_mut();
    if let Some(entry) = entries.find(|it| it.kind == Kind::AddOn && it.ended.is_none()) {
        change(entry);
    }
}

/// This pass's moves were planned with it, so the next pass goes on.
fn end(desk: &mut Desk, state: State) -> Wait {
    let now = desk.now();
    amend(desk, |entry| {
        (entry.state, entry.ended) = (state, Some(now))
    });
    desk.moving_on()
}

/// The move has been admitted.
pub fn begin(desk: &mut Desk, planned: &PlannedMove) -> Wait {
    let (name, to) = (&planned.add_on.name, &planned.to);
    if desk
        .book
        .open_move()
        .is_some_and(|entry| entry.name != *name)
    {
        // It only waited for someone else, and has its turn again after this one.
        desk.book
            .entries
            .retain(|it| it.kind != Kind::AddOn || it.ended.is_some());
    }
    if desk.book.open_move().is_none() {
        desk.book.entries.push(Entry {
            from: planned.from.clone(),
            to: to.clone(),
            ..Entry::new(Kind::AddOn, name, State::Pending, desk.now())
        });
    }
    let (title, change) = (
        planned.release.object.title(),
        String::from(planned.change()),
    );
    match owner(desk.input, planned) {
        Owner::Git if !is_stated(planned) => {
            let message = format!(
                "the move of {name} comes from Git: {change} and merge it. `refit plan -f DIR --write` writes that"
            );
            Wait::new(Reason::WaitingForGit, name, message)
        }
        Owner::Person(cause) if !is_stated(planned) => {
            let message =
                format!("{title} {cause}, so Refit leaves the move of {name} to you: {change}");
            Wait::new(Reason::WaitingForAddOn, name, message)
        }
        _ => {
            wake_flux(desk, planned);
            set_off(desk, planned);
            state_version(desk, planned);
            Wait::new(Reason::MovingAddOn, name, format!("{name} moves to {to}"))
        }
    }
}

/// Starts the move's clock.
fn set_off(desk: &mut Desk, planned: &PlannedMove) {
    let (now, asked) = (desk.now(), asked(desk.input));
    amend(desk, |entry| {
        (entry.state, entry.started, entry.asked) = (State::Running, now, asked)
    });
    let PlannedMove {
        add_on, from, to, ..
    } = planned;
    desk.tell(
        "AddOnMoving",
        format!("{} moves from {from} to {to}", add_on.name),
    );
}

fn state_version(desk: &mut Desk, planned: &PlannedMove) {
    let input = desk.input;
    if is_stated(planned) || owner(input, planned) != Owner::Refit || input.spec.suspend {
        return;
    }
    let (object, field) = planned.release.lever.clone();
    let nest = |inner: Value, key: &str| json!({key: inner});
    let mut patch = field.rsplit('.').fold(json!(planned.to), nest);
    // Whose it is was judged by what was read.
    patch["metadata"] = json!({"resourceVersion": object.resource_version});
    desk.act(Action::PatchRelease { object, patch });
}

pub fn follow(desk: &mut Desk, moves: &Moves, is_uncertain: bool) -> Result<(), Wait> {
    let input = desk.input;
    let Some(entry) = desk.book.open_move().cloned() else {
        return Ok(());
    };
    let mut list = moves.list.iter();
    let planned = list.find(|it| it.add_on.name == entry.name && it.to == entry.to);
    let is_called_off = input.standstill().is_some() || input.is_being_deleted();
    let Some(planned) = planned.filter(|_| !is_called_off) else {
        let cause = moves
            .unread
            .as_deref()
            .or(is_uncertain.then_some("the path is not known"));
        if let Some(cause) = cause.filter(|_| !is_called_off) {
            let message = format!("the move of {} cannot be followed: {cause}", entry.name);
            return Err(Wait::new(Reason::MovingAddOn, &entry.name, message));
        }
        return Err(end(desk, State::Abandoned));
    };
    if entry.state == State::Pending {
        if !is_stated(planned) && !is_deployed(planned) {
            return Ok(());
        }
        set_off(desk, planned);
    } else if entry.asked != asked(input) && !input.spec.suspend {
        wake_flux(desk, planned);
        amend(desk, |entry| {
            entry.attempt = entry.attempt.saturating_add(1)
        });
        set_off(desk, planned);
    }
    let Some(cause) = hindrance(input, planned) else {
        desk.tell("AddOnMoved", format!("{} runs {}", entry.name, entry.to));
        return Err(end(desk, State::Done));
    };
    Err(keep_waiting(desk, planned, &cause))
}

/// Flux backs off after a failure, or gives up, until it is told to start again.
fn wake_flux(desk: &mut Desk, planned: &PlannedMove) {
    if planned.release.is_flux() && has_failed(planned) {
        let token = format!("refit-{}", desk.input.now);
        let annotations =
            json!({"reconcile.fluxcd.io/requestedAt": token, "reconcile.fluxcd.io/resetAt": token});
        let patch = json!({"metadata": {"annotations": annotations}});
        desk.act(Action::PatchRelease {
            object: planned.release.object.clone(),
            patch,
        });
    }
}

/// A range may have led to a later version.
fn is_deployed(planned: &PlannedMove) -> bool {
    let running = planned.release.running.as_deref().and_then(chart_version);
    match planned.is_way_back {
        true => running == chart_version(&planned.to),
        false => running >= chart_version(&planned.to),
    }
}

fn hindrance(input: Input, planned: &PlannedMove) -> Option<Text> {
    let (release, title) = (planned.release, planned.release.object.title());
    if let ReleaseHealth::Progressing(cause) | ReleaseHealth::Failed(cause) = &release.health {
        return Some(text!(
            "{title} is not ready: {cause}",
            title,
            cause = without_secrets(cause)
        ));
    }
    if !is_deployed(planned) {
        return Some(text!("{title} does not run it yet", title));
    }
    let workload = input.snapshot.workload.as_result();
    let apps = match workload.and_then(|it| {
        it.helm_apps
            .as_ref()
            .ok_or(phrase("they were not asked for"))
    }) {
        Ok(apps) => apps,
        Err(cause) => {
            return Some(text!(
                "its workloads have not been read: {cause}",
                cause = Text::quote(cause)
            ));
        }
    };
    let mut own = apps.iter().filter(|app| app.release == release.helm);
    own.find_map(|app| {
        Some(Text::join(
            [app.title.to_text(), app.why_not_rolled_out()?],
            " ",
        ))
    })
}

fn keep_waiting(desk: &mut Desk, planned: &PlannedMove, cause: &Text) -> Wait {
    let (input, name, to) = (desk.input, &planned.add_on.name, &planned.to);
    let started = desk
        .book
        .open_move()
        .map_or(input.now, |entry| entry.started.0);
    let deadline = planned.add_on.deadline_seconds.unwrap_or(DEADLINE_SECONDS);
    let allowed = SignedDuration::from_secs(deadline.into());
    let failure = if has_failed(planned) {
        Some(text!("has failed"))
    } else {
        let is_overdue = input.now.duration_since(started) > allowed;
        is_overdue.then(|| {
            text!(
                "has missed its deadline of {allowed}",
                allowed = duration(started, started + allowed)
            )
        })
    };
    match failure {
        Some(failure) => {
            let message = text!(
                "the move of {name} to {to} {failure}: {cause}",
                name,
                to,
                failure,
                cause
            );
            let remedy = text!(
                "Mend the release, and the path goes on. `refit retry {cluster}` has it tried again, with a new deadline.",
                cluster = input.cluster_arguments()
            );
            desk.findings
                .push(Code::AddOnFailed.blocker(name, message, remedy));
        }
        None => state_version(desk, planned),
    }
    Wait::new(
        Reason::MovingAddOn,
        name,
        format!("{name} moves to {to}: {}", cause.as_str()),
    )
    .since(Some(started))
}
