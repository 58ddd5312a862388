//! One pass: assess each group and make its move, start the next step if it may, and report.

use jiff::Timestamp;
use refit_crds::{
    finding::Finding,
    logbook::Logbook,
    upgrade::{ChecklistItem, ClusterUpgrade, Step, StepState, Unapproved, UpgradeStatus},
    version::Version,
};

use crate::{
    admit::{self, Admission, approval, readiness, window},
    checklist::{self, Ahead, Desk},
    checks::{self, Inspection},
    cluster::{Group, Input, Rollout, Snapshot},
    findings::{as_warning, tidy},
    path::{
        self, Path, PlannedStep,
        add_ons::{self, Moves},
        history,
    },
    report::{self, Outlook, remarks},
    roll::{self, Assessment, Course, Move},
    wait::Wait,
    write::{self, Action},
};

#[derive(Clone, Debug, Default)]
pub struct Plan {
    /// The writes to make now, in order. Stopping after any of them is safe.
    pub actions: Vec<Action>,
    pub status: UpgradeStatus,
    /// The highest version of the steps that are left, to which an [`Inspection`] must look ahead.
    pub horizon: Option<Version>,
    /// A step could start but for its checks. The actions then count only if the inspection is fresh.
    pub step_due: bool,
    /// What speaks against a roll whose change of course has yet to be made.
    pub outlived: Vec<Finding>,
}

impl Plan {
    /// The status for someone who weighs this plan: the steps that are left, and only what stands in their way.
    pub fn into_preview(self) -> UpgradeStatus {
        let mut status = self.status;
        status.steps.retain(|step| step.state != StepState::Done);
        let weigh = |finding| match self.outlived.contains(&finding) {
            true => as_warning(finding),
            false => finding,
        };
        status.findings = tidy(status.findings.into_iter().map(weigh).collect());
        status
    }
}

/// A pass while it is being worked out.
struct Pass<'a> {
    input: Input<'a>,
    inspection: Option<&'a Inspection>,
    path: &'a Path<'a>,
    /// The steps that have not begun: those of the path, or of a correction that has to wait.
    upcoming: Vec<PlannedStep<'a>>,
    /// Each group's writes.
    writes: Vec<(&'a Group, Vec<Action>)>,
    shields: Vec<Action>,
    /// The writes that change a roll's aim, whether they are made now or have to wait.
    turns: Vec<Action>,
    findings: Vec<Finding>,
    outlived: Vec<Finding>,
    /// The findings of the checks. They come last: a wrong image explains what its proof lacks.
    checked: Vec<Finding>,
    /// The tasks, moves and backups around the steps.
    desk: Desk<'a>,
    wait: Option<Wait>,
    step_due: bool,
}

pub fn plan(
    upgrade: &ClusterUpgrade,
    snapshot: &Snapshot,
    inspection: Option<&Inspection>,
    now: Timestamp,
) -> Plan {
    let input = Input::new(upgrade, snapshot, now);
    let path = walk(input);
    let mut pass = Pass {
        input,
        inspection,
        path: &path,
        upcoming: path.steps.clone(),
        writes: Vec::new(),
        shields: Vec::new(),
        turns: Vec::new(),
        findings: Vec::new(),
        outlived: Vec::new(),
        checked: Vec::new(),
        desk: Desk::new(input),
        wait: None,
        step_due: false,
    };
    if !snapshot.is_live() {
        pass.check();
        return pass.into_plan(Vec::new());
    }
    checklist::take_stock(&mut pass.desk);
    snapshot.groups().for_each(|group| pass.move_group(group));
    pass.check();
    let moves = add_ons::moves(input, &pass.upcoming);
    let is_clear = pass.follow_up(&moves);
    if !snapshot.is_rolling() && pass.wait.is_none() {
        let stragglers = || remarks::stragglers(input).filter(|_| path.steps.is_empty());
        pass.wait = readiness::provider(input).or_else(stragglers);
    }
    if is_clear {
        pass.start_next(&moves);
    }
    if snapshot.is_rolling() {
        // What stands in the way of a later step does not stop the one that runs.
        pass.checked = pass.checked.drain(..).map(as_warning).collect();
    }
    let actions = pass.actions();
    pass.findings.extend(remarks::held_scale_ups(input));
    pass.findings
        .extend(write::handoff::untainted_groups(input));
    pass.findings.extend(write::disruptions::findings(input));
    pass.into_plan(actions)
}

fn walk(input: Input<'_>) -> Path<'_> {
    let mut path = path::walk(input, None);
    path.findings.extend(window::faults(input));
    path
}

struct Foreseen {
    steps: Vec<Step>,
    checklist: Vec<ChecklistItem>,
    goal: Option<Version>,
    findings: Vec<Finding>,
}

impl Foreseen {
    fn of(input: Input, path: &Path, book: &Logbook, unapproved: Option<&Unapproved>) -> Self {
        Self {
            steps: report::steps(input, path),
            checklist: report::checklist(input, book, &path.steps, unapproved),
            goal: path.goal.clone(),
            findings: path.findings.clone(),
        }
    }
}

impl<'a> Pass<'a> {
    fn move_group(&mut self, group: &'a Group) {
        let input = self.input;
        let Assessment {
            state,
            wait,
            findings,
            troubles,
            record,
            pending,
        } = roll::assess(input, self.inspection, self.path, group);
        self.findings.extend(findings);
        if pending.is_some() {
            self.outlived.extend(troubles);
        }
        let goal = self.path.goal.as_ref().unwrap_or(&group.version);
        let (state, wait) = match checklist::before_merged_step(&mut self.desk, group, goal) {
            Ok(()) => (state, wait),
            Err(wait) => (state.stopped(), Some(wait)),
        };
        self.wait_for(wait);
        if let Some(Course::Toward(correction)) = &pending {
            // The provider finds here the template to prove, and the user the steps to approve.
            self.upcoming.clone_from(&correction.steps);
        }
        let intended = pending.map(|course| match course {
            Course::Toward(correction) => Move::Correct(correction),
            Course::Back(take_back) => Move::Revert(take_back),
        });
        let intended = intended.map(|turn| write::make(input, group, turn, None));
        self.turns.extend(intended.into_iter().flatten());

        let next = roll::next(state);
        let is_turn = matches!(
            next,
            Move::Adopt | Move::Repeat | Move::Correct(_) | Move::Revert(_)
        );
        self.shields.extend(write::shields(input, group, &next));
        let actions = write::make(input, group, next, record);
        if is_turn {
            self.turns.extend(actions.iter().cloned());
        }
        self.writes.push((group, actions));
    }

    /// The first wait is the one that is shown.
    fn wait_for(&mut self, wait: Option<Wait>) {
        self.wait = self.wait.take().or(wait);
    }

    /// Whether the checklist leaves the way free for what comes next.
    fn follow_up(&mut self, moves: &Moves) -> bool {
        let ahead = Ahead {
            step: self.upcoming.first(),
            moves,
            is_uncertain: self.path.broken,
        };
        let wait = checklist::follow_up(&mut self.desk, &ahead).err();
        let is_clear = wait.is_none();
        self.wait_for(wait);
        is_clear
    }

    fn check(&mut self) {
        self.checked = checks::of_path(
            self.input,
            self.inspection,
            &self.upcoming,
            self.path.goal.as_ref(),
        );
    }

    fn has_blocker_before_checks(&self) -> bool {
        self.findings
            .iter()
            .chain(&self.path.findings)
            .chain(&self.desk.findings)
            .any(Finding::blocks)
    }

    fn is_blocked(&self) -> bool {
        self.has_blocker_before_checks() || self.checked.iter().any(Finding::blocks)
    }

    fn start_next(&mut self, moves: &Moves) {
        // The path was made for the groups as they were before their turns.
        if !self.has_blocker_before_checks() && self.turns.is_empty() {
            match admit::next(self.input, self.inspection, &self.upcoming, moves) {
                Admission::NotItsTurn => {}
                Admission::Refused(blocker) => self.findings.push(blocker),
                Admission::Wait(wait) => self.wait_for(Some(wait)),
                Admission::Granted => self.step_due = true,
            }
        }
        if !self.step_due || self.is_blocked() {
            return;
        }
        let goal = self.path.goal.as_ref();
        let aim = goal.unwrap_or(&self.input.snapshot.control_plane.version);
        let wait = match moves.due() {
            Some(planned) => checklist::start_move(&mut self.desk, planned, aim),
            None => self.start_step(aim),
        };
        self.wait_for(Some(wait));
    }

    fn start_step(&mut self, aim: &Version) -> Wait {
        let step = &self.upcoming[0];
        if let Err(wait) = checklist::before_step(&mut self.desk, step, aim) {
            return wait;
        }
        let writes = write::start(self.input, step, self.path.goal.as_ref());
        self.writes.retain(|(group, _)| !group.is(step.group));
        self.writes.push((step.group, writes));
        Wait::rolling(step.group)
    }

    fn actions(&mut self) -> Vec<Action> {
        let (input, snapshot) = (self.input, self.input.snapshot);
        let is_refused =
            snapshot.control_plane.rollout == Rollout::ByProvider && !snapshot.is_rolling();
        let (spares, note) = write::spares::adjust(input, &self.upcoming, self.is_blocked());
        self.findings.extend(note);
        if snapshot.paused || is_refused {
            return write::handoff::while_paused(input);
        }
        let moves: Vec<_> = self
            .writes
            .drain(..)
            .flat_map(|(_, actions)| actions)
            .collect();
        // Spares come before the patch, so that the step's first Machine finds one. So does the
        // history, since a patch may overwrite the record that a past step comes from.
        let mut actions = Vec::from_iter(write::given_up::end(input));
        actions.extend(spares);
        actions.extend(history::to_store(input).map(Action::Record));
        actions.append(&mut self.shields);
        actions.extend(write::handoff::marks(input, &moves));
        actions.extend(moves);
        let is_idle = !snapshot.is_rolling() && !self.step_due && self.turns.is_empty();
        if is_idle && !input.spec.suspend {
            actions.extend(
                write::unused_copies(snapshot)
                    .cloned()
                    .map(Action::DeleteTemplate),
            );
        }
        let mut actions = write::topology::translate(snapshot, &self.upcoming, actions);
        actions.extend(write::fence::of_cluster(input));
        // These come last, so that a Job which is refused keeps no hold from being placed.
        actions.extend(self.desk.take_actions());
        actions
    }

    /// The path that will run: that of the cluster as its turns will leave it.
    fn foreseen(&self, unapproved: Option<&Unapproved>) -> Foreseen {
        let book = &self.desk.book;
        if self.turns.is_empty() {
            return Foreseen::of(self.input, self.path, book, unapproved);
        }
        let mut after = self.input.snapshot.clone();
        for action in &self.turns {
            match action {
                Action::CreateTemplate { reference, object } => {
                    after.templates.insert(reference.clone(), object.clone());
                }
                Action::Patch(patch) => {
                    let group = after
                        .groups_mut()
                        .find(|group| group.object == patch.object);
                    if let Some((group, roll)) = group.zip(patch.roll.clone()) {
                        *group = group.under(roll);
                    }
                }
                _ => {}
            }
        }
        let input = Input::new(self.input.upgrade, &after, self.input.now);
        Foreseen::of(input, &walk(input), book, unapproved)
    }

    fn into_plan(self, actions: Vec<Action>) -> Plan {
        let unapproved = approval::missing(self.input, &self.upcoming);
        let Foreseen {
            mut steps,
            checklist,
            goal,
            findings: of_path,
        } = self.foreseen(unapproved.as_ref());
        let mut findings: Vec<_> = remarks::deletion_held(self.input, self.is_blocked())
            .into_iter()
            .collect();
        findings.extend(self.findings);
        findings.extend(self.desk.findings);
        findings.extend(remarks::given_up(self.input));
        findings.extend(remarks::unused_in_git(self.input));
        findings.extend(of_path);
        findings.extend(checks::shortened(self.checked));
        report::forecast(self.input, &mut steps, unapproved.as_ref());
        let outlook = Outlook {
            steps,
            checklist,
            goal,
            unapproved,
            findings,
            wait: self.wait,
        };
        Plan {
            actions,
            status: report::status(self.input, self.path, outlook),
            horizon: self.upcoming.iter().map(|step| &step.to).max().cloned(),
            step_due: self.step_due,
            outlived: self.outlived,
        }
    }
}
