//! A path, drawn as groups against versions.

use std::collections::BTreeSet;

use refit_crds::{
    logbook::{Kind, State},
    roll::{Revision, Roll},
    upgrade::{ChecklistItem, GroupStatus, Phase, Step, StepState, UpgradeStatus},
    version::Version,
};
use refit_planner::findings::Code;

pub struct Grid {
    pub versions: BTreeSet<Version>,
    pub rows: Vec<Row>,
}

pub struct Row {
    pub group: String,
    pub cells: Vec<Cell>,
}

pub struct Cell {
    /// The group sets out from this version.
    pub start: bool,
    /// The group's line runs through it.
    pub on_path: bool,
    pub steps: Vec<Mark>,
}

pub struct Mark {
    /// Its place in the order.
    pub number: usize,
    pub step: Step,
    /// As a badge names it.
    pub state: String,
}

/// Blockers that stop a step which has begun. Others are about a later one.
const OF_A_RUNNING_STEP: [Code; 8] = [
    Code::CanaryFailed,
    Code::HandoffOverdue,
    Code::InPlaceFailed,
    Code::InPlaceRefused,
    Code::MachineStalled,
    Code::MachinesLost,
    Code::StepOverdue,
    Code::WrongKubelet,
];

/// Whether the running step leads to what the group had before its roll.
pub fn goes_back(step: &Step, roll: &Roll) -> bool {
    let aims_at = |it: &Revision| step.to == it.version && step.template == it.image;
    aims_at(&roll.from) && (roll.given_up.is_some() || !aims_at(&roll.to))
}

/// Status calls a step running from its start to its end, whatever becomes of it meanwhile.
fn state_of(status: &UpgradeStatus, group: &GroupStatus, step: &Step) -> String {
    let running = group.roll.as_ref();
    let Some(roll) = running.filter(|_| step.state == StepState::Running) else {
        return format!("{:?}", step.state);
    };
    let mut evidence = roll.evidence.iter();
    let has_failed = evidence.any(|it| it.failure.is_some() && it.image == step.template);
    let mut blockers = status.findings.iter().filter(|it| it.blocks());
    let is_held_up = blockers.any(|it| OF_A_RUNNING_STEP.iter().any(|code| code.name() == it.code));
    let state = match status.phase {
        _ if goes_back(step, roll) => "GoingBack",
        _ if has_failed && is_held_up => "Failed",
        _ if is_held_up => "Blocked",
        Phase::Suspended | Phase::Paused => "Suspended",
        _ => "Running",
    };
    state.into()
}

impl Grid {
    pub fn of(status: &UpgradeStatus) -> Self {
        let ends = status.steps.iter().flat_map(|step| [&step.from, &step.to]);
        let versions: BTreeSet<_> = ends
            .chain(status.groups.iter().map(|group| &group.version))
            .cloned()
            .collect();
        let rows = status.groups.iter().map(|group| {
            let numbered = (1..).zip(&status.steps);
            let own: Vec<_> = numbered
                .filter(|(_, step)| step.group == group.name && step.role == group.role)
                .collect();
            let first = own.first().map_or(&group.version, |(_, step)| &step.from);
            let last = own.last().map_or(first, |(_, step)| &step.to);
            let cell = |version: &Version| Cell {
                start: version == first,
                on_path: first != last && (first.min(last)..=first.max(last)).contains(&version),
                steps: own
                    .iter()
                    .filter(|(_, step)| step.to == *version)
                    .map(|&(number, step)| Mark {
                        number,
                        step: step.clone(),
                        state: state_of(status, group, step),
                    })
                    .collect(),
            };
            Row {
                group: group.name.clone(),
                cells: versions.iter().map(cell).collect(),
            }
        });
        Self {
            rows: rows.collect(),
            versions,
        }
    }

    /// The checklist has the running steps too, and must say the same of them.
    pub fn state_of(&self, item: &ChecklistItem) -> String {
        let is_running_step = item.kind == Kind::Step && item.state == State::Running;
        let cells = self.rows.iter().flat_map(|row| &row.cells);
        let mut marks = cells.flat_map(|cell| &cell.steps);
        let mark =
            marks.find(|it| it.step.group == item.name && it.step.state == StepState::Running);
        mark.filter(|_| is_running_step)
            .map_or_else(|| format!("{:?}", item.state), |mark| mark.state.clone())
    }
}
