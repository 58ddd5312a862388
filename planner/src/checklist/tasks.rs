//! The user's Jobs. Each has a name that follows from its occasion, so starting it twice makes one.

use jiff::SignedDuration;
use refit_crds::{
    logbook::{Entry, Kind, Logbook, Occasion, State, TaskTime},
    upgrade::{Task, UpgradeSpec},
    wording::text,
};
use serde_json::json;

use super::desk::Desk;
use crate::{
    cluster::{GateObject, Input, JobState},
    digest::short_digest,
    findings::Code,
    wait::{Reason, Wait},
    write::job,
};

const DEADLINE_SECONDS: i64 = 3600;
/// How long after its deadline a Job may take to say that it has failed.
const REPORTING_TIME: SignedDuration = SignedDuration::from_mins(2);

fn job_of(entry: &Entry) -> Option<GateObject> {
    let job = entry
        .job
        .as_ref()
        .filter(|_| entry.state == State::Running)?;
    let (namespace, name) = job.split_once('/')?;
    Some(GateObject::job(namespace, name))
}

pub fn running_jobs(book: &Logbook) -> impl Iterator<Item = GateObject> {
    book.entries.iter().filter_map(job_of)
}

/// A failure stands until `refit retry`, or until the task is changed.
fn asked(spec: &UpgradeSpec, task: Option<&Task>) -> Option<String> {
    Some(short_digest(&json!([task, spec.retry])))
}

pub fn state_of(spec: &UpgradeSpec, book: &Logbook, occasion: &Occasion, task: &Task) -> State {
    match book.last_run(occasion, task.at, &task.name) {
        Some(run) if run.state != State::Failed || run.asked == asked(spec, Some(task)) => {
            run.state
        }
        _ => State::Pending,
    }
}

fn deadline_seconds(task: Option<&Task>) -> i64 {
    let stated = task.and_then(|it| it.job.get("activeDeadlineSeconds")?.as_i64());
    stated.unwrap_or(DEADLINE_SECONDS)
}

pub fn take_results(desk: &mut Desk) {
    let input = desk.input;
    for at in 0..desk.book.entries.len() {
        let entry = &desk.book.entries[at];
        let task = input.spec.tasks.iter().find(|it| it.name == entry.name);
        let Some(result) = result_of(input, entry, task) else {
            continue;
        };
        let now = desk.now();
        let entry = &mut desk.book.entries[at];
        entry.ended = Some(now);
        match result {
            Ok(()) => {
                entry.state = State::Done;
                let message = format!("task {} has succeeded", entry.name);
                desk.tell("TaskDone", message);
            }
            Err(cause) => {
                entry.state = State::Failed;
                entry.cause = Some(cause);
                entry.asked = asked(input.spec, task);
            }
        }
    }
}

fn result_of(input: Input, entry: &Entry, task: Option<&Task>) -> Option<Result<(), String>> {
    let job = job_of(entry)?;
    let failure = |cause: &str| Some(Err(format!("Job {}/{} {cause}", job.namespace, job.name)));
    let allowed = SignedDuration::from_secs(deadline_seconds(task)).saturating_add(REPORTING_TIME);
    let is_overdue = input.now.duration_since(entry.started.0) > allowed;
    match input.snapshot.workload.get()?.job(&job)? {
        JobState::Complete => Some(Ok(())),
        JobState::Failed(cause) => failure(cause.as_str()),
        // It may have done its work, so only a person can have it run again.
        JobState::Absent => failure("was deleted before its result was seen"),
        JobState::Running(cause) if is_overdue => {
            failure(&format!("{}, and its deadline has passed", cause.as_str()))
        }
        JobState::Running(_) => None,
    }
}

/// The tasks of that time, one after another. With `is_excused`, a failure does not stop the rest.
pub fn run(
    desk: &mut Desk,
    occasion: &Occasion,
    time: TaskTime,
    is_excused: bool,
) -> Result<(), Wait> {
    let input = desk.input;
    // That may be one from before a step which has been given up since.
    await_running(desk, Some(occasion))?;
    for task in input.spec.tasks_at(time) {
        let name = &task.name;
        match state_of(input.spec, &desk.book, occasion, task) {
            State::Pending => return Err(start(desk, occasion, task)),
            State::Failed if !is_excused => {
                return Err(Wait::new(
                    Reason::Task,
                    name,
                    format!("task {name} has failed"),
                ));
            }
            _ => {}
        }
    }
    Ok(())
}

/// Waits for a Job of that occasion, or with none, of any.
pub fn await_running(desk: &Desk, occasion: Option<&Occasion>) -> Result<(), Wait> {
    let mut running = desk.book.entries.iter().filter(|it| job_of(it).is_some());
    let own = running.find(|entry| occasion.is_none_or(|it| it.id == entry.occasion));
    own.map_or(Ok(()), |entry| Err(waiting(desk.input, entry)))
}

fn waiting(input: Input, entry: &Entry) -> Wait {
    let workload = input.snapshot.workload.as_result();
    let state = workload.map(|it| job_of(entry).and_then(|job| it.job(&job)));
    let cause = match state {
        Ok(Some(JobState::Running(cause))) => cause.into(),
        Ok(_) => "is starting".into(),
        Err(cause) => format!("cannot be read: {cause}"),
    };
    let (name, job) = (&entry.name, entry.job.as_deref().unwrap_or_default());
    let message = format!("task {name}: Job {job} {cause}");
    Wait::new(Reason::Task, name, message).since(Some(entry.started.0))
}

fn start(desk: &mut Desk, occasion: &Occasion, task: &Task) -> Wait {
    let (input, name) = (desk.input, &task.name);
    if let Err(cause) = input.snapshot.workload.as_result() {
        let message =
            format!("task {name} cannot start, since the cluster cannot be read: {cause}");
        return Wait::new(Reason::WorkloadUnreachable, name, message);
    }
    if input.spec.suspend {
        return Wait::new(
            Reason::Task,
            name,
            format!("task {name} waits for `refit resume`"),
        );
    }
    let last = desk.book.last_run(occasion, task.at, name);
    let attempt = last.map_or(1, |run| run.attempt.saturating_add(1));
    let run = short_digest(&json!([occasion.id, task.at, attempt]));
    let object = GateObject::job(task.namespace(), &format!("refit-{name}-{}", &run[..10]));
    let entry = Entry {
        attempt,
        at: Some(task.at),
        job: Some(format!("{}/{}", object.namespace, object.name)),
        ..desk.entry(Kind::Task, name, occasion)
    };

    let mut spec = task.job.clone();
    // By default Kubernetes would run a failing pod seven times.
    spec.entry("backoffLimit").or_insert(0.into());
    spec.entry("activeDeadlineSeconds")
        .or_insert(DEADLINE_SECONDS.into());
    let group = occasion.group.as_deref();
    let mut environment = job::environment(input.upgrade, group, &occasion.from, &occasion.to);
    environment.push(("REFIT_AT", format!("{:?}", task.at)));
    environment.extend(
        occasion
            .outcome
            .map(|it| ("REFIT_OUTCOME", format!("{it:?}"))),
    );
    desk.act(job::start(object, &spec, None, &environment));

    let wait = waiting(input, &entry);
    desk.book.entries.push(entry);
    desk.tell("TaskStarted", format!("task {name} runs at {:?}", task.at));
    wait
}

pub fn report_failures(desk: &mut Desk, is_excused: impl Fn(TaskTime) -> bool) {
    let (input, book) = (desk.input, &desk.book);
    for occasion in &book.open {
        let time = occasion.present_time();
        let failed = input.spec.tasks_at(time).filter(|task| {
            state_of(input.spec, book, occasion, task) == State::Failed && !is_excused(time)
        });
        for run in failed.filter_map(|task| book.last_run(occasion, time, &task.name)) {
            let (name, cause) = (&run.name, run.cause.as_deref().unwrap_or_default());
            let message = text!(
                "task {name} at {time}: {cause}",
                name,
                time = format!("{time:?}"),
                cause
            );
            let remedy = text!(
                "Mend the cause and run `refit retry {cluster}`, or change or remove the task.",
                cluster = input.cluster_arguments()
            );
            desk.findings
                .push(Code::TaskFailed.blocker(name, message, remedy));
        }
    }
}
