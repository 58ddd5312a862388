//! The add-ons' moves, and their places among the steps.

use refit_crds::{
    add_on::{AddOn, MoveTime},
    finding::Finding,
    logbook::{Entry, Kind, State},
    upgrade::Role,
    version::{Minor, Version},
    wording::{Text, text},
};

use super::step::PlannedStep;
use crate::{
    cluster::{
        Input,
        releases::{Owner, Release, Side},
    },
    findings::{Code, as_warning},
    rules::add_ons::{self, Catalog, Fit},
};

#[derive(Clone, Debug)]
pub struct PlannedMove<'a> {
    pub add_on: AddOn,
    pub release: &'a Release,
    /// The chart's versions, as they are written.
    pub from: String,
    pub to: String,
    /// The minor of Kubernetes that it is for.
    pub minor: Minor,
    /// How many of the steps come first.
    pub place: usize,
    /// A rollback has asked for it.
    pub is_way_back: bool,
}

#[derive(Clone, Debug, Default)]
pub struct Moves<'a> {
    /// In their order.
    pub list: Vec<PlannedMove<'a>>,
    pub findings: Vec<Finding>,
    /// Why some add-on's release could not be looked for.
    pub unread: Option<String>,
}

impl<'a> Moves<'a> {
    /// The move that comes before any step.
    pub fn due(&self) -> Option<&PlannedMove<'a>> {
        self.list.first().filter(|it| it.place == 0)
    }
}

impl PlannedMove<'_> {
    /// The edit that makes it, for a person to make.
    pub fn change(&self) -> Text {
        let (object, field) = &self.release.lever;
        text!(
            "set {field} of {title} to {to}",
            field,
            title = object.title(),
            to = self.to
        )
    }
}

/// A chart's version, or the lowest that a range within one minor allows.
pub fn chart_version(text: &str) -> Option<Version> {
    text.parse().ok().or_else(|| add_ons::numbers(text))
}

pub fn moves<'a>(input: Input<'a>, steps: &[PlannedStep]) -> Moves<'a> {
    let mut moves = Moves::default();
    let wanted = input.upgrade.add_ons();
    if wanted.is_empty() || input.standstill().is_some() || input.is_being_deleted() {
        return moves;
    }
    let catalog = Catalog::of(input.provider());
    for add_on in wanted {
        match (find(input, &add_on), &input.snapshot.releases.gap) {
            (Ok(Some(release)), _) => add(input, steps, &catalog, &add_on, release, &mut moves),
            (Ok(None), Some(gap)) => {
                let message = text!(
                    "whether {add_on} has to move was not checked: {gap}",
                    add_on = add_on.name,
                    gap
                );
                let remedy = text!("Plan where its HelmRelease or HelmChartProxy can be read.");
                moves
                    .findings
                    .push(Code::NotChecked.info(&add_on.name, message, remedy));
                moves.unread = Some(gap.clone());
            }
            (Ok(None), None) => moves.findings.extend(absence(input, &add_on)),
            (Err(finding), _) => moves.findings.push(finding),
        }
    }
    moves.list.sort_by_key(|it| it.place);
    if steps.is_empty() {
        moves.findings = moves.findings.into_iter().map(as_warning).collect();
    }
    moves
}

fn find<'a>(input: Input<'a>, add_on: &AddOn) -> Result<Option<&'a Release>, Finding> {
    let is_meant = |release: &&Release| {
        let object = &release.object;
        match (&add_on.helm_release, &add_on.helm_chart_proxy) {
            (Some(it), _) => {
                let is_there = it
                    .namespace
                    .as_ref()
                    .is_none_or(|it| *it == object.namespace);
                release.is_flux() && object.name == it.name && is_there
            }
            (None, Some(it)) => !release.is_flux() && object.name == it.name,
            (None, None) => release.chart == add_on.name || object.name == add_on.name,
        }
    };
    let mut found: Vec<_> = input
        .snapshot
        .releases
        .found
        .iter()
        .filter(is_meant)
        .collect();
    // A reference cannot say which cluster it means.
    let is_beside = |release: &&Release| release.object.side == Side::Management;
    if add_on.helm_release.is_some() && found.iter().any(is_beside) {
        found.retain(is_beside);
    }
    let [first, second, ..] = found[..] else {
        return Ok(found.pop());
    };
    let (name, first, second) = (&add_on.name, first.object.title(), second.object.title());
    let message = text!(
        "both {first} and {second} could be the add-on {name}",
        first,
        second,
        name
    );
    let remedy = text!("Name one, with its namespace, in spec.addOns.");
    Err(Code::AddOnNotFound.blocker(name, message, remedy))
}

/// A release's add-ons are for those of its clusters that have them.
fn absence(input: Input, add_on: &AddOn) -> Option<Finding> {
    let name = &add_on.name;
    input.spec.add_ons.iter().find(|own| own.name == *name)?;
    let message = text!(
        "no HelmRelease or HelmChartProxy of this cluster is the add-on {name}",
        name
    );
    let remedy = text!(
        "Correct its entry in spec.addOns. A HelmRelease in the management cluster needs the cluster's kubeconfig."
    );
    Some(Code::AddOnNotFound.blocker(name, message, remedy))
}

fn add<'a>(
    input: Input<'a>,
    steps: &[PlannedStep],
    catalog: &Catalog,
    add_on: &AddOn,
    release: &'a Release,
    moves: &mut Moves<'a>,
) {
    moves.findings.extend(unquoted_minor(add_on));
    let Some(mut at) = present_version(input, add_on, release) else {
        moves.findings.push(unknown_version(input, add_on, release));
        return;
    };
    for stop in stops(input, steps) {
        let Some(to) = add_on.versions.get(&stop.minor) else {
            continue;
        };
        if let Some(entry) = abandoned_move(input, add_on)
            && (stop.step.is_some() && !stop.is_way_back)
            && (entry.to == *to && chart_version(&at) == chart_version(to))
        {
            // The release got there, but nobody has seen its workloads ready.
            at.clone_from(&entry.from);
        }
        let comes_after = comes_after(catalog, add_on, release, to, stop.minor);
        let is_due = match stop.is_way_back {
            // What must not be ahead of the API server goes back before it does.
            true => comes_after && chart_version(to) < chart_version(&at),
            false => chart_version(to) > chart_version(&at),
        };
        if !is_due {
            continue;
        }
        let after = usize::from(comes_after && !stop.is_way_back);
        let planned = PlannedMove {
            add_on: add_on.clone(),
            release,
            from: std::mem::replace(&mut at, to.clone()),
            to: to.clone(),
            minor: stop.minor,
            place: stop.step.map_or(0, |index| index + after),
            is_way_back: stop.is_way_back,
        };
        moves.findings.extend(left_to_a_person(&planned));
        moves.list.push(planned);
    }
}

/// A move stays in the plan until its workloads are ready, although the release has its version by then.
fn present_version(input: Input, add_on: &AddOn, release: &Release) -> Option<String> {
    let open = input.snapshot.logbook.open_move();
    let text = match open.filter(|entry| entry.name == add_on.name) {
        Some(entry) => &entry.from,
        None if input.snapshot.is_live() => release.running.as_ref()?,
        None => &release.stated,
    };
    chart_version(text).map(|_| text.clone())
}

/// The add-on's last move, if Refit stopped waiting for it.
fn abandoned_move<'a>(input: Input<'a>, add_on: &AddOn) -> Option<&'a Entry> {
    let mut entries = input.snapshot.logbook.entries.iter();
    let last = entries.rfind(|it| it.kind == Kind::AddOn && it.name == add_on.name);
    last.filter(|it| it.state == State::Abandoned)
}

/// A minor that the control plane has, or comes to.
struct Stop {
    minor: Minor,
    /// The step that takes it there.
    step: Option<usize>,
    is_way_back: bool,
}

fn stops(input: Input, steps: &[PlannedStep]) -> Vec<Stop> {
    let present = Stop {
        minor: input.snapshot.control_plane.version.minor(),
        step: None,
        is_way_back: false,
    };
    let goes_back = steps.iter().any(PlannedStep::goes_back);
    let changes_minor = |(_, step): &(usize, &PlannedStep)| {
        step.group.role == Role::ControlPlane && step.from.minor() != step.to.minor()
    };
    let ahead = steps.iter().enumerate().filter(changes_minor);
    let ahead = ahead.map(|(index, step)| Stop {
        minor: step.to.minor(),
        step: Some(index),
        is_way_back: step.goes_back(),
    });
    (!goes_back)
        .then_some(present)
        .into_iter()
        .chain(ahead)
        .collect()
}

/// Whether that version has to wait for the control plane to reach its minor.
fn comes_after(
    catalog: &Catalog,
    add_on: &AddOn,
    release: &Release,
    to: &str,
    minor: Minor,
) -> bool {
    if let Some(time) = add_on.when {
        return time == MoveTime::AfterControlPlane;
    }
    catalog.by_chart(&release.chart).is_some_and(|ranges| {
        let is_too_new = |version: Version| {
            let fit = |minor| add_ons::fit(ranges, &version, minor);
            fit(minor.previous()) == Fit::Outside && fit(minor) == Fit::Inside
        };
        add_ons::follows_kubernetes(ranges) || add_ons::in_chart(ranges, to).is_some_and(is_too_new)
    })
}

/// YAML reads the key 1.40 as 1.4.
fn unquoted_minor(add_on: &AddOn) -> Option<Finding> {
    let minor = add_on.versions.keys().find(|minor| minor.minor < 10)?;
    let message = text!(
        "the add-on {add_on} has a version for Kubernetes {minor}",
        add_on = add_on.name,
        minor
    );
    Some(Code::Malformed.blocker(
        &add_on.name,
        message,
        text!("Put each minor in quotes, as in \"1.40\"."),
    ))
}

fn unknown_version(input: Input, add_on: &AddOn, release: &Release) -> Finding {
    let (name, title) = (&add_on.name, release.object.title());
    if !input.snapshot.is_live() {
        let message = text!(
            "{title} states no single version, so whether {name} has to move was not checked",
            title,
            name
        );
        return Code::NotChecked.info(name, message, text!("Plan against the live cluster."));
    }
    let message = text!(
        "{title} shows no installed version, so Refit cannot tell whether {name} has to move",
        title,
        name
    );
    let remedy = text!("Give it an exact version, and let it install that.");
    Code::AddOnNotFound.blocker(name, message, remedy)
}

fn left_to_a_person(planned: &PlannedMove) -> Option<Finding> {
    let Owner::Person(cause) = &planned.release.owner else {
        return None;
    };
    let (name, title) = (&planned.add_on.name, planned.release.object.title());
    let message = text!(
        "Refit will not move {name} to {to}, and will wait for that: {title} {cause}",
        name,
        to = planned.to,
        title,
        cause = Text::quote(cause)
    );
    let remedy = text!(
        "Change that, or when the path gets there, {change}.",
        change = planned.change()
    );
    Some(Code::AddOnNotMoved.warning(name, message, remedy))
}
