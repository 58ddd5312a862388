//! What a person wants to know before a step: when it can start, whose approval it needs, how long
//! it will take, and whether it can be undone. No figure reads the clock, so status changes only
//! with progress and as windows open.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use refit_crds::{
    history::{History, Outcome},
    upgrade::{ApprovalLevel, ApprovedStep, Role, Step, StepState, Unapproved},
};

use crate::{
    admit::{Policy, approval, window},
    cluster::Input,
    path::{history, rollback},
};

/// How many past steps the estimate learns from.
const RECENT_STEPS: usize = 10;
/// The seconds that a node is taken to need in a cluster that has not replaced one yet.
const USUAL_PACE: i64 = 300;

pub fn forecast(input: Input, steps: &mut [Step], unapproved: Option<&Unapproved>) {
    let pace = Pace::of(input, &history::current(input));
    let mut earliest = input.now;
    for step in steps
        .iter_mut()
        .filter(|step| step.state != StepState::Done)
    {
        let mut groups = input.snapshot.groups();
        let Some(group) = groups.find(|it| it.name == step.group && it.role == step.role) else {
            continue;
        };
        let policy = Policy::for_group(input.spec, group);
        let is_way_back =
            step.to.minor() < step.from.minor() || input.is_return(group, &step.to, &step.template);
        let is_to_start = step.state == StepState::Pending && !is_way_back;
        if let window::State::Closed {
            until: Some(opening),
        } = window::state(policy.windows, earliest)
            && is_to_start
        {
            earliest = opening;
        }
        step.not_before = (is_to_start && earliest > input.now).then_some(Time(earliest));
        step.approval = unapproved.and_then(|unapproved| approval_of(input, step, unapproved));
        step.irreversible =
            rollback::why_irreversible(input, step.role, &step.from, &step.to, step.in_place);

        let soak = policy
            .canary
            .filter(|_| step.replaced == 0 && step.machines > 0 && !is_way_back);
        let replacing = pace.of_role(step.role).unwrap_or(USUAL_PACE) * nodes_left(step);
        step.estimated_seconds =
            u32::try_from(replacing + soak.map_or(0, |it| it.soak.as_secs())).ok();
    }
}

fn approval_of(input: Input, step: &Step, unapproved: &Unapproved) -> Option<ApprovalLevel> {
    let is_it = |other: &ApprovedStep| {
        !other.add_on
            && other.group == step.group
            && other.to == step.to
            && other.template == step.template
    };
    if unapproved.groups.iter().any(is_it) {
        Some(ApprovalLevel::Group)
    } else {
        let is_in_plan = unapproved.plan.iter().any(is_it);
        is_in_plan.then(|| approval::level_of_plan(input))
    }
}

fn nodes_left(step: &Step) -> i64 {
    // A hosted control plane has no node, and takes time all the same.
    if step.role == Role::ControlPlane && step.machines == 0 && step.state != StepState::Done {
        return 1;
    }
    i64::from(step.machines - step.replaced)
}

/// The seconds that a node takes, where the cluster has shown that.
struct Pace {
    control_plane: Option<i64>,
    worker: Option<i64>,
}

impl Pace {
    fn of(input: Input, history: &History) -> Self {
        Self {
            control_plane: measure(input, history, Role::ControlPlane),
            worker: measure(input, history, Role::Worker),
        }
    }

    fn of_role(&self, role: Role) -> Option<i64> {
        match role {
            Role::ControlPlane => self.control_plane,
            Role::Worker => self.worker,
        }
    }
}

/// By the latest steps of the same role, or of any; before the first has ended, by the running one.
fn measure(input: Input, history: &History, role: Role) -> Option<i64> {
    let of_past = |role: Option<Role>| {
        let alike = history.steps.iter().rev().filter(|step| {
            step.outcome != Outcome::Reverted
                && step.machines > 0
                && role.is_none_or(|role| step.role == role)
        });
        let paces = alike
            .take(RECENT_STEPS)
            .map(|it| it.ended.0.duration_since(it.started.0).as_secs() / i64::from(it.machines));
        // The median, since a step may have waited for days on a window or a drain.
        let mut paces: Vec<_> = paces.collect();
        paces.sort_unstable();
        paces.get(paces.len().checked_sub(1)? / 2).copied()
    };
    let so_far = || {
        input.snapshot.groups().find_map(|group| {
            let started = group.running()?.started.0;
            let replaced = group
                .members()
                .filter(|machine| group.is_current(machine) && machine.is_available());
            let last = replaced
                .filter_map(|machine| machine.turned("Available"))
                .max()?;
            last.duration_since(started)
                .as_secs()
                .checked_div(group.up_to_date().into())
        })
    };
    Some(
        of_past(Some(role))
            .or_else(|| of_past(None))
            .or_else(so_far)?
            .max(0),
    )
}

/// For all the nodes that are left, once this cluster's own pace is known.
pub fn estimated_seconds(input: Input, history: &History, steps: &[Step]) -> Option<u32> {
    let mut left = steps
        .iter()
        .filter(|step| step.state != StepState::Done)
        .peekable();
    left.peek()?;
    let pace = Pace::of(input, history);
    let seconds = left.map(|step| Some(pace.of_role(step.role)? * nodes_left(step)));
    u32::try_from(seconds.sum::<Option<i64>>()?).ok()
}
